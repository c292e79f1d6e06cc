"""Turns plain data into JSON and back.

Plain data is None, booleans, numbers, text, ranges, labelcheck's own enums and named tuples, and
lists, tuples, sets and dicts of those. Loading builds nothing else, so stored data runs no code.
"""

import json
from collections.abc import Mapping
from enum import Enum
from functools import cache
from importlib import import_module
from typing import Any

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, dict)}


def dumps(value: object) -> str:
    """Return `value` as JSON. Raises TypeError if any part of it is not plain data."""
    return json.dumps(_encoded(value), separators=(",", ":"))


def loads(text: str) -> Any:
    """Return the value that `dumps` wrote. Raises TypeError for any other type."""
    return _decoded(json.loads(text))


def _encoded(value: Any) -> Any:
    """Return a scalar as it is, and anything else as a list that starts with its type's name."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return ["dict", *([_encoded(key), _encoded(item)] for key, item in value.items())]
    if kind is range:
        return ["range", value.start, value.stop]
    if kind in _COLLECTIONS.values():
        return [kind.__name__, *map(_encoded, value)]
    name = f"{kind.__module__}:{kind.__name__}"
    return [name, *map(_encoded, [value.value] if issubclass(_own_type(name), Enum) else value)]


def _decoded(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    name, *items = data
    if name == "dict":
        return {_decoded(key): _decoded(item) for key, item in items}
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](map(_decoded, items))
    return (range if name == "range" else _own_type(name))(*map(_decoded, items))


@cache
def _own_type(name: str) -> type:
    module, _, attribute = name.partition(":")
    is_own = module.startswith("labelcheck.") and "__main__" not in module
    kind = getattr(import_module(module), attribute, None) if is_own else None
    if isinstance(kind, type) and (issubclass(kind, Enum) or hasattr(kind, "_fields")):
        return kind
    raise TypeError(f"{name} is not plain data")
