"""Detection of a file's format from its content."""

import codecs
import io
import re
from typing import Literal
from zipfile import BadZipFile, ZipFile

from fdaknn.exceptions import InputError

type InstrumentFormat = Literal["JCAMP-DX", "Bruker OPUS", "Galactic SPC", "ASD"]
type FileFormat = Literal["text", "workbook", "archive"] | InstrumentFormat

# The first bytes of a ZIP file with members, and of one without.
ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
# Number of leading bytes matched against the signatures, which may follow comments. Heuristic.
_SIGNATURE_BYTES = 20_000
# Maps the pattern of a file's first bytes to the format's description and the remedy.
_UNSUPPORTED_FORMATS = {
    rb"MATLAB \d": "a MATLAB file. Load it with scipy.io.loadmat, and pass a matrix to fdata",
    rb"\x93NUMPY|PK.{28}[^\0]*\.npy": "a NumPy file. Load it with numpy.load, and pass it to fdata",
    rb"\x89HDF|CDF[\1\2]": "an HDF5 or netCDF file. Load it with xarray, and pass it to fdata",
    rb"PAR1": "a Parquet file. Load it with pandas.read_parquet, and pass the columns to fdata",
    rb"RD[AX]\d\n|X\n\0": "one of R's files. Read it with read_rdata",
    rb".{257}ustar[\0 ]": "a tar archive. Extract it, and pass the directory",
    rb"(\s*%[^\n]*\n)*\s*@relation": "an ARFF file. Load it with scipy.io.arff.loadarff",
    rb"(\s*[#%][^\n]*\n)*\s*@(problemname|data)\b": "a .ts file. Load it with aeon or sktime",
    rb"\s*(\[\s*[\[{]|\{\s*\")": "a JSON file. Load it with pandas.read_json",
}
_JCAMP_RE = re.compile(rb"(?is)(\xef\xbb\xbf)?\s*(##|\$\$)(.*##)?\s*JCAMP")
# Maps a binary format to the pattern of its first bytes. Text could start like the last two, so
# they also require a NUL byte.
_BINARY_SIGNATURES: dict[FileFormat, bytes] = {
    "workbook": rb"\xd0\xcf\x11\xe0",
    "Bruker OPUS": rb"\n\n\xfe\xfe",
    "ASD": rb"as[2-8].{0,200}\0",
    "Galactic SPC": rb".[KLM][\0-\x0e].{0,4}\0",
}
# Control characters other than NUL, white space, DOS's end of file, and escape.
_CONTROL_RE = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]")
# Text has at most this fraction of control characters; random bytes have about 10%. Heuristic.
_MAX_CONTROL_FRACTION = 0.01
# Two numbers with a delimiter between them.
_DELIMITED_NUMBERS_RE = re.compile(rb'\d[\s,;|"]+[-+.]?\d')


def detect_file_format(content: bytes, encoding: str | None) -> FileFormat:
    """Return the format of `content`; raise InputError if `read_curves` does not support it.

    `encoding` is the argument of `read_curves`.
    """
    sample = content[:_SIGNATURE_BYTES]
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, sample, re.IGNORECASE | re.DOTALL):
            raise InputError(f"read_curves does not read {description}.")
    if sample.startswith(ZIP_SIGNATURES):
        try:
            names = {name.lower() for name in ZipFile(io.BytesIO(content)).namelist()}
        except (BadZipFile, NotImplementedError, ValueError) as error:
            raise InputError(
                f"The zip archive or workbook is corrupt or truncated ({error})."
            ) from None
        return "workbook" if names & {"[content_types].xml", "content.xml"} else "archive"
    if _JCAMP_RE.match(sample):
        return "JCAMP-DX"
    for file_format, signature in _BINARY_SIGNATURES.items():
        if re.match(signature, sample, re.DOTALL):
            return file_format
    # UTF-16 and UTF-32 without a byte-order mark resemble binary data.
    if _is_text(sample) or (encoding and re.search("16|32", encoding)):
        return "text"
    raise InputError(
        "The file is binary, in a format that read_curves does not read. Export it as CSV or "
        "JCAMP-DX from the program that wrote it."
    )


def _is_text(sample: bytes) -> bool:
    """Return True if `sample` is text. It may contain NUL bytes if it also contains a table."""
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return True
    characters = sample.replace(b"\0", b"")
    if len(_CONTROL_RE.findall(characters)) > _MAX_CONTROL_FRACTION * len(characters):
        return False
    return len(characters) == len(sample) or bool(_DELIMITED_NUMBERS_RE.search(characters))
