"""Conversion of parsed R objects to NumPy, pandas and scikit-fda objects.

The `rdata` package has a converter too, but it fails on matrix columns, keeps only one of two
members with the same name, and rejects a whole file for one unsupported object.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fdaknn._curves.curves import build_curves
from fdaknn._frames.fdatagrid import is_functional, to_fdatagrid, to_float_array
from fdaknn._frames.labels import parse_label_grid
from fdaknn._io import r_parser
from fdaknn._io.r_curves import convert_r_fd, convert_r_fdata, convert_r_fds, convert_row_names
from fdaknn._io.r_parser import RNode, iter_pairlist
from fdaknn._io.r_times import convert_posixlt
from fdaknn.exceptions import InputError

# The R attributes that affect conversion. All others are ignored.
_USED_ATTRIBUTES = {"class", "dim", "dimnames", "levels", "names", "row.names", "tzone", "units"}
# The converter of each R class of functional data.
_CURVE_CONVERTERS = {
    "fdata": convert_r_fdata,
    "fd": convert_r_fd,
    "fds": convert_r_fds,
    "fts": convert_r_fds,
    "sfts": convert_r_fds,
}
# The pandas unit of each unit of R's difftime.
_DIFFTIME_UNITS = {"secs": "s", "mins": "min", "hours": "h", "days": "D", "weeks": "W"}


class RObjectConverter:
    """Converter of the parsed objects of one R file.

    `skipped_paths` maps each error message to the paths, such as "a$b", of the members that were
    skipped because of it.
    """

    def __init__(self) -> None:
        self.skipped_paths: dict[str, list[str]] = {}

    def convert(self, node: RNode, path: str | None) -> Any:
        """Return `node` as a Python object; raise InputError if it cannot be converted.

        `path` locates the node in the file, and is "" for the root. Unconvertible members are
        skipped and recorded, unless `path` is None, in which case they raise too.
        """
        if node.type_code == r_parser.NULL:
            return None
        if node.type_code == r_parser.PAIRLIST:
            return self._convert_members(list(iter_pairlist(node)), path)
        if node.type_code == r_parser.ALTREP:
            raise InputError(f"it is stored as a {node.value}, which only its R package can read")
        is_atomic = node.type_code == r_parser.STRING_VECTOR or isinstance(node.value, np.ndarray)
        if node.type_code != r_parser.LIST and not is_atomic:
            raise InputError("code, an environment or an S4 object, not data")
        try:
            attributes = {
                name: self.convert(value, None)
                for name, value in iter_pairlist(node.attributes)
                if name in _USED_ATTRIBUTES
            }
            if node.type_code == r_parser.LIST:
                return self._convert_list(node.value, attributes, path)
            if node.type_code == r_parser.STRING_VECTOR:
                return _apply_dimensions(_convert_strings(node.value), attributes)
            return _apply_dimensions(_convert_vector(node.value, attributes), attributes)
        except InputError:
            raise
        except RecursionError:
            raise InputError("its lists are nested too deeply") from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"its components do not match its class: {error}") from None

    def _convert_members(
        self, named_nodes: list[tuple[Any, RNode]], path: str | None
    ) -> dict[str, Any]:
        """Convert (name, node) pairs to a dict.

        The keys are those of `_make_unique_names`.
        """
        members: dict[str, Any] = {}
        names = _make_unique_names(name for name, _ in named_nodes)
        for name, (_, node) in zip(names, named_nodes, strict=True):
            _convert_strings([name])
            member_path = None if path is None else f"{path}${name}" if path else name
            try:
                members[name] = self.convert(node, member_path)
            except InputError as error:
                if member_path is None:
                    raise
                self.skipped_paths.setdefault(str(error), []).append(member_path)
        return members

    def _convert_list(
        self, nodes: list[RNode], attributes: dict[str, Any], path: str | None
    ) -> Any:
        """Convert an R list by its class: to a DataFrame, datetimes, curves, a dict or a list."""
        classes, names = set(attributes.get("class", ())), attributes.get("names")
        named_nodes = list(zip([None] * len(nodes) if names is None else names, nodes, strict=True))
        if "basisfd" in classes:  # Drop its constructor call, which is not worth a warning.
            named_nodes = [pair for pair in named_nodes if pair[0] != "call"]
        members = self._convert_members(named_nodes, path)
        if "data.frame" in classes:
            keys = _make_unique_names(name for name, _ in named_nodes)
            nested_names = {
                key for key, node in zip(keys, nodes, strict=True) if _is_data_frame(node)
            }
            return _convert_data_frame(members, nested_names, attributes.get("row.names", ()))
        if "POSIXlt" in classes:
            return convert_posixlt(members, attributes.get("tzone", [None])[0])
        for class_name, convert_curves in _CURVE_CONVERTERS.items():
            if class_name in classes:
                return convert_curves(members)
        if names is None:  # Skipped members become None, which preserves the positions.
            return [members.get(str(position + 1)) for position in range(len(nodes))]
        return members


def _make_unique_names(r_names: Iterable[str | None]) -> list[str]:
    """Return `r_names` with suffixes on duplicates, as R's `make.unique` does.

    An empty name is replaced by its one-based position.
    """
    duplicate_counts: dict[str, int] = {}
    for position, r_name in enumerate(r_names, 1):
        name = stem = r_name or str(position)
        while name in duplicate_counts:
            duplicate_counts[stem] += 1
            name = f"{stem}.{duplicate_counts[stem]}"
        duplicate_counts[name] = 0
    return list(duplicate_counts)


def _is_data_frame(node: RNode) -> bool:
    """Return True if `node` is an R data frame. A labelled matrix converts to a DataFrame too."""
    classes = dict(iter_pairlist(node.attributes)).get("class")
    return classes is not None and "data.frame" in classes.value


def _convert_strings(strings: list[str | None]) -> Any:
    """Return `strings` as an object array; raise InputError if any could not be decoded."""
    try:
        "".join(filter(None, strings)).encode()
    except UnicodeError:
        raise InputError(
            "its text has another encoding; pass it, as in encoding='cp1252'"
        ) from None
    return np.array(strings, dtype=object)


def _convert_vector(values: Any, attributes: dict[str, Any]) -> Any:
    """Convert a numeric or logical R vector according to its class attribute.

    NA becomes NaN, or the missing value of the pandas array that is returned.
    """
    classes = set(attributes.get("class", ()))
    if "factor" in classes:
        na_level = "<NA>" if "NA" in attributes["levels"] else "NA"  # For R's addNA().
        levels = [na_level if level is None else level for level in attributes["levels"]]
        return pd.Categorical.from_codes(np.ma.filled(values, 0) - 1, levels, "ordered" in classes)
    if "integer64" in classes:  # 64-bit integers, stored in the bits of doubles.
        values = np.ma.masked_equal(values.view(np.int64), np.iinfo(np.int64).min)
    if np.ma.is_masked(values):
        if values.dtype.kind == "b" and "dim" not in attributes:
            return pd.arrays.BooleanArray(values.data, values.mask)
        if "integer64" in classes and "dim" not in attributes:  # Floats would round them.
            return pd.arrays.IntegerArray(values.data, values.mask)
        values = values.astype(float).filled(np.nan)
    values = np.asarray(values)
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), np.nan, values)  # Arithmetic on R's NA would warn.
    if "difftime" in classes:
        return pd.to_timedelta(values, unit=_DIFFTIME_UNITS[attributes["units"][0]]).array
    if classes & {"Date", "POSIXct"}:
        microseconds_per_unit = 86400e6 if "Date" in classes else 1e6
        microseconds = np.where(np.isinf(values), np.nan, values) * microseconds_per_unit
        times = pd.DatetimeIndex(microseconds.round().astype("datetime64[us]"))
        if "POSIXct" in classes:
            times = times.tz_localize("UTC")
            with suppress(LookupError, ValueError):  # An unknown time zone leaves them in UTC.
                times = times.tz_convert(attributes["tzone"][0] or "UTC")
        return times.array
    return values


def _apply_dimensions(values: Any, attributes: dict[str, Any]) -> Any:
    """Reshape `values` by R's `dim`; `names` or `dimnames` make them a Series or a DataFrame."""
    shape = tuple(attributes.get("dim", (len(values),)))
    names = attributes.get("dimnames") or [attributes.get("names"), None]
    names = list(names.values()) if isinstance(names, dict) else names
    if len(shape) == 1:
        return values if names[0] is None else pd.Series(values, names[0])
    array = np.asarray(values).reshape(shape, order="F")
    if len(shape) > 2:
        return array
    index = None if names[0] is None else convert_row_names(names[0])
    if names[1] is None and (index is None or isinstance(index, pd.RangeIndex)):
        return array
    return pd.DataFrame(array, index, names[1])


def _convert_data_frame(
    members: dict[str, Any], nested_names: set[str], row_names: Any
) -> pd.DataFrame:
    """Return the converted `members` of an R data frame as a DataFrame indexed by `row_names`.

    `nested_names` are the members that are data frames themselves.
    """
    # R stores the row names 1 to n as c(NA, n) or c(NA, -n).
    has_compact_row_names = len(row_names) == 2 and pd.isna(row_names[0])
    index = (
        pd.RangeIndex(abs(int(row_names[1])))
        if has_compact_row_names
        else convert_row_names(row_names)
    )
    columns = [
        column
        for name, member in members.items()
        for column in _iter_member_columns(name, member, name in nested_names)
    ]
    names = _make_unique_names(name for name, _ in columns)
    return pd.DataFrame(dict(zip(names, (values for _, values in columns), strict=True)), index)


def _iter_member_columns(name: str, member: Any, is_frame: bool) -> Iterator[tuple[str, Any]]:
    """Yield (column name, values) for a member of an R data frame.

    A numeric matrix of several columns yields one column of curves. Other matrices are split, and
    so is a nested data frame, which `is_frame` indicates.
    """
    if isinstance(member, list | dict):
        yield name, pd.Series(list(member.values()) if isinstance(member, dict) else member).array
    elif is_functional(member) or member.ndim == 1:
        yield name, member.array if isinstance(member, pd.Series) else member
    elif member.shape[1:] == (1,) and not is_frame:  # A one-column matrix, as R's scale() returns.
        yield name, np.asarray(member)[:, 0]
    elif not is_frame and np.asarray(member).dtype.kind in "fiub":
        labels = pd.DataFrame(member).columns
        grid, unit = (labels.dtype.kind == "O" and parse_label_grid(labels)) or (None, None)
        curves = build_curves(to_float_array(member, name), grid, name, grid_label=unit)
        yield name, to_fdatagrid(curves)
    else:
        for label, column in pd.DataFrame(member).items():
            yield f"{name}.{label}", column.array
