"""Random durations and arrivals.

A draw depends on the seed and on the name of what is drawn, never on the draws before it. So two
scenarios that name the same task give it the same duration, however they arrange their jobs.
"""

import math
from hashlib import blake2b
from statistics import NormalDist
from typing import NamedTuple

from labelcheck import limits
from labelcheck.simulate.core.clock import HOUR, SECOND, to_ticks
from labelcheck.simulate.scenario.document import RouteStep, ScenarioDocument, normal_form

_NORMAL = NormalDist()
_P90 = _NORMAL.inv_cdf(0.9)
_SHAPES = {"uniform": ("min", "max"), "exponential": ("mean",), "lognormal": ("median", "p90")}


class Quantity(NamedTuple):
    """A number, or a distribution of them."""

    shape: str  # fixed, or one of _SHAPES
    low: float  # the number, the minimum, the mean or the median
    high: float = 0  # the maximum or the 90th percentile

    def draw(self, seed: int, name: str) -> float:
        if self.shape == "fixed":
            return self.low
        digest = blake2b(f"{seed}/{name}".encode(errors="replace"), digest_size=6).digest()
        quantile = (int.from_bytes(digest) + 0.5) / 2**48
        if self.shape == "uniform":
            value = self.low + quantile * (self.high - self.low)
        elif self.shape == "exponential":
            value = -self.low * math.log(quantile)
        else:
            value = self.low * (self.high / self.low) ** (_NORMAL.inv_cdf(quantile) / _P90)
        return round(min(value, limits.SCENARIO_NUMBER), 3)


def read_quantity(document: ScenarioDocument, *route: RouteStep) -> Quantity:
    """Return the number or the distribution at `route`, which is 0 if the key is absent."""
    written = document.at(*route[:-1]).get(route[-1], 0)
    if not isinstance(written, dict):
        return Quantity("fixed", written)
    for shape, keys in _SHAPES.items():
        if written.keys() == set(keys):
            if written[keys[0]] > written[keys[-1]]:
                raise document.fault(f"`{keys[0]}` is more than `{keys[-1]}`", *route)
            return Quantity(shape, *(written[key] for key in keys))
    raise document.fault("a distribution is {min, max}, {mean} or {median, p90}", *route)


class Arrivals(NamedTuple):
    """The times at which the runs of one entry under `load` begin."""

    name: str
    start: int
    gap: Quantity  # in seconds
    runs: float  # infinite if only `hours` is given
    end: float = math.inf

    def times(self, seed: int, most: int) -> list[int]:
        """Return at most `most` arrival times. With a gap of 0 and no `count` they never end."""
        times, time = list[int](), self.start
        while len(times) < min(self.runs, most) and time < self.end:
            times.append(time)
            time += to_ticks(self.gap.draw(seed, f"{normal_form(self.name)}/{len(times)}/gap"))
        return times


def read_arrivals(document: ScenarioDocument, name: str, *route: RouteStep) -> Arrivals:
    entry = document.at(*route)
    if ("per_hour" in entry) == ("every" in entry):
        raise document.fault("give the rate as either `per_hour` or `every`", *route)
    if "count" not in entry and "hours" not in entry:
        raise document.fault("say when the load ends, with `count` or `hours`", *route)
    if "every" in entry:
        gap = read_quantity(document, *route, "every")
    else:
        gap = Quantity("exponential", HOUR / SECOND / entry["per_hour"])
    start = to_ticks(entry.get("at", 0))
    end = start + round(entry["hours"] * HOUR) if "hours" in entry else math.inf
    return Arrivals(name=name, start=start, gap=gap, runs=entry.get("count", math.inf), end=end)
