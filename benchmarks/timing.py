"""Measurement of the run time and peak memory of a workload."""

import time
import tracemalloc
from collections.abc import Callable

# Bounds the repetitions of a very fast workload. Heuristic.
MAX_RUNS = 200


def measure_seconds(workload: Callable[[], object], budget_seconds: float = 2.0) -> float:
    """Return the shortest time of `workload`, repeated until `budget_seconds` or `MAX_RUNS`."""
    times: list[float] = []
    while sum(times) < budget_seconds and len(times) < MAX_RUNS:
        start = time.perf_counter()
        workload()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_peak_megabytes(workload: Callable[[], object]) -> float:
    """Return the peak MB that Python and NumPy allocate during one run of `workload`.

    Memory allocated earlier, such as the input, is excluded. The run also serves as a warm-up.
    """
    tracemalloc.start()
    try:
        workload()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
