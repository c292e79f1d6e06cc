"""Finds what a change does to workers, other images, workloads, jobs and their checks."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from labelcheck.changes.sides import Change, Sides
from labelcheck.ci.model import Job, Workflows
from labelcheck.errors import count
from labelcheck.grouping import grouped
from labelcheck.images.index import ImageIndex
from labelcheck.images.model import Image
from labelcheck.unknowns import is_known
from labelcheck.workers.discovery import with_bases
from labelcheck.workers.model import Worker
from labelcheck.workloads.model import Workload, workload_of


def _alternatives(values: Iterable[str]) -> str:
    """Return one phrase for the values that a file's builds have."""
    return " or ".join(sorted(set(values))) or "unknown"


def _queue(worker: Worker) -> str:
    return _alternatives(image.settled_queue or "unknown" for image in worker.images)


def _name(worker: Worker) -> str:
    return "/".join(worker.path.split("/")[-2:]) if worker.kind == "variant" else worker.name


def _names(workers: Sequence[Worker]) -> dict[str, str]:
    """Return what to call each worker, by its path: its name, or its path if the name is shared."""
    users = Counter(map(_name, workers))
    return {each.path: _name(each) if users[_name(each)] == 1 else each.path for each in workers}


def worker_changes(sides: Sides) -> Iterator[Change]:
    now = {worker.path: worker for worker in sides.new.fleet.workers}
    old_names, names = _names(sides.old.fleet.workers), _names(sides.new.fleet.workers)
    for old in sides.old.fleet.workers:
        if new := now.pop(sides.moved(old.path), None):
            yield from _compare_worker(old, new, names[new.path])
        elif not (sides.new.config.excludes(old.path) and sides.new.tree.exists(old.path)):
            yield Change("worker-removed", old.path, old_names[old.path], before=_queue(old))
    for new in now.values():
        yield Change("worker-added", new.path, names[new.path], after=_queue(new))


def _compare_worker(old: Worker, new: Worker, name: str) -> Iterator[Change]:
    path = new.path
    if old.path != path:
        yield Change("worker-renamed", path, name, old.path, path)
    if old.images and new.images and _queue(old) != _queue(new):
        yield Change("queue-changed", path, name, _queue(old), _queue(new))
        # The dispatcher caches only a value that it recognises, under the image's name.
        tags = [{tag for each in w.images for tag in each.image.build.images} for w in (old, new)]
        keeps_name = bool(tags[0] & tags[1]) if all(tags) else old.name == new.name
        if keeps_name and any(image.labelled for image in old.images):
            yield Change("restart-dispatcher", path, name, _queue(old), _queue(new))
    before, after = (_resources(map(workload_of, each.rows)) for each in (old, new))
    if before != after:
        yield Change("resources-changed", path, name, before, after)


def workload_changes(sides: Sides) -> Iterator[Change]:
    before = grouped(sides.old.workloads.items, lambda w: (sides.moved(w.span.path), w.name))
    after = grouped(sides.new.workloads.items, lambda w: (w.span.path, w.name))
    unread = {*map(sides.moved, sides.old.workloads.unread), *sides.new.workloads.unread}
    for path, name in before | after:
        old, new = _resources(before[path, name]), _resources(after[path, name])
        if old != new and path not in unread and not sides.new.config.excludes(path):
            yield Change("resources-changed", path, name, old, new)


def _resources(workloads: Iterable[Workload]) -> str | None:
    return "; ".join(dict.fromkeys(filter(None, map(_request, workloads)))) or None


def _request(workload: Workload) -> str:
    gpus, plan = workload.gpus, workload.memory
    ladder = workload.attempts_mb if plan and any(each is not None for each in plan) else None
    parts = [
        count(gpus, "GPU") if gpus else None,
        "GPUs" if workload.request and gpus is None else None,
        workload.card.text if workload.card else workload.accelerator,
        workload.env_version and f"environment {workload.env_version}",
        ladder and "/".join(f"{each:.0f}" for each in ladder) + " MB",
    ]
    return ", ".join(str(part) for part in parts if part)


def image_changes(sides: Sides) -> Iterator[Change]:
    images = ([each.image for each in side.shipment.images] for side in (sides.old, sides.new))
    before, after = (grouped(each, lambda image: image.build.dockerfile) for each in images)
    names = _names(sides.new.fleet.workers)
    for old_path, old in before.items():
        path = sides.moved(old_path)
        if new := after.get(path):
            was, now = (_alternatives(image.facts.verdict for image in each) for each in (old, new))
            if was != now:
                yield Change("verdict-changed", path, names.get(path, path), was, now)
            if cause := _rebuild_cause(sides, old, new):
                yield Change("rebuild", path, names.get(path, path), after=cause)


def _rebuild_cause(sides: Sides, old: list[Image], new: list[Image]) -> str | None:
    """Return the first changed file that goes into a Dockerfile's images, ignoring comments."""
    before, after = sides.old.images, sides.new.images
    old_path, path = old[0].build.dockerfile, new[0].build.dockerfile
    folders = (posixpath.dirname(old_path) + "/", posixpath.dirname(path) + "/")

    def moved(text: str) -> str:
        return text.replace(*folders) if folders[0] != "/" else text

    if tuple(map(moved, before.instructions(old_path))) != after.instructions(path):
        return path
    recipes = {_recipe(image) for image in old}
    if fresh := next((image for image in new if _recipe(image) not in recipes), None):
        return (fresh.build.origin or fresh.stage.span).path
    old_bases = {sides.moved(base): base for base in with_bases(before.sources, [old_path])}
    bases = with_bases(after.sources, [path])
    for base in sorted((old_bases.keys() | bases) - {path}):
        is_kept = base in old_bases and base in bases
        if not is_kept or _versions(before, old_bases[base]).isdisjoint(_versions(after, base)):
            return base
    copied = {sides.renames.get(each) or moved(each): each for each in _inputs(before, old)}
    now = _inputs(after, new)
    for each in sorted(copied.keys() | now):
        is_kept = each in copied and each in now
        is_same = is_kept and (each == path or sides.files.is_same(copied[each], each))
        if not (is_same or sides.files.is_unseen(each)):
            return each
    return None


def _recipe(image: Image) -> object:
    build = image.build
    return build.target, build.args, build.labels, build.platform, image.base


def _versions(index: ImageIndex, path: str) -> set[object]:
    """Return what identifies each build of a base: its instructions, target and arguments."""
    return {(index.instructions(path), each.target, each.args) for each in index.builds(path)}


def _inputs(index: ImageIndex, images: Iterable[Image]) -> set[str]:
    return {path for image in images for path in index.copied_files(image.build)}


def job_changes(sides: Sides) -> Iterator[Change]:
    """Yield the changes to jobs. A workflow's renamed or merged jobs are compared as one."""
    old, new = sides.old.workflows, sides.new.workflows
    unread = {*map(sides.moved, old.unread), *new.unread}
    before = {(sides.moved(job.path), job.name): job for job in old.jobs if not job.calls}
    after = {(job.path, job.name): job for job in new.jobs if not job.calls}
    groups: dict[tuple[str, str], tuple[list[Job], list[Job]]] = defaultdict(lambda: ([], []))
    for side, jobs in enumerate((before, after)):
        for key, job in jobs.items():
            if key in before and key in after:
                groups[key][side].append(job)
            elif job.gpu:
                groups[key[0], ""][side].append(job)
    for (path, _), (was, now) in groups.items():
        if path not in unread:
            yield from _compare_jobs(path, was, now)
    yield from _checks(old, new, "check-removed", sides)
    yield from _checks(new, old, "check-added", sides)


def _compare_jobs(path: str, old: Sequence[Job], new: Sequence[Job]) -> Iterator[Change]:
    if all(job.gpu is False for job in (*old, *new)):
        return
    subject = ", ".join(job.name for job in new or old)
    if _runners(old) != _runners(new):
        yield Change("runner-changed", path, subject, _runners(old), _runners(new))
    if not (old and new):
        return
    if _allocation(old) != _allocation(new):
        yield Change("allocation-changed", path, subject, _allocation(old), _allocation(new))
    if _gpus(old) and _gpus(new) and _gpus(old) != _gpus(new):
        yield Change("resources-changed", path, subject, _gpus(old), _gpus(new))


def _runners(jobs: Sequence[Job]) -> str | None:
    legs = (leg for job in jobs for leg in job.legs)
    return ", ".join(sorted({"+".join(sorted(leg.runner.labels)) for leg in legs})) or None


def _allocation(jobs: Sequence[Job]) -> str:
    return ", ".join(sorted({job.allocation for job in jobs}))


def _gpus(jobs: Sequence[Job]) -> str | None:
    most = max((leg.gpus_needed or 0 for job in jobs for leg in job.legs), default=0)
    return count(most, "GPU") if most else None


def _checks(ours: Workflows, theirs: Workflows, kind: str, sides: Sides) -> Iterator[Change]:
    """Yield a change for each check that `ours` reports and `theirs` certainly does not."""
    unread = {*theirs.unread, *map(sides.moved, theirs.unread)}
    gating = theirs.gating
    settled = {name for job in gating.jobs for name in job.checks}
    names = {name: job.path for job in ours.gating.jobs for name in job.checks if is_known(name)}
    for name, path in names.items():
        if sides.moved(path) not in unread and name not in settled and not gating.may_report(name):
            was, now = (name, None) if kind == "check-removed" else (None, name)
            yield Change(kind, sides.moved(path), name, was, now)
