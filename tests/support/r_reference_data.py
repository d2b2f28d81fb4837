"""The two data sets on which the R reference results were computed."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import fdaknn as fk

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "rcompat" / "data"


@dataclass(frozen=True)
class TrainTestSplit:
    """Training and test curves as matrices, with the scalar columns of their rows."""

    grid: np.ndarray
    train: np.ndarray
    test: np.ndarray
    frame: pd.DataFrame
    test_frame: pd.DataFrame

    @property
    def y(self):
        return self.frame.iloc[:, 0].to_numpy()

    @property
    def test_y(self):
        return self.test_frame.iloc[:, 0].to_numpy()

    @property
    def x(self):
        return fk.usc.fdata(self.train, self.grid)

    @property
    def new_x(self):
        return fk.usc.fdata(self.test, self.grid)


@cache
def load_split(dataset_name):
    """Return the split of "tecator" or "waves" that was used in R."""
    path, scalar_column_count, train_count = {
        "tecator": (Path(fk.datasets.__file__).with_name("tecator.csv"), 3, 160),
        "waves": (REFERENCE_DIRECTORY / "simulated_waves.csv", 4, 90),
    }[dataset_name]
    table = pd.read_csv(path)
    frame, curves = table.iloc[:, :scalar_column_count], table.iloc[:, scalar_column_count:]
    values = curves.to_numpy()
    return TrainTestSplit(
        grid=curves.columns.to_numpy(float),
        train=values[:train_count],
        test=values[train_count:],
        frame=frame[:train_count],
        test_frame=frame[train_count:],
    )


def get_curve_values(curves):
    """Return the first channel of an `FDataGrid` as a matrix with one row per curve."""
    return curves.data_matrix[..., 0]
