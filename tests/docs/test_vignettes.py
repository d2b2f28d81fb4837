"""Each vignette is self-contained code that runs without warnings."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VIGNETTES = [
    pytest.param(path, marks=[pytest.mark.slow] * (path.stem in ("semimetrics", "theory")))
    for path in sorted((ROOT / "vignettes").glob("*.py"))
]


def run_vignette(path, output_directory):
    runner = ROOT / "tools" / "run_vignette.py"
    return subprocess.run(
        [sys.executable, "-W", "error::DeprecationWarning", runner, path, output_directory],
        capture_output=True,
        encoding="utf-8",
        cwd=output_directory,
        env={**os.environ, "PYTHONUTF8": "1"},
    )


@pytest.mark.parametrize("path", VIGNETTES, ids=lambda path: path.stem)
def test_a_copied_vignette_runs_without_warnings_and_writes_figures(path, tmp_path):
    process = run_vignette(shutil.copy(path, tmp_path), tmp_path)
    assert process.returncode == 0, process.stderr
    assert "Warning" not in process.stderr
    assert list(tmp_path.glob("*.png"))


def test_the_runner_prints_cell_values_and_reports_source_lines(tmp_path):
    path = tmp_path / "example.py"
    path.write_text("# %% [markdown]\n# Text\n\n# %%\nx = 2\nx + 1\nx + 2\n\n# %%\n1 / 0\n")
    process = run_vignette(path, tmp_path)
    assert process.stdout.split() == ["4"]
    assert 'example.py", line 10' in process.stderr
