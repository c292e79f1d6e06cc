"""Joins job records to the project's jobs and the queue's logs, to learn how they used GPUs."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal, NamedTuple

from labelcheck import limits
from labelcheck.ci.model import Leg, Workflows
from labelcheck.formats.actions.check_names import could_be
from labelcheck.grouping import grouped
from labelcheck.simulate.records.model import History, JobRecord, LoggedTask, QueueLog, StepRecord
from labelcheck.simulate.statistics import covered
from labelcheck.unknowns import as_pattern, is_known

# For records that are older than the workflows, or come with no project.
_ACQUIRING_STEP = re.compile(
    r"(?i)\b(acquire|allocate|reserve|wait for)[ _-](\w+ ){0,2}gpus?(?![a-z])"
)


class Usage(NamedTuple):
    """A record, with what is known of its time in the slot."""

    record: JobRecord
    leg: Leg | None = None
    allocator: Literal["queue", "legacy", "none"] = "none"  # also `none` if it is not known
    setup: float = 0  # its time in the slot before it asked for GPUs
    tasks: tuple[LoggedTask, ...] = ()  # each with how long it ran; `gpus` is 0 if not known

    @property
    def gpu_wait(self) -> float:
        """The job's time in the slot with a task to start and none running."""
        runs = [(task.waited, task.waited + (task.ran or 0)) for task in self.tasks]
        return max((end for _, end in runs), default=0) - covered(runs)


def _leg_finder(revisions: Sequence[Workflows]) -> Callable[[str, str], Leg | None]:
    """Return a function that finds the leg which GitHub reported under a workflow and a name."""
    legs = [
        (workflows.by_path[job.path].name, leg)
        for workflows in revisions
        for job in workflows.jobs
        for leg in job.legs
        if leg.is_run_of(job) and as_pattern(leg.check).strip("* /")
    ]
    by_check = grouped(legs, lambda pair: pair[1].check)
    unsettled = [(name, leg) for name, leg in legs if not is_known(leg.check)]

    def find(workflow: str, name: str) -> Leg | None:
        found = by_check.get(name) or [each for each in unsettled if could_be(each[1].check, name)]
        # The workflow's name only breaks ties, since `run-name` may replace it.
        first_legs = dict(reversed(found))
        return found[0][1] if len(first_legs) == 1 else first_legs.get(workflow)

    return cache(find)


def join(history: History, revisions: Sequence[Workflows]) -> list[Usage]:
    find_leg, logs = _leg_finder(revisions), _logs_by_record(history)
    return [
        _usage(record, find_leg(record.workflow, record.name), logs.get(id(record), ()))
        for record in history.records
    ]


def _usage(record: JobRecord, leg: Leg | None, logs: Sequence[QueueLog]) -> Usage:
    if logs:
        first = logs[0].queued or record.started
        setup = min(max(0, first - record.started), record.duration)
        tasks = []
        for log in logs:
            for task in log.tasks:
                waited = task.waited + (log.queued or first) - first
                rest = max(0, record.duration - setup - waited)
                ran = rest if task.ran is None else task.ran
                tasks.append(task._replace(waited=waited, ran=ran))
        return Usage(record, leg, "queue", setup, tuple(tasks))
    if step := _acquiring_step(record, leg):
        start = min(max(step.started, record.started), record.completed)
        end = min(max(step.completed, record.started), record.completed)
        gpus = (leg.requested_gpus or leg.gpus_needed or 0) if leg else 0
        task = LoggedTask(record.name, gpus, max(0, end - start), record.completed - end)
        return Usage(record, leg, "legacy", start - record.started, (task,))
    return Usage(record, leg)


def _acquiring_step(record: JobRecord, leg: Leg | None) -> StepRecord | None:
    if not record.steps:
        return None
    lines = [claim.chain[0].span.line for claim in leg.claims if claim.kind != "pin"] if leg else []
    names = [s.name for s in leg.steps if any(n in s.lines for n in lines)] if leg else []
    named = (step for step in record.steps if any(could_be(name, step.name) for name in names))
    guessed = (step for step in record.steps if _sounds_like_acquiring(step.name))
    return next(named, None) or next(guessed, None)


@cache
def _sounds_like_acquiring(name: str) -> bool:
    return bool(_ACQUIRING_STEP.search(name[: limits.STEP_NAME_CHARS]))


def _logs_by_record(history: History) -> dict[int, list[QueueLog]]:
    """Assign logs to jobs: by an id in the file's name, or else by the job's name and times."""
    if not history.logs:
        return {}
    by_id = {record.id: record for record in history.records}
    by_start = sorted(history.records, key=lambda record: record.started)
    found: dict[int, list[QueueLog]] = {}
    distinct = {(log.path, log.job, log.queued, *log.tasks): log for log in history.logs}
    for log in distinct.values():
        numbers = re.findall(r"\d+", log.path.rpartition("/")[2])
        owners = [by_id[number] for number in numbers if number in by_id]
        if (time := log.queued) is not None:
            end = bisect_right(by_start, time + 1, key=lambda record: record.started)
            earlier = owners or by_start[max(0, end - limits.LOG_OWNERS) : end]
            owners = [r for r in earlier if r.started - 1 <= time <= r.completed]
        owners = [record for record in owners if log.job in ("", record.name)]
        if len(owners) == 1:
            found.setdefault(id(owners[0]), []).append(log)
    return {key: sorted(logs, key=lambda log: log.queued or 0) for key, logs in found.items()}
