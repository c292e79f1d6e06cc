"""Turns plain data into JSON and back.

Plain data is None, booleans, numbers, text, ranges, labelcheck's own enums and named tuples, and
lists, tuples, sets and dicts of those. Loading builds nothing else, so stored data runs no code.

The JSON is a table in which each distinct value has one row. A row is a scalar, or else a list of
the numbers of earlier rows: the name of a type, and then the items. Equal values give the same
text. The parts that a value repeats are shared once it is loaded, so nothing may change them.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from functools import cache, partial
from importlib import import_module
from itertools import chain
from typing import Any

_SCALARS = frozenset({type(None), bool, int, float, str})
_BUILT_IN: dict[str, Callable[[Iterator[Any]], Any]] = {
    **{kind.__name__: kind for kind in (list, tuple, set, frozenset)},
    "dict": lambda items: dict(zip(items, items, strict=True)),
    "range": lambda items: range(*items),
}
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def dumps(value: object) -> str:
    """Return `value` as JSON. Raises TypeError if any part of it is not plain data."""
    rows: list[Any] = [0]  # No value has this row, so every row's number is true.
    by_content: dict[Any, int] = {}
    by_identity: dict[int, int] = {}
    visited, known = [], by_identity.get  # While a value is kept here, no other has its identity.

    def add(value: Any) -> int:
        kind: Any = type(value)
        if kind in _SCALARS:
            row, content = value, value if kind is str else (kind, value)
        else:
            name, items = _layout(kind)
            numbers = [known(id(each)) or add(each) for each in items(value)]
            row = content = (known(id(name)) or add(name), *numbers)
        number = by_identity[id(value)] = by_content.setdefault(content, len(rows))
        if number == len(rows):
            rows.append(row)
        visited.append(value)
        return number

    add(value)
    text = _encode(rows)
    # `add` refers to itself, so its tables would wait for the garbage collector.
    for table in (rows, by_content, by_identity, visited):
        table.clear()
    return text


def loads(text: str) -> Any:
    """Return the value that `dumps` wrote. Raises TypeError for any other type."""
    rows = json.loads(text)
    value_at = rows.__getitem__
    for number, row in enumerate(rows):
        if type(row) is list:
            items = map(value_at, row)
            rows[number] = _maker(next(items))(items)
    return rows[-1]


@cache
def _layout(kind: Any) -> tuple[str, Callable[[Any], Iterable[Any]]]:
    """Return the name under which a type is stored, and a function that gives a value's items."""
    if issubclass(kind, Mapping):
        return "dict", lambda value: chain.from_iterable(value.items())
    if kind is range:
        return "range", lambda value: (value.start, value.stop, value.step)
    if kind in (set, frozenset):
        return kind.__name__, partial(sorted, key=repr)
    name = kind.__name__ if kind in (list, tuple) else f"{kind.__module__}:{kind.__name__}"
    _maker(name)
    return name, (lambda member: [member.value]) if issubclass(kind, Enum) else iter


@cache
def _maker(name: str) -> Callable[[Iterator[Any]], Any]:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    module, _, attribute = name.partition(":")
    is_own = module.startswith("labelcheck.") and "__main__" not in module
    kind = getattr(import_module(module), attribute, None) if is_own else None
    if isinstance(kind, type) and issubclass(kind, Enum):
        return lambda items: kind(next(items))
    if isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return partial(tuple.__new__, kind)
    raise TypeError(f"{name} is not plain data")
