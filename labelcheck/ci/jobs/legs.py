"""Expands jobs into legs, through the reusable workflows that they call."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.ci.gpus.state import WorkflowContext
from labelcheck.ci.gpus.trace import Trace, gap_at
from labelcheck.ci.jobs.steps import LOCAL, StepFollower, StepScope
from labelcheck.ci.model import JobKey, Leg, StepLines, Stop
from labelcheck.ci.runners.labels import names_gpu_test
from labelcheck.ci.runners.registry import Runners
from labelcheck.ci.runners.selectors import Selector, selectors, unsettled_labels
from labelcheck.errors import InputError
from labelcheck.files.tree import join
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.actions.check_names import ANY_JOB, SEPARATOR, check_name, skipped_name
from labelcheck.formats.actions.documents import in_order, passed_inputs, result_of, texts_at
from labelcheck.formats.actions.expressions.evaluation import (
    STATUS_CHECK,
    Contexts,
    holds,
    resolve,
    resolve_text,
)
from labelcheck.formats.actions.expressions.values import (
    ChosenInputs,
    PartlyKnown,
    as_number,
)
from labelcheck.formats.actions.matrix import expand, leg_name
from labelcheck.formats.actions.triggers import (
    PULL_REQUEST_EVENTS,
    Concurrency,
    read_concurrency,
    runs_on_push,
)
from labelcheck.knowledge.tools import names
from labelcheck.limits import LimitReached
from labelcheck.reasons import Reason, Why
from labelcheck.unknowns import unknown


class RunContext(NamedTuple):
    """The inputs and the callers with which a workflow runs."""

    workflow_name: str  # of the outermost workflow
    inputs: Mapping[str, Any]
    event_inputs: Mapping[str, Any]  # of the outermost workflow
    callers: tuple[Note, ...] = ()
    is_default: bool = True  # False where a person has chosen the inputs
    is_enabled: bool = True  # False under a job that is switched off
    check_prefix: str = ""  # the callers' part of a check's name
    concurrency: tuple[Concurrency, ...] = ()  # of the callers, and of the workflows they call
    push_events: tuple[str, ...] = PULL_REQUEST_EVENTS  # see `Leg.push_events`
    results: dict[str, Any] | None = None  # the `needs` context, as this run's jobs fill it
    route: tuple[Stop, ...] = ()  # see `Leg.route`

    @property
    def contexts(self) -> Contexts:
        """The contexts in which a job's expressions are evaluated."""
        texts = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in self.event_inputs.items()
        }
        inputs = PartlyKnown if self.callers else ChosenInputs
        event = PartlyKnown("github.event", {"inputs": inputs("github.event.inputs", texts)})
        github = PartlyKnown("github", {"workspace": WORKSPACE, "event": event})
        needs = PartlyKnown("needs", self.results)
        return {"github": github, "inputs": inputs("inputs", self.inputs), "needs": needs}


def called_path(job: Node) -> str | None:
    """Return the path of the workflow that a job calls, if it is in this repository."""
    uses = job.text_at("uses").strip()
    return join("", uses[2:]) if uses.startswith(LOCAL) else None


def positive_number(node: Node | None, contexts: Contexts) -> float | None:
    value = as_number(resolve(node, contexts))
    return value if 0 < value < 1e9 else None


class LegExpander:
    """Collects the legs and the checks of one workflow's jobs, and of the jobs that they call."""

    def __init__(self, context: WorkflowContext, runners: Runners) -> None:
        self.context = context
        self.runners = runners
        self.legs: dict[JobKey, list[Leg]] = defaultdict(list)
        self.checks: dict[JobKey, list[str]] = defaultdict(list)
        self._push_events: dict[JobKey, tuple[str, ...]] = {}  # in the run that is being expanded
        self._reported: list[str] = []  # every check so far, so that a caller gets its callees'

    def expand(self, root: Node, name: str, run: RunContext) -> list[Leg]:
        """Record and return a job's legs. Past a limit, it has a fault and one unknown leg."""
        first_check = len(self._reported)
        try:
            legs = self._legs(root, name, run)
        except InputError as error:
            if isinstance(error, LimitReached) and run.callers:
                raise
            self.context.faults.append(error.note)
            legs = [_unknown_leg(root, name, run, Reason(Why.FAULT, error.cause, error.span))]
            self._report(run, ANY_JOB)
        self.checks[root.source.path, name] += self._reported[first_check:]
        self.legs[root.source.path, name] += legs
        return legs

    def _report(self, run: RunContext, check: str) -> None:
        if run.is_default and run.is_enabled:
            self._reported.append(run.check_prefix + check)

    def _legs(self, root: Node, name: str, run: RunContext) -> list[Leg]:
        job = root.fields["jobs"].fields[name]
        outer = {**run.contexts, "vars": self.runners.variables}
        run = run._replace(push_events=self._events_of_push(job, run))
        self._push_events[root.source.path, name] = run.push_events
        if holds(job.get("if"), outer) is False:
            self._report(run, skipped_name(name, job, outer))
            if run.callers or not run.is_default:
                return []
            run = run._replace(is_enabled=False)
        legs, outputs, is_call = [], [], "uses" in job.fields
        # Inputs that a person chooses do not settle a name, whatever their defaults.
        naming = outer if run.callers else RunContext("", {}, {}).contexts
        combinations, callers = expand(job.get("strategy", "matrix"), outer), run.route
        for position, (matrix, named, may_have_siblings) in enumerate(combinations):
            self.context.charge(10, job)
            known = matrix if isinstance(matrix, dict) else None
            run = run._replace(route=(*callers, Stop(root.source.path, name, position, known)))
            contexts = {**outer, "matrix": matrix}
            check = check_name(name, job, {**naming, "matrix": matrix}, named)
            if may_have_siblings:
                sibling = unknown("matrix")
                own = check_name(name, job, {**naming, "matrix": sibling}, sibling)
                self._report(run, own + SEPARATOR + ANY_JOB if is_call else own)
            if is_call:
                caller = run._replace(check_prefix=run.check_prefix + check + SEPARATOR)
                legs += self._called_legs(root, name, caller, contexts)
                continue
            self._report(run, check)
            steps = StepFollower(self.context, root, job)
            possible = selectors(job.get("runs-on"), contexts)
            outputs.append(steps.follow(contexts, possible, self.runners.are_hosted(possible)))
            leg = _leg(steps, name, run, contexts, job.get("runs-on"), possible)
            legs.append(leg._replace(check=run.check_prefix + check))
        if run.results is not None and run.is_enabled:
            run.results[name] = result_of(name, outputs)
        return legs

    def _events_of_push(self, job: Node, run: RunContext) -> tuple[str, ...]:
        """Return the events under which a push to a pull request may start the job.

        A job is skipped with those that it needs, unless its `if` checks their status.
        """
        needs = () if STATUS_CHECK.search(job.text_at("if")) else texts_at(job, "needs")
        needed = [self._push_events.get((job.source.path, n), run.push_events) for n in needs]
        inputs = run.contexts["inputs"] if run.callers else {}
        return tuple(
            event
            for event in run.push_events
            if all(event in events for events in needed) and runs_on_push(job, event, inputs)
        )

    def _remote_leg(self, root: Node, name: str, run: RunContext, contexts: Contexts) -> Leg | None:
        """Return the leg of a call to another repository, if an input plainly names its runner."""
        job = root.fields["jobs"].fields[name]
        runs_on, script = (
            next((n for k, n in job.fields_at("with").items() if k in names("actions", kind)), None)
            for kind in ("runner_inputs", "script_inputs")
        )
        if runs_on is None:
            return None
        steps = StepFollower(self.context, root, job)
        steps.trace.gaps.append(gap_at((), Reason(Why.REMOTE_STEPS, span=job.fields["uses"].span)))
        if script:
            steps.run(job, script, StepScope(contexts, {}))
        leg = _leg(steps, name, run, contexts, runs_on, selectors(runs_on, contexts))
        return leg._replace(is_remote=True)

    def _called_legs(self, root: Node, name: str, run: RunContext, contexts: Contexts) -> list[Leg]:
        job = root.fields["jobs"].fields[name]
        place, path = job.fields["uses"].span, called_path(job)
        called = self.context.document(path, is_workflow=True) if path else None
        if called is None:
            self._report(run, ANY_JOB)
            remote = None if path else self._remote_leg(root, name, run, contexts)
            return [remote or _unknown_leg(root, name, run, Reason(Why.UNREAD_WORKFLOW, "", place))]
        if path in (place.path, *(caller.span.path for caller in run.callers)):
            return [_unknown_leg(root, name, run, Reason(Why.CALLS_ITSELF, "this workflow", place))]
        if len(run.callers) >= limits.CALL_DEPTH:
            raise InputError(place, f"workflows go deeper than the limit of {limits.CALL_DEPTH}")
        inputs = passed_inputs(called.fields_at("on", "workflow_call", "inputs"), job, contexts)
        groups = (
            read_concurrency(job, contexts, run.workflow_name),
            read_concurrency(called, {"inputs": inputs}, run.workflow_name),
        )
        inner = run._replace(
            inputs=inputs,
            callers=(*run.callers, Note(place, f"job `{name}` calls this workflow")),
            concurrency=(*run.concurrency, *filter(None, groups)),
            results={},
        )
        return [leg for each in in_order(called) for leg in self.expand(called, each, inner)]


def _leg(
    steps: StepFollower,
    name: str,
    run: RunContext,
    contexts: Contexts,
    runs_on: Node | None,
    possible: tuple[Selector, ...],
) -> Leg:
    job, source, trace = steps.job, steps.job.source, steps.trace
    actions = {step.fields["uses"].span for step in job.items_at("steps") if step.get("uses")}
    spans = (e.chain[0].span for e in trace.all("program") if e.chain[0].span not in actions)
    place = job.keys.get("runs-on") or runs_on or steps.root.fields["jobs"].key(name)
    return Leg(
        path=source.path,
        job=name,
        name=leg_name(name, contexts["matrix"]),
        runs_on=source.span(place.start),
        trace=trace,
        callers=run.callers,
        is_default=run.is_default,
        is_enabled=run.is_enabled,
        selectors=possible,
        timeout_minutes=positive_number(job.get("timeout-minutes"), contexts),
        concurrency=read_concurrency(job, contexts, run.workflow_name),
        outer_concurrency=run.concurrency,
        container=steps.state.container,
        has_time_limit="timeout-minutes" in job.fields or _limits_each_program(job, trace),
        is_named_gpu_test=names_gpu_test(name, source.path.rpartition("/")[2]),
        push_events=run.push_events,
        is_portable=not (steps.needs_host or trace.gaps or trace.claims),
        releases_always=steps.releases_always,
        unreleased=tuple(steps.unreleased),
        unsettled_labels=tuple(unsettled_labels(runs_on, contexts)) if runs_on else (),
        inputs=tuple(steps.inputs),
        steps=tuple(_step_lines(job, contexts)) if trace.acquisitions else (),
        commands=tuple((span, source.text_of(span)) for span in spans if span.end_column),
        route=run.route,
    )


def _limits_each_program(job: Node, trace: Trace) -> bool:
    """Return whether each step that runs a program has a time limit of its own."""
    limited = [step.lines() for step in job.items_at("steps") if step.get("timeout-minutes")]
    lines = (event.chain[0].span.line for event in trace.all("program"))
    return bool(limited) and all(any(line in step for step in limited) for line in lines)


def _step_lines(job: Node, contexts: Contexts) -> Iterator[StepLines]:
    for step in job.items_at("steps"):
        command = resolve_text(step.get("run") or step.get("uses"), contexts)
        name = resolve_text(step.get("name"), contexts) or "Run " + command.strip().split("\n")[0]
        yield StepLines(name, step.lines())


def _unknown_leg(root: Node, name: str, run: RunContext, reason: Reason) -> Leg:
    trace = Trace.empty()
    trace.gaps.append(gap_at((), reason, is_broken=True))
    place = root.fields["jobs"].key(name).span
    return Leg(
        root.source.path, name, name, place, trace, run.callers, run.is_default, run.is_enabled
    )
