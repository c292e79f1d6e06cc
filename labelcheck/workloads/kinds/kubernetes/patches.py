"""Strategic merge patches and JSON patches, as far as Kustomize's result is known exactly.

Each function returns a changed copy, whose scalars keep their positions.
"""

from collections.abc import Sequence
from copy import copy

from labelcheck import limits
from labelcheck.files.yamlfile import Node

_MERGED_BY_NAME = ("containers", "initContainers", "env", "volumes")


class Inexact(Exception):
    """Kustomize would fail here, or do something that is not imitated."""


def strategic_merge(base: Node | None, patch: Node, by_name: bool | None, key: str = "") -> Node:
    """Merge a patch into `base`. Raises Inexact.

    `by_name` says whether Kustomize has a schema for the kind, without which it replaces each
    list. It is None if that is not known.
    """
    if patch.text_at("$patch") == "replace" and key and base and base.kind == "mapping":
        base, patch = None, copy(patch)
        patch.fields = {name: value for name, value in patch.fields.items() if name != "$patch"}
    is_new = base is None or base.is_null
    if base is None or is_new:
        base = Node(patch.kind, patch.source, patch.start, patch.end)
    if base.kind != patch.kind or any(name.startswith("$") for name in patch.fields):
        raise Inexact
    if patch.kind == "scalar":
        return patch
    merged = copy(base)
    if patch.kind == "mapping":
        fields = dict(base.fields)
        for name, value in patch.fields.items():
            if value.is_null or is_deletion(value):
                fields.pop(name, None)
            else:
                fields[name] = strategic_merge(fields.get(name), value, by_name, name)
        merged.fields, merged.keys = fields, {**patch.keys, **base.keys}
    elif key in _MERGED_BY_NAME and by_name is not False:
        old, new = _named(base), _named(patch)
        # Containers in a new place are outside the schema, and a new list keeps its deletions.
        is_odd = is_new and (key == "containers" or any(map(is_deletion, patch.items)))
        if by_name is None or is_odd:
            raise Inexact
        # The patch's items come first, which matters to a later JSON patch.
        merged.items = [
            strategic_merge(old.get(name), item, by_name)
            for name, item in new.items()
            if not is_deletion(item)
        ] + [item for name, item in old.items() if name not in new]
    elif not by_name and any("$patch" in each.fields for each in patch.descendants()):
        raise Inexact
    else:
        return patch
    return merged


def is_deletion(patch: Node) -> bool:
    return patch.text_at("$patch") == "delete"


def _named(sequence: Node) -> dict[str, Node]:
    items = {item.text_at("name"): item for item in sequence.items}
    if "" in items or len(items) != len(sequence.items):
        raise Inexact
    return items


def json_patch(base: Node, patch: Node) -> Node:
    """Apply the operations `add`, `replace` and `remove` of RFC 6902. Raises Inexact."""
    for operation in patch.items:
        verb, path, value = operation.text_at("op"), operation.get("path"), operation.get("value")
        if verb == "test":  # It changes nothing, or else the build fails.
            continue
        steps = operation.text_at("path").split("/")[1:]
        is_whole = verb == "remove" or (verb in ("add", "replace") and value)
        if not (is_whole and path and 0 < len(steps) <= limits.YAML_DEPTH):
            raise Inexact
        steps = [step.replace("~1", "/").replace("~0", "~") for step in steps]
        base = _changed(base, steps, verb, None if verb == "remove" else value, path)
    return base


def _changed(node: Node, steps: Sequence[str], verb: str, value: Node | None, path: Node) -> Node:
    step, *rest = steps
    is_index = node.kind == "sequence" and step.isdecimal() and len(step) < 9
    at = int(step) if is_index else len(node.items)
    old = node.get(at if is_index else step)
    if rest:
        if old is None:
            raise Inexact
        verb, value = "replace", _changed(old, rest, verb, value, path)
    changed = copy(node)
    # Kustomize lets `replace` add a key, although the RFC does not.
    if node.kind == "mapping" and (old or value):
        fields = {**node.fields, step: value}
        changed.fields = {name: each for name, each in fields.items() if each}
        changed.keys = {step: path, **node.keys}
    elif old or (node.kind == "sequence" and verb == "add" and step in ("-", str(len(node.items)))):
        new = [value] if value else []
        changed.items = [*node.items[:at], *new, *node.items[at + (verb != "add") :]]
    else:
        raise Inexact
    return changed


def with_text(place: Node, text: str) -> Node:
    """Return a scalar at the place of another node."""
    changed = Node("scalar", place.source, place.start, place.end)
    changed.text, changed.style = text, '"'
    return changed


def with_fields(node: Node, route: Sequence[str], fields: dict[str, Node]) -> Node:
    """Set fields of the mapping at a route, which is made if it is missing."""
    if route:
        inner = node.get(route[0]) or Node("mapping", node.source, node.start, node.end)
        fields = {route[0]: with_fields(inner, route[1:], fields)}
    changed = copy(node)
    changed.kind, changed.fields = "mapping", {**node.fields, **fields}
    changed.keys = {**fields, **node.keys}
    return changed
