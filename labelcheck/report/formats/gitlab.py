"""GitLab's Code Quality report."""

from collections import Counter
from hashlib import sha256

from labelcheck.formats.baseline import BaselineEntry, entry_for
from labelcheck.report import documents
from labelcheck.report.report import Report
from labelcheck.report.terminal import printable

_SEVERITIES = {"error": "major", "warning": "minor", "hint": "info"}


def render(result: Report) -> str:
    seen: Counter[BaselineEntry] = Counter()
    issues = []
    for finding in result.shown:
        # A moved line keeps its fingerprint. Equal ones would collapse, so they are numbered.
        entry = entry_for(finding, result.source)
        seen[entry] += 1
        path = result.repository_path(finding.span.path)
        issues.append(
            {
                "description": printable(finding.message),
                "check_name": finding.rule,
                "fingerprint": sha256(ascii((*entry, seen[entry])).encode()).hexdigest(),
                "severity": _SEVERITIES[finding.level],
                "location": {"path": path, "lines": {"begin": finding.span.line}},
            }
        )
    return documents.encode(issues)
