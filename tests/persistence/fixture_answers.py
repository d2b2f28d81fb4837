"""Reduce a public object to a flat dict of built-in values and NumPy arrays."""

import warnings
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from fixture_data import get_new_data, make_curves, make_scalars
from scipy import sparse
from skfda import FDataBasis, FDataGrid
from skfda.representation import FDataIrregular
from skfda.representation.basis import Basis
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import fdaknn as fk

_NESTED_FIT_ATTRIBUTES = ("formula_opt", "nobs", "k_opt", "h_opt", "cv_error")
_FIT_ATTRIBUTES = (
    *_NESTED_FIT_ATTRIBUTES, "formula", "degree_opt", "ridge_opt", "m_opt", "k_local", "cv",
    "members", "directions", "points", "fitted_values", "loo_values", "df", "r2", "sr2", "params",
    "bse", "classes", "group_est", "prob_group", "max_prob", "brier", "deviance", "intercept",
    "terms",
)  # fmt: skip
_EXTENDED_FIT_ATTRIBUTES = (
    "ranking", "residuals", "nested_error", "nested_error_rate", "r2_loo", "r2_nested", "rmse",
    "df_resid", "tvalues", "pvalues", "error_rate", "confusion", "prob_classification", "auc",
    "balanced_accuracy",
)  # fmt: skip
_ATTRIBUTES_BY_CLASS = {
    "Backtest": ("forecasts", "table", "by_horizon", "coverage", "coverage_by_horizon"),
    "Comparison": ("errors", "error_rates", "table", "best"),
    "Clusters": ("labels", "n_clusters", "centers", "medoids", "silhouettes"),
    "Outliers": ("outlier", "score", "scores"),
    "SmallBall": ("term", "probabilities", "dimension", "mean"),
}
_ESTIMATOR_ATTRIBUTES = (
    "classes_", "n_features_in_", "feature_names_in_", "best_params_", "best_score_", "k_",
)  # fmt: skip
_CURVE_ATTRIBUTES = (
    "domain_range", "dataset_name", "argument_names", "coordinate_names", "sample_names",
)  # fmt: skip
_EXCEPTION_BASES = (ValueError, TypeError, KeyError, AttributeError, UserWarning)
_MAX_ROW_COUNT = 200  # Longer tables are subsampled, which limits the size of the files.
_METHOD_NAMES = ("predict", "summary", "extended")


def compute_answers(obj, forms=(), detail="standard", expected_keys=None, errors=None):
    """Return the answers of `obj` by `/`-separated key, using the public API only.

    `forms` names the new rows to predict (see `get_new_data`). `detail` is "basic" (no
    summary or intervals, which may run nested cross-validation), "standard" or "extended" (also
    the slower queries of a fit). Values that are None are omitted.

    Without `expected_keys`, a query that raises is omitted and its exception is added to the
    `errors` dict. With them, only the queries behind those keys run, and exceptions propagate.
    """
    collector = _Collector(forms, detail, expected_keys, {} if errors is None else errors)
    with warnings.catch_warnings(action="ignore"):
        collector.add_value("object", obj, is_root=True)
    return collector.answers


def get_public_classes(obj):
    """Return the names of the exported classes of which `obj` is an instance."""
    classes = {name: getattr(fk, name) for name in fk.__all__ if name[0].isupper()}
    return [name for name, cls in classes.items() if isinstance(obj, cls)]


def get_public_callables(modules=(fk, fk.usc, fk.npfda, fk.datasets)):
    """Return every class and function that `modules` export, by qualified name."""
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in modules
        for name in module.__all__
        if callable(getattr(module, name))
    }


def _serialize_array(values):
    """Return a numeric array, or for any other dtype nested lists of strings."""
    values = np.asarray(values)
    if values.dtype.kind in "biuf":
        return np.array(values)
    if values.dtype.kind == "O" and all(isinstance(item, float) for item in values.flat):
        return values.astype(float)
    if values.dtype.kind in "mM":
        values = values.astype(f"{values.dtype.kind}8[s]")
    return np.array([str(item) for item in values.flat], object).reshape(values.shape).tolist()


class _Collector:
    def __init__(self, forms, detail, expected_keys, errors):
        self.forms, self.detail, self.errors = forms, detail, errors
        self.answers, self.prefixes = {}, None
        if expected_keys is not None:
            paths = [key.split("/") for key in expected_keys]
            self.prefixes = {"/".join(p[: end + 1]) for p in paths for end in range(len(p))}

    def add_query(self, key, query):
        if self.prefixes is not None:
            if key in self.prefixes:
                self.add_value(key, query())
            return
        try:
            value = query()
        except Exception as error:
            self.errors[key] = error
        else:
            self.add_value(key, value)

    def add_attributes(self, key, obj, names):
        for name in names:
            self.add_query(f"{key}/{name}", partial(getattr, obj, name))

    def add_predictions(self, key, method, forms=None, **options):
        for form in self.forms if forms is None else forms:
            self.add_query(f"{key}:{form}", lambda form=form: method(get_new_data(form), **options))

    def add_display_checks(self, key, obj):
        self.add_query(f"{key}/has_repr", lambda: bool(repr(obj)))
        if self.detail != "basic":
            self.add_query(f"{key}/has_summary", lambda: bool(str(obj.summary())))

    def add_value(self, key, value, is_root=False):
        if value is None:
            return
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, bool | int | float | str):
            self.answers[key] = value
        elif isinstance(value, np.ndarray):
            self.answers[key] = _serialize_array(value)
            if is_root and value.ndim == 2:
                self.add_distance_matrix(key, value)
        elif sparse.issparse(value):
            self.answers[key] = value.toarray()
        elif isinstance(value, FDataGrid | FDataIrregular | FDataBasis):
            self.add_curves(key, value, is_root)
        elif isinstance(value, pd.DataFrame | pd.Series):
            self.add_table(key, value, is_root)
        elif isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
            self.answers[key] = _serialize_array(value)
        elif isinstance(value, pd.api.extensions.ExtensionDtype):
            self.answers[key] = value.name
        elif isinstance(value, Mapping):
            for name, item in value.items():
                self.add_value(f"{key}/{name}", item, is_root)
        elif isinstance(value, list | tuple | range):
            for index, item in enumerate(value):
                self.add_value(f"{key}/{index}", item, is_root)
        elif isinstance(value, Basis):
            self.add_attributes(key, value, ("n_basis", "domain_range"))
        elif isinstance(value, BaseEstimator):
            self.add_estimator(key, value)
        elif isinstance(value, BaseException):
            self.add_exception(key, value)
        elif class_names := get_public_classes(value):
            self.add_native_result(key, value, class_names, is_root)
        elif hasattr(type(value), "as_latex"):
            self.add_report(key, value)
        elif callable(value):
            names = [name for name, item in get_public_callables().items() if item is value]
            self.answers |= {f"{key}/is:{name}": True for name in names}
        elif type(value).__module__.startswith("fdaknn"):
            self.add_ported_result(key, value)

    def add_table(self, key, table, is_root):
        if len(table) > _MAX_ROW_COUNT and not is_root:
            self.add_value(f"{key}/row_count", len(table))
            table = table.iloc[:: len(table) // _MAX_ROW_COUNT + 1]
        self.add_value(f"{key}/index", table.index)
        if isinstance(table, pd.Series):
            self.add_value(f"{key}/values", table.array, is_root)
            if is_root:
                self.add_value(f"{key}/name", table.name)
        elif all(dtype == np.float64 for dtype in table.dtypes):
            self.add_value(f"{key}/columns", table.columns)
            self.add_value(f"{key}/values", table.to_numpy())
        else:
            for name, column in table.items():
                self.add_value(f"{key}/column:{name}", column.array, is_root)
        if is_root:
            self.add_query(f"{key}/has_repr", lambda: bool(repr(table)))
            self.add_query(f"{key}/concatenated_shape", lambda: pd.concat([table, table]).shape)

    def add_curves(self, key, curves, is_root):
        if isinstance(curves, FDataGrid):
            names = ("data_matrix", "grid_points")
        elif isinstance(curves, FDataBasis):
            names = ("coefficients", "basis")
        else:
            names = ("start_indices", "points", "values")
        self.add_attributes(key, curves, names + _CURVE_ATTRIBUTES * is_root)
        if is_root and not isinstance(curves, FDataBasis):
            self.add_query(f"{key}/dtype", lambda: curves.dtype.name)
            self.add_query(f"{key}/repr", lambda: repr(curves))
            self.add_query(f"{key}/cells", lambda: pd.Series(curves[:2]).to_string())
            self.add_query(f"{key}/slice", lambda: curves[1:3])
            self.add_query(f"{key}/channel", lambda: curves[:2]["right"])

    def add_distance_matrix(self, key, matrix):
        """A matrix that retains its metric gives a fit that predicts from curves."""

        def predict_from_curves():
            result = fk.usc.fregre_np(make_curves(), make_scalars().y, metric=matrix)
            return result.predict(get_new_data("curves"))

        self.add_query(f"{key}/has_repr", lambda: bool(repr(matrix)))
        self.add_query(f"{key}/as_metric", predict_from_curves)

    def add_exception(self, key, error):
        names = [cls.__name__ for cls in _EXCEPTION_BASES if isinstance(error, cls)]
        self.answers |= {f"{key}/is:{name}": True for name in names + get_public_classes(error)}
        self.answers[f"{key}/has_message"] = bool(str(error))

    def add_report(self, key, report):
        numbers = [value for value in report.facts.values() if isinstance(value, int | float)]
        self.add_value(f"{key}/numeric_facts", np.array(numbers, float))
        self.add_value(f"{key}/sizes", [len(report.facts), len(report.tables), len(report.notes)])
        for index, table in enumerate(report.tables.values()):
            self.add_value(f"{key}/table:{index}", table.select_dtypes("number").to_numpy(float))
        renderings = (str(report), repr(report), report.as_html(), report.as_latex())
        self.answers[f"{key}/has_text"] = all(renderings)

    def add_estimator(self, key, estimator):
        if hasattr(estimator, "hat_matrix"):  # A scikit-fda smoother.
            self.add_query(f"{key}/hat_matrix", estimator.hat_matrix)
            return
        self.add_query(f"{key}/has_repr", lambda: bool(repr(estimator)))
        for name, value in estimator.get_params().items():
            if isinstance(value, int | float | str):
                self.add_value(f"{key}/parameter:{name}", value)
        self.add_attributes(key, estimator, _ESTIMATOR_ATTRIBUTES)
        try:
            check_is_fitted(estimator)
            self.answers[f"{key}/is_fitted"] = True
        except NotFittedError:
            self.answers[f"{key}/is_fitted"] = False
            response = "binary" if is_classifier(estimator) else "y"
            estimator = clone(estimator).fit(make_curves(), make_scalars()[response])
        self.add_predictions(f"{key}/predict", estimator.predict)
        if hasattr(estimator, "predict_proba"):
            self.add_predictions(f"{key}/predict_proba", estimator.predict_proba)
        for name, value in vars(estimator).items():
            if name.endswith("_") and not name.startswith("_") and get_public_classes(value):
                self.add_value(f"{key}/{name}", value)

    def add_native_result(self, key, result, class_names, is_root):
        self.answers |= {f"{key}/is:{name}": True for name in class_names}
        if is_root:
            self.add_display_checks(key, result)
        if "Forecaster" in class_names:
            self.add_forecaster(key, result)
        elif class_names[0] in _ATTRIBUTES_BY_CLASS:
            self.add_attributes(key, result, _ATTRIBUTES_BY_CLASS[class_names[0]])
            self.add_query(f"{key}/differences", lambda: result.differences())
            self.add_predictions(f"{key}/predict", lambda new: result.predict(new))
        elif is_root:
            self.add_fit(key, result, "ClassificationFit" in class_names)
        else:
            self.add_attributes(key, result, _NESTED_FIT_ATTRIBUTES)

    def add_forecaster(self, key, forecaster):
        options = {"exog": get_new_data("exog")} if "exog" in self.forms else {}
        self.add_attributes(key, forecaster, ("forecast", "fit"))
        self.add_query(f"{key}/predict", lambda: forecaster.predict(**options))
        if self.detail == "basic":
            return
        self.add_query(
            f"{key}/interval", lambda: forecaster.predict("prediction", level=0.8, **options)
        )
        if self.detail == "extended":
            self.add_query(f"{key}/neighbors", lambda: forecaster.neighbors(**options))

    def add_fit(self, key, fit, has_classes):
        self.add_attributes(key, fit, _FIT_ATTRIBUTES)
        self.add_predictions(f"{key}/predict", fit.predict)
        add_first_form = partial(self.add_predictions, forms=self.forms[:1])
        interval = {"level": 0.8, "n_boot": 39, "rng": 0}
        if has_classes:
            add_first_form(f"{key}/probabilities", fit.predict, type="prob")
        if self.detail == "basic":
            return
        add_first_form(f"{key}/prediction_interval", fit.predict, interval="prediction", **interval)
        if self.detail != "extended":
            return
        self.add_attributes(key, fit, _EXTENDED_FIT_ATTRIBUTES)
        add_first_form(f"{key}/confidence_interval", fit.predict, interval="confidence", **interval)
        for name in ("neighbors", "hat_matrix", "novelty", "quantile", "effects"):
            add_first_form(f"{key}/{name}", lambda new, name=name: getattr(fit, name)(new))
        for name in ("tidy", "conf_int", "beta", "odds_ratios"):
            self.add_query(f"{key}/{name}", lambda name=name: getattr(fit, name)())
        self.add_query(f"{key}/updated", lambda: fit.update())

    def add_ported_result(self, key, result):
        # `dir` lists the field `H` in lower case, which is the name of another field.
        names = {"H", *(name for name in dir(result) if not name.startswith("_"))}
        # A field that a release listed must remain readable even if `dir` no longer lists it.
        parts = (prefix.rpartition("/") for prefix in self.prefixes or ())
        names |= {name for parent, _, name in parts if parent == key and name.isidentifier()}
        names -= {*_METHOD_NAMES, "has_repr", "has_summary"}
        self.add_attributes(key, result, sorted(names))
        self.add_display_checks(key, result)
        if hasattr(type(result), "predict"):
            self.add_predictions(f"{key}/predict", result.predict)
            add_first_form = partial(self.add_predictions, forms=self.forms[:1])
            add_first_form(f"{key}/probabilities", result.predict, type="probs")
            add_first_form(f"{key}/interval", result.predict, interval="prediction", level=0.8)
