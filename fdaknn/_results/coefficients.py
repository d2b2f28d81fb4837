"""The coefficients of a fit's linear terms, with their tests and confidence intervals."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fdaknn._results.attributes import FitAttributes, apply_thread_limit
from fdaknn._results.interval_options import check_level
from fdaknn._utils.arrays import FloatArray
from fdaknn.exceptions import InputError

# A value for each linear term; a DataFrame has a column for each response or grid point.
type CoefficientValues = pd.Series | pd.DataFrame


class FitCoefficients(FitAttributes):
    """The attributes of a fit's linear terms, in the units of the original variables."""

    def _unstandardize(self, standardized: FloatArray) -> CoefficientValues:
        """Return `standardized[term, column]` in the units of the original variables, labelled."""
        names, response = pd.Index(self.design.linear_names), self._response
        values, columns = standardized / self.design.z_scale[:, None], response.columns
        if response.kind == "number":
            return pd.Series(values[:, 0], index=names)
        if response.template is not None:
            columns = pd.Index(np.repeat(response.template.grid, response.template.values.shape[2]))
        return pd.DataFrame(values, index=names, columns=columns)

    @property
    @apply_thread_limit
    def params(self) -> CoefficientValues:
        """The coefficients of the linear terms; a column for each response or grid point."""
        return self._unstandardize(self.learner.coefficients.estimates)

    @property
    @apply_thread_limit
    def bse(self) -> CoefficientValues:
        """The standard errors of `params`, robust to heteroscedasticity and grouped rows."""
        return self._unstandardize(self.learner.coefficients.standard_errors)

    @property
    def tvalues(self) -> CoefficientValues:
        """The t statistics, `params / bse`."""
        return self.params / self.bse

    @property
    def _test_df(self) -> float:
        """The degrees of freedom of t tests: `df_resid`, but at most the unit count minus 1."""
        return min(self.df_resid, self._problem.n_units - 1)

    @property
    def pvalues(self) -> CoefficientValues:
        """The two-sided p-values of `tvalues`; the t test has min(`df_resid`, groups - 1) df."""
        return 2 * stdtr(self._test_df, -np.abs(self.tvalues))

    def conf_int(self, alpha: float = 0.05, *, level: float | None = None) -> pd.DataFrame:
        """Return confidence intervals for `params`, from Student's t distribution.

        Parameters
        ----------
        alpha : float, default=0.05
            One minus the confidence level, as in statsmodels. It must be at most 0.5.
        level : float, default=None
            The confidence level, as in R. If given, it overrides `alpha`.

        Returns
        -------
        DataFrame
            A row for each linear term, with the columns `lwr` and `upr`. If `params` has several
            columns, each bound has those as a second column level.

        See Also
        --------
        tidy : The coefficients, tests and intervals in one table.
        """
        if level is None and check_level(alpha, "alpha") > 0.5:
            raise InputError(f"alpha is one less the level; did you mean level={alpha}?")
        alpha = alpha if level is None else 1 - check_level(level)
        half_widths = stdtrit(self._test_df, 1 - alpha / 2) * self.bse
        return pd.concat(
            {"lwr": self.params - half_widths, "upr": self.params + half_widths}, axis=1
        )

    def _build_coefficient_table(self, level: float) -> pd.DataFrame:
        """Return a row for each coefficient, with its test and its interval at `level`.

        If `params` has several columns, a first column `response` (`t` for a curve) names them.
        """
        bounds, params = self.conf_int(level=level), self.params
        columns = {
            "estimate": params,
            "std_error": self.bse,
            "statistic": self.tvalues,
            "p_value": self.pvalues,
            "conf_low": bounds["lwr"],
            "conf_high": bounds["upr"],
        }
        table = pd.DataFrame(
            {name: values.to_numpy().T.ravel() for name, values in columns.items()}
        )
        table.insert(0, "term", list(params.index) * pd.DataFrame(params).shape[1])
        if params.ndim == 2:
            column_name = "t" if self._response.kind == "curve" else "response"
            table.insert(0, column_name, params.columns.repeat(len(params)))
        return table
