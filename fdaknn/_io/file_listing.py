"""Listing of the files in a directory, a glob pattern, a list of paths or a zip archive."""

import glob
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile, ZipInfo

from fdaknn._io.limits import check_archive_size, check_total_size, read_file_bytes
from fdaknn.exceptions import FdaknnError, InputError, InputTypeError

# Names of files and directories that hold no data: hidden ones, those of operating systems, Excel's
# lock files, and documentation.
_IGNORED_NAME_RE = re.compile(
    r"(?is)(\.|~\$).*|__MACOSX|thumbs\.db|desktop\.ini|icon\r|(read_?me|licen[cs]e)([-_. ].*)?"
)
_WILDCARD_RE = re.compile(r"[*?]|\[.+\]")


class FileListing(NamedTuple):
    """Several files, and their total size as stored, which may be compressed.

    `loaders` maps each file's label to the function that returns its content, in the rows' order.
    """

    loaders: dict[str, Callable[[], bytes]]
    stored_bytes: int


def list_files(source: Any) -> FileListing | None:
    """Return the files of a directory, a glob pattern or an iterable of paths; else None.

    A path that exists is never a pattern.
    """
    if not isinstance(source, str | os.PathLike):
        is_path_list = isinstance(source, Iterable) and not (
            hasattr(source, "read") or isinstance(source, bytes) or hasattr(source, "columns")
        )
        return _list_paths(source, "The list of paths") if is_path_list else None
    path = os.path.expanduser(source)
    if os.path.isdir(path):
        return _list_paths(_walk_directory(path), f"The directory {path!r}")
    if _WILDCARD_RE.search(path) and not os.path.exists(path):
        return _list_paths(_expand_pattern(path), f"The pattern {path!r}")
    return None


def list_archive_members(content: bytes) -> FileListing:
    """Return the files of the zip archive whose bytes are `content`. None is extracted to disk."""
    archive = ZipFile(io.BytesIO(content))
    members = [
        (parts, member)
        for member in archive.infolist()
        if (parts := re.sub(r"^(\./)+", "", member.filename.replace("\\", "/")).split("/"))[-1]
        and not any(map(_IGNORED_NAME_RE.fullmatch, parts))
    ]
    members.sort(key=lambda item: _compute_natural_key("/".join(item[0])))
    check_archive_size([member for _, member in members], len(content))
    labels = _build_labels([parts for parts, _ in members], "The zip archive")
    loaders = (partial(_read_member, archive, member) for _, member in members)
    return FileListing(dict(zip(labels, loaders, strict=True)), len(content))


def _read_member(archive: ZipFile, member: ZipInfo) -> bytes:
    """Return the content of `member` of `archive`."""
    try:
        with archive.open(member.filename) as file:
            return read_file_bytes(file)
    except FdaknnError:
        raise
    except Exception as error:  # Each decompressor has its own exception types.
        raise InputError(f"It cannot be extracted from the zip archive ({error}).") from None


def _walk_directory(directory: str) -> list[str]:
    """Return the paths of the files below `directory`, in natural order.

    Raise InputError if both `directory` and its subdirectories contain files, since the latter may
    be processed copies as well as more samples.
    """

    def raise_error(error: OSError) -> None:
        raise error

    paths_by_parent = {}
    for parent, subdirectories, names in os.walk(directory, onerror=raise_error):
        subdirectories[:] = [
            name for name in subdirectories if not _IGNORED_NAME_RE.fullmatch(name)
        ]
        if paths := _select_data_files(os.path.join(parent, name) for name in names):
            paths_by_parent[parent] = paths
        if directory in paths_by_parent and len(paths_by_parent) > 1:
            pattern = os.path.join(glob.escape(directory), "*")
            raise InputError(
                f"Both {directory!r} and its subdirectory {parent!r} contain files. Pass "
                f"{pattern!r} to omit the subdirectories, or {pattern + '*'!r} to include them."
            )
    return sorted(
        (path for paths in paths_by_parent.values() for path in paths), key=_compute_natural_key
    )


def _expand_pattern(pattern: str) -> list[str]:
    """Return the paths of the files that match `pattern`, in natural order.

    Its longest prefix that is a directory is literal, even if it contains brackets.
    """
    root = next(
        (parent for parent in Path(pattern).parents if parent.is_dir()), Path(pattern).anchor
    )
    matches = glob.glob(os.path.relpath(pattern, root or None), root_dir=root, recursive=True)
    paths = (os.path.join(root, match) for match in matches if "__MACOSX" not in match)
    return sorted(_select_data_files(paths), key=_compute_natural_key)


def _select_data_files(paths: Iterable[str]) -> list[str]:
    """Return the `paths` that are regular files or broken links, apart from ignored names."""
    return [
        path
        for path in paths
        if not _IGNORED_NAME_RE.fullmatch(os.path.basename(path))
        and (os.path.isfile(path) or not os.path.exists(path))
    ]


def _list_paths(paths: Iterable[object], description: str) -> FileListing:
    """Return the files at `paths`, in that order. `description` names their source in errors."""
    absolute_paths = []
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputTypeError(f"A list in path must hold paths; got {type(path).__name__}.")
        if os.path.isdir(path):
            raise InputError(f"A list in path must hold files; {str(path)!r} is a directory.")
        absolute_paths.append(os.path.abspath(os.path.expanduser(path)))
    labels = _build_labels([path.split(os.sep) for path in absolute_paths], description)
    check_total_size(stored_bytes := sum(map(os.path.getsize, absolute_paths)))
    loaders = (partial(read_file_bytes, path) for path in absolute_paths)
    return FileListing(dict(zip(labels, loaders, strict=True)), stored_bytes)


def _build_labels(split_paths: list[list[str]], description: str) -> list[str]:
    """Return each of `split_paths` relative to their common directory, joined with slashes.

    Raise InputError, starting with `description`, if there is none or if one is repeated.
    """
    if not split_paths:
        raise InputError(f"{description} has no files to read.")
    directories = zip(*(parts[:-1] for parts in split_paths), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, directories)))
    labels = ["/".join(parts[depth:]) for parts in split_paths]
    ((label, count),) = Counter(labels).most_common(1)
    if count > 1:
        raise InputError(f"{description} has {label!r} more than once.")
    return labels


def _compute_natural_key(path: str) -> tuple[list[str | int], str]:
    """Return a sort key that compares digits as numbers and ignores case: s2 precedes S10."""
    pieces = re.split(r"(\d{1,30})", path.replace(os.sep, "/").casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
