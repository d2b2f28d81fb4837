"""A seeded slice of benchmarks/calibration.py, on Tecator."""

import pandas as pd
import pytest
from calibration import KEYS, find_misses, list_tasks, run_study
from calibration_measures import MODELS
from calibration_samples import load_curve_sets

CURVE_SETS = load_curve_sets(None)


def run_slice(measure, stride, scale):
    """Run every `stride`-th repeat of the models whose fits are quick."""
    tasks = [
        task for task in list_tasks([measure], ["tecator"], scale) if MODELS[task[1]].cost == 1
    ]
    return run_study(tasks[::stride], CURVE_SETS, n_jobs=1)


@pytest.mark.parametrize(
    ("measure", "stride", "scale", "bounds"),
    [
        ("intervals", 5, 0.1, {"confidence": (0.91, 0.99), "prediction": (0.93, 0.99)}),
        ("terms", 2, 0.05, {"test": (0, 0.09), "test power": (0.6, 1)}),
        ("noise", 7, 0.1, {"AUC": (-0.05, 0.05), "accuracy": (-0.05, 0.05)}),
    ],
)
def test_slice_meets_targets(measure, stride, scale, bounds):
    results = run_slice(measure, stride, scale)
    assert find_misses(results, ["model"]).empty and find_misses(results, []).empty
    means = results.groupby("output").value.mean()
    for output, (low, high) in bounds.items():
        assert low <= means[output] <= high, output


def test_miss_is_reported_only_beyond_monte_carlo_error():
    def build_results(rejection_count, repeat_count):
        rows = [
            (*"abcde", seed, "test", float(seed < rejection_count)) for seed in range(repeat_count)
        ]
        return pd.DataFrame(rows, columns=[*KEYS, "output", "value"])

    assert find_misses(build_results(2, 10), []).empty
    assert find_misses(build_results(40, 200), [])["mean"].tolist() == [0.2]
