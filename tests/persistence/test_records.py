"""Format 3 records: values survive a round trip exactly, and every stored name resolves."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fixture_cases import CASES
from skfda import FDataGrid
from skfda.representation.interpolation import SplineInterpolation
from sklearn import config_context
from write_fixtures import RecordingUnpickler

import fdaknn as fk
from fdaknn._migrations.paths import _LOCATIONS
from fdaknn._models.base.spec import ModelSpec
from fdaknn._persistence import registry
from fdaknn._persistence.records import Storable
from fdaknn._persistence.values import TAG, deserialize_value, serialize_value

DAYS = pd.date_range("2020-03-27", periods=4, name="day")
INDEXES = {
    "range": pd.RangeIndex(2, 10, 2, name="row"),
    "text": pd.Index(["a", "b", None, "a"]),
    "object text": pd.Index(["a", "b", "c", "a"], dtype=object),
    "nullable text": pd.Index(["a", None, "c", "a"], dtype="string"),
    "mixed": pd.Index([1, "b", (2, 3), DAYS[0]], tupleize_cols=False),
    "nullable integer": pd.Index([1, None, 3, 4], dtype="Int32"),
    "nullable boolean": pd.Index([True, None, False, True], dtype="boolean"),
    "dates": DAYS,
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "durations": pd.timedelta_range(0, periods=4, freq="90min"),
    "periods": DAYS.to_period("Q"),
    "intervals": pd.interval_range(0, 4, closed="left"),
    "categorical": pd.CategoricalIndex(pd.cut([1, 5, 9, np.nan], [0, 2, 4, 6, 10])),
    "multi": pd.MultiIndex.from_arrays([list("aabb"), DAYS], names=["site", None]),
}
MEAT = fk.datasets.load_tecator().iloc[:40]


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def round_trip_serialized(value):
    """Return `value` after serialization and pickling, and the packages that the pickle names."""
    unpickler = RecordingUnpickler(pickle.dumps(serialize_value(value)))
    restored = deserialize_value(unpickler.load())
    return restored, {module.partition(".")[0] for module, _ in unpickler.global_names}


@pytest.mark.parametrize("kind", INDEXES)
def test_frame_round_trips_without_naming_pandas(kind):
    index = INDEXES[kind]
    expected = pd.DataFrame({"a": np.arange(4.0), "b": pd.Series(index.to_flat_index())})
    expected = expected.set_axis(index).set_axis(["a", "a"], axis=1)
    expected.attrs["source"] = DAYS[0]
    actual, packages = round_trip_serialized(expected)
    pd.testing.assert_frame_equal(actual, expected, check_index_type=True, check_exact=True)
    assert actual.attrs == expected.attrs
    assert packages <= {"numpy", "builtins", "zoneinfo"}


@pytest.mark.parametrize(
    "expected",
    [
        {TAG: "module", "parts": ["os"]},
        {(1, 2): [pd.Period("2020Q1"), pd.Interval(0, 1)], DAYS[0]: pd.Timedelta("1h")},
        [pd.NA, pd.NaT, np, fk.snv, fk.usc.metric_lp, fk.npfda.semimetric_pca, range(3)],
    ],
    ids=["tag as key", "pandas scalars", "singletons"],
)
def test_container_round_trips(expected):
    actual, packages = round_trip_serialized(expected)
    assert actual == expected
    assert not packages & {"pandas", "fdaknn"}


def test_shared_value_is_stored_once():
    (first, second), _ = round_trip_serialized([MEAT.fat] * 2)
    assert first is second


@pytest.mark.parametrize("cls", [FDataGrid, type(MEAT.absorp.array)])
def test_curves_keep_all_their_attributes(cls):
    expected = cls(
        np.arange(12.0).reshape(2, 6),
        np.arange(6.0),
        domain_range=(-1, 9),
        dataset_name="name",
        argument_names=["t"],
        coordinate_names=["height"],
        sample_names=["a", None],
        extrapolation="zeros",
        interpolation=SplineInterpolation(3),
    )
    actual, _ = round_trip_serialized(expected)
    assert type(actual) is cls
    assert actual.equals(expected) and actual.sample_names == expected.sample_names
    np.testing.assert_array_equal(actual([0.5, 20]), expected([0.5, 20]))


def test_fit_stores_its_nested_estimates(monkeypatch):
    fit = fk.fregre_knn("fat ~ deriv(absorp, 0:2)", MEAT, degree="cv")
    unevaluated = pickle.dumps(fit)
    expected = fit.nested_error, str(fit.summary())
    assert pickle.loads(unevaluated).nested_error == expected[0]
    monkeypatch.delattr(ModelSpec, "predict_splits")
    actual = round_trip(round_trip(fit))
    assert (actual.nested_error, str(actual.summary())) == expected


def test_fit_of_a_forecaster_keeps_time_ordered_validation():
    sst = fk.datasets.load_elnino()[:"1965"]
    fit = fk.forecast_knn(sst, window=6, horizon=1).fit
    assert round_trip(fit).nested_error == fit.nested_error


def test_distance_matrix_keeps_its_metric():
    x, y = MEAT.absorp.array[:30], MEAT.fat[:30]
    distances, new_curves = fk.usc.semimetric_deriv(x, nderiv=2), MEAT.absorp.array[30:]
    expected = fk.usc.fregre_np(x, y, metric=distances).predict(new_curves)
    actual = fk.usc.fregre_np(x, y, metric=round_trip(distances)).predict(new_curves)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("duplicate", [round_trip, copy.copy, copy.deepcopy])
def test_ported_result_keeps_modules_and_user_attributes(duplicate):
    result = fk.usc.fregre_lm("np.log(fat) ~ absorp", MEAT)
    result.note = "first batch"
    actual = duplicate(result)
    assert actual.note == "first batch"
    np.testing.assert_array_equal(actual.predict(MEAT), result.predict(MEAT))


def test_estimator_keeps_its_metadata_requests():
    with config_context(enable_metadata_routing=True):
        estimator = round_trip(fk.KNNRegressor(k=3).set_fit_request(groups=True))
        assert estimator.k == 3
        assert estimator.get_metadata_routing().fit.requests["groups"] is True


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("usc.")][::8])
def test_new_ported_result_names_only_the_restoring_function(name, recwarn):
    unpickler = RecordingUnpickler(pickle.dumps(CASES[name].build()))
    unpickler.load()
    our_names = {name for module, name in unpickler.global_names if module.startswith("fdaknn")}
    assert our_names <= {"restore_record"}


@pytest.mark.parametrize("table", [registry.RECORD_TYPES, registry.DATACLASSES, registry.FUNCTIONS])
def test_registered_locations_are_the_definitions(table):
    for name, location in table.items():
        assert registry.find_stored_name(table, registry.resolve_location(location)) == name


def test_every_exported_class_is_a_record_type():
    for cls in (getattr(fk, name) for name in fk.__all__ if name[0].isupper()):
        if not issubclass(cls, Exception):
            assert issubclass(cls, Storable)
            assert registry.find_stored_name(registry.RECORD_TYPES, cls)


@pytest.mark.parametrize("first_module", ["fdaknn.usc.results", "fdaknn.results.regression"])
def test_old_paths_resolve_in_a_process_that_has_not_imported_the_package(first_module):
    paths = sorted((f"fdaknn.{key}" for key in _LOCATIONS), key=lambda p: first_module not in p)
    payloads = [f"c{path.replace(':', '\n')}\n.".encode() for path in paths]
    code = f"import pickle; print(sum(callable(pickle.loads(p)) for p in {payloads!r}))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(fk.__file__).parents[1])
    assert int(output) == len(paths)
