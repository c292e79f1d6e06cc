"""The figures of a run, and the arithmetic that both kinds of run share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from labelcheck.simulate.core.events import LogEvent, MachineId
from labelcheck.simulate.core.pools import Pool
from labelcheck.simulate.core.ticks import HOUR, SECOND
from labelcheck.simulate.statistics import Figures, Labels, describe, grouped, ratio

Interval = tuple[int, int]


class Metrics(NamedTuple):
    overall: Figures
    workflows: dict[str, Figures]
    pools: dict[Labels, Figures]


class Stay(NamedTuple):
    """A job's, or an attempt's, time in the line and then in a slot."""

    arrived: int
    entered: int
    left: int
    starts: Sequence[int] = ()  # of its tasks


class PoolUse(NamedTuple):
    """What was asked of the machines that serve one set of labels."""

    labels: Labels
    hosts: list[Pool]
    stays: list[Stay]


def describe_ticks(name: str, ticks: Iterable[int]) -> Figures:
    return describe(name, (each / SECOND for each in ticks))


def pool_uses(hosts: Sequence[Pool], stays: Iterable[tuple[int, Stay]]) -> list[PoolUse]:
    """Each stay comes with the position of its host."""
    alike = grouped(hosts, lambda host: host.labels)
    uses = {labels: PoolUse(labels, own, []) for labels, own in alike.items()}
    for position, stay in stays:
        uses[hosts[position].labels].stays.append(stay)
    return list(uses.values())


def pool_figures(use: PoolUse, period: Interval) -> Figures:
    runners, stays = sum(host.capacity for host in use.hosts), use.stays
    busy = sum(stay.left - stay.entered for stay in stays)
    return {
        "jobs": len(stays),
        "runners": runners,
        **describe_ticks("runner_wait", (stay.entered - stay.arrived for stay in stays)),
        **describe_ticks("wait", (at - stay.arrived for stay in stays for at in stay.starts)),
        "utilisation": ratio(busy, runners * (period[1] - period[0])),
    }


def extent(log: Sequence[LogEvent]) -> Interval:
    """From the first thing that happens to a job, to the last."""
    first = next((event.time for event in log if event.job >= 0), 0)
    return first, next((event.time for event in reversed(log) if event.job >= 0), 0)


def uptime(pools: Sequence[Pool], log: Sequence[LogEvent]) -> list[int]:
    """For each pool, how long its machines were on: booting, busy or idle."""
    first, last = extent(log)
    totals = [0] * len(pools)
    booted: dict[MachineId, int] = {}
    for event in log:
        if event.kind == "boot":
            booted[event.machine] = max(first, event.time)
        elif event.kind == "shut-down":
            totals[event.machine.pool] += event.time - booted.pop(event.machine)
    for machine, since in booted.items():
        totals[machine.pool] += max(0, last - since)
    return totals


def cost(pools: Sequence[Pool], uptimes: Sequence[int]) -> float:
    return sum(pool.cost_per_hour * time / HOUR for pool, time in zip(pools, uptimes, strict=True))
