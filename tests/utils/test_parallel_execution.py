"""Parallel execution: threads, Dask clusters, progress bars and interruption."""

import io
import signal
import threading
from dataclasses import replace

import joblib
import numpy as np
import pytest
from counting_kernel import UnpickleCountingKernel, get_unpickle_count
from numeric_helpers import ignore_far_curve_warnings
from threadpoolctl import threadpool_info, threadpool_limits

import fdaknn as fk
from fdaknn._models.partial_linear import residuals
from fdaknn._utils import parallel, progress
from fdaknn.datasets import simulate_regression

pytestmark = ignore_far_curve_warnings

SMALL_DATA = simulate_regression(40, n_points=12)
LARGE_DATA = simulate_regression(3000, n_points=12)


class SpyKernel:
    """A kernel that records each call's thread, and runs `action` at call number `trigger_call`."""

    def __init__(self, trigger_call=None, action=None):
        self.thread_ids, self.trigger_call, self.action = [], trigger_call, action
        self.lock = threading.Lock()

    def __call__(self, u):
        with self.lock:
            self.thread_ids.append(threading.get_ident())
            is_triggered = len(self.thread_ids) == self.trigger_call
        if is_triggered:
            self.action()
        return 1 - u**2

    @property
    def worker_ids(self):
        return set(self.thread_ids) - {threading.main_thread().ident}


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("n_jobs", [1, 2, 3])
def test_nested_parallelism_stays_within_n_jobs(n_jobs):
    kernel = SpyKernel()
    fit = fk.fregre_knn("y ~ pca(x, [1, 2, 3])", SMALL_DATA, k=3, kernel=kernel, n_jobs=8)
    kernel.thread_ids.clear()
    fk.compare([fit], LARGE_DATA.iloc[:700], 4, repeats=1, n_jobs=n_jobs)
    assert len(kernel.worker_ids) <= n_jobs * (n_jobs > 1)


def test_fit_inside_joblib_worker_starts_no_threads():
    def collect_extra_thread_ids():
        kernel = SpyKernel()
        fk.fregre_knn("y ~ x", LARGE_DATA, k=3, kernel=kernel)
        return set(kernel.thread_ids) - {threading.get_ident()}

    tasks = (joblib.delayed(collect_extra_thread_ids)() for _ in range(2))
    assert joblib.Parallel(2, backend="threading")(tasks) == [set(), set()]


def test_blas_is_serial_during_a_fit_and_restored_after_it():
    counts_during_fit = []
    kernel = SpyKernel(5, lambda: counts_during_fit.append(get_blas_thread_counts()))
    with threadpool_limits(2, "blas"):
        initial_counts = get_blas_thread_counts()
        fk.fregre_knn("y ~ x", LARGE_DATA, k=3, kernel=kernel, n_jobs=2)
        assert (counts_during_fit, get_blas_thread_counts()) == ([{1}], initial_counts)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_keyboard_interrupt_cancels_remaining_tasks(n_jobs):
    def run_comparison(kernel):
        fk.compare(["y ~ x"], LARGE_DATA, 5, repeats=2, k=[3, 5], kernel=kernel, n_jobs=n_jobs)

    uninterrupted = SpyKernel()
    run_comparison(uninterrupted)
    initial_thread_count = threading.active_count()
    interrupted = SpyKernel(20, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        run_comparison(interrupted)
    assert len(interrupted.thread_ids) < len(uninterrupted.thread_ids) / 2
    assert threading.active_count() <= initial_thread_count


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream_class", "delay_seconds", "is_visible"),
    [(FakeTerminal, 0, True), (FakeTerminal, 1e9, False), (io.StringIO, 0, False)],
)
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_progress_bar_appears_only_on_terminal_after_delay(
    monkeypatch, stream_class, delay_seconds, is_visible, n_jobs
):
    monkeypatch.setattr("sys.stderr", stderr := stream_class())
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", delay_seconds)
    fk.compare(["y ~ pca(x, [1, 2])"], SMALL_DATA, n_jobs=n_jobs)
    assert ("Comparing" in stderr.getvalue(), bool(stderr.getvalue())) == (is_visible, is_visible)
    assert "Trying" not in stderr.getvalue()


def test_interrupt_between_results_leaks_no_threads_or_progress_state(monkeypatch):
    """A notebook retains the traceback, and therefore the suspended generator of results."""
    monkeypatch.setattr("sys.stderr", stderr := FakeTerminal())
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt), parallel.limit_threads(2):
        results = parallel.map_parallel(abs, range(50), "First")
        next(results)
        raise KeyboardInterrupt
    fk.compare(["y ~ x"], SMALL_DATA)
    assert "Comparing" in stderr.getvalue()
    assert not [
        thread for thread in threading.enumerate() if thread.name.startswith("ThreadPoolExecutor")
    ]


@pytest.fixture(scope="module")
def client():
    import dask
    import distributed

    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        # Otherwise Dask may drop a worker's copy of the data while it is idle between tasks.
        dask.config.set({"distributed.scheduler.active-memory-manager.start": False}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def run_comparison(kernel):
    return fk.compare(["y ~ x", "y ~ pls(x, 2)"], SMALL_DATA, k=[2, 5], kernel=kernel).errors


def run_backtest(kernel):
    model = fk.forecast_knn(fk.datasets.load_elnino(), k=[2, 5], kernel=kernel)
    return model.backtest().forecasts


def run_large_fit(kernel):
    return fk.fregre_knn("y ~ x", LARGE_DATA, k=[3, 9], kernel=kernel).cv


def run_large_prediction(kernel):
    with joblib.parallel_config(backend="threading"):
        fit = fk.fregre_knn("y ~ x", LARGE_DATA, k=9, kernel=kernel)
    return fit.predict(LARGE_DATA)


@pytest.mark.parametrize("cpu_count", [1, 2])
@pytest.mark.parametrize(
    "run_workload", [run_comparison, run_backtest, run_large_fit, run_large_prediction]
)
def test_dask_results_match_local_results(client, monkeypatch, run_workload, cpu_count):
    """The kernel is pickled with the training data, so it counts the transfers to each worker."""
    monkeypatch.setattr(parallel, "_get_cpu_count", lambda: cpu_count)
    expected = run_workload(UnpickleCountingKernel())
    with joblib.parallel_config(backend="dask"):
        actual = run_workload(kernel := UnpickleCountingKernel())
    assert actual.equals(expected)
    assert max(client.run(get_unpickle_count, kernel.name).values()) == 1


def run_auto_fit():
    return fk.fregre_knn("y ~ auto(x)", SMALL_DATA).predict(SMALL_DATA)


def run_importance():
    return fk.fregre_knn("y ~ x", SMALL_DATA).importance(3).importance


def run_anova():
    data = LARGE_DATA.iloc[:100].assign(z=np.arange(100) % 7)
    fits = (
        fk.fregre_knn(formula, data)
        for formula in ("y ~ pca(x, 2)", "y ~ pca(x, 2) + euclid(z, share=1)")
    )
    return fk.anova(*fits).p_value


# As an error, this warning is raised in Dask's event loop, and joblib then waits indefinitely.
@pytest.mark.filterwarnings("ignore:Sending large graph:UserWarning")
@pytest.mark.parametrize(
    ("run_workload", "label"),
    [
        (run_auto_fit, "Fitting models"),
        (run_importance, "Computing importance"),
        (run_anova, "Residuals"),
    ],
)
def test_auto_importance_and_anova_run_on_cluster_with_progress(
    client, monkeypatch, run_workload, label
):
    from distributed import get_task_stream

    # These limits partition 100 rows into 8 regions.
    constants = replace(residuals.PARTIAL_LINEAR, max_unpartitioned_rows=0, max_region_rows=15)
    monkeypatch.setattr(residuals, "PARTIAL_LINEAR", constants)
    expected = run_workload()
    monkeypatch.setattr("sys.stderr", stderr := FakeTerminal())
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 0)
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as task_stream:
        np.testing.assert_allclose(run_workload(), expected, rtol=1e-9)
    assert task_stream.data
    assert label in stderr.getvalue()


def test_cluster_yields_results_before_all_tasks_finish(client):
    from distributed import Event

    def run_task(task_index):
        return task_index < 5 or Event("first result seen").wait(timeout=20)

    with joblib.parallel_config(backend="dask"), parallel.limit_threads(None):
        results = parallel.map_parallel(run_task, range(6), "Waiting")
        next(results)
        Event("first result seen").set()
        assert np.all(list(results))
