"""Workflow and action files, each parsed once, with their inputs and the order of their jobs."""

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from labelcheck.errors import InputError
from labelcheck.files.reads import Memo
from labelcheck.files.tree import Tree
from labelcheck.files.yamlfile import Node, parse_yaml
from labelcheck.formats.actions.expressions.evaluation import Contexts, resolve
from labelcheck.formats.actions.expressions.values import OUTSIDE, OptionalInput, PartlyKnown
from labelcheck.formats.ignores import Ignore, find_ignores
from labelcheck.unknowns import is_known, unknown

_SAFE_TYPES = ("boolean", "number", "choice", "environment")


class Documents:
    """Parses each file once. Its methods raise InputError for a file that GitHub would refuse."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._parsed = Memo[object, Node](tree.recorder)

    def workflow(self, path: str) -> Node:
        return self._parse(path, _check_workflow)

    def action(self, folder: str) -> Node | None:
        paths = (posixpath.join(folder, name) for name in ("action.yml", "action.yaml"))
        path = next(filter(self._tree.exists, paths), None)
        return self._parse(path, _check_action) if path else None

    def _parse(self, path: str, check: Callable[[Node], Node]) -> Node:
        return self._parsed.get((path, check), lambda: check(parse_yaml(self._tree.read(path))))


def _check_action(root: Node) -> Node:
    if not root.fields_at("runs"):
        raise InputError(root.span, "not an action: it needs `runs`, a mapping")
    return root


def _check_workflow(root: Node) -> Node:
    """Return `root` if it has a workflow's shape. Reading on would silently check nothing."""
    if root.kind == "scalar" and not root.text:  # wholly commented out
        return root
    jobs = root.get("jobs")
    if jobs is None or jobs.kind != "mapping":
        raise InputError((jobs or root).span, "not a workflow: it needs `jobs`, a mapping")
    for name, job in jobs.fields.items():
        if job.kind != "mapping":
            raise InputError(jobs.key(name).span, f"the job `{name}` is not a mapping")
        steps = job.get("steps")
        if steps and steps.kind != "sequence":
            raise InputError(job.key("steps").span, "`steps` is not a list")
        for step in job.items_at("steps"):
            run = step.get("run")
            if step.kind != "mapping" or (run and run.kind != "scalar"):
                raise InputError(step.span, "a step must be a mapping, and its `run` text")
    return root


def texts_at(owner: Node, key: str) -> tuple[str, ...]:
    """Return the values of a key that takes either a list or one value."""
    node = owner.get(key)
    return tuple(each.text for each in node.items or [node] if each.text) if node else ()


def declared_inputs(root: Node) -> dict[str, Node]:
    called = root.fields_at("on", "workflow_call", "inputs")
    return {**called, **root.fields_at("on", "workflow_dispatch", "inputs")}


def chosen_inputs(declared: Mapping[str, Node]) -> dict[str, Any]:
    """Return the inputs as unknowns, since whoever starts the workflow may choose them."""
    inputs = {name: unknown(f"inputs_{name}") for name in declared}
    for name, node in declared.items():
        if resolve(node.get("type"), {}) not in _SAFE_TYPES:
            inputs[name] += OUTSIDE
    return inputs


def default_inputs(declared: Mapping[str, Node]) -> dict[str, Any]:
    """Return the inputs at their defaults. One with no default stays unknown."""
    inputs = chosen_inputs(declared)
    for name, node in declared.items():
        default = resolve(node.get("default"), {})
        if default not in (None, ""):
            inputs[name] = default
        elif resolve(node.get("required"), {}) is not True:
            inputs[name] = OptionalInput(inputs[name])
    return inputs


def passed_inputs(declared: Mapping[str, Node], caller: Node, contexts: Contexts) -> dict[str, Any]:
    """Return the inputs that a caller's `with` gives a reusable workflow or an action."""
    inputs = {}
    for name, node in declared.items():
        empty = {"boolean": False, "number": 0}.get(str(resolve(node.get("type"), {})), "")
        default = node.get("default")
        inputs[name.lower()] = resolve(default, contexts) if default else empty
    given = caller.fields_at("with")
    return inputs | {name.lower(): resolve(node, contexts) for name, node in given.items()}


def ignores_of(root: Node) -> list[Ignore]:
    return find_ignores(root.source, lambda: _extents(root))


def _extents(root: Node) -> Iterator[range]:
    """Yield the lines of each key and each item, and of each command in a block of shell."""
    for node in root.descendants():
        yield from (value.lines(node.key(name)) for name, value in node.fields.items())
        yield from (item.lines() for item in node.items)
        if node.style != "|":
            continue
        block = node.lines()
        first = block.start + 1
        for number in block[1:]:
            line = node.source.line(number).strip()
            if not line.endswith("\\"):
                if line and not line.startswith("#"):
                    yield range(first, number + 1)
                first = number + 1


def in_order(root: Node) -> list[str]:
    """Return the keys of a workflow's jobs, each after the jobs that it needs."""
    jobs = root.fields_at("jobs")
    with suppress(CycleError):
        order = TopologicalSorter({name: texts_at(job, "needs") for name, job in jobs.items()})
        return [name for name in order.static_order() if name in jobs]
    return list(jobs)


def result_of(name: str, legs: Sequence[Mapping[str, str]]) -> PartlyKnown:
    """Return `needs.NAME`, with the outputs that every leg sets to the same literal."""
    first = legs[0] if legs else {}
    agreed = {
        key: value
        for key, value in first.items()
        if value and is_known(value) and all(leg.get(key) == value for leg in legs)
    }
    return PartlyKnown(f"needs.{name}", {"outputs": PartlyKnown(f"needs.{name}.outputs", agreed)})
