"""The arithmetic of waits and intervals, for recorded and simulated runs alike."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TypeVar

Figures = dict[str, float | None]  # None: there was nothing to measure
Labels = tuple[str, ...]
Time = TypeVar("Time", int, float)
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def percentile(values: Iterable[float], share: float) -> float | None:
    """Interpolated between the two nearest values."""
    ordered = sorted(values)
    if not ordered:
        return None
    place = share * (len(ordered) - 1)
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return low + (high - low) * (place % 1)


def describe(name: str, seconds: Iterable[float]) -> Figures:
    """The mean, the median and the 90th percentile."""
    ordered = sorted(seconds)
    return {
        f"{name}_mean_seconds": ratio(sum(ordered), len(ordered)),
        f"{name}_median_seconds": percentile(ordered, 0.5),
        f"{name}_p90_seconds": percentile(ordered, 0.9),
    }


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def merged(intervals: Iterable[tuple[Time, Time]]) -> Iterator[tuple[Time, Time]]:
    """The same time, with no two intervals touching."""
    current: tuple[Time, Time] | None = None
    for start, end in sorted(intervals):
        if current and start <= current[1]:
            current = current[0], max(current[1], end)
            continue
        if current:
            yield current
        current = start, end
    if current:
        yield current


def covered(intervals: Iterable[tuple[Time, Time]]) -> Time:
    return sum(end - start for start, end in merged(intervals))


def most_at_once(stays: Sequence[tuple[float, float, int]]) -> int:
    """Of stays with a start, an end and a size. One may start at the instant that another ends."""
    changes = [(start, size) for start, _, size in stays] + [(end, -size) for _, end, size in stays]
    return max(accumulate(change for _, change in sorted(changes)), default=0)
