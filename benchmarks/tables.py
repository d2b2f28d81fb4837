"""Formatting of benchmark results as Markdown."""

from collections.abc import Mapping

import pandas as pd


def format_markdown_table(frame: pd.DataFrame, formats: Mapping[str, str]) -> str:
    """Return `frame` as a Markdown table, with missing values blank.

    `formats` maps column names to `str.format` templates; those columns are right-aligned.
    """
    lines = [list(map(str, frame)), ["---:" if name in formats else "---" for name in frame]]
    for row in frame.to_dict("records"):
        cells = [
            "" if pd.isna(value) else formats.get(name, "{}").format(value)
            for name, value in row.items()
        ]
        lines.append(cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
