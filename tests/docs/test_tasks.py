"""The task runner builds its environment with the interpreter in .python-version."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def project(tmp_path):
    for name in ("tasks.py", "setup.cfg"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv" / "bin").mkdir(parents=True)
    (tmp_path / ".venv" / "stale").touch()
    return tmp_path


def run_python(directory, *arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=directory, capture_output=True, text=True
    )


def test_a_missing_interpreter_is_reported_in_two_lines(project):
    (project / ".python-version").write_text("3.99\n")
    process = run_python(project, "tasks.py", "test")
    cause, remedy = process.stderr.splitlines()
    assert process.returncode == 1
    assert "Python 3.99" in cause and "python.org" in remedy
    assert (project / ".venv" / "stale").exists()


@pytest.mark.skipif(os.name == "nt", reason="the stub interpreter is a shell script")
def test_an_environment_of_another_version_is_replaced(project):
    version = "{}.{}".format(*sys.version_info)
    (project / ".python-version").write_text(version)
    scripts = project / ".venv" / "bin"
    (scripts / "pip").touch()
    (scripts / "python").write_text("#!/bin/sh\necho Python 3.11.7\n")
    (scripts / "python").chmod(0o755)
    code = "import tasks; tasks.run_module = print; tasks.install_package()"
    assert "pip install" in run_python(project, "-c", code).stdout
    assert not (project / ".venv" / "stale").exists()
    assert f"version = {version}." in (project / ".venv" / "pyvenv.cfg").read_text()
