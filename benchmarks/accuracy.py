"""Test errors of `auto(x)`, compared with other methods on the same splits.

    python tasks.py bench accuracy [regression | classes] [--data DIRECTORY] [--repeats N]

Every method is tuned on the training rows only. Without DIRECTORY the data are Tecator and
simulations, which are scored against the true regression function. DIRECTORY holds tables with
one curve per row: `regression/*.csv.gz` start with a column `y`, and `classes/*.csv.gz` with `y`
and `train`, which marks the training rows.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from aeon.classification.convolution_based import MiniRocketClassifier, MultiRocketClassifier
from joblib import Parallel, delayed
from scipy.signal import lfilter, savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, WhiteKernel
from sklearn.model_selection import KFold
from tables import format_markdown_table

import fdaknn as fk

# (training rows, test rows).
TrainTestSplit = tuple[pd.DataFrame, pd.DataFrame]

# Keyword arguments of `simulate_regression`, by case name.
REGRESSION_DESIGNS = {
    "smooth, linear": {"link": "linear"},
    "smooth, additive": {},
    "smooth, interaction, low noise": {"link": "interaction", "dimension": 5, "noise": 0.1},
    "smooth, index, high noise": {"link": "index", "dimension": 8, "noise": 1.0},
    "smooth, cone, heavy tails": {"link": "norm", "dimension": 5, "heavy_tails": True},
    "noisy curves, additive": {"dimension": 5, "curve_noise": 0.5},
    "noisy curves, index": {"link": "index", "dimension": 5, "curve_noise": 0.5},
    "Brownian, linear": {"curves": "brownian", "link": "linear"},
    "Brownian, interaction": {"curves": "brownian", "link": "interaction"},
    "white, index": {"curves": "white", "link": "index"},
}
# Keyword arguments of `simulate_spectra`, by case name.
SPECTRA_DESIGNS = {
    "spectra, narrow peaks": {"width": 0.01, "noise": 0.002},
    "spectra, broad peaks, noisy": {"width": 0.05, "noise": 0.02},
}
# Keyword arguments of `simulate_classes`, by case name.
CLASSIFICATION_DESIGNS = {
    "smooth, 2 classes": {},
    "smooth, 4 classes": {"n_classes": 4, "dimension": 8},
    "Brownian, 3 classes": {"n_classes": 3, "curves": "brownian"},
}
# The "degree 0" baseline: a local mean, with the derivative order chosen by cross-validation.
BASELINE_FORMULA = "y ~ deriv(x, order=[0, 1, 2], nknot=20, quadrature='gauss6')"


def split_tecator(response: str, seed: int) -> TrainTestSplit:
    """Return a random Tecator split with 160 training rows; y is the expression `response`."""
    meat = fk.datasets.load_tecator().rename(columns={"absorp": "x"})
    meat["y"] = meat["truth"] = meat.eval(response)
    rows = np.random.default_rng(seed).permutation(len(meat))
    return meat.iloc[rows[:160]], meat.iloc[rows[160:]]


def simulate_spectra(n: int, rng: list[int], width: float, noise: float) -> pd.DataFrame:
    """Simulate mixtures of eight substances at 600 wavelengths, with scatter and baseline drift."""
    generator, grid = np.random.default_rng(rng), np.linspace(0, 1, 600)
    centers = generator.uniform(0, 1, (8, 10, 1))
    widths = width * generator.uniform(0.5, 2, (8, 10, 1))
    peaks = generator.exponential(1, (8, 10, 1)) * np.exp(-(((grid - centers) / widths) ** 2))
    concentrations = generator.dirichlet(np.full(8, 8.0), n)
    values = concentrations @ peaks.sum(axis=1) * generator.normal(1, 0.08, (n, 1))
    values += generator.normal(0, 0.1, (n, 3)) @ np.vander(grid, 3).T
    values += generator.normal(0, 0.003, values.shape).cumsum(axis=1)
    data = pd.DataFrame({"truth": 100 * concentrations[:, 0]})
    data["y"] = data.truth + generator.normal(0, 0.3, n)
    data["x"] = fk.fdata(values + generator.normal(0, noise, values.shape), grid)
    return data


def simulate_temperatures(n: int, rng: list[int], noise: float) -> pd.DataFrame:
    """Simulate daily temperatures at stations that differ in latitude and distance from the sea."""
    generator, days = np.random.default_rng(rng), np.arange(365)
    latitude, inland = generator.uniform(0, 1, (2, n, 1))
    season = np.cos(2 * np.pi * (days - 30 + 15 * inland + generator.normal(0, 5, (n, 1))) / 365)
    weather = lfilter([0.5], [1, -0.7], generator.standard_normal((n, 365)))
    data = pd.DataFrame({"truth": np.ravel(np.sin(4 * inland) / 7 - (latitude**2 + inland) / 2)})
    data["y"] = data.truth + generator.normal(0, noise, n)
    data["x"] = fk.fdata(10 - 22 * latitude**2 - (7 + 9 * inland + 6 * latitude) * season + weather)
    return data


def split_simulated(simulate: Callable, design: dict, n: int, seed: int) -> TrainTestSplit:
    """Return `n` training and 500 test rows from `simulate`, called with the arguments `design`."""
    data = simulate(n + 500, rng=[seed, n, 7], **design)
    return data.iloc[:n], data.iloc[n:]


def split_file(path: Path, seed: int) -> TrainTestSplit:
    """Return the split in the file's `train` column, or else a random one with 75% for training."""
    table = pd.read_csv(path)
    data = pd.DataFrame({"y": table.y, "truth": table.y})
    data["x"] = fk.fdata(table.drop(columns=["y", "train"], errors="ignore"))
    if "train" in table:
        return data[table.train.astype(bool)], data[~table.train.astype(bool)]
    rows = np.random.default_rng(seed).permutation(len(data))
    return data.iloc[rows[: len(data) * 3 // 4]], data.iloc[rows[len(data) * 3 // 4 :]]


def get_curve_matrix(data: pd.DataFrame) -> np.ndarray:
    """Return the curves `x` of `data` as an (n_curves, n_points) array."""
    return data.x.array.data_matrix[..., 0]


def predict_pls_path(
    x: np.ndarray, y: np.ndarray, x_new: np.ndarray, max_components: int
) -> np.ndarray:
    """Return PLS predictions by component count, shaped (n_new, max_components, n_outputs)."""
    pls = PLSRegression(max_components, scale=False).fit(x, y)
    return y.mean(axis=0) + np.cumsum(pls.transform(x_new)[:, :, None] * pls.y_loadings_.T, axis=1)


def predict_pls(train: pd.DataFrame, test: pd.DataFrame, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return (PLS predictions, preprocessed training curves, preprocessed test curves).

    The preprocessing and the number of components are chosen by 5-fold cross-validation.
    """
    raw = np.vstack([get_curve_matrix(train), get_curve_matrix(test)])
    n = len(train)
    candidates = []
    for scaled in (raw, fk.snv(raw).data_matrix[..., 0]):
        for x in (scaled, *(savgol_filter(scaled, 11, 2, deriv) for deriv in (1, 2))):
            rank = np.linalg.matrix_rank(x[:n] - x[:n].mean(axis=0))
            max_components = min(n * 4 // 5 - 1, 20, rank)
            errors = np.zeros(max_components)
            for train_rows, test_rows in KFold(5, shuffle=True, random_state=0).split(y):
                path = predict_pls_path(x[train_rows], y[train_rows], x[test_rows], max_components)
                errors += np.sum((path - y[test_rows, None]) ** 2, axis=(0, 2))
            candidates.append((errors.min(), errors.argmin() + 1, x))
    _, n_components, x = min(candidates, key=lambda candidate: candidate[0])
    return predict_pls_path(x[:n], y, x[n:], n_components)[:, -1], x[:n], x[n:]


def predict_gaussian_process(x: np.ndarray, y: np.ndarray, x_new: np.ndarray) -> np.ndarray:
    """Return Gaussian process predictions at `x_new`, from up to 100 principal component scores."""
    center, scale = x.mean(axis=0), np.sqrt(x.var(axis=0).sum())
    axes = np.linalg.svd(x - center, full_matrices=False)[2][:100].T / scale
    kernel = 1.0 * DotProduct(1, "fixed") + 1.0 * RBF(2.0) + WhiteKernel(0.1)
    process = GaussianProcessRegressor(kernel, normalize_y=True).fit((x - center) @ axes, y)
    return process.predict((x_new - center) @ axes)


def compute_regression_errors(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """Return each method's mean squared error against `test.truth`."""
    y = train.y.to_numpy(dtype=float)
    pls_predictions, x, x_new = predict_pls(train, test, y[:, None])
    estimates = {
        "auto": fk.fregre_knn("y ~ auto(x)", train).predict(test),
        "degree 0": fk.fregre_knn(BASELINE_FORMULA, train).predict(test),
        "PLS": pls_predictions[:, 0],
        "Gaussian process": predict_gaussian_process(x, y, x_new),
    }
    return {name: np.mean((predicted - test.truth) ** 2) for name, predicted in estimates.items()}


def compute_classification_errors(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """Return each method's misclassification percentage, and its CPU seconds to fit and predict."""

    def classify_by_pls() -> pd.Index:
        indicators = pd.get_dummies(train.y)
        scores, _, _ = predict_pls(train, test, indicators.to_numpy(float))
        return indicators.columns[scores.argmax(axis=1)]

    def classify_by_rocket(classifier_class: type) -> np.ndarray:
        classifier = classifier_class(random_state=0)
        fitted = classifier.fit(get_curve_matrix(train), train.y.to_numpy())
        return fitted.predict(get_curve_matrix(test))

    methods = {
        "auto": lambda: fk.classif_knn("y ~ auto(x)", train, n_jobs=1).predict(test),
        "degree 0": lambda: fk.classif_knn(BASELINE_FORMULA, train).predict(test),
        "PLS": classify_by_pls,
        "MiniRocket": partial(classify_by_rocket, MiniRocketClassifier),
        "MultiRocket": partial(classify_by_rocket, MultiRocketClassifier),
    }
    row = {}
    for name, method in methods.items():
        start = time.process_time()
        row[name] = 100 * np.mean(np.asarray(method()) != test.y)
        row[f"seconds, {name}"] = time.process_time() - start
    return row


def print_error_table(
    compute_errors: Callable, cases: dict[str, Callable], n_repeats: int, n_jobs: int
) -> None:
    """Print each method's mean error over `n_repeats` splits of every case, and an overall summary.

    `cases` maps a name to a function that returns the split for a seed.
    """

    def run_repeat(make_split: Callable[[int], TrainTestSplit], seed: int) -> dict[str, float]:
        train, test = make_split(seed)
        with warnings.catch_warnings(action="ignore"):
            return {"n": len(train)} | compute_errors(train, test)

    # Warm up on a small case, so that compilation is not timed.
    run_repeat(partial(split_tecator, "1 * (fat > 20)"), 0)
    tasks = (
        delayed(run_repeat)(make_split, seed)
        for make_split in cases.values()
        for seed in range(n_repeats)
    )
    rows = pd.DataFrame(Parallel(n_jobs)(tasks), np.repeat(list(cases), n_repeats))
    means = rows.groupby(level=0, sort=False).mean().rename(lambda name: name.split(":")[0])
    seconds = means.filter(like="seconds")
    table = means.drop(columns=["n", *seconds])
    better_methods = [", ".join(row.index[row < 0.95 * row["auto"]]) for _, row in table.iterrows()]
    display_table = means.drop(columns=list(seconds)).assign(**{"auto loses to": better_methods})
    formats = {"n": "{:.0f}"} | dict.fromkeys(table, "{:.1f}" if seconds.size else "{:.3g}")
    print(format_markdown_table(display_table.reset_index(names="data"), formats), end="\n\n")
    if seconds.size:
        print("Mean:", table.mean().round(1).to_dict())
        print("In all:", seconds.sum().round(1).to_dict())
    else:
        ratios = np.exp(np.log(table.rdiv(table["auto"], axis=0)).mean())
        print("Geometric mean of auto's error over that of", ratios[1:].round(2).to_dict())
    print(flush=True)


def build_default_cases(responses: list[str], simulate: Callable, designs: dict[str, dict]) -> dict:
    """Return the split functions, by case name, for Tecator's `responses` and the `designs`."""
    tecator_cases = {
        f"Tecator, {response}": partial(split_tecator, response) for response in responses
    }
    return tecator_cases | {
        f"{name}:{n}": partial(split_simulated, simulate, design, n)
        for name, design in designs.items()
        for n in (25, 100, 400)[: 2 + (design.get("link") == "linear")]
    }


def main() -> None:
    """Run the parts named on the command line."""
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["regression", "classes"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    def build_file_cases(part: str) -> dict:
        paths = sorted((arguments.data / part).glob("*.csv.gz"))
        if not paths:
            parser.error(f"{arguments.data / part} has no .csv.gz files.")
        return {path.name.split(".")[0]: partial(split_file, path) for path in paths}

    if "regression" in arguments.parts:
        cases = build_default_cases(
            ["fat", "water", "protein"], fk.datasets.simulate_regression, REGRESSION_DESIGNS
        )
        cases |= {
            name: partial(split_simulated, simulate_spectra, design, 60)
            for name, design in SPECTRA_DESIGNS.items()
        }
        for name, noise in (("temperatures", 0.1), ("temperatures, high noise", 0.3)):
            cases[name] = partial(split_simulated, simulate_temperatures, {"noise": noise}, 26)
        cases = build_file_cases("regression") if arguments.data else cases
        print_error_table(compute_regression_errors, cases, arguments.repeats, arguments.jobs)
    if "classes" in arguments.parts:
        cases = build_default_cases(
            ["fat > 20", "protein > 18"], fk.datasets.simulate_classes, CLASSIFICATION_DESIGNS
        )
        cases = build_file_cases("classes") if arguments.data else cases
        repeats = 1 if arguments.data else arguments.repeats
        print_error_table(compute_classification_errors, cases, repeats, arguments.jobs)


if __name__ == "__main__":
    main()
