"""The summary's note on an unused column that may label subjects."""

import numpy as np
import pandas as pd
import pytest
from numeric_helpers import make_random_walks

import fdaknn as fk

SUBJECTS = np.arange(200) // 4


def simulate_visits(curve_sd, response_sd):
    """Return four visits of 50 subjects, with subject effects of the given standard deviations."""
    rng = np.random.default_rng(0)
    curves = make_random_walks(rng, 200, 20) + curve_sd * make_random_walks(rng, 50, 20)[SUBJECTS]
    frame = pd.DataFrame(
        {
            "code": [f"s{subject}" for subject in SUBJECTS],
            "visit": np.arange(200) % 4,
            "sex": rng.choice(["f", "m"], 50)[SUBJECTS],
            "y": response_sd * rng.normal(size=50)[SUBJECTS] + rng.normal(size=200),
        }
    )
    frame["x"] = fk.fdata(curves)
    return frame


def list_suggestions(fit):
    """Return the argument that each note of the summary suggests for `groups`."""
    return [note.split("pass groups=")[1] for note in fit.summary().notes if "pass groups=" in note]


@pytest.mark.parametrize(
    ("fit_function", "formula", "curve_sd"),
    [(fk.fregre_knn, "y ~ x", 2), (fk.classif_knn, "y > 0 ~ x", 2), (fk.fregre_glm, "y ~ x", 0)],
)
def test_dependent_rows_name_their_column(fit_function, formula, curve_sd):
    frame = simulate_visits(curve_sd, 2)
    assert list_suggestions(fit_function(formula, frame)) == ["'code'."]
    assert not list_suggestions(fit_function(formula, frame.drop(columns="code")))
    for groups in ("code", False):
        assert not list_suggestions(fit_function(formula, frame, groups=groups))


def test_column_that_matches_detected_replicates_is_named():
    assert list_suggestions(fk.fregre_knn("y ~ x", simulate_visits(100, 0))) == ["'code'."]


@pytest.mark.parametrize(("name", "count"), [("code", 0), ("acid", 0), ("ID", 1), ("patientId", 1)])
def test_independent_rows_need_an_identifier_name(name, count):
    frame = simulate_visits(0, 0).rename(columns={"code": name})
    frame.loc[:5, name] = None
    assert len(list_suggestions(fk.fregre_knn("y ~ x", frame))) == count


@pytest.mark.parametrize(
    ("fit_function", "formula"),
    [(fk.fregre_knn, "fat ~ absorp"), (fk.classif_knn, "fat > 20 ~ deriv(absorp, 2)")],
)
def test_measurements_with_ties_are_not_named(fit_function, formula):
    meat = fk.datasets.load_tecator()
    rounded = {f"water{factor}": np.round(factor * meat.water) for factor in (0.1, 1, 3, 10)}
    assert not list_suggestions(fit_function(formula, meat.assign(**rounded)))


@pytest.mark.parametrize(
    "values",
    [[{"a": 1}, {}], [{1}, {2}], [[1], [1, 2]], [pd.Timestamp(0), 0], [np.ones(2), np.ones(3)]],
    ids=str,
)
def test_unused_column_of_arbitrary_objects_is_ignored(values):
    frame = simulate_visits(2, 2).assign(metadata=pd.Series(100 * values, dtype=object))
    assert list_suggestions(fk.fregre_knn("y ~ x", frame, k=5)) == ["'code'."]
