"""The figures of a queue run: for the whole, and for each workflow."""

from collections import defaultdict
from collections.abc import Sequence

from labelcheck.simulate.core import metrics
from labelcheck.simulate.core.events import LogEvent, MachineId
from labelcheck.simulate.core.metrics import Interval, Metrics, PoolUse, Stay, describe_ticks
from labelcheck.simulate.core.ticks import HOUR, MINUTE
from labelcheck.simulate.queue.model import QueueLoad
from labelcheck.simulate.queue.records import JobRecord
from labelcheck.simulate.statistics import Figures, covered, percentile, ratio


def pool_uses(workload: QueueLoad, records: list[JobRecord], end: int) -> list[PoolUse]:
    stays = (
        (each.machine.pool, Stay(each.arrived or 0, *stay, [start for _, start, _ in each.runs()]))
        for each in records
        if (stay := each.stay(end))
    )
    return metrics.pool_uses(workload.hosts, stays)


def measure(
    workload: QueueLoad, log: Sequence[LogEvent], records: list[JobRecord], uses: list[PoolUse]
) -> Metrics:
    start, end = metrics.extent(log)
    overall = _waiting(records, end) | _gpu_use(workload, records, end)
    overall["cost"] = metrics.cost(workload.hosts, metrics.uptime(workload.hosts, log))
    workflows: dict[str, list[JobRecord]] = defaultdict(list)
    for record in records:
        if record.job.workflow:
            workflows[record.job.workflow].append(record)
    overall["hours"] = (end - start) / HOUR
    return Metrics(
        overall=overall,
        workflows={
            name: _waiting(own, end) | _per_run(own, end) for name, own in workflows.items()
        },
        pools={use.labels: metrics.pool_figures(use, (start, end)) for use in uses},
    )


def _slot_time(records: list[JobRecord], end: int) -> int:
    stays = filter(None, (record.stay(end) for record in records))
    return sum(left - entered for entered, left in stays)


def _waiting(records: list[JobRecord], end: int) -> Figures:
    starts = [(record, start) for record in records for _, start, _ in record.runs()]
    slot_time = _slot_time(records, end)
    waiting = sum(until - since for record in records for since, until in record.waits(end))
    return {
        "ran": len(starts),
        **describe_ticks("wait", (start - (record.arrived or 0) for record, start in starts)),
        **describe_ticks("gpu_wait", (start - (record.queued or 0) for record, start in starts)),
        "slot_minutes": slot_time / MINUTE,
        "waiting_share": ratio(waiting, slot_time),
    }


def _per_run(records: list[JobRecord], end: int) -> Figures:
    runs: dict[int, list[JobRecord]] = defaultdict(list)
    for record in records:
        if record.arrived is not None:
            runs[record.job.run].append(record)
    lengths = (
        max(end if record.left is None else record.left for record in run)
        - min(record.arrived or 0 for record in run)
        for run in runs.values()
    )
    slot_minutes = (_slot_time(run, end) / MINUTE for run in runs.values())
    return {
        "run_slot_minutes": percentile(slot_minutes, 0.5),
        **describe_ticks("end_to_end", lengths),
    }


def _gpu_use(workload: QueueLoad, records: list[JobRecord], end: int) -> Figures:
    """Utilisation counts only the time for which a host has a job in a slot."""
    stays: dict[MachineId, list[Interval]] = defaultdict(list)
    used = wasted = 0
    for record in records:
        if stay := record.stay(end):
            stays[record.machine].append(stay)
        for ran, start, finish in record.runs():
            if ran.task.cpu_work:
                wasted += len(ran.gpus) * (finish - start)
            else:
                used += len(ran.gpus) * (finish - start)
    offered = sum(
        workload.hosts[machine.pool].gpus * covered(own) for machine, own in stays.items()
    )
    return {"gpu_utilisation": ratio(used, offered), "cpu_work_gpu_hours": wasted / HOUR}
