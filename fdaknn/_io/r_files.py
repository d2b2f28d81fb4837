"""Reading of R data files (.rda, .RData and .rds)."""

import codecs
from typing import Any

from fdaknn._io import r_parser
from fdaknn._io.limits import FileSource, read_file_bytes
from fdaknn._io.r_conversion import RObjectConverter
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import FdaknnError, InputError, emit_warning


def read_rdata(path: FileSource, *, encoding: str | None = None) -> Any:
    """Read an .rda, .RData or .rds file into objects that the fitting functions accept.

    An `fdata`, `fds`, `fts` or `sfts` becomes an `FDataGrid`, and an `fd` an `FDataBasis`. A data
    frame becomes a DataFrame, with its matrix columns as curves. An `ldata` or another named list
    becomes a dict. Objects that hold no data, such as functions, are omitted with a warning. A
    file is limited to 2 GB and 250 million values.

    Parameters
    ----------
    path : str, path-like or file object
        A file written by R's `save` or `saveRDS`.
    encoding : str or None, default=None
        The encoding of strings that are not marked as UTF-8 or Latin-1. None uses the encoding
        that the file records, or UTF-8 if it records none, as before R 3.5.

    Returns
    -------
    dict or object
        The objects by name for a file from `save`, or the single object for one from `saveRDS`.

    See Also
    --------
    read_curves : Read curves from delimited text or Excel.

    Examples
    --------
    >>> import rdata
    >>> import fdaknn as fk
    >>> fk.read_rdata(rdata.TESTDATA_PATH / "test_dataframe.rda")["test_dataframe"]
      class  value
    0     a      1
    1     b      2
    2     b      3
    """
    content = read_file_bytes(path)
    try:
        root = r_parser.parse_r_stream(content, encoding and codecs.lookup(encoding).name)
    except FdaknnError:
        raise
    except Exception as error:  # A corrupt file can raise many exception types.
        if type(error) is LookupError:
            raise InputError(f"The file cannot be read ({error}). Try encoding='cp1252'.") from None
        raise InputError(
            "The file cannot be read as R data: it is corrupt, truncated or in another format. "
            "In R, write it with save() or saveRDS(). For text and Excel, use read_curves."
        ) from None
    converter = RObjectConverter()
    try:
        result = converter.convert(root, "")
    except InputError as error:
        raise InputError(f"The file's object cannot be read: {error}") from None
    if groups := [
        f"{format_items(object_paths)} ({reason})"
        for reason, object_paths in converter.skipped_paths.items()
    ]:
        emit_warning(f"Some of the file's objects were left out: {'; '.join(groups)}.")
    return {} if result is None and content.startswith(b"RD") else result  # An empty workspace.
