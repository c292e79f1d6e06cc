"""The syntax of GitHub's `${{ }}` expressions."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(
    r"\s*+('(?>[^']++|'')*+'|0x[0-9a-fA-F]++|-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?"
    r"|[A-Za-z_][\w-]*+|[=!<>]=|&&|\|\||\S)"
)
_BODY = re.compile(r"(?>[^'}]++|'[^']*+'|\}(?!\}))*+")
_LEVELS = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="))
_CONSTANTS = {"true": True, "false": False, "null": None}
_MAX_LENGTH = 21_000  # GitHub's own limit


class Expression(NamedTuple):
    """An operator, a function or a context, by its name in lower case; or a constant."""

    name: str  # empty for a constant, and `.` for a property, whether as `a.b` or as `a[b]`
    operands: "tuple[Expression, ...] | None" = None  # None for a context or a constant
    value: str | float | bool | None = None  # of a constant


def find_expressions(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each `${{ … }}`."""
    start = text.find("${{")
    while start >= 0:
        body = _BODY.match(text, start + 3)
        if body is None or not text.startswith("}}", body.end()):
            return
        yield start, body.end() + 2
        start = text.find("${{", body.end() + 2)


@lru_cache(maxsize=4096)
def expressions_in(text: str) -> list[tuple[int, int, Expression | None]]:
    """Return the start, the end and the syntax of each `${{ … }}`."""
    return [(a, b, parse_expression(text[a + 3 : b - 2])) for a, b in find_expressions(text)]


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression | None:
    """Parse an expression; return None if it is invalid."""
    if len(text) > _MAX_LENGTH:
        return None
    parser = _Parser(_TOKEN.findall(text.strip()))
    try:
        expression = parser.binary(0)
    except (SyntaxError, RecursionError, ValueError, OverflowError):
        return None
    return None if parser.tokens else expression


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens[::-1]

    def accept(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in wanted else None

    def take(self, wanted: str | None = None) -> str:
        if not self.tokens or wanted not in (None, self.tokens[-1]):
            raise SyntaxError
        return self.tokens.pop()

    def binary(self, level: int) -> Expression:
        if level == len(_LEVELS):
            return self.unary()
        left = self.binary(level + 1)
        while operator := self.accept(*_LEVELS[level]):
            left = Expression(operator, (left, self.binary(level + 1)))
        return left

    def unary(self) -> Expression:
        if self.accept("!"):
            return Expression("!", (self.unary(),))
        expression = self.primary()
        while opener := self.accept(".", "["):
            is_name = opener == "." or self.tokens[-1:] == ["*"]
            key = Expression("", value=self.take()) if is_name else self.binary(0)
            expression = Expression(".", (expression, key))
            if opener == "[":
                self.take("]")
        return expression

    def primary(self) -> Expression:
        token = self.take()
        if token == "(":
            inside = self.binary(0)
            self.take(")")
            return inside
        if token[0] == "'" and len(token) > 1:
            return Expression("", value=token[1:-1].replace("''", "'"))
        if token[0] in "-0123456789":
            number = int(token, 16) if token.startswith("0x") else token
            return Expression("", value=float(number))
        if not (token[0].isalpha() or token[0] == "_"):
            raise SyntaxError
        if token in _CONSTANTS:
            return Expression("", value=_CONSTANTS[token])
        if not self.accept("("):
            return Expression(token.lower())
        arguments: list[Expression] = []
        while not self.accept(")"):
            if arguments:
                self.take(",")
            arguments.append(self.binary(0))
        return Expression(token.lower(), tuple(arguments))
