"""Finds what a change does to jobs and their checks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from labelcheck.changes.sides import Change, Sides
from labelcheck.ci.model import Job, Workflows
from labelcheck.errors import count
from labelcheck.unknowns import is_known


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
