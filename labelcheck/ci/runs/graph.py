"""The order of a workflow's jobs, and the contexts that a run starts with."""

from typing import Any

from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.documents import (
    chosen_inputs,
    declared_inputs,
    default_inputs,
    in_order,
    texts_at,
)
from labelcheck.formats.actions.expressions.values import PartlyKnown
from labelcheck.formats.actions.triggers import github_context
from labelcheck.limits import Budget


def needs_of(root: Node, name: str) -> list[str]:
    """Return the keys of the jobs that a job needs directly. GitHub ignores their case."""
    jobs = root.fields["jobs"].fields
    wanted = texts_at(jobs[name], "needs")
    if all(each in jobs for each in wanted):
        return list(wanted)
    return [key for key in jobs if key.lower() in map(str.lower, wanted)]


def ancestors_in(root: Node, budget: Budget) -> dict[str, frozenset[str]]:
    """Return the jobs in order, each with all that it needs, directly or not."""
    found: dict[str, frozenset[str]] = {}
    for name in in_order(root):
        needs = needs_of(root, name)
        found[name] = frozenset(needs).union(*(found.get(each, ()) for each in needs))
        budget.spend(len(needs) * len(found[name]) // 50)
    return found


def starting_contexts(root: Node, event: str, workflow_name: str) -> dict[str, Any]:
    """Return the contexts of a run that `event` starts. A manual run has the default inputs."""
    declared, inputs = declared_inputs(root), {}
    if event == "workflow_dispatch":
        inputs = default_inputs(declared)
    elif event == "workflow_call":
        inputs = chosen_inputs(declared)
    texts = {k: str(v).lower() if isinstance(v, bool) else v for k, v in inputs.items()}
    github = github_context(event, workflow_name, texts)
    return {"github": github, "inputs": inputs, "vars": PartlyKnown("vars")}
