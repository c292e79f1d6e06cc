"""The arithmetic of waits and intervals, for recorded and simulated runs alike."""

import math
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple, TypeVar

Figures = dict[str, float | None]  # None: there was nothing to measure
Labels = tuple[str, ...]
Time = TypeVar("Time", int, float)


class Spread(NamedTuple):
    """The values of one figure over several seeds."""

    median: float
    min: float
    max: float


def percentile(values: Iterable[float], share: float) -> float | None:
    """Return a percentile, interpolated between the two nearest values."""
    ordered = sorted(values)
    if not ordered:
        return None
    place = share * (len(ordered) - 1)
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return low + (high - low) * (place % 1)


def describe(name: str, times: Iterable[float], second: int = 1) -> Figures:
    """Return the mean, median and 90th percentile in seconds. A second is `second` units."""
    ordered = sorted(time / second for time in times)
    return {
        f"{name}_mean_seconds": ratio(sum(ordered), len(ordered)),
        f"{name}_median_seconds": percentile(ordered, 0.5),
        f"{name}_p90_seconds": percentile(ordered, 0.9),
    }


def describe_runs(runs: list[list[tuple[Time, Time, Time]]], second: int = 1) -> Figures:
    """Describe a workflow's runs. Each job is given as its arrival, its end and its slot time."""
    lengths = (max(end for _, end, _ in run) - min(at for at, _, _ in run) for run in runs)
    minutes = (sum(slot_time for _, _, slot_time in run) / (60 * second) for run in runs)
    return {"run_slot_minutes": percentile(minutes, 0.5), **describe("end_to_end", lengths, second)}


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def merged(intervals: Iterable[tuple[Time, Time]]) -> list[tuple[Time, Time]]:
    """Return the intervals in order, with those that touch or overlap joined."""
    joined: list[tuple[Time, Time]] = []
    for start, end in sorted(intervals):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def covered(intervals: Iterable[tuple[Time, Time]]) -> Time:
    return sum(end - start for start, end in merged(intervals))


def most_at_once(intervals: Iterable[tuple[float, float]]) -> int:
    """Return the most intervals that overlap. One may start at the instant that another ends."""
    changes = sorted(change for start, end in intervals for change in ((start, 1), (end, -1)))
    return max(accumulate(step for _, step in changes), default=0)
