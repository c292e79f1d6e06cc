"""Keeps the editor's diagnostics up to date with its buffers and with the disk."""

import os
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer

from labelcheck.errors import InputError, LabelcheckError, listed
from labelcheck.knowledge.file_names import affix
from labelcheck.report.terminal import printable
from labelcheck.server.actions import Actions
from labelcheck.server.buffers import Buffer
from labelcheck.server.checking import Check, LiveProject, Settings
from labelcheck.server.client import Client
from labelcheck.server.diagnostics import diagnostics_of
from labelcheck.server.memory import Housekeeper
from labelcheck.server.places import Places
from labelcheck.server.workspace import Workspace

_LOOK_SECONDS = 1.0  # between two looks at the disk, while the editor is silent
_LOOK_SHARE = 0.01  # of the time, which is the most that those looks may take
_NAMED_FILES = 5  # in one message


class View(NamedTuple):
    """A project's latest check, in the editor's terms."""

    places: Places
    actions: Actions
    diagnostics: dict[str, list[lsp.Diagnostic]]  # by the project's paths


class Session:
    def __init__(self, server: LanguageServer, settings: Settings) -> None:
        self._server = server
        self._workspace = Workspace(settings)
        self._housekeeper = Housekeeper()
        self._views: dict[Path, View] = {}  # by root
        self._published: dict[str, list[lsp.Diagnostic]] = {}  # by URI; none is empty
        self._touched: dict[str, None] = {}  # the URIs that are owed an answer, in order
        self._opened: set[str] = set()
        self._is_arranged = False
        self._look_seconds = 0.0
        self.folders: list[str] = []  # their URIs

    def rearrange(self) -> None:
        """Note that a folder or a document has come or gone."""
        self._is_arranged = False

    def touch(self, uri: str, is_new: bool = False) -> None:
        """Note that a document's diagnostics are to be sent, even if they stay the same."""
        self._touched[uri] = None
        if is_new:
            self._opened.add(uri)

    def view_of(self, uri: str) -> tuple[View, str] | None:
        """Return the up-to-date view of an open document's project, and its path there."""
        self.refresh()
        if (buffer := self._workspace.buffers.get(uri)) and buffer.root:
            view = self._views[buffer.root]
            path = view.places.check.tree.name_of(buffer.entry)
            return (view, path) if path in view.places.check.buffers else None
        return None

    def refresh(self) -> float:
        """Check and publish what has changed. Return the seconds until the disk is due a look."""
        workspace = self._workspace
        self._look_at_disk()
        is_rearranged = not self._is_arranged
        if is_rearranged:
            self._is_arranged = True
            workspace.arrange(self.folders, self._server.workspace.text_documents.values())
            self._views = {r: view for r, view in self._views.items() if r in workspace.projects}
        is_checked = False
        for root, project in workspace.projects.items():
            previous = project.check
            if project.update(workspace.buffers.values()):
                self._tell_outcome(project, previous)
                is_checked = True
            elif not (is_rearranged or self._is_touched(project.check)):
                continue
            self._views[root] = self._view(project.check)
        if is_checked or is_rearranged or self._touched:
            self._publish()
            self._tell_unchecked()
        if is_checked:
            self._housekeeper.tidy()
        return max(_LOOK_SECONDS, self._look_seconds / _LOOK_SHARE)

    def tell(self, message: str, level: lsp.MessageType = lsp.MessageType.Log) -> None:
        """Write to the editor's log. A warning or an error is also shown."""
        message = printable(message)
        self._server.window_log_message(lsp.LogMessageParams(level, message))
        if level in (lsp.MessageType.Error, lsp.MessageType.Warning):
            self._server.window_show_message(lsp.ShowMessageParams(level, f"labelcheck: {message}"))

    def tell_failure(self, error: BaseException) -> None:
        is_expected = isinstance(error, LabelcheckError)
        self.tell(
            str(error) if is_expected else f"internal error: {error!r}", lsp.MessageType.Error
        )

    def _look_at_disk(self) -> None:
        started = time.process_time()
        for project in self._workspace.projects.values():
            if project.look_at_disk():
                self.rearrange()  # A new configuration may make a new root.
        self._look_seconds = time.process_time() - started

    def _is_touched(self, check: Check) -> bool:
        return any(each.document.uri in self._touched for each in check.buffers.values())

    def _view(self, check: Check) -> View:
        places = Places(check, self._workspace.spellings, self._server.workspace.position_codec)
        by_path: dict[str, list[lsp.Diagnostic]] = defaultdict(list)
        for path, diagnostic in diagnostics_of(places):
            by_path[path].append(diagnostic)
        return View(places, Actions(places, Client.of(self._server.client_capabilities)), by_path)

    def _publish(self) -> None:
        """Send each list of diagnostics that has changed, beginning with the edited documents'."""
        wanted: dict[str, list[lsp.Diagnostic]] = {}
        for root, view in self._views.items():
            for path, diagnostics in view.diagnostics.items():
                if self._speaks_for(root, view.places.check, path):
                    earlier = wanted.setdefault(view.places.uri(path), [])
                    earlier += [each for each in diagnostics if each not in earlier]  # as by a link
        for uri in dict.fromkeys((*self._touched, *self._published, *wanted)):
            if uri in self._touched or wanted.get(uri) != self._published.get(uri):
                buffer = self._workspace.buffers.get(uri)
                version = buffer.document.version if buffer else None
                message = lsp.PublishDiagnosticsParams(uri, wanted.get(uri, []), version)
                self._server.text_document_publish_diagnostics(message)
        self._published = wanted
        self._touched.clear()

    def _speaks_for(self, root: Path, check: Check, path: str) -> bool:
        """Return whether a file's diagnostics come from this project, not from one inside it."""
        if len(self._views) == 1 or path.startswith("../"):
            return True
        return self._workspace.owner(Path(os.path.abspath(check.tree.file(path)))) == root

    def _tell_outcome(self, project: LiveProject, previous: Check) -> None:
        check, failure = project.check, project.check.failure
        if deleted := check.deleted:
            more = len(deleted[_NAMED_FILES:])
            names = listed(deleted[:_NAMED_FILES] + ([f"{more:,} more"] if more else []))
            is_felt = not previous.settings_and_buffers.isdisjoint(deleted)
            level = lsp.MessageType.Warning if is_felt else lsp.MessageType.Info
            self.tell(f"{names} {'were' if deleted[1:] else 'was'} deleted", level)
        if failure:
            # A fault that is being typed changes at each key, and its diagnostic is in sight.
            is_in_sight = isinstance(failure, InputError) and failure.span.path in check.buffers
            if not previous.failure or (
                repr(failure) != repr(previous.failure) and not is_in_sight
            ):
                self.tell_failure(failure)
                self._opened.clear()
        elif check.summary != previous.summary:
            self.tell(f"{project.root}: {check.summary}")
            for spot in check.blind_spots:
                if not check.tree.is_file(spot.span.path):  # so it has no diagnostic
                    self.tell(f"blind spot: {spot}")

    def _tell_unchecked(self) -> None:
        """Say why a document that has just been opened is not checked."""
        for buffer in filter(None, map(self._workspace.buffers.get, self._opened)):
            check = self._workspace.projects[buffer.root].check if buffer.root else None
            if check and check.failure:
                self.tell_failure(check.failure)
            elif affix(buffer.file.name) is not None and (why := _why_unchecked(buffer, check)):
                self.tell(f"{buffer.file} is not checked: it is {why}", lsp.MessageType.Warning)
        self._opened.clear()


def _why_unchecked(buffer: Buffer, check: Check | None) -> str | None:
    if check is None:
        return "in no project"
    path = check.tree.name_of(buffer.entry)
    if path in check.buffers:
        return None
    if path.startswith("../"):
        return "outside the root"
    return check.tree.why_hidden(path) or "among installed dependencies"
