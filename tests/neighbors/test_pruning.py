"""Pruning by lower bounds preserves the neighbours, and distance loops can be interrupted."""

import signal
import threading
from itertools import product

import brute_force
import numpy as np
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings, make_random_walks
from skfda import FDataGrid

import fdaknn as fk
from fdaknn._neighbors.pruning import Pruner
from fdaknn._semimetrics import batched_distances
from fdaknn._utils import parallel

pytestmark = ignore_far_curve_warnings

TERMS = [
    "dtw(x, 3)",
    "dtw(x, 0)",
    "dtw(x, 99, p=1)",
    "hshift(x, 4)",
    "hshift(x, 3, convention='npfda')",
    "lp(x, 1)",
    "lp(x, float('inf'))",
]
POWER_TERMS = ["lp(x, 300)", "dtw(x, 1, p=3, root=False)", "dtw(x, 0, p=0.5)", "lp(x, 1.5)"]
SAMPLE_BUILDERS = {
    "walks": lambda rng: make_random_walks(rng, 340, 18),
    "ties": lambda rng: rng.integers(-1, 2, (400, 9)).cumsum(axis=1) + 1e6,
    "duplicates": lambda rng: make_random_walks(rng, 400, 11)[rng.integers(400, size=600)],
    # Each bound equals its distance here, so only the rounding tolerance preserves ties.
    "levels": lambda rng: 0.1 * rng.permutation(340)[:, None] * np.ones(12),
    "channels": lambda rng: 1e-20 * rng.standard_normal((340, 10, 2)).cumsum(axis=1),
}


def set_pruning(monkeypatch, enabled):
    monkeypatch.setattr(Pruner, "is_cheaper", lambda *_: enabled)
    monkeypatch.setattr("fdaknn._neighbors.pruning._MIN_ROUND_SIZE", 64)


@pytest.mark.parametrize(
    ("term", "sample_name"),
    [*product(TERMS, SAMPLE_BUILDERS), *zip(POWER_TERMS, SAMPLE_BUILDERS, strict=False)],
)
def test_pruned_search_matches_exhaustive_search(monkeypatch, term, sample_name):
    rng = np.random.default_rng(0)
    values = SAMPLE_BUILDERS[sample_name](rng)
    x = FDataGrid(values, np.arange(values.shape[1]))
    data, new_data = {"x": x[20:], "y": rng.standard_normal(len(x) - 20)}, {"x": x[:20]}
    distances = fk.distances(term, data, new_data)
    # The last group is so large that the rows outside it fill less than one batch.
    groups = np.minimum(np.arange(len(x) - 20) // 3, 10)

    def compute_results():
        knn_fit = fk.fregre_knn(f"y ~ {term}", data, k=5, groups=groups, n_jobs=1)
        bandwidth_fit = fk.fregre_np(
            f"y ~ {term}", data, h=np.quantile(distances, 0.3), kernel="uniform"
        )
        return (
            knn_fit.loo_values,
            knn_fit.hat_matrix(new_data).toarray(),
            bandwidth_fit.predict(new_data),
        )

    set_pruning(monkeypatch, True)
    pruned_results = compute_results()
    set_pruning(monkeypatch, False)
    for actual, expected in zip(pruned_results, compute_results(), strict=True):
        assert_close(actual, expected, 1e-12)


@pytest.mark.parametrize(
    ("term", "compute_distance"),
    [
        ("dtw(x, 6)", brute_force.compute_dtw_distance),
        ("hshift(x, 6)", brute_force.compute_hshift_distance),
    ],
)
def test_pruning_skips_most_pairs_and_finds_nearest_neighbors(monkeypatch, term, compute_distance):
    rng = np.random.default_rng(1)
    x, new_x = make_random_walks(rng, 3000, 70), make_random_walks(rng, 40, 70)
    fit = fk.fregre_knn(f"y ~ {term}", {"x": x, "y": x[:, 0]}, k=4, kernel="uniform")
    pair_counts, compute_to_rows = [], batched_distances.BatchedDistances.compute_to_rows

    def count_and_compute(self, query, rows):
        pair_counts.append(len(rows))
        return compute_to_rows(self, query, rows)

    monkeypatch.setattr(batched_distances.BatchedDistances, "compute_to_rows", count_and_compute)
    neighbors = fit.neighbors({"x": new_x})
    assert 0 < sum(pair_counts) < len(x) * len(new_x) / 5
    distances = fk.distances(term, {"x": x}, {"x": new_x})
    assert (neighbors["neighbor"].to_numpy().reshape(-1, 4) == distances.argsort()[:, :4]).all()
    assert_close(
        neighbors["distance"][:4],
        [compute_distance(new_x[0], x[row], 6) for row in neighbors["neighbor"][:4]],
    )


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    ("term", "function_name"),
    [("dtw(x, 1500)", "fill_dtw_distances"), ("hshift(x, 1000)", "fill_shift_distances")],
)
def test_keyboard_interrupt_stops_within_one_batch_of_long_curves(
    monkeypatch, term, function_name, n_jobs
):
    x = make_random_walks(np.random.default_rng(2), 100, 3000)
    pair_counts = []
    first_call_lock = threading.Lock()

    def fill_and_interrupt(queries, batches, out, *_):
        pair_counts.append(out.size)
        out[:] = 1.0
        if first_call_lock.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if cancel_event := parallel._cancel_event.get():
            cancel_event.wait(10)

    monkeypatch.setattr(batched_distances, function_name, fill_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fk.fregre_knn(f"y ~ {term}", {"x": x, "y": x[:, 0]}, n_jobs=n_jobs)
    assert 0 < sum(pair_counts) <= n_jobs * batched_distances.LANE_COUNT
