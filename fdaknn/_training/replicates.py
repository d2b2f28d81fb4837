"""Detection of undeclared replicates, which cross-validation must hold out together."""

from dataclasses import replace

import numpy as np

from fdaknn._neighbors.row_graph import find_components
from fdaknn._training.isolated_replicates import find_isolated_sets
from fdaknn._training.problem import Problem
from fdaknn._training.tied_replicates import find_tied_sets


def group_replicates(problem: Problem, requires_ties: bool = False) -> Problem:
    """Return `problem` with its replicates as groups, or unchanged if none are detected.

    If `requires_ties`, only rows with exactly the same response can be replicates.
    """
    if not problem.inputs:
        return problem
    results = find_tied_sets(problem), None if requires_ties else find_isolated_sets(problem)
    partitions = [codes for codes in results if codes is not None]
    if not partitions:
        return problem
    first_rows = np.column_stack(
        [np.unique(codes, return_index=True)[1][codes] for codes in partitions]
    )
    groups = find_components(first_rows, np.ones(first_rows.shape, dtype=bool))
    return replace(problem, groups=groups, has_detected_groups=True)
