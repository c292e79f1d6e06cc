"""When a workflow runs, and which of its runs wait for or cancel one another."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.documents import texts_at
from labelcheck.formats.actions.expressions.evaluation import Contexts, holds, resolve, resolve_text
from labelcheck.formats.actions.expressions.values import PartlyKnown, truth
from labelcheck.knowledge.tools import names
from labelcheck.source import Span
from labelcheck.unknowns import unknown

# In a group's name, for what differs between branches or pull requests, and between runs.
BRANCH, RUN = "{branch}", "{run}"
PULL_REQUEST_EVENTS = ("pull_request", "pull_request_target")
# The events under which a concurrency group is worked out.
_GROUP_EVENTS = (*PULL_REQUEST_EVENTS, "push", "merge_group", "workflow_run", "schedule")


class Trigger(NamedTuple):
    event: str
    span: Span
    crons: tuple[str, ...] = ()  # of `schedule`
    filters: tuple[str, ...] = ()  # the keys that narrow it, such as branches, tags or paths
    types: tuple[str, ...] = ()
    paths: tuple[tuple[str, Span], ...] = ()  # the patterns under `paths`

    @property
    def follows_pushes(self) -> bool:
        """Whether each push to a pull request starts a run."""
        return self.event in PULL_REQUEST_EVENTS and (not self.types or "synchronize" in self.types)

    @property
    def can_gate(self) -> bool:
        """Whether a run that it starts can hold up a merge. A push of tags alone cannot."""
        kinds = {each.partition("-")[0] for each in self.filters}
        is_for_tags = "tags" in kinds and "branches" not in kinds
        return self.event in names("actions", "gating_events") and not is_for_tags


class ConcurrencyGroup(NamedTuple):
    name: str  # may hold BRANCH, RUN and holes
    cancels: bool | None  # `cancel-in-progress`; None where the files do not settle it
    keeps_waiting: bool = False  # `queue: max`: a newer run does not replace one that waits


class Concurrency(NamedTuple):
    """A workflow's or a job's `concurrency`."""

    span: Span
    groups: dict[str, ConcurrencyGroup]  # by the event that starts the run


def read_concurrency(owner: Node, contexts: Contexts, workflow_name: str) -> Concurrency | None:
    node = owner.get("concurrency")
    if node is None or node.is_null:
        return None
    groups = {event: _group(node, contexts, event, workflow_name) for event in _GROUP_EVENTS}
    return Concurrency(owner.key("concurrency").span, groups)


def _group(node: Node, contexts: Contexts, event: str, workflow_name: str) -> ConcurrencyGroup:
    known = {"event_name": event, "workflow": workflow_name}
    naming = _with_github(contexts, known | _identifiers(event))
    # Any branch may be pushed to, so only a pull request's ref can be compared with another.
    deciding = naming if event in PULL_REQUEST_EVENTS else _with_github(contexts, known)
    try:
        name = resolve_text(node.get("group") or node, naming)
        cancels = resolve(node.get("cancel-in-progress"), deciding)
        queue = resolve_text(node.get("queue"), deciding)
    except InputError:
        return ConcurrencyGroup(unknown("group"), None)
    return ConcurrencyGroup(name, cancels != "false" and truth(cancels), queue == "max")


def read_triggers(root: Node) -> dict[str, Trigger]:
    on = root.get("on")
    if on is None:
        return {}
    if on.kind != "mapping":
        return {each.text: Trigger(each.text, each.span) for each in on.items or [on] if each.text}
    triggers = {}
    for event, node in on.fields.items():
        crons = tuple(cron.text for item in node.items if (cron := item.get("cron")))
        types = texts_at(node, "types")
        listed = node.get("paths")
        paths = tuple((each.text, each.span) for each in listed.items or [listed]) if listed else ()
        span = on.key(event).span
        triggers[event] = Trigger(event, span, crons, tuple(node.fields), types, paths)
    return triggers


def events_that_run(job: Node, events: Iterable[str]) -> tuple[str, ...]:
    """Return those of `events` under which a job's `if` can be true."""
    condition = job.get("if")
    return tuple(
        event
        for event in events
        if holds(condition, _with_github({}, {"event_name": event})) is not False
    )


def runs_on_push(job: Node, event: str, inputs: Any) -> bool:
    """Return whether a job's `if` can be true when somebody pushes to a pull request."""
    request = PartlyKnown("github.event.pull_request", {"merged": False})
    payload = {"action": "synchronize", "pull_request": request, "inputs": None, "label": None}
    known = {"event_name": event, "event": PartlyKnown("github.event", payload)}
    if event == "pull_request":
        known |= {key: _identifiers(event)[key] for key in ("ref", "ref_name")}
    return holds(job.get("if"), _with_github({"inputs": inputs}, known)) is not False


def github_context(event: str, workflow_name: str, inputs: dict[str, Any]) -> PartlyKnown:
    """Return the `github` context of any run that `event` starts. `inputs` are the event's."""
    known = dict(_identifiers(event))
    if event not in PULL_REQUEST_EVENTS:  # it may be for any branch or tag
        del known["ref"], known["ref_name"]
    if event == "workflow_dispatch":
        known["event"] = PartlyKnown("github.event", {**known["event"].known, "inputs": inputs})
    # A workflow that is only called runs under its caller's event.
    of_event = {} if event == "workflow_call" else known | {"event_name": event}
    return PartlyKnown("github", of_event | {"workflow": workflow_name})


def _with_github(contexts: Contexts, known: dict[str, Any]) -> Contexts:
    return {**contexts, "github": PartlyKnown("github", known)}


@cache
def _identifiers(event: str) -> dict[str, Any]:
    """Return the parts of the `github` context that concurrency groups are named after."""
    of_run = dict.fromkeys(("run_id", "run_number", "sha"), RUN)
    if event not in PULL_REQUEST_EVENTS:
        payload = PartlyKnown("github.event", {"pull_request": None, "number": None})
        ref = f"refs/heads/{BRANCH}"
        return of_run | {"ref": ref, "ref_name": BRANCH, "head_ref": "", "event": payload}
    head = PartlyKnown(
        "github.event.pull_request.head", {"ref": BRANCH, "label": BRANCH, "sha": RUN}
    )
    request = {"number": BRANCH, "id": BRANCH, "head": head}
    pull_request = PartlyKnown("github.event.pull_request", request)
    payload = PartlyKnown(
        "github.event",
        {"pull_request": pull_request, "number": BRANCH, "after": RUN, "inputs": None},
    )
    # `pull_request_target` runs on the base branch, whichever the pull request.
    ref = f"refs/pull/{BRANCH}/merge" if event == "pull_request" else "refs/heads/base"
    sha = RUN if event == "pull_request" else "base"
    of_ref = {"ref": ref, "ref_name": ref.split("/", 2)[2], "head_ref": BRANCH, "sha": sha}
    return of_run | of_ref | {"event": payload}
