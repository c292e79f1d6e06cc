"""`labelcheck jobs`."""

from collections.abc import Iterable
from typing import Any

from labelcheck.ci.model import Job, Leg
from labelcheck.cli import console, options
from labelcheck.cli.results import show_listing
from labelcheck.errors import count
from labelcheck.fix.questions import unknown_runners
from labelcheck.knowledge.reasons import words_for
from labelcheck.unknowns import is_known

_HEADER = ("WORKFLOW", "JOB", "RUNNER", "GPUS", "ALLOCATION")
_MOST_SHOWN = 3


def jobs(where: options.ProjectOptions, format: options.Format = "text") -> int:
    """List the workflow jobs, and how each gets its GPUs."""
    workflows = where.open().workflows
    found = workflows.jobs
    document, table = {"jobs": list(map(_fields, found))}, (_HEADER, map(_cells, found))
    unjudged = (_why_unjudged(job) for job in found if not job.is_judged)
    show_listing(format, document, [table], unjudged, workflows.faults)
    if not found:
        console.tell("No jobs. Workflows are read from .github/workflows/.")
    elif unknown_runners(workflows):
        console.tell("To say what a runner has, give it `gpus` under [runners]; 0 means none.")
    return 0


def _why_unjudged(job: Job) -> tuple[str, str]:
    reason = job.why_unjudged
    place = f" ({reason.span})" if reason.span else ""
    return f"{job.path.rpartition('/')[2]} {job.name}", words_for(reason) + place


def _fields(job: Job) -> dict[str, Any]:
    return {
        "path": job.path,
        "job": job.name,
        "line": job.span.line,
        "gpu": job.gpu,
        "allocation": job.allocation,
        "needs": list(job.needs),
        "calls": job.calls,
        "checks": [{"name": name, "settled": is_known(name)} for name in job.checks],
        "legs": [_leg_fields(leg) for leg in job.legs],
    }


def _leg_fields(leg: Leg) -> dict[str, Any]:
    runner = leg.runner
    return {
        "name": leg.name,
        "runner": {
            "labels": _labels(leg),
            "gpus": runner.gpus,
            "slots": runner.slots,
            "shared": runner.shared,
        },
        "gpu": leg.gpu,
        "allocation": leg.allocation,
        "gpus_needed": leg.gpus_needed,
        "tasks": [{"name": task.name, "ranks": task.ranks} for task in leg.tasks],
    }


def _cells(job: Job) -> list[str]:
    needed = sorted({leg.gpus_needed for leg in job.legs if leg.gpus_needed})
    has_gpu = {True: "yes", False: "no", None: "?"}[job.gpu]
    return [
        job.path.rpartition("/")[2],
        job.name,
        _abridged(map(_runner, job.legs)) or "-",
        _abridged(map(str, needed)) if needed and job.gpu else has_gpu,
        _allocation(job),
    ]


def _labels(leg: Leg) -> list[str]:
    """Return a leg's labels, with unsettled ones as they were written."""
    literals = (label for selector in leg.selectors for label in selector.literals)
    return list(dict.fromkeys((*literals, *leg.unsettled_labels)))


def _runner(leg: Leg) -> str:
    labels = [label for label in _labels(leg) if label != "self-hosted"] or leg.runner.labels
    name = "+".join(labels) or "-"
    return f"{name} (shared)" if leg.runner.shared else name


def _allocation(job: Job) -> str:
    if job.allocation == "adhoc":
        claims = (claim for leg in (*job.legs, *job.readings) for claim in leg.claims)
        return f"adhoc ({_abridged(claim.kind for claim in claims)})"
    if job.allocation == "unknown" and job.gpu is not False:
        return "?"
    tasks = sum(len(leg.tasks) for leg in job.legs)
    return f"queue ({count(tasks, 'task')})" if tasks else job.allocation


def _abridged(texts: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    if len(distinct) > _MOST_SHOWN + 1:
        return f"{', '.join(distinct[:_MOST_SHOWN])} and {len(distinct) - _MOST_SHOWN} more"
    return ", ".join(distinct)
