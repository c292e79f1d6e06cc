"""Annotations, and the summary on a job's page, for GitHub Actions."""

import html
import re
from collections.abc import Iterable

from labelcheck.findings import Finding
from labelcheck.knowledge.reasons import what_is_assumed
from labelcheck.report.causes import Cause
from labelcheck.report.report import Report
from labelcheck.report.terminal import printable

_MOST_ROWS = 200  # GitHub drops a summary that passes 1 MiB


def render(result: Report) -> str:
    # GitHub shows only ten annotations of a level, and fifty in all.
    lines = [annotation(cause, result) for cause in result.causes(result.errors_first)]
    return "\n".join([*lines, result.sentence()]) + "\n"


def details(finding: Finding) -> list[str]:
    """Return a finding in full, as lines that need no source beside them."""
    lines = [finding.message]
    lines += [f"{note.span.as_related()}: {note.message}" for note in finding.related]
    lines += [f"Assumes: {what_is_assumed(finding.assumption)}"] if finding.assumption else []
    lines += [f"Effect: {finding.consequence}"] if finding.consequence else []
    lines += f"Help: {finding.cure}".split("\n") if finding.cure else []
    return [printable(line) for line in lines]


def annotation(cause: Cause, result: Report) -> str:
    finding, span = cause.finding, cause.finding.span
    # GitHub has to find the file, so its line ends are encoded and not spelt out.
    path = "%0A".join(
        "%0D".join(_property(printable(piece)) for piece in line.split("\r"))
        for line in result.repository_path(span.path).split("\n")
    )
    columns = f"col={span.column}" + (f",endColumn={span.end_column}" if span.end_column else "")
    place = f"file={path},line={span.line},endLine={span.line},{columns}"
    lines = [*details(finding), *map(printable, cause.reach)]
    message = "%0A".join(line.replace("%", "%25") for line in lines)
    level = "notice" if finding.assumption else finding.severity
    return f"::{level} {place},title={_property(finding.rule)}::{message}"


def _property(text: str) -> str:
    return text.replace("%", "%25").replace(":", "%3A").replace(",", "%2C")


def job_summary(result: Report, sentence: str, remarks: Iterable[tuple[str, str]] = ()) -> str:
    """Return Markdown with a sentence, a list of remarks under their headings, and the findings."""
    items = "\n".join(f"- **{heading}**: {_escape(remark)}" for heading, remark in remarks)
    parts = ["### labelcheck", _escape(sentence), items, "\n".join(_summary_lines(result))]
    return "\n\n".join(filter(None, parts)).rstrip() + "\n\n"


def _summary_lines(result: Report) -> list[str]:
    """Return the lines that list the findings and the blind spots."""
    lines, causes = [], result.causes(result.errors_first)
    if causes:
        lines += ["| Severity | Rule | Place | Finding |", "|---|---|---|---|"]
    for finding, others, _ in causes[:_MOST_ROWS]:
        place = f"{result.repository_path(finding.span.path)}:{finding.span.line}"
        place += f" and {len(others):,} more" if others else ""
        cells = (finding.level, f"`{finding.rule}`", _escape(place), _escape(finding.message))
        lines.append(f"| {' | '.join(cells)} |")
    if len(causes) > _MOST_ROWS:
        lines += ["", f"The job's log has the other {len(causes) - _MOST_ROWS:,}."]
    if result.blind_spots:
        lines += ["", "#### Blind spots", ""]
        lines += [f"- {_escape(str(spot))}" for spot in result.blind_spots[:_MOST_ROWS]]
    return lines


def _escape(text: str) -> str:
    """Escape whatever could be markup, a link, a mention or the end of a cell."""
    escaped = re.sub(r"[\\`*_{}\[\]()#!|~$@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(text)[:500])
    return html.escape(escaped, quote=False)
