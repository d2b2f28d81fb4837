"""The class composition of balanced training sets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

import fdaknn as fk
from fdaknn._training.balanced_splits import balance_splits

RNG = np.random.default_rng(0)
CURVES = RNG.normal(size=(61, 8)).cumsum(axis=1)
LABELS = RNG.choice(3, 61, p=[0.5, 0.3, 0.2])
GROUPS = RNG.permutation(61) // 2


def build_problem(labels=LABELS, rows=slice(None), **options):
    data = {"x": CURVES[rows], "y": labels[rows]}
    return fk.classif_knn("y ~ x", data, k=3, **options).learner.problem


def compute_training_proportions(problem, split):
    return split.reweight_problem(problem).response.average_rows(
        problem.y[split.train], split.train
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"groups": GROUPS}, {"weights": RNG.exponential(size=61)}],
    ids=["rows", "groups", "weights"],
)
def test_training_sets_have_equal_counts_and_original_proportions(options):
    problem = build_problem(**options)
    splits = problem.build_splits(5)
    balanced = balance_splits(problem, splits)
    for (train, test), split in zip(splits, balanced, strict=True):
        assert_array_equal(split.test, test)
        assert np.isin(split.train, train).all()
        assert_array_equal(np.bincount(LABELS[split.train]), np.bincount(LABELS[balanced[0].train]))
        assert_allclose(
            compute_training_proportions(problem, split), problem.response.average_rows(problem.y)
        )


def test_groups_of_one_class_are_dropped_whole():
    groups = np.arange(60) // 6
    problem = build_problem(groups % 2, slice(60), groups=groups)
    for split in balance_splits(problem, problem.build_splits(10)):
        assert len(split.train) == 48 and len(np.unique(groups[split.train])) == 8
        assert split.class_factors is None


def test_expanding_windows_keep_their_rows():
    problem = build_problem()
    splits = problem.build_splits(TimeSeriesSplit(3))
    for (train, _), split in zip(splits, balance_splits(problem, splits), strict=True):
        assert_array_equal(split.train, train)


def test_single_split_is_unchanged():
    train, test = np.arange(40), np.arange(40, 61)
    (split,) = balance_splits(build_problem(), [(train, test)])
    assert_array_equal(split.train, train)
    assert split.class_factors is None


def test_dropped_rows_do_not_depend_on_row_order():
    order = np.random.default_rng(1).permutation(61)
    original, shuffled = (
        balance_splits(problem, problem.build_splits(5))
        for problem in (build_problem(), build_problem(rows=order))
    )
    for expected, actual in zip(original, shuffled, strict=True):
        assert_array_equal(np.sort(order[actual.train]), expected.train)
