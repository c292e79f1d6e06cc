"""Follows a job's steps in order, into composite actions."""

import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from labelcheck import limits
from labelcheck.analysis.facts import Chain
from labelcheck.analysis.shell.workspace import WORKSPACE, in_project
from labelcheck.ci.gpus.containers.flags import Caller, Container, read_job_options
from labelcheck.ci.gpus.state import ENV_FILE, OUTPUT_FILE, JobState
from labelcheck.ci.gpus.trace import Event, Gap, Trace, joined
from labelcheck.ci.jobs.metadata_action import metadata_outputs
from labelcheck.ci.jobs.run_step import StepAnalyzer, StepRun
from labelcheck.ci.model import StepInput
from labelcheck.ci.runners import Selector
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.actions.documents import Documents, fields, passed_inputs
from labelcheck.formats.actions.expressions.evaluation import Contexts, holds, resolve, resolve_text
from labelcheck.formats.actions.expressions.scalars import ExpandedScript
from labelcheck.formats.actions.expressions.values import Open, as_text
from labelcheck.knowledge.tools import pattern, visible_variables
from labelcheck.unknowns import as_pattern, derived, is_known, unknown

LOCAL = ("./", "$/")  # how `uses` names this repository
_DOCKER_ACTIONS = re.compile(r"(?i)[\w-]+/(build-push-action|bake-action|metadata-action)@")
_RUNNER_VARIABLES = {
    "CI": "true",
    "GITHUB_ACTIONS": "true",
    "GITHUB_WORKSPACE": WORKSPACE,
    "GITHUB_ENV": ENV_FILE,
    "GITHUB_OUTPUT": OUTPUT_FILE,
}
# A condition on these may be what finds out whether there is a GPU.
_PROBING_CONTEXTS = ("steps.", "needs.", "env.", "runner.", "matrix.", "vars.", "inputs.")
_HARDWARE_WORDS = ("gpu", "cuda", "rocm", "nvidia", "amd", "smi", "device", "runner", "matrix.")


class Frame(NamedTuple):
    """A list of steps: a job's own, or a composite action's."""

    contexts: Contexts
    env: Mapping[str, str]  # what the steps that lead here have set
    lead: Chain = ()
    actions: tuple[str, ...] = ()  # their folders, outermost first
    guarded: bool = False
    is_optional: bool = False  # the condition that guards it is about the hardware
    is_sure: bool = False  # it runs however the job has gone
    floor: int = 0  # how many acquisitions a release in it cannot be trusted with
    entered: int = 0  # how many there were when the action began


class JobSteps:
    """One leg of one job."""

    def __init__(self, analyzer: StepAnalyzer, documents: Documents, root: Node, job: Node) -> None:
        self.analyzer = analyzer
        self.documents = documents
        self.root = root
        self.job = job
        self.trace = Trace()
        self.state = JobState()
        self.container: Container | None = None
        self.outputs: dict[str, str] = {}
        self.inputs: list[StepInput] = []
        self.env: dict[str, str] = {}
        self.defaults = fields(root, "defaults", "run") | fields(job, "defaults", "run")
        self.default_shell = "bash"

    def follow(self, contexts: Contexts, runners: Sequence[Selector], is_hosted: bool) -> None:
        self.default_shell = "pwsh" if all(each.is_windows for each in runners) else "bash"
        self.state = JobState(is_hosted=is_hosted)
        self._enter_container(contexts)
        for owner in (self.root, self.job):
            self.env |= self._variables(owner, {**contexts, "env": Open("env", self.env)}, ())
        steps = self.job.get("steps")
        contexts = self._steps(steps.items if steps else [], Frame(contexts, {}))
        for name, node in fields(self.job, "outputs").items():
            self.outputs[name] = resolve_text(node, contexts)

    def follow_script(self, script: Node, contexts: Contexts) -> None:
        """A script that the job hands to a reusable workflow."""
        self._run(self.job, script, Frame(contexts, {}))

    @property
    def are_all_limited(self) -> bool:
        """Whether each step that runs a program has a time limit of its own."""
        steps = self.job.get("steps")
        limited = [s.span.line for s in (steps.items if steps else ()) if s.get("timeout-minutes")]
        starts = [step.span.line for step in (steps.items if steps else ())]
        lines = {event.chain[0].span.line for event in self.trace.all("program")}
        owners = {max((start for start in starts if start <= line), default=0) for line in lines}
        return bool(limited) and owners.issubset(limited)

    def _variables(self, owner: Node, contexts: Contexts, lead: Chain) -> dict[str, str]:
        node = owner.get("env")
        if node is None:
            return {}
        if node.kind != "mapping":
            given = resolve(node, contexts)
            return {k: as_text(v) for k, v in given.items()} if isinstance(given, dict) else {}
        env = {name: resolve_text(value, contexts) for name, value in node.fields.items()}
        self.analyzer.spend(len(env) // 2 + sum(map(len, env.values())) // 2000, node)
        overridden = fields(self.job, "env") if owner is self.root else {}
        for name in env:
            if name in visible_variables() and name not in overridden:
                place = node.source.span(node.key(name).start, node.fields[name].end)
                chain = joined(*lead, Note(place, "fixes the GPUs"))
                self.trace.extend(self.analyzer.variable(name, env[name], chain, self.state))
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
        listing = [name for name in fields(node, "env") if name in visible_variables()]
        key = node.fields["env"].key(listing[0]) if listing else None
        place = key or (node.key("options") if options else self.job.key("container"))
        start = Note(place.source.span(place.start), "starts the container")
        container = read_job_options(words, Caller(start, lambda name: None, dict, str, ""))
        container = container._replace(image=as_text(keys.get("image", given)))
        self.trace.extend(self.analyzer.job_container(container))
        self.container = container
        self.state = self.state._replace(container=container)
        self.env |= dict(container.env)

    def _steps(self, steps: Sequence[Node], frame: Frame) -> Contexts:
        """Returns the contexts as they stand after the last step."""
        results: dict[str, Any] = {}
        contexts = {**frame.contexts, "steps": Open("steps", results)}
        frame = frame._replace(contexts=contexts)
        for step in steps:
            self.analyzer.spend(2 + len(self.env) // 50, step)
            if uses := step.get("uses"):
                self._note_action(step, uses.text.strip(), contexts, frame)
            if _changes_nothing(step):
                continue
            contexts["env"] = Open("env", {**self.env, **frame.env})
            condition = step.get("if")
            if condition and holds(condition, contexts) is False:
                continue
            own = self._variables(step, contexts, frame.lead)
            if own:
                contexts["env"] = Open("env", {**self.env, **frame.env, **own})
            outputs = self._step(step, self._inner(frame, condition, own))
            if name := resolve_text(step.get("id"), contexts):
                results[name] = Open(f"steps.{name}", {"outputs": Open(f"{name}.outputs", outputs)})
        return contexts

    def _note_action(self, step: Node, uses: str, contexts: Contexts, frame: Frame) -> None:
        if not (uses.startswith(LOCAL) or pattern("actions", "portable").match(uses)):
            self.trace.needs_host = True
        paths = step.get("with", "path")
        if paths and self.state.has_private_files and "/upload-artifact" in uses:
            chain = joined(*frame.lead, Note(paths.span, "reads it"))
            for line in resolve_text(paths, contexts).split():
                path = as_pattern(posixpath.join(WORKSPACE, line))
                if not line.startswith("!") and is_known(line[:1]) and (name := in_project(path)):
                    self.trace.events.append(Event("read-file", chain, name))

    def _inner(self, frame: Frame, condition: Node | None, own: dict[str, str]) -> Frame:
        """The frame as a step's `if` and `env` leave it."""
        if not (condition or own or frame.is_sure):
            return frame
        contexts = frame.contexts
        is_sure = condition is not None and all(
            holds(condition, contexts, status) is not False
            for status in ("success", "failure", "cancelled")
        )
        is_probing = condition is not None and any(c in condition.text for c in _PROBING_CONTEXTS)
        is_open = is_probing and holds(condition, contexts) is None
        text = condition.text.lower() if condition and is_open else ""
        return frame._replace(
            env={**frame.env, **own},
            guarded=frame.guarded or is_open,
            is_optional=frame.is_optional or any(word in text for word in _HARDWARE_WORDS),
            is_sure=is_sure or (frame.is_sure and not self._may_have_failed(frame)),
        )

    def _may_have_failed(self, frame: Frame) -> bool:
        """Whether the action that is running has itself acquired GPUs."""
        return len(self.trace.unreleased) > frame.entered

    def _step(self, step: Node, frame: Frame) -> Mapping[str, str]:
        if run := step.get("run"):
            return self._run(step, run, frame)
        uses = resolve_text(step.get("uses"), frame.contexts).strip()
        kind = _action_kind(uses)
        if kind == "local":
            return self._action(step, uses, frame)
        if kind == "checkout":
            given = [
                resolve_text(step.get("with", k), frame.contexts) for k in ("repository", "path")
            ]
            checkout = self.state.checkout.with_repository(*given)
            self.state = self.state._replace(checkout=checkout)
        elif kind == "docker":
            inputs = {k: resolve_text(v, frame.contexts) for k, v in fields(step, "with").items()}
            action, env = uses.partition("@")[0].lower(), {**self.env, **frame.env}
            self.inputs.append(
                StepInput(step, env, WORKSPACE, self.state.checkout, None, action, inputs)
            )
            return metadata_outputs(inputs) if "metadata" in action else {}
        elif kind == "retry" and (command := step.get("with", "command")):
            return self._run(step, command, frame)
        return {}

    def _default(self, step: Node, key: str, frame: Frame) -> str:
        node = step.get(key) or (None if frame.actions else self.defaults.get(key))
        return resolve_text(node, frame.contexts)

    def _run(self, step: Node, text: Node, frame: Frame) -> Mapping[str, str]:
        env = {**_RUNNER_VARIABLES, **self.env, **frame.env}
        if frame.actions:
            env["GITHUB_ACTION_PATH"] = frame.actions[-1]
        folder = self._default(step, "working-directory", frame)
        cwd = posixpath.normpath(posixpath.join(WORKSPACE, folder)) if folder else WORKSPACE
        shell = self._default(step, "shell", frame) or self.default_shell
        run = StepRun(shell, env, cwd, frame.lead, self.state)
        expanded = ExpandedScript(text, frame.contexts)
        self.inputs.append(StepInput(step, env, cwd, self.state.checkout, expanded.script))
        effects = self.analyzer.run(expanded, run)
        self.state = effects.state
        self.trace.extend(effects.trace, frame.guarded, frame.is_optional)
        if frame.is_sure and (
            effects.trace.all("release") or any(g.broken for g in effects.trace.gaps)
        ):
            self.trace.releases_always = True
            del self.trace.unreleased[frame.floor :]
        if not (effects.exports or effects.outputs):
            return {}
        is_certain = not frame.guarded and holds(step.get("if"), frame.contexts, "success")
        for name, value in effects.exports.items():
            is_same = is_certain or (self.env.get(name, value) == value and not is_known(value))
            self.env[name] = value if is_same else derived(name, self.env.get(name, ""), value)
        if is_certain:
            return effects.outputs
        return {name: derived(name, value) for name, value in effects.outputs.items()}

    def _action(self, step: Node, uses: str, frame: Frame) -> Mapping[str, str]:
        place = step.fields["uses"].span
        folder = posixpath.normpath(posixpath.join(WORKSPACE, uses[2:]))
        name = self.state.checkout.name_of(folder, None)
        action = None if name is None else self.documents.action(name)
        if action is None or folder in frame.actions:
            cause = "this action calls itself" if action else "this action cannot be read"
            self.trace.gaps.append(Gap(joined(*frame.lead, Note(place, cause)), bool(action)))
            return {}
        self.trace.needs_host |= not action.get("runs", "steps")
        if not action.get("runs", "steps") and "gpu" in action.source.text.lower():
            cause = "this action is about GPUs, and its program is not followed"
            self.trace.gaps.append(Gap(joined(*frame.lead, Note(place, cause))))
        if len(frame.actions) >= limits.CALL_DEPTH:
            raise InputError(place, f"actions go deeper than the limit of {limits.CALL_DEPTH}")
        given = passed_inputs(fields(action, "inputs"), step.get("with"), frame.contexts)
        github = Open("github", {**frame.contexts["github"].known, "action_path": folder})
        inputs = {key: as_text(value) for key, value in given.items()}
        held = len(self.trace.unreleased)
        inner = frame._replace(
            contexts={**frame.contexts, "inputs": inputs, "github": github},
            lead=(*frame.lead, Note(place, "uses the action")),
            actions=(*frame.actions, folder),
            floor=frame.floor if frame.is_sure else held,
            entered=held,
        )
        steps = action.get("runs", "steps")
        contexts = self._steps(steps.items if steps else [], inner)
        outputs = fields(action, "outputs").items()
        return {key: resolve_text(node.get("value"), contexts) for key, node in outputs}


@lru_cache(maxsize=64)
def _split(options: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(options))
    except ValueError:
        return (unknown("options"),)


def _action_kind(uses: str) -> Literal["local", "checkout", "docker", "retry"] | None:
    """None for an action that is not looked into."""
    if uses.startswith(LOCAL):
        return "local"
    if uses.lower().startswith("actions/checkout@"):
        return "checkout"
    if _DOCKER_ACTIONS.match(uses):
        return "docker"
    return "retry" if "retry" in uses.lower() else None


def _changes_nothing(step: Node) -> bool:
    """Whether it is another repository's action, with no bearing on this job's commands."""
    keys = step.fields
    if "uses" not in keys or not keys.keys().isdisjoint(("run", "env", "id")):
        return False
    uses = keys["uses"].text.strip()
    return "${{" not in uses and _action_kind(uses) is None
