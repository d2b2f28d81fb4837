"""Input size limits, and reading and decompression of files within those limits."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable
from compression import zstd
from typing import IO, Any

from fdaknn._utils.memory import check_memory
from fdaknn.exceptions import InputError, InputTypeError

type FileSource = str | os.PathLike[str] | IO[bytes] | IO[str]

# The next four limits are documented in docs/reading-files.md.
# Maximum size of a file, before and after decompression.
MAX_FILE_BYTES = 2_000_000_000
# Maximum number of values in a table or a set of curves: 2 GB as float64.
MAX_VALUE_COUNT = 250_000_000
# Measurements compress by a small factor. A file that expands far more is rejected early, since
# its full size is known only after decompressing all of it. Heuristic.
MAX_COMPRESSION_RATIO = 100
# Decompressed size up to which the compression ratio is not checked. Heuristic.
RATIO_CHECK_THRESHOLD_BYTES = 200_000_000

# Peak memory assumed per parsed value (two float64 copies), and per byte of a file. Heuristics.
_MEMORY_PER_VALUE = 16
_MEMORY_PER_FILE_BYTE = 4
# Bytes read between two size checks (64 MiB). Heuristic.
_READ_CHUNK_BYTES = 2**26

# Maps the magic bytes of gzip, bzip2, xz and zstd to the function that opens such a stream.
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_SIZE_REMEDY = "Split the data, or keep fewer curves or points."


def check_value_count(count: int, description: str, remedy: str = _SIZE_REMEDY) -> None:
    """Raise InputError if `count` values exceed `MAX_VALUE_COUNT` or the available memory.

    The message starts with `description`, which names their container, and ends with `remedy`.
    """
    if count > MAX_VALUE_COUNT:
        raise InputError(
            f"{description} would hold {count:,} values, and the limit is {MAX_VALUE_COUNT:,}. "
            f"{remedy}"
        )
    check_memory(_MEMORY_PER_VALUE * count, description, remedy)


def check_file_size(n_bytes: int, compressed_bytes: int | None = None) -> None:
    """Raise InputError if `n_bytes` exceeds `MAX_FILE_BYTES` or needs too much memory to parse.

    If `compressed_bytes` is given, `n_bytes` is the decompressed size, and their ratio is checked.
    """
    if n_bytes > MAX_FILE_BYTES:
        raise InputError(
            f"The file is too large: the limit is {MAX_FILE_BYTES / 1e9:g} GB. {_SIZE_REMEDY}"
        )
    if compressed_bytes is not None and n_bytes > max(
        RATIO_CHECK_THRESHOLD_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes
    ):
        raise InputError(
            "The file is too large: it decompresses to over "
            f"{RATIO_CHECK_THRESHOLD_BYTES / 1e6:g} MB and over {MAX_COMPRESSION_RATIO} times its "
            "size, which is the limit. Save it without compression."
        )
    check_memory(_MEMORY_PER_FILE_BYTE * n_bytes, "Reading the file", _SIZE_REMEDY)


def read_file_bytes(source: FileSource) -> bytes:
    """Return the contents of a path or open file, decompressed if gzip, bzip2, xz or zstd."""
    if isinstance(source, str | os.PathLike):
        with open(os.path.expanduser(source), "rb") as file:
            check_file_size(os.fstat(file.fileno()).st_size)
            content = _read_stream(file)
    elif hasattr(source, "read"):
        content = _read_stream(source)
    else:
        raise InputTypeError(f"path must be a path or an open file; got {type(source).__name__}.")
    compressed_bytes = len(content)
    # Two passes, because R data files are compressed and may have been compressed again.
    for _ in range(2):
        if decompress := next(
            (opener for magic, opener in _DECOMPRESSORS.items() if content.startswith(magic)), None
        ):
            try:
                content = _read_stream(decompress(io.BytesIO(content)), compressed_bytes)
            except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
                raise InputError(f"The file is corrupt or truncated ({error}).") from None
    if not content:
        raise InputError("The file is empty.")
    return content


def _read_stream(file: IO[Any], compressed_bytes: int | None = None) -> bytes:
    """Read `file` to its end, checking the size after each chunk. Text is encoded as UTF-8."""
    chunks = []
    while chunk := file.read(_READ_CHUNK_BYTES):
        chunks.append(chunk.encode() if isinstance(chunk, str) else chunk)
        check_file_size(sum(map(len, chunks)), compressed_bytes)
    return b"".join(chunks)
