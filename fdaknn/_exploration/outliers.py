"""Detection of outlying curves."""

import pandas as pd
from matplotlib.figure import Figure

from fdaknn._api.option_types import FormulaData, PanelAxes
from fdaknn._exploration.metric_sample import MetricSample
from fdaknn._exploration.outlier_scores import (
    MIN_OUTLIER_SAMPLE_SIZE,
    compute_neighbor_rank,
    compute_outlier_scores,
)
from fdaknn._persistence.records import State, Storable
from fdaknn._results.report import Report
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.parallel import limit_threads

# The maximum number of outliers that a summary lists. A heuristic.
_MAX_LISTED_OUTLIERS = 20


class Outliers(Storable):
    """Outlier scores and flags for a sample of curves, as returned by `outliers`."""

    def __init__(self, sample: MetricSample, scores: FloatArray) -> None:
        self._sample, self._scores = sample, scores

    def _to_state(self) -> State:
        return {"sample": self._sample, "scores": self._scores}

    def __repr__(self) -> str:
        labels = self._build_outlier_table().index
        label_text = f": {format_items(labels)}" if len(labels) else ""
        count_text = f"{len(labels)} of {len(self._sample)}"
        return f"<outliers: {self._sample.metric_description}; {count_text}{label_text}>"

    @property
    def score(self) -> pd.Series:
        """The distance to the k-th neighbour over its threshold; NaN in incomplete rows."""
        return self._sample.to_series(self._scores.max(axis=1), "score")

    @property
    def outlier(self) -> pd.Series:
        """Whether `score` exceeds 1; False in incomplete rows."""
        return (self.score > 1).rename("outlier")

    @property
    def scores(self) -> pd.DataFrame:
        """The score under each term, and under their joint distance. `score` is the maximum."""
        sample = self._sample
        names = [term.to_formula() for term in sample.metric_spec] + ["together"]
        return pd.DataFrame(
            sample.rows.pad_to_all_rows(self._scores),
            sample.index,
            names[: self._scores.shape[1]],
            copy=True,
        )

    def _build_outlier_table(self) -> pd.DataFrame:
        """Return the outliers by descending score, with the highest-scoring term if several."""
        table = self.score.to_frame()
        if self._scores.shape[1] > 1:
            table["largest under"] = self.scores.fillna(0).idxmax(axis=1).to_numpy()
        return table[self.outlier.to_numpy()].sort_values("score", ascending=False)

    def summary(self) -> Report:
        """Summarise the outliers.

        Returns
        -------
        Report
            The number of outliers, and a table of at most 20 by descending score.
        """
        table, n = self._build_outlier_table(), len(self._sample)
        facts = {
            "Neighbour": f"k = {compute_neighbor_rank(n)}",
            "Outliers": f"{len(table):,} ({len(table) / n:.1%})",
        }
        is_truncated = len(table) > _MAX_LISTED_OUTLIERS
        caption = f"The worst {_MAX_LISTED_OUTLIERS}" if is_truncated else "Outliers"
        return Report(
            "Outlying curves",
            self._sample.summary_facts | facts,
            {caption: table[:_MAX_LISTED_OUTLIERS]} if len(table) else {},
            [
                "The score is a curve's distance to its k-th neighbour, over the limit for an "
                "ordinary curve. Above 1 it is an outlier."
            ],
        )

    def plot(self, ax: PanelAxes | None = None) -> Figure:
        """Plot each term's view of the curves with the outliers highlighted, and the scores.

        Parameters
        ----------
        ax : sequence of Axes, default=None
            One axes per panel, of which the last shows the scores. None creates a figure.

        Returns
        -------
        Figure
            The figure that contains the plot.
        """
        from fdaknn._exploration.curve_plots import plot_outliers

        return plot_outliers(self._sample, self._scores.max(axis=1), ax)


def outliers(term: str, data: FormulaData | None = None, *, n_jobs: int | None = None) -> Outliers:
    """Detect the curves that are far from all but a few others.

    Parameters
    ----------
    term : str
        A distance term with one value for each argument, or several joined by `+`. A curve is an
        outlier if it is one under any term, or under their joint distance.
    data : DataFrame or mapping, default=None
        At least 8 curves. Names that are not in `data` are looked up in the caller's scope.
    n_jobs : int, default=None
        The maximum number of threads; None uses one per core. Results do not depend on it.

    Returns
    -------
    Outliers
        The score and the outlier flag of each row.

    See Also
    --------
    depth : The centrality of each curve.
    plot_curves : A plot of the curves with their outliers highlighted.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> odd = fk.outliers("absorp + deriv(absorp, 1)", meat)
    >>> len(meat[~odd.outlier]) > 210
    True
    """
    with limit_threads(n_jobs):
        sample = MetricSample(term, data)
        sample.check_size(MIN_OUTLIER_SAMPLE_SIZE, "outliers")
        return Outliers(sample, compute_outlier_scores(sample))
