"""Properties of intervals for every model type: ordering, nesting, invariances and edge cases."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from statsmodels.stats.proportion import proportion_confint

import fdaknn as fk

pytestmark = pytest.mark.filterwarnings("ignore:.*(far from all|no training curve within)")

DATA = fk.datasets.simulate_regression(150, uneven=True, n_points=20, rng=3)
DATA["z"] = np.random.default_rng(0).standard_normal(150)
DATA["w"] = DATA.y + DATA.z
DATA["curve"] = fk.datasets.simulate_curve_response(150, n_response_points=6, rng=3).y.array
TRAIN, TEST = DATA[:146], DATA[146:]
FIT_FACTORIES = {
    "default": lambda: fk.fregre_knn("y ~ x", TRAIN),
    "degree 1": lambda: fk.fregre_knn("y ~ deriv(x)", TRAIN, degree=1),
    "kriging": lambda: fk.fregre_knn("y ~ x", TRAIN, degree="kriging"),
    "auto": lambda: fk.fregre_knn("y ~ auto(x)", TRAIN[:80]),
    "small sample": lambda: fk.fregre_knn("y ~ auto(x)", TRAIN[:70]),
    "ranks": lambda: fk.fregre_knn("y ~ x", TRAIN, rank_weights=[3, 2, 1]),
    "bagged": lambda: fk.fregre_knn("y ~ x", TRAIN, rank_weights="bagged"),
    "mutual local": lambda: fk.fregre_knn("y ~ x", TRAIN, mutual=True, local=True, k=[4, 8, 16]),
    "bandwidth": lambda: fk.fregre_np("y ~ x", TRAIN, kernel="gaussian"),
    "partial linear": lambda: fk.fregre_knn("w ~ pls(x, 2) + z", TRAIN),
    "dtw": lambda: fk.fregre_knn("y ~ dtw(x)", TRAIN),
    "multiple responses": lambda: fk.fregre_knn("y + w ~ x", TRAIN),
    "curve": lambda: fk.fregre_knn("curve ~ x + z", TRAIN),
    "duplicates": lambda: fk.fregre_knn("y ~ euclid(floor(z))", TRAIN),
    "groups": lambda: fk.fregre_knn("y ~ x", TRAIN, groups=np.arange(146) // 2),
    "classes": lambda: fk.classif_knn("y > 1 ~ x", TRAIN, class_weight="balanced"),
}
INTERVAL_METHODS = [("confidence", method) for method in (None, "normal", "pilot")] + [
    ("prediction", None)
]


def get_interval_arrays(table):
    """Return the `fit`, `lwr` and `upr` columns of `table` as float arrays."""
    columns = (table[name] for name in ("fit", "lwr", "upr"))
    return [np.asarray(getattr(column.values, "data_matrix", column), float) for column in columns]


@pytest.mark.parametrize("name", FIT_FACTORIES)
def test_bounds_are_ordered_nested_and_reproducible(name):
    fit = FIT_FACTORIES[name]()
    # Skip the prediction interval for the classifier, and for the sample too small to have one.
    method_count = 3 if name in ("classes", "small sample") else 4
    for interval, method in INTERVAL_METHODS[:method_count]:

        def predict_bounds(interval=interval, method=method, **options):
            return get_interval_arrays(
                fit.predict(TEST, interval, method=method, rng=1, n_boot=199, **options)
            )

        center, lower, upper = predict_bounds()
        assert np.isfinite([lower, upper]).all()
        assert (lower <= center).all() and (center <= upper).all() and (lower < upper).all()
        np.testing.assert_array_equal(predict_bounds(), [center, lower, upper])
        for (_, inner_lower, inner_upper), (_, outer_lower, outer_upper) in [
            (predict_bounds(level=0.8), predict_bounds()),
            (predict_bounds(), predict_bounds(simultaneous="rows")),
        ]:
            assert (outer_lower <= inner_lower).all() and (inner_upper <= outer_upper).all()
            assert (outer_upper - outer_lower).sum() > (inner_upper - inner_lower).sum()


@pytest.mark.parametrize(("interval", "method"), INTERVAL_METHODS)
def test_intervals_are_affine_equivariant_and_batch_invariant(interval, method):
    options = {"interval": interval, "method": method, "rng": 0}
    expected = fk.fregre_knn("y ~ x", TRAIN).predict(TEST, **options)
    transformed_fit = fk.fregre_knn("I(1e-9 * y + 1e-6) ~ I(x * 1e-12)", TRAIN)
    np.testing.assert_allclose(
        (transformed_fit.predict(TEST, **options) - 1e-6) * 1e9, expected, atol=1e-5
    )
    np.testing.assert_allclose(
        transformed_fit.predict(TEST[:1], **options), transformed_fit.predict(TEST, **options)[:1]
    )


@pytest.mark.parametrize(("interval", "method"), [("prediction", None), ("confidence", "normal")])
def test_deterministic_intervals_are_invariant_to_row_order(interval, method):
    data = fk.datasets.simulate_regression(600, uneven=True, n_points=20)
    original, shuffled = (
        fk.fregre_knn("y ~ x", rows).predict(TEST, interval, method=method)
        for rows in (data, data.sample(frac=1, random_state=0))
    )
    np.testing.assert_allclose(original, shuffled, rtol=1e-8)


@pytest.mark.parametrize(("interval", "method"), INTERVAL_METHODS)
def test_sample_too_small_for_level_gives_infinite_bounds(interval, method):
    with pytest.warns(
        fk.FdaknnWarning, match="18 independent training rows are too few.*at least 19"
    ):
        band = fk.fregre_knn("y ~ x", TRAIN[:18]).predict(TEST, interval, method=method)
    assert (band.lwr == -np.inf).all() and (band.upr == np.inf).all()
    finite_band = fk.fregre_knn("y ~ x", TRAIN[:19]).predict(TEST, interval, method=method)
    assert np.isfinite(finite_band.to_numpy()).all()


def test_missing_rows_give_nan_bounds_and_empty_input_gives_empty_table():
    fit, new = FIT_FACTORIES["partial linear"](), TEST.copy()
    new.loc[147, "z"] = np.nan
    for interval in ("confidence", "prediction"):
        with pytest.warns(fk.FdaknnWarning, match="missing"):
            band = fit.predict(new, interval, rng=0)
        assert band.isna().all(axis=1).tolist() == [False, True, False, False]
        assert fit.predict(TEST[:0], interval).shape == (0, 3)


def test_bootstrap_replicates_match_confidence_interval():
    fit = FIT_FACTORIES["default"]()
    band, replicates = fit.predict(TEST, "confidence", rng=5), fit.bootstrap(TEST, rng=5)
    assert replicates.shape == (4, 999) and replicates.index.equals(TEST.index)
    in_interval = replicates.ge(band.lwr, axis=0) & replicates.le(band.upr, axis=0)
    assert in_interval.mean(axis=1).min() == pytest.approx(0.95, abs=0.01)


def test_precomputed_distances_give_same_intervals_as_term():
    train_data = {"y": TRAIN.y, "D": fk.distances("x", TRAIN)}
    new = {"D": fk.distances("x", TRAIN, TEST)}
    actual = fk.fregre_knn("y ~ precomputed(D)", train_data).predict(
        new, "confidence", method="normal"
    )
    # The match is approximate, since the fits subsample different rows to set the undersmoothing.
    expected = FIT_FACTORIES["default"]().predict(TEST, "confidence", method="normal")
    np.testing.assert_allclose(actual, expected, atol=0.03)


@pytest.mark.parametrize(
    ("k", "simultaneous", "log_comparison_count"),
    [
        (10, False, 0),
        ([5, 10, 20], False, np.log(3)),
        (10, "rows", np.log(4)),
        (10, "all", 3 * np.log(147)),
    ],
)
def test_concentration_bound_matches_formula(k, simultaneous, log_comparison_count):
    fit = fk.fregre_knn("y ~ pca(x, 2)", TRAIN, k=k, kernel="uniform")
    options = {"method": "concentration", "bounds": (-4, 6), "lipschitz": 2}
    band = fit.predict(TEST, "confidence", 0.9, simultaneous=simultaneous, **options)
    neighbor_distances = np.sort(fk.distances("pca(x, 2)", TRAIN, TEST), axis=1)[:, : fit.k_opt]
    half_width = 5 * np.sqrt(
        2 / fit.k_opt * (np.log(20) + log_comparison_count)
    ) + 2 * neighbor_distances.mean(axis=1)
    np.testing.assert_allclose([band.upr - band.fit, band.fit - band.lwr], [half_width, half_width])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("partial linear", {}, "pls"),
        ("mutual local", {}, "local=True"),
        ("auto", {}, "average=False"),
        ("curve", {}, "linear terms"),
        ("default", {"simultaneous": "all"}, "kernel='uniform'"),
        ("default", {"lipschitz": None}, "needs lipschitz"),
        ("default", {"sigma": None, "bounds": (0, 1)}, "must hold every response"),
        ("default", {"method": "bootstrap"}, "sigma needs"),
        ("default", {"level": 95}, "level must lie"),
    ],
)
def test_concentration_method_rejects_violated_assumptions(name, options, message):
    options = {"method": "concentration", "sigma": 1, "lipschitz": 1} | options
    with pytest.raises(fk.InputError, match=message):
        FIT_FACTORIES[name]().predict(TEST, "confidence", **options)


def test_concentration_bound_accounts_for_auto_search():
    auto_fit = fk.fregre_knn("y ~ auto(x)", TRAIN[:40], degree=0, average=False, k=5)
    options = {"method": "concentration", "sigma": 1, "lipschitz": 0}
    auto_band, fixed_band = (
        fit.predict(TEST, "confidence", **options)
        for fit in (auto_fit, fk.fregre_knn(auto_fit.formula_opt, TRAIN[:40], k=5))
    )
    np.testing.assert_allclose(auto_band.fit, fixed_band.fit)
    assert (auto_band.upr > fixed_band.upr).all()


def test_constant_response_gives_zero_width_intervals():
    fit = fk.fregre_knn("I(0 * y + 2) ~ x", TRAIN)
    for interval, method in INTERVAL_METHODS:
        expected = pd.DataFrame(2.0, TEST.index, ["fit", "lwr", "upr"])
        pd.testing.assert_frame_equal(fit.predict(TEST, interval, method=method), expected)


def test_joint_interval_of_a_probability_includes_wilsons():
    counts, row_count, alpha = np.array([[0, 1, 9, 20]]), 20, 0.005
    unit_half_width = np.array([[norm.isf(alpha / 2) / np.sqrt(row_count)]])
    classes = fk.classif_knn("y ~ x", TRAIN.assign(y=np.arange(len(TRAIN)) % 4), k=5)
    center, half_width = classes.learner.problem.response.extend_joint_interval(
        counts / row_count, np.zeros((1, 4)), unit_half_width
    )
    expected = proportion_confint(counts, row_count, alpha, "wilson")
    np.testing.assert_allclose([center - half_width, center + half_width], expected, atol=1e-12)
