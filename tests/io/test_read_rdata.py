"""`read_rdata` on files written by R; the R scripts in `data` generate the edge cases."""

import io
import lzma
import struct
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fdaknn import FdaknnWarning, InputError, read_rdata

DATA_DIRECTORY = Path(__file__).parent / "data"
WAVES_TABLE = pd.read_csv(DATA_DIRECTORY / "waves.csv")
WAVE_VALUES = WAVES_TABLE.iloc[:, 4:].to_numpy()


@pytest.fixture(scope="module")
def objects():
    with pytest.warns(FdaknnWarning, match="left out: 'helper' .*'surface"):
        return read_rdata(DATA_DIRECTORY / "objects.rda")


def test_curves_are_read_from_common_r_containers():
    contents = read_rdata(DATA_DIRECTORY / "waves.rda")
    fdata_objects = contents["waves"]["wave.height"], contents["as.list"]["wave.fdata"]
    for curves in (*fdata_objects, contents["spectra"]["NIR"].array):
        assert_allclose(curves.data_matrix[..., 0], WAVE_VALUES)
    assert_allclose(contents["X"], WAVE_VALUES)
    for frame in (contents["waves"]["df"], contents["spectra"]):
        assert_allclose(frame["y"], WAVES_TABLE["y"])
        assert frame.index[0] == "w1"
        assert frame["group"].cat.codes.tolist() == (WAVES_TABLE["group"] - 1).tolist()


def test_fdata_preserves_grid_and_labels():
    curves = read_rdata(DATA_DIRECTORY / "waves_fdata.rds")
    assert_allclose(curves.grid_points[0], np.linspace(0, 1, 41))
    assert (curves.dataset_name, curves.argument_names) == ("Waves", ("Time (s)",))


def test_fd_coefficients_match_least_squares():
    curves, grid = read_rdata(DATA_DIRECTORY / "waves_fd.rds"), np.linspace(0, 1, 41)
    # The sample was smoothed with a small roughness penalty, hence the tolerance.
    design = curves.basis(grid)[..., 0].T
    assert_allclose(curves.coefficients.T, np.linalg.lstsq(design, WAVE_VALUES.T)[0], atol=0.005)


@pytest.mark.parametrize(
    "kind", ["bspline", "dropped", "fourier", "monomial", "constant", "channels"]
)
def test_fd_values_match_eval_fd(objects, kind):
    actual = objects["fds"][kind]([1, 1.7, 3.2, 4]).swapaxes(0, 1).squeeze()
    assert_allclose(actual, objects["evaluated"][kind], atol=1e-12)


def test_column_types_and_missing_values_are_preserved(objects):
    frame = objects["mixed"]
    noon = pd.Timestamp("2024-01-01 12:00", tz="Europe/Paris")
    columns = ["count", "flag", "note", "dose", "day", "at"]
    assert frame.loc["a", columns].tolist() == [
        1,
        True,
        "Björk",
        "high",
        pd.Timestamp("2024-02-29"),
        noon,
    ]
    assert frame.loc["b", columns].isna().all()
    assert frame["dose"].dtype == pd.CategoricalDtype(["low", "high"], ordered=True)
    assert_array_equal(frame["value"] * 2, [np.nan, 5])
    assert_allclose(frame["scaled"], [-(0.5**0.5), 0.5**0.5])
    assert_array_equal(frame["NIR"].array.grid_points[0], [850, 852, 854])


def test_names_and_shapes_are_preserved(objects):
    assert objects["subset"]["y"].to_dict() == {3: 7, 1: 5}
    assert objects["m"].loc["b", "854"] == 6
    assert objects["named"].to_dict() == {"a": 1.5, "b": 2}
    assert objects["cube"][1, 0, 1] == 8
    assert objects["twice"] == {"a": 1, "a.1": 2, "3": 3}
    descending = objects["several"][0]
    assert descending.sample_names == ("a", "b")
    assert_array_equal(descending.data_matrix[..., 0], [[3, 2, 1], [6, np.nan, 4]])


def test_non_r_and_truncated_files_are_rejected():
    with pytest.raises(InputError, match="read_curves"):
        read_rdata(DATA_DIRECTORY / "waves.csv")
    with pytest.raises(InputError, match="corrupt or truncated"):
        read_rdata(io.BytesIO((DATA_DIRECTORY / "waves.rda").read_bytes()[:500]))


@pytest.fixture(scope="module", params=["workspace.rda", "workspace_ascii.rda"])
def workspace(request):
    with pytest.warns(FdaknnWarning, match=r"'code\$1'.*not data.*too deeply.*'misfit'"):
        return read_rdata(DATA_DIRECTORY / request.param)


def test_altrep_vectors_match_expanded_copies(workspace):
    assert workspace["compact"]["down"].tolist() == [*range(10, 0, -1)]
    assert len(workspace["compact"]) == 13
    for name, expected in workspace["plain"].items():
        assert list(workspace["compact"][name]) == list(expected), name
        assert workspace["compact"][name].dtype == expected.dtype


def test_data_is_read_alongside_unsupported_objects(workspace):
    assert workspace["code"] == [None] * 15
    assert_allclose(workspace["fit"]["coefficients"], [1, 2])
    assert workspace["bytes"].tolist() == [0, 10, 255]


def test_fds_fts_and_sfts_curves_are_read_from_columns(workspace):
    assert len(workspace["sliced"]) == 3
    for curves in workspace["sliced"]:
        assert_array_equal(curves.data_matrix[..., 0], [[3.5, 2.5, 1.5], [6.5, 5.5, 4.5]])
        assert_array_equal(curves.grid_points[0], [1, 2, 3])
        assert curves.sample_names == ("1990", "1991")
        assert (curves.argument_names, curves.coordinate_names) == (("Month",), ("Heat",))


def test_rangeval_sets_domain_range(workspace):
    curves, frame = workspace["ranged"], pd.DataFrame({"y": [1, 2]})
    frame["x"] = curves
    for actual in (
        curves,
        frame.x.array,
        frame[frame.y > 1].x.array,
        pd.concat([frame] * 2).x.array,
    ):
        assert actual.domain_range == ((0, 5),)


def test_uncommon_column_types_are_converted(workspace):
    frame = workspace["frame"]
    assert frame["year"].tolist() == [2020, 2019, 2018]
    assert frame["region"].tolist() == ["NA", "<NA>", "EU"]
    assert frame["note"][[0, 2]].tolist() == ["été", "λ"]
    assert frame["clock"][0] == pd.Timestamp("2024-07-01 10:30:15", tz="UTC")
    assert frame["wait"][0] == pd.Timedelta(minutes=90)
    assert frame.loc[1, ["note", "clock", "wait", "z"]].isna().all()
    for tables in (frame["tables"], workspace["one_row"]["tables"]):
        assert tables[0]["a"].tolist() == [1, 2]


def test_text_without_recorded_encoding_requires_encoding_argument():
    with pytest.warns(FdaknnWarning, match="'towns'.*encoding='cp1252'"):
        assert len(read_rdata(DATA_DIRECTORY / "old_text.rda")) == 1200
    assert list(read_rdata(DATA_DIRECTORY / "old_text.rda", encoding="cp1252")["towns"]) == [
        "Köln",
        "Bonn",
    ]
    with pytest.raises(InputError, match="unknown encoding: nonesuch"):
        read_rdata(DATA_DIRECTORY / "old_text.rda", encoding="nonesuch")


def test_truncated_uncompressed_file_is_rejected():
    complete_file = b"X\n" + struct.pack(">5i3d", 2, 0x40202, 0x20300, 14, 3, 1, 2, 3)
    assert read_rdata(io.BytesIO(complete_file)).tolist() == [1, 2, 3]
    for data in (complete_file, lzma.decompress((DATA_DIRECTORY / "objects.rda").read_bytes())):
        for missing_byte_count in range(1, 25):
            with pytest.raises(InputError, match="corrupt, truncated"):
                read_rdata(io.BytesIO(data[:-missing_byte_count]))


def test_concurrent_reads_preserve_warning_filters():
    initial_filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert {
            len(x) for x in pool.map(read_rdata, [DATA_DIRECTORY / "waves_fdata.rds"] * 40)
        } == {30}
    assert warnings.filters == initial_filters


def test_manual_example_runs(monkeypatch):
    page = (DATA_DIRECTORY.parents[2] / "docs" / "r-files.md").read_text(encoding="utf-8")
    monkeypatch.chdir(DATA_DIRECTORY)
    exec(page.split("```python")[1].split("```")[0], namespace := {})
    assert namespace["fit"].nobs == 30
