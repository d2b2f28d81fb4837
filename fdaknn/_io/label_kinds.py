"""Classification of a table's labels: those of a grid, of its points, of curves and of summaries.

A "run" is a range of consecutive labels that differ only in their numbers.
"""

import re
from itertools import groupby

from fdaknn._frames.labels import extract_label_pattern

# Labels of a column that holds the grid.
GRID_LABEL_RE = re.compile(
    r"(?i)(t|time|elapsed|[nµ]m|cm.?-1|m/z|lambda|grid|argvals)(\b|_)|wave.?[ln]|freq|raman"
)
# Labels of a column that holds either the grid or a covariate.
POSSIBLE_GRID_LABEL_RE = re.compile(
    r"(?i)(x|ppm|age|depth|frame|cycle|(hour|day|week|month|date)s?|time\w+)(\b|_)"
)
# Names of the entity that a curve belongs to.
_ENTITY_NAMES = "id|y|year|s|sample|subject|patient|curve|spectrum|sensor"
# Labels of a column that identifies the curves, such as "patient_id".
ID_LABEL_RE = re.compile(
    rf"(?i)(.*[\W_]id|({_ENTITY_NAMES})?\W?(no|nr|number)\.?|{_ENTITY_NAMES}|unnamed: 0)$"
)
# Labels of a single curve, such as "sample_3".
_CURVE_LABEL_RE = re.compile(rf"(?i)({_ENTITY_NAMES})\W?_?\d+$")
# Labels of a summary statistic.
SUMMARY_LABEL_RE = re.compile(
    r"(?i)((grand )?totals?|sum|mean|average|median|min|max|std(ev)?|(?-i:SD)):?$"
)
# A date, with its fields in any order, or a time of day.
TIMESTAMP_RE = re.compile(r"\d+([-/.])\w+\1\d+|\d+:\d\d")
# Labels of a temperature, as opposed to a sample that is named after one, such as "25 °C".
TEMPERATURE_LABEL_RE = re.compile(r"(?i)\D*(\btemp(\b|_|[eé]ratur)|\bT ?°|° ?[CF]\b)")
# The standard coordinates of a well in a microplate.
WELL_LABEL_RE = re.compile(r"[A-P]\d\d?$")


def find_label_runs(labels: list[str]) -> list[range]:
    """Return the index range of each run of `labels`."""
    runs, start = [], 0
    for pattern, group in groupby(map(extract_label_pattern, labels)):
        stop = start + len(list(group))
        runs += [range(start, stop)] if pattern else []
        start = stop
    return runs


def find_longest_run(labels: list[str]) -> range:
    """Return the index range of the longest run of `labels`, which is empty if there is none."""
    return max(find_label_runs(labels), key=len, default=range(0))


def find_point_labels(labels: list[str]) -> list[str]:
    """Return the labels of the longest run, or [] if it has fewer than two or they name curves.

    Wells name curves if they are from several rows of a plate, since A1, A2, ... may be points.
    """
    run_labels = [labels[index] for index in find_longest_run(labels)]
    if len(run_labels) < 2 or _CURVE_LABEL_RE.match(run_labels[0]):
        return []
    wells = list(filter(WELL_LABEL_RE.match, labels))
    return [] if run_labels[0] in wells and len({well[0] for well in wells}) > 1 else run_labels


def merge_group_names(names: list[str], header: list[str]) -> list[str] | None:
    """Return `header` with the `names` in the row above it, if they name its groups of columns.

    The groups repeat the same labels, and may follow one column for the grid. A (grid, curve) pair
    gives the curve the group's name. Return None if the rows do not have this form.
    """
    names = names + [""] * (len(header) - len(names))
    for offset in (0, 1):
        labels = header[offset:]
        if not all(labels) or labels[:1] != labels[len(set(labels)) :][:1]:
            continue
        group = list(dict.fromkeys(labels))
        if len(group) < 2 or labels != group * (len(labels) // len(group)):
            continue
        merged = header[:offset]
        for start in range(offset, len(header), len(group)):
            if len(group_names := set(names[start : start + len(group)]) - {""}) != 1:
                return None
            name = group_names.pop()
            is_pair = len(group) == 2 and not offset
            merged += [group[0], name] if is_pair else [f"{name} {label}" for label in group]
        return merged
    return None
