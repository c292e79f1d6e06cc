"""A dispatch scenario: read once, and drawn into a workload for each seed."""

from bisect import bisect_left
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import did_you_mean
from labelcheck.simulate.core.ticks import to_ticks
from labelcheck.simulate.dispatch.model import DispatchChange, DispatchLoad, DispatchRequest
from labelcheck.simulate.dispatch.workers import WorkerDirectory
from labelcheck.simulate.scenario.distributions import (
    Arrivals,
    Quantity,
    read_arrivals,
    read_quantity,
)
from labelcheck.simulate.scenario.document import RouteStep, ScenarioDocument
from labelcheck.simulate.scenario.pools import check_pools, read_pool
from labelcheck.source import Source
from labelcheck.workers.manifest.memory import attempts


class _Demand(NamedTuple):
    """One request, or an entry in `load`."""

    worker: str
    type: str
    seconds: Quantity
    needs_mb: Quantity
    name: str  # what its draws depend on
    when: int | Arrivals
    route: tuple[RouteStep, ...]


class DispatchScenario:
    def __init__(self, source: Source, directory: WorkerDirectory) -> None:
        """Raises InputError with the line of the first fault."""
        self._document = document = ScenarioDocument(source, "dispatch")
        self._directory = directory
        self._namesakes = Counter[str]()
        data = document.data
        pools = [
            read_pool(pool, pool.get("concurrency", 1), frozenset(pool["queues"]))
            for pool in data["pools"]
        ]
        check_pools(document, "pools", pools)
        if "requests" not in data and "load" not in data:
            raise document.fault("nothing to run: give `requests`, `load` or both")
        self._demands = [
            self._read_demand(key, position)
            for key in ("requests", "load")
            for position in range(len(data.get(key, ())))
        ]
        self._idle = DispatchLoad(
            pools=pools,
            missing_images={pool.name: self._missing_images(at) for at, pool in enumerate(pools)},
            workers=directory.deployed,
            requests=[],
            changes=[self._read_change(at) for at in range(len(data.get("changes", ())))],
            retry=data.get("retry", "panda"),
            cpu_slowdown=data.get("cpu_slowdown", 1),
        )

    def workload(self, seed: int) -> DispatchLoad:
        timetable: list[tuple[_Demand, int, int]] = []
        for demand in self._demands:
            times = demand.when.times(seed) if isinstance(demand.when, Arrivals) else [demand.when]
            timetable += (
                (demand, run, time) for run, time in enumerate(islice(times, limits.RUN_TASKS + 1))
            )
            if len(timetable) > limits.RUN_TASKS:
                cause = f"more than the limit of {limits.RUN_TASKS:,} requests in one run"
                raise self._document.fault(cause, *demand.route)
        requests = [
            DispatchRequest(
                worker=demand.worker,
                type=demand.type,
                at=time,
                duration=to_ticks(demand.seconds.draw(seed, f"{demand.name}/{run}/seconds")),
                needs_mb=demand.needs_mb.draw(seed, f"{demand.name}/{run}/memory"),
            )
            for demand, run, time in timetable
        ]
        self._limit_attempts(requests)
        return self._idle._replace(requests=requests)

    def _limit_attempts(self, requests: list[DispatchRequest]) -> None:
        workers, retry = self._idle.workers, self._idle.retry
        asked = {request.worker for request in requests}
        ladders = {name: attempts(workers[name].memory, retry) for name in asked}
        failures = sum(bisect_left(ladders[each.worker], each.needs_mb) for each in requests)
        if failures > limits.RUN_RETRIES:
            raise self._document.fault(
                f"more than the limit of {limits.RUN_RETRIES:,} retries in one run"
            )

    def _worker(self, *route: RouteStep) -> str:
        name, directory = str(self._document.at(*route)), self._directory
        meanings = [name] if name in directory.deployed else directory.meanings(name)
        if len(meanings) == 1:
            return meanings[0]
        if meanings:
            cause = f"`{name}` could be {' or '.join(f'`{each}`' for each in meanings[:5])}"
        else:
            hint = did_you_mean(name, directory.deployed) or "; `labelcheck workers` lists them"
            cause = f"unknown worker `{name}`{hint}"
        raise self._document.fault(cause, *route)

    def _read_demand(self, *route: RouteStep) -> _Demand:
        document = self._document
        entry = document.at(*route)
        worker, request_type = self._worker(*route, "worker"), entry.get("type", "compute")
        name = f"{route[0]}/{worker}/{request_type}"
        self._namesakes[name] += 1
        name += f"/{self._namesakes[name]}"
        is_load = route[0] == "load"
        return _Demand(
            worker=worker,
            type=request_type,
            seconds=read_quantity(document, entry["seconds"], *route, "seconds"),
            needs_mb=read_quantity(document, entry.get("needs_mb", 0), *route, "needs_mb"),
            name=name,
            when=read_arrivals(document, name, *route) if is_load else to_ticks(entry.get("at", 0)),
            route=route,
        )

    def _missing_images(self, position: int) -> frozenset[str]:
        count = len(self._document.at("pools", position).get("missing_images", ()))
        route = ("pools", position, "missing_images")
        return frozenset(self._worker(*route, index) for index in range(count))

    def _read_change(self, position: int) -> DispatchChange:
        entry = self._document.at("changes", position)
        at = to_ticks(entry["at"])
        if entry.keys() == {"at", "restart"}:
            return DispatchChange(at, None)
        if entry.keys() == {"at", "worker", "label"}:
            return DispatchChange(
                at, self._worker("changes", position, "worker"), _text(entry["label"])
            )
        cause = "a change is {at, worker, label} or {at, restart: true}"
        raise self._document.fault(cause, "changes", position)


def _text(label: Any) -> str | None:
    """YAML reads a bare `true` as a boolean; to Docker every label is text."""
    if isinstance(label, bool):
        return str(label).lower()
    return None if label is None else str(label)


def one_gpu_queue(workload: DispatchLoad) -> DispatchLoad:
    """No routing: every request goes to the gpu queue, and the pools of the other are gone."""
    pools = [pool for pool in workload.pools if "gpu" in pool.serves]
    return workload._replace(pools=pools, is_routed=False)
