"""The set-ups that `--set`, `--pool` and `--target` ask for."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import LabelcheckError, did_you_mean
from labelcheck.simulate.core.clock import to_ticks
from labelcheck.simulate.core.cluster import Pool
from labelcheck.simulate.dispatch.model import DispatchLoad
from labelcheck.simulate.queue.model import QueueLoad

Load = QueueLoad | DispatchLoad
Setup = Mapping[str, Any]  # a value for each key of `--set`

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
    setups: Sequence[Setup]  # a single empty one, if nothing is set
    labels: Sequence[str]  # only pools with all of these are changed and held to the target
    target: WaitTarget | None

    def chooses(self, pool: Pool) -> bool:
        """Return whether a pool has every label. Tables join a pool's labels with `+`."""
        own = {*pool.serves, *pool.labels, pool.name.lower()}
        return all(label in own or own.issuperset(label.split("+")) for label in self.labels)

    def apply(self, load: Load, setup: Setup) -> Load:
        """Return the load with its chosen pools, and its queue's settings, changed."""
        if not any(map(self.chooses, load.pools)):
            known = "; ".join(", ".join(pool.labels) for pool in load.pools[:20])
            raise LabelcheckError(f"no pool has {', '.join(self.labels)}; the pools are: {known}")
        pools = [_resized(pool, setup) if self.chooses(pool) else pool for pool in load.pools]
        if isinstance(load, DispatchLoad):
            return load._replace(pools=pools)
        changes: dict[str, Any] = {key: to_ticks(setup[key]) for key in _TIMES if key in setup}
        settings = load.settings._replace(clock=setup.get("clock", load.settings.clock), **changes)
        return load._replace(pools=pools, settings=settings)


AS_GIVEN = Sweep(setups=[{}], labels=(), target=None)


def _resized(pool: Pool, setup: Setup) -> Pool:
    machines = setup.get("runners", pool.maximum)
    return pool._replace(
        gpus=setup.get("gpus", pool.gpus),
        slots=setup.get("slots", pool.slots),
        minimum=machines if pool.minimum == pool.maximum else min(pool.minimum, machines),
        maximum=machines,
    )


def parse_sweep(
    assignments: Sequence[str], pools: Sequence[str], target: str | None, has_queue: bool
) -> Sweep:
    """Parse the values of `--set`, `--pool` and `--target`. Raises LabelcheckError."""
    keys = [*_COUNTS, *_TIMES, "clock"] if has_queue else [*_COUNTS]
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
        hint = "" if key in keys else did_you_mean(key, keys)
        choices = ", ".join(keys)
        raise LabelcheckError(f"{option} takes NAME=VALUE, where NAME is one of {choices}{hint}")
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
        what = "a number" if name in _COUNTS else "a number of seconds"
        raise LabelcheckError(f"{name} takes {what} from {least:,} to {most:,.0f}, not `{text}`")
    return int(number) if number.is_integer() else number
