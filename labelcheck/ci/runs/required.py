"""Joins what follows from each job's failure with the checks that a merge requires."""

from collections.abc import Callable, Collection, Iterator

from labelcheck import limits
from labelcheck.ci.model import Job, Workflows
from labelcheck.ci.runs.model import Failure, Failures, Loophole
from labelcheck.formats.actions.check_names import SEPARATOR, could_be
from labelcheck.grouping import grouped
from labelcheck.reasons import Assumed, Assumption
from labelcheck.unknowns import is_known


class MergeRules:
    """Finds loopholes. If `required` is None, jobs that look like gates count as required."""

    def __init__(
        self,
        workflows: Workflows,
        required: Collection[str] | None,
        failures: Callable[[str], Failures],
    ) -> None:
        self._workflows = workflows
        self._required = required
        self._failures = failures
        by_path = grouped(workflows.jobs, lambda job: job.path)
        self._jobs = {path: {job.name: job for job in jobs} for path, jobs in by_path.items()}
        self._callers = grouped((job for job in workflows.jobs if job.calls), lambda job: job.calls)
        self._checks: dict[tuple[str, str], list[str]] = {}

    def loopholes(self) -> Iterator[Loophole]:
        for path, jobs in self._jobs.items():
            if any(job.needs for job in jobs.values()) and self._may_matter(path):
                for by_job in self._failures(path).by_event.values():
                    for name in by_job:
                        if not self._blockers(jobs[name], by_job[name]):
                            yield from self._loopholes(jobs[name], by_job)

    def _may_matter(self, path: str) -> bool:
        jobs = self._jobs[path].values()
        if not any(job.gpu for job in jobs):
            return False
        if self._required is not None:
            return bool(self._gating_workflows(path)) and any(map(self._checks_of, jobs))
        triggers = self._workflows.by_path[path].triggers.values()
        is_for_merges = any(each.follows_pushes or each.event == "merge_group" for each in triggers)
        return is_for_merges and any(job.needs and not (job.gpu or job.calls) for job in jobs)

    def _gating_workflows(self, path: str) -> list[str]:
        """Return the workflows that can hold up a merge, among this one and those that call it."""
        paths = [path]
        for each in paths:
            paths += {job.path for job in self._callers.get(each, ())}.difference(paths)
        by_path = self._workflows.by_path
        return [p for p in paths if any(each.can_gate for each in by_path[p].triggers.values())]

    def _checks_of(self, job: Job) -> list[str]:
        """Return the required checks that a job may report."""
        key = job.path, job.name
        if key not in self._checks:
            if self._required is None:
                dependent = self._failures(job.path).dependents.get(job.name)
                found = list(job.checks) if dependent and dependent.is_gate else []
            else:
                found = [r for r in self._required if any(could_be(c, r) for c in job.checks)]
            self._checks[key] = found
        return self._checks[key]

    def _blockers(self, failing: Job, failure: Failure) -> list[Job]:
        """Return the jobs whose required checks may fail, or never be reported, after a failure."""
        own = [failing] if self._checks_of(failing) else []
        return own or self._later_blockers(failing.path, failure, depth=0)

    def _later_blockers(self, path: str, failure: Failure, depth: int) -> list[Job]:
        blockers = []
        for name, result in failure.changes.items():
            job = self._jobs[path][name]
            reported = self._failures(path).dependents[name].skipped_name
            # A skipped call or matrix reports once, so a check of its jobs or legs stays pending.
            is_pending = result == "skipped" and not all(
                (f"{SEPARATOR}{check}".endswith(SEPARATOR + reported) and not job.calls)
                or check == reported
                for check in self._checks_of(job)
            )
            if self._checks_of(job) and (is_pending or result == "unknown"):
                blockers.append(job)
        if blockers or self._required is None or depth >= limits.CALL_DEPTH:
            return blockers
        for caller in self._callers.get(path, ()):  # The job that calls this workflow fails too.
            first_event = next(iter(self._failures(caller.path).by_event.values()), {})
            outer = first_event.get(caller.name)
            if outer and (blockers := self._later_blockers(caller.path, outer, depth + 1)):
                return blockers
        return []

    def _loopholes(self, failing: Job, by_job: dict[str, Failure]) -> Iterator[Loophole]:
        """Yield each required check that relies on a job which this failure skips."""
        jobs, failure = self._jobs[failing.path], by_job[failing.name]
        dependents = self._failures(failing.path).dependents
        skipped = [jobs[name] for name, result in failure.changes.items() if result == "skipped"]
        lost = [job for job in (failing, *skipped) if job.gpu]
        gates: dict[str, Job] = {}
        for job in skipped:
            before = dependents[job.name].ancestors
            gpu_job = next((each for each in lost if each is job or each.name in before), None)
            if gpu_job and job.name in by_job:
                for gate in self._blockers(job, by_job[job.name]):
                    if gate.path == job.path:
                        gates.setdefault(gate.name, gpu_job)
        for name, gpu_job in gates.items():
            gate = jobs[name]
            check = next((each for each in self._checks_of(gate) if each in gate.checks), "")
            if check and is_known(check):
                is_skipped = failure.changes.get(name) == "skipped"
                only_reports = dependents[name].only_reports
                assumption = self._assumed(check, gpu_job, failure)
                indirect = sorted(dependents[name].ancestors.difference(gate.needs))
                yield Loophole(
                    failing, gpu_job, gate, check, is_skipped, only_reports, indirect, assumption
                )

    def _assumed(self, check: str, gpu_job: Job, failure: Failure) -> Assumption | None:
        if self._required is None:
            return Assumption(Assumed.CHECK_REQUIRED, check, setting=check)
        if failure.doubts:
            return Assumption(Assumed.GATE_ACCEPTS_SKIP, span=min(failure.doubts.values()))
        return gpu_job.if_gpu
