"""`cv` as an iterable of (train, test) pairs behaves as the equivalent splitter."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit
from small_dataset import ROW_COUNT, X, Y, copy_with_value, make_frame

import fdaknn as fk

SPLITTER = PredefinedSplit(np.arange(ROW_COUNT) % 3)


@pytest.mark.filterwarnings("ignore:.*dropped:fdaknn.FdaknnWarning")
@pytest.mark.parametrize("function", [fk.fregre_knn, fk.fregre_glm])
@pytest.mark.parametrize("missing_rows", [[], [2, ROW_COUNT - 1]])
def test_generator_matches_splitter_after_pickling(function, missing_rows):
    data = make_frame(y=copy_with_value(Y, missing_rows, np.nan))
    expected = function("y ~ pca(x, 2)", data, cv=SPLITTER)
    actual = pickle.loads(pickle.dumps(function("y ~ pca(x, 2)", data, cv=SPLITTER.split())))
    assert actual.cv_error == expected.cv_error
    assert actual.nested_error == expected.nested_error


def test_positions_refer_to_rows_before_dropping():
    data = make_frame(y=copy_with_value(Y, [0], np.nan))
    with pytest.warns(fk.FdaknnWarning, match="dropped"):
        fit = fk.fregre_knn("y ~ x", data, k=1, cv=[([0, 5], [7, 8])])
    assert fit.cv_error == pytest.approx(np.mean((Y[[7, 8]] - Y[5]) ** 2))


def test_compare_accepts_generator():
    splitter = TimeSeriesSplit(3)
    expected, actual = (
        fk.compare("y ~ x", make_frame(), cv).errors for cv in (splitter, splitter.split(X))
    )
    assert_array_equal(actual, expected)


def test_estimator_accepts_list_and_pickles_consumed_generator():
    expected = fk.KNNRegressor(cv=SPLITTER).fit(X, Y).fit_.cv_error
    assert clone(fk.KNNRegressor(cv=list(SPLITTER.split()))).fit(X, Y).fit_.cv_error == expected
    estimator = fk.KNNRegressor(cv=SPLITTER.split()).fit(X, Y)
    assert pickle.loads(pickle.dumps(estimator)).fit(X, Y).fit_.cv_error == expected
    with pytest.raises(fk.InputError, match="only once"):
        estimator.fit(X, Y)


def test_fit_copies_splits():
    splits = list(SPLITTER.split())
    fit = fk.fregre_knn("y ~ x", make_frame(), cv=splits)
    splits[0][0][:] = 0
    assert fit.update().cv_error == fit.cv_error


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([3, 5], "must be a pair"),
        ([([0, 1], [2], [3])], "must be a pair"),
        ([([0, 1], [-1])], "integers from 0"),
        ([([0.5, 1], [2])], "integers from 0"),
        ([(Y > 0, Y <= 0)], "integers from 0"),
        ([([0, 1], [ROW_COUNT])], "41 rows, but the data has 40"),
        ([([0, 1], [1, 2])], "both sides"),
        ([([], [1, 2])], "no training rows"),
    ],
)
def test_invalid_splits_are_rejected(cv, message):
    with pytest.raises(fk.InputError, match=message):
        fk.fregre_knn("y ~ x", make_frame(), cv=cv)
