"""Decides which Dockerfiles are workers."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files import globs
from labelcheck.findings import Note
from labelcheck.knowledge import file_names
from labelcheck.reasons import Reason
from labelcheck.workers.listing import Entry, Listing, worker_name
from labelcheck.workers.model import Fleet, Kind, Worker, WorkerImage

if TYPE_CHECKING:
    from labelcheck.formats.build import Build
    from labelcheck.images.index import ImageIndex
    from labelcheck.images.model import Image
    from labelcheck.workers.manifest.rows import Row


def discover(
    index: "ImageIndex",
    rows: Sequence["Row"] = (),
    why_unseen: Callable[["Row"], Reason | None] = lambda row: None,
) -> Fleet:
    """Return the workers. `why_unseen` says where a row's worker lies, if it is out of sight."""
    return _Discovery(index).fleet(rows, why_unseen)


def describe(
    index: "ImageIndex", builds: Sequence["Build"], workers: Sequence[Worker]
) -> list[WorkerImage]:
    """Return builds of one Dockerfile, worker or not, with their rows. Raises InputError."""
    images = [index.image(build) for build in builds]
    known = [each for w in workers if w.path == builds[0].dockerfile for each in w.images]
    by_build = {each.image.build: each.row for each in known}
    # A build from the command line is not one of the project's, so the file's row stands in.
    fallback = known[0].row if known else None
    return [_worker_image(index, each, by_build.get(each.build, fallback)) for each in images]


def _worker_image(index: "ImageIndex", image: "Image", row: "Row | None") -> WorkerImage:
    joined = WorkerImage(image, index.config.label, row, index.config.vocabulary)
    if joined.verdict == "cpu" and "cpu" not in (joined.labelled, joined.listed):
        return joined._replace(gpu_sign=index.gpu_sign(image.build))
    return joined


def lies_among_workers(path: str, config: Config) -> bool:
    if config.workers is None:
        return "workers" in path.split("/")[:-1]
    return globs.matches_any(path, config.workers)


def bases_of(index: "ImageIndex", users: Sequence[str]) -> dict[str, str]:
    """Return the Dockerfiles that `users` build on, each with its first user."""
    return {
        base: user
        for user in reversed(users)
        for base in index.bases(user)
        if not _is_for_development(user, base)
    }


def with_bases(bases: Callable[[str], set[str]], paths: Sequence[str]) -> set[str]:
    """Return these Dockerfiles, and all that they build on, however indirectly."""
    pending, reached = list(paths), set(paths)
    while pending:
        found = bases(pending.pop()) - reached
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

    def fleet(self, rows: Sequence["Row"], why_unseen: Callable[["Row"], Reason | None]) -> Fleet:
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
        users = [path for path in in_scope if not file_names.is_test_image(path)]
        bases = bases_of(index, users)
        reasons = {path: self._why_not(path, bases) for path in index.paths}
        candidates = {path for path, reason in reasons.items() if not reason}
        listing = Listing(rows, index, candidates, why_unseen)
        paths = sorted(
            candidates | {path for path in listing.entries if not self._is_excluded(path)}
        )
        workers = [self._worker(path, listing.entries.get(path, [])) for path in paths]
        for path in paths:
            reasons.pop(path, None)
        checked = {*users, *paths}
        files = sorted(with_bases(index.bases, paths))
        results = (each for path in files if path in checked for each in self._results(path))
        faults = [InputError(*each) for each in results if isinstance(each, Note)]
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

    def _results(self, path: str) -> list["Image | Note"]:
        return [self.index.result(build).image for build in self.index.builds(path)]

    def _why_not(self, path: str, bases: dict[str, str]) -> str:
        """Why a Dockerfile is not a worker, the manifest aside; empty if it is one."""
        reason = self._why_not_by_place(path, bases)
        return "" if reason and not self._is_excluded(path) and self._sets_label(path) else reason

    def _may_be_worker(self, path: str) -> bool:
        """A quick look, so that a project with no workers has none of its builds worked out."""
        return not self._why_not_by_place(path, {}) or self._sets_label(path)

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
        by_build = any(key in dict(build.labels) for build in self.index.builds(path))
        return by_build or self.index.dockerfile(path).sets_label

    def _worker(self, path: str, entries: list[Entry]) -> Worker:
        kind: Kind = "variant" if self.index.is_variant(path) else "worker"
        if globs.matches_any(path, self.config.templates):
            kind = "template"
        rows = {build: entry.row for entry in entries for build in entry.builds}
        images = [
            _worker_image(self.index, image, rows.get(image.build))
            for image in self._results(path)
            if not isinstance(image, Note)
        ]
        listed = [entry.row for entry in entries]
        return Worker(path, worker_name(path, self.index), kind, images, listed)
