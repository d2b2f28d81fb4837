"""Execution of independent tasks on threads or a joblib backend, with a progress bar."""

import pickle
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import cloudpickle
import joblib
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller sees it)
from threadpoolctl import ThreadpoolController

from fdaknn._utils.progress import track_progress
from fdaknn._utils.validation import check_integer
from fdaknn.exceptions import InputError

# Operations in one uninterruptible call of a compiled loop: a few hundredths of a second.
_MAX_BLOCK_OPERATIONS = 2**27
# Submitted tasks per thread whose results are not yet consumed; bounds memory use. Heuristic.
_MAX_PENDING_PER_THREAD = 4
# With fewer tasks than this, a configured joblib backend is not used. Heuristic.
_MIN_BACKEND_TASKS = 5

# The thread count of the innermost `limit_threads` block; None outside any block.
_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
# True inside a block with n_jobs=1, where tasks must not be sent to a joblib backend.
_backend_disabled: ContextVar[bool] = ContextVar("backend_disabled", default=False)
# Result generators created in the innermost `limit_threads` block, which closes them on error.
_open_generators: ContextVar[list[weakref.ref[Generator[Any]]] | None] = ContextVar(
    "open_generators", default=None
)
# In a worker thread, the event that is set when the task's result is no longer needed.
_cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)

_blas_lock = threading.Lock()
# One entry per active `_limit_blas_threads` block. The first restores the limits; others are None.
_blas_limiters: list[Any] = []


@cache
def _get_blas_controller() -> Any:
    """Return the threadpoolctl controller of the loaded BLAS libraries."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread while any block is active, so results do not depend on n_jobs."""
    with _blas_lock:
        _blas_limiters.append(None if _blas_limiters else _get_blas_controller().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            if (limiter := _blas_limiters.pop()) is not None:
                limiter.restore_original_limits()


_get_cpu_count = cache(joblib.cpu_count)


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`, capped by an enclosing `limit_threads` block.

    As in joblib, -1 means all cores and -2 all but one. None means the enclosing block's count, or
    else the setting of `joblib.parallel_config`, or else all cores.
    """
    if n_jobs is None:
        backend, configured_jobs = joblib.parallel.get_active_backend()
        if backend.nesting_level or isinstance(backend, joblib.parallel.SequentialBackend):
            configured_jobs = 1
        # A cluster's n_jobs counts its workers, which may far outnumber this machine's cores.
        return _thread_limit.get() or min(
            resolve_thread_count(configured_jobs or -1), _get_cpu_count()
        )
    if check_integer("n_jobs", n_jobs, -1024) == 0:
        raise InputError("n_jobs must not be 0; use 1 for one thread, or None for every core.")
    requested = int(n_jobs) if n_jobs > 0 else max(1, _get_cpu_count() + 1 + int(n_jobs))
    return min(requested, _thread_limit.get() or requested)


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Limit the tasks run within the block to `n_jobs` threads, and BLAS to one thread."""
    generators: list[weakref.ref[Generator[Any]]] = []
    limit_token = _thread_limit.set(resolve_thread_count(n_jobs))
    # An explicit n_jobs=1 also disables joblib backends; a single-core machine does not.
    backend_token = _backend_disabled.set(_backend_disabled.get() or n_jobs == 1)
    generators_token = _open_generators.set(generators)
    try:
        with _limit_blas_threads():
            yield
    except BaseException:
        # The traceback would keep unfinished generators alive, with their threads and bars.
        for reference in reversed(generators):
            if (generator := reference()) is not None:
                generator.close()
        raise
    finally:
        _thread_limit.reset(limit_token)
        _backend_disabled.reset(backend_token)
        _open_generators.reset(generators_token)


class _Job[T, R]:
    """A task function, with the data it references, and the event that cancels its tasks."""

    def __init__(self, function: Callable[[T], R], cancel_event: threading.Event | None) -> None:
        self.function = function
        self.cancel_event = cancel_event

    def __sizeof__(self) -> int:
        # Dask sends a large argument once to each worker, and a small one with every task.
        return 2**20


def _run_task[T, R](job: _Job[T, R], task: T) -> R:
    """Apply the job's function to `task` in a worker, limited to one thread."""
    token = _cancel_event.set(job.cancel_event)
    try:
        with limit_threads(1):
            return job.function(task)
    finally:
        _cancel_event.reset(token)


def _run_pickled_task(job: bytes, task: bytes) -> bytes:
    """Call `_run_task` with its arguments and its result serialised by cloudpickle."""
    return bytes(cloudpickle.dumps(_run_task(pickle.loads(job), pickle.loads(task))))


def _raise_if_canceled() -> None:
    """Raise KeyboardInterrupt if the current worker's task has been cancelled."""
    if (cancel_event := _cancel_event.get()) is not None and cancel_event.is_set():
        raise KeyboardInterrupt


def iter_interruptible_blocks(
    n_rows: int, n_columns: int, cell_cost: int
) -> Iterator[tuple[slice, slice]]:
    """Yield (row slice, column slice) of contiguous blocks of an (`n_rows`, `n_columns`) matrix.

    `cell_cost` is the operation count per cell. A compiled loop cannot be interrupted, so callers
    pass it one block at a time, and cancellation is checked between blocks.
    """
    max_cells = max(1, _MAX_BLOCK_OPERATIONS // cell_cost)
    block_rows = max(1, max_cells // max(n_columns, 1))
    for row in range(0, n_rows, block_rows):
        for column in range(0, n_columns, max_cells):
            _raise_if_canceled()
            yield slice(row, row + block_rows), slice(column, column + max_cells)


def _map_in_current_thread[T, R](function: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    """Yield `function(task)` for each task, checking for cancellation before each call."""
    for task in tasks:
        _raise_if_canceled()
        yield function(task)


def _map_on_threads[T, R](
    function: Callable[[T], R], tasks: Sequence[T], n_threads: int
) -> Iterator[R]:
    """Yield `function(task)` in task order from a pool of `n_threads` threads.

    Closing the generator cancels the remaining tasks.
    """
    cancel_event = threading.Event()
    job = _Job(function, cancel_event)
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(n_threads)
    try:
        for task in tasks:
            pending.append(pool.submit(_run_task, job, task))
            if len(pending) > _MAX_PENDING_PER_THREAD * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        cancel_event.set()
        pool.shutdown(cancel_futures=True)


def _map_on_backend[T, R](
    function: Callable[[T], R], tasks: Sequence[T], n_jobs: int
) -> Iterator[R]:
    """Yield `function(task)` in task order from the active joblib backend."""
    job, backend = _Job(function, None), joblib.parallel.get_active_backend()[0]
    return_as = "generator" if backend.supports_return_generator else "list"
    pool = joblib.Parallel(n_jobs=n_jobs, return_as=return_as)
    if isinstance(backend, joblib.parallel.MultiprocessingBackend):
        # This backend uses plain pickle, which rejects the closures in functions and results.
        # The others use cloudpickle themselves, and share large arrays between tasks.
        pickled_job = cloudpickle.dumps(job)
        run_task = joblib.delayed(_run_pickled_task)
        calls = (run_task(pickled_job, cloudpickle.dumps(task)) for task in tasks)
        yield from map(pickle.loads, pool(calls))
    else:
        yield from pool(joblib.delayed(_run_task)(job, task) for task in tasks)


def _get_backend_n_jobs() -> int | None:
    """Return the n_jobs of a backend set with `joblib.parallel_config`, or None not to use one.

    The result is None for a thread-based backend, inside a joblib worker, and for n_jobs=1.
    """
    backend, n_jobs = joblib.parallel.get_active_backend(prefer="threads")
    if backend.nesting_level or getattr(backend, "uses_threads", False) or n_jobs == 1:
        return None
    return int(n_jobs or -1)


def map_parallel[T, R](function: Callable[[T], R], tasks: Sequence[T], label: str) -> Iterator[R]:
    """Apply `function` to independent `tasks` in parallel, and yield the results in task order.

    Evaluation starts when the iterator is consumed. `label` is the title of the progress bar.
    """
    n_threads = min(_thread_limit.get() or resolve_thread_count(None), len(tasks))
    if (
        len(tasks) >= _MIN_BACKEND_TASKS
        and not _backend_disabled.get()
        and (n_jobs := _get_backend_n_jobs())
    ):
        results = _map_on_backend(function, tasks, n_jobs)
    elif n_threads > 1:
        results = _map_on_threads(function, tasks, n_threads)
    else:
        results = _map_in_current_thread(function, tasks)
    return _register_generator(track_progress(results, len(tasks), label))


def map_sequential[T, R](function: Callable[[T], R], tasks: Sequence[T], label: str) -> Iterator[R]:
    """Apply `function` like `map_parallel`, but serially, for large, internally parallel tasks."""
    results = _map_in_current_thread(function, tasks)
    return _register_generator(track_progress(results, len(tasks), label))


def _register_generator[R](results: Generator[R]) -> Iterator[R]:
    """Return `results`, registered so that `limit_threads` closes it if an exception is raised."""
    if (generators := _open_generators.get()) is not None:
        generators.append(weakref.ref(results))
    return results
