"""Fixtures for every test. Any warning is an error; see `filterwarnings` in pyproject.toml."""

import signal

import joblib
import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("Agg")

# These directories run many small fits, for which threads only compete with pytest's workers.
SINGLE_THREAD_DIRECTORIES = {"docs", "inference", "invariants", "persistence", "semimetrics", "api"}


@pytest.fixture(autouse=True)
def limit_default_threads(request, monkeypatch):
    """Make one thread the default in `SINGLE_THREAD_DIRECTORIES`, also in subprocesses."""
    if request.path.parent.name not in SINGLE_THREAD_DIRECTORIES:
        yield
        return
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with joblib.parallel_config(n_jobs=1):
        yield


@pytest.fixture(autouse=True)
def enable_keyboard_interrupt():
    """Restore Python's SIGINT handler, since a shell starts background jobs with it ignored."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
