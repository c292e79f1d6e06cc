"""Finds what a change does to the queues and the resources of workers and workloads."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from labelcheck.changes.sides import Change, Sides
from labelcheck.errors import count
from labelcheck.grouping import grouped
from labelcheck.workers.model import Worker
from labelcheck.workloads.model import Workload, workload_of


def alternatives(values: Iterable[str]) -> str:
    """Return one phrase for the values that a file's builds have."""
    return " or ".join(sorted(set(values))) or "unknown"


def _queue(worker: Worker) -> str:
    return alternatives(image.settled_queue or "unknown" for image in worker.images)


def _name(worker: Worker) -> str:
    return "/".join(worker.path.split("/")[-2:]) if worker.kind == "variant" else worker.name


def worker_names(workers: Sequence[Worker]) -> dict[str, str]:
    """Return what to call each worker, by its path: its name, or its path if the name is shared."""
    users = Counter(map(_name, workers))
    return {each.path: _name(each) if users[_name(each)] == 1 else each.path for each in workers}


def worker_changes(sides: Sides) -> Iterator[Change]:
    now = {worker.path: worker for worker in sides.new.fleet.workers}
    old_names, names = worker_names(sides.old.fleet.workers), worker_names(sides.new.fleet.workers)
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
