"""Reads GitHub's job records, and hands any other file to the reader of the queue's logs."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from labelcheck import limits
from labelcheck.errors import InputError, LabelcheckError, clipped
from labelcheck.files.jsonfile import json_fault
from labelcheck.simulate.records.logs import read_log
from labelcheck.simulate.records.model import (
    History,
    JobRecord,
    LeftOut,
    QueueLog,
    Refusal,
    StepRecord,
)
from labelcheck.source import Source, Span

COLLECT = "gh api --paginate repos/OWNER/REPO/actions/runs/RUN_ID/jobs >> jobs.json"
_STARTS_AS_JSON = re.compile(r"\s*+(?:\{|\[\s*+[\[\]{])")
_VALUE_START = re.compile(r"[^\s\ufeff]")
_JOB_KEYS = {"started_at", "labels", "runner_name"}  # a job has `created_at` and one of these
_CLOCK_SKEW = 5  # seconds by which GitHub's times may be out of order


def read_history(sources: Iterable[Source]) -> History:
    """Read records and logs. Raises LabelcheckError if a file holds neither."""
    reader = _RecordReader()
    logs: list[QueueLog] = []
    tasks = 0
    for source in sources:
        if _STARTS_AS_JSON.match(source.text):
            reader.read(source)
        elif found := read_log(source, tasks):
            logs += found
            tasks += sum(len(log.tasks) for log in found)
        else:
            cause = f"neither job records nor a log of the queue; `{COLLECT}` gives records"
            raise InputError(Span(source.path), cause)
        del source  # free the text before the next file is read
    left_out = reader.left_out
    if not reader.records and not logs:
        causes = ", ".join(f"{number:,} {cause}" for cause, number in left_out.items())
        raise LabelcheckError(f"no job in these records ran to its end: {causes}")
    records = sorted(reader.records, key=lambda each: each.created)
    return History(records, logs, left_out, reader.refusals)


def has_job_records(source: Source) -> bool:
    text = source.text
    return bool(_STARTS_AS_JSON.match(text)) and '"created_at"' in text and '"started_at"' in text


def parse_time(text: Any) -> float:
    """Parse an ISO 8601 time, which is in UTC unless it says otherwise. Raises ValueError."""
    if not isinstance(text, str):
        raise ValueError(text)
    time = datetime.fromisoformat(text)
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def _check_gaps(source: Source) -> None:
    """Refuse a long stretch of JSON with no job in it, which the parser would keep whole."""
    text, start = source.text, 0
    while len(text) - start > limits.RECORD_GAP_CHARS:
        last = text.rfind('"created_at"', start, start + limits.RECORD_GAP_CHARS)
        if last < 0:
            limit = f"the limit of {limits.RECORD_GAP_CHARS // limits.MB} MB"
            cause = f"more than {limit} with no job record; for each run, use `{COLLECT}`"
            raise InputError(Span(source.path, text.count("\n", 0, start) + 1), cause)
        start = last + 1


class _RecordReader:
    """Collects each job as soon as it is parsed, so that no whole document is ever in memory."""

    def __init__(self) -> None:
        self.records: list[JobRecord] = []
        self.left_out: Counter[LeftOut] = Counter()
        self.refusals: list[Refusal] = []
        self._seen: set[object] = set()
        self._count = 0

    def read(self, source: Source) -> None:
        _check_gaps(source)
        self._source, before = source, self._count
        text, decoder = source.text, json.JSONDecoder(object_hook=self._take)
        end = 0
        while start := _VALUE_START.search(text, end):
            try:
                _, end = decoder.raw_decode(text, start.start())
            except (ValueError, RecursionError) as error:
                raise json_fault(source, error) from None
        if self._count == before and '"jobs"' not in text[:200]:
            is_runs = re.search('"(workflow_runs|databaseId|workflowName|run_number)"', text)
            what = "a list of runs, with no jobs" if is_runs else "no job records"
            raise InputError(Span(source.path), f"this holds {what}; for each run, use `{COLLECT}`")
        del self._source

    def _take(self, fields: dict[str, Any]) -> Any:
        if "startedAt" in fields and "steps" in fields:
            cause = f"`gh run view` gives no runners or waits; use `{COLLECT}`"
            raise InputError(Span(self._source.path), cause)
        if "message" in fields and "documentation_url" in fields:
            self.refusals.append(Refusal(self._source.path, str(fields["message"])))
        if "created_at" not in fields or _JOB_KEYS.isdisjoint(fields):
            return fields
        self._count += 1
        if self._count > limits.JOB_RECORDS:
            cause = f"more than the limit of {limits.JOB_RECORDS:,} job records"
            raise InputError(Span(self._source.path), cause)
        if left_out := self._keep(fields):
            self.left_out[left_out] += 1
        return None

    def _keep(self, fields: dict[str, Any]) -> LeftOut | None:
        """Add a job to the records, or return why it is left out."""
        conclusion = fields.get("conclusion") or ""
        if fields.get("status", "completed") != "completed" or not fields.get("completed_at"):
            return "unfinished"
        if conclusion == "skipped":
            return "skipped"
        has_no_runner = not fields.get("runner_name") and not fields.get("steps")
        if not fields.get("started_at") or (conclusion == "cancelled" and has_no_runner):
            return "never started"
        record = self._record(fields)
        # A re-run lists the jobs that had passed again, under new ids.
        run_id, attempt = record.run
        same_run = (run_id, record.name, record.runner, record.started, record.completed)
        is_copy = same_run in self._seen and (record.id is None or attempt != "1")
        ran_earlier = attempt != "1" and record.wait < -_CLOCK_SKEW
        if record.id in self._seen or is_copy or ran_earlier:
            return "repeated"
        if min(record.wait, record.duration) < -_CLOCK_SKEW:
            return "inconsistent"
        self._seen.update(filter(None, (record.id, same_run)))
        started = max(record.started, record.created)
        completed = max(record.completed, started)
        self.records.append(record._replace(started=started, completed=completed))
        return None

    def _record(self, fields: dict[str, Any]) -> JobRecord:
        def text(key: str) -> str:
            return sys.intern(str(fields.get(key) or ""))

        labels, steps = fields.get("labels") or [], fields.get("steps") or []
        if not (isinstance(labels, list) and isinstance(steps, list)):
            raise self._fault(fields.get("id"), "a job's `labels` and `steps` must be lists")
        identity = str(fields["id"]) if fields.get("id") is not None else None
        return JobRecord(
            id=identity,
            run=(text("run_id") or identity or self._count, text("run_attempt") or "1"),
            workflow=text("workflow_name"),
            name=text("name"),
            branch=text("head_branch"),
            conclusion=text("conclusion"),
            created=self._time(fields["created_at"]),
            started=self._time(fields["started_at"]),
            completed=self._time(fields["completed_at"]),
            labels=tuple(sorted({sys.intern(str(label).lower()) for label in labels})),
            runner=text("runner_name"),
            steps=tuple(filter(None, map(self._step, steps))),
        )

    def _step(self, step: Any) -> StepRecord | None:
        if not (isinstance(step, dict) and step.get("started_at") and step.get("completed_at")):
            return None
        times = self._time(step["started_at"]), self._time(step["completed_at"])
        return StepRecord(sys.intern(str(step.get("name"))), *times)

    def _time(self, text: Any) -> float:
        try:
            return parse_time(text)
        except (ValueError, OverflowError):
            cause = f"`{clipped(str(text), 40)}` is not a time such as 2026-01-31T09:00:00Z"
            raise self._fault(text, cause) from None

    def _fault(self, value: object, cause: str) -> InputError:
        at = self._source.text.find(json.dumps(value, ensure_ascii=False))
        return InputError(self._source.span(max(0, at)), cause)
