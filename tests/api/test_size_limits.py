"""Oversized lists, sizes and formulas are rejected before they are expanded."""

import itertools

import numpy as np
import pytest
from sklearn.model_selection import LeavePOut
from small_dataset import ROW_COUNT, make_frame

import fdaknn as fk

NAMES = [f"z{index}" for index in range(30)]
DATA = make_frame(**{name: np.sin(np.arange(ROW_COUNT) * (i + 1)) for i, name in enumerate(NAMES)})
SERIES = np.cos(np.arange(120))
# A call that takes a list, for each option.
CALLS = {
    "k": lambda values: fk.fregre_knn("y ~ x", DATA, k=values),
    "h": lambda values: fk.fregre_np("y ~ x", DATA, h=values),
    "local": lambda values: fk.fregre_knn("y ~ x", DATA, local=values),
    "ridge": lambda values: fk.fregre_knn("y ~ x", DATA, degree=1, ridge=values),
    "rank_weights": lambda values: fk.fregre_knn("y ~ x", DATA, rank_weights=values),
    "share": lambda values: fk.fregre_knn("y ~ x + euclid(a, share=values)", DATA),
    "q": lambda values: fk.fregre_knn("y ~ pca(x, values)", DATA),
    "intervals": lambda values: fk.fregre_knn("y ~ x", DATA).importance(values),
    "n_clusters": lambda values: fk.cluster("x", DATA, values),
    "lags": lambda values: fk.forecast_knn(SERIES, 6, lags=values),
    "horizon": lambda values: fk.forecast_knn(SERIES, 6, horizon=values),
}


@pytest.mark.parametrize("name", CALLS)
def test_huge_range_and_infinite_iterator_are_rejected(name):
    for values in (range(2, 10**30), itertools.count(2)):
        with pytest.raises(fk.InputError, match=f"({name}|values) may have at most"):
            CALLS[name](values)


def test_limit_is_inclusive():
    fk.fregre_np("y ~ x", DATA, h=np.ones(2000))
    with pytest.raises(fk.InputError, match="at most 2,000 values"):
        fk.fregre_np("y ~ x", DATA, h=np.ones(2001))


def test_product_of_candidate_lists_is_limited():
    with pytest.raises(fk.InputError, match="100,000 combinations"):
        fk.fregre_np("y ~ x", DATA, degree=1, h=range(1, 500), ridge=range(1, 500))


def test_replicate_count_is_limited():
    with pytest.raises(fk.InputError, match="n_boot must be an integer from 1 to 100000"):
        fk.fregre_knn("y ~ x", DATA).bootstrap(DATA, n_boot=10**9)


@pytest.mark.parametrize("cv", [itertools.repeat(([0, 1], [2])), LeavePOut(20)])
def test_split_count_is_limited(cv):
    with pytest.raises(fk.InputError, match="at most 10,000 splits"):
        fk.fregre_knn("y ~ x", DATA, cv=cv)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("*".join(NAMES), "at most 10 variables"),
        (":".join(NAMES[:11]), "at most 10 variables"),
        ("/".join(NAMES[:11]), "at most 10 variables"),
        (f"({'+'.join(NAMES)})^4", "at most 10,000 terms"),
        (f"({'+'.join(NAMES)})^{'9' * 400}", "at most 10,000 terms"),
        ("*".join(NAMES[:6]), "at least 57 linear columns"),
        (":".join(f"bs({name}, df=20)" for name in NAMES[:7]), "1,280,000,000 linear columns"),
        ("bs(a, df=10^9)", "df must be an integer from 0 to 40"),
        ("cr(a, 10^9)", "df must be"),
        ("cc(a, df=10^9)", "df must be"),
        ("bs(a, knots=c(2), degree=10^9)", "degree must be"),
        ("cr(a, knots=seq(1.5, 2, length.out=10^4))", "knots may have at most 40"),
        ("te(cr(a, df=7), cr(b, df=7))", "at most 40 columns"),
        ("poly(a, 101)", "from 1 to 100"),
        ("cut(a, seq(0, 4, length.out=1000))", "levels .* at most 40"),
        ("C(count, levels=range(10^9))", "levels .* at most 40"),
        ("I(a %in% 1:10^9)", "at most 1,000,000 values"),
        ("I(a %in% seq(0, 1, 1e-320))", "at most 1,000,000 values"),
        (f"I({'+'.join('a' * 220)})", "too long a chain"),
        (f"I({'-' * 300}a)", "too long a chain"),
        (f"I({'-' * 7000}a)", "too long a chain"),
        ("(" * 101 + "a" + ")" * 101, "at most 100 deep"),
        ("abs(" * 300 + "a" + ")" * 300, "at most 100 deep"),
    ],
    ids=lambda text: text[:30],
)
def test_oversized_term_is_rejected(term, message):
    with pytest.raises(fk.InputError, match=message):
        fk.fregre_knn(f"y ~ x + {term}", DATA)


@pytest.mark.parametrize(
    ("term", "expected_names"),
    [
        ("(" * 100 + "a" + ")" * 100, ["a"]),
        ("(a + b)^1000", ["a", "b", "a:b"]),
        (":".join(NAMES[:10]), [":".join(NAMES[:10])]),
    ],
    ids=["brackets", "power", "order"],
)
def test_term_within_limits_is_fitted(term, expected_names):
    assert list(fk.fregre_glm(f"y ~ {term}", DATA).params.index) == expected_names
