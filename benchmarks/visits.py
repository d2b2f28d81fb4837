"""Sparse, irregularly observed curves: errors, coverage, and a risk model on real patients.

    python benchmarks/visits.py [pbc.csv.gz]

The file has the columns of `pbcseq` in R's survival package.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fdaknn as fk

GRID = np.linspace(0, 1, 101)
# Standard deviation of the measurement noise.
NOISE_SD = 0.5
# Orders of the terms in the truncated Karhunen-Loève expansion of Brownian motion.
ORDERS = np.arange(1, 31)[:, None]
# (mean, basis functions as rows). A curve is the mean plus standard normal scores times the basis.
PROCESSES = {
    "two waves": (
        GRID + np.sin(2 * np.pi * GRID),
        np.sqrt(2) * np.array([-2 * np.cos(np.pi * GRID), np.sin(np.pi * GRID)]),
    ),
    "four waves": (
        2 * GRID,
        np.sqrt(2) * np.array([f(2 * np.pi * k * GRID) for k in (1, 2) for f in (np.sin, np.cos)])
        * np.array([[1.5], [1.0], [0.6], [0.3]]),
    ),
    "growth": (6 * np.sqrt(GRID), np.array([1 + 0 * GRID, 2 * GRID, 3 * GRID * (1 - GRID)])),
    "Brownian": (0 * GRID, 3 * np.sin((ORDERS - 0.5) * np.pi * GRID) / (ORDERS - 0.5) / np.pi),
}  # fmt: skip
# The columns of `pbcseq` that become the curves' channels.
BIOMARKERS = ["bili", "albumin", "ast", "protime"]


def simulate_subjects(process, n, rng):
    """Simulate `n` subjects with two to eight noisy visits each, as irregular curves `x`.

    Two columns hold baseline completions: `lines`, by linear interpolation with constant
    extrapolation, and `ideal`, the conditional expectation under the true covariance.
    """
    mean, basis = PROCESSES[process]
    scores = rng.standard_normal((n, len(basis)))
    y = scores[:, 0] + 0.5 * scores[:, 1] + 0.25 * scores[:, 0] ** 2 + rng.normal(0, 0.25, n)
    measurements, interpolated, oracle = [], [], []
    for subject, curve in enumerate(mean + scores @ basis):
        t = np.sort(rng.uniform(size=rng.integers(2, 9)))
        x = np.interp(t, GRID, curve) + rng.normal(0, NOISE_SD, len(t))
        measurements.append(np.column_stack([np.full(len(t), subject), t, x]))
        interpolated.append(np.interp(GRID, t, x))
        observed_basis = np.array([np.interp(t, GRID, function) for function in basis])
        dual_coefficients = np.linalg.solve(
            observed_basis.T @ observed_basis + NOISE_SD**2 * np.eye(len(t)),
            x - np.interp(t, GRID, mean),
        )
        oracle.append(mean + observed_basis @ dual_coefficients @ basis)
    table = pd.DataFrame(np.concatenate(measurements), columns=["subject", "t", "value"])
    data = fk.from_long(table, id="subject", t="t", value="value")
    data["y"] = y
    data["lines"] = fk.fdata(interpolated, GRID)
    data["ideal"] = fk.fdata(oracle, GRID)
    return data


def benchmark_simulations(n_train=300, n_repeats=5):
    """Return each process's errors relative to interpolation, and interval coverage and width."""
    rows = []
    for process in PROCESSES:
        for seed in range(n_repeats):
            data = simulate_subjects(process, n_train + 1000, np.random.default_rng(seed))
            train, test = data[:n_train], data[n_train:]
            band = fk.fregre_knn("y ~ x", train).predict(test, interval="prediction")
            baselines = [fk.fregre_knn(f"y ~ {x}", train).predict(test) for x in ("ideal", "lines")]
            error, oracle_error, interpolation_error = (
                np.mean((predicted - test.y) ** 2) for predicted in (band.fit, *baselines)
            )
            row = {
                "process": process,
                "error ratio": error / interpolation_error,
                "true covariance": oracle_error / interpolation_error,
            }
            covered, width = test.y.between(band.lwr, band.upr), band.upr - band.lwr
            visit_counts = np.diff(test.x.array.start_indices, append=len(test.x.array.points))
            row["coverage"] = covered.mean()
            for count in (2, 8):
                row[f"coverage, {count} visits"] = covered[visit_counts == count].mean()
                row[f"width, {count} visits"] = width[visit_counts == count].mean()
            rows.append(row)
    return pd.DataFrame(rows).groupby("process", sort=False).mean()


def benchmark_risk_models(path, models, landmark=730):
    """Return each model's mean AUC for death after day `landmark`, from the visits up to that day.

    The AUC is out of sample, from two repeats of stratified 5-fold cross-validation.
    """
    table = pd.read_csv(path).query("futime > @landmark and day <= @landmark")
    table = table[["id", "status", "age", "sex", "day", *BIOMARKERS]]
    patients = fk.from_long(table, id="id", t="day", value=BIOMARKERS)
    patients = patients.assign(died=patients.status == 2, male=1.0 * (patients.sex == "m"))
    last_values = table.groupby("id", sort=False)[BIOMARKERS].last().to_numpy()
    features = {
        "logistic, last values": last_values,
        "logistic, logs of last values": np.log(last_values),
    }
    print(f"{len(patients)} patients, {len(table)} visits, {patients.died.sum()} deaths")
    rows, died = [], patients.died.to_numpy()
    splitter = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    for train, test in splitter.split(patients, died):
        risks = {}
        for name, values in features.items():
            values = np.column_stack([values, patients.age, patients.male])
            model = make_pipeline(StandardScaler(), LogisticRegression())
            risks[name] = model.fit(values[train], died[train]).predict_proba(values[test])[:, 1]
        for function, formula in models:
            fit = function(formula, patients.iloc[train])
            assert fit.nobs == len(train)
            probabilities = fit.predict(patients.iloc[test], type="prob")
            risks[f"{function.__name__}: {formula}"] = probabilities[True]
        rows.append(
            {name: roc_auc_score(died[test], predicted) for name, predicted in risks.items()}
        )
    return pd.DataFrame(rows).mean()


# (fitting function, formula) of each risk model.
RISK_MODELS = [
    (fk.classif_knn, "died ~ x + euclid(age, male)"),
    (fk.classif_knn, "died ~ log(x) + euclid(age, male)"),
    (fk.classif_glm, "died ~ pca(x, 6) + age + sex"),
    (fk.classif_glm, "died ~ pca(log(x), 6) + age + sex"),
]

if __name__ == "__main__":
    warnings.simplefilter("ignore", fk.FdaknnWarning)
    print(benchmark_simulations().round(3).to_string())
    if len(sys.argv) > 1:
        print(benchmark_risk_models(sys.argv[1], RISK_MODELS).round(3).to_string())
