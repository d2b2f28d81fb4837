"""Fast parsing of two-column text files that differ from an already parsed file only in numbers.

Inferring a layout takes far longer than parsing a spectrum. A template holds no rule of inference:
it exists only if it reproduces the full reader's result for the file that it was built from.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._utils.arrays import FloatArray, IntArray

# The bytes of a line of numbers, apart from delimiters and the decimal separator.
_NUMBER_BYTES = b"0123456789+-eE \r\n"
# A line that starts with a number and has only numbers. The group is the delimiter after the first.
_DATA_LINE_RE = re.compile(
    rb" *[-+]?[\d.][-+\d.eE]*(?:(?:,[-+\deE]+)? *([;|\t])| *(,)| )[-+\d.,eE;|\t ]+\s*"
)
# The token that replaces a line break, so that splitting at white space keeps the lines apart.
_LINE_TOKEN = b"/"


@dataclass(frozen=True)
class TwoColumnTemplate:
    """Everything in a two-column file except the values of its curve.

    Attributes
    ----------
    curves : Curves
        The full reader's result.
    prefix, suffix : re.Pattern
        The text before and after the lines of numbers, in which digits may vary, as in a timestamp.
        The group of `prefix`, if it has one, is the curve's label.
    suffix_line_count : int
        The number of lines in `suffix`.
    delimiter, decimal : bytes
        The separators. `delimiter` is empty for spaces, and `decimal` if all numbers are integers.
    tokens : list of bytes
        The grid points, delimiters and line breaks of the lines of numbers.
    order : ndarray of int
        The permutation that sorts the lines by their grid points.
    """

    curves: Curves
    prefix: re.Pattern[bytes]
    suffix: re.Pattern[bytes]
    suffix_line_count: int
    delimiter: bytes
    decimal: bytes
    tokens: list[bytes]
    order: IntArray

    @classmethod
    def build(
        cls, content: bytes, curves: Curves, covariates: pd.DataFrame
    ) -> TwoColumnTemplate | None:
        """Return the template of `content`, or None unless it reproduces `curves` exactly.

        `covariates` is the rest of the full reader's result, with the curve's label as its index.
        """
        if curves.values.size != (point_count := len(curves.grid)):
            return None
        lines = content.splitlines(keepends=True)
        for stop in range(len(lines), point_count - 1, -1):
            if match := _DATA_LINE_RE.fullmatch(lines[stop - 1]):
                break
        else:
            return None
        prefix, suffix = b"".join(lines[: stop - point_count]), b"".join(lines[stop:])
        body, delimiter = content[len(prefix) : len(content) - len(suffix)], match[1] or match[2]
        decimal = b"." if b"." in body else b"," if b"," in body and delimiter != b"," else b""
        patterns = re.compile(re.escape(prefix)), re.compile(re.escape(suffix))
        if covariates.columns.empty:  # Otherwise any digit may belong to a covariate.
            label = covariates.index[0]
            patterns = _compile_prefix(prefix, label), re.compile(_generalize_digits(suffix))
        separators = delimiter or b"", decimal
        template = cls(curves, *patterns, len(lines) - stop, *separators, [], np.empty(0, int))
        with suppress(ValueError):
            tokens, values = template._split_values(body)
            grid = np.array(list(map(float, tokens[:: len(tokens) // point_count])))
            order = np.argsort(grid)
            if np.array_equal(grid[order], curves.grid) and np.array_equal(
                values[order], curves.values.ravel()
            ):
                return replace(template, tokens=tokens, order=order)
        return None

    def parse(self, content: bytes) -> tuple[Curves, str | None] | None:
        """Return (curve, label) of `content`, or None if it does not match or is not finite.

        The label is None if it is that of the template's file.
        """
        stop = len(content)
        for _ in range(self.suffix_line_count):
            stop = content.rfind(b"\n", 0, stop - 1) + 1
        if (match := self.prefix.match(content)) and self.suffix.fullmatch(content, stop):
            with suppress(ValueError):
                tokens, values = self._split_values(content[match.end() : stop])
                if tokens == self.tokens and np.isfinite(values).all():
                    curves = replace(self.curves, values=values[self.order][None, :, None])
                    return curves, match[1].decode() if self.prefix.groups else None
        return None

    def _split_values(self, body: bytes) -> tuple[list[bytes], FloatArray]:
        """Return (`tokens`, the second column) of `body`; raise ValueError if it has none."""
        if body.translate(None, _NUMBER_BYTES + self.delimiter + self.decimal):
            raise ValueError("The lines contain other characters.")
        if self.decimal == b",":
            body = body.replace(b",", b".")
        if self.delimiter:
            body = body.replace(self.delimiter, b" ; ")
        tokens = (body.removesuffix(b"\n") + b"\n").replace(b"\n", b" %b " % _LINE_TOKEN).split()
        line_length, remainder = divmod(len(tokens), point_count := len(self.curves.grid))
        value_slice = slice(2 if self.delimiter else 1, None, line_length)
        if remainder or len(value_tokens := tokens[value_slice]) != point_count:
            raise ValueError("The lines differ in number or in length.")
        del tokens[value_slice]
        return tokens, np.fromiter(map(float, value_tokens), float, point_count)


def _generalize_digits(text: bytes) -> bytes:
    """Return a pattern for `text` in which digits may vary, except in lines of numbers."""
    return b"".join(
        re.escape(line)
        if _DATA_LINE_RE.fullmatch(line)
        else rb"\d+".join(map(re.escape, re.split(rb"\d+", line)))
        for line in text.splitlines(keepends=True)
    )


def _compile_prefix(prefix: bytes, label: object) -> re.Pattern[bytes]:
    """Return the pattern of `prefix`, in whose header only the digits of `label` may vary."""
    if not isinstance(label, str):  # The file has no header.
        return re.compile(_generalize_digits(prefix))
    # A label that may be a number, or is not verbatim in the file, needs inference.
    if not (label.isascii() and label[:1].isalpha() and label.encode() in prefix):
        return re.compile(re.escape(prefix))
    before, _, after = prefix.rpartition(label.encode())
    title, line_break, header = before.rpartition(b"\n")
    return re.compile(
        b"%b%b(%b)%b"
        % (
            _generalize_digits(title + line_break),
            re.escape(header),
            _generalize_digits(label.encode()),
            re.escape(after),
        )
    )
