"""The design matrix of the linear terms, built with patsy."""

import datetime
import math
import re
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from fdaknn._formula.coercion import FormulaValue, coerce_to_numeric, is_factor, to_formula_array
from fdaknn._formula.splines import MAX_DEGREE, SPLINES
from fdaknn._formula.syntax import Translation
from fdaknn._formula.trees import get_callee_name, parse_code, vectorize_code
from fdaknn._utils.arrays import BoolArray, FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.memory import check_memory
from fdaknn._utils.validation import check_integer, ensure_list
from fdaknn.exceptions import FdaknnError, InputError

# The types of dates and durations, which patsy would treat as the levels of a factor.
_TEMPORAL_TYPES = (datetime.date, datetime.timedelta, pd.Period)


def format_error_cause(error: BaseException) -> str:
    """Return the message of `error`, raised by a formula's code, as the end of a sentence."""
    prefix = "" if isinstance(error, FdaknnError) else f"{type(error).__name__}: "
    # Hide the private name that Python reports for a function called with wrong arguments.
    return prefix + re.sub(r"^(_\w+|\S*<\w+>\S*)\(\) ", "a function ", str(error)).rstrip(".")


class _OrthogonalPolynomials:
    """R's `poly`, as a patsy stateful transform: fitted to training rows, and applied to any."""

    def __init__(self) -> None:
        self._chunks: list[FloatArray] = []

    def memorize_chunk(self, x: FormulaValue, degree: int = 1, raw: bool = False) -> None:
        """Store the training values `x`, and `degree`."""
        if np.ndim(degree):
            raise InputError("poly takes one variable, then its degree")
        self._chunks.append(np.asarray(coerce_to_numeric(x), dtype=float))
        self._degree = check_integer("degree", degree, 1, MAX_DEGREE)

    def memorize_finish(self) -> None:
        """Validate the degree, and orthogonalise the powers of the stored values by QR."""
        x = np.concatenate(self._chunks)
        max_degree = len(np.unique(x)) - 1
        self._degree = check_integer(
            "degree", self._degree, 1, max_degree, " (the distinct values less 1)"
        )
        self._center, self._scale = x.mean(), x.std() or 1.0
        r = np.linalg.qr(self._compute_powers(x), mode="r")
        self._orthogonalizer = np.linalg.inv(r * np.sign(np.diag(r))[:, None])

    def _compute_powers(self, x: FloatArray) -> FloatArray:
        """Return the powers 0 to degree of standardised `x`, as columns."""
        return np.vander((x - self._center) / self._scale, self._degree + 1, increasing=True)

    def transform(self, x: FormulaValue, degree: int = 1, raw: bool = False) -> FloatArray:
        """Return the polynomials of degree 1 and above at `x`; plain powers if `raw`."""
        x = np.asarray(coerce_to_numeric(x), dtype=float)
        powers = (
            np.vander(x, self._degree + 1, increasing=True)
            if raw
            else self._compute_powers(x) @ self._orthogonalizer
        )
        return powers[:, 1:]


# The functions that only linear terms may call. The keys are public.
LINEAR_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in {*patsy.builtins.__all__} - {"I", "scale"}},
    **SPLINES,
    "poly": patsy.stateful_transform(_OrthogonalPolynomials),
    "offset": coerce_to_numeric,
}


class _FormulaFactor(patsy.EvalFactor):  # type: ignore[misc]
    """A patsy factor that uses the user's spelling of `code` in column names and errors."""

    def __init__(self, code: str, translation: Translation, is_main_effect: bool) -> None:
        self.formula_text = translation.format_code(code)
        self._name = translation.format_code(code, quote=False)
        self.source = code
        origin = patsy.Origin(self.formula_text, 0, len(self.formula_text))
        super().__init__(vectorize_code(code), origin=origin)
        # An empty interval of `cut` is rejected later; other unused levels are dropped.
        self._keeps_empty_levels = get_callee_name(parse_code(code)) == "cut"
        self._levels: list[object] | None = None
        self._row_count = 0
        # The columns of these splines can sum to 1, which would duplicate the intercept.
        is_spline = get_callee_name(parse_code(code)) in SPLINES
        self._spans_intercept: bool | None = None if is_spline and is_main_effect else False

    def eval(self, memorize_state: object, data: Mapping[str, FormulaValue]) -> FormulaValue:
        """Return the value on `data`. The first (training) call fixes its levels and columns."""
        value = super().eval(memorize_state, data)
        if self._spans_intercept is None:
            self._spans_intercept = np.allclose(np.sum(np.asarray(value), axis=1), 1)
        if self._spans_intercept:
            return np.asarray(value)[:, 1:]
        is_boxed = isinstance(value, type(patsy.builtins.C(None)))
        labels = value.data if is_boxed else value
        contrast, levels = (value.contrast, value.levels) if is_boxed else (None, None)
        if not is_factor(labels):
            self._check_level_count(levels, labels)
            return value
        if self._levels is None:
            factor = pd.Categorical(labels)
            factor = factor if self._keeps_empty_levels else factor.remove_unused_categories()
            self._levels = factor.categories.tolist()
        levels = self._levels if levels is None else levels
        self._check_level_count(levels, labels)
        return patsy.builtins.C(to_formula_array(labels), contrast, levels)

    def _check_level_count(self, levels: FormulaValue, labels: FormulaValue) -> None:
        """Raise InputError if there are more `levels` than training `labels`.

        patsy would allocate a square matrix of that order.
        """
        if levels is not None:
            self._row_count = self._row_count or len(labels)
            ensure_list(levels, f"The list of levels of {self.formula_text}", self._row_count)

    def name(self) -> str:
        """Return the name that patsy uses for this factor's columns."""
        return self._name


class _KeepMissingAction(patsy.NAAction):  # type: ignore[misc]
    """An NAAction that keeps the rows that patsy would drop.

    `missing_levels` lists `(origin, row mask)` for each categorical factor with missing values.
    """

    def handle_NA(self, values: list[Any], is_NAs: list[BoolArray], origins: Any) -> list[Any]:
        """Return `values` with level 0 for each missing level, and record those rows."""
        self.missing_levels, values = [], list(values)
        for index, (is_missing, origin) in enumerate(zip(is_NAs, origins, strict=True)):
            if values[index].ndim == 1 and is_missing.any():
                values[index] = np.where(is_missing, 0, values[index])  # patsy rejects the code -1.
                self.missing_levels.append((origin, is_missing))
        return values


class LinearTerms:
    """The coding of the linear `terms`, fitted to the training `variables`.

    The matrix has no intercept column, since the intercept belongs to the curves' part. For each
    column, `names` has its name, `factor_codes` the code of its factors, and `is_offset` whether
    it is an offset.
    """

    def __init__(
        self,
        terms: list[tuple[str, ...]],
        translation: Translation,
        namespace: Mapping[str, Any],
        variables: Mapping[str, Any],
    ) -> None:
        self._translation = translation
        codes = dict.fromkeys(code for term in terms for code in term)
        for code in codes:
            match = re.fullmatch(r"(factor\(|C\()?(\w+)\)?", code)
            if match and isinstance(column := variables.get(match[2]), pd.Series):
                self._check_levels(code, column, bool(match[1]))
        main_effects = {term[0] for term in terms if len(term) == 1}
        factors = {code: _FormulaFactor(code, translation, code in main_effects) for code in codes}
        patsy_terms = [patsy.Term([factors[code] for code in term]) for term in terms]
        self._check_column_count(patsy_terms, namespace, variables)
        self._design_info = self._build_design_info(patsy_terms, namespace, variables)
        self.names: list[str] = self._design_info.column_names[1:]
        self.factor_codes: list[list[str]] = [
            [factor.source for factor in term.factors]
            for term, columns in self._design_info.term_slices.items()
            for _ in self._design_info.column_names[columns]
        ][1:]
        offset_flags = [
            [get_callee_name(parse_code(code)) == "offset" for code in codes]
            for codes in self.factor_codes
        ]
        if any(any(flags) and len(flags) > 1 for flags in offset_flags):
            translation.raise_error(
                "offset(...) cannot be part of an interaction; add it by +.", "offset"
            )
        self.is_offset = np.array([flags[0] for flags in offset_flags])
        for factor, info in self._design_info.factor_infos.items():
            if info.type == "categorical" and len(info.categories) < 2:
                translation.raise_error(
                    f"{factor.formula_text} has one level only, so it is collinear with the "
                    "intercept. Remove it from the formula.",
                    factor.formula_text,
                )

    def _build_design_info(
        self, terms: list[patsy.Term], namespace: Mapping[str, Any], variables: Mapping[str, Any]
    ) -> patsy.DesignInfo:
        """Return patsy's coding of an intercept and `terms`, fitted to `variables`."""
        try:
            (design_info,) = patsy.design_matrix_builders(
                [[patsy.INTERCEPT, *terms]],
                lambda: iter([variables]),
                patsy.EvalEnvironment([namespace]),
                _KeepMissingAction(),
            )
        except Exception as error:  # The formula's own code runs here, and may raise anything.
            self._raise_evaluation_error(error)
        return design_info

    def _check_column_count(
        self, terms: list[patsy.Term], namespace: Mapping[str, Any], variables: Mapping[str, Any]
    ) -> None:
        """Raise InputError if the interactions in `terms` need more columns than there are rows.

        Only their factors are coded, so this is quick however many columns they would have.
        """
        interactions = [term.factors for term in terms if len(term.factors) > 1]
        factors = dict.fromkeys(factor for factors in interactions for factor in factors)
        main_effects = [patsy.Term([factor]) for factor in factors]
        design_info = self._build_design_info(main_effects, namespace, variables)
        widths = {
            term.factors[0]: columns.stop - columns.start
            for term, columns in design_info.term_slices.items()
            if term.factors
        }
        column_count = sum(math.prod(map(widths.__getitem__, factors)) for factors in interactions)
        row_count = max(map(len, variables.values()))
        if column_count > row_count:
            raise InputError(
                f"The interactions have at least {column_count:,} linear columns, which cannot be "
                f"estimated from {row_count:,} rows. Cross fewer variables."
            )
        check_memory(40 * column_count * row_count, "The interactions", "Cross fewer variables.")

    def _check_levels(self, code: str, column: pd.Series, is_declared_factor: bool) -> None:
        """Raise an error if `column` would be a factor of dates, or one with too many levels.

        `is_declared_factor` says that `code` wraps it in `factor` or `C`, which permits dates.
        """
        if column.dtype.kind in "fiub" and not is_declared_factor:
            return
        part, level_count = self._translation.format_code(code), column.nunique()
        if (
            column.dtype == object
            and isinstance(column.iloc[0], _TEMPORAL_TYPES)
            and not is_declared_factor
        ):
            self._translation.raise_error(
                f"{part} holds dates or times. Convert it to numbers for a trend, write "
                f"factor({part}) for a level each, or remove it with '- {part}'.",
                part,
            )
        if level_count > max(len(column) / 2, 2):
            self._translation.raise_error(
                f"{part} has {level_count:,} levels in {len(column):,} rows "
                f"({format_items(column.unique(), 3)}), too many to estimate. "
                f"Convert it to numbers, or remove it with '- {part}'.",
                part,
            )
        check_memory(40 * level_count * len(column), f"The levels of {part}", "Merge rare levels.")

    def _raise_evaluation_error(self, error: Exception) -> NoReturn:
        """Raise a FormulaError that explains `error`, and names the failing term if it is known."""
        raise_error = self._translation.raise_error
        if not isinstance(error, patsy.PatsyError) or error.origin is None:
            raise_error(f"A linear term cannot be evaluated: {format_error_cause(error)}.")
        part = error.origin.relevant_code()
        unseen_level_pattern = (
            r"value (.*) does not match any of the expected levels \(expected: \[(.*)\]\)"
        )
        if match := re.search(unseen_level_pattern, error.message, re.DOTALL):
            raise_error(
                f"{part} has the level {match[1]}, which is not among its levels in the fit "
                f"({match[2]}). Recode or drop those rows.",
                part,
            )
        cause = (
            error.message.rstrip(".")
            if error.__cause__ is None
            else format_error_cause(error.__cause__)
        )
        if "outermost knots" in cause:
            cause = "a value lies beyond the knots; widen them with lower_bound= and upper_bound="
        raise_error(f"{part} cannot be evaluated: {cause}.", part)

    def build_matrix(self, variables: Mapping[str, Any]) -> FloatArray:
        """Return the matrix for `variables`. A missing level gives NaN in its term's columns."""
        na_action = _KeepMissingAction()
        try:
            (matrix,) = patsy.build_design_matrices([self._design_info], variables, na_action)
        except Exception as error:
            self._raise_evaluation_error(error)
        matrix = np.array(matrix)
        for origin, rows in na_action.missing_levels:
            for term, columns in self._design_info.term_slices.items():
                if any(factor.origin is origin for factor in term.factors):
                    matrix[rows, columns] = np.nan
        return np.asarray(matrix[:, 1:])
