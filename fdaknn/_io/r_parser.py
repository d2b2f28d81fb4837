"""A parser of R's serialisation format, which produces a tree of nodes.

The `rdata` package fails on raw vectors, much byte code and deeply nested calls, and it expands
R's compact vectors incorrectly.
"""

import io
import re
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from fdaknn._io.limits import check_value_count

# R's type codes (SEXPTYPE), and from 238 the pseudo-types that occur only in serialised data.
SYMBOL, PAIRLIST, CLOSURE, ENVIRONMENT, PROMISE = range(1, 6)
CALL, SPECIAL, BUILTIN, CHARS, LOGICAL = range(6, 11)
INTEGER, REAL, COMPLEX, STRING_VECTOR, DOTS = range(13, 18)
LIST, EXPRESSION, BYTE_CODE, POINTER, WEAK_REFERENCE, RAW, S4 = range(19, 26)
ALTREP, PAIRLIST_WITH_ATTRIBUTES, CALL_WITH_ATTRIBUTES = range(238, 241)
BYTE_CODE_REFERENCE, BYTE_CODE_DEFINITION, NULL, REFERENCE = 243, 244, 254, 255
# Pseudo-types stored as a vector of strings, such as namespaces and packages.
_NAMED_ENVIRONMENTS = (247, 248, 249)
# Pseudo-types with no payload, such as the global environment.
_SINGLETONS = (241, 242, 250, 251, 252, 253, NULL)
# Bits of the flags that precede each object. The lowest byte is its type code.
_HAS_ATTRIBUTES, _HAS_TAG, _LATIN1, _UTF8 = 1 << 9, 1 << 10, 1 << 14, 1 << 15
# The stored NumPy dtype of each atomic vector type.
_DTYPES = {LOGICAL: "i4", INTEGER: "i4", REAL: "f8", COMPLEX: "c16", RAW: "u1"}
# R's NA: the smallest 32-bit integer, and for doubles a NaN with 1954 in its low bits.
_NA_INTEGER, _NA_REAL = -(2**31), np.uint64(0x7FF8 << 48 | 1954).view(float)


class RNode(NamedTuple):
    """A parsed R object: its type code, its payload and the pairlist of its attributes.

    The `value` of a pairlist node is (name, member, next node).
    """

    type_code: int
    value: Any = None
    attributes: RNode | None = None


def iter_pairlist(node: RNode | None) -> Iterator[tuple[str | None, RNode]]:
    """Yield (name or None, member) for each element of the pairlist that starts at `node`."""
    while node is not None and node.type_code == PAIRLIST:
        name, member, node = node.value
        yield name, member


def parse_r_stream(content: bytes, encoding: str | None) -> RNode:
    """Return the root node of the decompressed R file `content`.

    `encoding` overrides the file's native encoding. Undecodable bytes become lone surrogates.
    """
    parser = _RStreamParser(content, encoding)
    # An explicit stack avoids the recursion limit: a formula nests one level for each term.
    stack: list[_ParseCoroutine] = [parser.parse_object()]
    node: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(node))
            node = None
        except StopIteration as stop:
            stack.pop()
            node = stop.value
    return RNode(*node)


# A coroutine that parses one object. It yields the coroutine of each child, and is sent its node.
type _ParseCoroutine = Generator[_ParseCoroutine, RNode, RNode]


class _RStreamParser:
    """A sequential parser of R's XDR, native binary and ASCII formats.

    It handles every type, including those that are discarded later, because the format has no
    offsets with which to skip an object.
    """

    def __init__(self, content: bytes, encoding: str | None) -> None:
        """Read the header: the format, the version and, from version 3, the native encoding."""
        self.file = io.BytesIO(content)
        header = self.file.readline() + (self.file.readline() if content.startswith(b"RD") else b"")
        self.byte_order = {b"A": None, b"B": "<", b"X": ">"}[header.split()[-1]]  # A is ASCII.
        self.references: list[RNode] = []
        self.expanded_count = 0
        self.encoding = "ascii"
        version, _, _ = self._read_array("i4", 3)
        # R names the C locale's encoding ANSI_X3.4-1968 or ASCII; such text is UTF-8 in practice.
        native_encoding = self._read_string() if version > 2 else None
        self.encoding = encoding or re.sub("ANSI.*|.*ASCII", "utf-8", native_encoding or "utf-8")

    def parse_object(self) -> _ParseCoroutine:
        """Parse the next object, with its attributes, and return its node."""
        flags = self.read_integer()
        type_code = flags & 255
        if type_code in _SINGLETONS:
            return RNode(type_code)
        if type_code == REFERENCE:
            return self.references[int(flags >> 8 or self.read_integer()) - 1]
        if type_code in (PAIRLIST, CLOSURE, PROMISE, CALL, DOTS):
            attributes = (yield self.parse_object()) if flags & _HAS_ATTRIBUTES else None
            name = (yield self.parse_object()).value if flags & _HAS_TAG else None
            member = yield self.parse_object()
            next_node = yield self.parse_object()
            return RNode(type_code, (name, member, next_node), attributes)
        if type_code == ALTREP:
            class_info = yield self.parse_object()
            state = yield self.parse_object()
            attributes = yield self.parse_object()
            vector = self._expand_altrep(class_info.value[1].value, state)
            return vector._replace(attributes=attributes)
        if type_code in (SYMBOL, ENVIRONMENT, POINTER, WEAK_REFERENCE, *_NAMED_ENVIRONMENTS):
            name = self._read_string(self.read_integer()) if type_code == SYMBOL else None
            self.references.append(RNode(type_code, name))
        if type_code == SYMBOL:
            return self.references[-1]
        if type_code in (ENVIRONMENT, *_NAMED_ENVIRONMENTS):
            # Skip the locked flag. An environment's attributes are its fourth child.
            self.read_integer()
        value: Any = []
        if type_code in _DTYPES:
            value = self._read_array(_DTYPES[type_code], self.read_integer())
            if type_code in (LOGICAL, INTEGER):
                dtype = bool if type_code == LOGICAL else int
                value = np.ma.masked_equal(value, _NA_INTEGER).astype(dtype)
        elif type_code in (STRING_VECTOR, *_NAMED_ENVIRONMENTS):
            value = [self._read_string(self.read_integer()) for _ in range(self.read_integer())]
        elif type_code in (CHARS, SPECIAL, BUILTIN):
            value = self._read_string()
        elif type_code == BYTE_CODE:
            self.read_integer()  # The size of its table of shared calls.
            yield self._skip_byte_code(type_code)
        else:
            child_counts = {ENVIRONMENT: 4, POINTER: 2, WEAK_REFERENCE: 0, S4: 0}
            is_list = type_code in (LIST, EXPRESSION)
            for _ in range(self.read_integer() if is_list else child_counts[type_code]):
                value.append((yield self.parse_object()))
        attributes = (yield self.parse_object()) if flags & _HAS_ATTRIBUTES else None
        return RNode(type_code, value, attributes)

    def _skip_byte_code(self, type_code: int) -> _ParseCoroutine:
        """Consume byte code or one of its constants, in which calls have a special format."""
        if type_code == BYTE_CODE_REFERENCE:
            return RNode(type_code, self.read_integer())
        if type_code == BYTE_CODE_DEFINITION:
            _, type_code = self.read_integer(), self.read_integer()
        if type_code in (PAIRLIST_WITH_ATTRIBUTES, CALL_WITH_ATTRIBUTES):
            yield self.parse_object()
        yield self.parse_object()  # The instructions, a call's tag, or an ordinary constant.
        is_pairlist = type_code in (PAIRLIST, CALL, PAIRLIST_WITH_ATTRIBUTES, CALL_WITH_ATTRIBUTES)
        for _ in range(self.read_integer() if type_code == BYTE_CODE else 2 * is_pairlist):
            yield self._skip_byte_code(self.read_integer())
        return RNode(BYTE_CODE)

    def read_integer(self) -> int:
        """Read one 32-bit integer."""
        return int(self._read_array("i4", 1)[0])

    def _read_array(self, dtype: str, count: int) -> Any:
        """Read `count` values of `dtype`, and return them as an array in native byte order."""
        if self.byte_order:
            stored_dtype = np.dtype(self.byte_order + dtype)
            buffer = self.file.read(count * stored_dtype.itemsize)
            return np.frombuffer(buffer, stored_dtype, count).astype(dtype)
        lines = [next(self.file).strip().decode() for _ in range(count * (1 + (dtype == "c16")))]
        if dtype == "u1":
            return np.frombuffer(bytearray.fromhex("".join(lines)), dtype)
        if dtype == "i4":
            return np.array([_NA_INTEGER if line == "NA" else int(line) for line in lines], dtype)
        return np.array([_NA_REAL if line == "NA" else float(line) for line in lines]).view(dtype)

    def _read_string(self, flags: int = 0) -> str | None:
        """Read a length-prefixed string, or None for NA. `flags` may specify its encoding."""
        if (length := self.read_integer()) < 0:
            return None
        text = self.file.read(length) if self.byte_order else next(self.file).rstrip(b"\r\n")
        if not self.byte_order:  # ASCII format uses C escapes; Python lacks only \?.
            text = re.sub(rb"(\\\\)|\\(\?)", rb"\1\2", text)
            text = text.decode("unicode_escape").encode("latin1")
        if len(text) != length:
            raise ValueError(f"expected a string of {length} bytes; got {len(text)}")
        encoding = "utf-8" if flags & _UTF8 else "cp1252" if flags & _LATIN1 else self.encoding
        return str(text, encoding, "surrogateescape")

    def _expand_altrep(self, class_name: str, state: RNode) -> RNode:
        """Return the ordinary vector that an ALTREP object of `class_name` with `state` represents.

        For an unknown class, return an ALTREP node whose value is `class_name`.
        """
        if class_name in ("compact_intseq", "compact_realseq"):
            length, start, step = state.value
            self.expanded_count += int(length)  # R stores 1:n in a few bytes, however large n is.
            check_value_count(self.expanded_count, "The file's sequences")
            values = start + step * np.arange(int(length))
            if "real" in class_name:
                return RNode(REAL, values)
            return RNode(INTEGER, values.astype(int))
        if class_name == "deferred_string":  # as.character() of numbers.
            _, numbers, scipen = state.value
            texts = [_format_r_number(number, scipen.value[0]) for number in numbers.value.tolist()]
            return RNode(STRING_VECTOR, texts)
        if class_name.startswith("wrap_"):
            return next(iter_pairlist(state))[1]
        return RNode(ALTREP, class_name)


def _format_r_number(number: float | None, scipen: int) -> str | None:
    """Format `number` like R's `as.character`, with None for NA.

    It uses up to 15 significant digits, in fixed notation unless that is more than `scipen`
    characters longer than scientific notation.
    """
    if number is None or isinstance(number, int):
        return None if number is None else str(number)
    if np.isnan(number):
        return None if np.float64(number).view(np.uint64) % 2**32 == 1954 else "NaN"
    rounded = np.format_float_positional(number + 0.0, 15, fractional=False, trim="-")
    fixed = rounded if abs(number) < 1e15 else f"{number:.0f}"  # Keep all integer digits.
    scientific = np.format_float_scientific(float(rounded), trim="-")
    return (fixed if len(fixed) <= len(scientific) + scipen else scientific).replace("inf", "Inf")
