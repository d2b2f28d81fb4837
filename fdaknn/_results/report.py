"""A report of labelled values, tables and notes, rendered as text, HTML or LaTeX."""

import html
import re
import textwrap
from dataclasses import dataclass, field

import pandas as pd

from fdaknn._persistence.records import Storable
from fdaknn._utils.formatting import format_value

# The column at which notes are wrapped in plain text. A heuristic.
_NOTE_WIDTH = 88
# The replacement of each character that LaTeX would misread or lacks, using no package.
_LATEX_ESCAPES = {
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    "[": "{[}", "]": "{]}", "*": "{*}", '"': "''", "²": r"\textsuperscript{2}", "×": r"$\times$",
}  # fmt: skip
# The CSS of a table cell, with a field for the alignment. It sets no colour, so that it works in
# both light and dark notebook themes.
_CELL_STYLE = "padding:0.15em 0.8em 0.15em 0;border:0;text-align:{}"


def _escape_latex(text: str) -> str:
    """Return `text` with LaTeX's special characters escaped."""
    return "".join(_LATEX_ESCAPES.get(symbol, symbol) for symbol in text)


def _escape_html(text: str) -> str:
    """Return `text` escaped for HTML, and protected from MathJax."""
    # A span around each `$` or backslash prevents MathJax from matching them as delimiters.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))


def _format_cells(table: pd.DataFrame) -> list[list[str]]:
    """Return `table` as rows of strings, with a header row first and the index in column 0."""
    corner = " / ".join(
        str(axis.name) for axis in (table.index, table.columns) if axis.name is not None
    )
    rows = [list(map(format_value, row)) for row in table.astype(object).itertuples(name=None)]
    return [[format_value(corner), *map(format_value, table.columns)], *rows]


@dataclass
class Report(Storable):
    """A summary of a result. Print it, display it in a notebook, or convert it to HTML or LaTeX.

    Attributes
    ----------
    title : str
        The heading.
    facts : dict of str to object
        The values that are listed below the title, by label.
    tables : dict of str to DataFrame
        The tables, by caption.
    notes : list of str
        The paragraphs that follow the tables.
    """

    title: str
    facts: dict[str, object] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def as_text(self) -> str:
        """Render the report as plain text.

        Returns
        -------
        str
            The text that `print` shows.
        """
        lines = [self.title, "=" * len(self.title)]
        # Keep the package's own labels ASCII, so that any console can print them.
        facts = {label.replace("R²", "R^2"): value for label, value in self.facts.items()}
        indent = max(map(len, facts), default=0) + 3
        for label, value in facts.items():
            lines.append(f"{label + ':':{indent}}{format_value(value)}")
        for caption, table in self.tables.items():
            cells = _format_cells(table)
            label_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
            lines += ["", f"{format_value(caption)}:"]
            for label, *row in cells:
                aligned_cells = map(str.rjust, row, widths, strict=True)
                lines.append("  ".join(["", label.ljust(label_width), *aligned_cells]))
        for note in self.notes:
            lines += ["", *textwrap.wrap(note, _NOTE_WIDTH)]
        return "\n".join(lines)

    def as_html(self) -> str:
        """Render the report as HTML.

        Returns
        -------
        str
            A `<div>` element with inline styles. All labels and values are escaped.
        """

        def format_row(cells: list[str], is_header: bool, align: str) -> str:
            tags = ["th"] + ["th" if is_header else "td"] * (len(cells) - 1)
            aligns = ["left"] + [align] * (len(cells) - 1)
            elements = [
                f'<{tag} style="{_CELL_STYLE.format(alignment)}">{cell}</{tag}>'
                for tag, alignment, cell in zip(tags, aligns, map(_escape_html, cells), strict=True)
            ]
            return f"<tr>{''.join(elements)}</tr>"

        def format_table(caption: str, rows: list[str]) -> str:
            heading = f'<p style="margin:0.8em 0 0.2em"><b>{_escape_html(caption)}</b></p>'
            return f'{heading}<table style="margin-left:0;width:auto">{"".join(rows)}</table>'

        fact_rows = [
            format_row([label, format_value(value)], False, "left")
            for label, value in self.facts.items()
        ]
        parts = [format_table(self.title, fact_rows)]
        for caption, frame in self.tables.items():
            table_rows = [
                format_row(row_cells, index == 0, "right")
                for index, row_cells in enumerate(_format_cells(frame))
            ]
            parts.append(format_table(caption, table_rows))
        parts += [f"<p>{_escape_html(note)}</p>" for note in self.notes]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def as_latex(self) -> str:
        """Render the report as LaTeX.

        Returns
        -------
        str
            `tabular` environments and paragraphs that need no package. Their text is escaped.
        """

        def format_table(
            caption: str, column_format: str, rows: list[list[str]], has_header: bool
        ) -> str:
            lines = [" & ".join(map(_escape_latex, row)) + r" \\" for row in rows]
            body = "\n".join([*lines[:has_header], *[r"\hline"] * has_header, *lines[has_header:]])
            heading = rf"\noindent\textbf{{{_escape_latex(caption)}}}\par\smallskip"
            begin = rf"\noindent\begin{{tabular}}{{{column_format}}}"
            return "\n".join([heading, begin, r"\hline", body, r"\hline", r"\end{tabular}"])

        facts = [[label, format_value(value)] for label, value in self.facts.items()]
        parts = [format_table(self.title, r"lp{0.55\linewidth}", facts, False)]
        for caption, frame in self.tables.items():
            column_format = "l" + "r" * frame.shape[1]
            parts.append(format_table(caption, column_format, _format_cells(frame), True))
        parts += [rf"\noindent {_escape_latex(note)}" for note in self.notes]
        return "\n\\par\\medskip\n".join(parts) + "\n"

    __str__ = __repr__ = as_text
    _repr_html_ = as_html
    _repr_latex_ = as_latex
