"""Translation of R's formula syntax to Python code, and back.

Every variable becomes a placeholder such as `__0__`, so that a column's name is never run as code.
"""

import keyword
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import NoReturn, Protocol

from fdaknn.exceptions import FormulaError, InputTypeError

# One token of a formula or of translated code. The name of the group is the token's kind.
_TOKEN = re.compile(
    r"""(?P<quoted>`(?:\\.|[^`\\])*`|Q\(\s*(?:"[^"]*"|'[^']*')\s*\))
      | (?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
      | (?P<tight>\s*%\s*(?P<operator>__(?:to|in|mod|div))\s*%\s*)
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?)
      | (?P<name>[^\W\d][\w.]*)
      | (?P<dot>\.(?![^\W\d]))
      | (?P<attribute>\.\w[\w.]*)
      | (?P<other>%in%|%%|%/%|%[*ox]%|<-|&&|\|\||[!=<>]=|\s*\*\*\s*|.)""",
    re.VERBOSE | re.DOTALL,
)
# The identifier that replaces a variable's name.
_PLACEHOLDER = re.compile(r"__(\d+)__")
# R's names of functions and arguments that are not Python identifiers, and their replacements.
_R_FUNCTIONS = {"as.factor": "as_factor", "as.numeric": "as_numeric", "as.integer": "as_integer"}
_R_ARGUMENTS = {
    "from": "from_", "length.out": "length_out", "include.lowest": "include_lowest",
    "na.rm": "na_rm",
}  # fmt: skip
# R's operators that bind more tightly than `*`, by function name. Python has no operator of that
# precedence; see the `trees` module.
TIGHT_OPERATORS = {"__to": ":", "__in": " %in% ", "__mod": " %% ", "__div": " %/% "}
# Python's `not`, `and` and `or` have the precedence of R's !, & and |. Python's & and | do not.
_R_OPERATORS = {
    "^": "**", "\n": " ", "!": " not ", "&": " and ", "|": " or ",
    **{symbol.strip(): f" % {name} % " for name, symbol in TIGHT_OPERATORS.items()},
}  # fmt: skip
# The inverse translation, from Python to R.
_R_SPELLING = {
    "**": "^", "and": "&", "or": "|",
    **{python: r for r, python in (_R_ARGUMENTS | _R_FUNCTIONS).items()},
}  # fmt: skip
# The error message for each unsupported token.
_UNSUPPORTED_TOKENS = {
    "`": "The formula has a back-quote that is never closed.",
    "$": "Write a column by its own name, and pass its frame as data.",
    "#": "A formula cannot hold a comment; put it outside the string.",
    "<-": "In R, <- assigns. To compare with a negative number, write '< -'.",
    **dict.fromkeys(("&&", "||"), "In R, && and || take single values. Write & and |."),
    **dict.fromkeys(("%*%", "%o%", "%x%"), "Make a product of matrices a column beforehand."),
}
# The closing bracket for each opening one.
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
# The maximum depth of brackets: half the limit of Python's parser. docs/speed.md states it.
_MAX_BRACKET_DEPTH = 100
# The operators that combine terms in R's formulas.
_TERM_OPERATORS = ("+", "-", "*", "/", ":", "^", "**", "%in%")
# The operators that need I() when they are mixed with those.
# Among terms, R reads `x + a > 2` as the one condition (x + a) > 2, and rejects `x + a %% 2`.
_VALUE_OPERATORS = ("<", "<=", ">", ">=", "==", "!=", "!", "&", "|", "%%", "%/%")
# Python keywords that are always read as the names of variables.
_KEYWORDS_AS_NAMES = ("class", "yield", "return", "global")
# A term of lme4 that starts with an intercept, such as `(1 | ID)` or `(0 + age | ID)`.
_RANDOM_INTERCEPT = re.compile(r"[~+]\s*(\(\s*[01]\s*(?:\+[^()|<>=]+)?\|[^()<>=]+\))")
# The identifier that replaces R's `.` until it is expanded.
DOT = "__dot__"


class TermTraits(Protocol):
    """The part of a distance term's definition that parsing needs."""

    @property
    def data(self) -> str:
        """The kind of input: "curves", "columns" or "distances".

        For "columns" every positional argument is data; otherwise only the first is.
        """


# The distance terms by name. Bare curves, as in `y ~ x`, use the first entry.
type TermRegistry = Mapping[str, TermTraits]


@dataclass
class _BracketState:
    """Parser state for an open bracket, or for the top level of one side of the formula.

    `holds_terms` says whether its operators combine terms, not values. The other fields record
    what has been read directly inside it: a term operator, the last value operator, and the number
    of lambdas whose colon is still to come.
    """

    closing: str
    holds_terms: bool
    has_term_operator: bool = False
    value_operator: str = ""
    open_lambda_count: int = 0


def check_formula_type(formula: object) -> None:
    """Raise InputTypeError if `formula` is not a string."""
    if not isinstance(formula, str):
        raise InputTypeError(
            "The formula comes first, and must be a string such as 'y ~ deriv(x, 2)'; "
            f"got {type(formula).__name__}. For arrays, write "
            "fregre_knn('y ~ x', {'y': y, 'x': X})."
        )


class Translation:
    """The formula `text`, translated to the Python code `left` and `right` of its two sides.

    `column_names` are the names in the data, and `terms` the distance terms. `variables` maps each
    placeholder to the user's name.
    """

    def __init__(self, text: str, column_names: Container[str], terms: TermRegistry) -> None:
        check_formula_type(text)
        self.text, self.terms = text, terms
        self.variables: dict[str, str] = {}
        # Each value is appended to any error message that contains its key.
        self.error_notes: dict[str, str] = {}
        self._placeholders: dict[str, str] = {}
        self._column_names = column_names
        if match := _RANDOM_INTERCEPT.search(text):
            self.reject_random_effect(match[1])
        sides: list[list[re.Match[str]]] = [[]]
        for token, is_top_level in _tokenize(text):
            if is_top_level and token[0] == "~":
                sides.append([])
            else:
                sides[-1].append(token)
        codes = [self._translate_side(side, holds_terms=side is sides[-1]) for side in sides]
        if len(sides) > 2:
            self.raise_error("The formula has more than one '~'.", "~")
        self._column_names = ()
        self.left, self.right = ("", *codes)[-2:]
        if DOT in self.left:
            self.raise_error("A dot cannot be the response; name its column.", ".")

    def reject_random_effect(self, term: str) -> NoReturn:
        """Raise FormulaError for the random effect `term`, such as `(1 | ID)`."""
        variable = term.rpartition("|")[2].strip(" `()")
        self.raise_error(
            f"{term} is a random effect, which no model here has. Remove it, and pass "
            f"groups={variable!r}: then errors, tests and intervals allow for the related rows.",
            term,
        )

    def register_placeholder(self, name: str) -> str:
        """Return the placeholder of the variable `name`, allocating one if it has none."""
        code = self._placeholders.setdefault(name, f"__{len(self._placeholders)}__")
        self.variables[code] = name
        return code

    def _translate_side(self, tokens: list[re.Match[str]], holds_terms: bool) -> str:
        """Return the code for the `tokens` of one side, which is the right one if `holds_terms`.

        Between terms, `:` and `%in%` denote interactions; elsewhere they operate on values.
        """
        brackets = [_BracketState("", holds_terms)]
        pieces, previous = [], "("
        for token in tokens:
            word, bracket, code = token[0].strip(), brackets[-1], self._translate_token(token)
            if word in _UNSUPPORTED_TOKENS:
                self.raise_error(_UNSUPPORTED_TOKENS[word], word)
            elif word == "=" and len(brackets) == 1:
                self.raise_error("Write '~' after the response, and '==' to compare.", word)
            elif word in _BRACKETS:
                if len(brackets) > _MAX_BRACKET_DEPTH:
                    self.raise_error(f"Brackets may be nested at most {_MAX_BRACKET_DEPTH} deep.")
                is_grouping = word == "(" and previous in (*_TERM_OPERATORS, "(")
                brackets.append(_BracketState(_BRACKETS[word], bracket.holds_terms and is_grouping))
            elif word in _BRACKETS.values() and brackets.pop().closing != word:
                self.raise_error(
                    "The formula has a closing bracket with no matching opening one.", word
                )
            elif code == "as_factor" and (bracket.holds_terms or len(brackets) == 1):
                code = "factor"  # The two differ in empty levels only, which a fit drops.
            elif code == "lambda":
                bracket.open_lambda_count += 1
            elif word == ":" and (bracket.open_lambda_count or bracket.closing in ("]", "}")):
                code = word
                bracket.open_lambda_count = max(bracket.open_lambda_count - 1, 0)
            elif bracket.holds_terms and word in _TERM_OPERATORS:
                code = ":" if word in (":", "%in%") else code
                bracket.has_term_operator = True
            elif bracket.holds_terms and word in _VALUE_OPERATORS:
                bracket.value_operator = word
            if bracket.has_term_operator and bracket.value_operator:
                self.raise_error(
                    f"A term with {bracket.value_operator} goes inside I(), as in I(a > 2 * b).",
                    bracket.value_operator,
                )
            pieces.append(code)
            previous = word or previous
        if len(brackets) > 1:
            self.raise_error("The formula has a bracket that is never closed.")
        return "".join(pieces).strip()

    def _translate_token(self, token: re.Match[str]) -> str:
        """Return the Python code for `token`, regardless of the brackets that enclose it."""
        word, kind = token[0], token.lastgroup
        if kind == "quoted" and word[0] == "Q":
            return self.register_placeholder(word[2:-1].strip()[1:-1])
        if kind == "quoted":
            return self.register_placeholder(re.sub(r"\\([`\\])", r"\1", word[1:-1]))
        if kind == "name":
            return self._translate_name(word, self.text[token.end() :].lstrip())
        follows_value = self.text[: token.start()].endswith((")", "]", "`", "'", '"'))
        if kind == "attribute" and not follows_value:
            return self.register_placeholder(word)
        if kind == "number":
            return word.removesuffix("L")
        return DOT if kind == "dot" else _R_OPERATORS.get(word, word)

    def _translate_name(self, word: str, following_text: str) -> str:
        """Return the code for `word`: an argument's name, a function, a variable or an identifier.

        The longest dotted prefix that names a column becomes a placeholder.
        """
        if re.match("=[^=]", following_text):
            return _R_ARGUMENTS.get(word, word)
        if word in _R_FUNCTIONS and following_text.startswith("("):
            return _R_FUNCTIONS[word]
        parts = word.split(".")
        for count in range(len(parts) - following_text.startswith("("), 0, -1):
            if (name := ".".join(parts[:count])) in self._column_names:
                return ".".join([self.register_placeholder(name), *parts[count:]])
        # These are not valid Python expressions, so they can only be variables, perhaps undefined.
        has_dotted_keyword = len(parts) > 1 and any(map(keyword.iskeyword, parts))
        is_bare_lambda = word == "lambda" and ":" not in following_text
        if word in _KEYWORDS_AS_NAMES or has_dotted_keyword or is_bare_lambda:
            return self.register_placeholder(word)
        return word

    def restore_names(self, text: str, quote: bool = True) -> str:
        """Return `text` with names instead of placeholders, back-quoted as needed if `quote`."""

        def replace_placeholder(match: re.Match[str]) -> str:
            name = self.variables.get(match[0], match[0])
            return quote_name(name) if quote else name

        return _PLACEHOLDER.sub(replace_placeholder, text)

    def format_code(self, code: str, quote: bool = True) -> str:
        """Return `code` in R's syntax with the user's names, back-quoted as needed if `quote`."""
        spelling = _R_SPELLING | {DOT: "."}
        if not re.search(r"\b(is\s+not|not\s+in)\b", code):
            spelling |= {"not": "!"}
        words: list[str] = []
        for token in _TOKEN.finditer(code):
            word = token[0]
            if token.lastgroup == "tight":
                word = TIGHT_OPERATORS[token["operator"]]
            elif token.lastgroup != "string":
                word = self.restore_names(spelling.get(word.strip(), word), quote)
            if not (word == " " and words[-1:] in (["!"], [" "])):
                words.append(word)
        return "".join(words)

    def raise_error(self, message: str, part: str = "") -> NoReturn:
        """Raise FormulaError with `message` and the formula, in which `part` is underlined."""
        text = " ".join(self.text.split())
        pattern = r"\s*".join(map(re.escape, part.replace(" ", "")))
        word_boundary = r"(?<!\w)" if part[:1].isalnum() else ""
        match = re.search(word_boundary + pattern, text) if part else None
        underline = f"\n    {' ' * match.start()}{'^' * len(match[0])}" if match else ""
        message += "".join(note for key, note in self.error_notes.items() if key in message)
        raise FormulaError(f"{message}\n    {text}{underline}") from None


def quote_name(name: str) -> str:
    """Return the column `name` as it is written in a formula, in back-quotes if necessary."""
    if re.fullmatch(r"[^\W\d][\w.]*", name) and not keyword.iskeyword(name):
        return name
    return "`" + re.sub(r"[`\\]", r"\\\g<0>", name) + "`"


def update_formula(old: str, new: str, terms: TermRegistry) -> str:
    """Return the formula `new` with each dot replaced by the same side of `old`, as in R."""
    check_formula_type(new)
    (old_left, old_right), (left, right) = _split_sides(old), _split_sides(new)
    left = _substitute_dots(left, old_left, terms, is_response=True)
    right = _substitute_dots(right, old_right, terms, is_response=False)
    return f"{left} ~ {right}"


def build_columns_call_pattern(terms: TermRegistry) -> str:
    """Return a regular expression for a term of columns, such as `euclid(a, `, up to an argument.

    Its one group captures the name of the term.
    """
    names = "|".join(name for name, term in terms.items() if term.data == "columns")
    return rf"\b({names})\s*\([^()]*?"


def _substitute_dots(side: str, old_side: str, terms: TermRegistry, is_response: bool) -> str:
    """Return `side` with its dots replaced by `old_side`, or `old_side` if `side` is empty.

    A dot inside a term of columns, such as `euclid(.)`, is kept.
    """

    def substitute(token: re.Match[str]) -> str:
        prefix = side[: token.start()]
        if token.lastgroup != "dot" or re.search(build_columns_call_pattern(terms) + "$", prefix):
            return token[0]
        leads_sum = not prefix and re.match(r"\.\s*[-+]", side) and not is_response
        omits_brackets = side == "." or leads_sum or quote_name(old_side) == old_side
        return old_side if omits_brackets else f"({old_side})"

    return "".join(map(substitute, _TOKEN.finditer(side))) or old_side


def _tokenize(text: str) -> list[tuple[re.Match[str], bool]]:
    """Return each token of `text`, and whether it lies outside all brackets."""
    tokens, depth = [], 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in _BRACKETS) - (token[0] in _BRACKETS.values())
        tokens.append((token, depth == 0))
    return tokens


def split_top_level(text: str, separators: Container[str]) -> list[str]:
    """Split `text` at the `separators` outside all brackets, as [piece, separator, piece, ...]."""
    pieces = [""]
    for token, is_top_level in _tokenize(text):
        if is_top_level and token[0] in separators:
            pieces += [token[0], ""]
        else:
            pieces[-1] += token[0]
    return pieces


def _split_sides(text: str) -> tuple[str, str]:
    """Return the text on the left and on the right of the `~` in `text`; the left may be empty."""
    *left, right = split_top_level(text, ("~",))
    return "".join(left[:-1]).strip(), right.strip()
