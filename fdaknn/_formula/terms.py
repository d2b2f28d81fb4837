"""Splitting of the right-hand side into terms, and recognition of distance terms."""

import ast
import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

import patsy
from patsy.parse_formula import parse_formula

from fdaknn._formula.syntax import TIGHT_OPERATORS, Translation, split_top_level
from fdaknn._formula.trees import get_callee_name, parse_code, unparse_tree

# The limits on interactions, which docs/speed.md states: the number of terms to which they expand,
# and the number of factors in one. patsy's time is exponential in the latter. Heuristics.
_MAX_EXPANDED_TERMS = 10_000
_MAX_INTERACTION_ORDER = 10


@dataclass(frozen=True)
class DistanceTermCall:
    """The `code` of a call of the distance term `name`, with the code of its arguments.

    `data_codes` are the data arguments, `positional_codes` the other positional ones, and
    `keyword_codes` the `(keyword, code)` pairs.
    """

    code: str
    name: str
    data_codes: tuple[str, ...]
    positional_codes: tuple[str, ...] = ()
    keyword_codes: tuple[tuple[str, str], ...] = ()


def _check_expansion(node: patsy.infix_parser.ParseNode) -> tuple[int, int]:
    """Raise PatsyError if an interaction in patsy's parse tree `node` exceeds a limit.

    Return upper bounds on the number of terms and on their order. No term is expanded.
    """
    operands = [_check_expansion(operand) for operand in node.args]
    if len(operands) < 2:
        return operands[0] if operands else (1, 1)
    (left_count, left_order), (right_count, right_order) = operands
    count, order = left_count * right_count, left_order + right_order
    match node.type:
        case "*":
            count += left_count + right_count
        case "/":  # Each term on the right is crossed with all factors on the left.
            count = left_count + right_count
            order = min(left_count * left_order, _count_factors(node.args[0])) + right_order
        case "**":
            exponent = getattr(node.args[1].token, "extra", None) or ""
            # patsy reports an exponent that is not an integer.
            power = int(min(float(exponent), left_count)) if exponent.isdecimal() else 1
            order = left_order * power
            # patsy crosses the terms with each lower power, and then removes the duplicates.
            sizes = range(1, min(power, _MAX_INTERACTION_ORDER))
            lower_counts = accumulate(math.comb(left_count, size) for size in sizes)
            count = left_count * max(1, sum(lower_counts))
        case "+" | "~":
            return left_count + right_count, max(left_order, right_order)
        case "-":
            return left_count, left_order
    order = min(order, _count_factors(node))
    if count > _MAX_EXPANDED_TERMS or order > _MAX_INTERACTION_ORDER:
        raise patsy.PatsyError(
            f"an interaction may expand to at most {_MAX_EXPANDED_TERMS:,} terms, of at most "
            f"{_MAX_INTERACTION_ORDER} variables each",
            node,
        )
    return count, order


def _count_factors(node: patsy.infix_parser.ParseNode) -> int:
    """Return the number of distinct factors in patsy's parse tree `node`."""
    codes, pending = set(), [node]
    while pending:
        node = pending.pop()
        pending += node.args
        if node.type == "PYTHON_EXPR":
            codes.add(node.token.extra)
    return len(codes)


@lru_cache(maxsize=256)
def _parse_terms(code: str) -> tuple[tuple[str, ...], ...]:
    """Return the code of each factor of each term in `code`, or raise PatsyError.

    patsy recurses once for each + and -, so the outermost sum is expanded here.
    """
    pieces = ["+", *split_top_level(code, ("+", "-"))]
    terms: dict[frozenset[str], tuple[str, ...]] = {}
    if not pieces[-1].strip():
        patsy.ModelDesc.from_formula(pieces[-2])  # Raises patsy's own error.
    is_subtracted = False
    for sign, piece in zip(pieces[::2], pieces[1::2], strict=True):
        is_subtracted ^= sign == "-"
        if not piece.strip():
            continue
        tree = parse_formula(piece)
        _check_expansion(tree)
        for term in patsy.ModelDesc.from_formula(tree).rhs_termlist:
            codes = tuple(factor.code for factor in term.factors)
            if is_subtracted:
                terms.pop(frozenset(codes), None)
            elif codes:
                terms.setdefault(frozenset(codes), codes)
        is_subtracted = False
    return tuple(terms.values())


def split_terms(code: str, translation: Translation) -> tuple[tuple[str, ...], ...]:
    """Return the code of each factor of each term in `code`, or raise FormulaError."""
    try:
        return _parse_terms(code)
    except patsy.PatsyError as error:
        part = translation.format_code(error.origin.relevant_code()) if error.origin else ""
        cause = translation.restore_names(error.message.replace("'**'", "'^'")).rstrip(".")
        translation.raise_error(f"The formula cannot be read: {cause}.", part)


def parse_expression(code: str, translation: Translation) -> ast.expr:
    """Return the syntax tree of `code`, or raise FormulaError. The tree must not be modified."""
    try:
        return parse_code(code)
    except MemoryError:  # Python's parser reports the overflow of its stack thus.
        raise RecursionError from None
    except SyntaxError as error:
        part = translation.format_code(code)
        hint = "A name with spaces or symbols goes in back-quotes, as in `fat (%)`."
        translation.raise_error(f"{part} cannot be read: {error.msg.rstrip('.?')}. {hint}", part)


def parse_distance_call(code: str, translation: Translation) -> DistanceTermCall | None:
    """Return the factor `code` as a `DistanceTermCall`, or None if it calls no distance term."""
    tree = parse_expression(code, translation)
    if not isinstance(tree, ast.Call) or (name := get_callee_name(tree)) not in translation.terms:
        return None
    arguments = tuple(map(unparse_tree, tree.args))
    if not arguments or any(keyword.arg is None for keyword in tree.keywords):
        translation.raise_error(f"{name}(...) needs its data first, as in {name}(x).", name)
    data_count = len(arguments) if translation.terms[name].data == "columns" else 1
    keyword_codes = tuple(
        (str(keyword.arg), unparse_tree(keyword.value)) for keyword in tree.keywords
    )
    return DistanceTermCall(
        code, name, arguments[:data_count], arguments[data_count:], keyword_codes
    )


def format_term(code: str, translation: Translation) -> str:
    """Return the factor `code` in R's syntax, in brackets if it needs them among other terms."""
    tree, text = parse_expression(code, translation), translation.format_code(code)
    has_low_precedence = isinstance(tree, ast.Compare | ast.BoolOp | ast.UnaryOp)
    return f"({text})" if has_low_precedence or get_callee_name(tree) in TIGHT_OPERATORS else text
