"""SARIF 2.1.0, as GitHub's code scanning takes it."""

from collections import Counter
from functools import cache
from itertools import accumulate
from typing import Any
from urllib.parse import quote

from labelcheck import __version__
from labelcheck.findings import Finding
from labelcheck.report import documents
from labelcheck.report.formats.github import details
from labelcheck.report.report import Report
from labelcheck.report.terminal import printable
from labelcheck.rules.catalogue import all_rules
from labelcheck.rules.rule import Rule
from labelcheck.source import Source, Span

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_MOST_RESULTS = 25_000  # GitHub refuses a run with more
_HASH_WINDOW, _HASH_BASE, _HASH_END = 100, 37, 0xFFFF


def render(result: Report) -> str:
    rules = [_rule(rule) for rule in all_rules().values()]
    run = {
        "tool": {"driver": {"name": "labelcheck", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(each, result) for each in result.errors_first[:_MOST_RESULTS]],
    }
    return documents.encode({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(rule: Rule) -> dict[str, Any]:
    prose = " ".join(rule.documentation.partition("\nBad:")[0].split())
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": prose[:1024]},
        "help": {"text": rule.documentation, "markdown": rule.documentation},
        "defaultConfiguration": {"level": "note" if rule.severity == "off" else rule.severity},
    }


def _result(finding: Finding, result: Report) -> dict[str, Any]:
    lines = details(finding._replace(related=()))
    source = result.source(finding.span.path) or Source(finding.span.path, "")
    hashes = line_hashes(source)
    return {
        "ruleId": finding.rule,
        "ruleIndex": list(all_rules()).index(finding.rule),
        "level": "note" if finding.assumption else finding.severity,
        "message": {"text": "\n".join(map(_message, lines))},
        "locations": [_location(finding.span, result)],
        "relatedLocations": [
            {
                "id": number,
                **_location(note.span, result),
                "message": {"text": _message(note.message)},
            }
            for number, note in enumerate(finding.related, 1)
        ],
        "partialFingerprints": {"primaryLocationLineHash": hashes[: finding.span.line][-1]},
    }


def _message(text: str) -> str:
    """Escape braces and `[text](target)`, which SARIF reads as placeholders and links."""
    text = printable(text).replace("{", "{{").replace("}", "}}")
    if "](" in text:
        return text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return text


def _location(span: Span, result: Report) -> dict[str, Any]:
    source, tree = result.source(span.path), result.tree
    line_end = len(source.line(span.line)) + 1 if source else span.column
    region = {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.line,
        "endColumn": max(span.end_column or line_end, span.column),
    }
    path = tree.resolve(span.path) if tree.holds(span.path) else span.path
    uri = quote(result.repository_path(path), errors="surrogateescape")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


@cache
def line_hashes(source: Source) -> list[str]:
    """Return GitHub's fingerprint of each line; its upload action warns of any other.

    The fingerprint is a polynomial hash of 100 UTF-16 units from the line's start, without blanks.
    """
    first_mark = "\ufeff" if source.bom else ""
    text = (first_mark + "\n".join(source.lines())).replace(" ", "").replace("\t", "")
    units = [*memoryview(text.encode("utf-16", "replace")[2:]).cast("H"), _HASH_END]
    starts = [0, *(at + 1 for at, unit in enumerate(units) if unit == ord("\n"))]
    units += [0] * _HASH_WINDOW
    mask, shift = 2**64 - 1, _HASH_BASE**_HASH_WINDOW
    prefixes = [0, *accumulate(units, lambda total, unit: (total * _HASH_BASE + unit) & mask)]
    seen: Counter[int] = Counter()
    hashes = []
    for start in starts:
        value = (prefixes[start + _HASH_WINDOW] - prefixes[start] * shift) & mask
        seen[value] += 1
        hashes.append(f"{value:x}:{seen[value]}")
    return hashes
