"""The porting guide's code prints the output in its comments, and its tables are complete."""

import re
from pathlib import Path

import pytest

from fdaknn import npfda, usc

GUIDE = (Path(__file__).parents[2] / "docs" / "porting.md").read_text(encoding="utf-8")
TABLE_TEXT = "".join(line for line in GUIDE.splitlines() if line.startswith("|"))


def test_guide_code_prints_documented_output(capsys):
    code = "\n".join(re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL))
    exec(code, {})
    expected = re.findall(r"# (.*)", code)
    assert expected and capsys.readouterr().out.splitlines() == expected


@pytest.mark.parametrize("module", [npfda, usc])
def test_guide_tables_list_every_function(module):
    assert [name for name in module.__all__ if f" `{name}(" not in TABLE_TEXT] == []
