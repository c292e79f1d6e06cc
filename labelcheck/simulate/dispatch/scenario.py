"""A dispatch scenario: read once, and drawn into a load for each seed."""

from bisect import bisect_left
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import LabelcheckError, did_you_mean
from labelcheck.knowledge.routing import REQUEST_TYPES
from labelcheck.simulate.core.clock import to_ticks
from labelcheck.simulate.dispatch.model import DispatchLoad, SimChange, SimRequest
from labelcheck.simulate.dispatch.workers import WorkerDirectory
from labelcheck.simulate.scenario.document import (
    RouteStep,
    ScenarioDocument,
    ScenarioDraft,
    read_pools,
)
from labelcheck.simulate.scenario.draws import Arrivals, Quantity, read_arrivals, read_quantity
from labelcheck.source import Source
from labelcheck.workers.manifest.memory import attempts

_SECONDS = {"interface": 2, "compute": 120, "preview": 10}
_GAP_SECONDS = 20
_CPU_SLOWDOWN = 10
_MEMORY_MB = 64_000


class _RequestEntry(NamedTuple):
    """An entry under `requests` or `load`."""

    worker: str
    type: str
    seconds: Quantity
    needs_mb: Quantity
    name: str  # with the seed, it decides the draws
    arrivals: Arrivals
    route: tuple[RouteStep, ...]


class DispatchScenario:
    def __init__(self, source: Source, directory: WorkerDirectory) -> None:
        """Read a scenario. Raises InputError with the line of the first fault."""
        self._document = document = ScenarioDocument(source, "dispatch")
        self._directory = directory
        self._namesakes = Counter[str]()
        data = document.data
        pools = read_pools(document, "pools", "requests")
        self._entries = [
            self._read_entry(key, position)
            for key in ("requests", "load")
            for position in range(len(data.get(key, ())))
        ]
        self._empty_load = DispatchLoad(
            pools=pools,
            missing_images={pool.name: self._missing_images(at) for at, pool in enumerate(pools)},
            workers=directory.deployed,
            requests=[],
            changes=[self._read_change(at) for at in range(len(data.get("changes", ())))],
            retry=data.get("retry", "panda"),
            cpu_slowdown=data.get("cpu_slowdown", 1),
        )

    def draw(self, seed: int) -> DispatchLoad:
        timetable: list[tuple[_RequestEntry, int, int]] = []
        for entry in self._entries:
            times = entry.arrivals.times(seed, limits.RUN_TASKS + 1)
            timetable += ((entry, run, time) for run, time in enumerate(times))
            self._document.check_limit(len(timetable), limits.RUN_TASKS, "requests", *entry.route)
        requests = [
            SimRequest(
                worker=entry.worker,
                type=entry.type,
                at=time,
                duration=to_ticks(entry.seconds.draw(seed, f"{entry.name}/{run}/seconds")),
                needs_mb=entry.needs_mb.draw(seed, f"{entry.name}/{run}/memory"),
            )
            for entry, run, time in timetable
        ]
        load = self._empty_load._replace(requests=requests)
        sizes = cache(lambda name: attempts(load.workers[name].memory, load.retry))
        retries = sum(bisect_left(sizes(request.worker), request.needs_mb) for request in requests)
        self._document.check_limit(retries, limits.RUN_RETRIES, "retries")
        return load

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

    def _read_entry(self, *route: RouteStep) -> _RequestEntry:
        document = self._document
        entry = document.at(*route)
        worker, request_type = self._worker(*route, "worker"), entry.get("type", "compute")
        name = f"{route[0]}/{worker}/{request_type}"
        self._namesakes[name] += 1
        name += f"/{self._namesakes[name]}"
        once = Arrivals(name, to_ticks(entry.get("at", 0)), gap=Quantity("fixed", 0), runs=1)
        return _RequestEntry(
            worker=worker,
            type=request_type,
            seconds=read_quantity(document, *route, "seconds"),
            needs_mb=read_quantity(document, *route, "needs_mb"),
            name=name,
            arrivals=read_arrivals(document, name, *route) if route[0] == "load" else once,
            route=route,
        )

    def _missing_images(self, position: int) -> frozenset[str]:
        count = len(self._document.at("pools", position).get("missing_images", ()))
        route = ("pools", position, "missing_images")
        return frozenset(self._worker(*route, index) for index in range(count))

    def _read_change(self, position: int) -> SimChange:
        entry = self._document.at("changes", position)
        at = to_ticks(entry["at"])
        if entry.keys() == {"at", "restart"}:
            return SimChange(at, None)
        if entry.keys() == {"at", "worker", "label"}:
            return SimChange(at, self._worker("changes", position, "worker"), _text(entry["label"]))
        cause = "a change is {at, worker, label} or {at, restart: true}"
        raise self._document.fault(cause, "changes", position)


def _text(label: Any) -> str | None:
    """Return a label as text, which every Docker label is. YAML reads `true` as a boolean."""
    if isinstance(label, bool):
        return str(label).lower()
    return None if label is None else str(label)


def one_gpu_queue(load: DispatchLoad) -> DispatchLoad:
    """Return a load that sends every request to the gpu queue, and has only that queue's pools."""
    pools = [pool for pool in load.pools if "gpu" in pool.serves]
    return load._replace(pools=pools, is_routed=False)


def draft_scenario(directory: WorkerDirectory) -> ScenarioDraft:
    """Return the default scenario, in which every worker gets every type of request."""
    names = [name for name in directory.deployed if name not in directory.redundant]
    if not names:
        raise LabelcheckError("the project has no worker to simulate")
    largest = max(attempts(directory.deployed[name].memory)[0] for name in names)
    memory = max(_MEMORY_MB, largest)
    pairs = [(name, request_type) for name in names for request_type in REQUEST_TYPES]
    cpu: dict[str, Any] = {"name": "cpu-box", "queues": ["cpu"], "gpus": 0, "concurrency": 4}
    gpu: dict[str, Any] = {"name": "gpu-box", "queues": ["gpu"], "gpus": 1, "concurrency": 1}
    cpu |= {"memory_mb": memory, "cost_per_hour": 0.2}
    gpu |= {"memory_mb": memory, "cost_per_hour": 1}
    data = {
        "version": 1,
        "retry": next(filter(None, (directory.deployed[n].retry for n in names)), "panda"),
        "cpu_slowdown": _CPU_SLOWDOWN,
        "pools": [cpu, gpu],
        "requests": [
            {"worker": name, "type": kind, "at": turn * _GAP_SECONDS, "seconds": _SECONDS[kind]}
            for turn, (name, kind) in enumerate(pairs)
        ],
    }
    durations = ", ".join(f"{kind} {seconds} s" for kind, seconds in _SECONDS.items())
    assumptions = [
        f"Each worker gets one request of each type; a request arrives every {_GAP_SECONDS} s.",
        f"Durations: {durations}; GPU work takes {_CPU_SLOWDOWN} times as long without a GPU.",
        *(
            f"{pool['name']} runs {pool['concurrency']} at a time in {memory:,.0f} MB, "
            f"and costs {pool['cost_per_hour']:.2f} an hour."
            for pool in (cpu, gpu)
        ),
        "No request runs out of memory.",
    ]
    return ScenarioDraft(data, assumptions)
