"""Coverage of the intervals at the 95% level and default settings.

    python tasks.py bench intervals [scalar | curves | other | concentration] [--repeats N]

Each repeat draws a new training sample and new test curves. Standard errors come from the
variation between repeats, which continue until they are at most 0.5 percentage points.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tables import format_markdown_table

import fdaknn as fk

# Keyword arguments of `simulate_regression`, by design name.
SCALAR_DESIGNS = {
    "2-D, low noise": {"dimension": 2, "noise": 0.1},
    "2-D, heavy tails": {"dimension": 2, "link": "interaction", "heavy_tails": True},
    "3-D, even noise": {},
    "3-D, uneven noise": {"uneven": True},
    "4-D cone, uneven noise": {"dimension": 4, "link": "norm", "uneven": True},
    "5-D single index": {"dimension": 5, "link": "index"},
    "5-D linear, high noise": {"dimension": 5, "link": "linear", "noise": 1.0},
    "Brownian": {"curves": "brownian"},
    "Brownian single index": {"curves": "brownian", "link": "index", "noise": 0.5},
    "Brownian maximum": {"curves": "brownian", "link": "none"},
}
# Keyword arguments of `simulate_curve_response`, by design name.
CURVE_DESIGNS = {
    "2-D, heavy tails": {"dimension": 2, "heavy_tails": True},
    "3-D, even noise": {},
    "3-D, uneven noise": {"uneven": True},
    "5-D": {"dimension": 5},
    "Brownian": {"curves": "brownian"},
}
# (formula, fitting options), by estimator name.
ESTIMATORS = {
    "degree=1": ("y ~ x", {"degree": 1}),
    "auto": ("y ~ auto(x)", {}),
    "pls": ("y ~ pls(x)", {}),
    "mutual": ("y ~ x", {"mutual": True}),
    "local": ("y ~ x", {"local": True}),
    "samworth": ("y ~ x", {"rank_weights": "samworth"}),
    "fixed bandwidth": ("y ~ x", {"h": None}),
    "partial linear": ("y ~ x + z", {}),
    "three replicates, in groups": ("y ~ x", {"groups": "specimen"}),
}
# Number of test curves in each repeat.
N_TEST = 300
# Repeats are added in batches until the standard error, in percentage points, reaches the target.
TARGET_STANDARD_ERROR = 0.5
MIN_REPEATS = 30
REPEATS_PER_BATCH = 20


def is_covered(values: np.ndarray, band: pd.DataFrame) -> np.ndarray:
    """Return the mask of `values` within `band`, whose limits are numbers or curves."""
    lower, upper = (getattr(band[end].values, "data_matrix", band[end]) for end in ("lwr", "upr"))
    return np.asarray((lower <= values) & (values <= upper))


def run_scalar_repeat(
    design: dict, n: int, seed: int, model: tuple[str, dict] = ("y ~ x", {})
) -> dict[str, float]:
    """Return coverage percentages and mean widths for a scalar response and `n` training curves.

    `model` is (formula, fitting options).
    """
    data = fk.datasets.simulate_regression(n + N_TEST, rng=[seed, n], **design)
    if design.get("link") == "none":  # The curve's maximum, which a few scores cannot represent.
        data["truth"] = data.x.array.data_matrix.max(axis=(1, 2))
        data["y"] += data.truth
    formula, options = model
    if "groups" in options:  # Each training specimen is scanned three times, with one response.
        rows = np.append(np.arange(n) // 3, np.arange(n, len(data)))
        scans = data.x.array.data_matrix[rows]
        data = data.iloc[rows].assign(specimen=rows)
        data["x"] = fk.fdata(scans + np.random.default_rng(seed).normal(0, 0.01, scans.shape))
    if "z" in formula:
        data["z"] = data.truth + np.random.default_rng(seed).standard_normal(len(data))
        data["y"], data["truth"] = data.y + data.z, data.truth + data.z
    function = fk.fregre_np if "h" in options else fk.fregre_knn
    fit, test = function(formula, data.iloc[:n], **options), data.iloc[n:]
    band, normal, pilot = (
        fit.predict(test, interval="confidence", method=method, rng=seed)
        for method in (None, "normal", "pilot")
    )
    covered = is_covered(test.y, fit.predict(test, interval="prediction"))
    noisiest = np.argsort(test.sd.to_numpy(), kind="stable")[-N_TEST // 3 :]
    return {
        "confidence": 100 * is_covered(test.truth, band).mean(),
        "normal": 100 * is_covered(test.truth, normal).mean(),
        "pilot": 100 * is_covered(test.truth, pilot).mean(),
        "width": (band.upr - band.lwr).mean(),
        "pilot width": (pilot.upr - pilot.lwr).mean(),
        "prediction": 100 * covered.mean(),
        "noisiest third": 100 * covered[noisiest].mean(),
    }


def run_curve_repeat(design: dict, n: int, seed: int) -> dict[str, float]:
    """Return the percentages of true and of new response curves within simultaneous bands."""
    data = fk.datasets.simulate_curve_response(n + N_TEST, rng=[seed, n], **design)
    fit, test = fk.fregre_knn("y ~ x", data.iloc[:n]), data.iloc[n:]
    coverages = {}
    for name, interval, column in (("true", "confidence", "truth"), ("new", "prediction", "y")):
        band = fit.predict(test, interval=interval, simultaneous=True, rng=seed)
        fully_covered = is_covered(test[column].array.data_matrix, band).all(axis=1)
        coverages[f"whole {name} curve"] = 100 * fully_covered.mean()
    return coverages


def run_batch_repeat(design: dict, n: int, seed: int) -> dict[str, float]:
    """Return the percentages of five-row batches that simultaneous intervals cover completely."""
    data = fk.datasets.simulate_regression(n + 100, rng=[seed, n], **design)
    fit = fk.fregre_knn("y ~ x", data.iloc[:n])
    batches = [data.iloc[start : start + 5] for start in range(n, n + 100, 5)]
    return {
        f"all {name} values": 100 * np.mean([
            is_covered(rows[column], fit.predict(rows, interval, simultaneous=True, rng=seed)).all()
            for rows in batches
        ])
        for name, interval, column in (("true", "confidence", "truth"), ("new", "prediction", "y"))
    }  # fmt: skip


def run_class_repeat(design: dict, n: int, seed: int) -> dict[str, float]:
    """Return the coverage percentages of probability intervals and of prediction sets."""
    data = fk.datasets.simulate_classes(n + N_TEST, rng=[seed, n], **design)
    fit, test = fk.classif_knn("y ~ x", data.iloc[:n]), data.iloc[n:]
    band, truth = fit.predict(test, "confidence", rng=seed), test.filter(like="p").to_numpy()
    sets = fit.predict(test, "prediction")["set"]
    is_in_set = [label in class_set for label, class_set in zip(test.y, sets, strict=True)]
    return {"probabilities": 100 * is_covered(truth, band).mean(), "sets": 100 * np.mean(is_in_set)}


def run_concentration_repeat(design: dict, n: int, seed: int) -> dict[str, float]:
    """Return the pointwise and simultaneous coverage percentages of concentration bounds.

    sin(a) + b / 2 has the Lipschitz constant √1.25. With a slope of 0 the bound has no bias term,
    which is the strictest test.
    """
    rng = np.random.default_rng([seed, n])
    data = pd.DataFrame(rng.uniform(-2, 2, (n + N_TEST, 2)), columns=["a", "b"])
    data["truth"] = design["slope"] * (np.sin(data.a) + data.b / 2)
    data["y"] = data.truth + 0.3 * rng.standard_normal(len(data))
    formula = "y ~ euclid(a, b, scale=False)"
    fit = fk.fregre_knn(formula, data.iloc[:n], kernel="uniform", k=design["k"])
    test = data.iloc[n:]
    bound_options = {
        "method": "concentration",
        "sigma": 0.3,
        "lipschitz": design["slope"] * 1.25**0.5,
    }
    covered = {
        scope: is_covered(
            test.truth, fit.predict(test, "confidence", simultaneous=scope, **bound_options)
        )
        for scope in (False, "rows", "all")
    }
    return {
        "pointwise": 100 * covered[False].mean(),
        "over the batch": 100.0 * covered["rows"].all(),
        "over all x": 100.0 * covered["all"].all(),
    }


def estimate_coverage(
    run_repeat: Callable[[int], dict[str, float]], min_repeats: int, max_repeats: int
) -> dict[str, float]:
    """Return the mean results of `run_repeat`, their largest standard error and the repeat count.

    Repeats stop at `TARGET_STANDARD_ERROR` or `max_repeats`. The "pilot" and "normal" coverages do
    not count towards that standard error.
    """

    def run_without_warnings(seed: int) -> dict[str, float]:
        with warnings.catch_warnings(action="ignore", category=fk.FdaknnWarning):
            return run_repeat(seed)

    rows: list[dict[str, float]] = []
    while True:
        batch_size = REPEATS_PER_BATCH if rows else min_repeats
        seeds = range(len(rows), min(len(rows) + batch_size, max_repeats))
        rows += Parallel(n_jobs=-1)(delayed(run_without_warnings)(seed) for seed in seeds)
        results = pd.DataFrame(rows)
        standard_error = results.drop(columns=["pilot", "normal"], errors="ignore").sem().max()
        if standard_error <= TARGET_STANDARD_ERROR or len(rows) >= max_repeats:
            break
    means = results.mean()
    if "width" in means:
        means["width"] /= means.pop("pilot width")
    return {
        **means.rename({"width": "width / pilot's"}),
        "largest s.e.": standard_error,
        "repeats": len(rows),
    }


def main() -> None:
    """Print the coverage tables of the parts named on the command line."""
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["scalar", "curves", "other", "concentration"])
    parser.add_argument("--repeats", type=int, default=400, help="maximum repeats per design")
    arguments = parser.parse_args()
    concentration_designs = {
        "flat, k = 10": {"slope": 0, "k": 10},
        "flat, k tuned": {"slope": 0, "k": None},
        "sloped, k tuned": {"slope": 1, "k": None},
    }
    class_designs = {"2 classes": {}, "4 classes": {"n_classes": 4}}
    batch_designs = {
        name: SCALAR_DESIGNS[name] for name in ("3-D, uneven noise", "5-D single index")
    }
    estimators = {
        (name, 200): partial(
            run_scalar_repeat, SCALAR_DESIGNS["3-D, uneven noise"], 200, model=model
        )
        for name, model in ESTIMATORS.items()
    }
    noisy_design = {"uneven": True, "curve_noise": 0.2}
    estimators |= {
        ("deriv, noisy curves", n): partial(
            run_scalar_repeat, noisy_design, n, model=("y ~ deriv(x)", {})
        )
        for n in (200, 800)
    }

    def build_cases(
        run_repeat: Callable, designs: dict[str, dict]
    ) -> dict[tuple[str, int], Callable]:
        return {
            (name, n): partial(run_repeat, designs[name], n) for name in designs for n in (200, 800)
        }

    parts = {
        "scalar": [build_cases(run_scalar_repeat, SCALAR_DESIGNS)],
        "curves": [build_cases(run_curve_repeat, CURVE_DESIGNS)],
        "other": [
            estimators,
            build_cases(run_batch_repeat, batch_designs),
            build_cases(run_class_repeat, class_designs),
        ],
        "concentration": [build_cases(run_concentration_repeat, concentration_designs)],
    }
    for table in (table for part in arguments.parts for table in parts[part]):
        rows = {
            case: estimate_coverage(run_repeat, MIN_REPEATS, arguments.repeats)
            for case, run_repeat in table.items()
        }
        frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["design", "n"])
        formats = dict.fromkeys(frame, "{:.1f}")
        formats |= {"width / pilot's": "{:.2f}", "repeats": "{:.0f}"}
        print(format_markdown_table(frame.reset_index(), formats), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
