"""The resources that a project deploys, with the patches of its kustomizations applied."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node, parse_embedded_yaml
from labelcheck.formats.build import local_path
from labelcheck.knowledge.file_names import folder_of
from labelcheck.knowledge.references import Reference
from labelcheck.limits import Budget, LimitReached
from labelcheck.workloads.effort import STEP_CHARS, STEP_ENTRIES, spend_on_all
from labelcheck.workloads.files import WorkloadFiles
from labelcheck.workloads.kubernetes.patches import json_patch, strategic_merge

_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_TELLTALE = r"^apiVersion:"
_ENTRY_STEPS = 10  # to find a file, or to compile a pattern


class Resource(NamedTuple):
    node: Node
    names: tuple[str, ...]  # the one that it is written with, then each that it is given
    images: tuple[Node, ...] = ()  # the `images` entries that apply to it, in order
    is_settled: bool = True  # False if something that is not followed may change it

    @property
    def kind(self) -> str:
        return self.node.text_at("kind")

    def image_name(self, written: str) -> str:
        for entry in self.images:
            reference = Reference.parse(written)
            if Reference.parse(entry.text_at("name")).name == reference.name:
                tag = entry.text_at("newTag") or reference.tag
                written = (entry.text_at("newName") or reference.name) + f":{tag}" * bool(tag)
        return written


class Deployments:
    def __init__(self, files: WorkloadFiles) -> None:
        self.files = files
        self._marked = dict.fromkeys(files.of("kubernetes"))
        self._used: set[str] = set()  # the files that some kustomization names
        self._budget = Budget(limits.KUSTOMIZE_STEPS, "the kustomizations")
        self._inline = cache(_inline)

    def resources(self) -> Iterator[Resource]:
        """Those of each outermost kustomization, then those of the files that none names."""
        paths = [p for p in self.files.paths if posixpath.basename(p) in _NAMES]
        try:
            built = {path: self._build(path, [], (path,)) for path in paths if self._marked}
        except InputError as error:
            self.files.note_fault(error)
            return
        for path, resources in built.items():
            if path not in self._used:
                yield from resources
        for path in self._marked:
            if path not in self._used and path not in built:
                yield from self._of_file(path)

    def _of_file(self, path: str) -> Iterator[Resource]:
        for document in self.files.documents(path, _TELLTALE) if path in self._marked else ():
            is_list = document.text_at("kind").endswith("List")
            for node in document.items_at("items") if is_list else [document]:
                if node.text_at("apiVersion") and node.text_at("kind"):
                    name = node.text_at("metadata", "name") or node.text_at("kind")
                    yield Resource(node, (name,))

    def _build(self, path: str, outer: list[Resource], callers: tuple[str, ...]) -> list[Resource]:
        """A component acts on the `outer` resources too."""
        resources = list(outer)
        for settings in self.files.documents(path)[:1]:
            for key in ("resources", "bases", "components"):
                for entry in settings.items_at(key):
                    resources = self._with(entry, resources, callers, key == "components")
            for entry in _patch_entries(settings):
                resources = self._patched(resources, entry)
            resources = [self._transformed(each, settings) for each in resources]
        return resources

    def _transformed(self, resource: Resource, settings: Node) -> Resource:
        name = settings.text_at("namePrefix") + resource.names[-1] + settings.text_at("nameSuffix")
        images = (*resource.images, *settings.items_at("images"))
        steps = 2 + len(name) // STEP_CHARS + (len(images) + len(resource.names)) // STEP_ENTRIES
        self._budget.spend(steps, settings.source.path)
        return resource._replace(
            names=resource.names if name == resource.names[-1] else (*resource.names, name),
            images=images,
            is_settled=resource.is_settled and not settings.get("transformers"),
        )

    def _with(
        self, entry: Node, resources: list[Resource], callers: tuple[str, ...], is_component: bool
    ) -> list[Resource]:
        self._budget.spend(len(resources) // STEP_ENTRIES, entry.source.path)
        path = self._named(entry)
        if path is None:
            return self._unsettled(resources, entry) if is_component else resources
        if not self.files.tree.is_folder(path):
            added = list(self._of_file(path))
            self._budget.spend(2 * len(added), entry.source.path)
            return [*resources, *added]
        inner = next(filter(self.files.tree.is_file, (posixpath.join(path, n) for n in _NAMES)), "")
        if not inner or inner in callers:
            return resources
        if len(callers) > limits.CALL_DEPTH:
            raise LimitReached(entry.span, f"bases go deeper than the limit of {limits.CALL_DEPTH}")
        self._used.add(inner)
        if is_component:
            return self._build(inner, resources, (*callers, inner))
        return [*resources, *self._build(inner, [], (*callers, inner))]

    def _named(self, entry: Node) -> str | None:
        """None if it is remote, or is made later."""
        self._budget.spend(_ENTRY_STEPS + len(entry.text) // STEP_CHARS, entry.source.path)
        path = local_path(folder_of(entry.source.path), entry.text)
        if path is None or not self.files.tree.exists(path):
            return None
        self._used.add(path)
        return path

    def _patched(self, resources: list[Resource], entry: Node) -> list[Resource]:
        written = entry.get("path") or entry.get("patch") or entry
        if "\n" in written.text or written is entry.get("patch"):
            patches = self._inline(written)
        else:
            path = self._named(written)
            patches = self.files.documents(path) if path and resources else []
        if not patches:
            return self._unsettled(resources, entry)
        for patch in patches:
            target = _Target.of(entry.get("target"), patch)
            self._budget.spend(target.steps * (_ENTRY_STEPS + len(resources)), entry.source.path)
            applied = (
                self._applied(each, patch) if target.matches(each) else each for each in resources
            )
            resources = [each for each in applied if each.node.text_at("$patch") != "delete"]
        return resources

    def _applied(self, resource: Resource, patch: Node) -> Resource:
        spend_on_all(patch, self._budget)
        if patch.kind == "sequence":
            return resource._replace(node=json_patch(resource.node, patch.items, self._budget))
        return resource._replace(node=strategic_merge(resource.node, patch, self._budget))

    def _unsettled(self, resources: Sequence[Resource], entry: Node) -> list[Resource]:
        self._budget.spend(len(resources), entry.source.path)
        return [each._replace(is_settled=False) for each in resources]


def _patch_entries(settings: Node) -> Iterator[Node]:
    for key in ("patchesStrategicMerge", "patches", "patchesJson6902"):
        yield from settings.items_at(key)


def _inline(text: Node) -> list[Node]:
    try:
        return parse_embedded_yaml(text)
    except InputError:
        return []


class _Target(NamedTuple):
    """The resources that a patch is for. What is empty matches any."""

    kind: str
    patterns: list[str]
    labels: list[tuple[str, str]]

    @classmethod
    def of(cls, target: Node | None, patch: Node) -> "_Target":
        name = target.text_at("name") if target else patch.text_at("metadata", "name")
        selector = target.text_at("labelSelector") if target else ""
        # A target's name is a regular expression; the repository's own are never compiled.
        parts = re.sub(r"\.[*+]", "*", name).split("|") if name else []
        return cls(
            kind=(target or patch).text_at("kind"),
            patterns=[part.strip("^$()") for part in parts],
            labels=re.findall(r"([\w./-]++)==?([\w.-]++)", selector[: limits.SELECTOR_CHARS]),
        )

    @property
    def steps(self) -> int:
        """To try one resource."""
        return max(1, sum(1 + len(each) // STEP_CHARS for each in self.patterns))

    def matches(self, resource: Resource) -> bool:
        labels = resource.node.fields_at("metadata", "labels")
        named = (fnmatchcase(name, each) for name in resource.names for each in self.patterns)
        return (
            self.kind in ("", resource.kind)
            and (not self.patterns or any(named))
            and all(key not in labels or labels[key].text == value for key, value in self.labels)
        )
