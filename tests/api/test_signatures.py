"""The declared signatures match the model specs, the docstrings and editor completion."""

import inspect
import subprocess
import sys
from annotationlib import Format
from pathlib import Path
from typing import get_args

import jedi
import numpy as np
import pytest

import fdaknn as fk
from fdaknn._api.docstrings import parse_parameter_docs
from fdaknn._api.option_types import CovarianceName, KernelName, LossOption
from fdaknn._api.options import UNSET
from fdaknn._models.glm.spec import ClassifGkamSpec, ClassifGlmSpec, FregreGkamSpec, FregreGlmSpec
from fdaknn._models.kriging.covariances import VARIOGRAMS
from fdaknn._models.neighbors_spec import ClassifKnnSpec, ClassifNpSpec, FregreKnnSpec, FregreNpSpec
from fdaknn._training.responses import CLASS_LOSSES
from fdaknn._weights.kernels import KERNELS

PROJECT_ROOT = Path(fk.__file__).parent.parent
FITTING_SPECS = {
    "fregre_knn": FregreKnnSpec,
    "classif_knn": ClassifKnnSpec,
    "fregre_np": FregreNpSpec,
    "classif_np": ClassifNpSpec,
    "fregre_glm": FregreGlmSpec,
    "classif_glm": ClassifGlmSpec,
    "fregre_gkam": FregreGkamSpec,
    "classif_gkam": ClassifGkamSpec,
}
ESTIMATOR_SPECS = {"KNNRegressor": FregreKnnSpec, "KNNClassifier": ClassifKnnSpec}
# Options that an estimator's `fit` takes, fixes, or names as scikit-learn does.
NON_ESTIMATOR_OPTIONS = {"groups", "weights", "na_action", "rng", "ties", "linear"}
OPTION_ENTRY_POINTS = [*FITTING_SPECS, *ESTIMATOR_SPECS, "forecast_knn", "compare"]
DOCUMENTED_CALLABLES = [
    *(getattr(fk, name) for name in OPTION_ENTRY_POINTS),
    *(fk.Forecaster.predict, fk.Forecaster.backtest, fk.Forecaster.plot, fk.Forecaster.neighbors),
    *(fk.distances, fk.small_ball, fk.depth, fk.median_curve, fk.trimmed_mean),
    *(fk.outliers, fk.cluster, fk.Clusters.predict, fk.plot_curves),
    *(fk.KNNRegressor.fit, fk.KNNRegressor.score, fk.KNNClassifier.fit),
]


def get_parameters(function):
    parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return [parameter for name, parameter in parameters.items() if name != "self"]


def get_keyword_defaults(function):
    return {
        parameter.name: parameter.default
        for parameter in get_parameters(function)
        if parameter.kind is parameter.KEYWORD_ONLY
    }


@pytest.fixture(scope="module")
def data():
    return fk.datasets.simulate_regression(40)


@pytest.mark.parametrize(("name", "spec_type"), FITTING_SPECS.items())
def test_fitting_signature_matches_spec(name, spec_type):
    function = getattr(fk, name)
    assert list(inspect.signature(function).parameters) == [
        *("formula", "data"),
        *get_keyword_defaults(function),
    ]
    assert get_keyword_defaults(function) == spec_type.get_defaults()


@pytest.mark.parametrize(("name", "spec_type"), ESTIMATOR_SPECS.items())
def test_estimator_signature_matches_spec(name, spec_type):
    defaults = spec_type.get_defaults()
    expected = {key: defaults[key] for key in defaults.keys() - NON_ESTIMATOR_OPTIONS}
    expected["random_state"] = defaults["rng"]
    assert get_keyword_defaults(getattr(fk, name)) == expected
    assert vars(getattr(fk, name)()) == {"term": "x", **expected}


@pytest.mark.parametrize(
    ("function", "spec_type", "excluded"),
    [
        (fk.forecast_knn, FregreKnnSpec, {"window", "groups", "weights"}),
        (fk.compare, ClassifKnnSpec, {"cv"}),
    ],
)
def test_forwarded_options_match_spec(function, spec_type, excluded):
    defaults = get_keyword_defaults(function)
    for name in spec_type.get_defaults().keys() - excluded:
        assert defaults[name] in (UNSET, spec_type.get_defaults()[name]), name


@pytest.mark.parametrize("method_name", ["predict", "backtest", "plot"])
def test_forecast_interval_defaults_match_regression(method_name):
    expected = {
        parameter.name: parameter.default for parameter in get_parameters(fk.RegressionFit.predict)
    }
    defaults = get_keyword_defaults(getattr(fk.Forecaster, method_name))
    for name in ("level", "method", "simultaneous", "n_boot", "rng"):
        assert defaults[name] == expected[name], name


@pytest.mark.parametrize(
    ("alias", "choices"),
    [(KernelName, KERNELS), (CovarianceName, VARIOGRAMS), (LossOption, CLASS_LOSSES)],
)
def test_literal_matches_accepted_values(alias, choices):
    assert set(get_args(alias.__value__)) == set(choices)


@pytest.mark.parametrize(
    "function", DOCUMENTED_CALLABLES, ids=lambda function: function.__qualname__
)
def test_every_parameter_is_typed_and_documented(function):
    parameters, entries = get_parameters(function), parse_parameter_docs(function)
    assert list(entries) == [parameter.name for parameter in parameters]
    for parameter in parameters:
        assert parameter.annotation is not parameter.empty, parameter.name
        assert "As in" not in entries[parameter.name]
        if parameter.default not in (parameter.empty, UNSET):
            expected = f", default={parameter.default!r}".replace("'", '"')
            assert entries[parameter.name].splitlines()[0].endswith(expected), parameter.name


def test_docstring_inheritance_accepts_stripped_docstrings():
    # Only this module is run, because -OO would recompile every dependency of the package.
    source = (
        "import runpy, sys\n"
        "inherit = runpy.run_path(sys.argv[1])['inherit_parameter_docs']\n"
        "def function(k): 'A docstring that -OO strips.'\n"
        "sys.exit(inherit(function)(function).__doc__ is not None)"
    )
    module_path = inspect.getfile(parse_parameter_docs)
    subprocess.run([sys.executable, "-B", "-OO", "-c", source, module_path], check=True)


@pytest.mark.parametrize("name", OPTION_ENTRY_POINTS)
def test_jedi_completes_options(name):
    script = jedi.Script(
        f"import fdaknn as fk\nfk.{name}(",
        project=jedi.Project(PROJECT_ROOT),
        environment=jedi.InterpreterEnvironment(),
    )
    completions = {completion.name for completion in script.complete()}
    assert {f"{option}=" for option in get_keyword_defaults(getattr(fk, name))} <= completions


@pytest.mark.parametrize(
    ("name", "option", "message"),
    [
        ("fregre_knn", "kernal", r"fregre_knn has no option 'kernal'\. Did you mean 'kernel'\?"),
        ("fregre_knn", "h", "fregre_knn has no option 'h'"),
        ("classif_np", "k", "classif_np has no option 'k'"),
        ("fregre_glm", "famly", "Did you mean 'family'"),
        ("compare", "kernal", "Did you mean 'kernel'"),
        ("forecast_knn", "horizons", "Did you mean 'horizon'"),
    ],
)
def test_unknown_option_raises_input_type_error(name, option, message):
    with pytest.raises(fk.InputTypeError, match=message):
        getattr(fk, name)("y ~ x", None, **{option: 1})


@pytest.mark.parametrize("option", ["weights", "groups"])
def test_forecast_rejects_row_options(option):
    with pytest.raises(fk.InputError, match=option):
        fk.forecast_knn(np.arange(40.0), 4, **{option: np.ones(40)})


def test_formula_resolves_caller_variables_named_like_options(data):
    k = 2  # noqa: F841  (read by the formula)
    fit = fk.fregre_knn("y ~ pca(x, k)", data, k=5)
    assert fit.formula_opt == fk.fregre_knn("y ~ pca(x, 2)", data, k=5).formula_opt


def test_explicit_default_option_disables_kriging_in_forecasts():
    series = np.random.default_rng(0).standard_normal(120)
    assert fk.forecast_knn(series, 4, lags=2).fit.degree_opt == "kriging"
    assert fk.forecast_knn(series, 4, lags=2, kernel="epanechnikov").fit.degree_opt == 0


def test_signature_of_every_public_function_and_method_can_be_inspected():
    """Annotations are evaluated on inspection, so they must not name a missing import."""
    modules = (fk, fk.datasets, fk.usc, fk.npfda)
    exports = [getattr(module, name) for module in modules for name in module.__all__]
    methods = [
        method
        for cls in filter(inspect.isclass, exports)
        for name, method in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith("_") and method.__module__.startswith("fdaknn.")
    ]
    for function in (*filter(inspect.isfunction, exports), *methods):
        signature = inspect.signature(function)
        assert signature.return_annotation is not signature.empty, function.__qualname__
