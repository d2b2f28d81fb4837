"""The result classes of linear and additive models, which report the effect of each term."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdaknn._models.glm.effects import compute_effect_bands
from fdaknn._models.glm.learner import AdditiveLearner
from fdaknn._models.kriging.covariances import VARIOGRAMS
from fdaknn._results.argument_types import NewData
from fdaknn._results.attributes import apply_thread_limit
from fdaknn._results.classification import ClassificationFit
from fdaknn._results.coefficients import CoefficientValues
from fdaknn._results.effect_tables import build_beta_table, get_outcome_labels
from fdaknn._results.fit import Fit
from fdaknn._results.interval_options import check_level
from fdaknn._results.regression import RegressionFit
from fdaknn._results.report import Report
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError

# A summary omits the table of distance terms if it has more rows than this. A heuristic.
_MAX_SUMMARY_TERMS = 24


class AdditiveFit(Fit):
    """The base of fits with a linear predictor. All effects are on the scale of the link.

    Effects on classes are on the log odds against the first class. With several responses or more
    than two classes, tables have an additional level for them.
    """

    learner: AdditiveLearner

    @property
    def _outcome_labels(self) -> pd.Index:
        """The labels of the responses or classes that each have a model."""
        return get_outcome_labels(self.learner)

    @property
    def _term_names(self) -> list[str]:
        """The text of each distance term, with its selected arguments."""
        return [term.to_formula() for term in self.learner.metric_spec]

    def _concat_outcomes(self, tables: list[pd.DataFrame], axis: int) -> pd.DataFrame:
        """Concatenate one table per outcome along `axis`, keyed by outcome if there are several."""
        if len(tables) == 1:
            return tables[0]
        return pd.concat(tables, axis=axis, keys=self._outcome_labels)

    def _unstandardize(self, standardized: FloatArray) -> CoefficientValues:
        values = standardized / self.design.z_scale[:, None]
        table = pd.DataFrame(values, pd.Index(self.design.linear_names), self._outcome_labels)
        return table if table.shape[1] > 1 else table.iloc[:, 0].rename(None)

    @property
    def _test_df(self) -> float:
        return self.learner.test_df

    @property
    def formula_opt(self) -> str:
        """The formula with each cross-validated argument set to its selected value."""
        return self.design.parsed_formula.format_expanded(" + ".join(self._term_names))

    @property
    def ranking(self) -> pd.DataFrame:
        """The candidate terms that were evaluated, best first."""
        return _remove_term_weights(super().ranking)

    @property
    def cv(self) -> pd.DataFrame:
        """The cross-validation criterion, in the column `error`, of the candidate terms."""
        return _remove_term_weights(super().cv)

    @property
    def intercept(self) -> float | pd.Series:
        """The constant of the linear predictor, to which `effects` and any offset are added."""
        values = self.learner.intercepts
        return float(values[0]) if len(values) == 1 else pd.Series(values, self._outcome_labels)

    @property
    def deviance(self) -> float | pd.Series:
        """The deviance of the fitted values; a Series for several responses."""
        pairs = zip(self.learner.fits, self.learner.outcomes.by_column, strict=False)
        values = [fit.deviance / outcome.class_dispersion for fit, outcome in pairs]
        return values[0] if len(values) == 1 else pd.Series(values, self._outcome_labels)

    @property
    def terms(self) -> pd.DataFrame:
        """Each distance term's `basis`, its `penalty` and its degrees of freedom `df`."""
        tables = []
        # The classes of a multinomial model share one row of settings.
        for solution, term_settings in zip(
            self.learner.fits, self.learner.smoothness, strict=False
        ):
            term_dfs = map(solution.compute_degrees_of_freedom, solution.spans)
            per_term = zip(term_settings, solution.bases, term_dfs, strict=True)
            rows = [
                (name + " covariance" * (name in VARIOGRAMS), penalty * basis.is_penalized, df)
                for (name, penalty), basis, df in per_term
            ]
            tables.append(pd.DataFrame(rows, self._term_names, ["basis", "penalty", "df"]))
        return self._concat_outcomes(tables, 0)

    @apply_thread_limit
    def effects(
        self,
        newdata: NewData | None = None,
        interval: Literal["confidence"] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Return each term's contribution to the linear predictor, centred on the training rows.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The predictors of the new rows. If None, the training rows are used.
        interval : {"confidence"}, default=None
            Add pointwise confidence intervals.
        level : float, default=0.95
            The confidence level, strictly between 0 and 1.

        Returns
        -------
        DataFrame
            A column for each distance term, then for each linear coefficient. With `interval`,
            `fit`, `lwr` and `upr` each have those columns.

        See Also
        --------
        plot_effects : A plot of the distance terms' effects.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> fit = fk.fregre_glm("fat ~ pca(absorp, 3) + protein", meat)
        >>> total = fit.intercept + fit.effects().sum(axis=1)
        >>> bool((total - fit.fitted_values).abs().max() < 1e-9)
        True
        """
        check_choice("interval", interval, ("confidence", None))
        rows, learner = self._build_rows(newdata), self.learner
        level, term_names = check_level(level), self._term_names
        bands = compute_effect_bands(learner, rows, level if interval else None)

        def build_table(values: FloatArray) -> pd.DataFrame:
            columns = [*term_names, *self.design.linear_names]
            by_outcome = np.moveaxis(rows.pad_to_all_rows(values), 1, 0)
            tables = [pd.DataFrame(matrix, rows.index, columns) for matrix in by_outcome]
            return self._concat_outcomes(tables, 1)

        tables = dict(zip(("fit", "lwr", "upr"), map(build_table, bands), strict=False))
        return pd.concat(tables, axis=1) if interval else tables["fit"]

    @apply_thread_limit
    def beta(self, level: float = 0.95) -> pd.DataFrame:
        """Return the coefficient function β(t) of each term whose effect is ∫β(t) x(t) dt.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the pointwise band, strictly between 0 and 1.

        Returns
        -------
        DataFrame
            The columns are `term`, `t`, `beta`, `se`, `lwr` and `upr`, with `channel` and
            `response` if there are several.

        Raises
        ------
        InputError
            If no term is linear in a curve.

        See Also
        --------
        plot_effects : A plot of β(t) with its band.

        Examples
        --------
        >>> import fdaknn as fk
        >>> fk.fregre_glm("fat ~ absorp", fk.datasets.load_tecator()).beta().shape
        (100, 6)
        """
        return build_beta_table(self.learner, level)

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Return the odds ratio for a unit increase in each linear term.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, strictly between 0 and 1.

        Returns
        -------
        DataFrame
            The columns `odds_ratio`, `lwr` and `upr`, indexed by `term`, and also by `response` if
            there are several outcomes. The name of the columns says which odds are meant.

        Raises
        ------
        InputError
            If the link is not the logit.

        Examples
        --------
        >>> import fdaknn as fk
        >>> fit = fk.classif_glm("fat > 20 ~ pca(absorp, 2) + protein", fk.datasets.load_tecator())
        >>> bool(fit.odds_ratios().upr["protein"] < 1)
        True
        """
        if (link := self.learner.family.link) != "logit":
            raise InputError(f"Odds ratios need a logit link, not {link}; see params, conf_int().")
        table = self._build_coefficient_table(level)
        table = table.set_index([name for name in ("response", "term") if name in table])
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["estimate", "conf_low", "conf_high"]])
        ratios = ratios.set_axis(["odds_ratio", "lwr", "upr"], axis=1)
        return ratios.rename_axis(columns=self.learner.outcomes.describe_odds())

    def summary(self) -> Report:
        """Return a report of the call, the family, the terms, the coefficients and the errors.

        Returns
        -------
        Report
            It prints as text, displays as HTML in a notebook, and has `as_latex()`. Its `facts`,
            `tables` and `notes` hold the contents.
        """
        report, terms = super().summary(), self.terms
        del report.facts["Semi-metric"]
        tables = {"Distance terms": terms} if 0 < len(terms) <= _MAX_SUMMARY_TERMS else {}
        if len(terms) > _MAX_SUMMARY_TERMS:
            report.notes.append("The table of distance terms is in fit.terms.")
        for caption, table in report.tables.items():
            if caption.startswith("Linear terms") and self.learner.family.is_binary:
                tables["Linear terms"] = table
                if self.learner.family.link == "logit":
                    ratios = self.odds_ratios().set_axis(table.index)
                    tables["Odds ratios"] = ratios.set_axis(["Estimate", "2.5%", "97.5%"], axis=1)
            else:
                tables[caption.replace("semi-metrics and degrees", "terms")] = table
        if terms.index.nlevels > 1:
            terms.index = [f"{outcome}: {term}" for outcome, term in terms.index]
        report.tables = tables
        return report

    @apply_thread_limit
    def plot_effects(self, level: float = 0.95, ax: Axes | Sequence[Axes] | None = None) -> Figure:
        """Draw the effect of each distance term in its own panel.

        A term that is linear in a curve shows β(t) with its band. A term with one coordinate shows
        its effect with a band. Any other term shows its rows, coloured by their effect.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the pointwise bands.
        ax : Axes or sequence of Axes, default=None
            The axes to draw on, one for each distance term. If None, a new figure is created.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that contains the plots.

        See Also
        --------
        effects : The effects as a table.
        beta : The coefficient functions as a table.
        """
        from fdaknn._plotting.effects import plot_term_effects
        from fdaknn._results.effect_plot_data import build_term_effects

        if not self._term_names:
            raise InputError("This fit has no distance term to plot; see tidy() or effects().")
        effects = build_term_effects(self.learner, level)
        return plot_term_effects(effects, self.learner.family.link, ax)


def _remove_term_weights(table: pd.DataFrame) -> pd.DataFrame:
    """Remove `share=1.0` from the `semimetric` column: additive terms have no term weights."""
    return table.replace({"semimetric": {re.escape(", share=1.0"): ""}}, regex=True)


class AdditiveRegressionFit(AdditiveFit, RegressionFit):
    """A fitted linear or additive regression, as returned by `fregre_glm` and `fregre_gkam`.

    It extends `RegressionFit` with the parts of the linear predictor: `effects`, `intercept`,
    `terms`, `beta`, `odds_ratios`, `deviance` and `plot_effects`. Effects are on the scale of the
    link, and predictions on that of the response. Several responses have a model each, and tables
    then have an additional level for them.

    See Also
    --------
    RegressionFit : The inherited methods and attributes.
    AdditiveClassificationFit : The result for a categorical response.
    """

    # Without "cv": there is no k or h to plot the error against.
    _plot_names = RegressionFit._plot_names[1:]


class AdditiveClassificationFit(AdditiveFit, ClassificationFit):
    """A fitted linear or additive classifier, as returned by `classif_glm` and `classif_gkam`.

    It extends `ClassificationFit` with the parts of the linear predictor: `effects`, `intercept`,
    `terms`, `beta`, `odds_ratios`, `deviance` and `plot_effects`. Effects are on the scale of the
    link. For the logit, that is the log odds of each class against the first. With more than two
    classes the model is multinomial, and tables have an additional level for them.

    See Also
    --------
    ClassificationFit : The inherited methods and attributes.
    AdditiveRegressionFit : The result for a numeric response.
    """

    _plot_names = ClassificationFit._plot_names[1:]

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Return a row for each linear coefficient, or for each class if there are none.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the coefficients' intervals, strictly between 0 and 1.

        Returns
        -------
        DataFrame
            For coefficients, the columns are `term`, `estimate`, `std_error`, `statistic`,
            `p_value`, `conf_low` and `conf_high`, after `response` if there are over two classes.
            For classes, they are `class`, `n`, `accuracy` and `precision`.
        """
        if self.design.linear_names:
            return self._build_coefficient_table(level)
        return super().tidy(level)
