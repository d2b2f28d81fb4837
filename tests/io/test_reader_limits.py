"""Input that exceeds a size limit is rejected before its memory is allocated."""

import bz2
import gzip
import io
import lzma
import struct
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pytest

from fdaknn import InputError, from_long, read_curves, read_rdata
from fdaknn._io import limits


@pytest.mark.parametrize("read_file", [read_curves, read_rdata])
def test_file_above_size_limit_is_rejected(read_file, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    (tmp_path / "large").write_bytes(bytes(1001))
    with pytest.raises(InputError, match="too large: the limit is"):
        read_file(tmp_path / "large")


def compress_zip(data, name="a.csv"):
    """Return a ZIP archive with `data` as the member `name`."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return file.getvalue()


def compress_workbook(data):
    return compress_zip(data, "[Content_Types].xml")


@pytest.mark.parametrize(
    "compress",
    [gzip.compress, bz2.compress, lzma.compress, zstd.compress, compress_zip, compress_workbook],
)
def test_excessive_compression_ratio_is_rejected(compress, monkeypatch):
    monkeypatch.setattr(limits, "RATIO_CHECK_THRESHOLD_BYTES", 1000)
    with pytest.raises(InputError, match="100 times its size"):
        read_curves(io.BytesIO(compress(bytes(10**6))))


def test_expanding_gzip_is_rejected_before_it_is_decompressed():
    content = gzip.compress(b"0,1\n" * 250_000) * 1000  # 1 GB in 1,000 members.
    with pytest.raises(InputError, match="over 20 MB and over 100 times"):
        read_curves(io.BytesIO(gzip.compress(content)))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_size_limit_applies_to_all_files_together(compress, tmp_path, monkeypatch):
    text = "nm,abs\n" + "".join(f"{400 + index},0.{index % 7}\n" for index in range(100))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2 * len(text))
    for name in "abc":
        (tmp_path / name).write_bytes(compress(text.encode()))
    with pytest.raises(InputError, match="too large: the limit is"):
        read_curves(tmp_path)


def test_oversized_altrep_sequence_is_rejected():
    def serialize_symbol(name):
        return struct.pack(">4i", 2, 1, 0x40009, len(name)) + name

    header = b"X\n" + struct.pack(">4i", 3, 0x40500, 0x30500, 5) + b"UTF-8" + struct.pack(">i", 238)
    class_info = (
        serialize_symbol(b"compact_intseq")
        + serialize_symbol(b"base")
        + struct.pack(">5i", 2, 13, 1, 13, 254)
    )
    sequence_state = struct.pack(">2i3di", 14, 3, 1e9, 1, 1, 254)
    with pytest.raises(InputError, match="1,000,000,000 values"):
        read_rdata(io.BytesIO(header + class_info + sequence_state))


def test_from_long_rejects_oversized_output():
    table = pd.DataFrame({"id": np.arange(20_000), "t": 0, "v": 1.0})
    with pytest.raises(InputError, match="400,000,000 values, and the limit is 250,000,000"):
        from_long(table, "id", "t", "v", argvals=np.arange(20_000))
