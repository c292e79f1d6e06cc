"""Checks one project again and again, as its buffers and its files change."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from labelcheck import checker, limits
from labelcheck.engine.store import UnitStore
from labelcheck.errors import LabelcheckError
from labelcheck.files.tree import NEVER_ENTERED, Tree, join
from labelcheck.findings import BlindSpot, Finding
from labelcheck.formats.baseline import BaselineEntry, parse_baseline
from labelcheck.project import Project
from labelcheck.report.result import result_of
from labelcheck.rules.coverage import unreadable_file, unverified
from labelcheck.server.buffers import Buffer, BufferTree
from labelcheck.server.watching import WatchedDisk
from labelcheck.source import Source

_RULES_ABOUT_GAPS = (unreadable_file.name, unverified.name)
_SPARE_UNITS = 100  # A half-typed name makes units that are never used again.


class Settings(NamedTuple):
    """The server's options. A relative file is sought in each project's root."""

    root: Path | None = None
    config: Path | None = None
    manifest: Path | None = None
    baseline: Path | None = None


class Check:
    """The outcome of one check of a project."""

    def __init__(self, tree: Tree, buffers: Mapping[str, Buffer]) -> None:
        self.tree = tree
        self.buffers = buffers  # by the project's paths
        self.project: Project | None = None  # None if it could not be opened
        self.outcome = checker.CheckOutcome([], [], [])  # with the findings in the baseline
        self.shown: list[Finding] = []  # findings and hints
        self.blind_spots: list[BlindSpot] = []
        self.summary = ""
        self.deleted: list[str] = []  # the files that the check before this one used
        self.failure: Exception | None = None  # why nothing was checked

    @property
    def settings_and_buffers(self) -> set[str]:
        """The paths of the configuration, the manifest and the open files."""
        paths = set(self.buffers)
        if self.project and not self.failure:
            files = (self.project.config.source, self.project.manifest)
            paths.update(each.path for each in files if each)
        return paths

    def source(self, path: str) -> Source:
        """Return a file's text as the editor has it, or no text if it cannot be read."""
        if path in self.buffers:
            return self.buffers[path].source(path)
        with suppress(LabelcheckError):
            if source := self.project.source(path) if self.project else self.tree.try_read(path):
                return source
        return Source(path, "")


class LiveProject:
    """One root, with all that is kept from one check of it to the next."""

    def __init__(self, root: Path, settings: Settings) -> None:
        self.root = root
        self._config, self._manifest, self._baseline = (
            file and root / file for file in (settings.config, settings.manifest, settings.baseline)
        )
        self._disk = WatchedDisk(root)
        self._store = UnitStore()
        self._most_units = 0  # that one check has used
        self._named_files: list[str] = []
        self._earlier_files: set[str] = set()  # that were in use before the disk changed
        self._texts: dict[Buffer, str] | None = None  # of the latest check; None if another is due
        self.check = Check(self._disk.tree, {})

    def look_at_disk(self) -> bool:
        """Return whether the files on disk have to be read again."""
        old = self._disk
        if not old.is_outdated():
            return False
        self._earlier_files |= old.existing_files(self.check.buffers)
        self._disk, self._texts = WatchedDisk(self.root), None
        self._disk.tree.named.update(old.tree.named)
        return True

    def update(self, buffers: Iterable[Buffer]) -> bool:
        """Check the project, unless nothing has changed. Return whether it was checked."""
        name_of = self._disk.tree.name_of
        named = {name_of(buffer.entry): buffer for buffer in buffers}
        if self._texts_among(named) == self._texts:
            return False
        self.check = Check(self._disk.tree, named)
        try:
            self._run(self._open(named))
        except Exception as error:  # This is the server's error boundary.
            self.check.failure = error.with_traceback(None)
        self.check.deleted = sorted(filterfalse(self._disk.tree.real_kind, self._earlier_files))
        self._texts, self._earlier_files = self._texts_among(named), set()
        self._disk.take_stamps()
        self._trim_store()
        return True

    def _trim_store(self) -> None:
        """Keep the units of about two checks, so that undoing an edit of the settings is fast."""
        if self.check.project:
            self._most_units = max(self._most_units, len(self.check.project.units.finished()))
        # If a file changed during the check, a result may be stored under the wrong contents.
        self._store.trim(2 * self._most_units + _SPARE_UNITS if self._disk.tree.is_steady else 0)

    def _texts_among(self, buffers: Mapping[str, Buffer]) -> dict[Buffer, str]:
        """Return the texts that may bear on this project."""
        named = self._disk.tree.named
        own = (each for path, each in buffers.items() if join("", path) or path in named)
        return {each: each.document.source for each in own}

    def _open(self, buffers: Mapping[str, Buffer]) -> Project:
        if not os.path.isdir(self.root):
            raise LabelcheckError(f"the root {self.root} is not a folder")
        project = self._overlaid(buffers)
        # The files that the configuration names are read even if git ignores them.
        if project.config.named_files != self._named_files:
            self._named_files = project.config.named_files
            self._disk = WatchedDisk(self.root)
            self._overlaid(buffers)  # Opening a project admits those files.
            project = self._overlaid(buffers)
        checker.validate_rule_names(project.config)
        return project

    def _overlaid(self, buffers: Mapping[str, Buffer]) -> Project:
        disk = self._disk.tree
        for file in filter(None, (self._config, self._manifest, self._baseline)):
            disk.admit(disk.name_of(file))
        visible = {path: each for path, each in buffers.items() if self._would_read(path)}
        by_target = {disk.name_of(each.target): each for each in visible.values()}
        links = {link: by_target[to] for link, to in self._disk.links.items() if to in by_target}
        visible = by_target | links | visible
        tree = BufferTree(disk, {path: each.source(path) for path, each in visible.items()})
        self.check = Check(tree, visible)
        self.check.project = Project.of_tree(tree, self._config, self._manifest, self._store)
        return self.check.project

    def _would_read(self, path: str) -> bool:
        """Return whether `check` could read this file, once it was saved."""
        disk = self._disk.tree
        if path in disk.named:
            return True
        is_inside = join("", path) and NEVER_ENTERED.isdisjoint(path.split("/"))
        return bool(is_inside) and not disk.why_hidden(path) and disk.real_kind(path) != "folder"

    def _run(self, project: Project) -> None:
        check = self.check
        try:
            check.outcome = checker.run_rules(project)
        except checker.NothingToCheck as error:
            # An editor starts the server in any project, and half-typed text may hide a subject.
            check.summary, spots = str(error), project.blind_spots()
            if project.config.workers or project.manifest:
                check.failure = error
        else:
            result = result_of(project, (), self._accepted(project.tree), check.outcome, True)
            check.shown, check.summary, spots = result.shown, result.sentence(), result.blind_spots
        # An open file counts as a PATH of `check`, so it must parse.
        check.shown += checker.unread_path_findings(project, list(check.buffers))
        reported = {finding.span for finding in check.shown if finding.rule in _RULES_ABOUT_GAPS}
        check.blind_spots = [spot for spot in spots if spot.span not in reported]

    def _accepted(self, tree: Tree) -> Counter[BaselineEntry] | None:
        if self._baseline is None:
            return None
        path = tree.name_of(self._baseline)
        return parse_baseline(tree.read(path, limits.TABLE_BYTES, named=True))
