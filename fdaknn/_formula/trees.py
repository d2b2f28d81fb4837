"""Syntax trees with R's precedence, and the Python code that evaluates them.

Python has no operator that binds between a sign and `*`, as R's `:`, `%%` and `%in%` do. So code
holds `a %in% b` as `a % __in % b`, which Python can parse, and its tree holds `__in(a, b)`.
"""

import ast
import copy
from functools import lru_cache

from fdaknn._formula.functions import FORMULA_FUNCTIONS, StatefulFunction
from fdaknn._formula.syntax import TIGHT_OPERATORS

# Python's operators that have the precedence of `*`.
_MULTIPLICATIVE_OPERATORS = (ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.MatMult)
# The name in the `operator` module of each arithmetic and comparison operator.
OPERATOR_NAMES = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow",
    ast.Mod: "mod", ast.FloorDiv: "floordiv", ast.MatMult: "matmul",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
# The formula functions that are fitted to the training rows.
_STATEFUL_NAMES = {
    name for name, function in FORMULA_FUNCTIONS.items() if isinstance(function, StatefulFunction)
}
# Constructs that R lacks. Inside them, arithmetic is NumPy's and no function keeps fitted state.
PYTHON_SCOPE_NODES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def make_call_node(name: str, *arguments: ast.expr) -> ast.Call:
    """Return the syntax tree of `name(*arguments)`."""
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def get_callee_name(node: ast.AST) -> str:
    """Return the identifier that `node` calls, or "" if it is not a call of an identifier."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def compute_tree_depth(tree: ast.AST) -> int:
    """Return the number of levels in `tree`, without recursion."""
    depth, level = 0, [tree]
    while level:
        depth, level = depth + 1, [child for node in level for child in ast.iter_child_nodes(node)]
    return depth


def _is_multiplicative(node: ast.expr) -> bool:
    """Return True if `node` is a binary operation with the precedence of `*`."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, _MULTIPLICATIVE_OPERATORS)


class _PrecedenceTransformer(ast.NodeTransformer):
    """Turns `a % __in % b` into `__in(a, b)`, and likewise for every operator of R's precedence."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """Flatten a chain of multiplicative operations, and regroup it by R's precedence."""
        if not _is_multiplicative(node):
            return self.generic_visit(node)
        chain = [node]
        # A left operand that starts at a later column than its operation is in brackets.
        while _is_multiplicative(left := chain[-1].left) and left.col_offset == node.col_offset:
            assert isinstance(left, ast.BinOp)
            chain.append(left)
        operands: list[ast.expr] = [self.visit(chain[-1].left)]
        operators: list[str | ast.operator] = []
        for binary in reversed(chain):
            if isinstance(binary.right, ast.Name) and binary.right.id in TIGHT_OPERATORS:
                operators.append(binary.right.id)
                continue
            if len(operators) < len(operands):
                operators.append(binary.op)
            operands.append(self.visit(binary.right))
        while operators:
            index = min(range(len(operators)), key=lambda i: _get_precedence_rank(operators[i]))
            operation, (left, right) = operators.pop(index), operands[index : index + 2]
            operands[index : index + 2] = [
                make_call_node(operation, left, right)
                if isinstance(operation, str)
                else ast.BinOp(left, operation, right)
            ]
        return operands[0]


def _get_precedence_rank(operation: str | ast.operator) -> int:
    """Return 0 for `:`, 1 for R's `%op%` operators and 2 for Python's; lower binds first."""
    return 0 if operation == "__to" else 1 if isinstance(operation, str) else 2


@lru_cache(maxsize=1024)
def parse_code(code: str) -> ast.expr:
    """Return the syntax tree of `code` with R's precedence. It is cached; modify only a copy."""
    tree: ast.expr = _PrecedenceTransformer().visit(ast.parse(code, mode="eval").body)
    return tree


class _InfixTransformer(ast.NodeTransformer):
    """Turns `__in(a, b)` back into `a % __in % b`: the inverse of `_PrecedenceTransformer`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Return a call of one of `TIGHT_OPERATORS` in infix form."""
        if (name := get_callee_name(node)) not in TIGHT_OPERATORS:
            return self.generic_visit(node)
        left, right = map(self.visit, node.args)
        if _is_multiplicative(left):
            left = make_call_node("", left)  # Force brackets, which ast.unparse would omit.
        return ast.BinOp(ast.BinOp(left, ast.Mod(), ast.Name(name)), ast.Mod(), right)


def unparse_tree(tree: ast.expr) -> str:
    """Return the code of `tree`: the inverse of `parse_code`."""
    if any(get_callee_name(node) in TIGHT_OPERATORS for node in ast.walk(tree)):
        tree = _InfixTransformer().visit(copy.deepcopy(tree))
    return ast.unparse(tree)


def _build_comparison_node(left: ast.expr, operation: ast.cmpop, right: ast.expr) -> ast.expr:
    """Return the syntax tree of an elementwise comparison. `is` and `is not` remain Python's."""
    if isinstance(operation, ast.In | ast.NotIn):
        test = make_call_node("__is_member", left, right)
        return test if isinstance(operation, ast.In) else make_call_node("__not", test)
    if name := OPERATOR_NAMES.get(type(operation)):
        return make_call_node("__compare", ast.Constant(name), left, right)
    return ast.Compare(left, [operation], [right])


def is_python_list(node: ast.expr) -> bool:
    """Return True if `node` builds a list or tuple in Python's syntax, as in `[0] * 5 + [1]`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
        return is_python_list(node.left) or is_python_list(node.right)
    return isinstance(node, ast.List | ast.ListComp | ast.Tuple)


class _VectorizingTransformer(ast.NodeTransformer):
    """Replaces operators by calls of `OPERATORS`, and routes stateful calls to their fits."""

    def __init__(self) -> None:
        self._in_python_scope = False

    def visit(self, node: ast.AST) -> ast.expr:
        """Visit `node`, tracking whether it lies inside a lambda or a comprehension."""
        was_in_python_scope = self._in_python_scope
        self._in_python_scope = was_in_python_scope or isinstance(node, PYTHON_SCOPE_NODES)
        transformed: ast.expr = super().visit(node)
        self._in_python_scope = was_in_python_scope
        return transformed

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """Make a stateful call look up its fitted version, with its own code as the key."""
        key = ast.Constant(unparse_tree(node))
        self.generic_visit(node)
        if get_callee_name(node) in _STATEFUL_NAMES and not self._in_python_scope:
            node.func = make_call_node("__get_fitted", key, node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        """Replace `and` and `or` by R's elementwise operators."""
        self.generic_visit(node)
        return make_call_node("__and" if isinstance(node.op, ast.And) else "__or", *node.values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        """Replace `not` by R's `!`, and coerce the operand of a sign to numbers."""
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            return make_call_node("__not", node.operand)
        if not isinstance(node.op, ast.Invert):
            node.operand = make_call_node("__to_numeric", node.operand)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        """Replace a chain of comparisons by the conjunction of elementwise ones."""
        self.generic_visit(node)
        comparisons = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        tests = [_build_comparison_node(*comparison) for comparison in comparisons]
        return tests[0] if len(tests) == 1 else make_call_node("__and", *tests)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        """Call `__python_arithmetic` in a lambda, comprehension or list, else `__r_arithmetic`."""
        uses_python_rules = self._in_python_scope or is_python_list(node)
        function_name = "__python_arithmetic" if uses_python_rules else "__r_arithmetic"
        self.generic_visit(node)
        if name := OPERATOR_NAMES.get(type(node.op)):
            return make_call_node(function_name, ast.Constant(name), node.left, node.right)
        return node


@lru_cache(maxsize=1024)
def vectorize_code(code: str) -> str:
    """Return `code` with its operators replaced by calls of the functions in `OPERATORS`.

    A call `f(...)` of a stateful function becomes `__get_fitted(<the call's code>, f)(...)`.
    """
    return ast.unparse(_VectorizingTransformer().visit(copy.deepcopy(parse_code(code))))
