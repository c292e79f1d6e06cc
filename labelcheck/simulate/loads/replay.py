"""Job records as a load on the recorded runners, and as a scenario that is fitted to them."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from labelcheck.errors import LabelcheckError
from labelcheck.grouping import grouped
from labelcheck.simulate.core.clock import HOUR, SECOND
from labelcheck.simulate.core.cluster import Pool
from labelcheck.simulate.loads.planned import PlannedJob, WorkflowPlan, numbered
from labelcheck.simulate.queue.model import QueueLoad, SimJob, SimTask
from labelcheck.simulate.queue.scenario import (
    DEFAULT_SETTINGS,
    gates_of_run,
    read_job,
    read_settings,
)
from labelcheck.simulate.records.figures import runners_of
from labelcheck.simulate.records.joining import Usage
from labelcheck.simulate.scenario.document import ScenarioDraft, clip, read_pool
from labelcheck.simulate.statistics import Labels, percentile

_WorkDone = dict[str, tuple[Usage, float]]  # the job and its seconds, by a task's `work`


def _ticks(seconds: float) -> int:
    return round(seconds * 1000) * (SECOND // 1000)


def _serves(labels: Labels) -> frozenset[str]:
    """Return one label that stands for a set of labels, so that a job matches only its pool."""
    return frozenset(["+".join(labels) or "unlabelled"])


class Replay:
    def __init__(self, usages: Sequence[Usage]) -> None:
        if not usages:
            raise LabelcheckError("a replay needs job records, and these files hold only logs")
        self.usages = usages
        self.start = usages[0].record.created
        self._by_pool = grouped(usages, lambda each: each.record.labels)
        self.hosts = {labels: _host(labels, own) for labels, own in sorted(self._by_pool.items())}
        self._runs = {run: n for n, run in enumerate(dict.fromkeys(u.record.run for u in usages))}

    def load(self) -> QueueLoad:
        jobs = list(map(self.job, self.usages))
        return QueueLoad(list(self.hosts.values()), read_settings({}), jobs)

    def job(self, usage: Usage) -> SimJob:
        record, host = usage.record, self.hosts[usage.record.labels]
        gpus = host.gpus if host.slots == 1 else 0
        job = SimJob(
            name=record.name,
            at=_ticks(record.created - self.start),
            allocator="none",
            tasks=(SimTask(record.name, gpus, _ticks(record.duration)),),
            runs_on=host.serves,
            workflow=record.workflow,
            run=self._runs[record.run],
        )
        if not (usage.tasks and all(0 < task.gpus <= host.gpus for task in usage.tasks)):
            return job
        last = max(task.waited + (task.ran or 0) for task in usage.tasks)
        tasks = (SimTask(task.name, task.gpus, _ticks(task.ran or 0)) for task in usage.tasks)
        return job._replace(
            allocator=usage.allocator,
            tasks=tuple(tasks),
            setup=_ticks(usage.setup),
            cleanup=_ticks(max(0, record.duration - usage.setup - last)),
        )

    def through(self, plan: WorkflowPlan, plans: Sequence[WorkflowPlan]) -> QueueLoad:
        """Return the recorded work, arranged into the jobs of one of two revisions."""
        planned = {id(each.leg): each for side in plans for each in side.jobs}
        own = {task["work"]: each for each in plan.jobs for task in each.entry["tasks"]}
        hosts, jobs = dict(self.hosts), []
        for usages in grouped(self.usages, lambda each: each.record.run).values():
            done: _WorkDone = {}
            for usage in usages:
                if recorded_as := planned.get(id(usage.leg)):
                    done |= _work_of(usage, recorded_as)
                else:
                    jobs.append(self.job(usage))
            for each in {id(own[work]): own[work] for work in done if work in own}.values():
                labels = tuple(sorted({label.lower() for label in each.leg.runner.labels}))
                if labels not in hosts:
                    pool = read_pool({**plan.hosts[each.entry["runs_on"]], "cost_per_hour": 0})
                    hosts[labels] = pool._replace(labels=labels, serves=_serves(labels))
                jobs.append(self._planned_job(each, done, hosts[labels]))
        return QueueLoad(list(hosts.values()), read_settings({}), sorted(jobs, key=lambda j: j.at))

    def _planned_job(self, planned: PlannedJob, done: _WorkDone, host: Pool) -> SimJob:
        tasks = [task for task in planned.entry["tasks"] if task["work"] in done]
        usages = [done[task["work"]][0] for task in tasks]
        timed = [{**task, "seconds": done[task["work"]][1]} for task in tasks]
        job, record = read_job({**planned.entry, "tasks": timed}, (), None), usages[0].record
        if not host.gpus:  # the host's GPUs are not known, so jobs compete only for its runners
            whole = SimTask(job.name, 0, sum(task.duration for task in job.tasks))
            job = job._replace(allocator="none", tasks=(whole,))
        run = self._runs[record.run]
        return job._replace(
            at=_ticks(min(each.record.created for each in usages) - self.start),
            runs_on=host.serves,
            setup=_ticks(max(each.setup for each in usages)),
            workflow=record.workflow,
            run=run,
            gates=gates_of_run(job.gates, run, record.branch or f"run {run}"),
        )

    def assumptions(self) -> Iterator[str]:
        yield "Each job keeps its recorded arrival time and duration, regardless of its `needs`."
        yield "A pool has as many runners as it ever used at once, and they take jobs in order."
        for host in self.hosts.values():
            if host.pickup > 10 * SECOND:
                yield f"A free runner of {host.name} starts a job in {host.pickup // SECOND} s."
        pools = Counter(
            name for own in self._by_pool.values() for name in {u.record.runner for u in own}
        )
        if shared := [name for name, number in pools.items() if name and number > 1]:
            yield f"Pools are kept separate, though runners such as {shared[0]} served several."
        unmeasured = (each.leg for each in self.usages if each.leg and not each.tasks)
        if blind := sum(bool(leg.trace.acquisitions) for leg in unmeasured):
            yield f"For {blind:,} jobs, no step or log shows the wait for GPUs; it counts as work."


def _work_of(usage: Usage, planned: PlannedJob) -> _WorkDone:
    """Return how long each of a job's tasks ran. With no log, they share its time equally."""
    tasks = planned.entry["tasks"]
    logged = {task.name: task.ran or 0 for task in usage.tasks if usage.allocator == "queue"}
    share = (usage.record.duration - usage.setup - usage.gpu_wait) / len(tasks)
    ran = (task for task in tasks if not logged or task["name"] in logged)
    return {task["work"]: (usage, round(logged.get(task["name"], share), 3)) for task in ran}


def _host(labels: Labels, usages: Sequence[Usage]) -> Pool:
    runners, known = runners_of(usages), [each.leg.runner for each in usages if each.leg]
    gpus = max((runner.gpus or 0 for runner in known), default=0)
    is_shared = gpus and any(runner.shared for runner in known)
    slots = (max(runner.slots or 0 for runner in known) or runners) if is_shared else 1
    machines = math.ceil(runners / slots)
    return Pool(
        name=min(_serves(labels)),
        gpus=gpus,
        slots=slots,
        serves=_serves(labels),
        minimum=machines,
        maximum=machines,
        labels=labels,
        pickup=_ticks(_pickup(usages, runners)),
    )


def _pickup(usages: Sequence[Usage], runners: int) -> float:
    """Return the median wait of a job that arrived to a free runner."""
    ends = sorted(each.record.completed for each in usages)
    unqueued = (
        each.record.wait
        for earlier, each in enumerate(usages)
        if earlier - bisect_right(ends, each.record.created) < runners
    )
    return percentile(unqueued, 0.5) or 0


def fitted_scenario(load: QueueLoad) -> ScenarioDraft:
    hours = round(max(1, load.jobs[-1].at / HOUR), 2)
    workflows = grouped(load.jobs, lambda job: clip(job.workflow) or "jobs")
    data = {
        "version": 1,
        "hosts": list(map(_host_entry, load.pools)),
        "queue": DEFAULT_SETTINGS,
        "load": [_load_entry(name, jobs, hours) for name, jobs in workflows.items()],
    }
    assumptions = [
        f"Fitted to {len(load.jobs):,} job records over {hours:g} hours.",
        "Runs arrive at one rate all day. Real ones cluster, so raise `per_hour` for a peak.",
        "A duration is log-normal, with the recorded median and p90.",
    ]
    return ScenarioDraft(data, assumptions)


def _host_entry(host: Pool) -> dict[str, Any]:
    return {
        "name": host.name,
        "labels": list(filter(None, host.labels)),
        "gpus": host.gpus,
        "slots": host.slots,
        "count": host.maximum,
        "pickup": host.pickup / SECOND,
    }


def _load_entry(name: str, jobs: Sequence[SimJob], hours: float) -> dict[str, Any]:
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
            **_job_entry(own),
        }
        for own in grouped(jobs, identity).values()
    ]
    rate = max(0.0001, round(len(starts) / hours, 4))
    return {"name": name, "per_hour": rate, "hours": hours, "jobs": entries}


def _job_entry(jobs: Sequence[SimJob]) -> dict[str, Any]:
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
