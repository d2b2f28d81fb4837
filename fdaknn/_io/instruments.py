"""Reading of spectrometers' formats, through the libraries of the extra `instruments`."""

import importlib
import io
import logging
import re
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from fdaknn._curves.curves import Curves, build_curves
from fdaknn._io.format_detection import InstrumentFormat
from fdaknn._io.jcamp_blocks import iter_spectrum_blocks
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import FdaknnError, InputError, emit_warning

# (grid, values of one or more spectra, the grid's unit, the measured quantity).
type _Spectra = tuple[Any, Any, str | None, str | None]

# The next two map each format's codes to JCAMP-DX's names, so that formats can be compared.
_UNITS = {
    **dict.fromkeys(["wn", "xwaven", "xramans", "cm-1"], "1/cm"),
    **dict.fromkeys(["mi", "xumetr", "um"], "micrometers"),
    **dict.fromkeys(["xnmetr", "nm"], "nanometers"),
}
_QUANTITIES = {"yabsrb": "absorbance", "ytrans": "transmittance", "yreflec": "reflectance"}
# The keys of OPUS's intermediate blocks: single channels, interferograms and phases.
_OPUS_INTERMEDIATE_KEY_RE = re.compile(r"(ig|ph|pw)?(sm|rf)|ig|ph")
# Serialises the changes to `sys.stdout` and the warning filters, which all threads share.
_LIBRARY_LOCK = threading.Lock()


def read_instrument_file(
    content: bytes, file_format: InstrumentFormat, name: str, sheet: object
) -> list[Curves]:
    """Return the spectra in `content`, as one `Curves` for each of its blocks.

    `name` identifies the curves in error messages. `sheet` selects the block of an OPUS file.
    """
    module_name, read_spectra = _READERS[file_format]
    try:
        with _LIBRARY_LOCK:
            library = _import_library(module_name)
    except ImportError as error:
        raise InputError(
            f"Reading {file_format} files needs the extra fdaknn[instruments] ({error}). In the "
            'clone of fdaknn, run: pip install ".[instruments]"'
        ) from None
    try:
        with np.errstate(all="ignore"):
            blocks = [
                build_curves(
                    np.array(values, float, ndmin=2),
                    np.array(grid, float),
                    name,
                    grid_label=_normalize_label(unit, _UNITS),
                    channel_labels=(_normalize_label(quantity, _QUANTITIES),),
                )
                for grid, values, unit, quantity in read_spectra(library, content, sheet)
            ]
        if not blocks:
            raise ValueError("it contains no spectrum")
    except FdaknnError:
        raise
    except Exception as error:  # A corrupt file can raise many exception types.
        raise InputError(
            f"The {file_format} file is corrupt, truncated or of a variant that "
            f"{module_name.partition('.')[0]} does not read ({error}). Export it as CSV."
        ) from None
    return blocks


def _normalize_label(label: str | None, names: dict[str, str]) -> str | None:
    """Return `label` in lower case, translated by `names`; None if it is empty."""
    return names.get(label.lower(), label.lower()) if label else None


@cache
def _import_library(module_name: str) -> ModuleType:
    """Import and return `module_name`, without its log file, its logging and its warnings."""
    package_name = module_name.partition(".")[0]
    if package_name == "pyASDReader":
        # This module would create a file in the working directory and configure the root logger.
        stub = ModuleType("pyASDReader.logger_setup")
        vars(stub)["setup_logging"] = lambda *arguments: None
        sys.modules.setdefault(stub.__name__, stub)
    logging.getLogger(package_name).addHandler(logging.NullHandler())
    with warnings.catch_warnings(action="ignore"):  # spc_io uses a deprecated form of ctypes.
        return importlib.import_module(module_name)


@contextmanager
def _write_temporary_file(content: bytes) -> Iterator[str]:
    """Yield the path of a temporary copy of `content`, for a library that reads only paths."""
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "spectrum")).write_bytes(content)
        yield str(path)


def _read_jcamp(jcamp: Any, content: bytes, sheet: object) -> Iterator[_Spectra]:
    """Yield the spectrum of each block of a JCAMP-DX file."""
    for lines in iter_spectrum_blocks(content.decode("utf-8-sig", "replace")):
        with _LIBRARY_LOCK, redirect_stdout(io.StringIO()) as output:
            block = jcamp.read(lines)
        if "Y-Check failed" in output.getvalue():
            raise ValueError("a line's check value differs from the value before it")
        if value_count := len(block["y"]):
            if value_count != block.get("npoints", len(block["x"])):
                raise ValueError(f"it has {value_count} values, which differs from ##NPOINTS=")
            yield block["x"], block["y"], block.get("xunits"), block.get("yunits")


def _read_opus(brukeropus: Any, content: bytes, sheet: object) -> Iterator[_Spectra]:
    """Yield the block whose key is `sheet`, or by default the latest result, of an OPUS file."""
    with _write_temporary_file(content) as path:
        file = brukeropus.read_opus(path)
    if any(entry["start"] + entry["size"] > len(content) for entry in file.directory.toc):
        raise ValueError("a block extends beyond the end of the file")
    blocks = {block.key: block for block in file.iter_all_data()}  # The latest is first.
    keys = [key for key in blocks if not _OPUS_INTERMEDIATE_KEY_RE.match(key)]
    if sheet is not None:
        keys = [str(sheet)] if sheet in blocks else []
    if blocks and not keys:
        raise InputError(
            f"The OPUS file has no {'result' if sheet is None else repr(sheet)} block. Choose "
            f"with sheet= among {format_items(blocks, 20)}."
        )
    if len({blocks[key].label for key in keys}) > 1:
        emit_warning(
            f"The OPUS blocks {format_items(keys)} hold results, and the first was read. "
            "Choose with sheet=."
        )
    for block in (blocks[key] for key in keys[:1]):
        yield block.x, block.y, block.dxu, block.label


def _read_spc(spc_raw: Any, content: bytes, sheet: object) -> Iterator[_Spectra]:
    """Yield each subfile of an SPC file."""
    with _LIBRARY_LOCK, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        file = spc_raw.SpcRaw.from_bytes_io(io.BytesIO(content))
    header = file.main_header
    unit, quantity = str(header.fxtype), str(header.fytype)
    for subfile in file.subs:
        if not header.ftflgs.TMULTI:  # The header's exponent applies; spc_io uses the subfile's.
            subfile.header.subexp = header.fexp
        grid = subfile.xarray if header.ftflgs.TXYXYS else file.xarray
        yield (
            np.linspace(header.ffirst, header.flast, header.fnpts) if grid is None else grid,
            subfile.yarray,
            _UNITS.get(unit.lower()),
            _QUANTITIES.get(quantity.lower()),
        )


def _read_asd(pyasdreader: Any, content: bytes, sheet: object) -> Iterator[_Spectra]:
    """Yield the reflectance of an ASD file in reflectance mode, or else its digital numbers."""
    file = pyasdreader.ASDFile()
    with _write_temporary_file(content) as path:
        file.read(path)  # It logs errors, and leaves the unread parts None.
    metadata, values, quantity = file.metadata, file.digitalNumber, "digital number"
    if values is None or metadata.dataFormat != pyasdreader.DataFormat_e.df_DOUBLE:
        raise ValueError("it contains no spectrum in double precision")
    if metadata.dataType == pyasdreader.DataType_e.dt_REF_TYPE:
        if (reference := getattr(file.referenceData, "spectra", None)) is None:
            raise ValueError("it contains no white reference")
        # The library's `reflectance` is uninitialised memory where the reference is 0.
        values, quantity = np.where(reference == 0, np.nan, values / reference), "reflectance"
    grid = metadata.channel1Wavelength + metadata.wavelengthStep * np.arange(len(values))
    yield grid, values, "nanometers", quantity


# Maps each format to its library's module and the function that reads with it.
_READERS: dict[InstrumentFormat, tuple[str, Callable[[Any, bytes, object], Iterator[_Spectra]]]] = {
    "JCAMP-DX": ("jcamp", _read_jcamp),
    "Bruker OPUS": ("brukeropus", _read_opus),
    "Galactic SPC": ("spc_io.low_level.spc_raw", _read_spc),
    "ASD": ("pyASDReader", _read_asd),
}
