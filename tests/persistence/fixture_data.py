"""Seeded training data and new rows for the persistence fixtures.

The stored answers depend on these values, so an existing generator must not change. They use
`RandomState`, whose stream NumPy keeps fixed across versions.
"""

from functools import cache

import numpy as np
import pandas as pd
from skfda import FDataGrid

import fdaknn as fk

GRID = np.linspace(1.0, 3.2, 12)
TRAINING_COUNT, NEW_COUNT = 32, 4
TRAINING, NEW = slice(TRAINING_COUNT), slice(TRAINING_COUNT, None)
_ROW_COUNT = TRAINING_COUNT + NEW_COUNT
_RANDOM = np.random.RandomState(0)
_SCORES = _RANDOM.uniform(-1, 1, (_ROW_COUNT, 3))
_NOISE = _RANDOM.normal(size=(_ROW_COUNT, 30))
_IS_OBSERVED = _RANDOM.uniform(size=(_ROW_COUNT, 12)).argsort(axis=1) < 6


def make_matrix(rows=TRAINING, grid=GRID, channel=0):
    """Return positive curves on `grid`, one in each row."""
    basis = np.array([np.sin(2 * grid + channel), np.cos(3 * grid), grid / 3])
    noise = [np.interp(grid, GRID, row) for row in _NOISE[rows, 12 * channel : 12 * channel + 12]]
    return np.round(5 + np.roll(_SCORES[rows], channel, 1) @ basis + 0.05 * np.array(noise), 4)


def make_curves(rows=TRAINING, grid=GRID, channel=0):
    return fk.fdata(make_matrix(rows, grid, channel), grid)


def make_scalars(rows=TRAINING):
    """Return a frame of responses and scalar covariates."""
    z, row_numbers = _NOISE[:, 24].round(3), np.arange(_ROW_COUNT)
    signal = 2 * _SCORES[:, 0] + _SCORES[:, 1] ** 2
    y = (signal + 0.5 * z + 0.3 * _NOISE[:, 25]).round(3)
    latent = signal + 0.9 * _NOISE[:, 26]
    columns = {
        "y": y,
        "y2": (_SCORES[:, 1] + 0.2 * _NOISE[:, 27]).round(3),
        "z": z,
        "positive": np.exp(y / 3).round(3),
        "events": np.floor(np.exp(1 + y / 3)).astype(int),
        "exposure": 1.0 + row_numbers % 3,
        "binary": np.where(latent > np.median(latent), "high", "low"),
        "label": np.array(["a", "b", "c"])[latent.argsort().argsort() * 3 // _ROW_COUNT],
        "site": np.array(["north", "south", "west"])[row_numbers % 3],
        "subject": row_numbers // 2,
        "weight": 1.0 + row_numbers % 4,
    }
    return pd.DataFrame(columns).iloc[rows].copy()


def make_frame(rows=TRAINING, curves=None):
    """Return the scalars with the curves `x` (by default on `GRID`) and `x2`."""
    frame = make_scalars(rows)
    frame["x"] = make_curves(rows) if curves is None else curves
    frame["x2"] = make_curves(rows, channel=1)
    return frame


def make_mapping(curves, rows=TRAINING):
    return {"df": make_scalars(rows), "x": curves}


def make_wide(rows=TRAINING, labels=None):
    labels = [f"X{point:.1f}" for point in GRID] if labels is None else labels
    return pd.DataFrame(make_matrix(rows), range(_ROW_COUNT)[rows], labels)


def make_dated_wide(rows=TRAINING):
    return make_wide(rows, pd.date_range("2020-01-01", periods=len(GRID)))


def make_gapped_matrix(rows=TRAINING):
    values = make_matrix(rows)
    values[1::8, 4:6] = np.nan
    return values


def make_channel_array(rows=TRAINING):
    return np.dstack([make_matrix(rows), 10 * make_matrix(rows, channel=1)])


def make_named_channels(rows=TRAINING, names=("left", "right")):
    values = dict(zip(("left", "right"), make_channel_array(rows).transpose(2, 0, 1), strict=True))
    return FDataGrid(np.dstack([values[name] for name in names]), GRID, coordinate_names=names)


def make_long(rows=TRAINING, irregular=True):
    """Return one row for each measurement; if `irregular`, 6 jittered times for each curve."""
    row_index, point_index = np.nonzero(_IS_OBSERVED[rows] | (not irregular))
    jitter = irregular * 0.08 * np.tanh(_NOISE[rows][row_index, point_index + 6])
    table = make_scalars(rows)[["y", "z", "binary"]].iloc[row_index].reset_index(names="id")
    table["time"] = np.clip(GRID[point_index] + jitter, GRID[0], GRID[-1]).round(3)
    table["left"] = make_matrix(rows)[row_index, point_index]
    table["right"] = make_matrix(rows, channel=1)[row_index, point_index]
    return table


def make_irregular(rows=TRAINING, value="left"):
    return fk.from_long(make_long(rows), "id", "time", value)


def make_unequal_series(rows=TRAINING):
    values = make_matrix(rows)
    return [fk.fdata(row[: 9 + index % 4]) for index, row in enumerate(values)]


def make_distances(rows=TRAINING):
    """Return the Euclidean distances from the curves in `rows` to the training curves."""
    return np.linalg.norm(make_matrix(rows)[:, None] - make_matrix(), axis=2)


def make_series(index=None, period=8):
    """Return 32 periods of a seasonal series, or one value for each item of `index`."""
    steps = np.arange(32 * period if index is None else len(index))
    noise = np.random.RandomState(1).normal(size=len(steps))
    values = 10 + np.sin(2 * np.pi * steps / period) + np.sin(steps / 11) + 0.2 * noise
    return pd.Series(values.round(3), index, name="demand")


def make_times(timezone=None):
    """Return 32 days at 3-hour steps, or with a `timezone` 20 days across a clock change."""
    if timezone is None:
        return pd.date_range("2021-03-01", periods=256, freq="3h")
    return pd.date_range("2021-03-15", "2021-04-04", freq="h", tz=timezone, inclusive="left")


def make_exog():
    """Return exogenous variables for `make_times()` and one more day."""
    times = pd.date_range("2021-03-01", periods=264, freq="3h")
    columns = {
        "temperature": np.sin(np.arange(264) / 11).round(3),
        "holiday": times.day_of_week > 4,
        "shift": np.where(times.day % 3 == 0, "long", "short"),
    }
    return pd.DataFrame(columns, times)


_FINE_GRID = np.linspace(GRID[0], GRID[-1], 17)
_NEW_DATA_BUILDERS = {
    "frame": lambda: make_frame(NEW),
    "curves": lambda: make_curves(NEW),
    "matrix": lambda: make_matrix(NEW),
    "wide": lambda: make_wide(NEW),
    "matrix_mapping": lambda: make_mapping(make_matrix(NEW), NEW),
    "wide_mapping": lambda: make_mapping(make_wide(NEW), NEW),
    "reversed_wide": lambda: make_mapping(make_wide(NEW).iloc[:, ::-1], NEW),
    "reversed_matrix": lambda: make_mapping(make_matrix(NEW)[:, ::-1], NEW),
    "dated_wide": lambda: make_mapping(make_dated_wide(NEW), NEW),
    "fine_grid": lambda: make_frame(NEW, make_curves(NEW, _FINE_GRID)),
    "gaps": lambda: make_frame(NEW, fk.fdata(make_gapped_matrix(NEW), GRID)),
    "irregular": lambda: make_irregular(NEW),
    "irregular_channels": lambda: make_irregular(NEW, ["left", "right"]),
    "channel_array": lambda: make_mapping(make_channel_array(NEW), NEW),
    "named_channels": lambda: make_mapping(make_named_channels(NEW), NEW),
    "swapped_channels": lambda: make_mapping(make_named_channels(NEW, ("right", "left")), NEW),
    "unequal_series": lambda: make_mapping(make_unequal_series(NEW), NEW),
    "distances": lambda: make_distances(NEW),
    "distance_mapping": lambda: {"df": make_scalars(NEW), "D": make_distances(NEW)},
    "mdist_mapping": lambda: {"df": make_scalars(NEW), "mdist": make_distances(NEW)},
    "exog": lambda: make_exog().iloc[-8:],
}


@cache
def get_new_data(form):
    """Return the new rows in the named `form`. Callers must not modify the result."""
    return _NEW_DATA_BUILDERS[form]()
