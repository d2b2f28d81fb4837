"""Between refits, a backtest extends the training rows and adapts its intervals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from electricity_data import LOAD
from numeric_helpers import EUCLIDEAN_TERM, assert_close, ignore_far_curve_warnings, to_array

import fdaknn as fk
from fdaknn._curves.predictors import Predictors
from fdaknn._models.kriging.covariances import compute_covariances

pytestmark = ignore_far_curve_warnings


@pytest.mark.parametrize(
    ("window_options", "step"),
    [({"period": 6}, None), ({"period": 6}, 8), ({"window": 5, "horizon": [2, 7]}, 3)],
    ids=str,
)
def test_backtest_between_refits_uses_all_past_values(window_options, step):
    model = fk.forecast_knn(
        LOAD.to_numpy()[:200], **window_options, term=EUCLIDEAN_TERM, k=4, center=True
    )
    actual, expected = (model.backtest(150, step, refit=refit).forecasts for refit in (50, 1))
    pd.testing.assert_frame_equal(actual, expected)


def test_ensemble_between_refits_averages_members_on_all_past_values():
    values, options = LOAD.to_numpy()[:168], {"term": "auto(x)", "center": False}
    learner = fk.forecast_knn(values[:150], 6, **options).fit.learner
    curves = values.reshape(-1, 6)
    forecasts = fk.forecast_knn(values, 6, **options).backtest(150, refit=9).forecasts
    new_predictors = Predictors(
        (replace(learner.problem.inputs[0], values=curves[24:27, :, None], ids=None),),
        np.empty((3, 0)),
    )
    offset = learner.problem.response.offset
    extended_problem = learner.problem.append_rows(
        new_predictors.take_predictors(slice(2)), curves[25:27] - offset
    )
    query = new_predictors.take_predictors(slice(2, 3))
    contributions = [
        ensemble_weight
        * member.refit_with_fixed_hyperparameters(extended_problem).predict(query).values
        for member, ensemble_weight in learner.members
    ]
    assert len(contributions) > 1
    assert_close(forecasts.knn[-6:], sum(contributions)[0] + offset, 1e-6)


def test_kriging_between_refits_solves_system_of_all_past_values():
    values = LOAD.to_numpy()[:360]
    options = {"period": 6, "term": EUCLIDEAN_TERM, "degree": "kriging", "center": False}
    learner = fk.forecast_knn(values[:240], **options).fit.learner
    curves = values.reshape(-1, 6)
    squared_distances = ((curves[:, None] - curves) ** 2).sum(axis=2)
    median_square = np.median(squared_distances[np.triu_indices(39, 1)])
    covariances = compute_covariances(
        learner.hyperparameters["covariance"], squared_distances / median_square
    )
    forecasts = fk.forecast_knn(values, **options).backtest(240, refit=99).forecasts
    for row_count, forecast in enumerate(forecasts.knn.to_numpy().reshape(-1, 6), 39):
        system = np.pad(
            covariances[:row_count, :row_count]
            + learner.hyperparameters["ridge"] * np.eye(row_count),
            (0, 1),
            constant_values=1,
        )
        system[row_count, row_count] = 0
        weights = np.linalg.solve(system, np.append(covariances[row_count, :row_count], 1))[
            :row_count
        ]
        assert_close(forecast, weights @ curves[1 : row_count + 1], 1e-6)


@pytest.mark.parametrize("noise_factor", [1, 4, 1 / 4])
@pytest.mark.parametrize("simultaneous", [False, True])
def test_backtest_intervals_adapt_to_noise_scale(noise_factor, simultaneous):
    noise = np.random.default_rng(2).standard_normal((560, 6))
    noise[200:] *= noise_factor
    model = fk.forecast_knn((noise + 5 * np.arange(6)).ravel(), 6, k=40, center=True)
    options = {"interval": "prediction", "level": 0.9, "simultaneous": simultaneous}
    forecasts = model.backtest(1200, 12, refit=999, **options).forecasts[15 * 6 :]
    is_covered = to_array(forecasts.observed.between(forecasts.lwr, forecasts.upr)).reshape(-1, 6)
    assert 0.85 < (is_covered.min(axis=1) if simultaneous else is_covered).mean() < 0.95
