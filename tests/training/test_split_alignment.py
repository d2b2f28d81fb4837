"""Cross-validation splits and groups stay aligned with the rows of the data."""

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit
from tecator_sample import TECATOR, TECATOR_TRAIN

import fdaknn as fk


def test_predefined_split_stays_aligned_after_dropping_rows():
    folds = np.arange(160) % 4
    data = TECATOR_TRAIN.assign(fat=TECATOR_TRAIN.fat.mask(TECATOR_TRAIN.index % 17 == 0))
    with pytest.warns(fk.FdaknnWarning, match="dropped"):
        fit = fk.fregre_knn("fat ~ absorp", data, cv=PredefinedSplit(folds))
    is_complete = data.fat.notna().to_numpy()
    complete_fit = fk.fregre_knn(
        "fat ~ absorp", data[is_complete], cv=PredefinedSplit(folds[is_complete])
    )
    assert fit.cv_error == complete_fit.cv_error
    with pytest.raises(fk.InputError, match="splits 100 rows, but the data has 160"):
        fk.fregre_knn("fat ~ absorp", TECATOR_TRAIN, cv=PredefinedSplit(folds[:100]))


def test_groups_in_different_row_order_are_rejected():
    with pytest.raises(fk.InputError, match="different orders"):
        fk.fregre_knn("fat ~ absorp", TECATOR, groups=TECATOR.water.sort_values())
