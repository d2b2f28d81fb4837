"""`to_wide`: round trips through CSV and Excel, and escaping of spreadsheet formulas."""

import io
from pathlib import PurePath

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fdaknn as fk

VALUES = np.random.default_rng(0).normal(size=(7, 6, 2))
SPECIAL_STRINGS = ["=1+1", "+A1", "-x", "@sum", "'=1", "a;b\tc|d, e", 'two\n"lines"']


def make_curves(grid=None, channels=None):
    if channels is None:
        return fk.fdata(VALUES[..., 0], grid)
    return fk.fdata(VALUES, grid).copy(coordinate_names=channels)


def make_frame(index=None, **columns):
    result = pd.DataFrame(index=pd.RangeIndex(7) if index is None else index)
    for name, column in columns.items():
        result[name] = column
    return result


FRAMES = {
    "curves only": make_frame(x=make_curves()),
    "sorted ages": make_frame(age=[20, 25, 31, 40, 47, 50, 58], x=make_curves()),
    "even times": make_frame(time=np.arange(7) * 5, x=make_curves()),
    "negative grid": make_frame(x=make_curves(np.arange(-6, 0))),
    "tiny grid": make_frame(x=make_curves(np.arange(-2, 4) * 1e-9)),
    "fine grid far from zero": make_frame(x=make_curves(1e9 + np.arange(6) * 1e-4)),
    "thousandths": make_frame(x=make_curves([0.998, 0.999, 1.001, 1.002, 1.003, 1.004])),
    "days": make_frame(x=make_curves(pd.date_range("2024-02-27", periods=6))),
    "minutes": make_frame(
        x=make_curves(pd.date_range("2024-02-27 23:30", periods=6, freq="10min"))
    ),
    "channels": make_frame(y=VALUES[:, 0, 1], x=make_curves(channels=(None, None))),
    "named channels": make_frame(gait_2=make_curves(channels=("hip", "knee"))),
    "channels with underscores": make_frame(x=make_curves(channels=("acc_1", "acc_2"))),
    "several curves": make_frame(
        x1=make_curves(), x2=make_curves(np.arange(6) / 4), sun=make_curves()
    ),
    "names with a common prefix": make_frame(
        temp_max=make_curves(), temp_min=make_curves(), temp=make_curves()
    ),
    "numbered covariates": make_frame(
        dose_1=VALUES[:, 0, 1], dose_2=VALUES[:, 1, 1], x=make_curves()
    ),
    "integer-valued first curve": make_frame(x=fk.fdata(np.outer(1 + np.arange(7) / 7, range(6)))),
    "row names": make_frame(list("gfedcba"), x=make_curves()),
    "row numbers": make_frame(np.arange(7) * 10, x=make_curves()),
    "text": make_frame(
        SPECIAL_STRINGS, note=SPECIAL_STRINGS, code=["007"] * 7, ok=[True] * 7, x=make_curves()
    ),
}


@pytest.mark.parametrize("writer_name", ["to_csv", "to_excel"])
@pytest.mark.parametrize("frame_name", FRAMES)
def test_round_trip_preserves_frame(frame_name, writer_name):
    original = FRAMES[frame_name]
    getattr(fk.to_wide(original), writer_name)(file := io.BytesIO())
    restored = fk.read_curves(io.BytesIO(file.getvalue()))
    assert list(restored) == list(original)
    assert list(restored.index) == list(original.index)
    for name, column in original.items():
        if not hasattr(column.array, "grid_points"):
            pd.testing.assert_series_equal(restored[name], column, check_dtype=False, rtol=1e-15)
            continue
        expected, actual = column.array, restored[name].array
        assert_allclose(actual.data_matrix, expected.data_matrix, rtol=1e-15)
        assert_allclose(actual.grid_points[0], expected.grid_points[0], rtol=1e-15)
        assert actual.argument_names == expected.argument_names
        assert actual.coordinate_names == expected.coordinate_names


@pytest.mark.parametrize("grid", [None, [1, 2, 4, 8, 12, 24]])
@pytest.mark.parametrize(
    "index",
    [
        [3, 5, 6, 9, 14, 15, 20],
        pd.date_range("2024", periods=7, freq="h"),
        pd.RangeIndex(7, name="child"),
    ],
)
def test_sorted_index_is_not_read_as_grid(index, grid):
    restored = fk.read_curves(
        io.StringIO(fk.to_wide(make_frame(index, load=make_curves(grid))).to_csv())
    )
    assert_array_equal(restored.x.array.data_matrix, VALUES[..., :1])


def test_time_column_with_numbered_points_is_not_read_as_grid():
    csv_text = fk.to_wide(make_frame(time=np.arange(7) * 5, load=make_curves())).to_csv()
    assert list(fk.read_curves(io.StringIO(csv_text)).time) == list(range(0, 35, 5))
    csv_text = csv_text.replace("__", "_")  # Other programs use a single underscore.
    with pytest.raises(fk.InputError, match="curves_in='rows'"):
        fk.read_curves(io.StringIO(csv_text))


def test_text_is_escaped_against_formula_injection():
    original = make_frame(
        pd.Index(SPECIAL_STRINGS, name="=id"), kind=pd.Categorical(SPECIAL_STRINGS), x=make_curves()
    )
    wide = fk.to_wide(original.rename(columns={"kind": "=kind"}))
    wide.to_excel(file := io.BytesIO())
    assert all(cell.data_type != "f" for row in openpyxl.load_workbook(file).active for cell in row)
    cells = pd.read_csv(io.StringIO(wide.to_csv()), header=None).iloc[:, :2]
    assert not cells.stack().str.match("[-+=@]").any()


def test_signs_and_numbers_are_not_escaped():
    signs = ["+", "-", "++", "-1", "+2.5", "a-b", "'a"]
    assert_array_equal(fk.to_wide(make_frame(sign=signs, x=make_curves()))["sign"], signs)


@pytest.mark.parametrize(
    "dtype",
    [
        object,
        "str",
        "string[python]",
        "category",
        pd.SparseDtype(object),
        pd.ArrowDtype(pa.string()),
        pd.ArrowDtype(pa.large_string()),
        pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())),
    ],
    ids=str,
)
def test_formulas_are_escaped_in_every_text_dtype(dtype):
    text = pd.Series(["=1+1", "b", None], dtype=dtype)
    frame = pd.DataFrame({"=c": text, "x": make_curves()[:3]}).rename_axis(columns="=n")
    assert fk.to_wide(frame)["'=c"].isna().tolist() == [False, False, True]
    for indexed in (frame, frame.set_axis(text.rename("=i")), frame[:2].set_index([text[:2]] * 2)):
        wide = fk.to_wide(indexed)
        assert wide["'=c"].iloc[0] == "'=1+1"
        assert wide.to_csv().count("=") == wide.to_csv().count("'=")


def test_formulas_are_escaped_in_tuples_and_other_objects():
    frame = pd.DataFrame({("a", "=b"): [PurePath("=c"), -1e-9], ("=d", "e"): pd.Timedelta(-1)})
    wide = fk.to_wide(frame)
    assert list(wide) == [("a", "'=b"), ("'=d", "e")]
    assert wide.iloc[:, 0].tolist() == ["'=c", -1e-9]
