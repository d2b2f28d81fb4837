"""The cache of compiled functions is invalidated when their dependencies change."""

import importlib
import sys

from fdaknn._utils import compilation

MODULE_SOURCES = {
    "upgraded_constant": "STEP = 1",
    "upgraded_inner": (
        "from upgraded_constant import STEP\n@compile_helper\ndef inner(a): return a + STEP"
    ),
    "upgraded_outer": (
        "from upgraded_inner import inner\n@compile_helper\ndef outer(a): return inner(a)"
    ),
    "upgraded_loop": (
        "from upgraded_outer import outer\n@compile_cached\ndef loop(a): return outer(a)"
    ),
}


def test_cache_is_invalidated_when_helper_or_constant_changes(tmp_path, monkeypatch):
    def write_module(name, source):
        header = "from fdaknn._utils.compilation import compile_cached, compile_helper\n"
        (tmp_path / f"{name}.py").write_text(header + source)

    def run_and_count_cache_hits():
        compilation._hash_module.cache_clear()
        loop = importlib.import_module("upgraded_loop").loop
        result = loop(10)
        for name in MODULE_SOURCES:
            del sys.modules[name]
        return result, len(loop.stats.cache_hits)

    for name, source in MODULE_SOURCES.items():
        write_module(name, source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    assert [run_and_count_cache_hits(), run_and_count_cache_hits()] == [(11, 0), (11, 1)]
    write_module("upgraded_inner", MODULE_SOURCES["upgraded_inner"].replace("+", "-"))
    assert run_and_count_cache_hits() == (9, 0)
    write_module("upgraded_constant", "STEP = 3")
    assert run_and_count_cache_hits() == (7, 0)
