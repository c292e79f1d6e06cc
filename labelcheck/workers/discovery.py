"""Decides which Dockerfiles are workers."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files import globs
from labelcheck.knowledge import file_names
from labelcheck.workers.listing import Entry, Listing, worker_name
from labelcheck.workers.model import Fleet, Kind, Worker, WorkerImage

if TYPE_CHECKING:
    from labelcheck.formats.build import Build
    from labelcheck.images.index import Image, ImageIndex
    from labelcheck.workers.manifest.rows import Row


def discover(index: "ImageIndex", rows: Sequence["Row"]) -> Fleet:
    return _Discovery(index).fleet(rows)


def describe(
    index: "ImageIndex", builds: Sequence["Build"], rows: Sequence["Row"]
) -> list[WorkerImage]:
    """Builds of one Dockerfile, worker or not, with their rows. Raises InputError."""
    images = [index.image(build) for build in builds]
    workers = discover(index, rows).workers if rows else []
    known = [each for w in workers if w.path == builds[0].dockerfile for each in w.images]
    by_build = {each.image.build: each.row for each in known}
    # A build from the command line is not one of the project's, so the file's row stands in.
    fallback = known[0].row if known else None
    return [_worker_image(index, each, by_build.get(each.build, fallback)) for each in images]


def _worker_image(index: "ImageIndex", image: "Image", row: "Row | None") -> WorkerImage:
    return WorkerImage(image, index.config.label, row, index.config.vocabulary)


def lies_among_workers(path: str, config: Config) -> bool:
    if config.workers is None:
        return "workers" in path.split("/")[:-1]
    return globs.matches_any(path, config.workers)


def bases_of(index: "ImageIndex", users: Sequence[str]) -> dict[str, str]:
    """The Dockerfiles that others build on, each with its first user. Evaluate the users first."""
    return {
        base: user
        for user in reversed(users)
        for base in index.bases_used.get(user, ())
        if not _is_for_development(user, base)
    }


def with_bases(index: "ImageIndex", paths: Sequence[str]) -> set[str]:
    """These Dockerfiles, and all that they build on, however indirectly."""
    pending, reached = list(paths), set(paths)
    while pending:
        found = index.bases_used.get(pending.pop(), set()) - reached
        reached |= found
        pending += found
    return reached


def _is_for_development(user: str, base: str) -> bool:
    """A dev container, or a worker's own `Dockerfile.dev`, does not make the worker a base."""
    is_own = (
        file_names.folder_of(base) == file_names.folder_of(user) and file_names.affix(base) == ""
    )
    return is_own or ".devcontainer" in user.split("/")


class _Discovery:
    def __init__(self, index: "ImageIndex") -> None:
        self.index = index
        self.config = index.config
        self.images: dict[str, list[Image]] = {}
        self.faults: dict[str, list[InputError]] = {}

    def fleet(self, rows: Sequence["Row"]) -> Fleet:
        index = self.index
        in_scope = [path for path in index.paths if not self._is_excluded(path)]
        if not rows and not any(map(self._may_be_worker, in_scope)):
            reasons = {path: self._why_not_by_place(path, {}) for path in index.paths}
            return Fleet(
                workers=[],
                left_out=reasons,
                dockerfiles=[],
                faults=[],
                stale_rows=[],
                faulty_rows=[],
            )
        # Evaluating the others is what shows which files serve as bases.
        users = [path for path in in_scope if not file_names.is_test_image(path)]
        for path in users:
            self._evaluate(path)
        bases = bases_of(index, users)
        reasons = {path: self._why_not(path, bases) for path in index.paths}
        candidates = {path for path, reason in reasons.items() if not reason}
        listing = Listing(rows, index, candidates)
        paths = sorted(
            candidates | {path for path in listing.entries if not self._is_excluded(path)}
        )
        workers = [self._worker(path, listing.entries.get(path, [])) for path in paths]
        for path in paths:
            reasons.pop(path, None)
        files = sorted(with_bases(index, paths))
        faults = [fault for path in files for fault in self.faults.get(path, ())]
        faults += index.faults if workers else []
        return Fleet(
            workers=workers,
            left_out=reasons,
            dockerfiles=files,
            faults=faults,
            stale_rows=listing.stale,
            faulty_rows=listing.faulty,
            unseen_rows=listing.unseen,
        )

    def _is_excluded(self, path: str) -> bool:
        return globs.matches_any(path, self.config.exclude)

    def _evaluate(self, path: str) -> list["Image"]:
        if path not in self.images:
            self.images[path] = []
            for build in self.index.builds(path):
                try:
                    self.images[path].append(self.index.image(build))
                except InputError as error:
                    self.faults.setdefault(path, []).append(error)
        return self.images[path]

    def _why_not(self, path: str, bases: dict[str, str]) -> str:
        """Why a Dockerfile is not a worker, the manifest aside; empty if it is one."""
        reason = self._why_not_by_place(path, bases)
        return "" if reason and not self._is_excluded(path) and self._sets_label(path) else reason

    def _may_be_worker(self, path: str) -> bool:
        """A quick look, so that a project with no workers has none of its builds worked out."""
        source = self.index.tree.try_read(path)
        mentions_label = source is not None and self.config.label in source.text
        return mentions_label or not self._why_not_by_place(path, {}) or self.index.builds_may_label

    def _why_not_by_place(self, path: str, bases: dict[str, str]) -> str:
        if self._is_excluded(path):
            return "matches `exclude`"
        if file_names.is_test_image(path):
            return "a test image"
        if path in bases:
            return f"a base image, of {bases[path]}"
        if lies_among_workers(path, self.config):
            return ""
        by_folder = self.config.workers is None
        return "not under a workers/ folder" if by_folder else "does not match `workers`"

    def _sets_label(self, path: str) -> bool:
        key = self.config.label
        if any(key in dict(build.labels) for build in self.index.builds(path)):
            return True
        source = self.index.tree.try_read(path)
        if source is None or key not in source.text:
            return False
        try:
            return any(name == key for name, _ in self.index.dockerfile(path).label_keys())
        except InputError:
            return any(key in line for line in source.lines() if not re.match(r"\s*#", line))

    def _worker(self, path: str, entries: list[Entry]) -> Worker:
        kind: Kind = "variant" if self.index.is_variant(path) else "worker"
        if globs.matches_any(path, self.config.templates):
            kind = "template"
        rows = {build: entry.row for entry in entries for build in entry.builds}
        images = [
            _worker_image(self.index, image, rows.get(image.build))
            for image in self._evaluate(path)
        ]
        listed = [entry.row for entry in entries]
        return Worker(path, worker_name(path, self.index), kind, images, listed)
