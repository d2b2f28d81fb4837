"""The manual's examples run, and its tables list every term, option and page."""

import inspect
import re
from pathlib import Path

import pytest

import fdaknn as fk
from fdaknn._semimetrics.terms import DEFINITIONS

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def read_page(name):
    return (DOCS_DIRECTORY / name).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "name",
    [
        "../README",
        pytest.param("index", marks=pytest.mark.slow),
        "formulas",
        "terms",
        "exploring",
        "results",
        "intervals",
        "choosing",
        "explaining",
        "forecasting",
        "longitudinal",
    ],
)
def test_page_examples_run(name):
    blocks = re.findall(r"```python\n(.*?)```", read_page(f"{name}.md"), re.DOTALL)
    assert blocks
    exec(compile("\n".join(blocks), name, "exec"), {})


@pytest.mark.parametrize("term", DEFINITIONS)
def test_every_term_is_listed_with_its_arguments(term):
    (signature,) = re.findall(rf"^\| `{term}\((.*?)\)`", read_page("terms.md"), re.MULTILINE)
    arguments = list(DEFINITIONS[term].defaults)
    assert re.findall(r"\w+", signature)[2 if term == "euclid" else 1 :] == arguments


def test_every_page_and_vignette_is_in_both_tables_of_contents():
    index, readme = read_page("index.md").split(), read_page("../README.md")
    for path in {*DOCS_DIRECTORY.glob("*.md")} - {DOCS_DIRECTORY / "index.md"}:
        assert path.stem in index and f"(docs/{path.name})" in readme, path.name
    for name in (path.stem for path in DOCS_DIRECTORY.glob("../vignettes/*.py")):
        assert f"../vignettes/{name}" in index and f"(vignettes/{name}.py)" in readme, name


def test_every_option_is_listed():
    options = {*inspect.signature(fk.classif_knn).parameters, "h"} - {"formula", "data"}
    first_cells = "".join(re.findall(r"^\|[^|]*", read_page("results.md"), re.MULTILINE))
    assert options <= set(re.findall(r"`(\w+)`", first_cells))
