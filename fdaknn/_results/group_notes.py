"""A summary's notes on rows that belong together, when `groups` was not given."""

import re

import numpy as np
import pandas as pd

from fdaknn._formula.design import Design
from fdaknn._frames.table import Column
from fdaknn._inference.repeated_labels import LabelDependence
from fdaknn._models.base.learner import Learner
from fdaknn._utils.arrays import IntArray

# Labels of subjects form many small sets, unlike a sex, a visit number or a class: at least this
# many sets of several rows, of at most this mean size. Heuristics.
_MIN_SET_COUNT, _MAX_MEAN_SET_SIZE = 12, 15
# The number of sets, of any size, that suffices for a column with an identifier's name (heuristic).
_MIN_NAMED_SET_COUNT = 5
# The last word of such a name, as in `ID`, `patient_id`, `SampleID` or `subject`.
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|subject|patient|participant|specimen))$|[a-z]I[Dd]$"
)


def build_group_notes(design: Design, learner: Learner) -> list[str]:
    """Return notes on detected replicates, and on an unused column that may label subjects."""
    problem, notes = learner.problem, []
    if problem.groups is not None:
        notes.append(
            f"{_format_sets(problem.groups, 'look like replicates')}: their curves are nearly the "
            "same. Each set is left out together. Name the sets with groups=, or turn this off "
            "with groups=False."
        )
    dependence, candidates = LabelDependence(learner), []
    for name, column in design.unused_variables.items():
        if (codes := _encode_labels(column, design)) is None:
            continue
        sizes = np.bincount(codes)
        sizes = sizes[sizes > 1]
        is_named = len(sizes) >= _MIN_NAMED_SET_COUNT and bool(_IDENTIFIER_NAME.search(str(name)))
        has_small_sets = len(sizes) >= _MIN_SET_COUNT and sizes.mean() <= _MAX_MEAN_SET_SIZE
        if is_named or (
            has_small_sets and (dependence.matches_groups(codes) or dependence.is_dependent(codes))
        ):
            candidates.append((is_named, codes.max(), name, codes))
    if candidates:
        # A subject's attributes, such as its age, repeat with it but have fewer distinct values.
        *_, name, codes = max(candidates, key=lambda candidate: candidate[:2])
        advice = (
            "These are nearly the sets that were found; to use them exactly,"
            if dependence.matches_groups(codes)
            else "If they are of one subject or specimen, the errors and tests above may be too "
            "optimistic for a new one; to leave them out together,"
        )
        notes.append(
            f"{_format_sets(codes, f'share their {name!r} with another')}. {advice} pass "
            f"groups={name!r}."
        )
    return notes


def _format_sets(codes: IntArray, predicate: str) -> str:
    """Return the number of rows whose entry of `codes` repeats, `predicate`, and their sets."""
    sizes = np.bincount(codes)
    return f"{sizes[sizes > 1].sum():,} rows {predicate}, in {np.sum(sizes > 1):,} sets"


def _encode_labels(column: Column, design: Design) -> IntArray | None:
    """Return codes in sorted order for the rows used; None unless `column` has text or integers.

    Each missing value gets a code of its own.
    """
    if not isinstance(column, pd.Categorical | np.ndarray) or len(column) != len(design.rows.index):
        return None
    labels = column[design.rows.complete_row_indices]
    if labels.dtype.kind == "f" and (np.floor(labels) < labels).any():
        return None
    try:
        codes, values = pd.factorize(labels, sort=True)
    except TypeError:  # The values of an object column may be unhashable or unorderable.
        return None
    return np.asarray(np.where(codes < 0, len(values) - 1 + np.cumsum(codes < 0), codes))
