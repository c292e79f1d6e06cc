"""Builds the resources of a file or a kustomization.

Only what tests show to agree with Kustomize is followed. Anything else that may change a
resource marks it as unfollowed.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache, partial

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node, parse_embedded_yaml
from labelcheck.formats.build import local_path
from labelcheck.knowledge.file_names import folder_of
from labelcheck.limits import LimitReached
from labelcheck.source import Span
from labelcheck.workloads.kinds.kubernetes.patches import (
    Inexact,
    is_deletion,
    json_patch,
    strategic_merge,
    with_fields,
    with_text,
)
from labelcheck.workloads.kinds.kubernetes.targets import Resource, is_selected, matches
from labelcheck.workloads.source import WorkloadSource

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_TABLE = load_data("workloads")["kustomize"]
_IMAGE_FORM = r"^{}(:[\w.{{}}-]*)?(@sha256:[\w.{{}}-]*)?$"
_IMAGE_PARTS = re.compile(r"((?:[^/]+/)?[^:@]*):?([^@]*)@?(.*)", re.DOTALL)

# Returns a resource as a setting leaves it, or None if it is deleted. Raises Inexact.
_Change = Callable[[Resource], Resource | None]


class Kustomizer:
    """Reads the resources of one unit. Its methods raise LimitReached."""

    def __init__(self, source: WorkloadSource) -> None:
        self._source = source
        self._tree = source.files.tree
        self._inline = cache(_inline)
        self._has_pods = cache(lambda path: source.has_marks(source.files.glance(path)))
        self._has_own_schema = False  # An `openapi` setting holds for the whole build.

    def resources(self, path: str) -> Iterator[Resource]:
        """Yield the resources of a plain file."""
        return resources_in(self._source.documents(path))

    def build(self, path: str) -> list[Resource]:
        """Return what `kustomize build` prints for a kustomization, except from remote bases."""
        local = ("metadata", "annotations", "config.kubernetes.io/local-config")
        built = self._build((path,), [])
        return [each for each in built if each.node.text_at(*local) in ("", "false")]

    def _build(self, callers: tuple[str, ...], resources: list[Resource]) -> list[Resource]:
        """Build the last of `callers`. A component also acts on the given `resources`."""
        path = callers[-1]
        for settings in self._source.documents(path, is_expected=True)[:1]:
            self._has_own_schema |= "openapi" in settings.fields
            for entry in _entries(settings, "resources", "bases"):
                resources = resources + self._base(entry, callers)
            for entry in settings.items_at("components"):
                if inner := self._kustomization(entry, callers):
                    resources = self._build((*callers, inner), resources)
                else:
                    resources = self._changed(resources, entry, _not_followed)
            return self._transformed(resources, settings)
        return [each._replace(unfollowed=each.unfollowed or Span(path)) for each in resources]

    def _base(self, entry: Node, callers: tuple[str, ...]) -> list[Resource]:
        if inner := self._kustomization(entry, callers):
            return self._build((*callers, inner), [])
        path = self._path(entry)
        if path and self._tree.is_file(path) and self._source.files.is_candidate(path):
            return list(self.resources(path)) if self._has_pods(path) else []
        return []

    def _kustomization(self, entry: Node, callers: tuple[str, ...]) -> str | None:
        """Return the path of the kustomization in the folder that an entry names."""
        folder = self._path(entry)
        if folder is None or not self._tree.is_folder(folder):
            return None
        paths = (posixpath.join(folder, name) for name in KUSTOMIZATIONS)
        inner = next(filter(self._tree.is_file, paths), None)
        if inner is None or inner in callers:
            return None
        if len(callers) > limits.CALL_DEPTH:
            raise LimitReached(entry.span, f"bases go deeper than the limit of {limits.CALL_DEPTH}")
        self._source.result.included.add(inner)
        return inner

    def _path(self, entry: Node) -> str | None:
        """Return the path that an entry names, or None if it is remote or generated."""
        path = local_path(folder_of(entry.source.path), entry.text)
        if path is None or not self._tree.exists(path):
            return None
        self._source.result.included.add(path)
        return path

    def _transformed(self, resources: list[Resource], settings: Node) -> list[Resource]:
        """Apply a kustomization's own settings, in Kustomize's order."""
        for entry in _entries(settings, "patchesStrategicMerge", "patches"):
            resources = self._patched(resources, entry)
        for key in ("namespace", "namePrefix", "nameSuffix"):
            if settings.text_at(key):
                value = settings.fields[key]
                resources = self._changed(resources, value, partial(_renamed, key, value))
        for key, pairs in (
            *(("labels", each.get("pairs")) for each in settings.items_at("labels")),
            ("labels", settings.get("commonLabels")),
            ("annotations", settings.get("commonAnnotations")),
        ):
            if pairs:
                resources = self._changed(resources, pairs, partial(_labelled, key, pairs))
        for entry in settings.items_at("patchesJson6902"):
            resources = self._patched(resources, entry, keeps_names=False)
        for entry in _entries(settings, "images", "imageTags"):
            resources = self._changed(resources, entry, partial(self._with_image, entry))
        for entry in settings.items_at("replacements"):
            resources = self._replaced(resources, entry)
        for entry in settings.items_at("transformers"):
            # A transformer's patch is marked as included, so that it is not judged on its own.
            for plugin in self._documents(entry, resources):
                for file in filter(None, (plugin.get("path"), *plugin.items_at("paths"))):
                    self._path(file)
        for key, value in settings.fields.items():
            if key not in _TABLE["known_keys"] and (value.items or value.fields or value.text_at()):
                resources = self._changed(resources, settings.key(key), _not_followed)
        return resources

    def _changed(
        self, resources: Sequence[Resource], setting: Node, change: _Change, size: int = 0
    ) -> list[Resource]:
        """Apply a change to each resource. Its work grows with its own size and each resource's."""
        size += setting.size
        steps = sum(1 + (each.node.size + size) * size // 100 for each in resources)
        self._source.budget.spend(steps, self._source.path)
        changed = []
        for each in resources:
            try:
                changed.append(each if each.unfollowed else change(each))
            except Inexact:
                changed.append(each._replace(unfollowed=setting.span))
        return list(filter(None, changed))

    def _documents(self, file: Node, resources: Sequence[Resource]) -> list[Node]:
        path = self._path(file)
        is_wanted = resources and path and self._tree.is_file(path)
        return self._source.documents(path, is_expected=True) if path and is_wanted else []

    def _patched(
        self, resources: list[Resource], entry: Node, keeps_names: bool = True
    ) -> list[Resource]:
        written = entry.get("path") or entry.get("patch") or entry
        if "\n" in written.text or written is entry.get("patch"):
            patches = self._inline(written)
        else:
            patches = self._documents(written, resources)
        target = entry.get("target")
        if target and target.is_null:
            target = None

        def patched(patch: Node | None, is_found: bool, resource: Resource) -> Resource | None:
            if target and not is_selected(resource, target):
                return resource
            if patch is None or (patch.kind != "mapping" and not target):
                raise Inexact
            if patch.kind == "sequence":
                node = json_patch(resource.node, patch)
                earlier = resource.identities if keeps_names else resource.earlier
                return self._grown(resource._replace(earlier=earlier), node, patch)
            if not target and not _is_named_by(patch, resource):
                # The build fails if a patch finds nothing, as where it lacks the namespace.
                if not is_found and _is_like(patch, resource):
                    raise Inexact
                return resource
            if any(each.text != "false" for each in entry.fields_at("options").values()):
                raise Inexact
            return None if is_deletion(patch) else self._merged(resource, patch)

        if not patches:
            return self._changed(resources, entry, partial(patched, None, False))
        for patch in _without_lists(patches):
            is_found = any(_is_named_by(patch, each) for each in resources)
            resources = self._changed(resources, entry, partial(patched, patch, is_found))
        return resources

    def _merged(self, resource: Resource, patch: Node) -> Resource:
        """Apply a strategic merge patch, which leaves a resource's type and identity alone."""
        node, group = resource.node, resource.group
        by_name = True if resource.type in _TABLE["built_in"] else False if "." in group else None
        merged = strategic_merge(node, patch, None if self._has_own_schema else by_name)
        namespace, name = (with_text(patch, text) for text in resource.identities[-1])
        merged = with_fields(merged, ["metadata"], {"namespace": namespace, "name": name})
        merged = with_fields(merged, [], {key: node.fields[key] for key in ("apiVersion", "kind")})
        return self._grown(resource, merged, patch)

    def _replaced(self, resources: list[Resource], entry: Node) -> list[Resource]:
        """Mark the resources that a replacement may write to."""
        file = entry.get("path")
        documents = self._documents(file, resources) if file else [entry]
        targets = [
            target
            for document in documents
            for replacement in document.items or [document]
            for target in replacement.items_at("targets")
        ]

        def replaced(resource: Resource) -> Resource:
            if not targets or any(_may_select(each, resource) for each in targets):
                raise Inexact
            return resource

        return self._changed(resources, entry, replaced, size=len(targets))

    def _grown(self, resource: Resource, node: Node, patch: Node) -> Resource:
        """Return the resource with its patched node, and charge for the patch."""
        node = copy(node)
        node.size = resource.node.size + patch.size
        self._source.budget.spend(node.size * patch.size // 100, self._source.path)
        return resource._replace(node=node)

    def _with_image(self, entry: Node, resource: Resource) -> Resource:
        """Apply an entry of `images` to each list of containers, at any depth."""

        def renamed(node: Node, key: str, is_container: bool) -> Node:
            image = node.get("image") if is_container or key == "container" else None
            if image:
                self._source.budget.spend(entry.size, self._source.path)
                if not matches(entry.text_at("name"), image.text, _IMAGE_FORM):
                    return node
                # Only `configurations` can make Kustomize change the image of an Argo template.
                if not is_container:
                    raise Inexact
                return with_fields(node, [], {"image": with_text(image, _image(image.text, entry))})
            is_list = key in ("containers", "initContainers")
            items = [renamed(each, "", is_list) for each in node.items]
            fields = {name: renamed(each, name, False) for name, each in node.fields.items()}
            if items == list(node.items) and fields == node.fields:
                return node
            node = copy(node)
            node.items, node.fields = items, fields
            return node

        return resource._replace(node=renamed(resource.node, "", False))


def resources_in(documents: Sequence[Node]) -> Iterator[Resource]:
    for node in _without_lists(documents):
        if node.text_at("apiVersion") and node.text_at("kind"):
            yield Resource(node)


def _without_lists(documents: Sequence[Node]) -> Iterator[Node]:
    for document in documents:
        is_list = document.text_at("kind").endswith("List")
        yield from document.items_at("items") if is_list else [document]


def _entries(settings: Node, *keys: str) -> list[Node]:
    return [entry for key in keys for entry in settings.items_at(key)]


def _inline(text: Node) -> list[Node]:
    try:
        return parse_embedded_yaml(text)
    except InputError:
        return []


def _not_followed(resource: Resource) -> Resource:
    raise Inexact


def _is_named_by(patch: Node, resource: Resource) -> bool:
    """Return whether a patch with no target is for a resource, by any name that it has had."""
    named = Resource(patch)
    return named.type == resource.type and named.identities[0] in resource.identities


def _is_like(patch: Node, resource: Resource) -> bool:
    names = [each.name for each in resource.identities]
    return patch.text_at("kind") == resource.kind and patch.text_at("metadata", "name") in names


def _may_select(target: Node, resource: Resource) -> bool:
    kind, name = target.text_at("select", "kind"), target.text_at("select", "name")
    return (not kind or matches(kind, resource.kind)) and (
        not name or any(matches(name, each.name) for each in resource.identities)
    )


def _renamed(key: str, value: Node, resource: Resource) -> Resource:
    name = resource.identities[-1].name
    fields = {key: value}
    if key != "namespace":
        name = value.text + name if key == "namePrefix" else name + value.text
        fields = {"name": with_text(value, name)}
    return Resource(with_fields(resource.node, ["metadata"], fields), resource.identities)


def _labelled(key: str, pairs: Node, resource: Resource) -> Resource:
    return resource._replace(node=with_fields(resource.node, ["metadata", key], dict(pairs.fields)))


def _image(written: str, entry: Node) -> str:
    """Return the name that an entry of `images` gives an image that it matches."""
    parts = _IMAGE_PARTS.fullmatch(written)
    # Kustomize adds a suffix twice in some kinds of resource, and once in others.
    if not parts or entry.fields.keys() - {"name", "newName", "newTag", "digest"}:
        raise Inexact
    name, tag, digest = parts.groups()
    if entry.text_at("newTag") or entry.text_at("digest"):
        tag, digest = entry.text_at("newTag"), entry.text_at("digest")
    name = entry.text_at("newName") or name
    return name + (f":{tag}" if tag else "") + (f"@{digest}" if digest else "")
