"""The summary for a GitHub Actions job page."""

import html
import re

from labelcheck.report.result import Result
from labelcheck.report.terminal import printable

_MOST_ROWS = 200  # GitHub drops a summary that passes 1 MiB


def render(result: Result) -> str:
    return (
        "\n".join(["### labelcheck", "", escape(result.sentence()), "", *details(result)]) + "\n\n"
    )


def details(result: Result) -> list[str]:
    """Return the lines that list the findings and the blind spots."""
    lines = []
    if result.findings:
        lines += ["| Severity | Rule | Place | Finding |", "|---|---|---|---|"]
    for finding in result.errors_first[:_MOST_ROWS]:
        place = f"{result.repository_path(finding.span.path)}:{finding.span.line}"
        cells = (finding.severity, f"`{finding.rule}`", escape(place), escape(finding.message))
        lines.append(f"| {' | '.join(cells)} |")
    if len(result.findings) > _MOST_ROWS:
        lines += ["", f"The job's log has the other {len(result.findings) - _MOST_ROWS:,}."]
    if result.blind_spots:
        lines += ["", "#### Blind spots", ""]
        lines += [f"- {escape(str(spot))}" for spot in result.blind_spots[:_MOST_ROWS]]
    return lines


def escape(text: str) -> str:
    """Escape whatever could be markup, a link, a mention or the end of a cell."""
    escaped = re.sub(r"[\\`*_{}\[\]()#!|~$@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(text)[:500])
    return html.escape(escaped, quote=False)
