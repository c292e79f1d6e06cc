"""The two sides of a comparison, and what a change is."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from labelcheck.changes.files import FileChanges
from labelcheck.findings import Finding
from labelcheck.project import Project


class Change(NamedTuple):
    kind: str  # one of those in data/changes.toml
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
