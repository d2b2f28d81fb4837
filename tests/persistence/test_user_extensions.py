"""Attributes and subclasses that users add survive pickling, in old formats and the present one."""

import io
import pickle

import pytest
from test_released_objects import FIXTURES

import fdaknn as fk

MEAT = fk.datasets.load_tecator().iloc[:30]
BUILDERS = {
    "curves": lambda: MEAT.absorp.array.copy(),
    "fit": lambda: fk.fregre_knn("fat ~ absorp", MEAT),
    "report": lambda: fk.fregre_knn("fat ~ absorp", MEAT).summary(),
    "outliers": lambda: fk.outliers("absorp", MEAT),
    "clusters": lambda: fk.cluster("absorp", MEAT),
    "estimator": lambda: fk.KNNRegressor().fit(MEAT.absorp.array, MEAT.fat),
    "ported": lambda: fk.usc.fregre_np(MEAT.absorp, MEAT.fat),
}


@pytest.mark.parametrize("kind", BUILDERS)
def test_user_attributes_survive_a_round_trip(kind):
    original = BUILDERS[kind]()
    original.note, original._registry = "first batch", {"best": original}
    actual = pickle.loads(pickle.dumps(original))
    assert actual.note == "first batch"
    assert actual._registry["best"] is actual


@pytest.mark.parametrize(
    "type_name", ["FDataGridColumn", "IrregularCurves", "Report", "Outliers", "Clusters", "Result"]
)
def test_user_attributes_in_a_format_2_pickle_are_kept(type_name):
    class AnnotatingUnpickler(pickle._Unpickler):
        """Adds an attribute to each stored state, as if the user had set it before saving."""

        dispatch = pickle._Unpickler.dispatch.copy()

        def load_build(self):
            instance, state = self.stack[-2:]
            if type(instance).__name__ == type_name:
                state["note"] = "first batch"
                annotated.append(instance)
            super().load_build()

        dispatch[pickle.BUILD[0]] = load_build

    annotated = []
    old_name = {"FDataGridColumn": "SketchedGrid"}.get(type_name, type_name).encode()
    payloads = [
        payload
        for name, (payload, _) in FIXTURES["0.2.0"].items()
        if old_name in payload and not name.startswith("callables.")
    ]
    AnnotatingUnpickler(io.BytesIO(min(payloads, key=len))).load()
    assert annotated
    assert all(pickle.loads(pickle.dumps(instance)).note == "first batch" for instance in annotated)


class CustomRegressor(fk.KNNRegressor):
    pass


def test_estimator_subclass_gets_defaults_for_parameters_that_it_did_not_store():
    estimator = CustomRegressor(k=3)
    expected = estimator.get_params()
    del estimator.average, estimator.covariance  # Release 0.1.0 did not have these.
    actual = pickle.loads(pickle.dumps(estimator))
    assert type(actual) is CustomRegressor
    assert actual.get_params() == expected
