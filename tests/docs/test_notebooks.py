"""Figures and progress bars in the outputs of an executed notebook."""

import os
from pathlib import Path
from types import SimpleNamespace

import matplotlib.image
import nbclient
import nbformat
import pytest

import fdaknn as fk

SETUP_CELL = """
import os, pickle
import matplotlib.pyplot as plt
import pandas as pd
import fdaknn as fk
from fdaknn._utils import parallel, progress
fit = fk.fregre_knn("fat ~ absorp", fk.datasets.load_tecator().head(20))
observations = pd.DataFrame({"id": [*range(10)] * 3, "t": [i**1.5 for i in range(30)], "x": 1.0})
plt.rcParams["figure.dpi"], progress.PROGRESS_DELAY_SECONDS = 30, 0

def run_tasks(interactive):
    get_ipython().kernel.get_parent()["content"]["allow_stdin"] = interactive
    list(parallel.map_sequential(abs, range(5), "Working"))
"""
FIGURE_COUNTS = {
    "fit.plot('observed')": 1,
    "fit.plot('observed');": 1,
    "for _ in range(2): fit.plot('observed')": 2,
    "fit.plot('observed'); fit.plot('residuals')": 2,
    "display(fit.plot('observed'))": 1,
    "fit.plot('observed'); plt.show()": 1,
    "fit.plot('observed', ax=plt.subplots()[1])": 1,
    "figure = fit.plot('observed'); plt.savefig('saved.png'); pickle.dumps(figure);": 1,
    "figure": 1,
    "fk.from_long(observations, id='id', t='t', value='x').x.array.plot()": 1,
    "fk.fdata([[1, 2, 4]]).plot()": 1,
}
PROGRESS_CELLS = [
    "run_tasks(False)",
    "run_tasks(True)",
    "os.environ['FDAKNN_PROGRESS'] = '0'; run_tasks(True)",
]


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    """The executed cells, every displayed text with its cell source, and the working directory."""
    working_directory, displayed = tmp_path_factory.mktemp("notebook"), []

    class RecordingClient(nbclient.NotebookClient):
        def process_message(self, msg, cell, cell_index):
            displayed.append((cell.source, msg["content"].get("data", {}).get("text/plain", "")))
            return super().process_message(msg, cell, cell_index)

    cells = [
        nbformat.v4.new_code_cell(code) for code in [SETUP_CELL, *FIGURE_COUNTS, *PROGRESS_CELLS]
    ]
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("MPLBACKEND", "FDAKNN_PROGRESS")
    }
    environment["PYTHONPATH"] = str(Path(fk.__file__).parents[1])
    RecordingClient(nbformat.v4.new_notebook(cells=cells)).execute(
        cwd=working_directory, env=environment
    )
    return SimpleNamespace(cells=cells, displayed=displayed, directory=working_directory)


def get_outputs(notebook, code):
    return next(cell.outputs for cell in notebook.cells if cell.source == code)


@pytest.mark.parametrize(("code", "figure_count"), FIGURE_COUNTS.items())
def test_each_plot_call_displays_one_figure(notebook, code, figure_count):
    is_image = ["image/png" in output.get("data", {}) for output in get_outputs(notebook, code)]
    assert is_image == [True] * figure_count


def test_figures_are_displayed_in_call_order(notebook):
    first, _ = get_outputs(notebook, "fit.plot('observed'); fit.plot('residuals')")
    assert first.data == get_outputs(notebook, "fit.plot('observed');")[0].data


def test_savefig_saves_the_plot(notebook):
    assert matplotlib.image.imread(notebook.directory / "saved.png")[..., :3].std() > 0.01


def test_progress_bar_is_displayed_only_in_interactive_session(notebook):
    assert {code for code, text in notebook.displayed if "Working" in text} == {"run_tasks(True)"}
    batch, interactive, disabled = (get_outputs(notebook, code) for code in PROGRESS_CELLS)
    assert batch == disabled == []
    assert [output.data for output in interactive] == [{"text/plain": ""}]
