"""Reference results of fda.usc's linear models, depths, distances and tuning."""

import json

import numpy as np
import pytest
from r_reference_data import REFERENCE_DIRECTORY, load_split
from skfda import FDataGrid

from fdaknn import usc
from fdaknn._rcompat.options import to_snake_case

CASES = json.loads((REFERENCE_DIRECTORY / "usc_waves_extended.json").read_text())
waves = load_split("waves")
X, NEW, Y = waves.x, waves.new_x, waves.y


def make_ldata(frame, curves):
    """Return an `ldata` of `curves` and `frame`, with the class columns that the cases use."""
    class_columns = {"two": np.where(frame.group == 1, 1, 2), "high": 1 * (frame.y > np.median(Y))}
    class_columns["third"] = 1 + np.searchsorted(np.quantile(Y, [1 / 3, 2 / 3]), frame.y)
    return usc.ldata(frame.assign(**class_columns), x=curves)


LDATA = make_ldata(waves.frame, X)
# The keys are the tags in each case's "data" field.
POSITIONAL_ARGUMENTS = {
    "x": [X],
    "new": [NEW],
    "new3": [NEW[:3]],
    "y0": [Y - Y.mean()],
    "matrix": [waves.frame[["y", "z1", "z2"]].to_numpy()],
    "positive": [usc.fdata(1 + v**2, waves.grid) for v in (waves.train, waves.test[:3])],
    "wide": [usc.fdata(v, waves.grid, (-0.1, 1.1)) for v in (waves.train, waves.test[:3])],
    "table": [],
    **{name: [LDATA["df"][name]] for name in ("y", "z2", "group", "two")},
}
NEW_DATA = {
    "table": make_ldata(waves.test_frame, NEW),
    "matrix": waves.test_frame[["y", "z1", "z2"]].to_numpy(),
}


def convert_argument(name, value, uses_ldata):
    """Return `value`, with a JSON basis specification replaced by the basis object."""
    if not name.startswith("basis") or not isinstance(value, dict):
        return value
    ((constructor_name, options),) = value.items()
    basis = getattr(usc, to_snake_case(constructor_name))(
        X if "pc" in constructor_name else (0, 1), **options
    )
    return {"x": basis} if uses_ldata else basis


def get_result_field(result, field, tags):
    """Return the part of `result` that the R expression `field` selects."""
    new_data = NEW_DATA.get(tags[-1], NEW)
    if field in ("value", "distances", "data"):
        return result
    if field == "predict":
        return result.predict(new_data)
    if field == "predict.prob":
        return result.predict(new_data, type="probs")["prob.group"]
    if field.startswith("abs("):
        return np.abs(to_array(result[field[4:-1]]))
    for name in field.split("$"):
        result = result[name]
    return result


def to_array(value):
    return np.squeeze(value.data_matrix if isinstance(value, FDataGrid) else value)


def test_all_reference_cases_are_loaded():
    assert len(CASES) == 75


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["function"])
def test_result_matches_r(case):
    tags = case["data"].split(",")
    args = {
        to_snake_case(k): convert_argument(k, v, tags == ["table"]) for k, v in case["args"].items()
    }
    if tags == ["table"]:
        args["data"] = LDATA
    positional_arguments = [value for tag in tags for value in POSITIONAL_ARGUMENTS[tag]]
    result = getattr(usc, to_snake_case(case["function"]))(*positional_arguments, **args)
    # R's GLM iterations stop before full convergence to the maximum likelihood estimate.
    tolerance = 1e-5 if "glm" in case["function"] else 1e-6
    for field, expected in case["expected"].items():
        actual = to_array(get_result_field(result, field, tags))
        assert actual.shape == np.shape(expected), field
        assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max(), field
