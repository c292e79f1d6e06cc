"""Analyses one workflow, with the workflows, actions and scripts that it calls."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

from labelcheck.analysis.shell.replay import FunctionHistory
from labelcheck.ci.gpus.hosted import HostedScreen
from labelcheck.ci.gpus.state import WorkflowContext
from labelcheck.ci.jobs.legs import LegExpander, RunContext, called_path, positive_number
from labelcheck.ci.model import AnalysedWorkflow, Job, Workflow
from labelcheck.ci.runners.registry import Runners
from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files.reads import Memo
from labelcheck.files.tree import Tree
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.check_names import ANY_JOB, SEPARATOR
from labelcheck.formats.actions.documents import (
    Documents,
    chosen_inputs,
    declared_inputs,
    default_inputs,
    ignores_of,
    in_order,
    texts_at,
)
from labelcheck.formats.actions.expressions.evaluation import holds
from labelcheck.formats.actions.triggers import (
    events_that_run,
    read_concurrency,
    read_triggers,
)
from labelcheck.formats.compose.reader import ComposeReader
from labelcheck.knowledge.tools import pattern

_GROUP_PREFIX = re.compile(r"(?<![\w./-])(\w[\w.-]*?\.ya?ml)-")


class WorkflowAnalyser:
    """Analyses workflows. The caches that they share never affect a result."""

    def __init__(self, tree: Tree, config: Config, compose: ComposeReader) -> None:
        self._tree = tree
        self._queue = config.gpu_queue
        self._runners = Runners(config.runners, contested=())
        self._documents = Documents(tree)
        readers = compose, self._documents, HostedScreen(tree, self._queue)
        self._context = partial(
            WorkflowContext,
            tree,
            self._queue,
            *readers,
            Memo(tree.recorder),
            {},
            defaultdict(FunctionHistory),
        )

    def analyse(self, path: str, wanted: tuple[str, ...] | None) -> AnalysedWorkflow:
        """Analyse the `wanted` jobs. None means all, or no job in a reusable-only workflow."""
        try:
            root = self._documents.workflow(path)
        except InputError as error:
            return AnalysedWorkflow(None, [], {}, {}, [error.note], [])
        name = root.text_at("name") or path
        workflow = Workflow(
            path=path,
            name=name,
            triggers=read_triggers(root),
            # None of the events for which a group is worked out has inputs.
            concurrency=read_concurrency(root, {"inputs": {}}, name),
            cancels_by_action=bool(pattern("actions", "cancelling").search(root.source.text)),
            group_prefixes=tuple(sorted(set(_GROUP_PREFIX.findall(root.source.text.lower())))),
        )
        if wanted is None:
            wanted = () if workflow.is_only_called else tuple(root.fields_at("jobs"))
        context = self._context()
        expander = LegExpander(context, self._runners)
        run = _follow(expander, root, workflow, set(wanted))
        jobs = [_job(root, name, run, workflow) for name in root.fields_at("jobs")]
        legs, checks = dict(expander.legs), dict(expander.checks)
        return AnalysedWorkflow(workflow, jobs, legs, checks, context.faults, ignores_of(root))


def _follow(expander: LegExpander, root: Node, workflow: Workflow, wanted: set[str]) -> RunContext:
    """Follow jobs with the default inputs and with any others, and return the default run."""
    declared = declared_inputs(root)
    try:
        defaults, chosen = default_inputs(declared), chosen_inputs(declared)
    except InputError as error:
        expander.context.faults.append(error.note)
        return RunContext(workflow.name, {}, {})
    # A workflow that only others start reports under their names.
    prefix = ANY_JOB + SEPARATOR if workflow.is_only_called else ""
    results: dict[str, Any] = {}
    run = RunContext(workflow.name, defaults, defaults, check_prefix=prefix, results=results)
    for name in in_order(root):
        if name not in wanted or expander.context.budget.is_spent:
            continue
        expander.expand(root, name, run)
        settings = filter(None, (root.get("jobs", name), root.get("env"), root.get("defaults")))
        if declared and any(map(_may_use_inputs, settings)):
            expander.expand(root, name, RunContext(workflow.name, chosen, chosen, is_default=False))
    return run


def _may_use_inputs(node: Node) -> bool:
    text = node.source.text[node.start : node.end]
    return "inputs" in text.lower() or " *" in text or bool(node.get("uses"))  # `*` is an alias


def _job(root: Node, name: str, run: RunContext, workflow: Workflow) -> Job:
    """Return a job without its legs, which the join adds."""
    node, key = root.fields["jobs"].fields[name], root.fields["jobs"].key(name)
    events = tuple(workflow.triggers)
    job = Job(workflow.path, name, key.span, events, texts_at(node, "needs"), called_path(node))
    condition = node.get("if")
    has_always = "always()" in node.text_at("if").lower().replace(" ", "")
    try:
        outlasts = has_always and holds(condition, {}, "cancelled") is not False
        parallel = positive_number(node.get("strategy", "max-parallel"), run.contexts)
        return job._replace(
            events=events_that_run(node, events),
            max_parallel=int(parallel) if parallel else None,
            outlasts_cancel=condition.span if condition and outlasts else None,
        )
    except InputError:  # Following the job has already recorded this fault.
        return job
