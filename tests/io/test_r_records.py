"""`read_rdata` on calendar times, nested frames and row names; `data/records.R` wrote the file."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fdaknn import InputError, read_rdata

ZSTD_FILE = Path(__file__).parent / "data" / "records.rds"


@pytest.fixture(scope="module")
def records():
    return read_rdata(ZSTD_FILE)


def test_truncated_zstd_file_is_rejected():
    content = ZSTD_FILE.read_bytes()
    assert content.startswith(b"\x28\xb5\x2f\xfd")
    with pytest.raises(InputError, match="corrupt or truncated"):
        read_rdata(io.BytesIO(content[:-20]))


def test_posixlt_instants_match_as_posixct(records):
    epoch = pd.Timestamp(0, unit="s", tz="UTC")
    for name in records["times"].keys() - {"new_standard_offset"}:
        actual = (records["times"][name] - epoch).total_seconds()
        assert_array_equal(actual, records["seconds"][name], err_msg=name)
    assert str(records["times"]["negative_saving"].tz) == "Europe/Dublin"


def test_gmtoff_distinguishes_repeated_hour_of_standard_time(records):
    # R's as.POSIXct ignores gmtoff, and returns the second instant twice.
    expected = pd.to_datetime(["2014-10-25 21:30", "2014-10-25 22:30"], utc=True)
    assert list(records["times"]["new_standard_offset"]) == list(expected)


def test_posixlt_without_zone_is_naive(records):
    assert list(records["local_time"]) == [pd.Timestamp("2023-02-01 12:00")]


def test_nested_frame_becomes_prefixed_columns(records):
    frame = records["nested"]
    assert frame.drop(columns="site.NIR").to_dict("list") == {
        "site.depth": [7, 8],
        "site.depth.1": [1.5, 2.5],
        "site.soil": ["clay", "sand"],
        "site.position.north": [3, 4],
    }
    assert list(frame.index) == ["01", "02"]
    assert_array_equal(frame["site.NIR"].array.grid_points[0], [900, 910, 920])


@pytest.mark.parametrize("row_names", ["01 02", "1.0 2.0", "1e0 +2", "0 1"])
def test_numeric_identifiers_remain_row_names(records, row_names):
    objects, expected = records["labeled"][row_names], row_names.split()
    assert list(objects["frame"].index) == list(objects["matrix"].index) == expected
    assert list(objects["fdata"].sample_names) == list(objects["fds"].sample_names) == expected


def test_default_row_names_become_positions(records):
    objects = records["labeled"]["1 2"]
    assert list(objects["frame"].index) == [0, 1]
    assert isinstance(objects["matrix"], np.ndarray)
    assert objects["fdata"].sample_names == objects["fds"].sample_names == (None, None)
