"""Expands jobs into legs, through the reusable workflows that they call."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.ci.gpus.trace import Gap, Trace
from labelcheck.ci.jobs.run_step import StepAnalyzer
from labelcheck.ci.jobs.steps import LOCAL, JobSteps
from labelcheck.ci.model import Leg, Runner, Step
from labelcheck.ci.runners import Runners, Selector, names_gpu_test, selectors
from labelcheck.errors import InputError
from labelcheck.files.tree import join
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.actions.check_names import ANY_JOB, SEPARATOR, check_name, skipped_name
from labelcheck.formats.actions.documents import Documents, fields, passed_inputs
from labelcheck.formats.actions.expressions.evaluation import (
    Contexts,
    alternatives,
    holds,
    resolve,
    resolve_text,
)
from labelcheck.formats.actions.expressions.values import ChosenInputs, Open, as_number, is_settled
from labelcheck.formats.actions.matrix import expand, leg_name
from labelcheck.formats.actions.needs import in_order, result_of
from labelcheck.formats.actions.triggers import Concurrency, read_concurrency
from labelcheck.knowledge.tools import names
from labelcheck.limits import LimitReached
from labelcheck.unknowns import unknown


class Start(NamedTuple):
    """How a workflow comes to run."""

    inputs: Mapping[str, Any]
    event_inputs: Mapping[str, Any]  # those of the outermost workflow
    callers: tuple[Note, ...] = ()
    is_default: bool = True  # False where a person has chosen the inputs
    is_live: bool = True  # False under a job that is switched off
    check_prefix: str = ""  # the callers' part of a check's name
    concurrency: tuple[Concurrency, ...] = ()  # of the callers, and of the workflows they call
    results: dict[str, Any] | None = None  # the `needs` context, as this run's jobs fill it


class Draft(NamedTuple):
    """A leg whose runner cannot be described until every job has been followed."""

    leg: Leg
    selectors: tuple[Selector, ...]
    start: Start


def called_path(job: Node) -> str | None:
    uses = job.get("uses")
    text = uses.text.strip() if uses else ""
    return join("", text[2:]) if text.startswith(LOCAL) else None


def number(node: Node | None, contexts: Contexts) -> float | None:
    value = as_number(resolve(node, contexts))
    return value if 0 < value < 1e9 else None


def contexts_of(start: Start) -> Contexts:
    texts = {
        name: str(value).lower() if isinstance(value, bool) else value
        for name, value in start.event_inputs.items()
    }
    inputs = Open if start.callers else ChosenInputs
    event = Open("github.event", {"inputs": inputs("github.event.inputs", texts)})
    github = Open("github", {"workspace": WORKSPACE, "event": event})
    needs = Open("needs", start.results)
    return {"github": github, "inputs": inputs("inputs", start.inputs), "needs": needs}


class Expander:
    def __init__(self, analyzer: StepAnalyzer, documents: Documents, runners: Runners) -> None:
        self.analyzer = analyzer
        self.documents = documents
        self.runners = runners
        self.drafts: dict[tuple[str, str], list[Draft]] = defaultdict(list)  # by path and job
        self.checks: dict[tuple[str, str], list[str]] = defaultdict(list)  # likewise
        self._reported: list[str] = []  # every check so far, so that a caller gets its callees'

    def job(self, root: Node, name: str, start: Start) -> list[Draft]:
        """A job that is past a limit is a fault, and one leg of which nothing is known."""
        first_check = len(self._reported)
        try:
            drafts = self._job(root, name, start)
        except InputError as error:
            if isinstance(error, LimitReached) and start.callers:
                raise
            self.analyzer.project.faults.append(error)
            drafts = [_unknown(root, name, start, Note(error.span, error.cause))]
            self._report(start, ANY_JOB)
        self.checks[root.source.path, name] += self._reported[first_check:]
        self.drafts[root.source.path, name] += drafts
        return drafts

    def _report(self, start: Start, check: str) -> None:
        if start.is_default and start.is_live:
            self._reported.append(start.check_prefix + check)

    def _job(self, root: Node, name: str, start: Start) -> list[Draft]:
        job, outer = root.fields["jobs"].fields[name], contexts_of(start)
        if holds(job.get("if"), outer) is False:
            self._report(start, skipped_name(name, job, outer))
            if start.callers or not start.is_default:
                return []
            start = start._replace(is_live=False)
        drafts, outputs = [], []
        # Inputs that a person chooses do not settle a name, whatever their defaults.
        naming = outer if start.callers else contexts_of(Start({}, {}))
        for matrix, named, may_have_siblings in expand(job.get("strategy", "matrix"), outer):
            self.analyzer.spend(10, job)
            contexts = {**outer, "matrix": matrix}
            check = check_name(name, job, {**naming, "matrix": matrix}, named)
            if may_have_siblings:
                sibling = unknown("matrix")
                own = check_name(name, job, {**naming, "matrix": sibling}, sibling)
                self._report(start, own + (SEPARATOR + ANY_JOB) * bool(job.get("uses")))
            if job.get("uses"):
                caller = start._replace(check_prefix=start.check_prefix + check + SEPARATOR)
                drafts += self._call(root, name, caller, contexts)
                continue
            self._report(start, check)
            steps = JobSteps(self.analyzer, self.documents, root, job)
            possible = selectors(job.get("runs-on"), contexts)
            steps.follow(contexts, possible, all(map(self.runners.is_hosted, possible)))
            outputs.append(steps.outputs)
            leg = _leg(steps, name, start, contexts, job.get("runs-on"))
            drafts.append(Draft(leg._replace(check=start.check_prefix + check), possible, start))
        if start.results is not None and start.is_live:
            start.results[name] = result_of(name, outputs)
        return drafts

    def _remote(self, root: Node, name: str, start: Start, contexts: Contexts) -> Draft | None:
        """A call of another repository's workflow, where its inputs plainly name the runner."""
        job = root.fields["jobs"].fields[name]
        runs_on, script = (
            next((n for k, n in fields(job, "with").items() if k in names("actions", kind)), None)
            for kind in ("runner_inputs", "script_inputs")
        )
        if runs_on is None:
            return None
        steps = JobSteps(self.analyzer, self.documents, root, job)
        why = Note(job.fields["uses"].span, "the rest of this workflow cannot be read here")
        steps.trace.gaps.append(Gap((why,)))
        if script:
            steps.follow_script(script, contexts)
        leg = _leg(steps, name, start, contexts, runs_on)._replace(is_remote=True)
        return Draft(leg, selectors(runs_on, contexts), start)

    def _call(self, root: Node, name: str, start: Start, contexts: Contexts) -> list[Draft]:
        job = root.fields["jobs"].fields[name]
        place, path = job.fields["uses"].span, called_path(job)
        exists = path is not None and self.documents.tree.exists(path)
        called = self.documents.workflow(path) if path and exists else None
        if called is None:
            self._report(start, ANY_JOB)
            remote = None if path else self._remote(root, name, start, contexts)
            why = Note(place, "this workflow cannot be read here")
            return [remote or _unknown(root, name, start, why)]
        if path in (place.path, *(caller.span.path for caller in start.callers)):
            return [_unknown(root, name, start, Note(place, "this workflow calls itself"))]
        if len(start.callers) >= limits.CALL_DEPTH:
            raise InputError(place, f"workflows go deeper than the limit of {limits.CALL_DEPTH}")
        declared = fields(called, "on", "workflow_call", "inputs")
        inputs = passed_inputs(declared, job.get("with"), contexts)
        groups = (read_concurrency(job, contexts), read_concurrency(called, {"inputs": inputs}))
        inner = start._replace(
            inputs=inputs,
            callers=(*start.callers, Note(place, f"job `{name}` calls this workflow")),
            concurrency=(*start.concurrency, *filter(None, groups)),
            results={},
        )
        return [draft for each in in_order(called) for draft in self.job(called, each, inner)]


def _leg(steps: JobSteps, name: str, start: Start, contexts: Contexts, runs_on: Node | None) -> Leg:
    root, job = steps.root, steps.job
    place = job.key("runs-on") if job.get("runs-on") else runs_on or root.fields["jobs"].key(name)
    return Leg(
        path=root.source.path,
        job=name,
        name=leg_name(name, contexts["matrix"]),
        runner=Runner(),
        runs_on=place.source.span(place.start),
        trace=steps.trace,
        callers=start.callers,
        timeout_minutes=number(job.get("timeout-minutes"), contexts),
        concurrency=read_concurrency(job, contexts),
        outer_concurrency=start.concurrency,
        container=steps.container,
        inputs=tuple(steps.inputs),
        has_time_limit=bool(job.get("timeout-minutes")) or steps.are_all_limited,
        is_named_gpu_test=names_gpu_test(name, root.source.path.rpartition("/")[2]),
        unsettled_labels=tuple(_unsettled(runs_on, contexts)) if runs_on else (),
        steps=_steps(job, contexts) if steps.trace.acquisitions else (),
    )


def _unsettled(node: Node, contexts: Contexts) -> Iterator[str]:
    for child in (*node.items, *node.fields.values()):
        yield from _unsettled(child, contexts)
    if "${{" in node.text and not all(map(is_settled, alternatives(node, contexts))):
        yield " ".join(node.text.split())


def _steps(job: Node, contexts: Contexts) -> tuple[Step, ...]:
    def name(step: Node) -> str:
        command = resolve_text(step.get("run") or step.get("uses"), contexts)
        return resolve_text(step.get("name"), contexts) or "Run " + command.strip().split("\n")[0]

    def lines(step: Node) -> range:
        last = step.start + len(step.source.text[step.start : step.end].rstrip()) - 1
        return range(step.span.line, step.source.span(last).line + 1)

    steps = job.get("steps")
    return tuple(Step(name(step), lines(step)) for step in (steps.items if steps else ()))


def _unknown(root: Node, name: str, start: Start, why: Note) -> Draft:
    trace = Trace()
    trace.gaps.append(Gap((why,), broken=True))
    place = root.fields["jobs"].key(name).span
    leg = Leg(root.source.path, name, name, Runner(), place, trace, start.callers)
    return Draft(leg, (Selector(()),), start)
