"""Builds the resources of a file or a kustomization, with the patches applied."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from fnmatch import fnmatchcase
from functools import cache, reduce
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node, parse_embedded_yaml
from labelcheck.formats.build import local_path
from labelcheck.knowledge.file_names import folder_of
from labelcheck.knowledge.references import Reference
from labelcheck.limits import LimitReached
from labelcheck.workloads.source import WorkloadSource

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_MERGED_BY_NAME = ("containers", "initContainers", "env", "volumes")


class Resource(NamedTuple):
    node: Node
    kind: str
    names: tuple[str, ...]  # the name that it is written with, then each that it is given
    images: tuple[Node, ...] = ()  # the `images` lists that apply to it, in order
    is_settled: bool = True  # False if something that is not followed may change it


class Kustomizer:
    """Reads the resources of one unit. Its methods raise LimitReached."""

    def __init__(self, source: WorkloadSource) -> None:
        self._source = source
        self._tree = source.files.tree
        self._inline = cache(_inline)
        self._renamed = cache(self._rename)
        self._has_pods = cache(lambda path: source.has_marks(source.files.glance(path)))

    def resources(self, path: str) -> Iterator[Resource]:
        """Yield the resources of a plain file."""
        for document in self._source.documents(path):
            is_list = document.text_at("kind").endswith("List")
            for node in document.items_at("items") if is_list else [document]:
                if node.text_at("apiVersion") and node.text_at("kind"):
                    name = node.text_at("metadata", "name") or node.text_at("kind")
                    yield Resource(node, node.text_at("kind"), (name,))

    def build(self, callers: tuple[str, ...], resources: list[Resource]) -> list[Resource]:
        """Build the last of `callers`. A component also acts on the given `resources`."""
        for settings in self._source.documents(callers[-1], is_expected=True)[:1]:
            for entry in (*settings.items_at("resources"), *settings.items_at("bases")):
                resources += self._add(entry, callers, [])
            for entry in settings.items_at("components"):
                resources = self._add(entry, callers, resources)
            for key in ("patchesStrategicMerge", "patches", "patchesJson6902"):
                for entry in settings.items_at(key):
                    resources = self._patched(resources, entry)
            changes = map(settings.get, ("namePrefix", "nameSuffix", "images"))
            self._charge(resources, *filter(None, changes))
            resources = [_transformed(each, settings) for each in resources]
        return resources

    def image_name(self, resource: Resource, written: str) -> str:
        """Return the name that a resource's kustomizations give an image."""
        return reduce(self._renamed, resource.images, written)

    def _rename(self, written: str, entries: Node) -> str:
        self._source.budget.spend(entries.size, self._source.path)
        reference = Reference.parse(written)
        for entry in entries.items:
            if Reference.parse(entry.text_at("name")).name == reference.name:
                name = entry.text_at("newName") or reference.name
                tag = entry.text_at("newTag") or reference.tag
                written = f"{name}:{tag}" if tag else name
                reference = Reference.parse(written)
        return written

    def _add(self, entry: Node, callers: tuple[str, ...], outer: list[Resource]) -> list[Resource]:
        """Return `outer` with the resources, and the changes, of the file or folder `entry`."""
        files, path = self._source.files, self._path(entry)
        if path is None:
            return self._unsettled(outer)
        if not self._tree.is_folder(path):
            if files.is_candidate(path) and self._has_pods(path):
                outer += self.resources(path)
            return outer
        paths = (posixpath.join(path, name) for name in KUSTOMIZATIONS)
        inner = next(filter(self._tree.is_file, paths), None)
        if inner is None or inner in callers:
            return outer
        if len(callers) > limits.CALL_DEPTH:
            raise LimitReached(entry.span, f"bases go deeper than the limit of {limits.CALL_DEPTH}")
        self._source.result.included.add(inner)
        return self.build((*callers, inner), outer)

    def _path(self, entry: Node) -> str | None:
        """Return the path that an entry names, or None if it is remote or generated."""
        path = local_path(folder_of(entry.source.path), entry.text)
        if path is None or not self._tree.exists(path):
            return None
        self._source.result.included.add(path)
        return path

    def _patched(self, resources: list[Resource], entry: Node) -> list[Resource]:
        written = entry.get("path") or entry.get("patch") or entry
        if "\n" in written.text or written is entry.get("patch"):
            patches = self._inline(written)
        else:
            path = self._path(written)
            patches = self._source.documents(path, is_expected=True) if path and resources else []
        if not patches:
            return self._unsettled(resources)
        for patch in patches:
            self._charge(resources, entry.get("target") or patch.get("metadata", "name") or entry)
            is_target = _selector(entry.get("target"), patch)
            applied = (self._applied(r, patch) if is_target(r) else r for r in resources)
            resources = [each for each in applied if each.node.text_at("$patch") != "delete"]
        return resources

    def _applied(self, resource: Resource, patch: Node) -> Resource:
        self._charge([resource], patch)
        apply = _json_patch if patch.kind == "sequence" else _strategic_merge
        node = copy(apply(resource.node, patch))
        node.size = resource.node.size + patch.size
        return resource._replace(node=node)

    def _unsettled(self, resources: Sequence[Resource]) -> list[Resource]:
        self._charge(resources)
        return [each._replace(is_settled=False) for each in resources]

    def _charge(self, resources: Sequence[Resource], *changes: Node) -> None:
        """Count the work of a change, which grows with both its own size and each resource's."""
        size = sum(each.size for each in changes)
        steps = sum(1 + (each.node.size + size) * size // 100 for each in resources)
        self._source.budget.spend(steps, self._source.path)


def _transformed(resource: Resource, settings: Node) -> Resource:
    name = settings.text_at("namePrefix") + resource.names[-1] + settings.text_at("nameSuffix")
    images = settings.get("images")
    return resource._replace(
        names=resource.names if name == resource.names[-1] else (*resource.names, name),
        images=(*resource.images, images) if images else resource.images,
        is_settled=resource.is_settled and not settings.get("transformers"),
    )


def _inline(text: Node) -> list[Node]:
    try:
        return parse_embedded_yaml(text)
    except InputError:
        return []


def _selector(target: Node | None, patch: Node) -> Callable[[Resource], bool]:
    """Return a test for the resources that a patch is for. An empty field matches any."""
    kind = (target or patch).text_at("kind")
    name = target.text_at("name") if target else patch.text_at("metadata", "name")
    # A target's name is a regular expression. It becomes a glob, which cannot backtrack badly.
    patterns = [part.strip("^$()") for part in re.sub(r"\.[*+]", "*", name or "*").split("|")]
    selector = target.text_at("labelSelector")[: limits.SELECTOR_CHARS] if target else ""
    wanted = re.findall(r"([\w./-]++)==?([\w.-]++)", selector)

    def matches(resource: Resource) -> bool:
        labels = resource.node.fields_at("metadata", "labels")
        return (
            kind in ("", resource.kind)
            and any(fnmatchcase(each, pattern) for each in resource.names for pattern in patterns)
            and all(key not in labels or labels[key].text == value for key, value in wanted)
        )

    return matches


def _strategic_merge(base: Node, patch: Node, key: str = "") -> Node:
    """Return a patched copy of `base`, whose scalars keep their positions."""
    if base.kind != patch.kind or base.kind == "scalar" or patch.text_at("$patch") == "replace":
        return patch
    merged = copy(base)
    if base.kind == "sequence":
        if key not in _MERGED_BY_NAME:
            return patch
        items = {item.text_at("name"): item for item in base.items}
        for item in patch.items:
            name = item.text_at("name")
            items[name] = _strategic_merge(items[name], item) if name in items else item
            if _deletes(item):
                del items[name]
        merged.items = list(items.values())
        return merged
    merged.fields, merged.keys = dict(base.fields), {**patch.keys, **base.keys}
    for name, value in patch.fields.items():
        old = merged.fields.get(name)
        merged.fields[name] = _strategic_merge(old, value, name) if old else value
        if _deletes(value):
            del merged.fields[name]
    return merged


def _deletes(node: Node) -> bool:
    return node.is_null or node.text_at("$patch") == "delete"


def _json_patch(base: Node, patch: Node) -> Node:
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
