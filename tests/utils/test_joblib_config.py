"""The caller's joblib configuration determines the thread count."""

import os
import pickle
import threading
from multiprocessing.pool import ThreadPool

import joblib
import pytest

from fdaknn._utils import parallel


@pytest.mark.parametrize(
    "config",
    [
        {"n_jobs": 1},
        {"n_jobs": 1, "backend": "loky"},
        {"n_jobs": 1, "backend": "threading"},
        {"backend": "sequential"},
    ],
)
def test_single_job_config_runs_tasks_in_calling_thread(monkeypatch, config):
    def get_process_and_thread_id(_):
        return os.getpid(), threading.get_ident()

    monkeypatch.setattr(parallel, "_get_cpu_count", lambda: 8)
    with joblib.parallel_config(**config), parallel.limit_threads(None):
        actual = set(parallel.map_parallel(get_process_and_thread_id, range(20), ""))
        assert actual == {get_process_and_thread_id(0)}


def test_thread_count_precedence_is_argument_then_joblib_then_cpu_count(monkeypatch):
    monkeypatch.setattr(parallel, "_get_cpu_count", lambda: 8)
    assert parallel.resolve_thread_count(None) == 8
    for n_jobs, expected in {3: 3, -2: 7, 500: 8}.items():
        with joblib.parallel_config(n_jobs=n_jobs):
            assert parallel.resolve_thread_count(None) == expected
            assert parallel.resolve_thread_count(5) == 5


class PicklingThreadPoolBackend(joblib.parallel.MultiprocessingBackend):
    """The multiprocessing backend, with its serialisation but without the start of processes."""

    def configure(self, n_jobs=1, parallel=None, **_):
        self.parallel, self._pool = parallel, ThreadPool(1)
        return n_jobs

    def submit(self, func, callback=None):
        task = pickle.loads(pickle.dumps(func))
        return super().submit(lambda: pickle.loads(pickle.dumps(task())), callback)


def test_multiprocessing_backend_transfers_closures():
    tasks = [lambda value=value: value for value in range(6)]
    with joblib.parallel_config(PicklingThreadPoolBackend(), n_jobs=2):
        results = list(parallel.map_parallel(lambda task: lambda: 2 * task(), tasks, ""))
    assert [result() for result in results] == [0, 2, 4, 6, 8, 10]
