"""Code actions: a finding's fix, its inline ignore, and all the safe fixes of a file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from lsprotocol import types as lsp

from labelcheck.errors import LabelcheckError
from labelcheck.findings import Finding
from labelcheck.fix.model import DECIDE, Correction
from labelcheck.fix.plan import plan_fix, plan_fixes
from labelcheck.project import Project
from labelcheck.report.terminal import printable
from labelcheck.rules.coverage import unreadable_file
from labelcheck.server.client import Client
from labelcheck.server.diagnostics import diagnostic
from labelcheck.server.ignoring import with_ignore
from labelcheck.server.places import Places
from labelcheck.source import Source

QUICK_FIX = lsp.CodeActionKind.QuickFix.value
FIX_ALL = f"{lsp.CodeActionKind.SourceFixAll.value}.labelcheck"
_IGNORE = "Ignore"  # begins the titles of the actions that come last
_MOST_FINDINGS = 10  # in one request, since each action is confirmed by a new check


class Actions:
    """The actions of one check. Editors ask at each move of the cursor, so they are kept."""

    def __init__(self, places: Places, client: Client) -> None:
        self._places = places
        self._client = client
        self._known: dict[int, list[lsp.CodeAction]] = {}  # by the finding's index

    def at(self, path: str, lines: range, kinds: Sequence[str] | None) -> list[lsp.CodeAction]:
        """Return the actions for the findings on these lines, of the kinds that were asked for."""
        check, actions = self._places.check, []
        if check.project is None:
            return []
        if not kinds or _is_among(QUICK_FIX, kinds):
            here = [
                index
                for index, each in enumerate(check.shown)
                if check.buffers.get(each.span.path) is check.buffers[path]
                and each.span.line in lines
            ]
            for index in here[:_MOST_FINDINGS]:
                if index not in self._known:
                    self._known[index] = list(self._offers(check.project, check.shown[index]))
                actions += self._known[index]
        if kinds and _is_among(FIX_ALL, kinds):
            with suppress(LabelcheckError):  # Nothing in this file is checked.
                if sources := plan_fixes(check.project, [path]).sources:
                    title = "Make labelcheck's safe fixes"
                    actions.append(lsp.CodeAction(title, FIX_ALL, edit=self._edit(sources)))
        return sorted(_without_repeats(actions), key=lambda each: each.title.startswith(_IGNORE))

    def _offers(self, project: Project, finding: Finding) -> Iterator[lsp.CodeAction]:
        outcome, about = self._places.check.outcome, [diagnostic(finding, self._places)]
        if finding in outcome.findings and (fix := self._fix(project, finding)):
            fix.diagnostics = about
            yield fix
        is_half_typed = finding.rule == unreadable_file.name
        if not is_half_typed and (edited := with_ignore(project, outcome, finding)):
            edit = self._edit({edited.path: edited})
            yield lsp.CodeAction(f"{_IGNORE} {finding.rule} here", QUICK_FIX, about, edit=edit)

    def _fix(self, project: Project, finding: Finding) -> lsp.CodeAction | None:
        findings = self._places.check.outcome.findings
        plan = plan_fix(project, findings, finding)
        doubts = [each.withheld for each in plan.withheld if DECIDE in (each.withheld or "")]
        if doubts and not plan.sources:
            plan = plan_fix(project, findings, finding, unsafe=True)
        if plan.sources:
            title = _title(
                [each for change in plan.changes for each in change.corrections], project
            )
            if doubts:
                title += printable(f" (unsafe: {str(doubts[0]).removesuffix(f'; {DECIDE}')})")
            edit = self._edit(plan.sources)
            return lsp.CodeAction(title, QUICK_FIX, is_preferred=not doubts, edit=edit)
        if plan.withheld and self._client.shows_disabled:
            why = lsp.CodeActionDisabled(printable(plan.withheld[-1].withheld or ""))
            return lsp.CodeAction(_title(plan.withheld[-1:], project), QUICK_FIX, disabled=why)
        return None

    def _edit(self, sources: Mapping[str, Source]) -> lsp.WorkspaceEdit:
        places = self._places
        changes = {places.uri(path): places.edits(new) for path, new in sources.items()}
        if not self._client.takes_versions:
            return lsp.WorkspaceEdit(changes=dict(changes))
        # With a version, the editor refuses edits to a text that has changed meanwhile.
        documents = (buffer.document for buffer in places.check.buffers.values())
        versions = {document.uri: document.version for document in documents}
        return lsp.WorkspaceEdit(
            document_changes=[
                lsp.TextDocumentEdit(
                    lsp.OptionalVersionedTextDocumentIdentifier(uri, versions.get(uri)), edits
                )
                for uri, edits in changes.items()
            ]
        )


def _is_among(kind: str, wanted: Sequence[str]) -> bool:
    return any(not each or f"{kind}.".startswith(f"{each}.") for each in wanted)


def _title(corrections: Sequence[Correction], project: Project) -> str:
    def phrase(correction: Correction) -> str:
        if correction.rule:
            return correction.new
        if correction.span.path == project.manifest_path:
            return f"move its row to {correction.new}"
        return f'set {project.config.label}="{correction.new}"'

    text = printable(" and ".join(dict.fromkeys(map(phrase, corrections))))
    return text[:1].upper() + text[1:]


def _without_repeats(actions: Sequence[lsp.CodeAction]) -> list[lsp.CodeAction]:
    """Keep one of the actions that do the same, as two findings on one label have one fix."""
    kept: list[lsp.CodeAction] = []
    for action in actions:
        if not any((each.title, each.edit) == (action.title, action.edit) for each in kept):
            kept.append(action)
    return kept
