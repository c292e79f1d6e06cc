"""Reads and writes baselines: the findings that a team has accepted for now."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from labelcheck.errors import InputError
from labelcheck.files.jsonfile import parse_json
from labelcheck.files.schema import violations
from labelcheck.findings import Finding
from labelcheck.masking import mask_line
from labelcheck.source import Source, Span

VERSION = 1
# How much of a line counts, before and after folding its spaces. Saved baselines depend on both.
_LINE_CHARS, _TEXT_CHARS = 2000, 200
_VALUE_START = re.compile(r"[^\s,]")


class BaselineEntry(NamedTuple):
    """An accepted finding, identified by its line's text so that it survives a move."""

    rule: str
    path: str
    text: str


def entry_for(
    finding: Finding, source: Callable[[str], Source | None], masked: bool = True
) -> BaselineEntry:
    """Return the entry that accepts a finding."""
    file, span = source(finding.span.path), finding.span
    line = file.line(span.line)[:_LINE_CHARS].rstrip(" \t\\") if file else ""
    text = " ".join((mask_line(line) if masked else line).split())
    return BaselineEntry(finding.rule, span.path, text[:_TEXT_CHARS])


def parse_baseline(source: Source) -> Counter[BaselineEntry]:
    """Return the entries with their counts. Raises InputError if the file is no baseline."""
    document = parse_json(source)
    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            Span(source.path), f"a baseline of version {version} needs a newer labelcheck"
        )
    for route, message in violations("baseline", document):
        place = Span(source.path)
        if len(route) > 1 and isinstance(route[1], int):
            place, message = _entry_span(source, route[1]), f"entry {route[1] + 1}: {message}"
        raise InputError(place, f"not a baseline: {message}")
    entries: Counter[BaselineEntry] = Counter()
    for item in document["entries"]:
        entry = BaselineEntry(item["rule"], item["path"], item["text"])
        entries[entry] += int(item.get("count", 1))
    return entries


def _entry_span(source: Source, position: int) -> Span:
    """Return where an entry starts. JSON's parser keeps no positions, so skip the earlier ones."""
    text, decoder = source.text, json.JSONDecoder()
    at = text.find("[", text.find('"entries"')) + 1
    with suppress(ValueError):
        while start := _VALUE_START.search(text, at):
            if not position:
                return source.span(start.start())
            position, at = position - 1, decoder.raw_decode(text, start.start())[1]
    return Span(source.path)


def dump_baseline(entries: Counter[BaselineEntry]) -> bytes:
    """Return the file's bytes. Entries are sorted, one to a line, to ease review and merging."""
    ordered = sorted(entries.items(), key=lambda item: (item[0].path, item[0]))
    lines = ",".join(f"\n    {json.dumps(e._asdict() | {'count': n})}" for e, n in ordered)
    return f'{{\n  "version": {VERSION},\n  "entries": [{lines}\n  ]\n}}\n'.encode()


def subtract(
    findings: Iterable[Finding],
    accepted: Counter[BaselineEntry],
    source: Callable[[str], Source | None],
) -> tuple[list[Finding], Counter[BaselineEntry]]:
    """Return the findings that the baseline lacks, and the entries that nothing matched."""
    left, new = accepted.copy(), []
    for finding in findings:
        entry = entry_for(finding, source)
        if left[entry] <= 0:  # a stored entry of version 1 may also hold its line unmasked
            entry = entry_for(finding, source, masked=False)
        if left[entry] > 0:
            left[entry] -= 1
        else:
            new.append(finding)
    return new, +left
