"""Builds the resources of a file or a kustomization, with the patches applied."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from copy import copy
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node, parse_embedded_yaml
from labelcheck.formats.build import local_path
from labelcheck.knowledge.file_names import folder_of
from labelcheck.knowledge.references import Reference
from labelcheck.limits import LimitReached
from labelcheck.workloads.kinds.kubernetes.patches import json_patch, strategic_merge
from labelcheck.workloads.source import WorkloadSource

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class Resource(NamedTuple):
    node: Node
    names: tuple[str, ...]  # the name that it is written with, then each that it is given
    images: tuple[Node, ...] = ()  # the `images` entries that apply to it, in order
    is_settled: bool = True  # False if something that is not followed may change it

    @property
    def kind(self) -> str:
        return self.node.text_at("kind")

    def image_name(self, written: str) -> str:
        """Return the name that the `images` entries give an image."""
        for entry in self.images:
            reference = Reference.parse(written)
            if Reference.parse(entry.text_at("name")).name == reference.name:
                name = entry.text_at("newName") or reference.name
                tag = entry.text_at("newTag") or reference.tag
                written = f"{name}:{tag}" if tag else name
        return written


class Kustomizer:
    """Reads the resources of one unit. Its methods raise LimitReached."""

    def __init__(self, source: WorkloadSource) -> None:
        self._source = source
        self._tree = source.files.tree
        self._inline = cache(_inline)
        self._has_pods = cache(lambda path: source.has_marks(source.files.glance(path)))

    def resources(self, path: str) -> Iterator[Resource]:
        """Yield the resources of a plain file."""
        for document in self._source.documents(path):
            is_list = document.text_at("kind").endswith("List")
            for node in document.items_at("items") if is_list else [document]:
                if node.text_at("apiVersion") and node.text_at("kind"):
                    name = node.text_at("metadata", "name") or node.text_at("kind")
                    yield Resource(node, (name,))

    def build(self, callers: tuple[str, ...], resources: list[Resource]) -> list[Resource]:
        """Build the last of `callers`. A component also acts on the given `resources`."""
        for settings in self._source.documents(callers[-1], is_expected=True)[:1]:
            for entry in (*settings.items_at("resources"), *settings.items_at("bases")):
                resources += self._add(entry, callers, [])
            for entry in settings.items_at("components"):
                resources = self._add(entry, callers, resources)
            for entry in _patch_entries(settings):
                resources = self._patched(resources, entry)
            changes = map(settings.get, ("namePrefix", "nameSuffix", "images"))
            self._charge(resources, *filter(None, changes))
            resources = [_transformed(each, settings) for each in resources]
        return resources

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
            target = _PatchTarget.of(entry.get("target"), patch)
            applied = (self._applied(r, patch) if target.matches(r) else r for r in resources)
            resources = [each for each in applied if each.node.text_at("$patch") != "delete"]
        return resources

    def _applied(self, resource: Resource, patch: Node) -> Resource:
        self._charge([resource], patch)
        apply = json_patch if patch.kind == "sequence" else strategic_merge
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
    return resource._replace(
        names=resource.names if name == resource.names[-1] else (*resource.names, name),
        images=(*resource.images, *settings.items_at("images")),
        is_settled=resource.is_settled and not settings.get("transformers"),
    )


def _patch_entries(settings: Node) -> Iterator[Node]:
    for key in ("patchesStrategicMerge", "patches", "patchesJson6902"):
        yield from settings.items_at(key)


def _inline(text: Node) -> list[Node]:
    try:
        return parse_embedded_yaml(text)
    except InputError:
        return []


class _PatchTarget(NamedTuple):
    """The resources that a patch is for. An empty field matches any."""

    kind: str
    patterns: list[str]
    labels: list[tuple[str, str]]

    @classmethod
    def of(cls, target: Node | None, patch: Node) -> "_PatchTarget":
        name = target.text_at("name") if target else patch.text_at("metadata", "name")
        selector = target.text_at("labelSelector") if target else ""
        # A target's name is a regular expression. It becomes a glob, which cannot backtrack badly.
        parts = re.sub(r"\.[*+]", "*", name).split("|") if name else []
        return cls(
            kind=(target or patch).text_at("kind"),
            patterns=[part.strip("^$()") for part in parts],
            labels=re.findall(r"([\w./-]++)==?([\w.-]++)", selector[: limits.SELECTOR_CHARS]),
        )

    def matches(self, resource: Resource) -> bool:
        labels = resource.node.fields_at("metadata", "labels")
        named = (fnmatchcase(name, each) for name in resource.names for each in self.patterns)
        return (
            self.kind in ("", resource.kind)
            and (not self.patterns or any(named))
            and all(key not in labels or labels[key].text == value for key, value in self.labels)
        )
