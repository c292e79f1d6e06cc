"""Kustomize's two kinds of patch. Each returns new nodes, whose scalars keep their positions."""

from collections.abc import Sequence
from copy import copy

from labelcheck import limits
from labelcheck.files.yamlfile import Node

_MERGED_BY_NAME = ("containers", "initContainers", "env", "volumes")


def strategic_merge(base: Node, patch: Node, key: str = "") -> Node:
    if base.kind != patch.kind or base.kind == "scalar" or patch.text_at("$patch") == "replace":
        return patch
    merged = copy(base)
    if base.kind == "sequence":
        if key not in _MERGED_BY_NAME:
            return patch
        items = {item.text_at("name"): item for item in base.items}
        for item in patch.items:
            name = item.text_at("name")
            items[name] = strategic_merge(items[name], item) if name in items else item
            if _deletes(item):
                del items[name]
        merged.items = list(items.values())
        return merged
    merged.fields, merged.keys = dict(base.fields), {**patch.keys, **base.keys}
    for name, value in patch.fields.items():
        old = merged.fields.get(name)
        merged.fields[name] = strategic_merge(old, value, name) if old else value
        if _deletes(value):
            del merged.fields[name]
    return merged


def _deletes(node: Node) -> bool:
    return node.is_null or node.text_at("$patch") == "delete"


def json_patch(base: Node, patch: Node) -> Node:
    """Apply the operations `add`, `replace` and `remove` of RFC 6902."""
    for operation in patch.items:
        verb, path = operation.text_at("op"), operation.get("path")
        if path and verb in ("add", "replace", "remove"):
            steps = [s.replace("~1", "/").replace("~0", "~") for s in path.text.split("/")[1:]]
            base = _changed(base, steps[: limits.YAML_DEPTH], operation, path)
    return base


def _changed(node: Node, steps: Sequence[str], operation: Node, path: Node) -> Node:
    value = operation.get("value")
    if not steps:
        return value or node
    (step, *rest), changed = steps, copy(node)
    verb = operation.text_at("op") if not rest else "replace"
    if node.kind == "sequence":
        at = int(step) if step.isdecimal() and len(step) < 9 else len(node.items)
        old = node.get(at) or (None if rest else value)
        new = [_changed(old, rest, operation, path)] if old and verb != "remove" else []
        changed.items = [*node.items[:at], *new, *node.items[at + (verb != "add") :]]
        return changed
    changed.kind, changed.fields = "mapping", dict(node.fields)
    changed.keys = {step: path, **node.keys}
    if verb == "remove":
        changed.fields.pop(step, None)
    else:
        old = node.get(step) or Node("mapping", path.source, path.start, path.end)
        changed.fields[step] = _changed(old, rest, operation, path)
    return changed
