"""Objects that a release pickled still load, and give the answers that they gave then."""

import lzma
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from fixture_answers import compute_answers
from fixture_cases import CASES
from write_fixtures import RecordingUnpickler

DATA_DIRECTORY = Path(__file__).parent / "data"
FIXTURES = {
    version: pickle.loads(
        lzma.decompress((DATA_DIRECTORY / f"objects-{version}.pickle.xz").read_bytes())
    )
    for version in ("0.1.0", "0.2.0")
}
# The changelog of 0.2.0 documents that these answers differ from those of 0.1.0. The pattern
# matches "<case name>:<key>". Such a value must still be computed, and keep its shape.
CHANGED_IN_0_2_0 = re.compile(
    r".*:object/(prediction_)?interval[:/].*(values|data_matrix|column:set)"
    r"|usc\.classif_np:object/max_prob"
    r"|fregre_knn\.data_(channel_array|named_channels):object/(formula_opt|cv/column:semimetric)"
)
# Those of 0.3.0: intervals, standard errors, and scores that are computed again from folds.
CHANGED_IN_0_3_0 = re.compile(
    r"(classif_.*|npfda\.funopadi_knn_lcv.*):object/(auc|balanced_accuracy|brier|confusion|tidy"
    r"|(nested_)?error(_rate)?|group_est|max_prob|prob_classification|prob_group|honest_misclas).*"
    r"|(fregre_(glm|gkam)\..*|usc\.fregre_gsam|forecast\..*):object/(\w+_)?interval[:/].*values"
    r"|fregre_glm\.gaussian:object/beta/column:(se|lwr|upr)"
    r"|fregre_knn\.(curve_response.*|data_basis):object/prediction_interval:.*(values|data_matrix)"
    r"|fregre_knn\.linear_(splines|terms):object/bse/values"
    # The folds of a debiased partial linear fit estimate its coefficients again.
    r"|(fregre_knn\.(learned_transformations|modules|linear_\w+|\w+_linear.*|dot|updated)"
    r"|fregre_np\.local_linear):object/((updated/)?cv_error|nested_error|r2_loo|r2_nested|rmse"
    r"|(loo_values|quantile|\w+_interval)[:/].*(values|data_matrix))"
)
# Exceptions, and functions of ours that are not inside an object of ours, are not records.
CASES_PICKLED_BY_REFERENCE = ("callables.", "exception.", "estimator.pipeline_function")


def is_equivalent(actual, expected):
    if isinstance(expected, str | list):
        return isinstance(actual, type(expected)) and actual == expected
    return (
        not isinstance(actual, str | list)
        and np.shape(actual) == np.shape(expected)
        and np.allclose(actual, expected, rtol=1e-7, atol=1e-10, equal_nan=True)
    )


def convert_0_1_0_answers(name, actual):
    """Undo the changes of layout in 0.2.0, as its changelog describes."""
    if name.startswith("usc.cond_f"):
        actual["object/fc"] = actual["object/fc"].T
    if name.startswith("backtest."):
        actual["object/table/columns"] = actual["object/table/columns"][:2]
        actual["object/table/values"] = actual["object/table/values"][:, :2]


def assert_answers(obj, version, name, expected, stage):
    case = CASES[name]
    actual = compute_answers(obj, case.forms, case.detail, expected_keys=expected)
    if version == "0.1.0":
        convert_0_1_0_answers(name, actual)
    mismatches = []
    for key, value in expected.items():
        if key not in actual:
            matches = False
        elif CHANGED_IN_0_3_0.fullmatch(f"{name}:{key}") or (
            version == "0.1.0" and CHANGED_IN_0_2_0.fullmatch(f"{name}:{key}")
        ):
            matches = np.shape(actual[key]) == np.shape(value)
        else:
            matches = is_equivalent(actual[key], value)
        if not matches:
            mismatches.append(f"{key}: expected {value!r:.200}, got {actual.get(key)!r:.200}")
    assert not mismatches, "\n".join([f"Answers differ {stage}:", *mismatches])


@pytest.mark.parametrize(
    ("version", "name"),
    [(version, name) for version in FIXTURES for name in FIXTURES[version]],
)
def test_released_object_gives_stored_answers(version, name):
    payload, expected = FIXTURES[version][name]
    assert expected
    loaded = pickle.loads(payload)
    assert_answers(loaded, version, name, expected, "after loading")
    unpickler = RecordingUnpickler(pickle.dumps(loaded))
    reloaded = unpickler.load()
    if not name.startswith(CASES_PICKLED_BY_REFERENCE):
        our_names = {path for path in unpickler.global_names if path[0].startswith("fdaknn")}
        assert our_names <= {("fdaknn._persistence.records", "restore_record")}
    assert_answers(reloaded, version, name, expected, "after a new round trip")
