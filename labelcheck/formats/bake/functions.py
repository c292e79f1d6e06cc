"""The operators and functions that give exactly what bake gives. Any other is unknown."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from labelcheck.formats.bake.values import (
    EACH,
    attempt,
    holes,
    is_hole,
    items,
    number,
    table,
    text,
    truth,
    whole,
)
from labelcheck.unknowns import derived


def _equal(left: Any, right: Any) -> bool:
    """Compare two scalars. For collections, it would matter which is a list and which a tuple."""
    if isinstance(left, list | dict) and isinstance(right, list | dict):
        raise ValueError(left)
    return type(left) is type(right) and bool(left == right)


def _ascii(value: Any) -> str:
    """Return text whose case, spaces and length Python and Go agree on."""
    if not text(value).isascii():
        raise ValueError(value)
    return text(value)


def _format(template: Any, *values: Any) -> str:
    pending = list(values)

    def written(verb: re.Match[str]) -> str:
        if verb[1] == "%":
            return "%"
        value = pending.pop(0)
        if verb[1] == "s" or is_hole(value) or (verb[1] == "v" and isinstance(value, str)):
            return text(value)
        if verb[1] == "d":
            return str(whole(value))
        raise ValueError(verb[0])

    if is_hole(template) or re.search("%[^sdv%]", text(template).replace("%%", "")):
        raise ValueError(template)
    return re.sub("%(.)", written, text(template))


def _format_list(template: Any, *values: Any) -> list[str]:
    if any(map(is_hole, values)):  # It may be a list.
        raise ValueError(values)
    count = max((len(each) for each in values if isinstance(each, list)), default=1)
    columns = (each if isinstance(each, list) else [each] * count for each in values)
    return [_format(template, *row) for row in zip(*columns, strict=True)]


def _flatten(value: Any) -> list[Any]:
    if not isinstance(value, list):
        return [value]
    return [each for item in value for each in _flatten(item)]


def _substring(value: Any, start: Any, size: Any) -> str:
    if whole(start) < 0 and whole(size) == 0:  # Bake then gives the rest of the text.
        raise ValueError(size)
    return _ascii(value)[whole(start) :][: whole(size) if whole(size) >= 0 else None]


def _of_one_type(values: Any) -> list[Any]:
    """Return scalars that need no conversion to a common type."""
    kinds = {type(each) for each in items(values) if each is not None}
    if len(kinds) > 1 or not kinds.isdisjoint((list, dict)):
        raise ValueError(values)
    return items(values)


def _coalesce(*values: Any) -> Any:
    """Return the first value that is not null. Unlike in Terraform, empty text counts."""
    first, *_ = (each for each in _of_one_type(list(values)) if each is not None)
    return first


def _item(collection: Any, key: Any) -> Any:
    return collection[text(key)] if isinstance(collection, dict) else items(collection)[whole(key)]


def _lookup(collection: Any, key: Any, default: Any) -> Any:
    if is_hole(key):
        raise ValueError(key)
    return table(collection).get(text(key), default)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "equal": _equal,
    "notequal": lambda left, right: not _equal(left, right),
    "and": lambda left, right: truth(left) & truth(right),
    "or": lambda left, right: truth(left) | truth(right),
    "not": lambda value: not truth(value),
    "lessthan": lambda left, right: number(left) < number(right),
    "lessthanorequalto": lambda left, right: number(left) <= number(right),
    "greaterthan": lambda left, right: number(left) > number(right),
    "greaterthanorequalto": lambda left, right: number(left) >= number(right),
    "add": lambda left, right: Decimal(whole(left) + whole(right)),
    "subtract": lambda left, right: Decimal(whole(left) - whole(right)),
    "negate": lambda value: number(number(value).copy_negate()),
    "upper": lambda value: _ascii(value).upper(),
    "trimspace": lambda value: _ascii(value).strip(" \t\n\r\v\f"),
    "trimprefix": lambda value, prefix: text(value).removeprefix(text(prefix)),
    "trimsuffix": lambda value, suffix: text(value).removesuffix(text(suffix)),
    "replace": lambda value, old, new: text(value).replace(text(old), text(new)),
    "sanitize": lambda value: re.sub(r"[^\w-]", "_", _ascii(value)),
    "substr": _substring,
    "split": lambda separator, value: text(value).split(text(separator)),
    "compact": lambda values: [text(each) for each in items(values) if each not in (None, "")],
    "coalesce": _coalesce,
    "contains": lambda values, wanted: any(_equal(each, wanted) for each in items(values)),
    "flatten": lambda values: _flatten(items(values)),
    "distinct": lambda values: list(dict.fromkeys(_of_one_type(values))),
    # These three make the types that `converted` takes.
    "list": lambda kind: [kind],
    "map": lambda kind: {EACH: kind},
    "object": table,
}

# These only move their arguments about, so that what is known of the arguments stays known.
_KEEPING_HOLES: dict[str, Callable[..., Any]] = {
    "index": _item,
    "lower": lambda value: value.lower() if is_hole(value) else _ascii(value).lower(),
    "format": _format,
    "formatlist": _format_list,
    "join": lambda separator, values: text(separator).join(map(text, items(values))),
    "concat": lambda *lists: [item for each in lists for item in items(each)],
    "element": lambda values, index: items(values)[whole(index) % len(values)],
    "slice": lambda values, start, end: items(values)[whole(start) : whole(end)],
    "length": lambda values: Decimal(len(values if isinstance(values, dict) else items(values))),
    "keys": lambda values: list(table(values)),
    "values": lambda values: list(table(values).values()),
    "lookup": _lookup,
    "merge": lambda *tables: {
        key: value for each in tables if each is not None for key, value in table(each).items()
    },
}

# The function that each operator between two operands stands for.
OPERATORS = {
    "==": "equal",
    "!=": "notequal",
    "&&": "and",
    "||": "or",
    "<": "lessthan",
    "<=": "lessthanorequalto",
    ">": "greaterthan",
    ">=": "greaterthanorequalto",
    "+": "add",
    "-": "subtract",
}

# The characters that a call may add, for the functions that can multiply their input.
_GROWTH: dict[str, Callable[..., int]] = {
    "replace": lambda value, old, new: text(value).count(text(old)) * len(text(new)),
    "join": lambda separator, values: len(text(separator)) * len(values),
    "formatlist": lambda *values: (
        sum(len(each) for each in values if isinstance(each, str))
        * max(len(each) for each in values if isinstance(each, list))
    ),
}


def is_built_in(name: str) -> bool:
    """Return whether bake ignores a file's own function of this name."""
    return name in _FUNCTIONS or name in _KEEPING_HOLES


def growth(name: str, *values: Any) -> int:
    """Return how many characters a call may add to those of its arguments."""
    added = attempt(name, _GROWTH[name], *values) if name in _GROWTH else 0
    return added if isinstance(added, int) else 0


def call(name: str, *values: Any) -> Any:
    if name in _KEEPING_HOLES:
        return attempt(name, _KEEPING_HOLES[name], *values)
    unknowns = list(holes(list(values)))
    if unknowns or name not in _FUNCTIONS:
        return derived(name, *unknowns)
    return attempt(name, _FUNCTIONS[name], *values)
