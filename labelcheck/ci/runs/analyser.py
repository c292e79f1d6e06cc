"""The units about a workflow's runs. Each is analysed only where a rule could find something."""

from collections.abc import Callable, Collection, Hashable, Iterator
from functools import cached_property, partial
from typing import Any

from labelcheck import limits
from labelcheck.ci.model import Job, Leg, Workflow, Workflows
from labelcheck.ci.runs.model import (
    Collision,
    Crowd,
    Failures,
    Loophole,
    Overlaps,
    StaleFilter,
    UnmatchedPattern,
)
from labelcheck.errors import InputError
from labelcheck.files.reads import RunUnit
from labelcheck.files.tree import Tree
from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.actions.documents import Documents
from labelcheck.formats.actions.triggers import PULL_REQUEST_EVENTS
from labelcheck.grouping import grouped
from labelcheck.limits import Budget
from labelcheck.source import Span

_MERGE_EVENTS = (*PULL_REQUEST_EVENTS, "merge_group")


class Runs:
    """What GitHub does with the runs of the project's GPU workflows."""

    def __init__(
        self,
        tree: Tree,
        run_unit: RunUnit,
        workflows: Workflows,
        jobs_in: Callable[[str], list[Job]],
    ) -> None:
        """A unit must take jobs from `jobs_in`, which makes it depend on their workflow."""
        self._tree = tree
        self._run_unit = run_unit
        self._workflows = workflows
        self._jobs_in = jobs_in
        self._documents = Documents(tree)
        self._faults: dict[Note, None] = {}

    @property
    def blind_spots(self) -> list[BlindSpot]:
        """What the analyses so far could not finish."""
        return [
            BlindSpot(span, f"its runs are not checked: {cause}") for span, cause in self._faults
        ]

    @cached_property
    def _gpu_jobs(self) -> dict[str, list[Job]]:
        return grouped((job for job in self._workflows.jobs if job.gpu), lambda job: job.path)

    def _unit(self, kind: str, key: Hashable, analyse: Callable[[Any], Any]) -> Any:
        """Return a unit's result, whose last field is its faults."""
        result = self._run_unit(kind, key, partial(analyse, key))
        self._faults |= dict.fromkeys(result[-1])
        return result

    def stale_filters(self) -> Iterator[list[StaleFilter]]:
        """Yield the stale filters of each GPU workflow."""
        for path, jobs in self._gpu_jobs.items():
            filters = []
            for trigger in self._workflows.by_path[path].triggers.values():
                patterns = tuple(each for each in trigger.paths if each[0][:1] not in ("", "!"))
                started = [job for job in jobs if trigger.event in job.events]
                # GitHub does not apply `paths` to a push of tags.
                if patterns and started and trigger.can_gate:
                    unmatched, _ = self._unit("path filter", patterns, self._unmatched)
                    job = min(started, key=lambda job: bool(job.if_gpu))
                    is_dead = len(unmatched) == len(patterns)
                    if unmatched:
                        filters.append(StaleFilter(trigger, job, unmatched, is_dead))
            yield filters

    def _unmatched(
        self, patterns: tuple[tuple[str, Span], ...]
    ) -> tuple[list[UnmatchedPattern], list[Note]]:
        from labelcheck.ci.runs.path_filters import PathFilters

        filters = PathFilters(self._tree)
        try:
            return list(filter(None, (filters.unmatched(*each) for each in patterns))), []
        except InputError as error:
            return [], [Note(patterns[0][1], error.cause)]

    def collisions(self) -> Iterator[Collision]:
        return (each for overlaps in self._overlaps for each in overlaps.collisions)

    def crowds(self) -> Iterator[Crowd]:
        return (each for overlaps in self._overlaps for each in overlaps.crowds)

    @cached_property
    def _overlaps(self) -> list[Overlaps]:
        found = []
        for path, jobs in self._gpu_jobs.items():
            legs = _legs_that_may_overlap(path, jobs)
            if legs and self._workflows.by_path[path].triggers:
                # Other workflows affect the result only through what they show of the runners.
                key = path, tuple(dict.fromkeys(leg.runner for leg in legs))
                found.append(self._unit("overlaps", key, self._find_overlaps))
        return found

    def _find_overlaps(self, key: tuple[str, object]) -> Overlaps:
        from labelcheck.ci.runs.conditions import hold_together
        from labelcheck.ci.runs.entrants import RouteFollower
        from labelcheck.ci.runs.overlaps import collisions, crowds

        path, result, budget = key[0], Overlaps([], [], []), _budget()
        workflow = self._workflows.by_path[path]
        legs = _legs_that_may_overlap(path, self._jobs_in(path))
        try:
            for event in _own_events(workflow):
                follower = RouteFollower(self._documents, workflow, event, budget)
                entrants = [
                    entrant
                    for leg in legs
                    for entrant in follower.entrants(leg)
                    if hold_together([entrant.conditions], budget)
                ]
                result.collisions.extend(collisions(entrants, budget))
                result.crowds.extend(crowds(entrants, budget))
        except (InputError, RecursionError) as error:
            result.faults.append(_fault(path, error))
        return result

    def loopholes(self, required: Collection[str] | None) -> Iterator[Loophole]:
        """Yield the failures that get past the `required` checks, which may be unknown."""
        if any(job.needs and job.path in self._gpu_jobs for job in self._workflows.jobs):
            from labelcheck.ci.runs.required import MergeRules

            yield from MergeRules(self._workflows, required, self._failures).loopholes()

    def _failures(self, path: str) -> Failures:
        workflow = self._workflows.by_path[path]
        events = [event for event in workflow.triggers if event in _MERGE_EVENTS]
        events = events or [e for e in workflow.triggers if e in ("workflow_call", "push")]
        gpu_jobs = tuple(job.name for job in self._gpu_jobs.get(path, ()))
        key = (path, workflow.name, tuple(events), gpu_jobs)
        failures: Failures = self._unit("failures", key, self._find_failures)
        return failures

    def _find_failures(self, key: tuple[str, str, tuple[str, ...], tuple[str, ...]]) -> Failures:
        from labelcheck.ci.runs.failures import RunOutcomes
        from labelcheck.ci.runs.graph import ancestors_in, starting_contexts

        path, name, events, gpu_jobs = key
        result, budget = Failures({}, {}, []), _budget()
        try:
            root = self._documents.workflow(path)
            ancestors = ancestors_in(root, budget)
            if any(job in before for job, before in ancestors.items()):
                return result  # GitHub refuses a circle of `needs`.
            before = set(gpu_jobs).union(*(ancestors[job] for job in gpu_jobs))
            related = [job for job in ancestors if job in before or ancestors[job] & set(gpu_jobs)]
            for event in events:
                run = RunOutcomes(root, ancestors, starting_contexts(root, event, name), budget)
                result.by_event[event] = run.failures(related)
                for job in filter(ancestors.get, ancestors):
                    if job not in result.dependents or not result.dependents[job].is_gate:
                        result.dependents[job] = run.dependent(job)
        except (InputError, RecursionError) as error:
            return Failures({}, {}, [_fault(path, error)])
        return result


def _budget() -> Budget:
    return Budget(limits.RUN_STEPS, "one workflow's runs")


def _fault(path: str, error: InputError | RecursionError) -> Note:
    cause = error.cause if isinstance(error, InputError) else "an expression is nested too deeply"
    return Note(Span(path), cause)


def _own_events(workflow: Workflow) -> list[str]:
    """Return a workflow's events. `workflow_call` counts only if there is no other."""
    return [e for e in workflow.triggers if e != "workflow_call" or workflow.is_only_called]


def _legs_that_may_overlap(path: str, jobs: list[Job]) -> list[Leg]:
    """Return the GPU legs that claim a group or acquire GPUs, in runs that start in a workflow."""
    return [
        leg
        for job in jobs
        for leg in job.legs
        if leg.concurrency or leg.outer_concurrency or leg.trace.acquisitions
        if leg.is_enabled and leg.route and leg.route[0].path == path and leg.gpu
    ]
