"""`patterns`, `segments` and `spectrum`: their definitions, invariances and argument checks."""

import itertools

import brute_force
import numpy as np
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings, make_random_walks
from scipy.signal import periodogram, windows

import fdaknn as fk
from fdaknn._semimetrics import minirocket, shape_features

pytestmark = ignore_far_curve_warnings

RNG = np.random.default_rng(0)
TRAIN_X, NEW_X = make_random_walks(RNG, 70, 40), make_random_walks(RNG, 5, 40)
parametrize_terms = pytest.mark.parametrize(
    "term", ["patterns(x, size=700)", "patterns(x, 1, 400)", "segments(x)", "spectrum(x)"]
)


def compute_distances(term, train=TRAIN_X, new=NEW_X):
    return fk.distances(term, {"x": train}, {"x": new})


def test_minirocket_proportions_match_direct_convolution():
    dilations = minirocket.choose_dilations(40, 420)
    assert dilations.tolist() == [1, 1, 2, 3, 4]
    thresholds, widths = minirocket.fit_thresholds(TRAIN_X, dilations)
    expected = []
    for dilation in range(1, 5):
        for filter_index, positive_taps in enumerate(itertools.combinations(range(9), 3)):
            outputs = sum(
                (2 if tap in positive_taps else -1) * np.roll(TRAIN_X, (4 - tap) * dilation, axis=1)
                for tap in range(9)
            )
            if filter_index % 2 != dilation % 2:
                outputs = outputs[:, 4 * dilation : -4 * dilation]
            for threshold_index in np.flatnonzero(dilations == dilation):
                ramp = (outputs - thresholds[filter_index, threshold_index]) / widths[
                    filter_index, threshold_index
                ] + 0.5
                expected.append(ramp.clip(0, 1).mean(axis=1))
    proportions = minirocket.compute_proportions(TRAIN_X, dilations, thresholds, widths)
    assert_close(proportions, np.transpose(expected))
    uniform_quantiles = np.linspace(0, 1, proportions.shape[1])
    assert np.abs(np.sort(proportions.mean(axis=0)) - uniform_quantiles).max() < 0.1


def test_interval_quantiles_match_numpy():
    expected = []
    for start, stop, quantile_count in [(0, 40, 10), (0, 20, 5), (10, 30, 5), (20, 40, 5)]:
        segment = TRAIN_X[:, start:stop]
        for index, level in enumerate(np.linspace(0, 1, quantile_count)):
            expected.append(np.quantile(segment, level, axis=1) - index % 2 * segment.mean(axis=1))
    assert_close(shape_features._compute_interval_quantiles(TRAIN_X, 2), np.transpose(expected))


def test_spectrum_matches_scipy_periodogram():
    def compute_log_spectra(curves):
        power = periodogram(curves, window=windows.cosine(40), return_onesided=False)[1][:, 1:21]
        return np.log(power + 1e-3 * TRAIN_X.var(axis=1).mean())

    assert_close(
        compute_distances("spectrum(x, 0)"),
        brute_force.compute_euclidean_distances(
            compute_log_spectra(NEW_X), compute_log_spectra(TRAIN_X)
        ),
    )


@parametrize_terms
@pytest.mark.parametrize("rounded", [False, True], ids=["real", "integers"])
def test_distances_are_invariant_to_row_order_batch_and_units(term, rounded):
    train, new = (np.round(curves) if rounded else curves for curves in (TRAIN_X, NEW_X))
    expected = compute_distances(term, train, new)
    order = np.random.default_rng(1).permutation(len(train))
    assert_close(compute_distances(term, train[order], new), expected[:, order])
    assert_close(compute_distances(term, train, new[3:4]), expected[3:4], 1e-13)
    assert_close(compute_distances(term, train * 1e-12, new * 1e-12), expected)
    assert_close(compute_distances(term, train + 1e6, new + 1e6), expected, 1e-7)


@parametrize_terms
def test_constant_curves_and_channels_add_no_distance(term):
    assert not compute_distances(term, np.full((4, 40), 0.1), np.full((2, 40), 0.1)).any()
    train, new = (np.dstack([curves, 0 * curves + 7]) for curves in (TRAIN_X, NEW_X))
    assert (
        np.corrcoef(compute_distances(term, train, new).ravel(), compute_distances(term).ravel())[
            0, 1
        ]
        > 0.98
    )


@pytest.mark.parametrize("term", ["patterns(x, size=1000)", "segments(x, 1)", "spectrum(x)"])
def test_burst_is_detected_at_any_position_in_low_amplitude_channel(term):
    rng, labels, grid = np.random.default_rng(0), np.arange(120) % 2, np.arange(128)
    offsets = grid - rng.uniform(15, 113, (120, 1))
    bursts = np.exp(-((offsets / 7) ** 2)) * np.sin(offsets * (0.6 + 0.6 * labels[:, None]))
    x = np.dstack([np.sin(grid / 9) * np.full((120, 1), 1e3), bursts])
    x += rng.normal(0, 0.05, x.shape)
    errors = [
        np.mean(
            fk.classif_knn(f"y ~ {candidate}", {"y": labels[:30], "x": x[:30]}).predict(x[30:])
            != labels[30:]
        )
        for candidate in (term, "x")
    ]
    assert errors[0] <= 0.05 < 0.12 < errors[1]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("patterns(between(x, 1, 8))", "at least 12 points"),
        ("patterns(x, size=10^9)", "size must be"),
        ("segments(x, 40)", "depth must be"),
        ("spectrum(x, -1)", "smooth must be"),
    ],
)
def test_shape_terms_reject_invalid_arguments(term, message):
    with pytest.raises(fk.FdaknnError, match=message):
        compute_distances(term)
