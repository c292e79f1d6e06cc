"""Workflow and action files, each parsed once, and their inputs."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.files.yamlfile import Node, parse_yaml
from labelcheck.formats.actions.expressions.evaluation import Contexts, resolve
from labelcheck.formats.actions.expressions.values import OUTSIDE, Blank
from labelcheck.formats.ignores import Ignore, find_ignores
from labelcheck.unknowns import unknown

_SAFE_TYPES = ("boolean", "number", "choice", "environment")


class Documents:
    def __init__(self, tree: Tree, faults: list[InputError]) -> None:
        self.tree = tree
        self.faults = faults
        self._parsed: dict[str, Node | None] = {}

    def workflow(self, path: str) -> Node | None:
        """None if it cannot be used, which is then among the faults."""
        return self._read(path, is_workflow=True)

    def action(self, folder: str) -> Node | None:
        paths = (posixpath.join(folder, name) for name in ("action.yml", "action.yaml"))
        path = next((p for p in paths if p in self._parsed or self.tree.exists(p)), None)
        return self._read(path, is_workflow=False) if path else None

    def _read(self, path: str, is_workflow: bool) -> Node | None:
        if path not in self._parsed:
            self._parsed[path] = None
            try:
                root = parse_yaml(self.tree.read(path))
                if is_workflow:
                    _check_shape(root)
                elif not fields(root, "runs"):
                    raise InputError(root.span, "not an action: it needs `runs`, a mapping")
                self._parsed[path] = root
            except InputError as error:
                self.faults.append(error)
        return self._parsed[path]


def _check_shape(root: Node) -> None:
    """GitHub would refuse these, and reading on would check nothing in silence."""
    if root.kind == "scalar" and not root.text:  # wholly commented out
        return
    jobs = root.get("jobs")
    if jobs is None or jobs.kind != "mapping":
        raise InputError((jobs or root).span, "not a workflow: it needs `jobs`, a mapping")
    for name, job in jobs.fields.items():
        if job.kind != "mapping":
            raise InputError(jobs.key(name).span, f"the job `{name}` is not a mapping")
        steps = job.get("steps")
        if steps and steps.kind != "sequence":
            raise InputError(job.key("steps").span, "`steps` is not a list")
        for step in steps.items if steps else ():
            run = step.get("run")
            if step.kind != "mapping" or (run and run.kind != "scalar"):
                raise InputError(step.span, "a step must be a mapping, and its `run` text")


def fields(node: Node | None, *route: str) -> dict[str, Node]:
    found = node.get(*route) if node else None
    return dict(found.fields) if found else {}


def declared_inputs(root: Node) -> dict[str, Node]:
    called = fields(root, "on", "workflow_call", "inputs")
    return called | fields(root, "on", "workflow_dispatch", "inputs")


def chosen_inputs(declared: Mapping[str, Node]) -> dict[str, Any]:
    """The inputs as whoever starts the workflow may choose them."""
    kinds = {name: resolve(node.get("type"), {}) for name, node in declared.items()}
    return {n: unknown(f"inputs_{n}") + OUTSIDE * (k not in _SAFE_TYPES) for n, k in kinds.items()}


def default_inputs(declared: Mapping[str, Node]) -> dict[str, Any]:
    """The inputs where nobody chooses. One with no default stays unknown."""
    inputs = chosen_inputs(declared)
    for name, node in declared.items():
        default = resolve(node.get("default"), {})
        if default not in (None, ""):
            inputs[name] = default
        elif resolve(node.get("required"), {}) is not True:
            inputs[name] = Blank(inputs[name])
    return inputs


def passed_inputs(
    declared: Mapping[str, Node], given: Node | None, contexts: Contexts
) -> dict[str, Any]:
    """The inputs that a caller's `with` gives a reusable workflow or an action."""
    inputs = {}
    for name, node in declared.items():
        empty = {"boolean": False, "number": 0}.get(str(resolve(node.get("type"), {})), "")
        default = node.get("default")
        inputs[name.lower()] = resolve(default, contexts) if default else empty
    return inputs | {name.lower(): resolve(node, contexts) for name, node in fields(given).items()}


def ignores_of(root: Node) -> list[Ignore]:
    return find_ignores(root.source, lambda: _extents(root, set()))


def _extents(node: Node, seen: set[int]) -> Iterator[range]:
    """The lines of each key and each item, and of each command in a block of shell."""
    if id(node) in seen:
        return
    seen.add(id(node))
    source = node.source

    def lines(start: int, end: int) -> range:
        last = start + len(source.text[start:end].rstrip())
        return range(source.span(start).line, source.span(max(start, last - 1)).line + 1)

    for name, value in node.fields.items():
        yield lines(node.key(name).start, max(node.key(name).end, value.end))
    yield from (lines(item.start, item.end) for item in node.items)
    for child in (*node.fields.values(), *node.items):
        yield from _extents(child, seen)
    if node.style == "|":
        block = lines(node.start, node.end)
        first = block.start + 1
        for number in block[1:]:
            line = source.line(number).strip()
            if not line.endswith("\\"):
                if line and not line.startswith("#"):
                    yield range(first, number + 1)
                first = number + 1
