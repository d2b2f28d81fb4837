"""pandas' own tests of extension arrays, on columns of gridded and of irregular curves."""

import numpy as np
import pandas as pd
import pytest
from pandas.tests.extension import base
from pandas.tests.extension.conftest import *  # noqa: F403  (pandas' fixtures)

import fdaknn as fk
from fdaknn._frames.irregular import IrregularCurves

# The tests that cannot hold, by cause. A suffix limits an entry to one kind of column.
KNOWN_LIMITS = {
    "An element is a sample of one curve, which pandas and NumPy take for a sequence": """
        fillna_copy_frame fillna_copy_series fillna_frame fillna_series fillna_limit_frame
        fillna_limit_series fillna_length_mismatch series_constructor_scalar_with_index
        setitem_2d_values setitem_integer_array setitem_loc_iloc_slice setitem_mask
        setitem_mask_boolean_array_with_na setitem_mask_broadcast setitem_sequence_broadcasts
        setitem_slice where_series equals combine_add combine_le compare_scalar
        arith_frame_with_scalar arith_series_with_scalar
        loc_setitem_with_expansion_preserves_ea_index_dtype
        where_series_listlike_other:irregular mask_listlike_other_inplace:irregular
    """,
    "pandas' assertions recurse without end into an element": """
        unstack groupby_apply_identity:gridded groupby_extension_agg groupby_extension_no_sort
    """,
    "A selection is never a view, so an assignment cannot change curves selected earlier": """
        view transpose setitem_preserves_views getitem_propagates_readonly_property
        fillna_readonly readonly_propagates_to_numpy_array_method
    """,
    "A dtype's name does not hold its grid": """
        EA_types:gridded from_dtype:gridded is_dtype_from_name:gridded
        construct_from_string_own_name:gridded
    """,
    "scikit-fda defines the repr, `values`, `round`, `mean` and `sum` of an array": """
        array_repr:gridded no_values_attribute:irregular round reduce_array
    """,
    "NumPy's operator mixin applies a ufunc, where pandas expects NotImplemented": """
        direct_arith_with_ndframe_returns_not_implemented:irregular
    """,
    "Text selects a channel": "getitem_invalid",
    "Curves are not numbers that compare, plot on an axis or go into JSON": """
        searchsorted plot_on_y_axis json_roundtrip
    """,
    "Curves are summed in groups, like numbers": "in_numeric_groupby:gridded",
    "Curves with different times cannot be combined": """
        diff:irregular arith_series_with_array:irregular
    """,
}
REASONS = {name: reason for reason, names in KNOWN_LIMITS.items() for name in names.split()}


@pytest.fixture(params=["gridded", "irregular"], autouse=True)
def kind(request):
    name = request.node.originalname.removeprefix("test_")
    if reason := REASONS.get(name) or REASONS.get(f"{name}:{request.param}"):
        pytest.skip(reason)
    return request.param


@pytest.fixture
def make_column(kind):
    """Return a function that builds a column with a curve for each level; NaN is missing."""

    def build_column(levels):
        curves = fk.fdata(np.outer(levels, [1, 1, 1]), [0, 1, 3])
        if kind == "gridded":
            return curves
        column = IrregularCurves.from_sample(curves)
        column.points[:] += column.values / 16  # Each level has its own times.
        return column

    return build_column


@pytest.fixture
def data(make_column):
    return make_column(np.arange(1.0, 11))


@pytest.fixture
def dtype(data):
    return data.dtype


@pytest.fixture
def data_for_twos(make_column):
    return make_column([2] * 10)


@pytest.fixture
def data_missing(make_column):
    return make_column([np.nan, 1])


@pytest.fixture
def data_for_sorting(make_column):
    return make_column([2, 3, 1])


@pytest.fixture
def data_missing_for_sorting(make_column):
    return make_column([2, np.nan, 1])


@pytest.fixture
def data_for_grouping(make_column):
    return make_column([2, 2, np.nan, np.nan, 1, 1, 2, 3])


@pytest.fixture
def na_cmp():
    return lambda *values: all(np.all(pd.isna(value)) for value in values)


def is_gridded(column):
    return not isinstance(column.array, IrregularCurves)


class TestCurveColumns(base.ExtensionTests):
    def _get_expected_exception(self, op_name, obj, other):
        if op_name.endswith(("floordiv__", "_mod__", "rmod__", "pow__")):
            pytest.skip("scikit-fda has this operation only as a ufunc")
        return TypeError if "divmod" in op_name else None

    def _cast_pointwise_result(self, op_name, obj, other, pointwise_result):
        # Two single curves compare as an array of one boolean.
        return pointwise_result.map(all) if op_name in ("eq", "ne") else pointwise_result

    def _supports_reduction(self, ser, op_name):
        statistics = ("mean", "sum", "median", "min", "max", "std", "var", "sem")
        return op_name == "count" or (is_gridded(ser) and op_name in statistics)

    def _supports_accumulation(self, ser, op_name):
        return is_gridded(ser)

    def check_reduce(self, ser, op_name, skipna):
        if op_name == "count":
            assert ser.count() == len(ser.dropna())
        else:
            self.check_accumulate(ser, op_name, skipna)

    def check_accumulate(self, ser, op_name, skipna):
        actual = pd.Series(getattr(ser, op_name)(skipna=skipna)).array.data_matrix
        expected = getattr(pd.DataFrame(ser.array.data_matrix[..., 0]), op_name)(skipna=skipna)
        np.testing.assert_allclose(actual.squeeze(), expected)
