"""The JSON outputs' shared parts. `schemas/` describes each document."""

import json
from typing import TYPE_CHECKING, Any

from labelcheck.findings import BlindSpot, Finding, Note
from labelcheck.knowledge.reasons import what_is_assumed
from labelcheck.masking import mask_data
from labelcheck.unknowns import show

if TYPE_CHECKING:  # `inspect` writes JSON without loading the readers of a project
    from labelcheck.report.result import Result

VERSION = 1


def dump(**fields: Any) -> str:
    """Return a JSON document with these fields and the format's version."""
    return encode({"version": VERSION, **fields})


def encode(data: Any) -> str:
    """Return data as ASCII JSON, with secrets masked and unknown values shown as `${ORIGIN}`."""
    data = mask_data(data)
    text = json.dumps(data, indent=2)
    if "\\ue000" in text:
        text = json.dumps(json.loads(show(json.dumps(data, ensure_ascii=False))), indent=2)
    # GitHub's runner obeys `##[` anywhere in a line of a log.
    return text.replace("##[", "#\\u0023[") + "\n"


def note(note: Note | BlindSpot) -> dict[str, Any]:
    return {"path": note.span.path, "line": note.span.line, "message": note.message}


def finding(finding: Finding) -> dict[str, Any]:
    assumes = {"assumes": what_is_assumed(finding.assumption)} if finding.assumption else {}
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        **finding.span._asdict(),
        "related": [note(each) for each in finding.related],
        "consequence": finding.consequence,
        "cure": finding.cure,
        **assumes,
    }


def result_fields(result: "Result") -> dict[str, Any]:
    totals = {"errors": result.errors, "warnings": result.warnings, "elsewhere": result.elsewhere}
    totals |= {
        "in_baseline": result.accepted,
        "silenced": result.silenced,
        "hints": len(result.hints),
    }
    return {
        "findings": [finding(each) for each in result.findings],
        "hints": [finding(each) for each in result.hints],
        "summary": result.summary._asdict() | totals,
        "blind_spots": [note(spot) for spot in result.blind_spots],
    }


def render(result: "Result") -> str:
    """Return the JSON document of `check`."""
    return dump(**result_fields(result), unneeded=[entry._asdict() for entry in result.unneeded])
