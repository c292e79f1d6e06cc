"""`--set`, `--pool` and `--target`: other set-ups under one load, and the least that will do."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple, TypeVar

from labelcheck import limits
from labelcheck.errors import LabelcheckError, did_you_mean
from labelcheck.simulate.core.pools import Pool
from labelcheck.simulate.core.ticks import to_ticks
from labelcheck.simulate.dispatch.model import DispatchLoad
from labelcheck.simulate.experiment import Experiment, SideResult
from labelcheck.simulate.queue.model import QueueLoad

Settings = Mapping[str, float | str]
Workload = TypeVar("Workload", QueueLoad, DispatchLoad)

_COUNTS = {
    "runners": (1, limits.MACHINES),
    "slots": (1, limits.MACHINE_SLOTS),
    "gpus": (0, limits.MACHINE_GPUS),
}
_TIMES = {"poll": (0.001, limits.SCENARIO_NUMBER), "reserve_after": (0, limits.SCENARIO_NUMBER)}
_CLOCKS = ("queued", "head")
_MEASURES = ("wait_mean", "wait_median", "wait_p90")


class WaitTarget(NamedTuple):
    measure: str
    seconds: float


class Sweep(NamedTuple):
    setups: Sequence[Settings]  # one with nothing in it, if nothing is set
    labels: Sequence[str]  # that a pool must all have, to be changed and held to the target
    target: WaitTarget | None

    def applied(
        self, draw: Callable[[int], Workload], setup: Settings
    ) -> Callable[[int], Workload]:
        return lambda seed: self._changed(draw(seed), setup)

    def _changed(self, workload: Workload, setup: Settings) -> Workload:
        if isinstance(workload, DispatchLoad):
            return workload._replace(pools=self._resized(workload.pools, setup))
        times = {key: to_ticks(float(setup[key])) for key in _TIMES if key in setup}
        clock = setup.get("clock", workload.settings.clock)
        settings = workload.settings._replace(**times, clock=clock)  # type: ignore[arg-type]
        return workload._replace(hosts=self._resized(workload.hosts, setup), settings=settings)

    def _resized(self, pools: list[Pool], setup: Settings) -> list[Pool]:
        if not any(is_chosen(pool, self.labels) for pool in pools):
            known = "; ".join(", ".join(pool.labels) for pool in pools[:20])
            raise LabelcheckError(f"no pool has {', '.join(self.labels)}; the pools are: {known}")
        return [_resized(pool, setup) if is_chosen(pool, self.labels) else pool for pool in pools]


AS_GIVEN = Sweep(setups=[{}], labels=(), target=None)


def is_chosen(pool: Pool, labels: Sequence[str]) -> bool:
    return set(labels) <= {*pool.serves, *pool.labels, pool.name.lower()}


def _resized(pool: Pool, setup: Settings) -> Pool:
    machines = int(setup.get("runners", pool.maximum))
    return pool._replace(
        gpus=int(setup.get("gpus", pool.gpus)),
        slots=int(setup.get("slots", pool.slots)),
        minimum=machines if pool.minimum == pool.maximum else min(pool.minimum, machines),
        maximum=machines,
    )


def parse_sweep(
    assignments: Sequence[str], pools: Sequence[str], target: str | None, has_queue: bool
) -> Sweep:
    """Raises LabelcheckError."""
    keys = (*_COUNTS, *((*_TIMES, "clock") if has_queue else ()))
    axes: dict[str, list[float | str]] = {}
    for assignment in assignments:
        key, values = _split(assignment, "--set", keys)
        known = axes.setdefault(key, [])
        known += (v for each in values.split(",") if (v := _value(key, each.strip())) not in known)
    if math.prod(map(len, axes.values())) > limits.SWEEP_SETUPS:
        raise LabelcheckError(f"--set makes more than the limit of {limits.SWEEP_SETUPS} set-ups")
    if pools and not (axes or target):
        raise LabelcheckError("--pool says where --set and --target apply; give one of those")
    wanted = None
    if target:
        measure, seconds = _split(target, "--target", _MEASURES)
        wanted = WaitTarget(measure, _number("--target", seconds, 0, limits.SCENARIO_NUMBER))
    return Sweep(
        setups=[dict(zip(axes, values, strict=True)) for values in product(*axes.values())],
        labels=[label.strip().lower() for each in pools for label in each.split(",")],
        target=wanted,
    )


def _split(text: str, option: str, keys: Sequence[str]) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if (key := key.strip().removeprefix("queue.").replace("-", "_")) not in keys or not value:
        raise LabelcheckError(
            f"{option} takes KEY=VALUE, where KEY is one of {', '.join(keys)}"
            + did_you_mean(key, keys) * (key not in keys)
        )
    return key, value


def _value(key: str, text: str) -> float | str:
    if key == "clock":
        if text not in _CLOCKS:
            raise LabelcheckError(f"clock is {' or '.join(_CLOCKS)}, not `{text}`")
        return text
    number = _number(key, text, *{**_COUNTS, **_TIMES}[key])
    if key in _COUNTS and not isinstance(number, int):
        raise LabelcheckError(f"{key} takes whole numbers, not `{text}`")
    return number


def _number(name: str, text: str, least: float, most: float) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        raise LabelcheckError(f"{name} takes a number from {least:,} to {most:,.0f}, not `{text}`")
    return int(number) if number.is_integer() else number


def worst_wait(result: SideResult, measure: str, labels: Sequence[str]) -> float:
    """Of the chosen pools, in seconds: the median over the seeds."""
    chosen = (use for use in result.first.pools if any(is_chosen(h, labels) for h in use.hosts))
    spreads = (result.spread(f"{measure}_seconds", use.labels) for use in chosen)
    return max((spread.median for spread in spreads if spread), default=0)


def cheapest(experiment: Experiment, target: WaitTarget) -> SideResult | None:
    """Of the sides that meet the target with no violation: by price, GPUs, machines and slots."""

    def size(result: SideResult) -> list[float]:
        hosts = [host for use in result.first.pools for host in use.hosts]
        return [
            sum(host.maximum * host.cost_per_hour for host in hosts),
            sum(host.maximum * host.gpus for host in hosts),
            sum(host.maximum for host in hosts),
            sum(host.capacity for host in hosts),
        ]

    fitting = (
        result
        for result in experiment.results
        if not result.violations
        and worst_wait(result, target.measure, experiment.pool_labels) <= target.seconds
    )
    return min(fitting, key=size, default=None)
