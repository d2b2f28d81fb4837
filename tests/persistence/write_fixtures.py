"""Write the objects of `fixture_cases` and their answers with the importable release of fdaknn.

Usage: PYTHONPATH=<release source> python write_fixtures.py data/objects-<version>.pickle.xz

The output is an xz-compressed pickle of `{name: (pickled_bytes, answers)}`. An existing file is
never replaced. Cases that the release cannot build, pickle or load are reported and skipped.
"""

import argparse
import io
import lzma
import pickle
import warnings
from pathlib import Path

from fixture_answers import compute_answers
from fixture_cases import CASES

import fdaknn

PROTOCOL = 4
TEST_MODULES = ("__main__", "fixture_answers", "fixture_cases", "fixture_data")


class RecordingUnpickler(pickle.Unpickler):
    """Records the `(module, name)` of each global that a pickle references."""

    def __init__(self, payload):
        super().__init__(io.BytesIO(payload))
        self.global_names = set()

    def find_class(self, module, name):
        self.global_names.add((module, name))
        return super().find_class(module, name)


def check_portable(name, payload, global_names):
    """Raise ValueError if `payload` references a test module or a local directory."""
    if modules := {module for module, _ in global_names}.intersection(TEST_MODULES):
        raise ValueError(f"Case {name!r} references the test modules {sorted(modules)}.")
    for path in (__file__, fdaknn.__file__, pickle.__file__):
        if bytes(Path(path).resolve().parent) in payload:
            raise ValueError(f"Case {name!r} contains the directory of {path}.")


def build_fixtures():
    """Return the fixtures by case name, and the package's globals that they reference."""
    fixtures, global_names = {}, set()
    for name, case in CASES.items():
        stage = "build"
        try:
            obj = case.build()
            stage = "pickle"
            payload = pickle.dumps(obj, PROTOCOL)
            stage = "load"
            unpickler = RecordingUnpickler(payload)
            loaded = unpickler.load()
        except Exception as error:
            print(f"skipped {name}: cannot {stage}: {type(error).__name__}: {error}")
            continue
        check_portable(name, payload, unpickler.global_names)
        fixtures[name] = payload, compute_answers(loaded, case.forms, case.detail)
        global_names |= {item for item in unpickler.global_names if item[0].startswith("fdaknn")}
    return fixtures, global_names


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output_path", type=Path)
    output_path = parser.parse_args().output_path
    if output_path.exists():
        parser.error(f"output_path {output_path} exists; released fixtures are never replaced.")
    print(f"using {fdaknn.__file__}")
    with warnings.catch_warnings(action="ignore"):
        fixtures, global_names = build_fixtures()
    compressed = lzma.compress(pickle.dumps(fixtures, PROTOCOL), preset=9 | lzma.PRESET_EXTREME)
    with output_path.open("xb") as file:
        file.write(compressed)
    for module, name in sorted(global_names):
        print(f"references {module} {name}")
    print(f"wrote {len(fixtures)} of {len(CASES)} cases in {len(compressed)} bytes")


if __name__ == "__main__":
    main()
