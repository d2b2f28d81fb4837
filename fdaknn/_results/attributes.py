"""The state of a fit, and the attributes that need no new data."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Concatenate, Self, cast

import pandas as pd
from skfda import FDataGrid

from fdaknn._fitting.state import get_fit_state, restore_fit
from fdaknn._formula.design import Design
from fdaknn._inference.intervals import Inference
from fdaknn._models.base.learner import Estimates, Learner, compute_mean_loss
from fdaknn._models.base.spec import ModelSpec
from fdaknn._persistence.records import State, Storable
from fdaknn._results.containers import LabeledEstimates, label_estimates
from fdaknn._results.prediction import get_numeric_setting
from fdaknn._results.summary import get_validation_name
from fdaknn._results.supervised_terms import get_fitted_directions, get_selected_points
from fdaknn._results.tables import build_candidate_table, build_member_table, build_ranking_table
from fdaknn._semimetrics.metric_spec import format_metric_spec
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.parallel import limit_threads

# The attributes that are None for a model that lacks them, and are then omitted from `dir`.
_OPTIONAL_ATTRIBUTES = (
    "k_opt", "h_opt", "degree_opt", "ridge_opt", "m_opt", "directions", "points",
)  # fmt: skip


def apply_thread_limit[F: FitAttributes, **P, R](
    method: Callable[Concatenate[F, P], R],
) -> Callable[Concatenate[F, P], R]:
    """Decorate a `method` of a fit so that it uses at most the fit's `n_jobs` threads."""

    @wraps(method)
    def wrapper(fit: F, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with limit_threads(fit.spec.n_jobs):
            return method(fit, *args, **kwargs)

    return cast(Callable[Concatenate[F, P], R], wrapper)


class FitAttributes(Storable):
    """The base of all fits: the selected hyperparameters, tuning tables and fitted values.

    `design`, `spec`, `learner` and `inference` are internal, and may change in any release.
    """

    def __init__(self, design: Design, spec: ModelSpec, learner: Learner) -> None:
        self.design, self.spec, self.learner = design, spec, learner
        self._problem, self._response = learner.problem, learner.problem.response

    def _to_state(self) -> State:
        state = get_fit_state(self.design, self.spec, self.learner)
        nested = self.inference.cached_nested_estimates
        return state | {"nested_estimates": None if nested is None else tuple(nested)}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        fit = cls(*restore_fit(state))
        if (nested := state["nested_estimates"]) is not None:
            fit.inference.cached_nested_estimates = Estimates(*nested)
        return fit

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        # A fit is immutable, so a copy shares its state, which may hold unpicklable lambdas.
        return self.__copy__()

    def __dir__(self) -> list[str]:
        """List the attributes for completion, without those that this model lacks."""
        absent = {name for name in _OPTIONAL_ATTRIBUTES if getattr(self, name) is None}
        if absent >= {"k_opt", "h_opt"}:
            absent.add("k_local")
        return [name for name in super().__dir__() if name not in absent]

    def __repr__(self) -> str:
        settings = [f"{name} = {size:.4g}" for name in "kh" if (size := self._get_setting(name))]
        if self.degree_opt is not None:
            settings.append(f"degree {self.degree_opt}")
        details = ", ".join([f"n = {self.nobs}", *settings, f"cv_error = {self.cv_error:.4g}"])
        return f"<{self.spec.function}: {self.formula_opt}; {details}>"

    @property
    def formula(self) -> str:
        """The formula as it was passed to the fitting function."""
        return self.formula_opt if self.spec.terms else self.design.formula

    @property
    def formula_opt(self) -> str:
        """The formula with each cross-validated argument set to its selected value."""
        distance_terms = format_metric_spec(self.learner.metric_spec)
        return self.design.parsed_formula.format_expanded(distance_terms)

    @property
    def nobs(self) -> int:
        """The number of training rows that were used."""
        return len(self._problem)

    def _get_setting(self, name: str) -> float | None:
        """Return the numeric hyperparameter `name`, or None if the model lacks it."""
        return get_numeric_setting(self.learner, name)

    @property
    def k_opt(self) -> int | None:
        """The selected number of neighbours (with `local=True`, the best global one), or None."""
        return cast(int | None, self._get_setting("k"))

    @property
    def h_opt(self) -> float | None:
        """The selected bandwidth of `fregre_np` and `classif_np`; None for other models."""
        return self._get_setting("h")

    @property
    def degree_opt(self) -> float | str | None:
        """The selected estimator: 0 (local mean), 1 (local linear), "kriging", or None."""
        return self.learner.hyperparameters.get("degree")

    @property
    def ridge_opt(self) -> float | None:
        """The selected ridge penalty at degree 1, or the kriging nugget; otherwise None."""
        return self._get_setting("ridge")

    @property
    def m_opt(self) -> int | None:
        """With `local=True`, the number of neighbours whose errors select each k (n: one k)."""
        return cast(int | None, self._get_setting("m"))

    @property
    def directions(self) -> FDataGrid | dict[str, FDataGrid] | None:
        """The directions θ of an `index` term (∫θ² = 1); a dict for several terms, or None."""
        return get_fitted_directions(self.learner)

    @property
    def points(self) -> FloatArray | dict[str, FloatArray] | None:
        """The grid points that a `points` term selected; a dict for several terms, or None."""
        return get_selected_points(self.learner)

    @property
    @apply_thread_limit
    def k_local(self) -> pd.Series:
        """The k (or h) that is used at each training curve."""
        name, dtype = ("k", int) if self.k_opt else ("h", float)
        sizes = self.learner.get_neighborhood_sizes().astype(dtype)
        return pd.Series(sizes, self._row_labels, name=name)

    @property
    @apply_thread_limit
    def cv(self) -> pd.DataFrame:
        """The cross-validation criterion, in the column `error`, of every candidate evaluated."""
        return build_candidate_table(self.learner)

    @property
    def ranking(self) -> pd.DataFrame:
        """The best candidate of each semi-metric and degree, best first."""
        return build_ranking_table(self.learner)

    @property
    @apply_thread_limit
    def members(self) -> pd.DataFrame:
        """The averaged models, with their `formula`, `options`, weight (`share`) and `error`."""
        return build_member_table(self.learner, self.design.parsed_formula.format_expanded)

    @property
    @apply_thread_limit
    def cv_error(self) -> float:
        """The minimised criterion. It is optimistic after a wide search; see `nested_error`."""
        return self.learner.cv_error

    @cached_property
    def inference(self) -> Inference:
        """The internal cache of what intervals and out-of-sample errors need.

        :meta private:
        """
        return Inference(self.learner, self.spec)

    @property
    @apply_thread_limit
    def _nested_estimates(self) -> Estimates:
        """The training rows' estimates from nested cross-validation."""
        return self.inference.nested_estimates

    @property
    @apply_thread_limit
    def _out_of_sample_estimates(self) -> Estimates:
        """The nested estimates if model selection biases the held-out ones; else the held-out."""
        return self.inference.out_of_sample_estimates

    @property
    def _validation_name(self) -> str:
        """The label of the out-of-sample estimates, such as "nested" or "leave-one-out"."""
        return get_validation_name(self.learner, self.inference)

    @property
    def nested_error(self) -> float:
        """The nested cross-validation error, with tuning repeated in each fold; computed lazily."""
        return compute_mean_loss(self._response, self._nested_estimates)

    @property
    @apply_thread_limit
    def df(self) -> float:
        """The degrees of freedom: the trace of the hat matrix."""
        return self.learner.degrees_of_freedom

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom, `nobs - df`."""
        return self.nobs - self.df

    @property
    def _row_labels(self) -> pd.Index:
        """The index labels of the training rows that were used."""
        return self.design.rows.labels

    @property
    @apply_thread_limit
    def _held_out_estimates(self) -> Estimates:
        """The training rows' estimates, each made without its own row or group."""
        return self.learner.held_out

    def _label_training_values(self, values: FloatArray) -> LabeledEstimates:
        """Return the training rows' `values[row, column]` in the container of the response."""
        return label_estimates(self._response, values, self._row_labels)

    @property
    @apply_thread_limit
    def fitted_values(self) -> LabeledEstimates:
        """The in-sample estimates: each training curve counts among its own neighbours."""
        return self._label_training_values(self.learner.fitted + self._response.offset)

    @property
    @apply_thread_limit
    def residuals(self) -> LabeledEstimates:
        """The in-sample residuals: the response minus `fitted_values`."""
        return self._label_training_values(self._problem.y - self.learner.fitted)

    @property
    def loo_values(self) -> LabeledEstimates:
        """The leave-one-out estimates: each is made without its own row or group."""
        return self._label_training_values(self._held_out_estimates.values + self._response.offset)
