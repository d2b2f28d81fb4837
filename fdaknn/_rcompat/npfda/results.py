"""Construction of npfda's results from native fits."""

from collections.abc import Sequence

import numpy as np

from fdaknn._rcompat import engine
from fdaknn._rcompat.fields import LazyField, Result, build_attribute_fields
from fdaknn._rcompat.inputs import to_positional_array
from fdaknn._results.classification import ClassificationFit
from fdaknn._results.regression import RegressionFit
from fdaknn._utils.arrays import FloatArray


def _compute_estimate_mse(fit: RegressionFit, estimates: FloatArray) -> float:
    """Return the mean squared error of `estimates` of the training responses, over all columns."""
    observed = engine.get_observed_response(fit)
    return float(np.mean((estimates.reshape(observed.shape) - observed) ** 2))


def _compute_misclassification_rate(fit: ClassificationFit, estimates: FloatArray) -> float:
    """Return the proportion of the labels `estimates` that differ from the training labels."""
    observed = to_positional_array(fit.classes[engine.get_observed_response(fit).argmax(axis=1)])
    return float(np.mean(estimates != observed))


def _squeeze_single_column(values: FloatArray) -> FloatArray:
    """Return `values` as a vector if it is a matrix of one column, and otherwise unchanged."""
    return values[:, 0] if values.shape[1:] == (1,) else values


def _build_npfda_regression_fields(
    fit: RegressionFit, estimated: LazyField, predicted: FloatArray
) -> dict[str, object]:
    """Return the fields that all of npfda's regression results have."""
    mse = LazyField(_compute_estimate_mse, fit, estimated)
    return {"Estimated.values": estimated, "Predicted.values": predicted, "Mse": mse, "fit": fit}


def build_bandwidth_result(fit: RegressionFit, predicted: FloatArray, hseq: FloatArray) -> Result:
    """Return the result of a regression with one bandwidth, selected among `hseq`."""
    fields = _build_npfda_regression_fields(
        fit, LazyField(to_positional_array, LazyField(getattr, fit, "loo_values")), predicted
    )
    fields |= {"hopt": fit.h_opt, "hseq": hseq}
    return Result("Kernel regression", fields, ["hopt", "Mse"])


def build_design_points_result(
    fit: RegressionFit, predicted: FloatArray, grid: FloatArray
) -> Result:
    """Return the result of `mpdp`: a regression on selected points of `grid`."""
    fields = _build_npfda_regression_fields(
        fit, LazyField(to_positional_array, LazyField(getattr, fit, "loo_values")), predicted
    )
    fields |= {"points": fit.points, "positions": np.searchsorted(grid, np.array(fit.points)) + 1}
    fields["honest.Mse"] = LazyField(engine.compute_out_of_sample_error, fit)
    return Result("Most predictive design points", fields, ["points", "honest.Mse"])


def build_global_k_result(
    fit: RegressionFit, predicted: FloatArray, counts: Sequence[int]
) -> Result:
    """Return the result of a regression with one k for all curves.

    `counts` has one element: the k of the leave-one-out estimates, which may differ from the fit's.
    """
    loo_fields = build_attribute_fields(
        LazyField(engine.select_local_k, fit, counts), {"values": "estimates", "h": "bandwidths"}
    )
    fields = _build_npfda_regression_fields(fit, loo_fields["values"], predicted)
    fields |= {"knearest.opt": fit.k_opt, "Bandwidths": loo_fields["h"]}
    if predicted.ndim > 1:
        fields["Cv"] = fields["Mse"]
    error_name = "Cv" if "Cv" in fields else "Mse"
    return Result("Nearest-neighbour regression", fields, ["knearest.opt", error_name])


def build_local_k_result(fit: engine.Fit, predicted: FloatArray, counts: Sequence[int]) -> Result:
    """Return the result of a regression or classifier with a k from `counts` for each curve.

    `fit` comes from `engine.enable_local_k`.
    """
    is_classification = isinstance(fit, ClassificationFit)
    suffix, error_name = ("classnumber", "Misclas") if is_classification else ("values", "Mse")
    loo_fields = build_attribute_fields(
        LazyField(engine.select_local_k, fit, counts),
        {f"Estimated.{suffix}": "estimates", "knearest.opt": "k", "Bandwidths": "bandwidths"},
    )
    fields = loo_fields | {
        f"Predicted.{suffix}": predicted,
        error_name: LazyField(
            _compute_misclassification_rate if is_classification else _compute_estimate_mse,
            fit,
            loo_fields[f"Estimated.{suffix}"],
        ),
        f"honest.{error_name}": LazyField(engine.compute_out_of_sample_error, fit),
        "fit": fit,
    }
    headline = {
        error_name: "(a training error: each curve's response picked its own k)",
        f"honest.{error_name}": "(each k picked without that response)",
    }
    return Result("Nearest neighbours, with a k for each curve", fields, headline)


def build_conditional_result(
    fit: RegressionFit, predicted: FloatArray, alpha: FloatArray | None
) -> Result:
    """Return the result for conditional quantiles at the levels `alpha`, or the mode if None."""
    held_out = LazyField(engine.compute_held_out_quantiles, fit, alpha)
    point_estimates = (
        held_out if alpha is None else LazyField(engine.compute_held_out_quantiles, fit, 0.5)
    )
    fields = _build_npfda_regression_fields(
        fit, LazyField(_squeeze_single_column, held_out), _squeeze_single_column(predicted)
    )
    fields |= {
        "Mse": LazyField(_compute_estimate_mse, fit, point_estimates),
        "knearest.opt": fit.k_opt,
        "alpha": alpha,
    }
    title = "Conditional mode" if alpha is None else "Conditional quantiles"
    return Result(title, fields, ["knearest.opt", "Mse"])
