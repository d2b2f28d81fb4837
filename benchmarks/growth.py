"""Growth of each feature's run time with ten times the input. Part of the speed benchmark."""

import pickle
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tables import format_markdown_table
from timing import measure_seconds

import fdaknn as fk

# A function of the input size that runs one feature.
SizedWorkload = Callable[[int], object]
TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()


@cache
def simulate_sample(n: int, n_points: int = 80) -> pd.DataFrame:
    """Return `n` curves, from a design specific to this benchmark, with responses of every type."""
    data = fk.datasets.simulate_regression(
        n, dimension=6, link="interaction", curve_noise=0.05, n_points=n_points, rng=5
    )
    data["z"] = np.random.default_rng(6).standard_normal(n)
    data["two"], data["many"] = data.y > 0, pd.qcut(data.y, 200, labels=False)
    data["curve"] = fk.fdata(np.sin(np.outer(data.y, np.linspace(0, 2, 50))))
    return data


def get_sample_matrix(n: int) -> np.ndarray:
    """Return the curves of `simulate_sample(n)` as an (n, n_points) array."""
    return simulate_sample(n).x.array.data_matrix[..., 0]


@cache
def write_wide_file(n: int) -> Path:
    """Write `n` curves and their response to a temporary CSV file, and return its path."""
    path = Path(TEMPORARY_DIRECTORY.name) / f"{n}.csv"
    table = pd.DataFrame(get_sample_matrix(n)).add_prefix("X").assign(y=simulate_sample(n).y)
    table.to_csv(path, index=False)
    return path


@cache
def build_long_table(n: int) -> pd.DataFrame:
    """Return `n` curves as a long table with the columns `id`, `t` and `value`."""
    values = pd.DataFrame(get_sample_matrix(n)).stack()
    return values.rename_axis(["id", "t"]).reset_index(name="value")


def make_fit_workload(
    formula: str, function_name: str = "fregre_knn", **options: object
) -> SizedWorkload:
    """Return a workload that fits `formula` to n curves with fdaknn's `function_name`."""
    return lambda n: getattr(fk, function_name)(formula, simulate_sample(n), **options)


def make_grid_size_workload(formula: str) -> SizedWorkload:
    """Return a workload that fits `formula` to 500 curves; its size is the points per curve."""
    return lambda n_points: fk.fregre_knn(formula, simulate_sample(500, n_points))


def make_query_workload(
    method_name: str, /, *arguments: object, response: str = "y", **options: object
) -> SizedWorkload:
    """Return a workload that fits n curves and calls the fit's `method_name` on n / 2 of them.

    Each run fits again, because a fit caches intermediate results.
    """
    run_fit = make_fit_workload(f"{response} ~ x")
    return lambda n: getattr(run_fit(n), method_name)(
        simulate_sample(n).iloc[: n // 2], *arguments, **options
    )


def run_plot(n: int) -> None:
    """Fit `n` curves and render the default plot."""
    figure = fk.fregre_knn("y ~ x", simulate_sample(n)).plot()
    figure.canvas.draw()
    plt.close(figure)


@cache
def simulate_replicates(n: int) -> dict[str, np.ndarray]:
    """Return three noisy copies of each of `n` / 3 curves, labelled by the original curve."""
    label = np.arange(n) // 3
    return {
        "label": label,
        "x": get_sample_matrix(n)[label] + np.random.default_rng(7).normal(0, 0.1, (n, 80)),
    }


def run_many_classes(n: int) -> object:
    """Fit, predict and summarise a classifier with one class for every three of `n` curves."""
    fit = fk.classif_knn("label ~ x", simulate_replicates(n))
    return fit.predict(simulate_replicates(n)), str(fit.summary())


def run_anova(n: int) -> object:
    """Fit two nested models to `n` curves and compare them with `anova`."""
    fits = (
        fk.fregre_knn(formula, simulate_sample(n))
        for formula in ("y ~ x", "y ~ x + euclid(z, share=1)")
    )
    return fk.anova(*fits)


def run_identical_curves(n: int) -> object:
    """Fit and predict `n` identical curves, so that all distances are tied."""
    data = {"y": simulate_sample(n).y, "x": np.ones((n, 80))}
    return fk.fregre_knn("y ~ x", data).predict(data)


def run_forecast(n: int) -> object:
    """Forecast one step of a noisy sine wave of length `n`, from sliding windows."""
    series = np.sin(np.arange(n) / 4) + np.random.default_rng(0).standard_normal(n) / 3
    return fk.forecast_knn(series, window=24, horizon=1).predict()


def run_npfda_gcv(n: int) -> object:
    """Fit `n` curves with `npfda.funopare_knn_gcv`, and predict 200 of them."""
    return fk.npfda.funopare_knn_gcv(
        simulate_sample(n).y, get_sample_matrix(n), get_sample_matrix(n)[:200], 3, semimetric="pca"
    )


# Arguments of `predict` for concentration bounds.
CONCENTRATION_OPTIONS = {"method": "concentration", "sigma": 1, "lipschitz": 1}
# Workloads by name, grouped by the smaller of the two input sizes at which they are timed.
WORKLOADS_BY_SIZE: dict[int, dict[str, SizedWorkload]] = {
    2000: {
        "default fit": make_fit_workload("y ~ x"),
        "2 classes": make_fit_workload("two ~ x", "classif_knn"),
        "200 classes": make_fit_workload("many ~ x", "classif_knn"),
        "curve response": make_fit_workload("curve ~ x"),
        "`degree=1`": make_fit_workload("y ~ x", degree=1),
        '`auto`, `degree="cv"`': make_fit_workload("y ~ auto(x)", degree="cv"),
        "`auto`, 2 classes": make_fit_workload("two ~ auto(x)", "classif_knn"),
        "`fregre_glm`": make_fit_workload("y ~ x + z", "fregre_glm"),
        "`fregre_gkam`": make_fit_workload("y ~ x + z", "fregre_gkam"),
        "`classif_gkam`": make_fit_workload("two ~ x + z", "classif_gkam"),
        "`pls`": make_fit_workload("y ~ pls(x)"),
        "two distance terms": make_fit_workload("y ~ x + euclid(z)"),
        "mutual": make_fit_workload("y ~ x", mutual=True),
        "bagged": make_fit_workload("y ~ x", rank_weights="bagged"),
        "`local=True`": make_fit_workload("y ~ x", local=True),
        "10 folds": make_fit_workload("y ~ x", cv=10),
        "partial linear": make_fit_workload("y ~ x + z"),
        "fixed bandwidth": make_fit_workload("y ~ x", "fregre_np"),
        "fit, confidence intervals": make_query_workload("predict", "confidence"),
        "fit, prediction intervals": make_query_workload("predict", "prediction"),
        "fit, concentration bounds": make_query_workload(
            "predict", "confidence", **CONCENTRATION_OPTIONS
        ),
        "fit, curve bands": make_query_workload(
            "predict", "confidence", response="curve", simultaneous=True
        ),
        "fit, three quantiles": make_query_workload("quantile", [0.05, 0.5, 0.95]),
        "fit, mode": make_query_workload("mode"),
        "fit, summary": lambda n: str(fk.fregre_knn("y ~ x", simulate_sample(n)).summary()),
        "fit, plot": run_plot,
        "fit, pickle, load": lambda n: pickle.loads(pickle.dumps(make_fit_workload("y ~ x")(n))),
        "fit, `importance`": lambda n: make_fit_workload("y ~ x")(n).importance(),
        "two fits, `anova`": run_anova,
        "`outliers`": lambda n: fk.outliers("x", simulate_sample(n)),
        "`small_ball`": lambda n: fk.small_ball("x", simulate_sample(n)),
        "`compare`, two models": lambda n: fk.compare(
            ["y ~ x", "y ~ pca(x, 3)"], simulate_sample(n)
        ),
        "`forecast_knn`, sliding": run_forecast,
        "`usc.classif_knn`": lambda n: fk.usc.classif_knn(
            simulate_sample(n).two, get_sample_matrix(n)
        ),
        "`read_curves`": lambda n: fk.read_curves(write_wide_file(n)),
        "`from_long`": lambda n: fk.from_long(build_long_table(n), id="id", t="t", value="value"),
    },
    # Up to 2,000 curves kriging is exact, and costs more than this.
    2500: {"kriging": make_fit_workload("y ~ x", degree="kriging")},
    5000: {"identical curves": run_identical_curves},
    1500: {"a class for every 3 curves: fit, predict, summary": run_many_classes},
    1000: {
        "points on each of 500 curves": make_grid_size_workload("y ~ x"),
        "points, with `deriv`": make_grid_size_workload("y ~ deriv(x)"),
        "points, with `auto`": make_grid_size_workload("y ~ auto(x)"),
    },
    500: {
        "Gaussian bandwidth (all pairs)": make_fit_workload(
            "y ~ x", "fregre_np", kernel="gaussian"
        ),
        "`lp(x, 1)` (bounds on all pairs)": make_fit_workload("y ~ lp(x, 1)"),
        "`npfda.funopare_knn_gcv` (k up to n/2)": run_npfda_gcv,
        "`usc.fregre_np_cv` (all pairs)": lambda n: fk.usc.fregre_np_cv(
            get_sample_matrix(n), simulate_sample(n).y
        ),
    },
}


def benchmark_growth() -> None:
    """Print each workload's time at its base size and at ten times that size, and their ratio."""
    plt.switch_backend("agg")
    rows = []
    for n in (2000, 20_000):
        # Fill the caches, so that building these inputs is not timed.
        write_wide_file(n)
        build_long_table(n)
    for n, workloads in WORKLOADS_BY_SIZE.items():
        simulate_sample(10 * n)
        for name, workload in workloads.items():
            workload(n)
            small_seconds, large_seconds = (
                measure_seconds(partial(workload, size), 0.5) for size in (n, 10 * n)
            )
            rows.append([name, n, small_seconds, large_seconds, large_seconds / small_seconds])
    formats = {"size": "{:,}", "seconds": "{:.2g}", "at ten times the size": "{:.2g}"}
    formats["growth"] = "{:.0f}×"
    table = pd.DataFrame(rows, columns=["work", *formats])
    print(format_markdown_table(table, formats), end="\n\n", flush=True)
