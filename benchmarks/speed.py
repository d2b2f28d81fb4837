"""Timings of fdaknn and competing libraries (peers) in one run, through the public interface.

python tasks.py bench speed [peers | scale | start | growth]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from growth import benchmark_growth
from skfda.ml.regression import KNeighborsRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors
from tables import format_markdown_table
from timing import measure_peak_megabytes, measure_seconds

import fdaknn as fk
from fdaknn.datasets import simulate_regression

# The candidate neighbour counts of most timed fits.
K_CANDIDATES = range(1, 101)
Workload = Callable[[], object]


class SpeedComparison(NamedTuple):
    """A workload in fdaknn, its equivalent in a peer, and the target ratio of their times."""

    name: str
    run_fdaknn: Workload
    peer_name: str
    run_peer: Workload
    target_speedup: float
    peer_scale: float = 1  # Multiplies the peer's time, if it is timed on a smaller problem.


def get_curve_matrix(data: pd.DataFrame) -> np.ndarray:
    """Return the curves `x` of `data` as an (n_curves, n_points) array."""
    return data.x.array.data_matrix[..., 0]


def build_grid_search_comparison(
    name: str, term: str, data: pd.DataFrame, n_train: int, k: range
) -> SpeedComparison:
    """Compare tuning of `k`, and prediction, against a 5-fold grid search with scikit-fda."""
    train, test = data.iloc[:n_train], data.iloc[n_train:]
    # The peer's derivatives are computed outside its timed workload.
    curves = data.x.array.derivative(order=2) if "deriv" in term else data.x.array

    def run_peer() -> object:
        search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": k}, cv=5)
        return search.fit(curves[:n_train], train.y.to_numpy()).predict(curves[n_train:])

    def run_fdaknn() -> object:
        return fk.fregre_knn(f"y ~ {term}", train, k=k).predict(test)

    return SpeedComparison(name, run_fdaknn, "scikit-fda grid search", run_peer, 200)


def build_brute_force_comparison(kind: str, n: int, target_speedup: float) -> SpeedComparison:
    """Compare a full fit on `n` curves with scikit-learn's brute-force neighbour search alone."""
    data = simulate_regression(n, curves=kind.lower(), dimension=10)
    return SpeedComparison(
        f"{n:,} {kind} curves, whole fit",
        lambda: fk.fregre_knn("y ~ x", data, k=K_CANDIDATES),
        "scikit-learn `kneighbors`",
        lambda: (
            NearestNeighbors(n_neighbors=100, algorithm="brute")
            .fit(get_curve_matrix(data))
            .kneighbors()
        ),
        target_speedup,
    )


def build_faiss_comparison(kind: str, n: int) -> SpeedComparison:
    """Compare a full fit on `n` curves with FAISS's single-precision neighbour search alone."""
    import faiss

    data = simulate_regression(n, curves=kind.lower(), dimension=10)
    float32_values = np.ascontiguousarray(get_curve_matrix(data), dtype=np.float32)
    return SpeedComparison(
        f"{n:,} {kind} curves, whole fit",
        lambda: fk.fregre_knn("y ~ x", data, k=K_CANDIDATES),
        "FAISS `knn`",
        # 100 neighbours, plus the curve itself.
        lambda: faiss.knn(float32_values, float32_values, 101),
        2,
    )


def build_fdars_comparison(
    term: str,
    function: str,
    *arguments: object,
    n: int = 1000,
    k: range = K_CANDIDATES,
    target_speedup: float = 3,
) -> SpeedComparison:
    """Compare a full fit with `term` against fdars's distance matrix from `function(*arguments)`.

    fdars computes all pairs, so it is timed on 1,000 curves and scaled by the number of pairs.
    """
    from fdars import metric

    data = simulate_regression(n, curves="brownian")
    return SpeedComparison(
        f"{n:,} curves, whole fit with `{term}`" + (f", k to {k[-1]}" if k != K_CANDIDATES else ""),
        lambda: fk.fregre_knn(f"y ~ {term}", data, k=k),
        f"fdars `{function}`" + (", scaled" if n > 1000 else ""),
        lambda: getattr(metric, function)(get_curve_matrix(data)[:1000], *arguments),
        target_speedup,
        n * (n - 1) / (1000 * 999),
    )


def build_bootstrap_comparison(kind: str) -> SpeedComparison:
    """Compare a fit and bootstrap confidence intervals with a brute-force neighbour search.

    The fit is timed too, because it caches what its first interval computes.
    """
    data = simulate_regression(3000, curves=kind.lower())
    train, test = data.iloc[:2000], data.iloc[2000:]
    return SpeedComparison(
        f"2,000 {kind} curves, fit and 999 replicates for 1,000",
        lambda: fk.fregre_knn("y ~ x", train).predict(test, "confidence", rng=0),
        "scikit-learn `kneighbors`",
        lambda: (
            NearestNeighbors(n_neighbors=100, algorithm="brute")
            .fit(get_curve_matrix(train))
            .kneighbors()
        ),
        0.1,
    )


def iter_comparisons() -> Iterator[SpeedComparison]:
    """Yield every comparison, generating its data on demand."""
    meat = fk.datasets.load_tecator().rename(columns={"fat": "y", "absorp": "x"})
    tecator = build_grid_search_comparison(
        "Tecator, fit and predict", "deriv(x, 2)", meat, 160, K_CANDIDATES[:80]
    )
    yield tecator
    yield SpeedComparison(
        'Tecator, `auto` with `degree="cv"`',
        lambda: fk.fregre_knn("y ~ auto(x)", meat.iloc[:160], degree="cv"),
        tecator.peer_name,
        tecator.run_peer,
        1,
    )
    data = simulate_regression(1200, curves="brownian")
    yield build_grid_search_comparison(
        "1,000 curves, fit and predict 200", "x", data, 1000, K_CANDIDATES
    )
    for n, target_speedup in ((20_000, 4), (100_000, 8)):
        for kind in ("smooth", "Brownian"):
            yield build_brute_force_comparison(kind, n, target_speedup)
    yield build_brute_force_comparison("white", 20_000, 2)
    for kind, n in (("Brownian", 20_000), ("Brownian", 100_000), ("white", 20_000)):
        yield build_faiss_comparison(kind, n)
    dtw_arguments = ("dtw(x, window=10)", "dtw_self_1d", 2.0, 10)
    hshift_arguments = ("hshift(x, max_shift=20)", "hshift_self_1d", np.linspace(0, 1, 100), 20)
    yield build_fdars_comparison(*dtw_arguments)
    yield build_fdars_comparison(*hshift_arguments)
    yield build_fdars_comparison(*dtw_arguments, n=10_000, k=K_CANDIDATES[:20], target_speedup=60)
    yield build_fdars_comparison(
        *hshift_arguments, n=10_000, k=K_CANDIDATES[:20], target_speedup=15
    )
    yield from map(build_bootstrap_comparison, ("smooth", "Brownian"))


def benchmark_peers() -> None:
    """Print the time and peak memory of fdaknn and its peer in each comparison."""
    rows = []
    for name, run_fdaknn, peer_name, run_peer, target_speedup, peer_scale in iter_comparisons():
        run_fdaknn()
        row = {"work": name, "seconds": measure_seconds(run_fdaknn, 4), "peer": peer_name}
        row["peer's seconds"] = peer_scale * measure_seconds(run_peer, 4)
        row |= {"ratio": row["peer's seconds"] / row["seconds"], "aim": target_speedup}
        row["MB"] = measure_peak_megabytes(run_fdaknn)
        row["peer's MB"] = measure_peak_megabytes(run_peer)
        rows.append(row)
    formats = dict.fromkeys(["seconds", "peer's seconds"], "{:.3g}")
    formats |= {"ratio": "{:.3g}×", "aim": "{:g}×", "MB": "{:.0f}", "peer's MB": "{:.0f}"}
    print(format_markdown_table(pd.DataFrame(rows), formats), end="\n\n", flush=True)


def measure_large_fit(n: int) -> dict[str, float]:
    """Return the fit time, memory use and single-curve prediction time for `n` training curves."""
    data = simulate_regression(n, curves="brownian")
    fk.fregre_knn("y ~ pca(x, 5)", data.iloc[:2000], k=K_CANDIDATES)

    def run_fit() -> fk.RegressionFit:
        return fk.fregre_knn("y ~ pca(x, 5)", data, k=K_CANDIDATES)

    row = {
        "curves": n,
        "fit, seconds": measure_seconds(run_fit, 12),
        "input, MB": get_curve_matrix(data).nbytes / 1e6,
    }
    row["peak with the input, MB"] = row["input, MB"] + measure_peak_megabytes(run_fit)
    fit, first_row = run_fit(), data.iloc[:1]
    return row | {"predict one, ms": 1000 * measure_seconds(lambda: fit.predict(first_row))}


def benchmark_scale() -> None:
    """Print `measure_large_fit` for 100,000 and 1,000,000 curves, each in a new process."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        table = pd.DataFrame(pool.map(measure_large_fit, (100_000, 1_000_000)))
    formats = dict.fromkeys(table, "{:,.0f}")
    formats |= {"fit, seconds": "{:.3g}", "predict one, ms": "{:.1f}"}
    print(format_markdown_table(table, formats), end="\n\n", flush=True)


def measure_process_seconds(code: str, cache_directory: str, budget_seconds: float = 10) -> float:
    """Return the best time of a new interpreter that runs `code` with the given Numba cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory, "MPLBACKEND": "agg"}
    command = [sys.executable, "-c", code]
    return measure_seconds(
        lambda: subprocess.run(command, env=environment, check=True, capture_output=True),
        budget_seconds,
    )


def benchmark_startup() -> None:
    """Print the time of imports, and of the README's examples with cold and warm Numba caches."""
    readme = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(import fdaknn.*?)```", readme, re.DOTALL)
    with tempfile.TemporaryDirectory() as cache_directory:
        times = {"nothing": measure_process_seconds("pass", cache_directory, 1)}
        for code, budget_seconds in (("import fdaknn", 1), ("from skfda import FDataGrid", 10)):
            times[f"`{code}`"] = measure_process_seconds(code, cache_directory, budget_seconds)
    for example in examples:
        name = "the README's " + ("`auto` fit" if "auto(" in example else "plain fit")
        with tempfile.TemporaryDirectory() as cache_directory:
            times[f"{name}, compiling"] = measure_process_seconds(example, cache_directory, 1e-9)
            times[name] = measure_process_seconds(example, cache_directory)
    table = pd.DataFrame(times.items(), columns=["a new process that runs", "seconds"])
    print(format_markdown_table(table, {"seconds": "{:.2f}"}), end="\n\n", flush=True)


def main() -> None:
    """Run the parts named on the command line."""
    parts = {
        "peers": benchmark_peers,
        "scale": benchmark_scale,
        "start": benchmark_startup,
        "growth": benchmark_growth,
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(parts))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
