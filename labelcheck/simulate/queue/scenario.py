"""A queue scenario: read once, and drawn into a load for each seed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import did_you_mean
from labelcheck.simulate.core.clock import to_ticks
from labelcheck.simulate.queue.model import Gate, QueueLoad, QueueSettings, SimJob, SimTask
from labelcheck.simulate.scenario.document import (
    RouteStep,
    ScenarioDocument,
    as_list,
    normal_form,
    read_pools,
)
from labelcheck.simulate.scenario.draws import Arrivals, Quantity, read_arrivals, read_quantity
from labelcheck.source import Source

DEFAULT_SETTINGS: dict[str, Any] = {"poll": 5, "reserve_after": 300, "clock": "queued"}
BRANCH = "{branch}"  # in a concurrency group's name

_UNIFORM = Quantity("uniform", 0, 1_000_000)  # the range is wide because draws are rounded


class _JobEntry(NamedTuple):
    """A job, with what is drawn anew for each arrival."""

    job: SimJob
    chance: float | None  # the share of arrivals that run the job, if not all do
    durations: dict[int, tuple[Quantity, str]]  # of the random tasks, with the draw's key


class _Batch(NamedTuple):
    """Jobs that may need one another: those listed one by one, or those of an entry in `load`."""

    entries: list[_JobEntry]
    branches: int
    arrivals: Arrivals | None
    route: tuple[RouteStep, ...]


class QueueScenario:
    def __init__(self, source: Source) -> None:
        """Read a scenario. Raises InputError with the line of the first fault."""
        self._document = document = ScenarioDocument(source, "queue")
        data = document.data
        self._pools = read_pools(document, "hosts", "jobs")
        self._settings = read_settings(data.get("queue", {}))
        self._batches = [self._read_batch(None)] if "jobs" in data else []
        loads = document.positions_by_name("load") if "load" in data else {}
        for name, position in loads.items():
            arrivals = read_arrivals(document, name, "load", position)
            self._batches.append(self._read_batch(arrivals, "load", position))

    def draw(self, seed: int) -> QueueLoad:
        jobs: list[SimJob] = []
        for run, (batch, number, time) in enumerate(self._timetable(seed)):
            jobs += _draw(batch, seed, number, time, run, first=len(jobs))
        return QueueLoad(self._pools, self._settings, jobs)

    def _timetable(self, seed: int) -> list[tuple[_Batch, int, int]]:
        """Return each arrival's batch, number and time. Refuse too much load before making jobs."""
        timetable: list[tuple[_Batch, int, int]] = []
        tasks = needs = 0
        for batch in self._batches:
            size = sum(len(entry.job.tasks) for entry in batch.entries)
            enough = limits.RUN_TASKS // max(size, 1) + 1
            times = batch.arrivals.times(seed, enough) if batch.arrivals else [0]
            tasks += size * len(times)
            needs += sum(len(entry.job.needs) for entry in batch.entries) * len(times)
            self._document.check_limit(tasks, limits.RUN_TASKS, "tasks", *batch.route)
            self._document.check_limit(needs, limits.RUN_NEEDS, "needs", *batch.route)
            timetable += ((batch, number, time) for number, time in enumerate(times, 1))
        return timetable

    def _read_batch(self, arrivals: Arrivals | None, *route: RouteStep) -> _Batch:
        document = self._document
        positions = document.positions_by_name(*route, "jobs")
        # An unquoted 3.10 may also be called 3.1, unless a job has that name.
        positions = {normal_form(name): at for name, at in positions.items()} | positions
        entries, namesakes = [], Counter[str]()
        for position, entry in enumerate(document.at(*route, "jobs")):
            place = (*route, "jobs", position)
            job = read_job(entry, self._read_needs(entry, positions, place), arrivals)
            self._check(job, place)
            if ("matrix" in entry) != ("max_parallel" in entry):
                raise document.fault("`matrix` and `max_parallel` go together", *place)
            durations = {}
            for index, task in enumerate(entry["tasks"]):
                if isinstance(task["seconds"], dict):
                    key = normal_form(task.get("work", job.tasks[index].name))
                    namesakes[key] += 1
                    quantity = read_quantity(document, *place, "tasks", index, "seconds")
                    durations[index] = quantity, f"{key}/{namesakes[key]}"
            entries.append(_JobEntry(job, entry.get("chance"), durations))
        self._refuse_cycles([entry.job for entry in entries], route)
        branches = int(document.at(*route).get("branches", 1))
        return _Batch(entries, branches, arrivals, route or ("jobs",))

    def _read_needs(
        self, entry: Any, positions: dict[str, int], place: tuple[RouteStep, ...]
    ) -> tuple[int, ...]:
        needs = []
        for index, name in enumerate(as_list(entry.get("needs", []))):
            position = positions.get(name, positions.get(normal_form(name)))
            if position is None:
                hint = did_you_mean(name, islice(positions, limits.SUGGESTED_NAMES))
                cause = f"no job is called `{name}`{hint}"
                raise self._document.fault(cause, *place, "needs", index)
            needs.append(position)
        return tuple(dict.fromkeys(needs))

    def _check(self, job: SimJob, place: tuple[RouteStep, ...]) -> None:
        fault = self._document.fault
        if job.allocator != "queue" and len(job.tasks) > 1:
            raise fault(f"a job with `allocator: {job.allocator}` has one task", *place, "tasks")
        if job.killed_at is not None and job.killed_at < job.at:
            raise fault("`killed_at` is before `at`; both count from 0", *place, "killed_at")
        for index, task in enumerate(job.tasks):
            if not task.gpus and job.allocator != "none":
                cause = "`gpus` must be at least 1, unless the job has `allocator: none`"
                raise fault(cause, *place, "tasks", index, "gpus")

    def _refuse_cycles(self, jobs: list[SimJob], route: tuple[RouteStep, ...]) -> None:
        graph = {position: job.needs for position, job in enumerate(jobs) if job.needs}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            names = [f"`{jobs[position].name}`" for position in cycle]
            chain = " needs ".join(names if len(names) < 9 else [*names[:6], "...", names[-1]])
            route = (*route, "jobs", cycle[0], "needs")
            raise self._document.fault(f"a cycle of needs: {chain}", *route) from None


def read_settings(written: Mapping[str, Any]) -> QueueSettings:
    queue = {**DEFAULT_SETTINGS, **written}
    return QueueSettings(to_ticks(queue["poll"]), to_ticks(queue["reserve_after"]), queue["clock"])


def _read_gates(entry: Mapping[str, Any]) -> Iterator[Gate]:
    """Yield a job's gates. `gates_of_run` then gives them their names for one run."""
    for key in ("workflow_concurrency", "matrix", "concurrency"):
        if key == "matrix" and key in entry:
            yield Gate(entry[key], "wait", int(entry.get("max_parallel", 1)), is_matrix=True)
        elif key in entry:
            cancels, waits = entry[key].get("cancel_in_progress"), entry[key].get("queue") == "max"
            yield Gate(
                name=entry[key]["group"].lower(),
                policy="cancel" if cancels else "wait" if waits else "replace",
                is_for_workflow=key == "workflow_concurrency",
            )


def gates_of_run(gates: Iterable[Gate], run: int, branch: str) -> tuple[Gate, ...]:
    """Name the gates for a run: a matrix holds within the run, and a group across runs."""
    return tuple(
        gate._replace(name=f"matrix {run} {gate.name}")
        if gate.is_matrix
        else gate._replace(name="group " + gate.name.replace(BRANCH, branch))
        for gate in gates
    )


def read_job(entry: Any, needs: tuple[int, ...], arrivals: Arrivals | None) -> SimJob:
    tasks = tuple(
        SimTask(
            name=task.get("name", entry["name"]),
            gpus=int(task["gpus"]),
            duration=0 if isinstance(task["seconds"], dict) else to_ticks(task["seconds"]),
            fails=task.get("fails", False),
            cpu_work=task.get("cpu_work", False),
        )
        for task in entry["tasks"]
    )
    return SimJob(
        name=entry["name"],
        at=to_ticks(entry.get("at", 0)),
        allocator=entry.get("allocator", "queue"),
        tasks=tasks,
        runs_on=frozenset(label.lower() for label in as_list(entry.get("runs_on", []))),
        needs=needs,
        setup=to_ticks(entry.get("setup", 0)),
        cleanup=to_ticks(entry.get("cleanup", 0)),
        gates=tuple(_read_gates(entry)),
        killed_at=to_ticks(entry["killed_at"]) if "killed_at" in entry else None,
        timeout=to_ticks(entry["timeout"]) if "timeout" in entry else None,
        release=entry.get("release", True),
        workflow=entry.get("workflow", arrivals.name if arrivals else ""),
    )


def _draw(
    batch: _Batch, seed: int, number: int, time: int, run: int, first: int
) -> Iterator[SimJob]:
    """Yield the jobs of one arrival. They will lie in the load from position `first` on."""
    prefix = draw_prefix = ""
    if batch.arrivals:
        prefix = f"{batch.arrivals.name}#{number}/"
        draw_prefix = f"{normal_form(batch.arrivals.name)}#{number}/"

    def fraction(key: str) -> float:
        return _UNIFORM.draw(seed, draw_prefix + key) / _UNIFORM.high

    present = (
        position
        for position, (job, chance, _) in enumerate(batch.entries)
        if chance is None or fraction(f"{job.name}/chance") < chance
    )
    places = {position: place for place, position in enumerate(present, first)}
    branch = str(int(fraction("branch") * batch.branches)) if batch.branches > 1 else "0"
    for position in places:
        job, _, durations = batch.entries[position]
        tasks = list(job.tasks)
        for index, (quantity, key) in durations.items():
            seconds = quantity.draw(seed, draw_prefix + key)
            tasks[index] = tasks[index]._replace(duration=to_ticks(seconds))
        yield job._replace(
            name=prefix + job.name,
            at=time + job.at,
            tasks=tuple(tasks),
            needs=tuple(places[need] for need in job.needs if need in places),
            killed_at=None if job.killed_at is None else time + job.killed_at,
            run=run,
            gates=gates_of_run(job.gates, run, branch),
        )


def everything_on_the_queue(load: QueueLoad) -> QueueLoad:
    """Return a load in which each job that shares a host's GPUs calls the queue instead."""

    def moves(job: SimJob) -> bool:
        if job.allocator != "none":
            return job.allocator == "legacy"
        hosts = (host for host in load.pools if job.runs_on <= host.serves)
        return job.tasks[0].gpus > 0 and any(host.slots > 1 for host in hosts)

    jobs = [job._replace(allocator="queue") if moves(job) else job for job in load.jobs]
    return load._replace(jobs=jobs)
