"""The models of the calibration study, and what it measures on each.

A new model is one row of `MODELS`. A measure returns values by name; `TARGETS` gives the range
that the mean of a value must lie in, and the other values report power and width.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from calibration_samples import COVARIATE_SLOPES, SIGNAL_SLOPES, CurveSet, Sample, draw_sample

import fdaknn as fk

type Values = dict[str, float]


@dataclass(frozen=True)
class Model:
    """A call of `fregre_<kind>` or `classif_<kind>`, with `term` for the curves x.

    `has_covariates` says whether the formula also has the linear terms z and u. `cost` divides
    the number of repeats.
    """

    kind: str
    term: str
    has_covariates: bool = False
    options: dict[str, object] = field(default_factory=dict)
    cost: int = 1

    @property
    def is_generalized(self) -> bool:
        """Whether the model has a family, and takes an offset."""
        return self.kind in ("glm", "gkam")

    def supports(self, response: str, condition: str) -> bool:
        """Return whether the model accepts `response` under `condition`."""
        if condition == "offset":
            return self.is_generalized and response != "three classes"
        if condition == "gaps" and not self.term:
            return False
        return self.is_generalized or not (self.has_covariates and "classes" in response)

    def fit(self, sample: Sample, response: str, added_term: str = "") -> fk.RegressionFit:
        """Return the fit to the training rows of `sample`, with `added_term` in its formula."""
        function = getattr(fk, f"{'classif' if 'classes' in response else 'fregre'}_{self.kind}")
        terms = filter(None, [self.term, "z + u" * self.has_covariates, added_term])
        family = {"family": "poisson"} if response == "counts" and self.is_generalized else {}
        formula = f"y ~ {' + '.join(terms)}{sample.offset_term}"
        return function(formula, sample.train, n_jobs=1, **self.options, **sample.options, **family)


MODELS = {
    "neighbours": Model("knn", "deriv(x)"),
    "local linear": Model("knn", "deriv(x)", options={"degree": 1}),
    "kernel": Model("np", "deriv(x)"),
    "kriging": Model("knn", "deriv(x)", options={"degree": "kriging"}),
    "auto": Model("knn", "auto(x)", cost=8),
    "partial linear": Model("knn", "deriv(x)", has_covariates=True),
    "linear": Model("glm", "x", has_covariates=True),
    "linear, pls": Model("glm", "pls(x)", has_covariates=True, cost=2),
    "additive": Model("gkam", "x", has_covariates=True),
    "covariates alone": Model("glm", "", has_covariates=True),
}


@dataclass(frozen=True)
class Case:
    """One repeat, `seed`, of a `model` for a `response` under a `condition`."""

    model: Model
    response: str
    condition: str
    curve_set: CurveSet
    seed: int

    def draw(self, added_effect: str = "", is_bent: bool = False) -> Sample:
        """Draw a sample in which the model's variables, but for z, and `added_effect` matter."""
        effects = ("x" * bool(self.model.term), "u" * self.model.has_covariates, added_effect)
        return draw_sample(
            self.curve_set, self.response, self.condition, self.seed, effects, is_bent
        )


def compute_coverage(truth: np.ndarray, bounds: pd.DataFrame) -> float:
    """Return the share of `truth` within the columns `lwr` and `upr` of `bounds`."""
    return float(np.mean((np.asarray(bounds.lwr) <= truth) & (truth <= np.asarray(bounds.upr))))


def compute_width(bounds: pd.DataFrame) -> float:
    """Return the median width of `bounds`."""
    return float(np.median(np.asarray(bounds.upr) - np.asarray(bounds.lwr)))


def measure_intervals(case: Case, is_bent: bool = False) -> Values:
    """Measure each kind of 95% interval or set at new rows, and the 5% test of novelty."""
    if is_bent and case.model.kind == "glm":
        return {}
    sample = case.draw(is_bent=is_bent)
    fit, test = case.model.fit(sample, case.response), sample.test
    confidence = fit.predict(test, "confidence", rng=case.seed)
    values = {
        "confidence": compute_coverage(sample.means, confidence),
        "confidence width": compute_width(confidence),
        "novelty": float(np.mean(fit.novelty(test) < 0.05)),
    }
    prediction = fit.predict(test, "prediction")
    if "classes" in case.response:
        is_covered = [label in labels for label, labels in zip(test.y, prediction.set, strict=True)]
        values["prediction"] = float(np.mean(is_covered))
        values["prediction width"] = float(prediction.set.map(len).mean())
    else:
        values["prediction"] = compute_coverage(test.y.to_numpy(), prediction)
        values["prediction width"] = compute_width(prediction)
        quantiles = fit.quantile(test, [0.025, 0.975]).set_axis(["lwr", "upr"], axis=1)
        values["quantiles"] = compute_coverage(test.y.to_numpy(), quantiles)
        values["quantiles width"] = compute_width(quantiles)
    if case.model.is_generalized and case.model.term:
        values |= measure_effects(case, sample, fit)
    return values


def measure_bands(case: Case) -> Values:
    """Measure `method="normal"`, and intervals that are simultaneous over batches of three rows."""
    sample = case.draw()
    fit, test = case.model.fit(sample, case.response), sample.test
    normal = fit.predict(test, "confidence", method="normal", rng=case.seed)
    values = {"normal": compute_coverage(sample.means, normal)}
    truths = {"confidence": sample.means}
    if "classes" not in case.response:
        truths["prediction"] = test.y.to_numpy()
    for kind, truth in truths.items():
        is_covered = []
        for rows in np.arange(18).reshape(-1, 3):
            band = fit.predict(test.iloc[rows], kind, simultaneous="rows", rng=case.seed)
            is_covered.append(compute_coverage(truth[rows], band) == 1)
        values[f"joint {kind}"] = float(np.mean(is_covered))
    return values


def measure_effects(case: Case, sample: Sample, fit: fk.AdditiveRegressionFit) -> Values:
    """Measure the bands of the curves' effect and of β(t); of three classes, for the second."""
    effects = fit.effects(sample.test, "confidence")
    bounds = pd.DataFrame({end: effects[end].iloc[:, 0] for end in ("lwr", "upr")})
    values = {
        "effect": compute_coverage(sample.signal_effects, bounds),
        "effect width": compute_width(bounds),
    }
    if case.model.kind == "glm":
        expected = SIGNAL_SLOPES[case.response] * case.curve_set.signal_weights
        expected[[0, -1]] *= 2  # The trapezoid rule gives the ends half a weight.
        band = fit.beta().iloc[: len(expected)]
        values["β(t)"] = compute_coverage(expected, band)
        values["β(t) power"] = 1 - compute_coverage(0 * expected, band)
    return values


def measure_linear_terms(case: Case, is_bent: bool = False) -> Values:
    """Test the null covariate z, and the covariate u; of three classes, for the last."""
    model = case.model
    is_misspecified = (is_bent and model.kind == "glm") or (
        case.response == "counts" and not model.is_generalized
    )
    if is_misspecified or not model.has_covariates:
        return {}
    table = model.fit(case.draw(is_bent=is_bent), case.response).tidy()
    z, u = (table[table.term == name].iloc[-1] for name in "zu")
    expected = COVARIATE_SLOPES[case.response] * (2 if case.response == "three classes" else 1)
    return {
        "test": float(z.p_value < 0.05),
        "coefficient": float(u.conf_low <= expected <= u.conf_high),
        "test power": float(u.p_value < 0.05),
    }


def measure_anova(case: Case) -> Values:
    """Test the curves w, without and with an effect.

    The test depends on a model's variables and family only, so one model of each sort is run.
    """
    if case.model.options or case.model.cost > 1 or case.model.kind == "np":
        return {}
    values = {}
    for name, added_effect in {"anova": "", "anova power": "w"}.items():
        sample = case.draw(added_effect)
        fits = [case.model.fit(sample, case.response, term) for term in ("", "pca(w, 1)")]
        values[name] = float(fk.anova(*fits, n_jobs=1).p_value.iloc[1] < 0.05)
    return values


def measure_noise(case: Case) -> Values:
    """Measure the summary's scores on a response that is pure noise, less their chance values."""
    if case.condition == "offset":  # The offset is a signal.
        return {}
    sample = draw_sample(case.curve_set, case.response, case.condition, case.seed, ())
    fit = case.model.fit(sample, case.response)
    if "classes" in case.response:
        chance = 1 / len(fit.classes)
        values = {"AUC": fit.auc - 0.5, "accuracy": fit.balanced_accuracy - chance}
    else:
        facts = fit.summary().facts
        values = {"R²": float(next(facts[name] for name in facts if name.startswith("R²")))}
        errors = sample.test.y - fit.predict(sample.test)
        values["test R²"] = 1 - np.mean(errors**2) / sample.test.y.var()
    if case.model.kind == "glm" and case.model.term:
        band = fit.beta()
        values["β(t) on noise"] = 1 - compute_coverage(np.zeros(len(band)), band)
    return values


# Each measure, with its default number of repeats for each model, response and condition.
MEASURES: dict[str, tuple[Callable[[Case], Values], int]] = {
    "intervals": (measure_intervals, 8),
    "terms": (measure_linear_terms, 40),
    "bent intervals": (partial(measure_intervals, is_bent=True), 4),
    "bent terms": (partial(measure_linear_terms, is_bent=True), 32),
    "anova": (measure_anova, 6),
    "noise": (measure_noise, 8),
    "bands": (measure_bands, 4),
}
TARGETS = {
    **dict.fromkeys(
        ["prediction", "confidence", "quantiles", "effect", "β(t)", "coefficient"], (0.91, 1.0)
    ),
    **dict.fromkeys(["normal", "joint confidence", "joint prediction"], (0.91, 1.0)),
    **dict.fromkeys(["test", "anova", "novelty", "β(t) on noise"], (0.0, 0.09)),
    **dict.fromkeys(["R²", "AUC", "accuracy"], (-0.05, 0.05)),
}
