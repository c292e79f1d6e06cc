"""Parses TOML, and reports the line of a fault."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import tomli

from labelcheck import limits
from labelcheck.errors import InputError, invisible_cause
from labelcheck.source import Source, Span

_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(f"(?:{_KEY_PART}){{{limits.TOML_KEY_PARTS}}}")
_POSITION = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")


def parse_toml(source: Source) -> dict[str, Any]:
    if deep := _DEEP_KEY.search(source.text):
        cause = f"a key is past the limit of {limits.TOML_KEY_PARTS} dotted parts"
        raise InputError(source.span(deep.start()), cause)
    try:
        return tomli.loads("\n".join(source.lines()))
    except RecursionError:
        raise InputError(Span(source.path), "not valid TOML: it is nested too deeply") from None
    except ValueError as error:
        at = _POSITION.search(str(error))
        end = source.span(len(source.text.rstrip()))
        place = Span(source.path, int(at[1]), int(at[2])) if at and at[1] else end
        hint = invisible_cause(source.line(place.line).lstrip("\t"))
        raise InputError(place, f"not valid TOML: {_POSITION.sub('', str(error))}{hint}") from None


def locate_key(source: Source, route: Sequence[str | int]) -> Span:
    """Return where a key or a string is written, by a search: tomli keeps no positions."""
    start = end = max(0, source.text.find("[tool.labelcheck"))
    for before, step in pairwise(("", *route)):
        if isinstance(step, int):
            start = end = _table_start(source.text, str(before), step, end)
            continue
        word = re.compile(rf"(?<![\w-]){re.escape(step)}(?![\w-])")
        for match in word.finditer(source.text, end):
            span = source.span(match.start())
            if not source.line(span.line).lstrip().startswith("#"):
                start, end = match.span()
                break
    return source.span(start, end)


def _table_start(text: str, key: str, index: int, after_key: int) -> int:
    """Return the offset of an array's table, under `[[key]]` or inline; else the key's end."""
    header = re.compile(rf"^[ \t]*\[\[(?:[\w. ]*\.)? *{re.escape(key)} *\]\]", re.MULTILINE)
    starts = [match.end() for match in header.finditer(text)]
    if not starts and re.compile(r"\s*=\s*\[\s*\{").match(text, after_key):
        starts = [match.end() for match in re.compile(r"[\[,]\s*\{").finditer(text, after_key)]
    return starts[index] if index < len(starts) else after_key
