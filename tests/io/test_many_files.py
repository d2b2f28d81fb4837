"""`read_curves` on directories, glob patterns, lists of paths and zip archives."""

import gzip
import io
import re
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fdaknn import FdaknnWarning, InputError, InputTypeError, read_curves
from fdaknn._io import reading
from fdaknn._utils import progress

GRID = np.arange(400.0, 424, 2)
VALUES = np.random.default_rng(0).normal(size=(4, len(GRID)))
NAMES = ["s1.csv", "s2.csv", "S3.csv", "s10.csv"]
IGNORED_NAMES = [".DS_Store", "._s1.csv", "~$s1.csv", "README.md", "Thumbs.db", "__MACOSX/s1.csv"]


def format_spectrum(values, grid=GRID, header="nm,abs\n", line="{},{}\n"):
    return header + "".join(line.format(*pair) for pair in zip(grid, values, strict=False))


def write_files(directory, texts_by_name):
    for name, text in texts_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return directory


def build_archive(texts_by_name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, text in texts_by_name.items():
            archive.writestr(name, text)
    return io.BytesIO(file.getvalue())


def get_values(frame):
    return frame["x"].array.data_matrix[..., 0]


@pytest.fixture
def texts():
    spectra = dict(zip(NAMES, map(format_spectrum, VALUES), strict=True))
    return dict(reversed(spectra.items())) | dict.fromkeys(IGNORED_NAMES, "No data")


@pytest.mark.parametrize("kind", ["directory", "pattern", "recursive", "list", "iterator", "zip"])
def test_each_source_gives_one_labelled_row_per_file(kind, texts, tmp_path):
    directory = write_files(tmp_path / "run [1]", texts)
    source = {
        "directory": directory,
        "pattern": directory / "*.csv",
        "recursive": f"{tmp_path}/**",
        "list": [str(directory / name) for name in NAMES],
        "iterator": (directory / name for name in NAMES),
        "zip": build_archive({f"run/{name}": text for name, text in texts.items()} | {"run/": ""}),
    }[kind]
    frame = read_curves(source)
    assert (frame.index.name, list(frame.index), list(frame)) == ("file", NAMES, ["x"])
    assert_array_equal(get_values(frame), VALUES)
    assert_array_equal(frame.x.array.grid_points[0], GRID)


def test_relative_pattern_and_literal_brackets(tmp_path, monkeypatch):
    write_files(
        tmp_path, {"a[1].0": format_spectrum(VALUES[0]), "a1.0": format_spectrum(VALUES[1])}
    )
    monkeypatch.chdir(tmp_path)
    assert_array_equal(get_values(read_curves("a[1].0")), VALUES[:1])
    assert list(read_curves("a[0-9].0").index) == ["a1.0"]
    with pytest.raises(FileNotFoundError):
        read_curves("absent.csv")


def test_subdirectories_are_in_labels_and_ambiguous_ones_are_rejected(tmp_path):
    names = ["oak/a.0", "oak/a.1", "pine/a.0"]
    write_files(tmp_path, dict(zip(names, map(format_spectrum, VALUES), strict=False)))
    assert list(read_curves(tmp_path).index) == names
    write_files(tmp_path, {"top.0": format_spectrum(VALUES[3])})
    with pytest.raises(InputError, match="subdirectory") as error:
        read_curves(tmp_path)
    shallow, recursive = re.findall(r"'([^']*\*)'", str(error.value))
    assert list(read_curves(shallow).index) == ["top.0"]
    assert list(read_curves(recursive).index) == [*names, "top.0"]


def test_invalid_sources_are_rejected(tmp_path):
    for source in (tmp_path, tmp_path / "*.csv", [], build_archive({})):
        with pytest.raises(InputError, match="has no files"):
            read_curves(source)
    write_files(tmp_path, {"a.csv": format_spectrum(VALUES[0])})
    with pytest.raises(InputError, match="'a.csv' more than once"):
        read_curves([tmp_path / "a.csv"] * 2)
    with pytest.raises(InputError, match="is a directory"):
        read_curves([tmp_path])
    with pytest.raises(InputTypeError, match="must hold paths"):
        read_curves(VALUES)
    content = build_archive({"a.csv": format_spectrum(VALUES[0])}).getvalue()
    with pytest.raises(InputError, match="zip archive or workbook is corrupt"):
        read_curves(io.BytesIO(content[:-30]))
    with pytest.raises(InputError, match="In 'a.csv': It cannot be extracted"):
        read_curves(io.BytesIO(content.replace(b"400.0", b"400.1")))
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.csv", "a.csv")
    with pytest.raises(InputError, match="tar archive"):
        read_curves(tmp_path / "all.tar.gz")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Measured on Monday", "no numbers"),
        ("", "empty"),
        (bytes(range(256)), "binary"),
        (build_archive({"a.csv": "1,2"}).getvalue(), "zip archive"),
        (format_spectrum([*VALUES[1, :5], "1_0", *VALUES[1, 6:]]), "1_0"),
    ],
    ids=["notes", "empty", "binary", "archive", "typo"],
)
def test_error_names_file(text, message):
    with pytest.raises(InputError, match=f"^In 'b': .*{message}"):
        read_curves(build_archive({"a": format_spectrum(VALUES[0]), "b": text}))


def format_wide_table(covariates, values, label="batch"):
    frame = pd.DataFrame(values, columns=GRID)
    frame.insert(0, label, covariates)
    return frame.to_csv(index=False)


def test_several_curves_per_file_keep_covariates():
    texts = {
        "a": format_wide_table(["007", "009"], VALUES[:2]),
        "b": format_wide_table([12, 5], VALUES[2:]),
    }
    frame = read_curves(build_archive(texts), curves_in="rows")
    assert frame.index.names == ["file", "curve"]
    assert list(frame.index) == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]
    assert frame["batch"].tolist() == ["007", "009", "12", "5"]
    assert_array_equal(get_values(frame), VALUES)
    texts["b"] = format_wide_table([12, 5], VALUES[2:], "lot")
    with pytest.raises(InputError, match="'b' has the columns 'lot', 'x', but 'a' has 'batch'"):
        read_curves(build_archive(texts), curves_in="rows")


def test_repeated_warning_is_emitted_once_with_its_file():
    text = format_wide_table([7, 2, "<1", 3], VALUES)
    with pytest.warns(FdaknnWarning, match="^In 'a': 'batch' was read as text") as records:
        read_curves(build_archive({"a": text, "b": text}), curves_in="rows")
    assert len(records) == 1


def test_differing_curve_labels_become_a_column():
    texts = {name: format_spectrum(VALUES[0], header=f"nm,{name}\n") for name in ("ink", "tea")}
    assert read_curves(build_archive(texts))["curve"].tolist() == ["ink", "tea"]


def test_different_grids_are_rejected_with_working_remedy():
    grids = {"a": GRID, "b": np.linspace(431, 403.5, 9)}
    texts = {name: format_spectrum(2 * grid - 790, grid) for name, grid in grids.items()}
    with pytest.raises(InputError, match="'a' has 12 points .* 'b' has 9 points") as error:
        read_curves(build_archive(texts))
    argvals = eval(re.search(r"argvals=(.*)\.$", str(error.value))[1], {"numpy": np})
    assert (argvals[0], argvals[-1]) == (403.5, 422)
    frame = read_curves(build_archive(texts), argvals=argvals[::-1])
    assert_array_equal(frame.x.array.grid_points[0], argvals)
    assert_allclose(get_values(frame), [2 * argvals - 790] * 2)


def test_argvals_of_equal_length_interpolates_without_extrapolating_or_filling_gaps():
    values = np.where(np.arange(12) == 4, np.nan, VALUES[0])
    archive = build_archive({"a": format_spectrum(values)})
    with pytest.warns(FdaknnWarning, match="NaN there: 'a' has 12 points from 400 to 422"):
        frame = read_curves(archive, argvals=GRID + 1)
    assert_allclose(get_values(frame)[0], [*(values[1:] + values[:-1]) / 2, np.nan])
    with pytest.raises(InputError, match="no point in the range .* 'a'"):
        read_curves(build_archive({"a": format_spectrum(values)}), argvals=GRID / 1000)


def test_rounded_and_descending_grids_are_equal():
    grid = np.linspace(600.004, 621.117, 12)
    texts = {
        "a": format_spectrum(VALUES[0], grid),
        "b": format_spectrum(VALUES[1, ::-1], grid[::-1].round(2)),
    }
    assert_array_equal(get_values(read_curves(build_archive(texts))), VALUES[:2])
    interpolated = get_values(read_curves(build_archive(texts), argvals=grid))
    assert_allclose(interpolated, VALUES[:2], atol=0.02)


@pytest.mark.parametrize("separator", [",", "\n"])
def test_argvals_is_the_grid_of_files_without_one(separator):
    texts = {str(index): separator.join(map(str, row)) for index, row in enumerate(VALUES)}
    frame = read_curves(build_archive(texts), argvals=GRID[::-1], header=False)
    assert_array_equal(get_values(frame), VALUES[:, ::-1])
    texts["short"] = separator.join(map(str, VALUES[0, 1:]))
    with pytest.raises(InputError, match="'short'.* has 11 "):
        read_curves(build_archive(texts), argvals=GRID, header=False)


def test_grids_that_count_from_one_are_interpolated():
    texts = {
        str(count): format_spectrum(VALUES[0], range(1, count + 1), "t,y\n") for count in (9, 12)
    }
    frame = read_curves(build_archive(texts), argvals=[2, 3.5])
    assert_allclose(get_values(frame), [[VALUES[0, 1], VALUES[0, 2:4].mean()]] * 2)


def test_unlabelled_grid_never_becomes_a_curve_on_argvals():
    grid = 400 + np.arange(12) ** 1.5
    archive = build_archive({"a": format_spectrum(420 + 10 * VALUES[0], grid, "")})
    try:
        assert len(read_curves(archive, argvals=grid, curves_in="columns")) == 1
    except InputError as error:
        assert "Give the grid a header" in str(error)


DIALECTS = {
    "comma": format_spectrum,
    "CRLF": lambda row: format_spectrum(row, line="{},{:.4e}\r\n").rstrip(),
    "descending": lambda row: format_spectrum(row, GRID[::-1], "Run 7\n\nnm\tabs\n", "{}\t{}\n"),
    "decimal comma": lambda row: format_spectrum(row, GRID, "nm;a\n", "{};{}\n").replace(".", ","),
    "padded": lambda row: format_spectrum(row, header="", line="{:9.2f}{:12.5f}\n"),
    "trailing comma": lambda row: format_spectrum(row, header="nm,abs,\n", line="{},{},\n") + "\n",
    "gzip": lambda row: gzip.compress(format_spectrum(row).encode()),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_layout_is_inferred_once_with_results_of_single_files(dialect, tmp_path, monkeypatch):
    write_files(tmp_path, dict(zip(NAMES, map(DIALECTS[dialect], VALUES), strict=True)))
    expected = [get_values(read_curves(tmp_path / name))[0] for name in NAMES]
    calls, read_text_table = [], reading.read_text_table
    monkeypatch.setattr(
        reading, "read_text_table", lambda *args: calls.append(args) or read_text_table(*args)
    )
    assert_array_equal(get_values(read_curves(tmp_path)), expected)
    assert len(calls) == 1


@pytest.mark.parametrize("header", ["nm,S{}\n", "nm,Abs\n", ""])
def test_timestamps_and_serial_names_share_a_layout(header, monkeypatch):
    texts = {
        f"{number}.csv": f"Sample S{number} at 12:{number}\n{header.format(number)}"
        + "".join(f"{400 + index},{value}\n" for index, value in enumerate(values))
        + f"\nSaved by run {number}\n"
        for number, values in enumerate(np.random.default_rng(0).random((4, 20)), 8)
    }
    expected = pd.concat(read_curves(io.StringIO(text)) for text in texts.values())
    calls, read_text_table = [], reading.read_text_table
    monkeypatch.setattr(
        reading, "read_text_table", lambda *args: calls.append(args) or read_text_table(*args)
    )
    frame = read_curves(build_archive(texts))
    assert len(calls) == 1
    assert_array_equal(get_values(frame), get_values(expected))
    assert list(frame.get("curve", [])) == (["S8", "S9", "S10", "S11"] if "{}" in header else [])


def test_covariates_are_read_from_each_file():
    headers = {f"{age}.csv": f"Wavelength,S1\nage,{age}\n" for age in (31, 45, 45.0, 52)}
    texts = {name: format_spectrum(VALUES[0], header=header) for name, header in headers.items()}
    assert read_curves(build_archive(texts))["age"].tolist() == [31, 45, 45, 52]


@pytest.mark.parametrize(
    ("cell", "options"), [("", {}), ("NA", {}), ("-999", {"na_values": -999})], ids=str
)
def test_missing_value_in_later_file_is_nan(cell, options):
    texts = {"a": format_spectrum(VALUES[0]), "b": format_spectrum([*VALUES[1, :-1], cell])}
    frame = read_curves(build_archive(texts), **options)
    assert_array_equal(get_values(frame)[1], [*VALUES[1, :-1], np.nan])


def test_progress_bar_counts_files(texts, monkeypatch):
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", -1)
    monkeypatch.setattr(progress, "_get_progress_stream", lambda: stream)
    stream = io.StringIO()
    read_curves(build_archive(texts))
    assert re.search("Reading files.*1/4", stream.getvalue())
