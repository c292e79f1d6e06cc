"""Reads pip's requirements files and its configuration file."""

import re
from collections.abc import Iterable, Iterator

from labelcheck.errors import InputError, clipped
from labelcheck.formats.dependencies.listing import (
    Include,
    Requirement,
    RequirementList,
    line_of,
    listing_of,
    parse_requirement,
)
from labelcheck.formats.dependencies.tables import ini_values
from labelcheck.source import Source, Span
from labelcheck.unknowns import unknown

INDEX_OPTIONS = {
    **dict.fromkeys(("-i", "--index-url", "--default-index"), "--index-url"),
    **dict.fromkeys(("--extra-index-url", "--extra-index", "--index"), "--extra-index-url"),
    **dict.fromkeys(("-f", "--find-links"), "--find-links"),
    "--no-index": "--no-index",
}
_URL_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")
_COMMENT = re.compile(r"(?<!\S)#.*")
_OPTION = re.compile(r"(--[\w-]++|-\w)[\s=]*+")
_NEXT_OPTION = re.compile(r"(?<=\s)(?=--[a-z]|-[a-zA-Z]\s)")


def read_requirements(source: Source) -> RequirementList:
    """Read a requirements file. Raises InputError where pip would refuse the file."""
    return read_lines(_logical_lines(source))


def read_lines(lines: Iterable[tuple[str, Span]]) -> RequirementList:
    items: list[Requirement | Include] = []
    options: list[tuple[str, str]] = []
    for line, span in lines:
        pieces = _NEXT_OPTION.split(line)
        # Options after a requirement apply to that requirement alone, and name no index.
        for piece in pieces if line.startswith("-") else pieces[:1]:
            option = _OPTION.match(piece)
            flag, value = (option[1], piece[option.end() :]) if option else ("", piece)
            value = value.strip().strip("\"'") if flag else value.strip()
            if flag in INDEX_OPTIONS:
                options.append((INDEX_OPTIONS[flag], value))
            elif flag in ("-r", "--requirement"):
                items.append(Include("requirements", value, span))
            elif flag in ("-c", "--constraint"):
                items.append(Include("constraints", value, span))
            elif flag in ("-e", "--editable"):
                items += filter(None, [parse_requirement(editable_path(value), span)])
            elif not flag:
                item = parse_requirement(value, span)
                if item is None:
                    raise InputError(span, f"`{clipped(value, 60)}` is not a requirement")
                items.append(item)
    return listing_of(items)._replace(options=tuple(options))


def editable_path(value: str) -> str:
    """Return the value of `-e` as a path or URL, since a bare word there names a folder."""
    return value if "/" in value or value.startswith(".") else f"./{value}"


def read_pip_conf(source: Source) -> Iterator[tuple[str, str]]:
    """Yield the index options in a `pip.conf`, and an unknown index for a line that is invalid."""
    for _, key, urls, _ in ini_values(source):
        if not key:
            yield "--index-url", unknown("index")
        elif (flag := "--" + key.lower().replace("_", "-")) in _URL_OPTIONS:
            yield from ((flag, url) for url in urls.split())


def _logical_lines(source: Source) -> Iterator[tuple[str, Span]]:
    pieces: list[str] = []
    for number, line in enumerate([*source.lines(), ""], 1):
        continues = line.endswith("\\") and not line.lstrip().startswith("#")
        pieces.append(line[:-1] if continues else line)
        if not continues:
            if text := _COMMENT.sub("", "".join(pieces)).strip():
                yield text, line_of(source, number - len(pieces) + 1)
            pieces = []
