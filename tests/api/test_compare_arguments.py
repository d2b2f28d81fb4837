"""`compare` reuses the groups of a fit and validates `repeats`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tecator_sample import TECATOR_TRAIN

import fdaknn as fk


def test_compare_reuses_group_array_of_fit():
    pairs = np.arange(160) // 2
    by_array = fk.compare(
        [fk.fregre_knn("fat ~ absorp", TECATOR_TRAIN, groups=pairs)], TECATOR_TRAIN
    )
    by_name = fk.compare(["fat ~ absorp"], TECATOR_TRAIN.assign(pair=pairs), groups="pair")
    assert_allclose(by_array.errors, by_name.errors)


def test_compare_rejects_excessive_repeats():
    with pytest.raises(fk.InputError, match="repeats must be an integer from 1 to 1000"):
        fk.compare(["fat ~ absorp"], TECATOR_TRAIN, repeats=10**9)
