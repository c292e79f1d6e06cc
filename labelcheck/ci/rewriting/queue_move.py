"""Moves a job from an allocator script to the queue."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelcheck.ci.gpus.trace import Claim
from labelcheck.ci.model import Leg, Workflows
from labelcheck.ci.rewriting import yaml_edits
from labelcheck.ci.rewriting.tasks import Task, as_queue_call
from labelcheck.ci.rewriting.yaml_edits import Unprovable
from labelcheck.config import GpuQueue
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Edit, Fix
from labelcheck.formats.actions.documents import fields

_SUMMARY = "move the job to the queue"
_SHELL_OPTIONS = {"": "-e", "bash": "-eo pipefail", "sh": "-e"}  # as GitHub starts each
_WORD = r"""(?:\$\{\{.*?\}\}|[\w${}"'.-])+"""
_IDLE_LINE = re.compile(r"""\s*(#.*|set [-+][\w +-]*|echo [^|&;<>`(]*)?""")
_PLAIN_PATH = re.compile(r"[\w.*][\w./*-]*")
# What a later step could not use, once the task's copy is gone and its processes have ended.
_OUTLASTS_STEP = re.compile(
    r"\bv(irtual)?env\b|install .*(-e|--editable)\b|(?<![&>])&\s*$|\bnohup\b| -d | --detach"
    r"|(PWD|pwd).*GITHUB_(ENV|PATH|OUTPUT)",
    re.MULTILINE,
)


class Move(NamedTuple):
    fix: Fix
    scripts: tuple[str, ...] = ()  # of the steps that now call the queue


def move_to_queue(legs: Sequence[Leg], claim: Claim, workflows: Workflows, queue: GpuQueue) -> Move:
    """`legs` are all the ways in which the job may run."""
    try:
        mover = _Mover(legs, claim, workflows, queue)
        edits = tuple(mover.edits())
    except Unprovable as reason:
        return Move(Fix((), _SUMMARY, withheld=str(reason)))
    return Move(Fix(edits, _SUMMARY), tuple(mover.scripts))


class _Mover:
    def __init__(
        self, legs: Sequence[Leg], claim: Claim, workflows: Workflows, queue: GpuQueue
    ) -> None:
        if not (workflows.has_task_syntax and workflows.queue_script):
            raise Unprovable("the arguments of this project's queue are not known")
        places = {each.chain for leg in legs for each in leg.claims}
        if len(claim.chain) > 1 or len({chain[0].span.line for chain in places}) > 1:
            raise Unprovable("it takes GPUs more than once, or inside a script or an action")
        self.legs, self.claim, self.workflows, self.queue = legs, claim, workflows, queue
        self.root = workflows.by_path[legs[0].path].root
        self.job = self.root.fields["jobs"].fields[legs[0].job]
        yaml_edits.require_block(self.job, "the job")
        listed = self.job.fields["steps"]
        yaml_edits.require_block(listed, "its list of steps")
        self.steps = listed.items
        if any(not self.job.start < step.start < self.job.end for step in self.steps):
            raise Unprovable("a step is an alias")
        self.scripts: list[str] = []

    def edits(self) -> Iterator[Edit]:
        first = self._step_at(self.claim.chain[0].span.line)
        before, ranks, after = self._split(self.steps[first])
        releases = {self._step_at(line) for line in self._lines("release")}
        last = min((at for at in releases if at >= first), default=len(self.steps) - 1)
        bodies = {at: self._body(at) for at in range(first + 1, last + 1) if self._uses_gpus(at)}
        if not _is_idle(after):
            bodies = {first: after, **bodies}
        elif not _is_idle(before) or {"id", "env"} & self.steps[first].fields.keys():
            raise Unprovable("the step that acquires does more than that")
        else:
            yield yaml_edits.delete_item(self.steps[first])
        if not bodies:
            raise Unprovable("no step after it is seen to use the GPUs")
        for number, (at, body) in enumerate(bodies.items(), 1):
            name = self.legs[0].job + f"-{number}" * (len(bodies) > 1)
            yield from self._wrap(at, name, ranks, before * (at == first), body)
        yield from self._release(releases - bodies.keys(), max(bodies))

    def _lines(self, kind: str) -> set[int]:
        return {event.chain[0].span.line for leg in self.legs for event in leg.trace.all(kind)}

    def _step_at(self, line: int) -> int:
        return max(at for at, step in enumerate(self.steps) if step.span.line <= line)

    def _split(self, step: Node) -> tuple[str, str, str]:
        """The script before the allocator's line, the number of GPUs, and the script after it."""
        call = re.search(
            rf"^{_call_of(self.claim.detail)} +({_WORD}) *(#.*)?$", _script(step), re.M
        )
        if call is None or call.string[: call.start()].endswith("\\\n"):
            raise Unprovable("the allocator is not called on a line of its own, with a number")
        if step.get("if") or step.get("continue-on-error"):
            raise Unprovable("the job acquires under a condition")
        before, after = call.string[: call.start()], call.string[call.end() :]
        options = [line for line in before.splitlines() if line.startswith("set ")]
        rest = [line for line in before.splitlines() if line not in options]
        return "\n".join(rest), call[1], "\n".join([*options, after.strip("\n")]).strip("\n")

    def _uses_gpus(self, at: int) -> bool:
        step = self.steps[at]
        gaps = {gap.chain[0].span.line for leg in self.legs for gap in leg.trace.gaps}
        lines = (line for line in self._lines("program") | gaps if line >= self.steps[0].span.line)
        text = step.source.text[step.start : step.end]
        is_told = any(name in text for name in (self.queue.devices, *self.claim.sets))
        return not self._only_releases(at) and (is_told or at in map(self._step_at, lines))

    def _body(self, at: int) -> str:
        if not self.steps[at].get("run"):
            raise Unprovable(f"the action on line {self.steps[at].span.line} uses the GPUs")
        return _script(self.steps[at]).strip("\n")

    def _setting(self, step: Node, key: str) -> str:
        defaults = fields(self.root, "defaults", "run") | fields(self.job, "defaults", "run")
        node = step.get(key) or defaults.get(key)
        return node.text if node else ""

    def _wrap(self, at: int, name: str, ranks: str, before: str, body: str) -> Iterator[Edit]:
        step = self.steps[at]
        yaml_edits.require_block(step, f"the step on line {step.span.line}")
        shell, folder = self._setting(step, "shell"), self._setting(step, "working-directory")
        if shell not in _SHELL_OPTIONS or (folder and not _PLAIN_PATH.fullmatch(folder)):
            raise Unprovable("a step has a shell or a folder that a task cannot be given")
        if any(self.queue.devices in value.text for value in fields(step, "env").values()):
            raise Unprovable("a step's `env` needs the grant before the task has started")
        body = re.sub(rf"\n{_call_of(self.queue.release)} *$", "", body)
        later = [each for i, each in enumerate(self.steps) if i > at and not self._only_releases(i)]
        if posixpath.basename(self.queue.release) in body:
            raise Unprovable("it releases in the middle of a script")
        if any(each.get("run") for each in later) and _OUTLASTS_STEP.search(body):
            raise Unprovable(
                "a later step may need an environment or a process that the task leaves"
            )
        task = Task(
            queue=f"python3 {shlex.quote(self.workflows.queue_script or '')}",
            ranks=ranks,
            name=name,
            before=before,
            body=body,
            options=_SHELL_OPTIONS[shell],
            folder=folder,
            lists=self.claim.sets,
            grant_variable=self.queue.devices,
            results=list(dict.fromkeys(path for each in later for path in _read_by(each))),
            has_plain_matrix=not re.search(
                r"'|\$\{\{", "".join(_scalars(self.job.get("strategy")))
            ),
        )
        taken = {key for owner in (self.root, self.job, step) for key in fields(owner, "env")}
        script, env = as_queue_call(task, taken)
        self.scripts.append(script)
        yield from _add_variables(step, env)
        yield yaml_edits.replace_scalar(step.key("run"), step.fields["run"], script)

    def _only_releases(self, at: int) -> bool:
        lines = _script(self.steps[at]).splitlines()
        others = [line for line in lines if not re.match(_call_of(self.queue.release), line)]
        return len(others) < len(lines) and _is_idle("\n".join(others))

    def _release(self, releases: set[int], last_task: int) -> Iterator[Edit]:
        after = [self.steps[at] for at in sorted(releases) if at > last_task]
        if after and (condition := after[0].get("if")):
            if "always()" not in condition.text:
                raise Unprovable("it releases under a condition of its own")
        elif after:
            yaml_edits.require_block(after[0], "the step that releases")
            key = after[0].keys.get("run") or after[0].key("uses")
            yield yaml_edits.insert_before(key, ["if: always()"])
        elif script := self.workflows.release_script:
            path = '"$GITHUB_WORKSPACE"/' * bool(self._setting(self.job, "working-directory"))
            lines = ["- if: always()", f"  run: bash {path}{shlex.quote(script)}"]
            step = self.steps[-1]
            yield yaml_edits.insert_after(step, yaml_edits.dash_column(step), lines)


def _script(step: Node) -> str:
    run = step.get("run")
    return run.text if run else ""


def _call_of(script: str) -> str:
    """A pattern for the start of a command that runs or sources a script."""
    name = re.escape(posixpath.basename(script))
    return rf"""(?:(?:source|\.|bash|sh) +)?(?:\$\{{\{{.*?\}}\}}|[\w${{}}"./-])*{name}"?"""


def _is_idle(script: str) -> bool:
    return all(map(_IDLE_LINE.fullmatch, script.splitlines()))


def _scalars(node: Node | None) -> Iterator[str]:
    if node:
        yield node.text
        for child in (*node.items, *node.fields.values()):
            yield from _scalars(child)


def _read_by(step: Node) -> list[str]:
    """The paths that a step may read: those that it uploads, or else all."""
    uses, paths = step.get("uses"), step.get("with", "path")
    if uses and paths and "/upload-artifact" in uses.text:
        named = [line.strip() for line in paths.text.splitlines() if line.strip()[:1] not in "!"]
        if all(_PLAIN_PATH.fullmatch(each) and "**" not in each for each in named):
            return named
    return [] if not uses and _is_idle(_script(step)) else ["."]


def _add_variables(step: Node, env: dict[str, str]) -> Iterator[Edit]:
    values = (json.dumps(v) if ": " in v or " #" in v or "\n" in v else v for v in env.values())
    lines = [f"{name}: {value}" for name, value in zip(env, values, strict=True)]
    own = step.get("env")
    if lines and own:
        if not own.fields or not step.start < own.start < step.end:
            raise Unprovable("a step's `env` is not written out")
        yaml_edits.require_block(own, "a step's `env`")
        yield yaml_edits.insert_before(next(iter(own.keys.values())), lines)
    elif lines:
        yield yaml_edits.insert_before(step.key("run"), ["env:", *(f"  {line}" for line in lines)])
