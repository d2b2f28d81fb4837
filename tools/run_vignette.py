"""Run a vignette as a notebook would: python tools/run_vignette.py VIGNETTE OUTPUT_DIRECTORY

Prints the value of each cell's last expression, and saves each figure as a PNG file.
"""

import ast
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.artist import Artist


def parse_cells(path: Path) -> Iterator[list[ast.stmt]]:
    """Yield the statements of each code cell in a file of jupytext's percent format."""
    line_offset = 0
    for cell in path.read_text(encoding="utf-8").split("\n# %%"):
        # The first line is the rest of the cell's marker.
        if statements := ast.parse("\n" * line_offset + "#" + cell).body:
            yield statements
        line_offset += cell.count("\n") + 1


def run_vignette(path: Path, output_directory: Path) -> None:
    """Execute the cells of `path`, and write its figures to `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    figure_paths = (output_directory / f"{path.stem}-{number}.png" for number in count(1))

    def save_figures() -> None:
        for number, figure_path in zip(plt.get_fignums(), figure_paths, strict=False):
            plt.figure(number).savefig(figure_path, dpi=110)
            print(f"Wrote {figure_path}", end="\n\n")
        plt.close("all")

    plt.switch_backend("agg")
    plt.show = save_figures
    namespace: dict[str, object] = {"__name__": "__main__"}
    for statements in parse_cells(path):
        last = statements[-1]
        body = statements[:-1] if isinstance(last, ast.Expr) else statements
        exec(compile(ast.Module(body, []), path, "exec"), namespace)
        if isinstance(last, ast.Expr):
            result = eval(compile(ast.Expression(last.value), path, "eval"), namespace)
            if result is not None and not isinstance(result, Artist):
                print(result, end="\n\n")
        save_figures()


if __name__ == "__main__":
    run_vignette(*map(Path, sys.argv[1:]))
