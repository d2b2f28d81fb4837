"""Additive models and learnt distances on simulated data, with 200 training curves.

    python benchmarks/explaining.py [additive index points noise importance]

Errors are mean squared errors against the true function at 500 new curves. The baseline for
`index` and `points` is release 0.1.0's `auto`: run those parts in that release, with `--released`.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np

import fdaknn as fk

N_TRAIN, N_TEST = 200, 500
GRID = np.linspace(0, 1, 101)


def simulate_brownian(rng, n):
    """Return `n` Brownian paths on `GRID`."""
    return np.cumsum(rng.normal(size=(n, len(GRID))), axis=1) / 10


def simulate_waves(rng, n):
    """Return `n` random sums of 12 cosines on `GRID`, with decreasing amplitudes."""
    orders = np.arange(1, 13)
    return (rng.normal(size=(n, 12)) / orders) @ np.cos(np.pi * np.outer(orders - 1, GRID))


def standardize(values):
    """Return `values` with mean 0 and standard deviation 1."""
    return (values - values.mean()) / values.std()


def simulate_additive(rng, n):
    """Return (predictors, true mean): the sum of effects of a's level, b's roughness and age."""
    a, age = simulate_waves(rng, n), rng.uniform(20, 80, n)
    rate, height = rng.uniform(1, 3, (2, n, 1))
    b = height * np.sin(rate * np.pi * GRID) + rng.normal(size=(n, 1))
    effects = np.sin(1.5 * a.mean(axis=1)), (np.diff(b) ** 2).sum(axis=1), np.cos(age / 10)
    return {"a": a, "b": b, "age": age}, sum(map(standardize, effects))


# Link functions of the single-index models.
LINKS = {
    "cubic": lambda u: u + 0.4 * u**3,
    "sine": lambda u: np.sin(2 * u),
    "square": np.square,
    "cosine": lambda u: np.cos(2 * u),
    "absolute": np.abs,
}


def make_index_simulator(link, simulate_curves):
    """Return a function of (rng, n) that gives (predictors, true mean) of a single-index model."""

    def simulate(rng, n):
        x = simulate_curves(rng, n)
        index = standardize(x @ (np.sin(3 * np.pi * GRID) + GRID - 0.7))
        return {"x": x}, standardize(LINKS[link](index))

    return simulate


# Regression functions of a curve's values at two points of impact.
IMPACT_FUNCTIONS = {
    "sum": lambda a, b: 2 * a - b,
    "bends": lambda a, b: np.sin(3 * a) + b**2,
    "product": lambda a, b: a * b + a,
}


def make_points_simulator(name):
    """Return a function of (rng, n) that gives (predictors, true mean) with two impact points."""

    def simulate(rng, n):
        x = simulate_brownian(rng, n)
        return {"x": x}, standardize(IMPACT_FUNCTIONS[name](x[:, 30], x[:, 75]))

    return simulate


def select_rows(data, rows):
    """Return `rows` of each array in `data`, with matrices converted to curves on `GRID`."""
    return {
        name: fk.fdata(values[rows], GRID) if values.ndim == 2 else values[rows]
        for name, values in data.items()
    }


def run_trial(simulate, seed, function, formula, noise=0.2, **options):
    """Fit `function` to one simulated sample; return (fit, mean squared error, seconds to fit)."""
    rng = np.random.default_rng(seed)
    data, mean = simulate(rng, N_TRAIN + N_TEST)
    train = select_rows(data | {"y": mean + noise * rng.normal(size=len(mean))}, slice(N_TRAIN))
    start = time.perf_counter()
    fit = function(formula, train, **options)
    seconds = time.perf_counter() - start
    predictions = fit.predict(select_rows(data, slice(N_TRAIN, None)))
    return fit, np.mean((predictions - mean[N_TRAIN:]) ** 2), seconds


def print_trials(name, trials, note=""):
    """Print the mean error and the median seconds of `trials`, followed by `note`."""
    _, errors, seconds = zip(*trials, strict=True)
    print(f"{name:30} error {np.mean(errors):.4f}  seconds {np.median(seconds):.2f}  {note}")


def benchmark_additive(n_samples, released):
    """Compare the errors of a joint neighbour model and an additive model on additive data."""
    formula = "y ~ a + deriv(b, 1) + euclid(age)"
    seeds = range(n_samples)
    print_trials(
        "joint",
        [run_trial(simulate_additive, seed, fk.fregre_knn, formula, degree="cv") for seed in seeds],
    )
    if not released:
        print_trials(
            "additive",
            [run_trial(simulate_additive, seed, fk.fregre_gkam, formula) for seed in seeds],
        )


def benchmark_index(n_samples, released):
    """Print the errors of `index(x)`, or of `auto(x)` if `released`, on single-index models."""
    formula = "y ~ auto(x)" if released else "y ~ index(x)"
    curve_simulators = {"brownian": simulate_brownian, "waves": simulate_waves}
    for curve_type, simulate_curves in curve_simulators.items():
        for link in LINKS:
            simulate = make_index_simulator(link, simulate_curves)
            trials = [
                run_trial(simulate, seed, fk.fregre_knn, formula, degree="cv")
                for seed in range(n_samples)
            ]
            print_trials(f"index, {curve_type}, {link}", trials)
            if link == "cubic" and not released:  # Its error lies in the tails.
                run_kriging_trial = partial(
                    run_trial, function=fk.fregre_knn, formula=formula, degree="kriging"
                )
                print_trials(
                    "  by kriging", [run_kriging_trial(simulate, seed) for seed in range(n_samples)]
                )


def benchmark_points(n_samples, released):
    """Print the errors of `points(x)`, or of `auto(x)` if `released`, and the points it selects."""
    formula = "y ~ auto(x)" if released else "y ~ points(x)"
    for name in IMPACT_FUNCTIONS:
        simulate = make_points_simulator(name)
        trials = [
            run_trial(simulate, seed, fk.fregre_knn, formula, degree="cv")
            for seed in range(n_samples)
        ]
        selections = [] if released else [set(fit.points) for fit, _, _ in trials]
        n_both = sum(selected >= {GRID[30], GRID[75]} for selected in selections)
        note = f"both in {n_both} of {n_samples}, alone in {selections.count({GRID[30], GRID[75]})}"
        print_trials(f"points, {name}", trials, "" if released else note)


def benchmark_noise(n_samples, _):
    """Print the reported and the actual out-of-sample error when the response is pure noise."""

    def simulate_null(rng, n):
        return simulate_additive(rng, n)[0], np.zeros(n)

    for function, terms in [
        (fk.fregre_glm, "a + pls(b) + age"),
        (fk.fregre_glm, "a + b + age"),
        (fk.fregre_gkam, "a + deriv(b, 1) + euclid(age)"),
        (fk.fregre_knn, "index(a)"),
        (fk.fregre_knn, "points(a)"),
    ]:
        trials = [
            run_trial(simulate_null, seed, function, f"y ~ {terms}", 1.0)
            for seed in range(2 * n_samples)
        ]
        # Divide by the sample's variance, which explains most of the variation between samples.
        reported = np.mean([fit.cv_error / np.var(fit.augment().y, ddof=1) for fit, _, _ in trials])
        actual = 1 + np.mean([error for _, error, _ in trials])
        print(f"{function.__name__:12}{terms:32} reported {reported:.3f}  actual {actual:.3f}")


def benchmark_importance(*_):
    """Print the two rows of highest importance for each of four models of Tecator's fat content."""
    meat = fk.datasets.load_tecator()
    for function, formula in [
        (fk.fregre_knn, "fat ~ deriv(absorp, 2)"),
        (fk.fregre_knn, "fat ~ auto(absorp)"),
        (fk.fregre_gkam, "fat ~ deriv(absorp, 2)"),
        (fk.fregre_glm, "fat ~ absorp"),
    ]:
        table = function(formula, meat).importance().dropna().nlargest(2, "importance")
        print(function.__name__, formula, table.round(2), sep="\n")


if __name__ == "__main__":
    # Each part takes the number of samples, and whether release 0.1.0 is being measured.
    parts = {
        "additive": benchmark_additive,
        "index": benchmark_index,
        "points": benchmark_points,
        "noise": benchmark_noise,
        "importance": benchmark_importance,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--released", action="store_true")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*far from all")
    for part in arguments.parts:
        parts[part](arguments.samples, arguments.released)
