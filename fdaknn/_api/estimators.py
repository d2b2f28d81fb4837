"""scikit-learn estimators, for pipelines and model selection."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._api.fitting import classif_knn
from fdaknn._api.option_types import (
    ClassWeightOption,
    CovarianceOption,
    CurvesOrArray,
    CurvesOrNDArray,
    CVOption,
    DegreeOption,
    FloatCandidates,
    IntCandidates,
    KernelOption,
    LocalOption,
    LossOption,
    RankWeightsOption,
    WindowOption,
)
from fdaknn._fitting.problems import fit_formula
from fdaknn._formula.design import Design
from fdaknn._formula.scope import get_caller_scope
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.fdatagrid import has_curves, is_functional, to_float_array
from fdaknn._frames.labels import find_mismatched_labels, parse_label_grid
from fdaknn._frames.table import MatrixColumn
from fdaknn._models.base.learner import Learner
from fdaknn._models.base.spec import ModelSpec
from fdaknn._models.neighbors_spec import ClassifKnnSpec, FregreKnnSpec
from fdaknn._persistence.records import State, Storable, select_user_attributes
from fdaknn._results.classification import ClassificationFit
from fdaknn._results.regression import RegressionFit
from fdaknn._semimetrics.terms import DEFINITIONS
from fdaknn._utils.arrays import AnyArray
from fdaknn._utils.seeds import Seed
from fdaknn.exceptions import InputError


class _BaseKNNEstimator(Storable, BaseEstimator):  # type: ignore[misc]
    """Base class of the estimators, whose parameters are a `term` and the options of a spec."""

    _default_spec: ClassVar[ModelSpec]

    def _store_parameters(self, arguments: Mapping[str, object]) -> None:
        """Store `arguments`, the `locals()` of `__init__`, unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _to_state(self) -> State:
        # scikit-learn's convention ends the name of a fitted attribute with an underscore.
        fitted_names = [name for name in vars(self) if name.endswith("_")]
        stored_names = [*self.get_params(deep=False), *fitted_names]
        user_attributes = select_user_attributes(type(self), vars(self), exclude=stored_names)
        state = {name: value for name, value in vars(self).items() if name not in user_attributes}
        if "fit_" in state and isinstance(state.get("cv"), Iterator):
            state["cv"] = self.fit_.spec.cv  # The splits that `fit` consumed.
        return state

    @classmethod
    def _from_state(cls, state: State) -> Self:
        estimator = cls.__new__(cls)
        estimator.__setstate__(state)
        return estimator

    def __setstate__(self, state: State) -> None:
        """Restore `state`. A parameter that was added after it was saved takes its default.

        A user's subclass pickles as its attributes, and is loaded by this method too.
        """
        base = KNNClassifier if isinstance(self, KNNClassifier) else KNNRegressor
        super().__setstate__(base().get_params() | state)

    @property
    def _input_kind(self) -> str:
        """The kind of input that `term` takes: "curves", "columns" or "distances"."""
        definition = DEFINITIONS.get(str(self.term).partition("(")[0].strip())
        return "curves" if definition is None else definition.data

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn's splitters index both the rows and the columns of a pairwise input.
        tags.input_tags.pairwise = self._input_kind == "distances"
        return tags

    def _validate_input(self, X: object, *, reset: bool) -> dict[str, object]:
        """Validate `X` and return it as formula data, under the name `x`.

        Curves are passed unchanged, and column labels are kept if they may define a grid. `reset`
        is True in `fit`, where scikit-learn records the number and names of the features.
        """
        if not reset:
            check_is_fitted(self)
        X = convert_to_pandas(X)
        column = X.iloc[:, 0] if isinstance(X, pd.DataFrame) and X.shape[1] == 1 else X
        if is_functional(curves := getattr(column, "array", column)):
            return {"x": curves}
        if has_curves(column):
            X = to_float_array(column, "X")
        values = validate_data(self, X, reset=reset, dtype=float, ensure_min_samples=1 + 2 * reset)
        labels = X.columns if isinstance(X, pd.DataFrame) and self._input_kind == "curves" else None
        if labels is not None and (
            parse_label_grid(labels) is not None or find_mismatched_labels(labels)
        ):
            return {"x": pd.DataFrame(values, columns=labels)}
        return {"x": values}

    def _fit_model(
        self, X: object, y: object, groups: object, weights: object
    ) -> tuple[Design, ModelSpec, Learner]:
        """Tune and fit `y ~ term`, and return the design, the spec and the learner."""
        options = self.get_params(deep=False)
        term, options["rng"] = options.pop("term"), options.pop("random_state")
        if weights is not None:
            weights = check_array(weights, ensure_2d=False, ensure_all_finite=False)
        spec = self._default_spec.replace_options(
            options | {"groups": groups, "weights": weights, "na_action": "fail"}
        )
        data = {**self._validate_input(X, reset=True), "y": y}
        return fit_formula(f"y ~ {term}", data, spec, get_caller_scope())

    def _check_response(self, y: object) -> None:
        """Raise InputError if `y` is None, with the message that scikit-learn's checks expect."""
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")


class KNNRegressor(RegressorMixin, _BaseKNNEstimator):  # type: ignore[misc]
    """Nearest-neighbour regression on arrays or scikit-fda curves, as a scikit-learn estimator.

    Parameters
    ----------
    term : str, default="x"
        The distance term, on curves named `x`, such as `"deriv(x, 2)"`. The rows of an array are
        curves on the grid 1, 2, ..., P, or on the grid in a DataFrame's column labels. Use
        `"euclid(x)"` for ordinary features.
    k : int or sequence of int, default=None
        The number of neighbours, or candidates to cross-validate. None searches a default grid.
    kernel : str or callable, default="epanechnikov"
        The kernel that converts scaled distances to weights: `"uniform"`, `"triangular"`,
        `"epanechnikov"`, `"quartic"`, `"triweight"`, `"cosine"`, `"gaussian"`, or a function on
        [0, 1].
    window : {"midpoint", "kth"}, default="midpoint"
        The bandwidth: midway between the distances to the k-th neighbour and the next, or the
        distance to the k-th neighbour.
    rank_weights : {"bagged", "samworth"} or sequence of float, default=None
        Weights by neighbour rank, which replace `kernel`. A sequence is used in full, or is
        truncated at each value of `k`.
    mutual : bool, default=False
        Whether to keep only the neighbours that have the query among their own k nearest.
    cv : {"loo", "gcv"}, int, splitter or iterable, default="loo"
        The tuning criterion: leave-one-out, generalised cross-validation, a number of folds, a
        scikit-learn splitter, or (train, test) pairs of row positions in `X`.
    n_jobs : int, default=None
        The maximum number of threads; None uses one per core. Results do not depend on it.
    local : bool, int or sequence of int, default=False
        Select k for each query from the errors of its m nearest curves. True cross-validates m;
        integers are the candidates for m.
    degree : {0, 1, "cv", "kriging"}, default=None
        The local model: the neighbours' weighted mean (0), a local linear fit (1), whichever of
        those cross-validates better, or the best linear unbiased predictor. None means 0, or with
        an `auto` term `"cv"`, which then includes kriging.
    ridge : float or sequence of float, default=None
        The penalty of the local linear fit, relative to the neighbours' variance; or the kriging
        nugget, relative to the variogram at the median distance. None searches a default grid.
    covariance : str or sequence of str, default=None
        The covariance model for `degree="kriging"`: `"linear"`, `"short matern"`, `"matern"`,
        `"gaussian"` or `"long gaussian"`. None tries all of them.
    average : bool, default=True
        Whether an `auto` term averages its best models, or keeps only the best one.
    random_state : int, Generator or None, default=0
        The seed of the cross-validation folds.

    Attributes
    ----------
    fit_ : RegressionFit
        The fitted model, with its summary, plots and intervals.
    k_ : int
        The selected number of neighbours.

    See Also
    --------
    fregre_knn : The same model with a formula interface.
    KNNClassifier : The estimator for class labels.

    Examples
    --------
    >>> import fdaknn as fk
    >>> from sklearn.model_selection import cross_val_score
    >>> meat = fk.datasets.load_tecator()
    >>> scores = cross_val_score(fk.KNNRegressor("deriv(x, 2)"), meat.absorp.array, meat.fat)
    >>> bool(scores.mean() > 0.95)
    True
    """

    _default_spec = FregreKnnSpec()

    def __init__(
        self,
        term: str = "x",
        *,
        k: IntCandidates = None,
        kernel: KernelOption = "epanechnikov",
        window: WindowOption = "midpoint",
        rank_weights: RankWeightsOption = None,
        mutual: bool = False,
        cv: CVOption = "loo",
        n_jobs: int | None = None,
        local: LocalOption = False,
        degree: DegreeOption = None,
        ridge: FloatCandidates = None,
        covariance: CovarianceOption = None,
        average: bool = True,
        random_state: Seed = 0,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(
        self,
        X: CurvesOrArray,
        y: CurvesOrArray,
        groups: Iterable[Hashable] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Tune and fit the model.

        Parameters
        ----------
        X : FDataGrid or array-like of shape (n_samples, n_points)
            The training curves or features.
        y : FDataGrid or array-like of shape (n_samples,) or (n_samples, n_responses)
            The response: curves, a vector, or a matrix with one column per response.
        groups : array-like of shape (n_samples,), default=None
            Rows with equal labels are held out together in tuning. None detects replicates.
        sample_weight : array-like of shape (n_samples,), default=None
            Case weights, which multiply each curve's kernel weight and its loss.

        Returns
        -------
        KNNRegressor
            The fitted estimator.
        """
        self._check_response(y)
        self._shape: tuple[int, ...] | None = None
        if isinstance(y, pd.Series) and is_functional(y.array):
            y = y.array
        if not is_functional(y):
            y = values = check_array(y, ensure_2d=False, dtype=float, input_name="y")
            self._shape = values.shape[1:]
            if values.ndim == 2:  # Non-numeric labels mark separate responses, not a curve.
                y = MatrixColumn(values, tuple(f"y[{j}:{j + 1}]" for j in range(values.shape[1])))
        self.fit_ = RegressionFit(*self._fit_model(X, y, groups, sample_weight))
        self.k_ = self.fit_.k_opt
        return self

    def predict(self, X: CurvesOrArray) -> CurvesOrNDArray:
        """Predict the response.

        Parameters
        ----------
        X : FDataGrid or array-like of shape (n_queries, n_points)
            The query curves or features.

        Returns
        -------
        FDataGrid or ndarray of shape (n_queries,) or (n_queries, n_responses)
            The predictions, in the form of the training response.
        """
        data = self._validate_input(X, reset=False)
        estimates = self.fit_.predict(data)
        return estimates if self._shape is None else np.array(estimates).reshape(-1, *self._shape)

    def score(
        self, X: CurvesOrArray, y: CurvesOrArray, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R² of the predictions for `X`.

        Parameters
        ----------
        X : FDataGrid or array-like of shape (n_queries, n_points)
            The test curves or features.
        y : FDataGrid or array-like of shape (n_queries,) or (n_queries, n_responses)
            The observed response.
        sample_weight : array-like of shape (n_queries,), default=None
            The weight of each test row.

        Returns
        -------
        float
            The coefficient of determination, pooled over the grid if the response is a curve.
        """
        if not is_functional(y):
            return float(super().score(X, y, sample_weight))
        from sklearn.metrics import r2_score

        curve_sets: tuple[Any, Any] = (y, self.predict(X))
        matrices = [curves.data_matrix.reshape(len(curves), -1) for curves in curve_sets]
        return float(
            r2_score(*matrices, sample_weight=sample_weight, multioutput="variance_weighted")
        )


@inherit_parameter_docs(KNNRegressor, classif_knn)
class KNNClassifier(ClassifierMixin, _BaseKNNEstimator):  # type: ignore[misc]
    """Nearest-neighbour classification of arrays or scikit-fda curves, for scikit-learn.

    Parameters
    ----------
    term : str, default="x"
        The distance term, on curves named `x`, such as `"deriv(x, 2)"`. The rows of an array are
        curves on the grid 1, 2, ..., P, or on the grid in a DataFrame's column labels. Use
        `"euclid(x)"` for ordinary features.

    Attributes
    ----------
    fit_ : ClassificationFit
        The fitted model, with its summary and plots.
    k_ : int
        The selected number of neighbours.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.

    See Also
    --------
    classif_knn : The same model with a formula interface.
    KNNRegressor : The estimator for numeric and curve responses.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> model = fk.KNNClassifier("deriv(x, 2)").fit(meat.absorp.array, meat.fat > 20)
    >>> model.predict(meat.absorp.array[:3])
    array([ True,  True, False])
    """

    _default_spec = ClassifKnnSpec()

    def __init__(
        self,
        term: str = "x",
        *,
        k: IntCandidates = None,
        kernel: KernelOption = "epanechnikov",
        window: WindowOption = "midpoint",
        rank_weights: RankWeightsOption = None,
        mutual: bool = False,
        cv: CVOption = "loo",
        n_jobs: int | None = None,
        local: LocalOption = False,
        degree: DegreeOption = None,
        ridge: FloatCandidates = None,
        covariance: CovarianceOption = None,
        average: bool = True,
        loss: LossOption = "brier",
        class_weight: ClassWeightOption = None,
        random_state: Seed = 0,
    ) -> None:
        self._store_parameters(locals())

    def fit(
        self,
        X: CurvesOrArray,
        y: ArrayLike,
        groups: Iterable[Hashable] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Tune and fit the model.

        Parameters
        ----------
        X : FDataGrid or array-like of shape (n_samples, n_points)
            The training curves or features.
        y : array-like of shape (n_samples,)
            The class labels.
        groups : array-like of shape (n_samples,), default=None
            Rows with equal labels are held out together in tuning. None detects replicates.
        sample_weight : array-like of shape (n_samples,), default=None
            Case weights, which multiply each curve's kernel weight and its loss.

        Returns
        -------
        KNNClassifier
            The fitted estimator.
        """
        self._check_response(y)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self.fit_ = ClassificationFit(*self._fit_model(X, y, groups, sample_weight))
        self.k_, self.classes_ = self.fit_.k_opt, np.unique(y)
        return self

    def predict(self, X: CurvesOrArray) -> AnyArray:
        """Predict the class labels.

        Parameters
        ----------
        X : FDataGrid or array-like of shape (n_queries, n_points)
            The query curves or features.

        Returns
        -------
        ndarray of shape (n_queries,)
            The predicted labels.
        """
        data = self._validate_input(X, reset=False)
        return np.array(self.fit_.predict(data), dtype=self.classes_.dtype)

    def predict_proba(self, X: CurvesOrArray) -> AnyArray:
        """Predict the class probabilities.

        Parameters
        ----------
        X : FDataGrid or array-like of shape (n_queries, n_points)
            The query curves or features.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            The probabilities, with columns in the order of `classes_`.
        """
        data = self._validate_input(X, reset=False)
        probabilities = self.fit_.predict(data, type="prob")
        # The fit lacks a class whose rows all have weight 0.
        return np.array(probabilities.reindex(columns=self.classes_, fill_value=0.0))
