"""Follows the route to each leg under one event, to learn when it runs and what it holds."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any, NamedTuple

from labelcheck.ci.model import Leg, Stop, Workflow
from labelcheck.ci.runs.conditions import Conditions, condition_of, identity, is_computed
from labelcheck.ci.runs.graph import ancestors_in, needs_of, starting_contexts
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.documents import Documents, passed_inputs
from labelcheck.formats.actions.expressions.evaluation import STATUS_CHECK, Contexts, resolve
from labelcheck.formats.actions.expressions.values import PartlyKnown, as_number, flattened, truth
from labelcheck.limits import Budget
from labelcheck.source import Span
from labelcheck.unknowns import is_known, unknown

# Each job's key and matrix position, from the outermost workflow on. It identifies a part of a run.
Address = tuple[tuple[str, int], ...]
SIBLING = -1  # the position of a second leg, which a generated matrix is presumed to have


class Level(NamedTuple):
    """A job on the way to a leg."""

    stop: Stop
    span: Span
    ancestors: frozenset[str]
    max_parallel: float
    inputs: dict[str, Any]  # that it passes to the workflow which it calls


class Hold(NamedTuple):
    """A concurrency group that a job or a workflow holds while it runs."""

    name: str  # see `identity`
    holder: tuple[Address, bool]  # with whether it is the workflow that the job there calls
    span: Span
    cancels: bool | None
    keeps_waiting: bool  # `queue: max`
    conditions: Conditions  # under which it is claimed


class Entrant(NamedTuple):
    """A part of a run: a leg, or a job or a workflow that leads to it."""

    leg: Leg
    levels: tuple[Level, ...]
    holds: tuple[Hold, ...]  # outermost first
    conditions: Conditions

    @property
    def address(self) -> Address:
        return tuple((level.stop.job, level.stop.position) for level in self.levels)

    def claimants(self) -> "Iterator[tuple[Hold, Entrant]]":
        """Yield each group on the way, with the part of the run that claims it."""
        for at, hold in enumerate(self.holds):
            levels = self.levels[: len(hold.holder[0])]
            yield hold, Entrant(self.leg, levels, self.holds[:at], hold.conditions)


class RouteFollower:
    """Follows routes in the runs that one event starts. Methods raise InputError."""

    def __init__(
        self, documents: Documents, workflow: Workflow, event: str, budget: Budget
    ) -> None:
        self._documents = documents
        self._root = documents.workflow(workflow.path)
        self._contexts = starting_contexts(self._root, event, workflow.name)
        self._budget = budget
        self._ancestors: dict[str, dict[str, frozenset[str]]] = {}
        self._conditions: dict[tuple[Address, str], Conditions] = {}

    def entrants(self, leg: Leg) -> Iterator[Entrant]:
        """Yield the leg, and a sibling for each generated matrix on its route."""
        yield self._follow(leg, leg.route)
        for at, stop in enumerate(leg.route):
            matrix = self._documents.workflow(stop.path).get("jobs", stop.job, "strategy", "matrix")
            if matrix and stop.position == 0 and _is_generated(matrix, stop):
                sibling = stop._replace(position=SIBLING)
                yield self._follow(leg, (*leg.route[:at], sibling, *leg.route[at + 1 :]))

    def _follow(self, leg: Leg, route: tuple[Stop, ...]) -> Entrant:
        entrant, inputs = Entrant(leg, (), (), frozenset()), self._contexts["inputs"]
        for stop, inner in zip(route, (*route[1:], None), strict=True):
            root, scope = self._documents.workflow(stop.path), entrant.address
            job = root.fields["jobs"].fields[stop.job]
            self._budget.spend(5, stop.path)
            # Each call of a workflow has outputs of its own.
            needs = PartlyKnown(_digest(scope))
            contexts = {**self._contexts, "inputs": inputs, "needs": needs}
            entrant = _holding(entrant, root, contexts, is_workflow=True)
            conditions = entrant.conditions | self._condition(scope, root, stop.job, contexts)
            strategy = PartlyKnown("strategy", {"job-index": stop.position})
            # GitHub promises `github.job` only in steps. Any value here would tell jobs apart.
            github = PartlyKnown("github", {**contexts["github"].known, "job": stop.job})
            contexts |= {"matrix": _matrix(scope, stop), "strategy": strategy, "github": github}
            called = self._documents.workflow(inner.path) if inner else None
            inputs = _inputs(called, job, contexts) if called else {}
            span, ancestors = root.fields["jobs"].key(stop.job).span, self._ancestors_in(root)
            level = Level(stop, span, ancestors[stop.job], _max_parallel(job, contexts), inputs)
            entrant = entrant._replace(levels=(*entrant.levels, level), conditions=conditions)
            entrant = _holding(entrant, job, contexts, is_workflow=False)
        return entrant

    def _ancestors_in(self, root: Node) -> dict[str, frozenset[str]]:
        if root.source.path not in self._ancestors:
            self._ancestors[root.source.path] = ancestors_in(root, self._budget)
        return self._ancestors[root.source.path]

    def _condition(self, scope: Address, root: Node, name: str, contexts: Contexts) -> Conditions:
        """Return a job's own condition, with those of the jobs that it is skipped with."""
        if (scope, name) not in self._conditions:
            ancestors = self._ancestors_in(root)
            for each in (key for key in ancestors if key == name or key in ancestors[name]):
                if (scope, each) not in self._conditions:
                    job = root.fields["jobs"].fields[each]
                    needs = () if STATUS_CHECK.search(job.text_at("if")) else needs_of(root, each)
                    inherited = (self._conditions.get((scope, need), ()) for need in needs)
                    self._conditions[scope, each] = condition_of(job, contexts).union(*inherited)
        return self._conditions[scope, name]


def _holding(entrant: Entrant, owner: Node, contexts: Contexts, is_workflow: bool) -> Entrant:
    """Return the entrant with the group of a job or a workflow, if that has one."""
    node = owner.get("concurrency")
    group = node and (node.get("group") or node)
    name = identity(group, contexts).strip().lower() if group and not group.is_null else ""
    if node is None or not name:
        return entrant
    cancels = resolve(node.get("cancel-in-progress"), contexts)
    hold = Hold(
        name,
        holder=(entrant.address, is_workflow),
        span=owner.key("concurrency").span,
        cancels=cancels != "false" and truth(cancels),
        keeps_waiting=resolve(node.get("queue"), contexts) not in (None, "single"),
        conditions=entrant.conditions,
    )
    return entrant._replace(holds=(*entrant.holds, hold))


def _digest(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=8).hexdigest()


def _is_generated(matrix: Node, stop: Stop) -> bool:
    """Return whether the number of a matrix's legs is not known."""
    lists = {key for key, node in matrix.fields.items() if node.kind == "scalar"}
    values = [value for key, value in (stop.matrix or {}).items() if key in lists]
    return stop.matrix is None or not all(map(is_known, flattened(values)))


def _matrix(scope: Address, stop: Stop) -> Any:
    """Return a leg's matrix, in which no unknown value equals that of another leg."""
    own = _digest((scope, stop.job, stop.position))
    if stop.matrix is None:
        return PartlyKnown(own)
    return {
        key: value if all(map(is_known, flattened(value))) else unknown(f"{own}.{key}")
        for key, value in stop.matrix.items()
    }


def _inputs(called: Node, job: Node, contexts: Contexts) -> dict[str, Any]:
    """Return the inputs of a call, in which two unknown values are equal only if they must be."""
    declared = called.fields_at("on", "workflow_call", "inputs")
    inputs = passed_inputs(declared, job, contexts)
    defaults = {name: node.get("default") for name, node in declared.items()}
    written = {name.lower(): node for name, node in {**defaults, **job.fields_at("with")}.items()}
    for name, node in written.items():
        if node and is_computed(inputs[name]):
            inputs[name] = unknown(_digest(identity(node, contexts)))
    return inputs


def _max_parallel(job: Node, contexts: Contexts) -> float:
    """Return how many of a job's legs may run at once. An unknown limit may be 1."""
    node = job.get("strategy", "max-parallel")
    limit = as_number(resolve(node, contexts)) if node else 0
    return float("inf") if limit == 0 else limit if limit >= 1 else 1
