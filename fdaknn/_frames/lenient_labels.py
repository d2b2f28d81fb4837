"""The lenient rule for parsing a grid from column labels; see `MatrixColumn.lenient_labels`."""

import datetime
import re

import numpy as np
import pandas as pd

from fdaknn._frames.dates import convert_dates_to_grid
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import is_number

# A label that contains exactly one number. Groups: prefix, number, suffix.
_NUMBERED_LABEL = re.compile(r"\s*(\D*?)([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(\D*?)\s*")


def parse_lenient_grid(labels: tuple[object, ...]) -> FloatArray | None:
    """Return the grid in `labels` that are dates or differ only in one number; otherwise None.

    Unlike `parse_label_grid`, this accepts any prefix and suffix with numbers in any order, and
    does not parse text as dates or times.
    """
    if all(isinstance(label, datetime.date | np.datetime64 | pd.Period) for label in labels):
        starts = [getattr(label, "start_time", label) for label in labels]
        return convert_dates_to_grid(pd.to_datetime(starts, utc=True))[0]
    if all(map(is_number, labels)):
        return np.array(labels, dtype=float)
    matches = [match for label in labels if (match := _NUMBERED_LABEL.fullmatch(str(label)))]
    if len(matches) < len(labels) or len({(match[1], match[3]) for match in matches}) != 1:
        return None
    numbers = [match[2] for match in matches]
    if matches[0][1][-1:].isalpha() and all(number[0] in "-." for number in numbers):
        numbers = [number[1:] for number in numbers]  # A separator, as in x.10 or x-10.
    return np.array(numbers, dtype=float)
