"""Named cases that build every kind of picklable public object, through the public API only.

The stored files refer to cases by name, and their answers depend on each case's `forms` and
`detail`, so an existing case must not change. Add new ones instead.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import fixture_data as data
import numpy as np
import pandas as pd
from fixture_answers import compute_answers, get_public_callables
from fixture_data import GRID, NEW, make_curves, make_frame, make_mapping, make_matrix
from scipy import special  # noqa: F401  (used in a formula)
from scipy.spatial.distance import cdist, cityblock  # noqa: F401  (used in a formula)
from skfda import FDataGrid
from skfda.misc.metrics import PairwiseMetric, l1_distance
from skfda.representation.basis import BSplineBasis
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from statsmodels.genmod import families

import fdaknn as fk
from fdaknn import npfda, usc


class Case(NamedTuple):
    """A builder, and the `forms` and `detail` arguments of `compute_answers`."""

    build: Callable[[], object]
    forms: tuple[str, ...] = ()
    detail: str = "standard"


CASES: dict[str, Case] = {}
R_DATA_DIRECTORY = Path(__file__).parents[1] / "io" / "data"
SCALARS = data.make_scalars()
Y, BINARY, LABEL = (SCALARS[name].to_numpy() for name in ("y", "binary", "label"))
FRAME, CURVES = ("frame",), ("curves",)
ALL_FORMS = ("frame", "wide_mapping", "matrix_mapping", "fine_grid", "irregular", "gaps")
K = [3, 6]

# Formulas capture these names from this module's scope.
CUTOFF, ORDERS, GRID_WEIGHTS, SITES = 0.25, [1, 2], np.linspace(1, 2, 12), ("north", "west")
CUTOFF_DATE, LOOKUP = pd.Timestamp("2020-01-15"), pd.Series({"low": 1.2, "high": 2.8})
differentiate = usc.fdata_deriv
REFERENCE = FDataGrid(make_matrix().mean(axis=0), GRID)


def add_case(name, build, forms=(), detail="standard"):
    assert name not in CASES, name
    CASES[name] = Case(build, forms, detail)


def build_after_queries(case):
    """Build the object of `case`, and evaluate its lazily computed fields."""
    obj = case.build()
    compute_answers(obj, case.forms, detail="extended")
    return obj


def add_queried_case(name):
    case = CASES[name]
    add_case(f"{name}.queried", partial(build_after_queries, case), case.forms[:1])


def add_fit(name, function, formula, source=make_frame, forms=FRAME, detail="standard", **options):
    def build():
        return getattr(fk, function)(formula, source(), **options)

    add_case(f"{function}.{name}", build, forms, detail)


def make_indexed_frame(index):
    return make_frame().set_axis(index)


def make_incomplete_frame():
    frame = make_frame()
    frame.loc[[2, 9], "y"] = np.nan
    return frame


def make_typed_frame():
    frame = make_frame()
    frame["label"] = pd.Categorical(LABEL, ["c", "b", "a", "unused"], ordered=True)
    frame["date"] = pd.date_range("2020-01-01", periods=len(frame))
    frame["fat %"] = frame.y.astype("Float64")
    return frame


def make_replicates():
    values = np.repeat(make_matrix()[:16], 2, axis=0) + 1e-3 * make_matrix(channel=1)
    frame = make_frame(curves=fk.fdata(values, GRID))
    frame["y"] = np.repeat(Y[:16], 2)
    return frame


def make_descending_curves():
    return fk.fdata(make_matrix()[:, ::-1], GRID[::-1])


def make_labeled_curves():
    names = [f"sample {index}" for index in range(len(Y))]
    labels = {"argument_names": ["time"], "coordinate_names": ["height"], "sample_names": names}
    return FDataGrid(make_matrix(), GRID, domain_range=(0, 4), dataset_name="growth", **labels)


def capture_exception(action):
    """Return the exception or the first package warning that `action` raises."""
    with warnings.catch_warnings(action="error", category=fk.FdaknnWarning):
        try:
            action()
        except (fk.FdaknnError, fk.FdaknnWarning) as error:
            return error
    raise AssertionError("The action raised no exception of the package.")


# Nearest-neighbor and kernel regressions.
SLOW_FORMULAS = (
    "index", "several_terms", "learned_transformations", "modules", "linear_terms",
    "linear_splines", "linear_factor", "curve_response_linear",
)  # fmt: skip
add_knn = partial(add_fit, function="fregre_knn")
add_knn("default", formula="y ~ x", forms=ALL_FORMS, detail="extended")
for name, formula in {
    "lp": "y ~ lp(x, p=1, w=lambda t: t > 1.5)",
    "deriv": "y ~ deriv(x, 1:2)",
    "fourier": "y ~ fourier(x, 1, 5, quadrature='gauss6')",
    "pca": "y ~ pca(x, 2:3)",
    "pls": "y ~ pls(x, 2)",
    "index": "y ~ index(x)",
    "points": "y ~ points(x, 2)",
    "hshift": "y ~ hshift(x, 1)",
    "dtw": "y ~ dtw(x, 2)",
    "shapes": "y ~ shapes(x, size=400)",
    "patterns_segments_spectrum": "y ~ patterns(x, size=400) + segments(x, 2, share=1) "
    "+ spectrum(x, share=1)",
    "several_terms": "y ~ x + deriv(x2, 1) + euclid(z)",
    "skfda_metric": "y ~ metric(x, l1_distance)",
    "scipy_metric": "y ~ metric(x, cityblock)",
    "transformations": "y ~ savgol(detrend(snv(x), 1), 5)",
    "learned_transformations": "y ~ pca(scale(msc(x)), 2) + scale(z)",
    "curve_constant": "y ~ msc(x, REFERENCE)",
    "constants": "I(y + CUTOFF) ~ deriv(x, ORDERS) + lp(x2, 2, GRID_WEIGHTS, share=1)",
    "series_constant": "y ~ lp(between(x, LOOKUP['low'], LOOKUP['high']))",
    "modules": "np.log(positive) ~ x + special.expit(z)",
    "package_module": "y ~ lp(usc.fdata_deriv(x))",
    "package_function": "y ~ lp(differentiate(x))",
    "linear_terms": "y ~ x + poly(z, 2) + site + weight:y2",
    "linear_splines": "y ~ x + bs(z, df=3, lower_bound=-5, upper_bound=5) + I(site %in% SITES)",
    "linear_factor": "y ~ x + z + site",
    "several_responses": "cbind(y, y2) ~ x",
    "curve_response": "x2 ~ x",
    "curve_response_linear": "x2 ~ x + z",
}.items():
    add_knn(name, formula=formula, k=K, detail="basic" if name in SLOW_FORMULAS else "standard")
for name, options in {
    "window": {"k": 4, "kernel": "triangular", "window": "kth", "ties": "all"},
    "user_kernel": {"k": range(3, 7), "kernel": np.cos},
    "rank_weights": {"k": K, "rank_weights": "samworth"},
    "rank_weight_sequence": {"rank_weights": [3, 2, 1]},
    "mutual": {"k": K, "mutual": True},
    "local": {"k": K, "local": True},
    "local_linear": {"k": [8, 12], "degree": 1},
    "degree_search": {"k": [8, 12], "degree": "cv", "ridge": [0.1, 1.0]},
    "kriging": {"degree": "kriging", "detail": "extended"},
    "neighbor_kriging": {"k": 10, "degree": "kriging", "covariance": "matern"},
    "gcv": {"k": K, "cv": "gcv"},
    "folds": {"k": K, "cv": 4, "rng": 3, "n_jobs": 1},
    "generator": {"k": K, "cv": 4, "rng": np.random.default_rng(2)},
    "splitter": {"k": K, "cv": KFold(3, shuffle=True, random_state=0)},
    "group_splitter": {"k": K, "cv": GroupKFold(3), "groups": "subject"},
    "group_array": {"k": K, "groups": SCALARS.subject.to_numpy()},
    "weights": {"k": K, "weights": "weight"},
    "weight_series": {"k": K, "weights": SCALARS.weight - 1},
}.items():
    add_knn(name, formula="y ~ x", **options)
add_knn("partial_linear", formula="y ~ x + z", k=K, detail="extended")
add_knn("speckman", formula="y ~ x + z", k=K, linear="speckman")
add_knn("kriging_linear", formula="y ~ x + x2 + z", detail="basic", degree="kriging")
add_knn("auto", formula="y ~ auto(x)", detail="basic")
add_knn("auto_single", formula="y ~ auto(x)", detail="basic", k=K, degree=0, average=False)
add_case(
    "fregre_knn.auto_single.queried",
    partial(build_after_queries, CASES["fregre_knn.auto_single"]),
    FRAME,
    "basic",
)
add_knn("dot", formula="y ~ .", detail="basic", source=lambda: make_frame()[["y", "z", "x"]], k=K)
add_knn("column_types", formula="`fat %` ~ x", source=make_typed_frame, k=K)
add_knn(
    "date_constant",
    formula="I(y + (date > CUTOFF_DATE)) ~ x",
    source=make_typed_frame,
    k=K,
)
add_knn(
    "precomputed",
    formula="y ~ precomputed(D)",
    source=lambda: {"y": Y, "D": data.make_distances()},
    forms=("distance_mapping",),
    k=K,
)
add_knn("channel", formula="y ~ x['right']", k=K, forms=("swapped_channels",),
        source=lambda: make_mapping(data.make_named_channels()))  # fmt: skip
add_knn("unequal_series", formula="y ~ dtw(x)", k=K, forms=("unequal_series",),
        source=lambda: make_mapping(data.make_unequal_series()))  # fmt: skip
add_knn("irregular_response", formula="x ~ euclid(z)", source=data.make_irregular, k=K)
add_knn("irregular_log", formula="y ~ log(x)", detail="basic", source=data.make_irregular, k=K,
        forms=("irregular",))  # fmt: skip
add_case(
    "fregre_knn.updated",
    lambda: fk.fregre_knn("y ~ x", make_frame(), k=K).update(". ~ . + z", kernel="uniform"),
    FRAME,
)

# Forms of training data.
WIDE_FORMS = ("wide_mapping", "matrix_mapping", "reversed_wide", "frame")
DESCENDING_FORMS = ("reversed_wide", "reversed_matrix", "wide_mapping", "frame")
CHANNEL_FORMS = ("named_channels", "swapped_channels", "channel_array")
for name, (build_curves, forms) in {
    "matrix": (make_matrix, ("matrix_mapping", "wide_mapping", "matrix")),
    "wide": (data.make_wide, WIDE_FORMS),
    "descending_wide": (lambda: data.make_wide().iloc[:, ::-1], DESCENDING_FORMS),
    "descending_grid": (make_descending_curves, DESCENDING_FORMS),
    "dated_wide": (data.make_dated_wide, ("dated_wide", "matrix_mapping")),
    "uneven_grid": (lambda: make_curves(grid=np.geomspace(1, 3.2, 10)), ("fine_grid",)),
    "labeled_curves": (make_labeled_curves, FRAME),
    "basis": (lambda: make_curves().to_basis(BSplineBasis((1, 3.2), 5)), ("fine_grid",)),
    "gaps": (lambda: fk.fdata(data.make_gapped_matrix(), GRID), ("frame", "gaps", "irregular")),
    "channel_array": (data.make_channel_array, ("channel_array",)),
    "named_channels": (data.make_named_channels, CHANNEL_FORMS),
}.items():
    source = partial(lambda build: make_mapping(build()), build_curves)
    add_knn(f"data_{name}", formula="y ~ x", source=source, forms=forms, k=K)
DATES = pd.date_range("2020-01-01", periods=len(Y), name="day")
for name, index in {
    "date": DATES,
    "timezone": DATES.tz_localize("Europe/Madrid"),
    "period": DATES.to_period("D"),
    "multi": pd.MultiIndex.from_arrays([SCALARS.site, DATES]),
    "interval": pd.interval_range(0, len(Y)),
    "categorical": pd.CategoricalIndex([f"row {number}" for number in range(len(Y))]),
}.items():
    add_knn(f"{name}_index", formula="y ~ x", source=partial(make_indexed_frame, index), k=4)
add_knn("missing_rows", formula="y ~ x", source=make_incomplete_frame, k=K, na_action="omit")
add_knn("replicates", formula="y ~ x", source=make_replicates, k=K)
add_knn("irregular", formula="y ~ x", source=data.make_irregular, k=K, forms=("irregular", "frame"))
add_knn("irregular_channels", formula="y ~ pca(x, 2)", k=K, forms=("irregular_channels",),
        source=partial(data.make_irregular, value=["left", "right"]))  # fmt: skip
add_fit("default", "fregre_np", "y ~ x", detail="extended")
add_fit("local", "fregre_np", "y ~ x", h=[0.6, 1.0], local=True, kernel="gaussian")
add_fit("local_linear", "fregre_np", "y ~ pca(x, 2) + z", detail="basic", h=[1.5, 2.0], degree=1)

# Classifiers.
add_fit("default", "classif_knn", "label ~ x", forms=ALL_FORMS, detail="extended")
add_fit("condition", "classif_knn", "y > CUTOFF ~ pls(x, 2)", k=K, loss="misclassification")
add_fit("cut", "classif_knn", "cut(y, c(-Inf, 0, 1, Inf)) ~ x", k=K)
add_fit("categorical", "classif_knn", "label ~ x", make_typed_frame, k=K, class_weight="balanced")
add_fit("class_weight", "classif_knn", "binary ~ x", k=K, class_weight={"high": 2, "low": 1})
add_fit("splitter", "classif_knn", "binary ~ x", k=K, cv=StratifiedKFold(3), loss="log")
add_fit("local", "classif_knn", "label ~ x", k=K, local=True)
add_fit("integer_classes", "classif_knn", "subject ~ x", k=K)
add_fit("calibrated_linear", "classif_knn", "binary ~ x", k=[8, 12], degree=1)
add_fit("calibrated_kriging", "classif_knn", "label ~ x", degree="kriging")
add_fit("auto", "classif_knn", "binary ~ auto(x)", detail="basic")
add_fit("default", "classif_np", "label ~ x")

# Generalized linear and additive models.
add_fit("gaussian", "fregre_glm", "y ~ x + z", detail="extended")
add_fit("poisson", "fregre_glm", "events ~ pca(x, 2) + offset(log(exposure))", family="poisson")
add_fit("gamma", "fregre_glm", "positive ~ pca(x, 2) + site", weights="weight",
        family=families.Gamma(families.links.Log()))  # fmt: skip
add_fit("negative_binomial", "fregre_glm", "events ~ pls(x, 2)", cv=3,
        family="negative_binomial(log, 0.5)")  # fmt: skip
add_fit("gaussian", "fregre_gkam", "y ~ x + euclid(z)", detail="extended")
add_fit("poisson", "fregre_gkam", "events ~ x + z + offset(log(exposure))", family="poisson")
add_fit("binary", "classif_glm", "binary ~ pca(x, 2) + z", detail="extended")
add_fit("probit", "classif_glm", "binary ~ pca(x, 2)", family="binomial(probit)", groups="subject")
add_fit("multiclass", "classif_glm", "label ~ pca(x, 2)", class_weight="balanced")
add_fit("binary", "classif_gkam", "binary ~ x + z")
add_fit("multiclass", "classif_gkam", "label ~ x")
for name in ("default", "partial_linear", "local", "kriging", "curve_response"):
    add_queried_case(f"fregre_knn.{name}")
for name in ("classif_knn.default", "classif_knn.calibrated_linear", "fregre_gkam.gaussian"):
    add_queried_case(name)


# Forecasters and back-tests.
def add_forecaster(name, index=None, period=8, forms=(), detail="standard", **options):
    def build():
        return fk.forecast_knn(data.make_series(index, period), period, **options)

    add_case(f"forecast.{name}", build, forms, detail)


def run_backtest(**options):
    series = data.make_series(data.make_times())
    return fk.forecast_knn(series, 8, k=K).backtest(start="2021-03-29", **options)


def build_forecaster_with_gaps():
    series = data.make_series(data.make_times())
    series.iloc[[20, 21, 100]] = np.nan
    return fk.forecast_knn(series.drop(series.index[50]), 8, k=K)


add_case("forecast.array", lambda: fk.forecast_knn(data.make_series().to_numpy(), 8, k=K))
add_case("forecast.gaps", build_forecaster_with_gaps)
add_forecaster("monthly", pd.date_range("1990", periods=360, freq="MS"), 12, detail="extended")
add_forecaster("periods", pd.period_range("1990-01", periods=360, freq="M"), 12, k=K, center=True)
add_forecaster("sliding", data.make_times()[:96], window=8, step=2, horizon=[1, 3], k=K)
add_forecaster("term", data.make_times(), term="deriv(x, 1)", horizon=2, k=K)
add_forecaster("timezone", data.make_times("Europe/Madrid"), 24, k=K)
add_forecaster("calendar", data.make_times(), calendar=True, lags=[2], detail="basic")
add_forecaster(
    "exog", data.make_times(), forms=("exog",), detail="basic", exog=data.make_exog()[:-8]
)
add_forecaster(
    "future_exog", data.make_times(), exog=data.make_exog(), calendar=False, detail="basic", k=K
)
add_queried_case("forecast.monthly")
add_case("forecast.nested_fit", lambda: CASES["forecast.term"].build().fit)
add_case("backtest.default", run_backtest)
add_case("backtest.intervals", partial(run_backtest, refit=2, interval="prediction", level=0.8))
add_queried_case("backtest.default")


# Other native results.
def build_fit(formula="y ~ x + z"):
    return fk.fregre_knn(formula, make_frame(), k=K)


def run_comparison(response):
    models = [f"{response} ~ x", f"{response} ~ pca(x, 2)"]
    return fk.compare(models, make_frame(), cv=3, k=K)


add_case("compare.regression", partial(run_comparison, "y"))
add_case("compare.classification", partial(run_comparison, "label"))
add_case("anova", lambda: fk.anova(build_fit("y ~ x"), build_fit()))
add_case("importance", lambda: build_fit().importance(3))
add_case("augment", lambda: build_fit().augment(make_frame(NEW)))
add_case("curve_prediction", lambda: build_fit("x2 ~ x").predict(make_frame(NEW)))
add_case(
    "curve_interval", lambda: build_fit("x2 ~ x").predict(make_frame(NEW), "prediction", level=0.8)
)
add_case("summary.regression", lambda: build_fit().summary())
add_case("summary.classification", lambda: fk.classif_knn("label ~ x", make_frame()).summary())
add_case("summary.comparison", lambda: run_comparison("y").summary())
add_case("summary.backtest", lambda: run_backtest().summary())
add_case("summary.ported", lambda: usc.fregre_pc(make_curves(), Y).summary())
add_case("outliers.default", lambda: fk.outliers("x", make_frame()))
add_case("outliers.irregular", lambda: fk.outliers("log(x)", data.make_irregular()))
add_case("outliers.wide", lambda: fk.outliers("deriv(x, 1)", make_mapping(data.make_wide())))
add_case("cluster.kmeans", lambda: fk.cluster("x", make_frame()), ALL_FORMS)
add_case(
    "cluster.constants",
    lambda: fk.cluster("lp(x, np.sqrt(4), GRID_WEIGHTS)", make_indexed_frame(DATES), 2),
    FRAME,
)
add_case("cluster.ward", lambda: fk.cluster("x", make_frame(), 2, method="ward"), FRAME)
add_case("cluster.dtw", lambda: fk.cluster("dtw(x)", make_frame(), 3, method="average"), FRAME)
add_case("small_ball", lambda: fk.small_ball("pca(x, 2)", make_frame(), eps=[0.3, 0.6, 1.2]))
add_case("distances", lambda: fk.distances("deriv(x, 1)", make_frame(), make_frame(NEW)))
add_case("median_curve", lambda: fk.median_curve("x", make_frame()))
add_case("trimmed_mean", lambda: fk.trimmed_mean("x", make_frame()))
for name in ("compare.regression", "outliers.default", "cluster.kmeans"):
    add_queried_case(name)

# Estimators.
ESTIMATOR_FORMS = ("curves", "matrix", "wide")
for name, build in {
    "unfitted_regressor": lambda: fk.KNNRegressor("deriv(x, 1)", k=K, kernel="uniform"),
    "unfitted_classifier": lambda: fk.KNNClassifier(k=4, cv=KFold(3)),
    "regressor": lambda: fk.KNNRegressor(k=K).fit(make_curves(), Y),
    "regressor_wide": lambda: fk.KNNRegressor(k=K).fit(data.make_wide(), SCALARS[["y", "y2"]]),
    "regressor_weights": lambda: fk.KNNRegressor(degree="kriging").fit(
        make_matrix(), Y, groups=SCALARS.subject, sample_weight=SCALARS.weight
    ),
    "classifier": lambda: fk.KNNClassifier("pca(x, 2)", k=K).fit(make_matrix(), LABEL),
    "pipeline": lambda: make_pipeline(StandardScaler(), fk.KNNRegressor(k=K)).fit(make_matrix(), Y),
    "pipeline_function": lambda: make_pipeline(
        FunctionTransformer(fk.snv), fk.KNNRegressor(k=K)
    ).fit(make_curves(), Y),
    "grid_search": lambda: GridSearchCV(fk.KNNClassifier(), {"k": K}, cv=2).fit(
        make_matrix(), BINARY
    ),
}.items():
    add_case(f"estimator.{name}", build, ESTIMATOR_FORMS)

# Exceptions, and references to exported classes and functions.
for name, action in {
    "input": lambda: fk.fregre_knn("y ~ x", make_frame(), k=-1),
    "input_type": lambda: fk.fregre_knn(3, make_frame()),
    "formula": lambda: fk.fregre_knn("y ~ unknown", make_frame()),
    "warning": lambda: fk.fregre_knn("y ~ x", make_incomplete_frame()),
    "no_candidate": lambda: fk.fregre_np("y ~ x", make_frame(), h=[1e-3, 2e-3], cv="gcv"),
    "unknown_field": lambda: usc.fregre_np(make_curves(), Y)["unknown"],
    "not_ported": lambda: usc.classif_svm,
    "collinear": lambda: usc.fregre_lm("y ~ x + z + I(2 * z)", make_frame()),
    "basis_too_large": lambda: usc.fregre_basis(
        make_curves(), Y, usc.create_bspline_basis((1, 3.2), 20)
    ),
}.items():
    add_case(f"exception.{name}", partial(capture_exception, action))
add_case("exception.base", lambda: fk.FdaknnError("message"))
for module in (fk, usc, npfda, fk.datasets):
    add_case(f"callables.{module.__name__}", partial(get_public_callables, [module]))


# Curves, alone and in pandas containers.
def read_r_file(file_name):
    return fk.read_rdata(R_DATA_DIRECTORY / file_name)


def read_wide_file():
    with TemporaryDirectory() as directory:
        path = Path(directory) / "curves.csv"
        fk.to_wide(make_frame()[["y", "x"]]).to_csv(path, index=False)
        return fk.read_curves(path)


for name, build in {
    "grid": make_curves,
    "grid_slice": lambda: make_curves()[3:9:2],
    "grid_single": lambda: make_curves()[4],
    "grid_empty": lambda: make_curves()[:0],
    "grid_descending": make_descending_curves,
    "grid_gaps": lambda: fk.fdata(data.make_gapped_matrix(), GRID),
    "grid_labeled": lambda: fk.fdata(make_labeled_curves()),
    "grid_channels": lambda: fk.fdata({"left": make_matrix(), "right": -make_matrix()}, GRID),
    "grid_dates": lambda: fk.fdata(data.make_dated_wide()),
    "grid_transformed": lambda: fk.savgol(fk.detrend(fk.msc(fk.snv(make_curves(NEW)))), 5),
    "grid_series": lambda: make_frame().x,
    "grid_frame": make_frame,
    "grid_frame_slice": lambda: make_indexed_frame(DATES).iloc[[5, 1, 7]],
    "grid_frame_row": lambda: make_frame().iloc[3].to_dict(),
    "grid_from_long": lambda: fk.from_long(data.make_long(irregular=False), "id", "time", "left"),
    "show": lambda: fk.show(pd.DataFrame({"x": pd.Series(make_labeled_curves())})),
    "irregular": lambda: data.make_irregular().x.array,
    "irregular_slice": lambda: data.make_irregular().x.array[2:7],
    "irregular_single": lambda: data.make_irregular().x.iloc[2],
    "irregular_series": lambda: np.log(data.make_irregular().x),
    "irregular_frame": data.make_irregular,
    "irregular_frame_slice": lambda: data.make_irregular().iloc[[5, 1, 7]],
    "irregular_missing_row": lambda: data.make_irregular().reindex([1, 99, 3]),
    "irregular_channels": lambda: data.make_irregular(value=["left", "right"]),
    "irregular_completed": lambda: fk.fdata(data.make_irregular().x, gaps="complete")[:4],
    "dtypes": lambda: [data.make_irregular().x.dtype, make_frame().x.dtype],
    "read_curves": read_wide_file,
    "read_rdata_fdata": lambda: read_r_file("waves_fdata.rds"),
    "read_rdata_fd": lambda: read_r_file("waves_fd.rds"),
    "read_rdata_ldata": lambda: read_r_file("waves.rda"),
    "simulate_regression": lambda: fk.datasets.simulate_regression(30, n_points=8),
    "simulate_classes": lambda: fk.datasets.simulate_classes(30, n_points=8),
    "simulate_curve_response": lambda: fk.datasets.simulate_curve_response(
        30, n_points=8, n_response_points=8
    ),
    "tecator": lambda: fk.datasets.load_tecator().iloc[:3].copy(),
}.items():
    add_case(f"curves.{name}", build)


# Results of fda.usc's and npfda's functions.
def add_ported_case(name, call, forms=CURVES, queried=True):
    """Add the result of `call(curves)`, and if `queried` the same after reading its fields."""
    add_case(name, lambda: call(make_curves()), forms)
    if queried:
        add_queried_case(name)


def make_basis(size=5):
    return usc.create_bspline_basis((1, 3.2), size)


def build_model_from_scope(x, site):
    """Fit a formula that reads `x` and `site` from the caller's scope."""
    return usc.fregre_lm("y ~ site + x", SCALARS[["y"]])


def run_npfda(function, response, *arguments, **options):
    function = getattr(npfda, function)
    return function(response, make_matrix(), make_matrix(NEW), *arguments, **options)


for name, call in {
    "metric_lp": lambda x: usc.metric_lp(x, lp=1, w=GRID_WEIGHTS),
    "metric_lp_rectangular": lambda x: usc.metric_lp(make_curves(NEW), x),
    "metric_lp_slice": lambda x: usc.metric_lp(x)[:3],
    "metric_dtw": lambda x: usc.metric_dtw(x, w=2),
    "metric_hausdorff": lambda x: usc.metric_hausdorff(x),
    "metric_kl": lambda x: usc.metric_kl(x),
    "semimetric_basis": lambda x: usc.semimetric_basis(x, nbasis1=5),
    "semimetric_deriv": lambda x: usc.semimetric_deriv(x),
    "semimetric_fourier": lambda x: usc.semimetric_fourier(x, nbasis=5),
    "semimetric_hshift": lambda x: usc.semimetric_hshift(x),
    "semimetric_mplsr": lambda x: usc.semimetric_mplsr(x, class1=LABEL),
    "semimetric_pca": lambda x: usc.semimetric_pca(x, q=2),
    "mdist_field": lambda x: usc.fregre_np(x, Y).mdist,
    "fdata": lambda x: usc.fdata(make_matrix(), GRID, (0, 4), {"main": "title", "xlab": "time"}),
    "fdata_deriv": lambda x: usc.fdata_deriv(x[:4]),
    "fdata2fd": lambda x: usc.fdata2fd(x[:4], nbasis=5),
    "ldata": lambda x: usc.ldata(SCALARS[["y"]], x=x),
    "bases": lambda x: [make_basis(), usc.create_fourier_basis((1, 3.2), 5)],
    "rproc2fdata": lambda x: usc.rproc2fdata(4, GRID, rng=0),
    "func_mean_var": lambda x: [usc.func_mean(x), usc.func_var(x)],
    "func_med": lambda x: [usc.func_med_fm(x), usc.func_med_mode(x), usc.func_med_rp(x)],
    "func_trim": lambda x: [usc.func_trim_fm(x), usc.func_trim_mode(x), usc.func_trim_rp(x)],
    "arrays": lambda x: [usc.norm_fdata(x), usc.inprod_fdata(x[:3]), usc.h_default(x, len=5)],
    "cond_quantile": lambda x: usc.cond_quantile(0.5, make_curves(NEW), x, Y),
    "cond_mode": lambda x: usc.cond_mode(usc.cond_f(make_curves(NEW), [-1, 0, 1], x, Y)),
    "fdata2pc": lambda x: usc.fdata2pc(x),
    "create_pc_basis": lambda x: usc.create_pc_basis(x, [1, 2]),
    "depth_fm": lambda x: usc.depth_fm(x),
    "depth_mode": lambda x: usc.depth_mode(make_curves(NEW), x, metric=usc.semimetric_deriv),
    "depth_rp": lambda x: usc.depth_rp(x, nproj=5),
    "dcor_xy": lambda x: usc.dcor_xy(x, make_curves(channel=1)),
    "fanova_onefactor": lambda x: usc.fanova_onefactor(x, LABEL, nboot=20),
    "fdata_bootstrap": lambda x: usc.fdata_bootstrap(x, nb=10),
    "outliers_depth_pond": lambda x: usc.outliers_depth_pond(x),
    "optim_basis": lambda x: usc.optim_basis(x, numbasis=[4, 6]),
    "optim_np_knn": lambda x: usc.optim_np(x, h=[3, 5], type_s="S.KNN"),
    "optim_np_llr": lambda x: usc.optim_np(x, h=[0.5, 0.8], ker="Ker.epa", type_s="S.LLR"),
    "optim_np_user_kernel": lambda x: usc.optim_np(x, h=[0.5, 0.8], ker=np.cos),
    "fregre_pc": lambda x: usc.fregre_pc(x, Y, [1, 2], lambda_=1),
    "fregre_pc_cv": lambda x: usc.fregre_pc_cv(x, Y, 3),
    "fregre_pls": lambda x: usc.fregre_pls(x, Y, [1, 2]),
    "fregre_pls_cv": lambda x: usc.fregre_pls_cv(x, Y, 3),
    "fregre_basis": lambda x: usc.fregre_basis(x, Y, make_basis(6), make_basis(4)),
    "fregre_basis_cv": lambda x: usc.fregre_basis_cv(x, Y, [5, 6], [4], lambda_=[0, 1]),
    "fregre_np_knn": lambda x: usc.fregre_np(x, Y, 5, ker=np.cos, type_s="S.KNN"),
    "fregre_np_weights": lambda x: usc.fregre_np(x, Y, par_s={"w": SCALARS.weight}),
    "classif_np": lambda x: usc.classif_np(LABEL, x, h=[0.3, 0.6], weights="inverse"),
    "classif_kernel": lambda x: usc.classif_kernel(BINARY, x, h=[0.3, 0.6]),
    "classif_knn_matrix": lambda x: usc.classif_knn(BINARY, x, K, metric=usc.metric_lp(x)),
    "classif_knn_probabilities": lambda x: usc.classif_knn(LABEL, x, K).predict(x[:4], "probs"),
    "classif_depth_rp": lambda x: usc.classif_depth(LABEL, x, x[:4], par_depth={"nproj": 5}),
    "classif_depth_mode": lambda x: usc.classif_depth(
        BINARY, x, depth="mode", par_depth={"metric": usc.metric_lp}
    ),
    "classif_dd_glm": lambda x: usc.classif_dd(BINARY, x, ["FM", "mode"]),
    "classif_dd_knn": lambda x: usc.classif_dd(LABEL, x, classif="knn"),
    "classif_dd_maxd": lambda x: usc.classif_dd(BINARY, x, classif="MaxD"),
    "classif_dd_probabilities": lambda x: usc.classif_dd(BINARY, x).predict(x[:4], "probs"),
    "classif_kfold_knn": lambda x: usc.classif_kfold(
        "binary ~ x", make_frame(), "classif.knn", kfold=2, param_kfold={"knn": K}
    ),
    "kmeans_fd_function": lambda x: usc.kmeans_fd(x, metric=usc.metric_hausdorff, draw=False),
    "fregre_pc_matrix": lambda x: usc.fregre_pc(make_matrix(), Y, [1, 2]),
    "nested_fit": lambda x: usc.fregre_np(x, Y, metric="semimetric.deriv").fit,
    "nested_model": lambda x: usc.fregre_pc_cv(x, Y, 3).fregre_pc,
    "nested_clusters": lambda x: usc.kmeans_fd(x, draw=False).fit,
    "nested_smoother": lambda x: usc.optim_np(x, h=[0.3, 0.5]).fit,
}.items():
    forms = ("matrix",) if name == "fregre_pc_matrix" else CURVES
    add_ported_case(f"usc.{name}", call, forms, queried=False)
for name, call in {
    "fregre_np": lambda x: usc.fregre_np(x, Y),
    "fregre_np_cv": lambda x: usc.fregre_np_cv(x, Y, [0.3, 0.6]),
    "classif_knn": lambda x: usc.classif_knn(LABEL, x, K),
    "cond_f": lambda x: usc.cond_f(make_curves(NEW), [-1, 0, 1], x, Y),
    "optim_np": lambda x: usc.optim_np(x, h=[0.3, 0.5]),
    "kmeans_fd": lambda x: usc.kmeans_fd(x, draw=False),
    "outliers_depth_trim": lambda x: usc.outliers_depth_trim(x),
}.items():
    add_ported_case(f"usc.{name}", call, ("curves", "matrix"))
for name, build_options in {
    "name": lambda x: {"metric": "semimetric.fourier", "nbasis": 5},
    "euclidean": lambda x: {"metric": "metric.dist"},
    "ported_function": lambda x: {"metric": usc.semimetric_deriv, "nderiv": 2},
    "weighted": lambda x: {"lp": 1, "w": GRID_WEIGHTS},
    "pls": lambda x: {"metric": usc.semimetric_mplsr, "q": 2},
    "hausdorff": lambda x: {"metric": "metric.hausdorff"},
    "kl": lambda x: {"metric": usc.metric_kl},
    "basis": lambda x: {"metric": usc.semimetric_basis, "nbasis1": 5},
    "user_function": lambda x: {"metric": PairwiseMetric(l1_distance)},
    "plain_matrix": lambda x: {"metric": data.make_distances()},
    "ported_matrix": lambda x: {"metric": usc.semimetric_pca(x, q=2)},
    "pairwise_matrix": lambda x: {"metric": usc.metric_hausdorff(x)},
}.items():
    add_ported_case(
        f"usc.fregre_np_metric_{name}",
        lambda x, build_options=build_options: usc.fregre_np(x, Y, **build_options(x)),
        ("distances",) if name == "plain_matrix" else CURVES,
        queried=name in ("user_function", "ported_matrix"),
    )
for name, call in {
    "fregre_plm": lambda frame: usc.fregre_plm("y ~ z + x", frame, [0.3, 0.6]),
    "fregre_plm_matrix": lambda frame: usc.fregre_plm(
        "y ~ z + x", frame, [0.3, 0.6], metric=usc.metric_lp(frame.x)
    ),
    "fregre_lm": lambda frame: usc.fregre_lm(
        "y ~ site + poly(z, 2) + x + x2",
        frame,
        {"x": usc.create_pc_basis(frame.x, [1, 2]), "x2": make_basis()},
    ),
    "fregre_lm_constant": lambda frame: usc.fregre_lm("y ~ I(z > CUTOFF) + x", frame),
    "fregre_lm_module": lambda frame: usc.fregre_lm("np.log(positive) ~ x", frame),
    "fregre_lm_matrix": lambda frame: usc.fregre_lm("y ~ z + x", make_mapping(make_matrix())),
    "fregre_lm_wide": lambda frame: usc.fregre_lm("y ~ z + x", make_mapping(data.make_wide())),
    "fregre_lm_scope": lambda frame: build_model_from_scope(make_curves(), SCALARS.site),
    "fregre_lm_scope_matrix": lambda frame: build_model_from_scope(make_matrix(), SCALARS.site),
    "fregre_lm_scope_wide": lambda frame: build_model_from_scope(data.make_wide(), SCALARS.site),
    "fregre_glm": lambda frame: usc.fregre_glm(
        "events ~ z + x", "poisson", frame, subset=np.arange(len(Y)) > 1
    ),
    "fregre_gkam": lambda frame: usc.fregre_gkam("y ~ x", data=frame),
    "fregre_gkam_function": lambda frame: usc.fregre_gkam(
        "y ~ x", data=frame, par_metric={"x": {"metric": usc.metric_hausdorff}}
    ),
    "fregre_gsam": lambda frame: usc.fregre_gsam("y ~ s(z) + s(x)", data=frame),
    "classif_glm": lambda frame: usc.classif_glm("binary ~ z + x", frame),
    "classif_glm_majority": lambda frame: usc.classif_glm("label ~ x", frame, type="majority"),
    "classif_gkam": lambda frame: usc.classif_gkam("binary ~ x", frame),
    "classif_gsam": lambda frame: usc.classif_gsam("binary ~ s(x)", frame),
    "classif_kfold": lambda frame: usc.classif_kfold(
        "binary ~ x", frame, kfold=2, param_kfold={"pc": [1, 2]}
    ),
    "nested_effects": lambda frame: usc.fregre_gkam("y ~ x", data=frame).result,
}.items():
    forms = (
        ("matrix_mapping",)
        if name.startswith("fregre_lm") and name.endswith(("matrix", "wide"))
        else FRAME
    )
    add_case(f"usc.{name}", lambda call=call: call(make_frame()), forms)
for name in ("fregre_plm", "fregre_gkam", "classif_gkam"):
    add_queried_case(f"usc.{name}")

PCA = {"semimetric": "pca", "q": 2}
for name, build in {
    "funopare_knn": lambda: run_npfda("funopare_knn", Y, 5, 1, 3, (0, 1)),
    "funopare_knn_gcv": lambda: run_npfda("funopare_knn_gcv", Y, **PCA),
    "funopare_knn_lcv": lambda: run_npfda("funopare_knn_lcv", Y, **PCA),
    "funopare_kernel": lambda: run_npfda("funopare_kernel", Y, 3.0, **PCA),
    "funopare_kernel_cv": lambda: run_npfda("funopare_kernel_cv", Y, **PCA),
    "funopare_quantile_lcv": lambda: run_npfda("funopare_quantile_lcv", Y, **PCA),
    "funopare_mode_lcv": lambda: run_npfda("funopare_mode_lcv", Y, **PCA),
    "funopadi_knn_lcv": lambda: run_npfda("funopadi_knn_lcv", LABEL, 2, semimetric="mplsr"),
    "ffunopare_knn": lambda: run_npfda("ffunopare_knn", make_matrix(channel=1), 5, **PCA),
    "ffunopare_knn_gcv": lambda: run_npfda("ffunopare_knn_gcv", make_matrix(channel=1), **PCA),
    "mpdp": lambda: run_npfda("mpdp", Y, 2),
    "classif_npfda": lambda: npfda.classif_npfda(make_matrix(), n_clusters=2, **PCA),
}.items():
    add_case(f"npfda.{name}", build)
    add_queried_case(f"npfda.{name}")
for name, (arguments, semimetric) in {
    "fourier": ((0, 5, (0, 1)), "fourier"),
    "hshift": ((GRID,), "hshift"),
    "function": ((), cdist),
    "matrix": ((), cdist(make_matrix(slice(None)), make_matrix(slice(None)))),
}.items():
    build = partial(run_npfda, "funopare_knn", Y, 5, *arguments, semimetric=semimetric)
    add_case(f"npfda.funopare_knn_{name}", build)
for name, call in {
    "deriv": lambda x: npfda.semimetric_deriv(x, x, 1, 3, (0, 1)),
    "fourier": lambda x: npfda.semimetric_fourier(x, x, 0, 5, (0, 1)),
    "hshift": lambda x: npfda.semimetric_hshift(x, x, GRID),
    "mplsr": lambda x: npfda.semimetric_mplsr(LABEL, x, x, 2),
    "pca": lambda x: npfda.semimetric_pca(x, x, 2),
}.items():
    add_ported_case(f"npfda.semimetric_{name}", call, queried=False)
