"""Decides which Dockerfiles are workers."""

from collections.abc import Callable, Collection, Mapping, Sequence

from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files import globs
from labelcheck.findings import Note
from labelcheck.formats.build import Build
from labelcheck.images.index import ImageIndex
from labelcheck.images.model import Image
from labelcheck.knowledge import file_names
from labelcheck.knowledge.bases import classify
from labelcheck.knowledge.routing import GRANT_LABEL, GRANT_VALUE
from labelcheck.reasons import Reason, Why
from labelcheck.workers.listing import RowMatcher, worker_name
from labelcheck.workers.manifest.rows import Row
from labelcheck.workers.model import Fleet, Worker, WorkerImage, WorkerKind


def discover(
    index: ImageIndex,
    rows: Sequence[Row] = (),
    why_unseen: Callable[[Row], Reason | None] = lambda row: None,
) -> Fleet:
    """Return the workers. `why_unseen` says where a row's worker lies, if it is out of sight."""
    config = index.config
    shipped = [path for path in index.paths if not _why_not_shipped(path, config)]
    left_out = _left_out(index, bases={})
    # Finding the bases needs every build to be analysed, so skip it if there are no workers.
    if rows or len(left_out) < len(index.paths):
        left_out = _left_out(index, bases_of(index, shipped))
    matcher = RowMatcher(index, candidates=set(index.paths) - left_out.keys())
    for row in rows:
        matcher.add(row)
    listed = {path for path in matcher.rows if not config.excludes(path)}
    paths = matcher.candidates | listed
    files = with_bases(index.bases, paths)
    checked = sorted(files & {*shipped, *paths})
    faults = [InputError(*e) for p in checked for e in _results(index, p) if isinstance(e, Note)]
    unmatched = [(row, note, why_unseen(row)) for row, note in matcher.unmatched]
    return Fleet(
        workers=_with_missing_grants([_worker(index, path, matcher) for path in sorted(paths)]),
        left_out={path: why for path, why in left_out.items() if path not in paths},
        dockerfiles=sorted(files),
        faults=[*faults, *index.faults] if paths else [],
        stale_rows=[(row, note) for row, note, why in unmatched if not why],
        faulty_rows=matcher.faulty,
        unseen_rows=[(row, why) for row, _, why in unmatched if why],
    )


def _with_missing_grants(workers: list[Worker]) -> list[Worker]:
    """Return the workers. If any is granted a GPU by label, those that are not are marked."""
    grants = (image.grant for worker in workers for image in worker.images if image.is_settled)
    example = next(filter(None, grants), None)
    if example is None:
        return workers

    def marked(image: WorkerImage) -> WorkerImage:
        own = image.image.labels.get(GRANT_LABEL)
        value = own.value if own else dict(classify(image.image.base, {}).labels).get(GRANT_LABEL)
        return image if value == GRANT_VALUE else image._replace(missing_grant=example.span)

    return [worker._replace(images=list(map(marked, worker.images))) for worker in workers]


def _left_out(index: ImageIndex, bases: Mapping[str, str]) -> dict[str, Reason]:
    """Return why each Dockerfile is not a worker, unless a manifest row makes it one."""
    config, reasons = index.config, {}
    for path in index.paths:
        reason = _why_not_shipped(path, config)
        if not reason and path in bases:
            reason = Reason(Why.BASE_IMAGE, bases[path])
        if not reason and not lies_among_workers(path, config):
            why = Why.OUTSIDE_WORKERS_FOLDER if config.workers is None else Why.OUTSIDE_WORKERS_KEY
            reason = Reason(why)
        if reason and (reason.why is Why.EXCLUDED or not _sets_label(index, path)):
            reasons[path] = reason
    return reasons


def _why_not_shipped(path: str, config: Config) -> Reason | None:
    if config.excludes(path):
        return Reason(Why.EXCLUDED)
    return Reason(Why.TEST_IMAGE) if file_names.is_test_image(path) else None


def _sets_label(index: ImageIndex, path: str) -> bool:
    by_build = any(index.config.label in dict(build.labels) for build in index.builds(path))
    return by_build or index.dockerfile(path).sets_label


def _results(index: ImageIndex, path: str) -> list[Image | Note]:
    return [index.result(build).image for build in index.builds(path)]


def _worker(index: ImageIndex, path: str, matcher: RowMatcher) -> Worker:
    kind: WorkerKind = "variant" if index.is_variant(path) else "worker"
    if globs.matches_any(path, index.config.templates):
        kind = "template"
    built = (each for each in _results(index, path) if isinstance(each, Image))
    images = [_worker_image(index, each, matcher.row_of.get(each.build)) for each in built]
    return Worker(path, worker_name(path, index), kind, images, matcher.rows.get(path, []))


def describe(
    index: ImageIndex, builds: Sequence[Build], workers: Sequence[Worker]
) -> list[WorkerImage]:
    """Return builds of one Dockerfile, worker or not, with their rows. Raises InputError."""
    images = [index.image(build) for build in builds]
    known = [each for w in workers if w.path == builds[0].dockerfile for each in w.images]
    by_build = {each.image.build: each.row for each in known}
    # A build from the command line is not one of the project's, so use the file's row.
    fallback = known[0].row if known else None
    return [_worker_image(index, each, by_build.get(each.build, fallback)) for each in images]


def _worker_image(index: ImageIndex, image: Image, row: Row | None) -> WorkerImage:
    joined = WorkerImage(image, index.config.label, row, index.config.vocabulary)
    if joined.verdict == "cpu" and "cpu" not in (joined.labelled, joined.listed):
        return joined._replace(gpu_sign=index.gpu_sign(image.build))
    return joined


def lies_among_workers(path: str, config: Config) -> bool:
    if config.workers is None:
        return "workers" in path.split("/")[:-1]
    return globs.matches_any(path, config.workers)


def bases_of(index: ImageIndex, users: Sequence[str]) -> dict[str, str]:
    """Return the Dockerfiles that `users` build on, each with its first user."""
    index.prepare("build", [build for user in users for build in index.builds(user)])
    return {
        base: user
        for user in reversed(users)
        for base in index.bases(user)
        if not _is_for_development(user, base)
    }


def with_bases(bases: Callable[[str], set[str]], paths: Collection[str]) -> set[str]:
    """Return these Dockerfiles, and all that they build on, however indirectly."""
    pending, reached = list(paths), set(paths)
    while pending:
        found = bases(pending.pop()) - reached
        reached |= found
        pending += found
    return reached


def _is_for_development(user: str, base: str) -> bool:
    """Return whether `user` is a dev container, or a variant of `base` such as `Dockerfile.dev`."""
    is_beside = file_names.folder_of(base) == file_names.folder_of(user)
    return (is_beside and file_names.affix(base) == "") or ".devcontainer" in user.split("/")
