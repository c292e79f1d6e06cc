"""A scenario with the rates and the distributions of a replay's records."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from labelcheck.simulate.core.pools import Pool
from labelcheck.simulate.core.ticks import HOUR, SECOND
from labelcheck.simulate.loads.planned import numbered
from labelcheck.simulate.queue.model import QueueLoad, SimJob
from labelcheck.simulate.queue.scenario import DEFAULT_SETTINGS
from labelcheck.simulate.scenario.draft import ScenarioDraft, clip
from labelcheck.simulate.statistics import grouped, percentile


def fitted_scenario(load: QueueLoad) -> ScenarioDraft:
    hours = round(max(1, load.jobs[-1].at / HOUR), 2)
    workflows = grouped(load.jobs, lambda job: clip(job.workflow) or "jobs")
    data = {
        "version": 1,
        "hosts": list(map(_host, load.pools)),
        "queue": DEFAULT_SETTINGS,
        "load": [_load(name, jobs, hours) for name, jobs in workflows.items()],
    }
    assumptions = [
        f"Fitted to {len(load.jobs):,} job records over {hours:g} hours.",
        "Runs come evenly round the clock. Real ones bunch, so raise `per_hour` for a busy hour.",
        "A duration is log-normal, with the recorded median and p90.",
    ]
    return ScenarioDraft(data, assumptions)


def _host(host: Pool) -> dict[str, Any]:
    return {
        "name": host.name,
        "labels": list(filter(None, host.labels)),
        "gpus": host.gpus,
        "slots": host.slots,
        "count": host.maximum,
        "pickup": host.pickup / SECOND,
    }


def _load(name: str, jobs: Sequence[SimJob], hours: float) -> dict[str, Any]:
    starts = {job.run: job.at for job in reversed(jobs)}
    seen, titles = Counter[tuple[int, str]](), Counter[str]()

    def identity(job: SimJob) -> Hashable:
        seen[job.run, job.name] += 1  # a run may hold several jobs of one name
        return job.name, seen[job.run, job.name], job.runs_on, job.allocator

    entries = [
        {
            "name": numbered(clip(own[0].name) or "job", titles),
            "chance": round(len(own) / len(starts), 4),
            "at": _seconds((job.at - starts[job.run] for job in own), 0.5),
            **_job(own),
        }
        for own in grouped(jobs, identity).values()
    ]
    rate = max(0.0001, round(len(starts) / hours, 4))
    return {"name": name, "per_hour": rate, "hours": hours, "jobs": entries}


def _job(jobs: Sequence[SimJob]) -> dict[str, Any]:
    first = jobs[0]
    tasks = grouped((task for job in jobs for task in job.tasks), lambda task: task.name)
    times = {key: _seconds((getattr(j, key) for j in jobs), 0.5) for key in ("setup", "cleanup")}
    return {
        "runs_on": min(first.runs_on),
        "allocator": first.allocator,
        **{key: seconds for key, seconds in times.items() if seconds},
        "tasks": [
            {
                **({"name": clip(name)} if first.allocator == "queue" else {}),
                "gpus": max(task.gpus for task in own),
                "seconds": _distribution([task.duration for task in own]),
            }
            for name, own in tasks.items()
        ],
    }


def _seconds(ticks: Iterable[int], share: float) -> int:
    return round((percentile(ticks, share) or 0) / SECOND)


def _distribution(ticks: Sequence[int]) -> int | dict[str, int]:
    median, p90 = _seconds(ticks, 0.5), _seconds(ticks, 0.9)
    return {"median": median, "p90": p90} if 0 < median < p90 else median
