"""Annotations for GitHub Actions."""

from labelcheck.findings import Finding
from labelcheck.report.result import Result
from labelcheck.report.terminal import printable


def render(result: Result) -> str:
    # GitHub shows only ten annotations of a level, and fifty in all.
    lines = [annotation(finding, result) for finding in result.errors_first]
    return "\n".join([*lines, result.sentence()]) + "\n"


def details(finding: Finding) -> list[str]:
    """Return a finding in full, as lines that need no source beside them."""
    lines = [finding.message, *(f"{note.span}: {note.message}" for note in finding.related)]
    lines += [f"Effect: {finding.consequence}"] if finding.consequence else []
    lines += f"Help: {finding.cure}".split("\n") if finding.cure else []
    return [printable(line) for line in lines]


def annotation(finding: Finding, result: Result) -> str:
    span = finding.span
    # GitHub has to find the file, so its line ends are encoded and not spelt out.
    path = "%0A".join(
        "%0D".join(_property(printable(piece)) for piece in line.split("\r"))
        for line in result.repository_path(span.path).split("\n")
    )
    columns = f"col={span.column}" + (f",endColumn={span.end_column}" if span.end_column else "")
    place = f"file={path},line={span.line},endLine={span.line},{columns}"
    message = "%0A".join(line.replace("%", "%25") for line in details(finding))
    return f"::{finding.severity} {place},title={_property(finding.rule)}::{message}"


def _property(text: str) -> str:
    return text.replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
