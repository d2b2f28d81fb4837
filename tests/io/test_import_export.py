"""CSV round trips, and the warnings of `read_curves` and `from_long`."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fdaknn as fk


def test_from_long_warns_when_common_range_is_short():
    t = np.add.outer([0, 0.7, 1.4], [0, 1, 2, 3]).ravel()
    long_table = pd.DataFrame({"id": np.repeat([1, 2, 3], 4), "t": t, "v": t})
    with pytest.warns(fk.FdaknnWarning, match="only 1.4 to 3 of 0 to 4.4"):
        fk.from_long(long_table, "id", "t", "v", gaps="interpolate")


def test_day_first_date_column_stays_text_without_warning():
    text = "Datum;y;1;2;3\n01.03.2024;1,5;0,1;0,2;0,3\n02.03.2024;2,5;0,2;0,3;0,5"
    assert fk.read_curves(io.StringIO(text)).Datum.tolist() == ["01.03.2024", "02.03.2024"]


def test_curves_round_trip_through_csv():
    tecator = fk.datasets.load_tecator()
    restored = fk.read_curves(io.StringIO(fk.to_wide(tecator).to_csv(index=False)), name="absorp")
    assert list(restored) == list(tecator)
    assert_allclose(restored.absorp.array.data_matrix, tecator.absorp.array.data_matrix)
    assert_allclose(restored.absorp.array.grid_points[0], tecator.absorp.array.grid_points[0])
