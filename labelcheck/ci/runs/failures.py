"""Works out which jobs GitHub skips, and which still pass, when one job of a workflow fails."""

from collections.abc import Iterable, Mapping
from typing import Any

from labelcheck.ci.runs.gate_steps import GateSteps, Verdict, gate_pattern
from labelcheck.ci.runs.graph import needs_of
from labelcheck.ci.runs.model import Dependent, Failure, Result
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.check_names import skipped_name
from labelcheck.formats.actions.expressions.evaluation import STATUS_CHECK, Contexts, holds, resolve
from labelcheck.limits import Budget
from labelcheck.unknowns import unknown


class _Outputs(dict[str, str]):
    """The outputs of a job that has run. Each is unknown, and `toJSON` shows none."""

    def __contains__(self, name: object) -> bool:
        return name != "*"

    def __missing__(self, name: str) -> str:
        return unknown(f"outputs.{name}")


class RunOutcomes:
    """The runs of one workflow under one event. A job whose `if` may be true is taken to run."""

    def __init__(
        self,
        root: Node,
        ancestors: Mapping[str, frozenset[str]],
        contexts: Contexts,
        budget: Budget,
    ) -> None:
        self._root = root
        self._jobs = root.fields_at("jobs")
        self._ancestors = ancestors
        self._contexts = contexts
        self._budget = budget
        self._normal: dict[str, Result] = {}
        for name in ancestors:
            self._normal[name] = "success" if self._runs(name, self._normal) else "skipped"

    def failures(self, names: Iterable[str]) -> dict[str, Failure]:
        """Return what follows from the failure of each of these jobs that runs and can fail."""
        return {
            name: self._failure(name)
            for name in names
            if self._normal[name] == "success"
            and resolve(self._jobs[name].get("continue-on-error"), self._contexts) in (None, False)
        }

    def dependent(self, name: str) -> Dependent:
        job = self._jobs[name]
        only_reports = self._verdict(name, self._normal).only_reports
        if STATUS_CHECK.search(job.text_at("if")):
            text = job.source.text[job.start : job.end]
            is_gate = gate_pattern("fails").search(text.partition("steps:")[2])
        else:
            is_gate = gate_pattern("gate_names").search(f"{name} {job.text_at('name')}")
        is_gate = is_gate if only_reports and self._normal[name] == "success" else None
        reported = skipped_name(name, job, self._contexts)
        return Dependent(self._ancestors[name], reported, only_reports, bool(is_gate))

    def _failure(self, failing: str) -> Failure:
        failure, results = Failure({}, {}), dict(self._normal)
        results[failing] = "failure"
        self._budget.spend(len(results) // 10)
        for name in (name for name, before in self._ancestors.items() if failing in before):
            results[name] = "skipped"
            if self._runs(name, results):
                verdict = self._verdict(name, results)
                results[name] = "success" if verdict.passes else "unknown"
                if verdict.passes and verdict.doubt:
                    failure.doubts[name] = verdict.doubt
            if results[name] != "skipped" or self._normal[name] != "skipped":
                failure.changes[name] = results[name]
        return failure

    def _runs(self, name: str, results: Mapping[str, Result]) -> bool:
        """Return whether a job may run. A failure or a skip reaches all the jobs after it."""
        self._budget.spend(1 + len(self._ancestors[name]) // 10)
        before = {results.get(each) for each in self._ancestors[name]}
        status = (
            "failure" if "failure" in before else "skipped" if "skipped" in before else "success"
        )
        condition = self._jobs[name].get("if")
        return (
            holds(condition, self._given(name, results) if condition else {}, status) is not False
        )

    def _verdict(self, name: str, results: Mapping[str, Result]) -> Verdict:
        normal = self._given(name, self._normal)
        steps = GateSteps(self._root, self._jobs[name], normal, self._budget)
        return steps.verdict(self._given(name, results))

    def _given(self, name: str, results: Mapping[str, Result]) -> Contexts:
        needs: dict[str, Any] = {}
        for need in needs_of(self._root, name):
            result = results.get(need, "unknown")
            needs[need] = {
                "result": unknown("result") if result == "unknown" else result,
                "outputs": {} if result in ("skipped", "failure") else _Outputs(),
            }
        return {**self._contexts, "needs": needs}
