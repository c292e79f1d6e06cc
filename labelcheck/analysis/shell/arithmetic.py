"""Evaluates `$(( … ))` where every operand is a known integer."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from labelcheck import limits
from labelcheck.unknowns import computed, derived

_NAME = re.compile(r"\$\{?(\w+|#)\}?|([A-Za-z_]\w*)")
_PLAIN = re.compile(r"[0-9\s()+\-*/%<>=!]+")
_ASSIGNED = re.compile(r"\b([A-Za-z_]\w*+)\s*+(?:\+\+|--|[-+*/]?=(?!=))|(?:\+\+|--)([A-Za-z_]\w*)")
_OPERATIONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: int(a / b),
    ast.Mod: lambda a, b: a - b * int(a / b),  # The result has the sign of `a`, as in C.
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def substitute(expression: str, lookup: Callable[[str], str]) -> str:
    """Replace each variable in an expression with its value."""

    def operand(match: re.Match[str]) -> str:
        value = lookup(match[1] or match[2]) or "0"
        return value if len(value) <= limits.EXPRESSION_CHARS else derived("arithmetic", value)

    return _NAME.sub(operand, expression)


def assigned_in(expression: str) -> list[str]:
    """Return the variables that `n++`, `n += 1` or `n = 1` change."""
    return [before or after for before, after in _ASSIGNED.findall(expression)]


def calculate(expression: str, lookup: Callable[[str], str]) -> str:
    """Return an expression's value as digits, or else an unknown value."""
    text = substitute(expression, lookup)
    if len(text) <= limits.EXPRESSION_CHARS and _PLAIN.fullmatch(text):
        try:
            return str(_value(ast.parse(text.strip(), mode="eval").body))
        except (SyntaxError, KeyError, ArithmeticError):
            pass
    return derived("arithmetic", text, computed(text))


def _value(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return int(_OPERATIONS[type(op)](_value(left), _value(right)))
    raise SyntaxError
