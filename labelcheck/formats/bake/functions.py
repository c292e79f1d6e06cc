"""HCL's operators, and the functions that bake files commonly use."""

import operator
import re
from collections.abc import Callable
from typing import Any


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value)


def as_truth(value: Any) -> bool:
    return bool(value) and value != "false"


def _format(template: str, *values: Any) -> str:
    following = iter(values)

    def written(verb: re.Match[str]) -> str:
        if verb[1] not in ("s", "d", "v", "%"):
            raise ValueError(verb[0])
        return "%" if verb[1] == "%" else as_text(next(following, ""))

    return re.sub("%(.?)", written, template)


def _flatten(items: list[Any]) -> list[Any]:
    return [
        each for item in items for each in (_flatten(item) if isinstance(item, list) else [item])
    ]


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda left, right: as_truth(left) and as_truth(right),
    "||": lambda left, right: as_truth(left) or as_truth(right),
    "<": lambda left, right: float(left) < float(right),
    "<=": lambda left, right: float(left) <= float(right),
    ">": lambda left, right: float(left) > float(right),
    ">=": lambda left, right: float(left) >= float(right),
    "+": lambda left, right: float(left) + float(right),
    "-": lambda left, right: float(left) - float(right),
}

# The characters that a call may add, for the functions that can multiply their input.
GROWTH: dict[str, Callable[..., int]] = {
    "replace": lambda text, old, new: as_text(text).count(old) * len(new),
    "join": lambda separator, items: len(separator) * len(items),
    "formatlist": lambda template, items: len(template) * len(items),
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "equal": operator.eq,
    "notequal": operator.ne,
    "and": OPERATORS["&&"],
    "or": OPERATORS["||"],
    "not": lambda value: not as_truth(value),
    "lower": str.lower,
    "upper": str.upper,
    "trimspace": str.strip,
    "trimprefix": str.removeprefix,
    "trimsuffix": str.removesuffix,
    "replace": lambda text, old, new: as_text(text).replace(old, new),
    "sanitize": lambda text: re.sub(r"[^\w-]", "_", text),
    "substr": lambda text, start, length: text[int(start) :][
        : int(length) if length >= 0 else None
    ],
    "split": lambda separator, text: text.split(separator),
    "join": lambda separator, items: separator.join(map(as_text, items)),
    "format": _format,
    "formatlist": lambda template, items: [_format(template, item) for item in items],
    "concat": lambda *lists: [item for each in lists for item in each],
    "flatten": _flatten,
    "compact": lambda items: [item for item in items if item],
    "distinct": lambda items: list(dict.fromkeys(items)),
    "coalesce": lambda *values: next(each for each in values if each not in (None, "")),
    "contains": operator.contains,
    "element": lambda items, index: items[int(index) % len(items)],
    "slice": lambda items, start, end: items[int(start) : int(end)],
    "length": len,
    "keys": sorted,
    "lookup": lambda table, key, default=None: table.get(key, default),
    "merge": lambda *tables: {key: value for each in tables for key, value in each.items()},
}
