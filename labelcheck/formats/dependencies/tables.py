"""Reads values from TOML, JSON and INI files whose shape cannot be trusted."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from labelcheck.source import Source, Span


def table(value: Any, *route: str) -> dict[str, Any]:
    for key in route:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[dict[str, Any]]:
    """Return the tables in a value that is one table or a list."""
    items = value if isinstance(value, list) else [value]
    return [each for each in items if isinstance(each, dict)]


def strings(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [each for each in items if isinstance(each, str)]


def string(mapping: dict[str, Any], *keys: str) -> str:
    """Return the first value among `keys` that is a non-empty string, or else ""."""
    return next((value for value in strings([mapping.get(key) for key in keys]) if value), "")


def ini_values(source: Source) -> Iterator[tuple[str, str, str, Span]]:
    """Yield the section, key, text and place of each line of each value in an INI file.

    A line that sets nothing has the key "". configparser keeps no lines, and takes quadratic time.
    """
    section, key, key_indent = "", "", 0
    for number, line in enumerate(source.lines(), 1):
        text, indent = line.partition("#")[0].strip(), len(line) - len(line.lstrip())
        if text[:1] in ("", ";"):
            continue
        if not key or indent <= key_indent:
            if text.startswith("["):
                section, key = text.strip("[] \t"), ""
                continue
            name, *value = map(str.strip, re.split("[=:]", text, maxsplit=1))
            key, text, key_indent = name if value else "", "".join(value), indent
        if text or not key:
            yield section, key, text, Span(source.path, number)


class Finder:
    """Finds where keys and strings are written, since the parsers keep no positions."""

    _TOKEN = re.compile(r"""#.*|"([^"\n]*+)"|'([^'\n]*+)'|([\w.-]++)""")

    def __init__(self, source: Source) -> None:
        self.source = source
        self.offsets: dict[str, list[int]] = {}
        for match in self._TOKEN.finditer(source.text):
            if match.lastindex:
                word = match[match.lastindex]
                for name in {word, word.rpartition(".")[2]}:
                    self.offsets.setdefault(name, []).append(match.start())

    def span(self, *route: str) -> Span:
        """Return the line of the route's last word. Each word is sought after the previous one."""
        offset = -1
        for word in route:
            offsets = self.offsets.get(word, [])
            later = bisect_right(offsets, offset)
            offset = offsets[later] if later < len(offsets) else offset
        return Span(self.source.path, self.source.span(max(offset, 0)).line)
