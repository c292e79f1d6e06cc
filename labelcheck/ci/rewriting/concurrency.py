"""Adds a concurrency group that cancels the earlier runs of a pull request."""

import posixpath
import re

from labelcheck.ci.model import GroupRequest, JobToCancel
from labelcheck.ci.rewriting.yaml_edits import Unprovable, insert_before, require_block
from labelcheck.files.tree import Tree
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Fix
from labelcheck.formats.actions.triggers import PULL_REQUEST_EVENTS, read_triggers
from labelcheck.knowledge.tools import names, pattern

_SUMMARY = "add a cancelling concurrency group"
_REQUEST = "${{ github.event.pull_request.number || github.run_id }}"
# The legs of a matrix would cancel one another if they shared a group.
_PER_JOB = (
    "give only the GPU jobs `cancel-in-progress: true`, each in the group "
    "`${{ github.workflow }}-JOB-${{ strategy.job-index }}-" + _REQUEST + "`"
)
_PER_EVENT = (
    "give the workflow `cancel-in-progress: true` in the group "
    "`${{ github.workflow }}-${{ github.event_name }}-${{ github.event.action }}-"
    "${{ github.actor }}-" + _REQUEST + "`"
)
_SCRIPT_NAME = re.compile(r"(?<![\w.-])(?:[\w.-]+\.(?:sh|bash|py)|Makefile)\b")
_RUNS_MAKE = re.compile(r"(?m)(?:^|[;&|])[ \t]*+make\b")


def add_concurrency(request: GroupRequest, root: Node, tree: Tree) -> Fix:
    """Return the edit that adds the group, or the reason why a person has to choose one."""
    try:
        require_block(root, "the workflow")
        event = _pull_request_event(root)
        for job in request.jobs:
            if event in job.events:
                _require_safe_to_cancel(job, root, tree)
        if not request.has_unique_name:
            raise Unprovable(
                "the file's name would not make a unique group name",
                "add a cancelling group whose name no other workflow uses; GitHub ignores case",
            )
    except Unprovable as reason:
        return Fix((), _SUMMARY, withheld=str(reason))
    # Any other event gets a group of its own, so that no push or nightly run is cancelled.
    lines = [
        "concurrency:",
        f"  group: {posixpath.basename(request.path)}-{_REQUEST}",
        "  cancel-in-progress: true",
    ]
    return Fix((insert_before(root.key("jobs"), lines),), _SUMMARY)


def _pull_request_event(root: Node) -> str:
    """Return the one trigger whose runs will share a group."""
    triggers = read_triggers(root)
    if "workflow_call" in triggers:
        raise Unprovable("all workflows that call it would share the group", _PER_JOB)
    if "concurrency" in root.fields:
        raise Unprovable(
            "the workflow already has a concurrency group",
            f"{_PER_EVENT}; if runs must also wait for one another, give the GPU job the "
            "present group, with `queue: max`",
        )
    events = sorted(triggers.keys() - names("rewriting", "separate_events"))
    if len(events) != 1 or events[0] not in PULL_REQUEST_EVENTS:
        raise Unprovable(f"runs for {' and '.join(events)} might cancel one another", _PER_EVENT)
    if types := set(triggers[events[0]].types) - names("rewriting", "superseding_types"):
        raise Unprovable(f"a `{min(types)}` event would cancel the run for a push", _PER_EVENT)
    return events[0]


def _require_safe_to_cancel(job: JobToCancel, root: Node, tree: Tree) -> None:
    """Raise Unprovable unless the job only runs tests, which the newer run will repeat."""
    node = root.fields["jobs"].fields[job.name]
    if keys := node.fields.keys() - names("rewriting", "job_keys") - {"container", "services"}:
        raise Unprovable(f"job `{job.name}` has `{min(keys)}`, so it may need to finish", _PER_JOB)
    if job.keeps_gpus:
        raise Unprovable(
            f"job `{job.name}` would keep its GPUs when cancelled",
            "release them under `always()`, then add a cancelling concurrency group",
        )
    steps = node.items_at("steps")
    varying = pattern("rewriting", "varying_context")
    if any(varying.search(each.text_at("if")) for each in (node, *steps)):
        raise Unprovable(f"a newer run might skip the work of job `{job.name}`", _PER_EVENT)
    permissions = node.get("permissions") or root.get("permissions")
    settings = (*node.descendants(), *root.fields_at("env").values())
    if (
        (permissions and any("write" in each.text for each in permissions.descendants()))
        or any(pattern("rewriting", "credential").search(each.text) for each in settings)
        or not all(_only_tests(step, tree) for step in steps)
    ):
        raise Unprovable(
            f"job `{job.name}` may publish or deploy, so cancelling it is not safe", _PER_JOB
        )


def _only_tests(step: Node, tree: Tree) -> bool:
    """Return whether nothing publishes in a step, or in any script that it may lead to."""
    if action := step.text_at("uses"):
        return bool(pattern("rewriting", "cancellable_action").match(action))
    texts, seen = [step.text_at("run")], set[str]()
    for text in texts:
        called = set(_SCRIPT_NAME.findall(_RUNS_MAKE.sub(" Makefile ", text))) - seen
        seen |= called
        paths = (path for name in called for path in tree.files_called(name))
        texts += (source.text for source in map(tree.try_read, paths) if source)
    return not any(map(pattern("rewriting", "publishing").search, texts))
