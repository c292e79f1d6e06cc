"""Follows every job of a project, and then describes the runners that they use."""

from typing import Any

from labelcheck.ci.gpus.containers.services import ServiceReader
from labelcheck.ci.gpus.state import ProjectContext
from labelcheck.ci.jobs.legs import Expander, Start, called_path, contexts_of, number
from labelcheck.ci.jobs.run_step import StepAnalyzer
from labelcheck.ci.model import Job, Workflow, Workflows
from labelcheck.ci.runners import Runners
from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.check_names import ANY_JOB, SEPARATOR
from labelcheck.formats.actions.documents import (
    Documents,
    chosen_inputs,
    declared_inputs,
    default_inputs,
    fields,
    ignores_of,
)
from labelcheck.formats.actions.expressions.evaluation import holds
from labelcheck.formats.actions.needs import in_order, needs_of
from labelcheck.formats.actions.triggers import (
    events_that_run,
    read_concurrency,
    read_triggers,
    runs_on_push,
)
from labelcheck.knowledge.tools import pattern


def survey(tree: Tree, config: Config, workflows: Workflows, services: ServiceReader) -> Workflows:
    """`workflows`, with the jobs that its paths hold."""
    project = ProjectContext.of(tree, config.gpu_queue, workflows.has_task_syntax, services)
    documents = Documents(tree, project.faults)
    analyzer = StepAnalyzer(project)
    expander = Expander(analyzer, documents, Runners(config.runners, contested=()))
    roots = [root for root in map(documents.workflow, workflows.paths) if root]
    called = {called_path(job) for root in roots for job in fields(root, "jobs").values()}
    # A reusable workflow is read as its callers use it. What none of them reaches comes last.
    is_entry = {
        id(r): r.source.path not in called or read_triggers(r).keys() != {"workflow_call"}
        for r in roots
    }
    for root in sorted(roots, key=lambda root: not is_entry[id(root)]):
        analyzer.begin_workflow()
        results: dict[str, Any] = {}
        for name in in_order(root):
            is_wanted = is_entry[id(root)] or not expander.drafts[root.source.path, name]
            if is_wanted and not analyzer.budget.is_spent:
                _start(expander, root, name, results)
    drafts = (draft for found in expander.drafts.values() for draft in found)
    contested = [d.selectors[0] for d in drafts if d.leg.acquisitions and len(d.selectors) == 1]
    runners = Runners(config.runners, contested)
    jobs = [_job(root, name, expander, runners) for root in roots for name in fields(root, "jobs")]
    return workflows._replace(
        jobs=jobs,
        faults=list({str(fault): fault for fault in project.faults}.values()),
        ignores=[ignore for root in roots for ignore in ignores_of(root)],
        shared_hosts=runners.shared_hosts(),
        cancels_by_action=any(
            pattern("actions", "cancelling").search(root.source.text) for root in roots
        ),
        by_path={root.source.path: _workflow(root) for root in roots},
    )


def _workflow(root: Node) -> Workflow:
    path, name = root.source.path, root.get("name")
    return Workflow(
        path=path,
        name=name.text if name and not name.is_null else path,
        triggers=read_triggers(root),
        concurrency=read_concurrency(root, {}),
        root=root,
    )


def _start(expander: Expander, root: Node, name: str, results: dict[str, Any]) -> None:
    """Follow a job with the inputs' defaults, and again with whatever a person may choose."""
    declared = declared_inputs(root)
    try:
        defaults, chosen = default_inputs(declared), chosen_inputs(declared)
    except InputError as error:
        expander.analyzer.project.faults.append(error)
        return
    # A workflow that only others start reports under their names.
    is_only_called = read_triggers(root).keys() == {"workflow_call"}
    prefix = ANY_JOB + SEPARATOR if is_only_called else ""
    expander.job(root, name, Start(defaults, defaults, check_prefix=prefix, results=results))
    job = root.fields["jobs"].fields[name]
    if declared and any(
        map(_uses_inputs, filter(None, (job, root.get("env"), root.get("defaults"))))
    ):
        expander.job(root, name, Start(chosen, chosen, is_default=False))


def _uses_inputs(node: Node) -> bool:
    text = node.source.text[node.start : node.end]
    return "inputs" in text.lower() or " *" in text or bool(node.get("uses"))  # `*` is an alias


def _job(root: Node, name: str, expander: Expander, runners: Runners) -> Job:
    jobs, drafts = root.fields["jobs"], expander.drafts[root.source.path, name]
    node, contexts = jobs.fields[name], contexts_of(drafts[0].start if drafts else Start({}, {}))
    condition = node.get("if")
    legs = [(d.start, d.leg._replace(runner=runners.describe(d.selectors))) for d in drafts]
    events, on_push = tuple(read_triggers(root)), True
    is_always = condition is not None and "always()" in condition.text.lower().replace(" ", "")
    try:
        is_always = is_always and holds(condition, {}, "cancelled") is not False
        events, on_push = events_that_run(node, events), runs_on_push(node)
        timeout = number(node.get("timeout-minutes"), contexts)
        parallel = number(node.get("strategy", "max-parallel"), contexts)
    except InputError:  # among the faults already
        timeout = parallel = None
    return Job(
        path=root.source.path,
        name=name,
        span=jobs.key(name).span,
        needs=needs_of(node),
        timeout_minutes=timeout,
        max_parallel=int(parallel) if parallel else None,
        calls=called_path(node),
        legs=tuple(leg for start, leg in legs if start.is_default),
        readings=tuple(leg for start, leg in legs if start.is_live),
        checks=tuple(dict.fromkeys(expander.checks[root.source.path, name])),
        outlasts_cancel=condition.span if condition and is_always else None,
        events=events,
        runs_on_push=on_push,
    )
