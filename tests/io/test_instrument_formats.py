"""`read_curves` on JCAMP-DX, OPUS, SPC and ASD files, which the tests write byte by byte."""

import io
import logging
import struct
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fdaknn import FdaknnWarning, InputError, read_curves
from fdaknn._io import instruments
from fdaknn._io.format_detection import detect_file_format

GRID = np.array([1000.0, 1002, 1004, 1006])
VALUES = np.array([0.5, 0.25, 0.75, 1.5])
# OPUS's codes of (channel, quantity).
OPUS_SAMPLE, OPUS_ABSORBANCE, OPUS_TRANSMITTANCE = (1, 1), (3, 4), (3, 5)


def build_jcamp(data="1006 150 75\n1002 25 50", quantity="ABSORBANCE", unit="1/CM"):
    return (
        f"##TITLE=tea\n##JCAMP-DX=4.24\n##XUNITS={unit}\n##YUNITS={quantity}\n##FIRSTX=1006\n"
        f"##LASTX=1000\n##YFACTOR=0.01 $$ Scale\n##NPOINTS=4\n##XYDATA=(X++(Y..Y))\n"
        f"{data}\n##END=\n"
    ).encode()


def build_opus(values_by_type=None):
    blocks = []
    for (channel, quantity), values in (values_by_type or {OPUS_ABSORBANCE: VALUES}).items():
        block_type = 3 | channel << 2 | quantity << 10
        parameters = b"NPT\0" + struct.pack("<2hi", 0, 2, 4) + b"DXU\0\2\0\2\0WN\0\0"
        for key, value in {b"FXV": 1006, b"LXV": 1000, b"CSF": 1}.items():
            parameters += key + struct.pack("<x2hd", 1, 4, value)
        blocks += [(block_type | 1 << 4, parameters + b"END\0\0\0\0\0")]
        blocks += [(block_type, values[::-1].astype("<f4").tobytes())]
    directory, offset = struct.pack("<3i", 13 << 10, 3 * (len(blocks) + 1), 24), 36
    offset += 12 * len(blocks)
    for block_type, data in blocks:
        directory += struct.pack("<3i", block_type, len(data) // 4, offset)
        offset += len(data)
    header = b"\n\n\xfe\xfe" + struct.pack("<d3i", 920622, 24, len(blocks) + 1, len(blocks) + 1)
    return header + directory + b"".join(data for _, data in blocks)


def build_spc(rows=(VALUES,)):
    """Return an SPC file of scaled integers. A single subfile's own exponent is not in use."""
    is_multiple = len(rows) > 1
    header = struct.pack("<3BbI2dI2B", 4 * is_multiple, 0x4B, 0, 3, 4, 1006, 1000, len(rows), 1, 2)
    return header.ljust(512, b"\0") + b"".join(
        struct.pack("<BbH28x", 0, 3 * is_multiple, index)
        + (row[::-1] * 2**29).astype("<i4").tobytes()
        for index, row in enumerate(rows)
    )


def build_asd(reference=(800, 400, 200, 100), data_type=1):
    header = bytearray(b"as2".ljust(484, b"\0"))
    struct.pack_into("<9h", header, 160, 0, 0, 0, 1, 0, 120, 0, 0, 0)
    struct.pack_into("<BI2fB", header, 186, data_type, 1, 1000, 2, 2)
    struct.pack_into("<H", header, 204, 4)
    spectrum = (VALUES * [800, 400, 200, 100]).tobytes()
    reference_header = b"\xff\xff" + struct.pack("<2dh", 44000, 44000, 0)
    return bytes(header) + spectrum + reference_header + np.array(reference, float).tobytes()


FILES = {"JCAMP-DX": build_jcamp(), "OPUS": build_opus(), "SPC": build_spc(), "ASD": build_asd()}


def read_values(content, **options):
    return read_curves(io.BytesIO(content), **options)["x"].array.data_matrix[..., 0]


def build_archive(*contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for index, content in enumerate(contents):
            archive.writestr(f"a.{index}", content)
    return file.getvalue()


@pytest.mark.parametrize("name", FILES)
def test_spectrum_is_read_without_side_effects(name, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])
    curves = read_curves(io.BytesIO(FILES[name]))["x"].array
    assert_array_equal(curves.grid_points[0], GRID)
    assert_allclose(curves.data_matrix[..., 0], [VALUES])
    expected = ("nanometers", "reflectance") if name == "ASD" else ("1/cm", "absorbance")
    assert (*curves.argument_names, *curves.coordinate_names) == expected
    for length in (len(FILES[name]) - 9, 40):
        with pytest.raises(InputError, match=f"{name} file is corrupt"):
            read_values(FILES[name][:length])
    assert capfd.readouterr() == ("", "")
    assert not logging.root.handlers and not list(tmp_path.iterdir())


def test_formats_are_mixed_unless_units_differ():
    assert_allclose(read_values(build_archive(*list(FILES.values())[:3])), [VALUES] * 3)
    for other in (build_jcamp(quantity="TRANSMITTANCE"), build_jcamp(unit="NANOMETERS")):
        with pytest.raises(InputError, match="units differ: 'a.0' has .* 'a.1' has"):
            read_values(build_archive(build_opus(), other))


def test_argvals_interpolates_a_single_file():
    assert_allclose(read_values(build_spc(), argvals=[1001, 1005]), [[0.375, 1.125]])


def test_jcamp_blocks_and_compressed_values_are_read():
    link = b"##TITLE=all\n##JCAMP-DX=5\n##DATA TYPE=LINK\n%b##END=\n"
    content = link % (build_jcamp() + build_jcamp("1006A50p5\n1004G5n0K5\n1000E0"))
    assert_allclose(read_values(content), [VALUES] * 2)
    with pytest.raises(InputError, match="check value"):
        read_values(content.replace(b"G5", b"G6"))
    with pytest.raises(InputError, match="the limit is"):
        read_values(build_jcamp().replace(b"NPOINTS=4", b"NPOINTS=4000000000"))


def test_opus_result_is_preferred_and_sheet_selects_a_block():
    content = build_opus({OPUS_ABSORBANCE: VALUES, OPUS_SAMPLE: 2 * VALUES})
    assert_array_equal(read_values(content), [VALUES])
    assert_array_equal(read_values(content, sheet="sm"), [2 * VALUES])
    with pytest.raises(InputError, match="no result block. Choose with sheet= among 'sm'"):
        read_values(build_opus({OPUS_SAMPLE: VALUES}))
    with pytest.warns(FdaknnWarning, match="'t', 'a' hold results"):
        read_values(build_opus({OPUS_ABSORBANCE: VALUES, OPUS_TRANSMITTANCE: VALUES}))


def test_spc_subfiles_are_rows():
    frame = read_curves(io.BytesIO(build_archive(build_spc([VALUES, -VALUES]))))
    assert list(frame.index) == [("a.0", 0), ("a.0", 1)]
    assert_array_equal(frame["x"].array.data_matrix[..., 0], [VALUES, -VALUES])


def test_asd_zero_reference_is_missing_and_raw_mode_is_unscaled():
    assert_array_equal(read_values(build_asd([0, 400, 200, 100])), [[np.nan, *VALUES[1:]]])
    assert_array_equal(read_values(build_asd(data_type=0)), [[400, 100, 150, 150]])


def test_missing_extra_gives_install_command(monkeypatch):
    instruments._import_library.cache_clear()
    monkeypatch.setitem(sys.modules, "jcamp", None)
    with pytest.raises(InputError, match=r'pip install "\.\[instruments\]"'):
        read_values(build_jcamp())


@pytest.mark.parametrize(
    "content",
    [np.random.default_rng(0).bytes(500), bytes(100), np.arange(50.0).tobytes()],
    ids=["random", "zeros", "floats"],
)
def test_other_binary_file_is_called_binary(content):
    with pytest.raises(InputError, match="binary") as error:
        read_values(content)
    assert "encoding" not in str(error.value)


@pytest.mark.parametrize(
    "content",
    [b"ASD export" + bytes(200) + b"\nnm;T\n1;2\n", b"OK\t1\t2\n", "Проба,1,2\n".encode("utf-16")],
    ids=["NUL padding", "SPC's version byte", "UTF-16"],
)
def test_text_that_resembles_binary_is_text(content):
    assert detect_file_format(content, None) == "text"
