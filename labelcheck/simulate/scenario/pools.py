"""Reads the hosts of a queue scenario and the pools of a dispatch scenario."""

import math
from collections.abc import Mapping
from typing import Any

from labelcheck import limits
from labelcheck.simulate.core.cluster import Pool
from labelcheck.simulate.core.ticks import to_ticks
from labelcheck.simulate.scenario.document import ScenarioDocument, as_list

_IDLE_SECONDS = 300


def read_pool(entry: Mapping[str, Any]) -> Pool:
    """Return a host, which serves its labels in any case, or a pool, which serves its queues."""
    count = entry.get("count", 1)
    scale = entry.get("autoscale", {"min": count, "max": count})
    labels = {label.lower() for label in as_list(entry.get("labels") or entry["name"])}
    return Pool(
        name=entry["name"],
        gpus=int(entry.get("gpus", 0)),
        slots=int(entry.get("slots", entry.get("concurrency", 1))),
        serves=frozenset(entry.get("queues", [*labels, entry["name"].lower()])),
        labels=tuple(sorted(labels)),
        memory_mb=entry.get("memory_mb", math.inf),
        minimum=int(scale.get("min", 0)),
        maximum=int(scale["max"]),
        boot=to_ticks(scale.get("boot", 0)),
        idle=to_ticks(scale.get("idle", _IDLE_SECONDS)),
        cost_per_hour=entry.get("cost_per_hour", 0),
        pickup=to_ticks(entry.get("pickup", 0)),
    )


def read_pools(document: ScenarioDocument, key: str, work_key: str) -> list[Pool]:
    """Return the pools under `key`, and check that the scenario has work for them."""
    pools = list(map(read_pool, document.at(key)))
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
    if work_key not in document.data and "load" not in document.data:
        raise document.fault(f"nothing to run: give `{work_key}`, `load` or both")
    return pools
