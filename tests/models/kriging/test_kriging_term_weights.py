"""The term weights that kriging estimates by maximum likelihood."""

import numpy as np

from fdaknn._fitting.problems import build_design, build_problem
from fdaknn._models.kriging.term_weights import estimate_term_weights
from fdaknn._models.neighbors_spec import FregreKnnSpec

A, B, C, IRRELEVANT, NOISE = np.random.default_rng(0).standard_normal((5, 150))
DATA = {
    "a": A,
    "b": B,
    "c": C,
    "irrelevant": IRRELEVANT,
    "y": np.sin(A) + np.sin(3 * B) + C + NOISE / 10,
}


def estimate_weights(data, extra_c_arguments=""):
    """Return the weights of the terms of `a`, `b`, `c` and `irrelevant`, in that order."""
    formula = f"y ~ euclid(a) + euclid(b) + euclid(c{extra_c_arguments}) + euclid(irrelevant)"
    problem = build_problem(build_design(formula, data, FregreKnnSpec(), {}), FregreKnnSpec())
    return [term.weight for term in problem.build_metric_spec(estimate_term_weights(problem))]


def test_term_weight_increases_with_response_curvature():
    low_frequency, high_frequency, linear, irrelevant = estimate_weights(DATA)
    assert high_frequency > low_frequency > linear > irrelevant == 0.001


def test_term_weights_ignore_units_and_row_order_and_keep_fixed_share():
    transformed = {name: 1e-9 * values[::-1] + 1e-6 for name, values in DATA.items()}
    assert estimate_weights(transformed) == estimate_weights(DATA)
    assert estimate_weights(DATA, ", share=7")[2] == 7
