"""Rewriting of a JCAMP-DX file as single blocks, in the forms that `jcamp` reads correctly."""

import re
from collections.abc import Iterator

from fdaknn._io.limits import check_value_count

# A labelled record. Groups: the label, and the value up to the next record.
_RECORD_RE = re.compile(r"(?ms)^[ \t]*##([^=\n]*)=(.*?)(?=^[ \t]*##|\Z)")
# The labels of the records that hold a spectrum, and of those that describe it.
_TABLE_LABELS = ("XYDATA", "XYPOINTS")
_PARAMETER_LABELS = ("XUNITS", "YUNITS", "XFACTOR", "YFACTOR", "FIRSTX", "LASTX", "NPOINTS")
# A compressed value or difference, and its count of occurrences, whose first digit is a letter.
_REPETITION_RE = re.compile(r"([-+@%A-Ra-r][\d.]*)([S-Zs])(\d*)")


def iter_spectrum_blocks(text: str) -> Iterator[list[str]]:
    """Yield the lines of each block of `text` that has a table; raise ValueError if truncated.

    A block has only the records that define its spectrum. Peak tables count only in a file that
    has no other table.
    """
    text = re.sub(r"\$\$.*", "", "\n".join(text.splitlines()))  # Comments.
    # The standard ignores case, spaces, dashes, slashes and underscores in labels.
    records = [
        (re.sub(r"[-\s/_]", "", label).upper(), value.strip())
        for label, value in _RECORD_RE.findall(text)
    ]
    labels = [label for label, _ in records]
    if labels.count("END") < labels.count("TITLE"):
        raise ValueError("##END= is missing")
    table_labels = set(_TABLE_LABELS).intersection(labels) or {"PEAKTABLE"}
    parameters: dict[str, str] = {}
    total_count = 0
    for label, value in records:
        if label == "TITLE":
            parameters = {}
        elif label in _PARAMETER_LABELS:
            parameters[label] = value
        elif label in table_labels:
            form, _, table = value.partition("\n")
            form = form.replace(" ", "")
            point_count = int(float(parameters.get("NPOINTS", 0)))
            check_value_count(total_count := total_count + point_count, "The file")
            if form == "(X++(Y..Y))":
                table = _normalize_ordinates(table, point_count)
            header = [f"##{name}={text}" for name, text in parameters.items()]
            yield [*header, f"##XYDATA={form}", *map(str.strip, table.splitlines()), "##END="]


def _normalize_ordinates(table: str, point_count: int) -> str:
    """Return the `table` of at most `point_count` values without repetition counts or commas."""

    def expand_repetition(match: re.Match[str]) -> str:
        nonlocal point_count
        count = int(f"{'STUVWXYZs'.index(match[2]) + 1}{match[3]}")
        if (point_count := point_count - count + 1) < 0:
            raise ValueError("it has more values than ##NPOINTS=")
        return match[1] * count

    table = _REPETITION_RE.sub(expand_repetition, table.replace(", ", " "))
    # jcamp takes a final line such as 4000E25 for one number. E and e are the digits 5 and -5.
    return re.sub(
        r"(?m)^([\d.]+) ?([Ee])(?=\d*\Z)",
        lambda match: f"{match[1]} {'5' if match[2] == 'E' else '-5'}",
        table,
    )
