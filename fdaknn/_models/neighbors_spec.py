"""The specs of `fregre_knn`, `fregre_np` and their classifiers: options, and dispatch by family."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fdaknn._models.auto.constants import AUTO
from fdaknn._models.auto.ensemble import restore_ensemble
from fdaknn._models.auto.members import build_member_tuners, resolve_degree
from fdaknn._models.auto.tuning import fit_ensemble
from fdaknn._models.base.calibration import CalibratedLearner, build_score_problem
from fdaknn._models.base.learner import Estimates, Learner
from fdaknn._models.base.spec import ClassifierSpec, ModelSpec
from fdaknn._models.knn.tuning import NeighborsTuner
from fdaknn._models.kriging.tuning import KrigingTuner
from fdaknn._models.partial_linear.debiased import fit_debiased, restore_debiased
from fdaknn._models.partial_linear.speckman import check_speckman, fit_speckman, restore_speckman
from fdaknn._training.problem import Problem
from fdaknn._utils.validation import check_choice
from fdaknn._weights.local_fits import LOCAL_FITS
from fdaknn._weights.options import BandwidthOptions, WeightingOptions
from fdaknn.exceptions import InputError


@dataclass(frozen=True, kw_only=True)
class NeighborsSpec(ModelSpec, WeightingOptions):
    """The options of the models that weight neighbours, which `fregre_knn` documents.

    The options and the problem select a family, which does the checking, tuning and restoring.
    """

    local: bool | int | Iterable[int] = False
    degree: int | str | None = None
    ridge: float | Iterable[float] | None = None
    covariance: str | Iterable[str] | None = None
    average: bool = True
    linear: str = "debiased"

    def _build_neighbors_tuner(self, problem: Problem) -> NeighborsTuner:
        """Return the tuner of the knn family, with the default degree resolved for `problem`."""
        degree = resolve_degree(self.degree, problem)
        return NeighborsTuner(self, self.cv, degree, self.ridge, self.local)

    def _build_kriging_tuner(self) -> KrigingTuner:
        """Return the tuner of the kriging family."""
        return KrigingTuner(self, self.cv, self.covariance, self.ridge)

    def check_options(self, problem: Problem) -> None:
        self.check_weighting_options()
        super().check_options(problem)
        knn_tuner = self._build_neighbors_tuner(problem)
        check_choice("degree", knn_tuner.degree, (*LOCAL_FITS, "kriging", "cv"))
        check_choice("average", self.average, (True, False))
        if self.degree == "kriging":
            self._build_kriging_tuner().check_options(problem, self.nondefault_options)
        elif self.covariance is not None:
            raise InputError("covariance belongs to kriging; it needs degree='kriging'.")
        else:
            knn_tuner.check_candidates(problem)
        check_choice("linear", self.linear, ("debiased", "speckman"))
        if problem.z.size and self.linear == "speckman":
            check_speckman(problem, knn_tuner)
        if self.degree != "kriging":
            knn_tuner.check_selection(problem)

    def requires_nested_cv(self, problem: Problem) -> bool:
        return self.degree == "cv" or super().requires_nested_cv(problem)

    def predict_nested(self, problem: Problem) -> Estimates:
        if problem.is_automatic and len(problem) > AUTO.max_rows_for_ten_folds:
            return self.predict_outer_folds(problem, AUTO.large_sample_outer_folds)
        return super().predict_nested(problem)

    def fit(self, problem: Problem) -> Learner:
        if problem.z.size and self.linear == "speckman":
            return fit_speckman(problem, self._build_neighbors_tuner(problem))
        if problem.z.size:
            return fit_debiased(problem, self)
        if problem.response.has_dispersion or not (self.degree or problem.is_automatic):
            return self._fit_smoother(problem)
        inner = self._fit_smoother(self._build_uncalibrated_problem(problem))
        return CalibratedLearner(problem, inner)

    def _fit_smoother(self, problem: Problem) -> Learner:
        """Tune the ensemble, kriging or knn learner of a `problem` without linear terms."""
        knn_tuner = self._build_neighbors_tuner(problem)
        kriging_tuner = self._build_kriging_tuner()
        if problem.is_automatic:
            tuners = build_member_tuners(problem, knn_tuner, kriging_tuner, self.nondefault_options)
            return fit_ensemble(problem, tuners, self.average)
        return (kriging_tuner if self.degree == "kriging" else knn_tuner).fit(problem)

    def _build_uncalibrated_problem(self, problem: Problem) -> Problem:
        """Return the problem of the learner inside the `CalibratedLearner` of `problem`."""
        if problem.is_automatic or self.degree == "kriging":
            return build_score_problem(problem)
        return problem

    def restore_learner(self, problem: Problem, state: Mapping[str, Any]) -> Learner:
        match state["family"]:
            case "knn" if problem.z.size:  # Speckman's estimator stores only its smoother.
                return restore_speckman(problem, self._build_neighbors_tuner(problem), state)
            case "knn":
                return self._build_neighbors_tuner(problem).restore_learner(problem, state)
            case "kriging":
                return self._build_kriging_tuner().restore_learner(problem, state)
            case "ensemble":
                return restore_ensemble(problem, state, self.restore_learner)
            case "debiased_linear":
                return restore_debiased(problem, self, state)
            case "calibrated":
                inner_problem = self._build_uncalibrated_problem(problem)
                inner = self.restore_learner(inner_problem, state["learner"])
                return CalibratedLearner(problem, inner, state["coefficients"])
        raise InputError(f"{self.function} cannot restore a learner of family {state['family']!r}.")


@dataclass(frozen=True, kw_only=True)
class FregreKnnSpec(NeighborsSpec):
    """The options of `fregre_knn`."""

    function, title = "fregre_knn", "nearest neighbours"


@dataclass(frozen=True, kw_only=True)
class ClassifKnnSpec(ClassifierSpec, NeighborsSpec):
    """The options of `classif_knn`."""

    function, title = "classif_knn", "nearest neighbours"
    linear_terms_error = (
        "have no meaning in a vote among neighbours. Use classif_gkam, which takes the same "
        "formula and gives odds ratios, or put columns in the distance instead, as in "
        "euclid(age, sex == 'F')."
    )


@dataclass(frozen=True, kw_only=True)
class FregreNpSpec(BandwidthOptions, NeighborsSpec):
    """The options of `fregre_np`."""

    function, title = "fregre_np", "kernel smoothing"


@dataclass(frozen=True, kw_only=True)
class ClassifNpSpec(ClassifierSpec, FregreNpSpec):
    """The options of `classif_np`."""

    function = "classif_np"
    linear_terms_error = ClassifKnnSpec.linear_terms_error
