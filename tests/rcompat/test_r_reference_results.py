"""Reference results of npfda and fda.usc, to within 1e-6 of each field's maximum magnitude."""

import json

import numpy as np
import pytest
from r_reference_data import REFERENCE_DIRECTORY, load_split

from fdaknn import npfda, usc

CASES = [
    pytest.param(
        package, dataset_name, case, id=f"{package}_{dataset_name}-{index}-{case['function']}"
    )
    for package in ("npfda", "usc")
    for dataset_name in ("tecator", "waves")
    for index, case in enumerate(
        json.loads((REFERENCE_DIRECTORY / f"{package}_{dataset_name}.json").read_text())
    )
]


def to_python_name(r_name):
    return r_name.lower().replace(".", "_")


def run_npfda(name, args, data):
    function = getattr(npfda, name)
    if name.startswith("semimetric"):
        classes = [data.frame.group] if name == "semimetric_mplsr" else []
        return {"distances": function(*classes, data.train, data.test[:3], **args)}
    response = data.train**2 if name.startswith("ff") else data.y
    return function(data.frame.group if "padi" in name else response, data.train, data.test, **args)


def run_usc(name, args, data):
    function, grid = getattr(usc, name), args.pop("argvals", data.grid)
    x, test_subset = usc.fdata(data.train, grid), usc.fdata(data.test[:3], grid)
    if "metric" in name:
        return {"distances": function(x, test_subset, **args)}
    if name == "fdata_deriv":
        return {"data": function(test_subset, **args).data_matrix[..., 0]}
    if name == "fregre_plm":
        return function(data={"df": data.frame, "x": x}, **args)
    if name.startswith("classif"):
        return function(np.where(data.frame.group == 1, 1, 2), x, **args)
    return function(x, data.y, **args)


def compute_relative_errors(package, dataset_name, case):
    """Yield each field's name and maximum error, relative to its largest expected magnitude."""
    data = load_split(dataset_name)
    args = {to_python_name(name): value for name, value in case["args"].items()}
    run_case = run_npfda if package == "npfda" else run_usc
    result = run_case(to_python_name(case["function"]), args, data)
    for field, value in case["expected"].items():
        actual = result.predict(data.new_x) if field == "predict" else result[field]
        assert np.shape(actual) == np.shape(value), field
        yield field, np.abs(np.subtract(actual, value)).max() / np.abs(value).max()


def test_all_reference_cases_are_loaded():
    assert len(CASES) == 73


@pytest.mark.parametrize(("package", "dataset_name", "case"), CASES)
def test_result_matches_r(package, dataset_name, case):
    for field, relative_error in compute_relative_errors(package, dataset_name, case):
        assert relative_error <= 1e-6, field
