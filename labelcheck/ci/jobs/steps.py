"""Follows a job's steps in order, into composite actions."""

import posixpath
import shlex
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.analysis.facts import Chain
from labelcheck.analysis.shell.workspace import WORKSPACE, in_project
from labelcheck.ci.gpus.checkout import Checkout, may_be_other_files
from labelcheck.ci.gpus.containers.flags import Caller, read_job_options
from labelcheck.ci.gpus.state import ENV_FILE, OUTPUT_FILE, Effects, JobState, WorkflowContext
from labelcheck.ci.gpus.trace import PINS, Claim, Event, QueueCall, Trace, gap_at, joined
from labelcheck.ci.jobs.default_lists import DefaultLists
from labelcheck.ci.jobs.metadata_action import metadata_outputs
from labelcheck.ci.jobs.run_step import follow_job_container, follow_run_step, follow_variable
from labelcheck.ci.model import ActionInput, ScriptInput
from labelcheck.ci.runners.selectors import Selector
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.actions.documents import passed_inputs
from labelcheck.formats.actions.expressions.evaluation import Contexts, holds, resolve, resolve_text
from labelcheck.formats.actions.expressions.scalars import expand_script
from labelcheck.formats.actions.expressions.values import PartlyKnown, as_text
from labelcheck.knowledge.tools import pattern, visible_variables
from labelcheck.reasons import Reason, Why
from labelcheck.unknowns import as_pattern, derived, is_known, unknown

LOCAL = ("./", "$/")  # how `uses` names this repository
_RUNNER_VARIABLES = {
    "CI": "true",
    "GITHUB_ACTIONS": "true",
    "GITHUB_WORKSPACE": WORKSPACE,
    "GITHUB_ENV": ENV_FILE,
    "GITHUB_OUTPUT": OUTPUT_FILE,
}


class StepScope(NamedTuple):
    """What a list of steps inherits: from the job, or from the step that uses their action."""

    contexts: Contexts
    env: Mapping[str, str]  # what the steps that lead here have set
    lead: Chain = ()  # those steps
    actions: tuple[str, ...] = ()  # their actions' folders, outermost first
    is_conditional: bool = False  # it is under an `if` that the files do not settle
    tests_hardware: bool = False  # that `if` is about the hardware
    always_runs: bool = False  # even after a failure or a cancellation
    first_releasable: int = 0  # the index of the first acquisition that a release here covers
    acquired_before: int = 0  # how many acquisitions were unreleased when the action began


class StepFollower:
    """Follows the steps of one leg."""

    def __init__(self, context: WorkflowContext, root: Node, job: Node) -> None:
        self.context = context
        self.root = root
        self.job = job
        self.trace = Trace.empty()
        self.state = JobState()
        self.needs_host = False
        self.releases_always = False
        self.unreleased: list[Claim | QueueCall] = []
        self.inputs: list[ScriptInput | ActionInput] = []
        self.env: dict[str, str] = {}
        self.default_lists = DefaultLists()
        self.defaults = {**root.fields_at("defaults", "run"), **job.fields_at("defaults", "run")}
        self.default_shell = "bash"

    def follow(
        self, contexts: Contexts, runners: Sequence[Selector], is_hosted: bool
    ) -> dict[str, str]:
        """Follow the job's container, variables and steps, and return its outputs."""
        self.default_shell = "pwsh" if all(each.is_windows for each in runners) else "bash"
        self.state = JobState(is_hosted=is_hosted)
        self._enter_container(contexts)
        for owner in (self.root, self.job):
            self.env |= self._variables(
                owner, {**contexts, "env": PartlyKnown("env", self.env)}, ()
            )
        contexts = self._steps(self.job.items_at("steps"), StepScope(contexts, {}))
        self.trace.claims[:] = _effective_claims(self.trace.claims, self.default_lists.unused)
        outputs = self.job.fields_at("outputs")
        return {name: resolve_text(node, contexts) for name, node in outputs.items()}

    def _add(
        self, effects: Effects, is_conditional: bool = False, is_optional: bool = False
    ) -> None:
        self.trace.extend(effects.trace, is_conditional, is_optional)
        self.needs_host |= effects.needs_host
        if effects.trace.claims or effects.trace.queue_calls:
            self.unreleased += effects.trace.acquisitions

    def _variables(self, owner: Node, contexts: Contexts, lead: Chain) -> dict[str, str]:
        """Return the `env` of a workflow, job or step, and record its lists of GPUs."""
        node = owner.get("env")
        if node is None:
            return {}
        if node.kind != "mapping":
            given = resolve(node, contexts)
            return {k: as_text(v) for k, v in given.items()} if isinstance(given, dict) else {}
        env = {name: resolve_text(value, contexts) for name, value in node.fields.items()}
        self.context.charge(len(env) // 2 + sum(map(len, env.values())) // 2000, node)
        overridden = self.job.fields_at("env") if owner is self.root else {}
        for name in env:
            if name in visible_variables() and name not in overridden:
                place = node.source.span(node.key(name).start, node.fields[name].end)
                chain = joined(*lead, Note(place, PINS))
                effects = follow_variable(self.context, name, env[name], chain, self.state)
                self._add(effects)
                if owner is self.root or owner is self.job:
                    self.default_lists.pins[name] = effects.trace.claims
        return env

    def _enter_container(self, contexts: Contexts) -> None:
        node = self.job.get("container")
        given = resolve(node, contexts)
        if node is None or given in (None, ""):
            return
        options = node.get("options")
        keys: dict[str, Any] = given if isinstance(given, dict) else {}
        words = list(_split(as_text(keys.get("options"))))
        env = keys["env"] if isinstance(keys.get("env"), dict) else {}
        words += [f"--env={name}={as_text(value)}" for name, value in env.items()]
        listing = [name for name in node.fields_at("env") if name in visible_variables()]
        key = node.fields["env"].key(listing[0]) if listing else None
        place = key or (node.key("options") if options else self.job.key("container"))
        start = Note(place.source.span(place.start), "starts the container")
        container = read_job_options(words, Caller(start, lambda name: None, dict, str, ""))
        container = container._replace(image=as_text(keys.get("image", given)))
        self._add(follow_job_container(self.context, container))
        self.state = self.state._replace(container=container)
        self.env |= dict(container.env)

    def _steps(self, steps: Sequence[Node], scope: StepScope) -> Contexts:
        """Follow a list of steps, and return the contexts as the last step leaves them."""
        results: dict[str, Any] = {}
        contexts = {**scope.contexts, "steps": PartlyKnown("steps", results)}
        scope = scope._replace(contexts=contexts)
        for step in steps:
            self.context.charge(2 + len(self.env) // 50, step)
            fields = step.fields
            if uses := fields.get("uses"):
                self._note_action(step, uses.text.strip(), contexts, scope)
            contexts["env"] = PartlyKnown("env", env := {**self.env, **scope.env})
            condition = fields.get("if")
            is_met = holds(condition, contexts) if condition else True
            if is_met is False:
                continue
            if own := self._variables(step, contexts, scope.lead):
                env |= own
                is_met = holds(condition, contexts)
            outputs = self._step(step, self._scope_of_step(scope, condition, is_met, own))
            if name := resolve_text(fields.get("id"), contexts):
                results[name] = PartlyKnown(
                    f"steps.{name}", {"outputs": PartlyKnown(f"{name}.outputs", outputs)}
                )
        return contexts

    def _note_action(self, step: Node, uses: str, contexts: Contexts, scope: StepScope) -> None:
        if not (uses.startswith(LOCAL) or pattern("actions", "portable").match(uses)):
            self.needs_host = True
        is_upload = self.state.has_private_files and "/upload-artifact" in uses
        if is_upload and (paths := step.get("with", "path")):
            chain = joined(*scope.lead, Note(paths.span, "reads it"))
            for line in resolve_text(paths, contexts).split():
                path = as_pattern(posixpath.join(WORKSPACE, line))
                if not line.startswith("!") and is_known(line[:1]) and (name := in_project(path)):
                    self.trace.events.append(Event("read-file", chain, name))

    def _scope_of_step(
        self, scope: StepScope, condition: Node | None, is_met: bool | None, own: dict[str, str]
    ) -> StepScope:
        """Return the scope with a step's own `if` and `env` applied."""
        if not (condition or own or scope.always_runs):
            return scope
        always_runs = condition is not None and all(
            holds(condition, scope.contexts, status) is not False
            for status in ("failure", "cancelled", "success")
        )
        text = condition.text if condition else ""
        is_open = is_met is None and bool(pattern("actions", "probing_contexts").search(text))
        tests_hardware = is_open and bool(pattern("actions", "hardware_words").search(text))
        # Once this action has acquired GPUs, a failure may skip its later steps.
        has_acquired = len(self.unreleased) > scope.acquired_before
        return scope._replace(
            env={**scope.env, **own},
            is_conditional=scope.is_conditional or is_open,
            tests_hardware=scope.tests_hardware or tests_hardware,
            always_runs=always_runs or (scope.always_runs and not has_acquired),
        )

    def _step(self, step: Node, scope: StepScope) -> Mapping[str, str]:
        if run := step.get("run"):
            return self.run(step, run, scope)
        uses = resolve_text(step.get("uses"), scope.contexts).strip()

        def given(key: str) -> str:
            return resolve_text(step.get("with", key), scope.contexts)

        if uses.startswith(LOCAL):
            return self._action(step, uses, scope)
        if uses.lower().startswith("actions/checkout@"):
            repository, path, ref = map(given, ("repository", "path", "ref"))
            checkout = self.state.checkout.with_repository(repository, path)
            self._check_out(checkout, may_be_other_files(repository, ref))
        elif "/download-artifact" in uses:
            path = posixpath.normpath(posixpath.join(WORKSPACE, given("path")))
            self._check_out(self.state.checkout.with_made(in_project(path)), path == WORKSPACE)
        elif pattern("actions", "docker").match(uses):
            inputs = {k: resolve_text(v, scope.contexts) for k, v in step.fields_at("with").items()}
            action, env = uses.partition("@")[0].lower(), {**self.env, **scope.env}
            places = step.fields["uses"].span, (step.get("with", "tags") or step).span
            self.inputs.append(ActionInput(action, inputs, env, self.state.checkout, *places))
            return metadata_outputs(inputs) if "metadata" in action else {}
        elif "retry" in uses.lower() and (command := step.get("with", "command")):
            return self.run(step, command, scope)
        return {}

    def _check_out(self, checkout: Checkout, alters: bool) -> None:
        checkout = checkout._replace(is_altered=checkout.is_altered or alters)
        self.state = self.state._replace(checkout=checkout)

    def _run_setting(self, step: Node, key: str, scope: StepScope) -> str:
        node = step.get(key) or (None if scope.actions else self.defaults.get(key))
        return resolve_text(node, scope.contexts)

    def run(self, step: Node, text: Node, scope: StepScope) -> Mapping[str, str]:
        """Follow the script in `text`, and return the step's outputs."""
        env = {**_RUNNER_VARIABLES, **self.env, **scope.env}
        if scope.actions:
            env["GITHUB_ACTION_PATH"] = scope.actions[-1]
        folder = self._run_setting(step, "working-directory", scope)
        cwd = posixpath.normpath(posixpath.join(WORKSPACE, folder)) if folder else WORKSPACE
        shell = self._run_setting(step, "shell", scope) or self.default_shell
        script = expand_script(text, scope.contexts)
        given = ScriptInput(script, env, cwd, self.state.checkout)
        self.inputs.append(given)
        effects = follow_run_step(self.context, text, given, shell, scope.lead, self.state)
        self.state = effects.state
        self._add(effects, scope.is_conditional, scope.tests_hardware)
        self.default_lists.note_step(effects, scope.env)
        trace = effects.trace
        if scope.always_runs and (trace.all("release") or any(g.is_broken for g in trace.gaps)):
            self.releases_always = True
            del self.unreleased[scope.first_releasable :]
        exports, outputs = effects.written[ENV_FILE], effects.written[OUTPUT_FILE]
        if not (exports or outputs):
            return outputs
        is_certain = not scope.is_conditional and holds(step.get("if"), scope.contexts, "success")
        for name, value in exports.items():
            is_same = is_certain or (self.env.get(name, value) == value and not is_known(value))
            self.env[name] = value if is_same else derived(name, self.env.get(name, ""), value)
        return outputs if is_certain else {name: derived(name, v) for name, v in outputs.items()}

    def _action(self, step: Node, uses: str, scope: StepScope) -> Mapping[str, str]:
        """Follow one of the project's own actions, and return its outputs."""
        place, gaps = step.fields["uses"].span, self.trace.gaps
        folder = posixpath.normpath(posixpath.join(WORKSPACE, uses[2:]))
        name = self.state.checkout.name_of(folder, None)
        action = None if name is None else self.context.document(name, is_workflow=False)
        if action is None or folder in scope.actions:
            reason = Reason(Why.CALLS_ITSELF if action else Why.UNREADABLE, "this action", place)
            gaps.append(gap_at(scope.lead, reason, is_broken=bool(action)))
            return {}
        if not action.get("runs", "steps"):
            self.needs_host = True
            if "gpu" in action.source.text.lower():
                gaps.append(gap_at(scope.lead, Reason(Why.UNFOLLOWED_ACTION, span=place)))
        if len(scope.actions) >= limits.CALL_DEPTH:
            raise InputError(place, f"actions go deeper than the limit of {limits.CALL_DEPTH}")
        given = passed_inputs(action.fields_at("inputs"), step, scope.contexts)
        github = PartlyKnown("github", {**scope.contexts["github"].known, "action_path": folder})
        inputs = {key: as_text(value) for key, value in given.items()}
        held = len(self.unreleased)
        inner = scope._replace(
            contexts={**scope.contexts, "inputs": inputs, "github": github},
            lead=(*scope.lead, Note(place, "uses the action")),
            actions=(*scope.actions, folder),
            first_releasable=scope.first_releasable if scope.always_runs else held,
            acquired_before=held,
        )
        contexts = self._steps(action.items_at("runs", "steps"), inner)
        outputs = action.fields_at("outputs").items()
        return {key: resolve_text(node.get("value"), contexts) for key, node in outputs}


def _effective_claims(claims: list[Claim], unused: list[Claim]) -> list[Claim]:
    """Drop the `unused` pins, and each pick that only passes on an earlier step's choice."""
    kept: list[Claim] = []
    for claim in claims:
        is_passed_on = claim.kind == "pick" and not claim.monitors
        if claim not in unused and not (is_passed_on and any(each.monitors for each in kept)):
            kept.append(claim)
    return kept


@lru_cache(maxsize=64)
def _split(options: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(options))
    except ValueError:
        return (unknown("options"),)
