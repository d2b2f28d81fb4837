"""Detection of code that acts on each measurement separately, such as `log(x)` or `x["left"]`."""

import ast
from collections.abc import Mapping

from fdaknn._curves.curves import Curves
from fdaknn._formula.trees import get_callee_name, parse_code, unparse_tree
from fdaknn._frames.table import Column, MatrixColumn

# The formula functions, and the syntax nodes, that pointwise code may contain.
_POINTWISE_FUNCTIONS = {
    "between", "I", "c", "log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "tanh",
}  # fmt: skip
_POINTWISE_NODES = (
    ast.Name, ast.Constant, ast.BinOp, ast.UnaryOp, ast.List, ast.keyword, ast.Subscript,
)  # fmt: skip


def is_pointwise_code(code: str, columns: Mapping[str, Column]) -> bool:
    """Return True if `code` reads exactly one curve variable in `columns`, and is pointwise."""
    nodes = [node for node in ast.walk(parse_code(code)) if isinstance(node, ast.expr)]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if sum(isinstance(columns.get(name), Curves | MatrixColumn) for name in names) != 1:
        return False
    return all(map(_is_pointwise_node, nodes))


def _is_pointwise_node(node: ast.expr) -> bool:
    """Return True if `node` may occur in pointwise code. Its children are checked separately."""
    if isinstance(node, ast.Call):
        return get_callee_name(node) in _POINTWISE_FUNCTIONS or isinstance(node.func, ast.Attribute)
    if isinstance(node, ast.Attribute):
        return ast.unparse(node.value) == "np" and node.attr in _POINTWISE_FUNCTIONS
    if isinstance(node, ast.Subscript):  # Channels by name, but not a matrix's columns.
        return _is_channel_subscript(node)
    return isinstance(node, _POINTWISE_NODES)


def _is_channel_subscript(node: ast.AST) -> bool:
    """Return True if `node` is a subscript whose index contains a string literal."""
    parts = ast.walk(node.slice) if isinstance(node, ast.Subscript) else ()
    return any(isinstance(part, ast.Constant) and isinstance(part.value, str) for part in parts)


def find_range_codes(node: ast.AST, variable: str) -> set[str]:
    """Return the code for each part of `variable` that `node` reads: all, or a `between` of it."""
    if isinstance(node, ast.Name):
        return {variable} & {node.id}
    range_codes = {
        range_code
        for child in ast.iter_child_nodes(node)
        for range_code in find_range_codes(child, variable)
    }
    if (
        isinstance(node, ast.Call)
        and get_callee_name(node) == "between"
        and range_codes == {variable}
    ):
        descendants = [child for child in ast.walk(node) if isinstance(child, ast.expr)]
        if node.args and all(map(_is_pointwise_node, descendants)):
            range_call = ast.Call(node.func, [ast.Name(variable), *node.args[1:]], node.keywords)
            return {unparse_tree(range_call)}
    return range_codes


def selects_channels(code: str) -> bool:
    """Return True if `code` selects channels by name."""
    return any(map(_is_channel_subscript, ast.walk(parse_code(code))))
