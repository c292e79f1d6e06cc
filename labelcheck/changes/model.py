"""The two sides of a comparison, and the changes between them."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from labelcheck.changes.files import FileChanges
from labelcheck.files import globs
from labelcheck.findings import Finding
from labelcheck.project import Project

# The most important first.
ChangeKind = Literal[
    "gate-loosened",
    "queue-changed",
    "verdict-changed",
    "restart-dispatcher",
    "check-removed",
    "worker-removed",
    "worker-added",
    "worker-renamed",
    "allocation-changed",
    "runner-changed",
    "resources-changed",
    "rebuild",
    "check-added",
]


class Change(NamedTuple):
    kind: ChangeKind
    path: str
    subject: str  # a worker, image, job, check or workload; or what loosens the gate
    before: str | None = None
    after: str | None = None
    hidden: Sequence[Finding] = ()  # the findings that a loosened gate hides


class Sides(NamedTuple):
    old: Project
    new: Project
    files: FileChanges
    renames: Mapping[str, str]  # from the old path to the new

    def moved(self, old_path: str) -> str:
        return self.renames.get(old_path, old_path)

    def is_excluded(self, path: str) -> bool:
        return globs.matches_any(path, self.new.config.exclude)
