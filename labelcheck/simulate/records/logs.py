"""Reads the calls of the GPU queue from a job's log."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import datetime

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.simulate.records.model import (
    LoggedTask,
    QueueLog,
)
from labelcheck.source import Source, Span

_TAG = "[GPU-QUEUE]"
_COLOUR = re.compile(r"\x1b\[[\d;]*+m")
# A line of the queue, or a row of a table with a number in its fourth cell.
_LINE = re.compile(r"^(?:.*?\[GPU-QUEUE\]|(?:[^|\n]*+\|){4}[ `]*+\d).*+", re.MULTILINE)
# `gh run view --log` puts the job and the step before the time.
_PREFIX = re.compile(r"(?:([^\t]*+)\t[^\t]*+\t)?\ufeff?(\d{4}-\d\d-\d\dT[\d:.]++Z)?")
_TASK_START = re.compile(
    r"\[GPU-QUEUE\] start (.{1,500}?) on GPUs? ([\d,]++) \(waited ([^)]{1,100}+)\)"
)
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([hms])")
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_ROUNDING = 3  # seconds by which two tasks of one call may disagree on when it began


def read_log(source: Source, tasks: int) -> list[QueueLog]:
    """Return the calls in a log. `tasks` counts the tasks of earlier files. Raises InputError."""
    logs: list[QueueLog] = []
    current: dict[str, QueueLog] = {}  # by job
    running: dict[str, dict[str, list[int]]] = {}  # by job and name: positions among the tasks
    # Among line feeds, a carriage return only redraws a progress bar.
    text = source.text if "\n" in source.text else source.text.replace("\r", "\n")
    for match in _LINE.finditer(text if _TAG in text else ""):
        line = _COLOUR.sub("", match[0]).replace("\xa0", " ")
        prefix = _PREFIX.match(line)
        job, stamp = prefix.groups("") if prefix else ("", "")
        call = current.get(job)
        if start := _TASK_START.match(line, line.find(f"{_TAG} start ")):
            tasks += 1
            if tasks > limits.JOB_RECORDS:
                cause = f"more than the limit of {limits.JOB_RECORDS:,} tasks of the queue"
                raise InputError(Span(source.path), cause)
            task = LoggedTask(start[1], len(start[2].split(",")), _seconds(start[3]))
            queued = _queued(stamp, task)
            if call is None or _is_another_call(call, queued):
                call = current[job] = QueueLog(source.path, job, queued, [])
                running[job] = defaultdict(list)
                logs.append(call)
            running[job][task.name].append(len(call.tasks))
            call.tasks.append(task)
        elif call:  # a row of the closing table: Task, GPUs, Waited, Ran, Result
            cells = [cell.strip(" `") for cell in line.split("|", 5)[1:]]
            if len(cells) > 4 and running[job].get(cells[0]) and _AMOUNT.match(cells[3]):
                at = running[job][cells[0]].pop(0)
                call.tasks[at] = call.tasks[at]._replace(ran=_seconds(cells[3]))
    return logs


def _seconds(text: str) -> float:
    return sum(float(amount) * _SECONDS[unit] for amount, unit in _AMOUNT.findall(text))


def _queued(stamp: str, task: LoggedTask) -> float | None:
    with suppress(ValueError):
        return datetime.fromisoformat(stamp).timestamp() - task.waited
    return None


def _is_another_call(log: QueueLog, queued: float | None) -> bool:
    if queued is not None and log.queued is not None:
        return abs(queued - log.queued) > _ROUNDING
    return log.tasks[0].ran is not None
