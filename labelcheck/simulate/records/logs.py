"""The queue's own log lines, which show the waits inside a step."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import datetime

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.simulate.records.model import LoggedTask, QueueLog
from labelcheck.source import Source, Span

_STARTS = "[GPU-QUEUE] start "
# A task's start, or a row of a table with a number in its fourth cell.
_LINE = re.compile(r"^(?:.*?\[GPU-QUEUE\] start |(?:[^|\n]*+\|){4}[ `]*+\d).*+", re.MULTILINE)
# `gh run view --log` puts the job and the step before the time.
_PREFIX = re.compile(r"(?:([^\t]*+)\t[^\t]*+\t)?\ufeff?(\d{4}-\d\d-\d\dT[\d:.]++Z)?")
_START = re.compile(r"\[GPU-QUEUE\] start (.{1,500}?) on GPUs? ([\d,]++) \(waited ([^)]{1,100}+)\)")
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([hms])")
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_ROUNDING = 3  # seconds by which two tasks of one call may disagree on when it began


def read_log(source: Source, tasks: int = 0) -> list[QueueLog]:
    """`tasks` counts those of earlier files. Raises InputError."""
    logs: list[QueueLog] = []
    current: dict[str, _Call] = {}  # by job
    for match in _LINE.finditer(source.text) if "[GPU-QUEUE]" in source.text else ():
        line = match[0]
        prefix = _PREFIX.match(line)
        job, stamp = prefix.groups("") if prefix else ("", "")
        call = current.get(job)
        if start := _START.match(line, line.find(_STARTS)):
            tasks += 1
            if tasks > limits.JOB_RECORDS:
                cause = f"more than the limit of {limits.JOB_RECORDS:,} tasks of the queue"
                raise InputError(Span(source.path), cause)
            task = LoggedTask(start[1], len(start[2].split(",")), _seconds(start[3]))
            queued = _queued(stamp, task)
            if call is None or _is_another_call(call.log, queued):
                call = current[job] = _Call(QueueLog(source.path, job, queued, []))
                logs.append(call.log)
            call.start(task)
        elif call:
            call.note_row([cell.strip(" `") for cell in line.split("|", 5)[1:]])
    return logs


class _Call:
    """A call of the queue whose lines are being read."""

    def __init__(self, log: QueueLog) -> None:
        self.log = log
        self._running: dict[str, list[int]] = defaultdict(list)  # places in `log.tasks`, by name

    def start(self, task: LoggedTask) -> None:
        self._running[task.name].append(len(self.log.tasks))
        self.log.tasks.append(task)

    def note_row(self, cells: list[str]) -> None:
        """A row of the closing table: Task, GPUs, Waited, Ran, Result."""
        if len(cells) > 4 and self._running.get(cells[0]) and _AMOUNT.match(cells[3]):
            at = self._running[cells[0]].pop(0)
            self.log.tasks[at] = self.log.tasks[at]._replace(ran=_seconds(cells[3]))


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
