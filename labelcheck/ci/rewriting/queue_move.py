"""Moves a job from an allocator script to the queue.

One shape of job is moved: a step that only acquires, one step that works, and otherwise only
steps that release, upload or handle files. The task runs in the job's own checkout, so it finds
and leaves the same files as the step did. The `rewriting` table in the data says what is allowed.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from labelcheck.ci.gpus.trace import Claim
from labelcheck.ci.model import Job, Workflows
from labelcheck.ci.rewriting import tasks, yaml_edits
from labelcheck.ci.rewriting.yaml_edits import Unprovable
from labelcheck.config import GpuQueue
from labelcheck.files.tree import Tree
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Edit, Fix
from labelcheck.knowledge.tools import names, pattern, visible_variables

_SUMMARY = "move the job to the queue"
_BY_HAND = "move the job by hand, with all its GPU work in one task"
_SHELL_OPTIONS = {"": "-e", "bash": "-eo pipefail"}  # as GitHub starts each
_WORKSPACE = '"$GITHUB_WORKSPACE"'


def move_to_queue(
    job: Job,
    claim: Claim,
    workflows: Workflows,
    queue: GpuQueue,
    roots: Mapping[str, Node],
    tree: Tree,
) -> tuple[Fix, str]:
    """Return the fix and the step's new script. `roots` are the project's workflows, by path."""
    allocator = tree.try_read(claim.script_path) if claim.script_path else None
    try:
        mover = _Mover(job, claim, workflows, queue, roots[job.path])
        return mover.move(allocator.text if allocator else "", list(roots.values()))
    except Unprovable as reason:
        return Fix((), _SUMMARY, withheld=str(reason)), ""


class _Mover:
    def __init__(
        self, job: Job, claim: Claim, workflows: Workflows, queue: GpuQueue, root: Node
    ) -> None:
        self.legs, self.claim, self.workflows, self.queue = job.readings, claim, workflows, queue
        self.root = root
        self.job = root.fields["jobs"].fields[job.name]
        self.steps = self.job.items_at("steps")

    def move(self, allocator: str, roots: Sequence[Node]) -> tuple[Fix, str]:
        self._check_job()
        acquire, count = self._acquiring_step()
        later = self.steps[self.steps.index(acquire) + 1 :]
        releases = [step for step in later if self._only_releases(step)]
        work = self._working_step(later, releases)
        granted = self._granted_variables(work, allocator)
        body, env = tasks.through_environment(work.fields["run"], granted, roots)
        script = self._queue_call(work, count, body, granted)
        edits = (
            yaml_edits.delete_item(acquire),
            *yaml_edits.add_variables(work, env),
            yaml_edits.replace_scalar(work.key("run"), work.fields["run"], script),
            *self._release_always(releases),
        )
        return Fix(edits, _SUMMARY), script

    def _check_job(self) -> None:
        if not (self.queue.has_task_syntax and self.workflows.queue_script):
            raise Unprovable("the arguments of this project's queue are not known", _BY_HAND)
        _require_keys(self.job, "job_keys", "the job")
        yaml_edits.require_block(self.job, "the job")
        yaml_edits.require_block(self.job.fields["steps"], "its list of steps")
        for step in self.steps:
            if not self.job.start < step.start < self.job.end or self.steps.count(step) > 1:
                raise Unprovable("a step is a YAML alias", "write the step out in full")
            if "/checkout@" in step.text_at("uses") and (inputs := step.get("with")):
                _require_keys(inputs, "checkout_inputs", "the checkout")

    def _acquiring_step(self) -> tuple[Node, str]:
        """Return the step that calls the allocator, and the number of GPUs as it is written."""
        chains = [claim.chain for leg in self.legs for claim in leg.claims]
        chains += [call.chain for leg in self.legs for call in leg.trace.queue_calls]
        if len(self.claim.chain) > 1 or len({chain[0].span.line for chain in chains}) > 1:
            raise Unprovable("the job takes GPUs more than once, or indirectly", _BY_HAND)
        step = next((s for s in self.steps if self.claim.chain[0].span.line in s.lines()), self.job)
        call = pattern("rewriting", "script_call").fullmatch(step.text_at("run"))
        if not (call and call["count"]):
            raise Unprovable(
                "the step does more than call the allocator with a number of GPUs",
                "give that call a step of its own",
            )
        path = posixpath.join(self._setting(step, "working-directory"), call["path"])
        if posixpath.normpath(path) != self.claim.script_path:
            raise Unprovable("the allocator is not called by its path in the project", _BY_HAND)
        _require_keys(step, "acquire_keys", "the allocator's step")
        return step, call["count"]

    def _only_releases(self, step: Node) -> bool:
        call = pattern("rewriting", "script_call").fullmatch(step.text_at("run"))
        name = posixpath.basename(self.queue.release)
        return bool(call and not call["count"] and posixpath.basename(call["path"]) == name)

    def _working_step(self, later: Sequence[Node], releases: Sequence[Node]) -> Node:
        """Return the one step after the acquiring step that can use the GPUs."""
        working = [step for step in later if step not in releases and not _needs_no_gpu(step)]
        if not working or (releases and releases[0].start < working[0].start):
            raise Unprovable("no later step uses the GPUs", "remove the allocator's call")
        for step in working:
            if step is not working[0] or "run" not in step.fields:
                raise Unprovable(
                    f"the step on line {step.span.line} may need the GPUs, or their variables",
                    "put all GPU work in one `run` step, and move other work before the "
                    "allocator or to another job",
                )
        work = working[0]
        _require_keys(work, "work_keys", "the step that uses the GPUs")
        yaml_edits.require_block(work, "the step that uses the GPUs")
        events = (event for leg in self.legs for event in leg.trace.all("release"))
        if any(event.chain[0].span.line in work.lines() for event in events):
            raise Unprovable("the GPU step also releases the GPUs", "release in a separate step")
        if pattern("rewriting", "detaching").search(work.text_at("run")):
            raise Unprovable("a background process may outlive the task", _BY_HAND)
        return work

    def _granted_variables(self, work: Node, allocator: str) -> list[str]:
        """Return the variables that hold the grant. After the move, only the task has them."""
        lines = re.findall(r"(?m)^(?!\s*(?:#|if \[.*then$)).*GITHUB_(?:ENV|PATH).*", allocator)
        exports = list(filter(None, map(pattern("rewriting", "export").fullmatch, lines)))
        granted = list(dict.fromkeys([self.queue.devices, *(match[1] for match in exports)]))
        is_one_list = len({match[2] for match in exports}) <= 1
        if len(exports) < len(lines) or not is_one_list or set(granted[1:]) - visible_variables():
            raise Unprovable(
                "the allocator gives later steps more than the list of GPUs",
                "move the job by hand, and set those other variables inside the task",
            )
        reading = re.compile(rf"\b({'|'.join(map(re.escape, granted))})\b|\(env\)|\benv\[", re.I)
        for node in (*self.job.descendants(), *filter(None, [self.root.get("env")])):
            if node is not work.fields["run"] and reading.search(
                " ".join([node.text, *node.fields])
            ):
                raise Unprovable(
                    f"line {node.span.line} reads the granted GPUs, which only the task knows",
                    "use it only in the script that needs the GPUs",
                )
        return granted

    def _setting(self, step: Node, key: str) -> str:
        defaults = (owner.text_at("defaults", "run", key) for owner in (self.job, self.root))
        return step.text_at(key) or next(filter(None, defaults), "")

    def _path_from(self, step: Node, path: str) -> str:
        """Return a word of shell that names a file of the project from a step's folder."""
        word = shlex.quote(path)
        return f"{_WORKSPACE}/{word}" if self._setting(step, "working-directory") else word

    def _queue_call(self, work: Node, count: str, body: str, granted: Sequence[str]) -> str:
        shell, folder = self._setting(work, "shell"), self._setting(work, "working-directory")
        if shell not in _SHELL_OPTIONS or not re.fullmatch(r"([\w.][\w./-]*)?", folder):
            raise Unprovable("a task cannot use this step's shell or working directory", _BY_HAND)
        lines = [
            f"cd {_WORKSPACE}/{folder}".removesuffix("/"),
            *(f'export {name}="${granted[0]}"' for name in granted[1:]),
            body,
        ]
        if re.search(r"[\n;|&`(]", body):
            task = "\n".join([f"set {_SHELL_OPTIONS[shell]}", *lines])
        else:
            task = " && ".join(lines)
        queue = self._path_from(work, self.workflows.queue_script or "")
        word = tasks.as_word(task, self.job.get("strategy"))
        return f"python3 {queue} --task {count} {shlex.quote(self.legs[0].job)} {word}"

    def _release_always(self, releases: Sequence[Node]) -> Iterator[Edit]:
        for step in releases:
            _require_keys(step, "release_keys", "the release step")
            if "if" not in step.fields:
                yaml_edits.require_block(step, "the release step")
                yield yaml_edits.insert_before(step.key("run"), ["if: always()"])
            elif step.text_at("if").strip("${} \n") != "always()":
                raise Unprovable("the release step is conditional", "make its `if` just `always()`")
        if not releases and (script := self.workflows.release_script):
            lines = ["- if: always()", f"  run: bash {self._path_from(self.job, script)}"]
            yield yaml_edits.insert_after(self.steps[-1], lines)


def _require_keys(node: Node, allowed: str, what: str) -> None:
    if keys := node.fields.keys() - names("rewriting", allowed):
        raise Unprovable(
            f"{what} has `{min(keys)}`, which might behave differently after the move",
            "move the job by hand; the step that calls the queue will also wait for GPUs",
        )


def _needs_no_gpu(step: Node) -> bool:
    """Return whether a step does the same without the GPUs."""
    if action := step.text_at("uses"):
        return action.startswith("actions/upload-artifact@")
    return tasks.only_handles_files(step.text_at("run"))
