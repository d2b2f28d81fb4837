"""Project commands that set themselves up: python tasks.py <command> [arguments].

    vignette [name]   run a vignette (by default tecator)
    test              run the tests
    lint              check style, types and the direction of imports
    docs              build the manual into site/
    bench [name]      run a benchmark (by default speed)

Each installs what it needs into .venv, which uses the Python named in .python-version.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()


def run_command(*command: str) -> None:
    """Run a command in the project's root, and exit with its status if it fails."""
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def run_module(module: str, *arguments: str) -> None:
    """Run a module with the environment's interpreter."""
    run_command(str(SCRIPTS / "python"), "-m", module, *arguments)


def run_script(directory: str, name: str, *arguments: str) -> None:
    """Run a script of the project with the environment's interpreter."""
    run_command(str(SCRIPTS / "python"), str(find_script(directory, name)), *arguments)


def find_script(directory: str, name: str) -> Path:
    """Return the path of `directory/name.py`, or exit with the names that exist."""
    scripts = {path.stem: path for path in (ROOT / directory).glob("*.py")}
    if (name := name.removesuffix(".py")) not in scripts:
        sys.exit(f"There is no {directory}/{name}.py. Choose from: {', '.join(sorted(scripts))}.")
    return scripts[name]


def has_required_version(*interpreter: str) -> bool:
    """Return True if the command `interpreter` starts Python `PYTHON_VERSION`."""
    try:
        process = subprocess.run([*interpreter, "-V"], cwd=ROOT, capture_output=True, text=True)
    except OSError:
        return False
    return process.stdout.startswith(f"Python {PYTHON_VERSION}.")


def find_interpreter() -> list[str]:
    """Return the command that starts Python `PYTHON_VERSION`, or exit if there is none."""
    # The running interpreter may belong to the environment that is about to be replaced.
    current = str(Path(sys.executable).resolve())
    for interpreter in ([current], [f"python{PYTHON_VERSION}"], ["py", f"-{PYTHON_VERSION}"]):
        if has_required_version(*interpreter):
            return interpreter
    sys.exit(
        f"fdaknn needs Python {PYTHON_VERSION}, and python{PYTHON_VERSION} is not on the PATH.\n"
        f"Get it from https://www.python.org/downloads/ or with `uv python install "
        f"{PYTHON_VERSION}`, then run this command again."
    )


def install_package(extra: str = "") -> None:
    """Install the package with an extra into .venv, unless its requirements are unchanged."""
    if not (has_required_version(str(SCRIPTS / "python")) and any(SCRIPTS.glob("pip*"))):
        run_command(*find_interpreter(), "-m", "venv", "--clear", str(VENV))
    digest = hashlib.sha256((ROOT / "setup.cfg").read_bytes() + bytes(ROOT)).hexdigest()[:12]
    marker = VENV / f"installed-{extra}-{digest}"
    if marker.exists():
        return
    print(f"Installing into {VENV.name}; this takes a minute the first time.", flush=True)
    install = ("pip", "install", "-q", "--disable-pip-version-check")
    run_module(*install, "-e", f".[{extra}]" if extra else ".")
    if extra == "bench":
        # aeon declares scikit-learn<1.10, but the classifiers that we compare with run on 1.10.
        run_module(*install, "--no-deps", "aeon>=1.7")
    marker.touch()


def main(command: str = "", *arguments: str) -> None:
    """Run one command."""
    if command == "vignette":
        vignette = find_script("vignettes", (*arguments, "tecator")[0])
        install_package()
        run_script("tools", "run_vignette", str(vignette), str(vignette.parent / "figures"))
    elif command == "test":
        install_package("test")
        run_module("pytest", "-q", "-n", "auto", "--maxprocesses", "4", *arguments)
    elif command == "lint":
        install_package("lint")
        run_module("ruff", "check", ".")
        run_module("ruff", "format", "--check", ".")
        run_module("mypy")
        run_command(str(SCRIPTS / "lint-imports"))
    elif command == "docs":
        install_package("docs")
        run_module("sphinx", "-EWq", "-c", "docs", "-d", "build/doctrees", ".", "site")
        print(f"The manual is at {ROOT / 'site' / 'index.html'}")
    elif command == "bench":
        install_package("bench")
        run_script("benchmarks", *(arguments or ["speed"]))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
