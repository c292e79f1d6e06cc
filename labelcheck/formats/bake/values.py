"""HCL's values and their conversions. A value that is not known is a string with a hole.

Numbers are `Decimal`s. A conversion raises ValueError unless its result is certainly HCL's.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from labelcheck.unknowns import derived, is_known

EACH = "*"  # in a map's type, the key of its values' type
_NUMBER = re.compile(r"0|-?(?:[1-9][0-9]{0,14}(?:\.[0-9]{1,10})?|0\.[0-9]{1,10})")


def holes(value: Any) -> Iterator[str]:
    """Yield each string with a hole in a value."""
    if isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from holes(each)
    elif is_hole(value):
        yield value


def is_hole(value: Any) -> bool:
    """Return whether a value is unknown itself, so that even its type is."""
    return isinstance(value, str) and not is_known(value)


def attempt(origin: str, function: Callable[..., Any], *values: Any) -> Any:
    """Return a function's result, or an unknown if it does not take these values."""
    try:
        return function(*values)
    except (TypeError, ValueError, LookupError, ArithmeticError):
        return derived(origin, *holes(list(values)))


def text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    if not isinstance(value, str):
        raise ValueError(value)
    return value


def text_or_unknown(value: Any) -> str:
    return str(attempt("text", text, value))


def number(value: Any) -> Decimal:
    if not _NUMBER.fullmatch(written := text(value)):
        raise ValueError(value)
    return Decimal(written)


def whole(value: Any) -> int:
    if number(value) % 1:
        raise ValueError(value)
    return int(number(value))


def truth(value: Any) -> bool:
    if text(value) not in ("true", "false"):
        raise ValueError(value)
    return text(value) == "true"


def items(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(value)
    return value


def table(value: Any) -> dict[str, Any]:
    """Return a table in the order of its keys, which is how HCL walks one."""
    if not isinstance(value, dict):
        raise ValueError(value)
    return {key: value[key] for key in sorted(value)}


def converted(value: Any, kind: Any) -> Any:
    """Convert a value to a type: a keyword, `[TYPE]` for a list, or a table of types."""
    if value is None or is_hole(value) or kind == "any":
        return value
    if isinstance(kind, list):
        return [converted(each, kind[0]) for each in items(value)]
    if isinstance(kind, dict):
        kinds = dict.fromkeys(table(value), kind[EACH]) if EACH in kind else kind
        return {key: converted(table(value)[key], each) for key, each in kinds.items()}
    primitives: dict[str, Callable[[Any], Any]] = {"string": text, "number": number, "bool": truth}
    return primitives[kind](value)


def overridden(given: str, default: Any, kind: Any) -> Any:
    """Convert a variable's text in the environment to its declared type, or to its default's."""
    kind = kind or {bool: "bool", Decimal: "number"}.get(type(default), "string")
    if kind == "bool" and given in ("0", "1"):
        return given == "1"
    if isinstance(kind, list) and re.fullmatch(r"[\w.,:/=-]+", given):
        return converted(given.split(","), kind)
    return converted(given, kind)
