"""The lines, labels and axes that `plot_curves` and the `plot` methods draw for curves."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from exploration_curves import GRID, WAVE, simulate_clusters, simulate_ou_curves

import fdaknn as fk


def get_plotted_curves(ax):
    """Return the y values of the line collections in `ax`, one row per curve."""
    return np.array(
        [line[:, 1] for collection in ax.collections for line in collection.get_segments()]
    )


@pytest.mark.parametrize("term", ["deriv(x, 1)", "fourier(x, 1)"])
def test_derivative_terms_plot_derivatives(term):
    data = {"x": fk.fdata(np.tile(WAVE, (3, 1)) + np.arange(3)[:, None], GRID * 2)}
    slopes = np.tile(np.pi * np.cos(2 * np.pi * GRID), (3, 1))
    assert get_plotted_curves(fk.plot_curves(term, data).axes[0]) == pytest.approx(slopes, abs=0.01)


def test_pca_term_plots_low_rank_reconstruction():
    lines = get_plotted_curves(fk.plot_curves("pca(x, 2)", {"x": simulate_ou_curves(30)}).axes[0])
    assert np.linalg.matrix_rank(lines - lines.mean(axis=0), 1e-9) == 2


def test_subsampling_retains_outliers_and_rare_groups_and_labels_are_escaped():
    x = simulate_ou_curves(900)
    x[7] += 9
    kind = ["$a^$"] * 450 + ["_b"] + ["c"] * 449
    data = pd.DataFrame({"x": fk.fdata(x, GRID), "kind": kind}, [f"${i}^$" for i in range(900)])
    figure = fk.plot_curves("x", data, by="kind")
    figure.canvas.draw()
    (ax,) = figure.axes
    assert len(get_plotted_curves(ax)) == 300 and ax.texts[0].get_text() == r"\$7^\$"
    assert all((get_plotted_curves(ax) == x[row]).all(axis=1).any() for row in (7, 450))
    assert len(ax.get_legend().get_texts()) == 3


def test_box_plot_of_parallel_curves_has_expected_envelopes():
    levels = np.append(np.linspace(-1, 1, 21), 30)
    (ax,) = fk.plot_curves("x", {"x": WAVE + levels[:, None]}, box=True).axes
    offsets = [np.mean(line.get_ydata() - WAVE) for line in ax.lines]
    assert offsets == pytest.approx([0, -1, 1], abs=1e-9)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(WAVE.max() + 0.5)
    assert [text.get_text() for text in ax.texts] == ["21"]


def test_invalid_by_argument_is_rejected():
    data = pd.DataFrame({"x": fk.fdata(simulate_ou_curves(9), GRID), "kind": range(9)})
    for by, message in (("kinds", "Did you mean"), ([1, 2], "9 rows"), (data.kind[::-1], "order")):
        with pytest.raises(fk.InputError, match=message):
            fk.plot_curves("x", data, by=by)


def test_result_plots_start_with_one_panel_per_term():
    data = {"x": simulate_clusters([10, 10])[0]}
    for result in (fk.outliers("x + deriv(x, 1)", data), fk.cluster("x + deriv(x, 1)", data)):
        assert [ax.get_ylabel() for ax in result.plot().axes][:2] == ["x", "x, derivative 1"]


def test_fit_plots_every_curve_variable():
    data = {
        "y": simulate_ou_curves(30)[:, 0],
        "a": simulate_ou_curves(30, 1),
        "b": simulate_ou_curves(30, 2),
    }
    fit = fk.fregre_knn("y ~ a + deriv(b, 1, share=1)", data, k=5)
    assert {"a", "b"} <= {ax.get_ylabel() for ax in fit.plot().axes}
    ax = plt.subplots()[1]
    fit.plot("curves", ax)
    assert {"a", "b"} <= {child_ax.get_ylabel() for child_ax in ax.child_axes}


def test_residual_plot_retains_largest_residuals():
    y = np.repeat(simulate_ou_curves(700, 1), 30, axis=1)
    y[:20, 601] += 100 + np.arange(20)
    fit = fk.fregre_knn("y ~ x", {"y": y, "x": simulate_ou_curves(700)}, k=100)
    lines = get_plotted_curves(fit.plot("residuals").axes[0])
    assert len(lines) == 300 and np.sum(lines.max(axis=1) > 80) == 20


def test_axis_labels_include_transformation_and_channel_name():
    values = np.random.default_rng(0).uniform(1, 2, (2, 10, 8))
    data = {"x": fk.fdata({"left": values[0], "right": values[1]})}
    for term, labels in ("x", ["left", "right"]), ("log(x)", ["log(x): left", "log(x): right"]):
        assert [ax.get_ylabel() for ax in fk.plot_curves(term, data).axes] == labels
