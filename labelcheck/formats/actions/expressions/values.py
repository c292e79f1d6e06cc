"""The values of expressions: JSON's, where a string may have holes, and GitHub's coercions."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from labelcheck import limits
from labelcheck.knowledge.tools import pattern
from labelcheck.unknowns import NOT_EMPTY, as_pattern, derived, is_known, tag, unknown

OUTSIDE = tag("outside")  # on text that someone outside the project chooses
FALLS_BACK = tag("falls_back")  # on a list of GPUs that becomes `all` where it is unset


class PartlyKnown:
    """An object of which only some properties are known, such as the `github` context."""

    def __init__(self, path: str, known: Mapping[str, Any] | None = None) -> None:
        self.path = path
        self.known = {} if known is None else known

    def marker(self) -> str:
        return _marker_for(self.path)


@lru_cache(maxsize=4096)
def _marker_for(path: str) -> str:
    is_outside = pattern("actions", "chosen_outside").fullmatch(path[: limits.PROPERTY_CHARS])
    return unknown(path) + OUTSIDE if is_outside else unknown(path)


class ChosenInputs(PartlyKnown):
    """The inputs of the outermost workflow. One that it does not declare may be any text."""


class OptionalInput(str):
    """An optional input with no default. It is unknown, but `||` takes it to be empty."""


def is_settled(value: Any) -> bool:
    return not isinstance(value, PartlyKnown) and (not isinstance(value, str) or is_known(value))


def truth(value: Any) -> bool | None:
    if isinstance(value, PartlyKnown):
        return None
    if isinstance(value, str) and not is_known(value):
        return True if NOT_EMPTY in value or as_pattern(value).strip("*") else None
    return isinstance(value, list | dict) or (bool(value) and value == value)


def as_text(value: Any) -> str:
    if type(value) is str:
        return value
    if isinstance(value, PartlyKnown):
        return value.marker()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15G}"  # as .NET's G15: 3.10 is `3.1`, and 0.00001 is `1E-05`
    if isinstance(value, list | dict):
        return "Array" if isinstance(value, list) else "Object"
    return "" if value is None else str(value)


def flattened(value: Any) -> Iterator[str]:
    """Yield the text of each scalar in a value, leaving out empty ones."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from flattened(item)
    elif text := as_text(value):
        yield text


def as_number(value: Any) -> float:
    try:
        return float((value.strip() if isinstance(value, str) else value) or 0)
    except (ValueError, TypeError, OverflowError):
        return 0 if value is None else math.nan


def comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Coerce two values as GitHub does: strings to lower case, and others to numbers."""
    if isinstance(left, str) and isinstance(right, str):
        return left.lower(), right.lower()
    if isinstance(left, list | dict) or isinstance(right, list | dict):
        return math.nan, math.nan
    return as_number(left), as_number(right)


def property_of(base: Any, key: Any) -> Any:
    known = base.known if isinstance(base, PartlyKnown) else base if isinstance(base, dict) else {}
    if type(key) is str and key in known and is_known(key):
        return known[key]
    if not is_settled(key) or (isinstance(base, str) and not is_known(base)):
        return derived("expression", as_text(base))
    if isinstance(base, list):
        if key == "*":
            return base
        if isinstance(key, str) and not key.isdecimal():  # after `.*`
            return [property_of(item, key) for item in base if isinstance(item, dict)]
        index = as_number(key)
        return base[int(index)] if 0 <= index < len(base) else None
    name = as_text(key)
    if name in known:
        return known[name]
    lower = name.lower()
    for other in known:
        if other.lower() == lower:
            return known[other]
    if isinstance(base, ChosenInputs) and name != "*":
        return unknown(f"{base.path}.{lower}") + OUTSIDE
    if isinstance(base, PartlyKnown):
        return PartlyKnown(f"{base.path}.{lower}"[: limits.PROPERTY_CHARS])
    return list(known.values()) if name == "*" else None


def settle(possible: list[Any]) -> Any:
    """Return the only possible value, or else an unknown that records the values' origins."""
    if len(possible) == 1:
        return possible[0].marker() if isinstance(possible[0], PartlyKnown) else possible[0]
    texts = [as_text(value) for value in possible]
    value = derived("expression", *texts)
    return value + FALLS_BACK if texts[-1] == "all" and "DEVICES" in texts[0].upper() else value
