"""CPU time of `read_curves` on a directory of spectra, and on input that could stall it.

Run with `python tasks.py bench reading`. The results are in docs/sources.md.
"""

import gzip
import io
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from fdaknn import InputError, read_curves

FILE_COUNT = 5000
# Every this many files, the directory's row is compared with the file read alone.
COMPARISON_STEP = 100


def measure_cpu_seconds[R](workload: Callable[[], R]) -> tuple[float, R]:
    """Return the process time of one run of `workload`, and its result."""
    start = time.process_time()
    result = workload()
    return time.process_time() - start, result


def report_directory(point_count: int) -> None:
    """Print the time to read `FILE_COUNT` two-column files, against a loop of `read_csv`."""
    rng = np.random.default_rng(0)
    template = "nm,abs\n" + "".join(f"{400 + index / 2},%.6f\n" for index in range(point_count))
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"s{index}.csv") for index in range(FILE_COUNT)]
        for path in paths:
            path.write_text(template % tuple(rng.normal(size=point_count).cumsum()))
        seconds, frame = measure_cpu_seconds(lambda: read_curves(directory))
        pandas_seconds, _ = measure_cpu_seconds(lambda: [pd.read_csv(path) for path in paths])
        for index in range(0, FILE_COUNT, COMPARISON_STEP):
            expected = read_curves(paths[index])["x"].array.data_matrix[0]
            assert np.array_equal(frame["x"].array.data_matrix[index], expected)
    print(
        f"{FILE_COUNT:,} files of {point_count:,} points: {seconds:.2f} s, "
        f"{seconds / pandas_seconds:.2f} times pandas.read_csv (target: at most 1.5)"
    )


def report_distant_formatted_cell() -> None:
    """Print the time to read 10 curves of 200 points above a formatted cell in the last row."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["id", *range(900, 1100)])
    for index, row in enumerate(np.random.default_rng(0).normal(size=(10, 200)).tolist()):
        workbook.active.append([f"leaf{index}", *row])
    workbook.active["A1048576"].number_format = "0.0"
    workbook.save(file := io.BytesIO())
    seconds, _ = measure_cpu_seconds(lambda: read_curves(io.BytesIO(file.getvalue())))
    print(f"Workbook with a distant formatted cell: {seconds:.2f} s (target: under 1 s)")


def report_expanding_gzip() -> None:
    """Print the time to reject a gzip file that expands to 1 GB."""
    file = io.BytesIO(gzip.compress(b"0,1\n" * 250_000) * 1000)

    def read_file() -> None:
        with suppress(InputError):
            read_curves(file)

    print(f"gzip file that expands to 1 GB: {measure_cpu_seconds(read_file)[0]:.2f} s")


if __name__ == "__main__":
    for point_count in (100, 1000, 4000):
        report_directory(point_count)
    report_distant_formatted_cell()
    report_expanding_gzip()
