"""Hosts and pools, as both kinds of scenario describe them."""

import math
from collections.abc import Mapping
from typing import Any

from labelcheck import limits
from labelcheck.simulate.core.pools import Pool
from labelcheck.simulate.core.ticks import to_ticks
from labelcheck.simulate.scenario.document import ScenarioDocument

_IDLE_SECONDS = 300


def read_pool(entry: Mapping[str, Any], slots: float, serves: frozenset[str]) -> Pool:
    count = entry.get("count", 1)
    scale = entry.get("autoscale", {"min": count, "max": count})
    written = entry.get("labels") or entry["name"]
    labels = {each.lower() for each in (written if isinstance(written, list) else [written])}
    return Pool(
        name=entry["name"],
        gpus=int(entry.get("gpus", 0)),
        slots=int(slots),
        serves=serves,
        labels=tuple(sorted(labels)),
        memory_mb=entry.get("memory_mb", math.inf),
        minimum=int(scale.get("min", 0)),
        maximum=int(scale["max"]),
        boot=to_ticks(scale.get("boot", 0)),
        idle=to_ticks(scale.get("idle", _IDLE_SECONDS)),
        cost_per_hour=entry.get("cost_per_hour", 0),
        pickup=to_ticks(entry.get("pickup", 0)),
    )


def check_pools(document: ScenarioDocument, key: str, pools: list[Pool]) -> None:
    document.positions_by_name(key)
    machines = 0
    for position, pool in enumerate(pools):
        machines += pool.maximum
        if {"count", "autoscale"} <= document.at(key, position).keys():
            raise document.fault("give either `count` or `autoscale`", key, position, "count")
        if pool.minimum > pool.maximum:
            raise document.fault("`min` is more than `max`", key, position, "autoscale")
        if machines > limits.MACHINES:
            cause = f"more than the limit of {limits.MACHINES:,} machines"
            raise document.fault(cause, key, position)
