"""Each distance term, checked against its definition."""

from dataclasses import replace

import brute_force
import numpy as np
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings, make_random_walks
from scipy.interpolate import CubicSpline
from skfda import FDataGrid
from sklearn.cross_decomposition import PLSRegression

import fdaknn as fk
from fdaknn._curves.curves import build_curves
from fdaknn._semimetrics.fitted_metric import build_linear_metric
from fdaknn._semimetrics.metric_spec import fit_metric
from fdaknn._semimetrics.terms import DEFINITIONS, TermDefinition, build_candidate_terms
from fdaknn._semimetrics.training_sample import TrainingSample

pytestmark = ignore_far_curve_warnings

RNG = np.random.default_rng(0)
TRAIN_X, NEW_X = make_random_walks(RNG, 14, 30), make_random_walks(RNG, 3, 30)
EVEN_GRID = np.linspace(2, 7, 30)
UNEVEN_GRID = 2 + 5 * np.linspace(0, 1, 30) ** 1.3
parametrize_grids = pytest.mark.parametrize(
    "grid", [EVEN_GRID, UNEVEN_GRID], ids=["even", "uneven"]
)
parametrize_elastic_terms = pytest.mark.parametrize("term_name", ["hshift", "dtw"])
ELASTIC_DISTANCES = {
    "hshift": brute_force.compute_hshift_distance,
    "dtw": brute_force.compute_dtw_distance,
}


def compute_distances(term, grid=EVEN_GRID, train=TRAIN_X, new=NEW_X, **columns):
    data = {"x": FDataGrid(train, grid), **columns}
    return fk.distances(term, data, {"x": FDataGrid(new, grid)})


@parametrize_grids
@pytest.mark.parametrize(
    ("term", "compute_distance", "arguments"),
    [
        ("x", brute_force.compute_lp_distance, {}),
        ("lp(x, 1)", brute_force.compute_lp_distance, {"p": 1}),
        ("lp(x, p=3.5)", brute_force.compute_lp_distance, {"p": 3.5}),
        ("lp(x, p=np.inf)", brute_force.compute_lp_distance, {"p": np.inf}),
        ("deriv(x)", brute_force.compute_deriv_distance, {"order": 1, "nknot": 7}),
        ("deriv(x, 0, 0)", brute_force.compute_deriv_distance, {"order": 0, "nknot": 0}),
        ("deriv(x, 2, nknot=9)", brute_force.compute_deriv_distance, {"order": 2, "nknot": 9}),
        ("deriv(x, 3, 4)", brute_force.compute_deriv_distance, {"order": 3, "nknot": 4}),
        (
            "deriv(x, 2, 5, 'gauss6')",
            brute_force.compute_deriv_distance,
            {"order": 2, "nknot": 5, "gauss6": True},
        ),
        ("fourier(x)", brute_force.compute_fourier_distance, {"order": 0, "nbasis": 21}),
        ("fourier(x, 2, 7)", brute_force.compute_fourier_distance, {"order": 2, "nbasis": 7}),
    ],
)
def test_integrated_distances_match_brute_force(term, compute_distance, arguments, grid):
    expected = brute_force.compute_pairwise_distances(
        lambda f, g: compute_distance(f, g, grid, **arguments), NEW_X, TRAIN_X
    )
    assert_close(compute_distances(term, grid), expected)


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("w", ["np.sqrt", "np.sqrt(UNEVEN_GRID)"])
def test_weighted_lp_matches_brute_force(p, w):
    expected = brute_force.compute_pairwise_distances(
        lambda f, g: brute_force.compute_lp_distance(f, g, UNEVEN_GRID, p, np.sqrt(UNEVEN_GRID)),
        NEW_X,
        TRAIN_X,
    )
    assert_close(compute_distances(f"lp(x, p=float('{p}'), w={w})", UNEVEN_GRID), expected)


@parametrize_grids
@pytest.mark.parametrize("row_count", [14, 80])
@pytest.mark.parametrize("q", [1, 5])
def test_pca_is_fitted_on_training_curves(q, row_count, grid):
    train = make_random_walks(np.random.default_rng(row_count), row_count, 30)
    scores = [brute_force.compute_pca_scores(train, curves, grid, q) for curves in (NEW_X, train)]
    assert_close(
        compute_distances(f"pca(x, {q})", grid, train),
        brute_force.compute_euclidean_distances(*scores),
    )


@pytest.mark.parametrize("row_count", [14, 80])
@pytest.mark.parametrize("q", [1, 3, 8])
@pytest.mark.parametrize("is_classification", [False, True])
def test_pls_matches_scikit_learn(row_count, q, is_classification):
    rng = np.random.default_rng(row_count)
    train, codes = make_random_walks(rng, row_count, 30), np.arange(row_count) % 3
    y = (
        np.array(list("abc"))[codes]
        if is_classification
        else train[:, 9] + rng.standard_normal(row_count)
    )
    reference = PLSRegression(q, scale=False, tol=1e-24, max_iter=5000)
    reference.fit(train, np.eye(3)[codes] if is_classification else y)
    scores = [reference.predict(curves).reshape(len(curves), -1) for curves in (NEW_X, train)]
    assert_close(
        compute_distances(f"y ~ pls(x, {q})", train=train, y=y),
        brute_force.compute_euclidean_distances(*scores),
        1e-7,
    )


@parametrize_grids
@parametrize_elastic_terms
@pytest.mark.parametrize(("argument", "max_shift"), [("", 5), (", 0", 0), (", 2", 2), (", 27", 27)])
def test_elastic_distances_match_brute_force(term_name, argument, max_shift, grid):
    resampled = [CubicSpline(grid, curves, axis=1)(EVEN_GRID) for curves in (NEW_X, TRAIN_X[:5])]
    expected = brute_force.compute_pairwise_distances(
        lambda f, g: ELASTIC_DISTANCES[term_name](f, g, max_shift), *resampled
    )
    assert_close(compute_distances(f"{term_name}(x{argument})", grid, TRAIN_X[:5]), expected)


def test_euclid_standardizes_by_training_rows():
    train_data, new_data = (
        {"a": curves[:, 0], "b": 1e4 * curves[:, 9]} for curves in (TRAIN_X, NEW_X)
    )
    train, new = (np.column_stack(list(data.values())) for data in (train_data, new_data))
    train_std = train.std(axis=0, ddof=1)
    assert_close(
        fk.distances("euclid(a, b)", train_data, new_data),
        brute_force.compute_euclidean_distances(new / train_std, train / train_std),
    )
    assert_close(
        fk.distances("euclid(a, b, scale=False)", train_data, new_data),
        brute_force.compute_euclidean_distances(new, train),
    )


def test_metric_accepts_scikit_fda_metrics():
    from skfda.misc.metrics import PairwiseMetric, l1_distance

    expected = PairwiseMetric(l1_distance)(
        FDataGrid(NEW_X, EVEN_GRID), FDataGrid(TRAIN_X, EVEN_GRID)
    )
    data, new_data = {"x": FDataGrid(TRAIN_X, EVEN_GRID)}, {"x": FDataGrid(NEW_X, EVEN_GRID)}
    assert_close(fk.distances("metric(x, l1_distance)", data, new_data), expected)


@pytest.mark.parametrize(
    "options", [{}, {"cv": 4}, {"mutual": True}, {"local": True}, {"groups": np.arange(14) // 2}]
)
def test_precomputed_distances_give_the_same_fit(options):
    y = TRAIN_X[:, 20]
    direct_fit = fk.fregre_knn("y ~ x", {"y": y, "x": FDataGrid(TRAIN_X, EVEN_GRID)}, **options)
    precomputed_fit = fk.fregre_knn(
        "y ~ precomputed(D)", {"y": y, "D": compute_distances("x", new=TRAIN_X)}, **options
    )
    k = direct_fit.k_opt
    if "cv" not in options and "local" not in options:  # Folds are drawn from the data's values.
        assert_close(precomputed_fit.cv["error"], direct_fit.cv["error"])
        assert_close(precomputed_fit.loo_values, direct_fit.loo_values)
    precomputed_fit, direct_fit = (
        fit.update(k=k, local=False) for fit in (precomputed_fit, direct_fit)
    )
    assert_close(
        precomputed_fit.predict({"D": compute_distances("x")}),
        direct_fit.predict({"x": FDataGrid(NEW_X, EVEN_GRID)}),
    )


@pytest.mark.parametrize("second_term", ["deriv(x, 1)", "dtw(x, 3)"])
def test_several_terms_are_scaled_by_their_mean_squares(second_term):
    def compute_scaled_squares(term):
        return (
            compute_distances(term) ** 2
            / (compute_distances(term, new=TRAIN_X) ** 2).sum()
            * len(TRAIN_X)
            * (len(TRAIN_X) - 1)
        )

    expected = np.sqrt(
        0.25 * compute_scaled_squares("x") + 0.75 * compute_scaled_squares(second_term)
    )
    assert_close(compute_distances(f"lp(x, share=1) + {second_term[:-1]}, share=3)"), expected)


@pytest.mark.parametrize("term", ["lp(x)", "deriv(x, 1)", "fourier(x, 1, 5)"])
def test_squared_distances_are_summed_over_channels(term):
    train, new = (np.stack([curves, curves[:, ::-1] ** 2], axis=2) for curves in (TRAIN_X, NEW_X))
    channel_distances = np.array(
        [
            compute_distances(term, UNEVEN_GRID, train[..., channel], new[..., channel])
            for channel in (0, 1)
        ]
    )
    variances = np.trapezoid(train.var(axis=0, ddof=1), UNEVEN_GRID, axis=0) / np.ptp(UNEVEN_GRID)
    assert_close(
        compute_distances(term, UNEVEN_GRID, train, new),
        np.hypot(*channel_distances / np.sqrt(variances)[:, None, None]),
    )
    assert_close(
        compute_distances(f"{term[:-1]}, scale_channels=FALSE)", UNEVEN_GRID, train, new),
        np.hypot(*channel_distances),
    )


@parametrize_elastic_terms
def test_elastic_terms_align_all_channels_jointly(term_name):
    train, new = (np.stack([curves, curves[:, ::-1]], axis=2) for curves in (TRAIN_X[:5], NEW_X))
    expected = brute_force.compute_pairwise_distances(
        lambda f, g: ELASTIC_DISTANCES[term_name](f, g, 3), new, train
    )
    assert_close(
        compute_distances(f"{term_name}(x, 3, scale_channels=FALSE)", EVEN_GRID, train, new),
        expected,
    )


@pytest.mark.parametrize("term", ["lp({})", "deriv({}, 2)", "pca({}, 2)", "dtw({})"])
def test_between_restricts_grid_to_interval(term):
    in_interval = (EVEN_GRID >= 3) & (EVEN_GRID <= 6)
    expected = compute_distances(
        term.format("x"), EVEN_GRID[in_interval], TRAIN_X[:, in_interval], NEW_X[:, in_interval]
    )
    assert_close(compute_distances(term.format("between(x, 3, 6)")), expected)


@pytest.mark.parametrize("term", ["x", "pca(x, 3)", "y ~ pls(x, 2)", "dtw(x)", "x + hshift(x)"])
def test_distances_are_invariant_to_channel_units(term):
    train, new = (
        np.stack([curves, curves[:, ::-1] ** 2, 0 * curves], axis=2) for curves in (TRAIN_X, NEW_X)
    )
    converted = [values * [1e-9, 1e6, 1] + [0, 1e8, 0.1] for values in (train, new)]
    assert_close(
        compute_distances(term, EVEN_GRID, *converted, y=TRAIN_X[:, 9]),
        compute_distances(term, EVEN_GRID, train, new, y=TRAIN_X[:, 9]),
    )


def test_high_variance_channel_does_not_dominate_informative_channel():
    rng = np.random.default_rng(0)
    y = rng.random(200) < 0.25
    x = np.dstack([2 * y[:, None] + rng.normal(size=(200, 5)), rng.normal(120, 50, (200, 5))])
    assert fk.classif_knn("y ~ x", {"y": y, "x": x}).prob_classification[True] > 0.8
    unscaled_fit = fk.classif_knn("y ~ lp(x, scale_channels=FALSE)", {"y": y, "x": x})
    assert unscaled_fit.prob_classification[True] < 0.4
    assert unscaled_fit.formula_opt == "y ~ lp(x, scale_channels=False)"


def test_fit_metric_reuses_fitted_parameters():
    train, other_train, new = (
        build_curves(np.dstack([curves, 50 * curves[:, ::-1]]), EVEN_GRID, "x")
        for curves in (TRAIN_X, TRAIN_X[:8] ** 2, NEW_X)
    )
    sample = TrainingSample(train, TRAIN_X[:, :1])
    arguments_by_term = {"pca": {"q": 3}, "pls": {"q": 2}, "dtw": {}}
    terms = [
        build_candidate_terms(name, "x", arguments, {}, sample)[0]
        for name, arguments in arguments_by_term.items()
    ]
    metric_spec = tuple(replace(term, weight=weight) for weight, term in enumerate(terms, 1))
    original = fit_metric(metric_spec, [sample] * 3)
    assert all(type(array) is np.ndarray for array in original.fitted_parameters.values())
    restored = fit_metric(
        metric_spec, [TrainingSample(other_train, None)] * 3, original.fitted_parameters
    )
    expected, actual = (
        metric.distance_factory(metric.embed_curves(*[train] * 3).coords)(
            metric.embed_curves(*[new] * 3).coords
        )
        for metric in (original, restored)
    )
    assert_close(actual, expected)


def test_entry_in_definitions_registers_term(monkeypatch):
    def build_start_metric(sample, points):
        return build_linear_metric(sample.curves, 1.0 * (np.arange(sample.n_points) < points))

    monkeypatch.setitem(
        DEFINITIONS, "start", TermDefinition(build_start_metric, "first values", {"points": 1})
    )
    assert_close(
        compute_distances("start(x, 4)"),
        brute_force.compute_euclidean_distances(NEW_X[:, :4], TRAIN_X[:, :4]),
    )
    fit = fk.fregre_knn("y ~ start(x, c(2, 30))", {"y": TRAIN_X[:, 1], "x": TRAIN_X})
    assert fit.formula_opt == "y ~ start(x, points=2)"


@pytest.mark.parametrize(
    "term", ["deriv(x, 1, 12000)", "deriv(x, nknot=1:5000)", "fourier(x, nbasis=12001)"]
)
def test_basis_above_size_limit_is_rejected(term):
    with pytest.raises(fk.FdaknnError, match="to 2000, the limit"):
        fk.fregre_knn(f"y ~ {term}", {"y": TRAIN_X[:, 0], "x": np.tile(TRAIN_X, 500)})
