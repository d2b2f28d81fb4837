"""Samples with a known truth on real curves, for the calibration study.

The signal of a curve is a fixed linear function of it: the regression of its data set's real
response on ten principal scores, standardised. Responses are drawn around that signal.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, ndtr, softmax

import fdaknn as fk

RESPONSES = ("numbers", "counts", "two classes", "three classes")
CONDITIONS = ("plain", "groups", "weights", "offset", "gaps")
TRAINING_ROW_COUNT, TEST_ROW_COUNT = 100, 60
# The standard deviation of a numeric response's noise.
NOISE_SD = 0.5
# For each response, the slope of the linear predictor on the signal, and on the covariate u.
SIGNAL_SLOPES = dict(zip(RESPONSES, (1.0, 0.5, 1.2, 0.8), strict=True))
COVARIATE_SLOPES = dict(zip(RESPONSES, (0.3, 0.25, 1.2, 0.9), strict=True))
# Under "groups": the rows of a subject, and the correlation of their noise.
GROUP_SIZE, GROUP_CORRELATION = 2, 0.6


@dataclass(frozen=True)
class CurveSet:
    """Distinct real `curves` `[row, point]`, with their real response `y`."""

    curves: np.ndarray
    y: np.ndarray

    @cached_property
    def signal_weights(self) -> np.ndarray:
        """The weights on the grid points that give a centred curve's signal."""
        centered = self.curves - self.curves.mean(axis=0)
        axes = np.linalg.svd(centered, full_matrices=False)[2][:10].T
        weights = axes @ np.linalg.lstsq(centered @ axes, self.y - self.y.mean())[0]
        return weights / np.std(centered @ weights)

    def compute_signal(self, curves: np.ndarray) -> np.ndarray:
        """Return the signal of `curves`."""
        return (curves - self.curves.mean(axis=0)) @ self.signal_weights


def load_curve_sets(directory: Path | None) -> dict[str, CurveSet]:
    """Return Tecator, and each table of `directory` that has a response `y` and enough curves."""
    meat = fk.datasets.load_tecator()
    tables = {"tecator": (meat.absorp.array.data_matrix[..., 0], meat.fat.to_numpy())}
    for path in sorted(directory.glob("*.csv.gz")) if directory else ():
        frame = pd.read_csv(path)
        tables[path.name.split(".")[0]] = frame.drop(columns="y").to_numpy(), frame.y.to_numpy()
    curve_sets = {}
    for name, (curves, y) in tables.items():
        rows = np.unique(curves, axis=0, return_index=True)[1]
        if len(rows) >= TRAINING_ROW_COUNT + TEST_ROW_COUNT:
            curve_sets[name] = CurveSet(curves[rows], y[rows])
    return curve_sets


@dataclass(frozen=True)
class Sample:
    """Training and test rows, with the truth at the test rows.

    The frames have the response `y`, the curves `x` and `w`, and the covariates `z` and `u`, which
    correlate with the signal. `means` are `[row]`, or for classes `[row, class]`. `signal_effects`
    is the part of the linear predictor that is due to `x`, centred on the training rows.
    `options` and `offset_term` are what the condition adds to a call and to its formula.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    means: np.ndarray
    signal_effects: np.ndarray
    options: dict[str, str]
    offset_term: str


def draw_response(
    response: str, eta: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return responses and their means at `eta`, by transforming the standard normal `noise`."""
    if response == "numbers":
        return eta + NOISE_SD * noise, eta
    if response == "counts":
        return stats.poisson.ppf(ndtr(noise), np.exp(1 + eta)), np.exp(1 + eta)
    if response == "two classes":
        means = np.column_stack([expit(-eta), expit(eta)])
    else:
        means = softmax(np.outer(eta, [0, 1, 2]) + [0, 0.4, 0], axis=1)
    return np.sum(ndtr(noise)[:, None] > means.cumsum(axis=1)[:, :-1], axis=1), means


def draw_sample(
    curve_set: CurveSet,
    response: str,
    condition: str,
    seed: int,
    effects: tuple[str, ...] = ("x",),
    is_bent: bool = False,
) -> Sample:
    """Draw a sample in which only the variables `effects`, of x, w and u, affect the response.

    If `is_bent`, the signal has a quadratic part, which the covariates follow too.
    """
    rng = np.random.default_rng([seed, RESPONSES.index(response), CONDITIONS.index(condition)])
    n, pool = TRAINING_ROW_COUNT + TEST_ROW_COUNT, curve_set.curves
    is_training, subjects = np.arange(n) < TRAINING_ROW_COUNT, np.arange(n)
    if condition == "groups":
        subjects[is_training] //= GROUP_SIZE

    def draw_noise() -> np.ndarray:
        shared, individual = rng.normal(size=(2, n))
        share = GROUP_CORRELATION
        return np.sqrt(share) * shared[subjects] + np.sqrt(1 - share) * individual

    def draw_curves() -> np.ndarray:
        return pool[rng.permutation(len(pool))[:n]]

    x = draw_curves()[subjects]
    if condition == "groups":  # Visits differ by a fifth of the spread between subjects.
        x = x + 0.2 * (draw_curves() - pool.mean(axis=0))
    other = draw_curves()[subjects]
    w, signal = x + other / 2, curve_set.compute_signal(x)
    if is_bent:
        signal = stats.zscore(signal + signal**2 / 2)
    z, u = signal + 0.5 * draw_noise(), 0.5 * signal + 0.7 * draw_noise()
    signal_effects = SIGNAL_SLOPES[response] * signal * ("x" in effects)
    eta = signal_effects + COVARIATE_SLOPES[response] * (
        u * ("u" in effects) + curve_set.compute_signal(other) * ("w" in effects)
    )
    # The offset correlates with z, so a method that ignores it finds an effect of z.
    exposure = 0.5 * (z - signal) + 0.5 * draw_noise() if condition == "offset" else 0 * z
    y, means = draw_response(response, eta + exposure, draw_noise())
    if condition == "gaps":  # Three curves in ten lack three tenths of their grid.
        starts = rng.integers(0.7 * x.shape[1], size=(n, 1))
        positions = np.arange(x.shape[1]) - starts
        is_missing = (positions >= 0) & (positions < 0.3 * x.shape[1]) & (rng.random((n, 1)) < 0.3)
        x = np.where(is_missing, np.nan, x)
    weights = rng.lognormal(0, 0.7, n)
    frame = pd.DataFrame(
        {"y": y, "z": z, "u": u, "exposure": exposure, "subject": subjects, "weight": weights}
    )
    grid = np.arange(x.shape[1], dtype=float)
    frame["x"], frame["w"] = fk.fdata(x, grid), fk.fdata(w, grid)
    return Sample(
        frame[is_training],
        frame[~is_training],
        means[~is_training],
        signal_effects[~is_training] - signal_effects[is_training].mean(),
        {"groups": {"groups": "subject"}, "weights": {"weights": "weight"}}.get(condition, {}),
        " + offset(exposure)" * (condition == "offset"),
    )
