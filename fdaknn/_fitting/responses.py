"""Conversion of the left-hand side of a formula to a `Response`."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves, compute_trapezoid_weights
from fdaknn._frames.table import Column, MatrixColumn, to_curves, to_float_matrix
from fdaknn._models.base.search import SMALL_SAMPLE
from fdaknn._semimetrics.fitted_metric import estimate_median_row
from fdaknn._training.responses import ClassResponse, Response
from fdaknn._training.sparse_classes import SparseClassResponse
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.validation import check_choice, check_positive
from fdaknn.exceptions import InputError, InputTypeError, emit_warning

# Above this number of classes, a large sample's probabilities are computed as sparse rows, which
# then costs less than the dense sweep. A heuristic.
_MAX_DENSE_CLASS_COUNT = 50


def is_label_column(column: Column) -> bool:
    """Return True if `column` is a vector of text, booleans or categories, not of numbers."""
    return not isinstance(column, Curves | MatrixColumn) and column.dtype.kind not in "fiu"


def build_numeric_response(columns: dict[str, Column], weights: FloatArray | None) -> Response:
    """Return the regression response in `columns`: one number, several, or a curve for each row."""
    name, first_column = next(iter(columns.items()))
    template = None
    if (
        len(columns) == 1
        and isinstance(first_column, MatrixColumn)
        and first_column.labels
        and first_column.grid is None
    ):
        kind, values, labels = "numbers", first_column.values, list(first_column.labels)
    elif (
        len(columns) == 1
        and isinstance(first_column, Curves | MatrixColumn)
        and first_column.values[0].size > 1
    ):
        curves = to_curves(first_column, name)
        kind, values, labels = "curve", curves.flat, [name]
        template = curves.take(slice(0))
    else:
        try:
            parts = [
                to_float_matrix(column, column_name) for column_name, column in columns.items()
            ]
        except InputTypeError as error:
            raise InputTypeError(f"{error} To predict classes, use classif_knn.") from None
        if any(part.shape[1] > 1 for part in parts):
            raise InputError(
                "Several responses must all be numbers; fit a curve response on its own."
            )
        kind = "number" if len(parts) == 1 else "numbers"
        name = ", ".join(columns)
        values, labels = np.hstack(parts), list(columns)
    offset = estimate_median_row(values)
    column_weights = np.ones(1)
    if template is not None:
        quadrature_weights = compute_trapezoid_weights(template.grid)
        column_weights = np.repeat(quadrature_weights, template.values.shape[2])
    elif kind == "numbers":  # Weight the responses equally, whatever their units.
        variances = (values - offset).var(axis=0)
        column_weights = 1 / np.where(variances > 0, variances, np.inf) / len(variances)
    return Response(values, column_weights, weights, offset, kind, name, pd.Index(labels), template)


def _warn_about_similar_labels(classes: pd.Index, name: str) -> None:
    """Warn if the `classes` of the response `name` are blank, or differ only in case or spaces."""
    texts = pd.Series([level for level in classes if isinstance(level, str)], dtype=object)
    # Labels of one or two characters, as in genotypes and alphabets, are case-sensitive.
    normalized = texts.map(lambda text: text.strip().lower() if len(text) > 2 else text.strip())
    if len(suspicious := texts[normalized.duplicated(keep=False) | (normalized == "")]):
        emit_warning(
            f"{name!r} has labels that are blank or differ only in case or spaces "
            f"({format_items(suspicious)}). Each counts as a class of its own."
        )


def build_class_response(
    columns: dict[str, Column],
    weights: FloatArray | None = None,
    loss: str = "brier",
    class_weight: str | Mapping[Hashable, float] | None = None,
) -> ClassResponse:
    """Return the classification response in `columns`, which must hold one vector of labels.

    Raise InputError if it has fewer than two classes, or appears to be a continuous measurement.
    """
    name, labels = next(iter(columns.items()))
    if isinstance(labels, MatrixColumn) and labels.values[0].size == 1:
        labels = labels.values.ravel()
    if len(columns) > 1 or isinstance(labels, Curves | MatrixColumn):
        raise InputError("A classifier takes one label for each row; for curves, use fregre_knn.")
    classes = labels if isinstance(labels, pd.Categorical) else pd.Categorical(labels)
    observed_count = len(np.unique(classes.codes))
    if observed_count < 2:
        raise InputError(
            f"{name!r} has one class only, {format_items([classes[0]])}; at least two are needed."
        )
    if labels.dtype.kind == "f" and observed_count > max(len(labels) / 2, 5) and (labels % 1).any():
        raise InputError(
            f"{name!r} takes {observed_count} values in {len(labels)} rows, so it looks like a "
            f"measurement. Use fregre_knn, or make classes of it, as in '{name} > 0 ~ ...'."
        )
    _warn_about_similar_labels(classes.categories, name)
    class_count, codes = len(classes.categories), classes.codes.astype(np.int64)
    is_sparse = class_count > _MAX_DENSE_CLASS_COUNT and len(codes) > SMALL_SAMPLE
    response_type = SparseClassResponse if is_sparse else ClassResponse
    dtype = labels.dtype if isinstance(labels, pd.Categorical) else None
    names = classes.categories.rename(name)
    class_weights = _resolve_class_weights(class_weight, names)
    return response_type(
        codes,
        np.ones(class_count),
        weights,
        kind="class",
        name=name,
        columns=names,
        criterion=loss,
        class_weight=class_weights,
        dtype=dtype,
    )


def _resolve_class_weights(
    class_weight: str | Mapping[Hashable, float] | None, classes: pd.Index
) -> FloatArray | str | None:
    """Return the weight of each of `classes`, by default 1, if `class_weight` is a mapping.

    Otherwise return `class_weight` itself, which must be "balanced" or None.
    """
    if not isinstance(class_weight, Mapping):
        argument = "class_weight, if not a mapping from class to weight,"
        check_choice(argument, class_weight, ("balanced", None))
        return class_weight
    class_set = set(classes)
    if unknown_labels := [label for label in class_weight if label not in class_set]:
        raise InputError(
            f"class_weight names {format_items(unknown_labels)}, but the classes are "
            f"{format_items(classes, 10)}."
        )
    return np.array(
        [check_positive("A class weight", class_weight.get(label, 1)) for label in classes]
    )
