"""Turns findings, hints, blind spots and failures into diagnostics."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from lsprotocol import types as lsp

from labelcheck.errors import InputError
from labelcheck.findings import Finding
from labelcheck.report.formats.github import details
from labelcheck.report.terminal import printable
from labelcheck.rules.coverage import unreadable_file
from labelcheck.server.places import Places

NAME = "labelcheck"
_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "warning": lsp.DiagnosticSeverity.Warning,
    "hint": lsp.DiagnosticSeverity.Hint,
}


def diagnostics_of(places: Places) -> Iterator[tuple[str, lsp.Diagnostic]]:
    """Yield each diagnostic of a check, with the path of its file."""
    check = places.check
    if isinstance(fault := check.failure, InputError):
        effect = "nothing in the project is checked"
        finding = Finding(unreadable_file.name, "error", fault.span, fault.cause, (), effect)
        yield fault.span.path, diagnostic(finding, places)
    for finding in check.shown:
        yield finding.span.path, diagnostic(finding, places)
    for span, message, _ in check.blind_spots:
        if check.tree.is_file(span.path):
            level = lsp.DiagnosticSeverity.Information
            place, text = places.range(span), printable(message)
            yield span.path, lsp.Diagnostic(place, text, level, code="blind-spot", source=NAME)


def diagnostic(finding: Finding, places: Places) -> lsp.Diagnostic:
    related = [
        lsp.DiagnosticRelatedInformation(places.location(span), printable(message))
        for span, message in finding.related
    ]
    return lsp.Diagnostic(
        range=places.range(finding.span),
        message="\n".join(details(finding._replace(related=()))),
        severity=_SEVERITIES[finding.level],
        code=finding.rule,
        code_description=lsp.CodeDescription(f"{_reference()}#{finding.rule}"),
        source=NAME,
        related_information=related,
    )


@cache
def _reference() -> str:
    """Return the URI of the rules' reference. It is installed, so it suits this very version."""
    package = Path(__file__).resolve().parent.parent
    # A wheel holds the page inside the package; a checkout holds it beside the package.
    folder = package if (package / "docs").is_dir() else package.parent
    return (folder / "docs/rules.md").as_uri()
