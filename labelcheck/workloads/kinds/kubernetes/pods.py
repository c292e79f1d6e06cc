"""The containers of any resource that has a pod template, and how they ask for GPUs."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cache

from labelcheck.config import Config
from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.build import Written
from labelcheck.grouping import grouped
from labelcheck.knowledge.file_names import folder_of
from labelcheck.knowledge.gpu_words import hardware_in, mentions_gpus
from labelcheck.knowledge.workloads import search
from labelcheck.reasons import Reason, Why
from labelcheck.unknowns import unknown
from labelcheck.workloads.kinds.kubernetes.containers import (
    OPERATORS,
    Container,
    containers_of,
    may_be_completed,
)
from labelcheck.workloads.kinds.kubernetes.kustomize import KUSTOMIZATIONS, Kustomizer
from labelcheck.workloads.kinds.kubernetes.launches import launch_of
from labelcheck.workloads.kinds.kubernetes.requests import (
    Claims,
    claims_in,
    faults_of,
    has_accelerator,
    misplaced,
    request_of,
)
from labelcheck.workloads.kinds.kubernetes.targets import Resource
from labelcheck.workloads.model import Workload, WorkloadKind
from labelcheck.workloads.signs import has_commented_request, name_of_file, with_signs
from labelcheck.workloads.source import WorkloadFile, WorkloadSource

_TABLE = load_data("workloads")["kubernetes"]
_PLACEHOLDER = re.compile(
    r"\$\{[^}]{0,200}+\}|\$\([^)]{0,200}+\)|\$\w++|\{\{[^}]{0,200}+\}\}|<[^<>]*+>"
)
# A no-break space is accepted here, so that the parser reports it.
_CUSTOM_GROUP = re.compile(
    rb"""apiVersion["']?[ \t]*+:[ \t"'\xc2\xa0]*+([a-z0-9-]++\.[a-z0-9.-]++)/"""
)
_VENDORS_KEY = re.compile(rb"""\.(?:com|sh|ai)/(?:v?gpu|GPU|mig-)[\w.-]{0,60}+["']?[ \t]*+:""")
_SCHEDULING = ("tolerations", "nodeSelector", "affinity")


class KubernetesContainers(WorkloadSource):
    kind = WorkloadKind("kubernetes", "container", _TABLE["example_requests"])
    words = (b"container",)
    patterns = (
        rb"""apiVersion["']?[ \t]*+:""",
        # A custom resource's schema has `containers` too, but not as a list.
        rb"""container(?:s["']?[ \t]*+:(?>\s++|#[^\r\n]{0,500}+|&\S{1,200}+){0,200}+[-\[*]"""
        rb"|:[ \t]*+[\r\n]++[ \t]*+(?!desc|type|prop))",
    )
    broken_file_pattern = "^apiVersion:"

    @classmethod
    def has_marks(cls, data: bytes) -> bool:
        """Return whether a file may have containers, or the claims that they name."""
        if super().has_marks(data) or b"deviceClassName:" in data:
            return True
        groups = _CUSTOM_GROUP.findall(data) if b"apiVersion" in data else []
        is_operators = any(group.decode() in OPERATORS for group in groups)
        may_ask = is_operators and (b"image" in data or b"esources" in data)
        return may_ask or bool(groups and _VENDORS_KEY.search(data))

    @staticmethod
    def is_named(path: str) -> bool:
        return posixpath.basename(path) in KUSTOMIZATIONS

    def workloads(self) -> Iterator[Workload]:
        kustomizer, path = Kustomizer(self), self.path
        found = kustomizer.build(path) if self.is_named(path) else list(kustomizer.resources(path))
        claims = claims_in(found)
        deployment = (path if self.is_named(path) else folder_of(path),)
        for resource in dict.fromkeys(found):
            yield from workloads_of(resource, claims, deployment)

    @staticmethod
    def join(files: Sequence[WorkloadFile], config: Config) -> list[Workload]:
        """Return each container once, although several overlays may deploy it."""
        found = [each for file in files for each in file.workloads]
        # An overlay may give the GPU. So may a patch that is applied by hand, which has no image
        # and shares the kind and the name of its resource.
        served = {each.span for each in found if each.request or each.unsettled}
        patches = [each for each in found if each.is_patch]
        patched = {each.group for each in patches if each.request or each.unsettled}
        copies = grouped(
            (each for each in found if not each.is_patch),
            lambda each: (each.name, each.span, each.image, each.request, each.request_faults),
        )
        distinct = (
            same[-1]._replace(launches=tuple(launch for each in same for launch in each.launches))
            for same in copies.values()
        )
        return [
            each.exempted(
                Why.GPU_FROM_OVERLAY if each.span in served or each.group in patched else None
            )
            for each in distinct
        ]


def workloads_of(
    resource: Resource,
    claims: Claims,
    deployment: tuple[str, ...],
    file_name: Written | None = None,
) -> Iterator[Workload]:
    """Yield a resource's containers. `file_name` replaces the name of the resource's own file."""
    path = resource.node.source.path
    file_name = file_name or name_of_file(path)
    containers = containers_of(resource)
    if resource.unfollowed:
        reason = Reason(Why.UNFOLLOWED_SETTING, str(resource.unfollowed), resource.unfollowed)
        for each in containers:
            if each.found_by != "init":
                yield _named(each, resource, deployment)._replace(unsettled=reason)
        return
    found, placement_of = [], cache(_placement)
    is_completed = _is_template(resource) or may_be_completed(resource)
    for each in containers:
        workload = _with_request(
            _named(each, resource, deployment), each, resource, claims, is_completed
        )
        workload = _with_signs(workload, each.node, resource, file_name)
        if placement := placement_of(each.pod):
            workload = workload._replace(signs=workload.signs._replace(expectation=placement))
        is_main = each.found_by == "pod" or (each.found_by == "table" and workload.image)
        if is_main or workload.request or workload.request_faults:
            found.append(workload)
    why = _why_no_request(resource, found) if found else None
    yield from (each.exempted(why) for each in found)


def _named(container: Container, resource: Resource, deployment: tuple[str, ...]) -> Workload:
    node = container.node
    name = node.text_at("name") or container.pod.text_at("name") or container.key
    owner = resource.identities[0].name or resource.kind
    return Workload(
        kind=KubernetesContainers.kind,
        name=owner if name in ("", "spec", owner) else f"{owner}/{name}",
        span=(node.get("name") or node).span,
        group=(resource.kind, owner),
        launches=(launch_of(node, deployment),),
    )


def _with_request(
    workload: Workload, found: Container, resource: Resource, claims: Claims, is_completed: bool
) -> Workload:
    """Return the workload with its image, its request and the faults of that."""
    container, pod = found.node, found.pod
    image, request = container.get("image"), request_of(container, pod, claims)
    written = _PLACEHOLDER.sub(
        lambda match: unknown(match[0].strip("${}()<> .")), container.text_at("image")
    )
    faults = list(faults_of(container, is_template=is_completed or found.found_by == "shape"))
    # A custom resource may have `resources` of its own beside its containers.
    if container is pod.get("containers", 0) and "." not in resource.node.text_at("apiVersion"):
        for table in pod.fields_at("resources").values():
            faults += misplaced("the pod's own `resources`", table)
    # An operator may choose the image, so that a container with none is still deployed.
    is_operators = found.found_by == "shape" or resource.group in OPERATORS
    workload = workload._replace(
        image=Written(written, image.span) if image and written else None,
        request_faults=tuple(faults),
        is_patch=not (written or (is_operators and (request or faults))),
    )
    if isinstance(request, Reason):
        workload = workload._replace(unsettled=request, exemption=request)
    elif request:
        workload = workload._replace(request=request, card=_card(pod))
    return workload


def _with_signs(
    workload: Workload, container: Node, resource: Resource, file_name: Written
) -> Workload:
    script = OPERATORS.get(resource.group, {}).get("script", "")
    words = [*container.items_at("command"), *container.items_at("args")]
    words += filter(None, [container.get(script)] if script else [])
    environment = [
        Written(f"{each.text_at('name')}={each.text_at('value')}", each.span)
        for each in container.items_at("env")
        if each.get("value")
    ]
    names = [Written(workload.group[1], resource.node.span), file_name]
    if any(each.text.startswith("NVIDIA_VISIBLE_DEVICES=") for each in environment):
        workload = workload.exempted(Why.REACHES_DEVICES)
    return with_signs(workload, words, environment, names)


def _placement(pod: Node) -> Note | None:
    parts = (node for key in _SCHEDULING if (top := pod.get(key)) for node in top.descendants())
    for node in parts:
        if hardware_in(" ".join((node.text, *node.fields))) == "gpu":
            return Note(node.span, "it is placed on a GPU node")
    return None


def _why_no_request(resource: Resource, containers: Sequence[Workload]) -> Why | None:
    """Return why a resource's containers may need no request.

    The whole resource counts, because a launcher shares its workers' image and needs no GPU.
    """
    if resource.kind == "DaemonSet" or _is_template(resource):
        return Why.NODE_TOOL_OR_TEMPLATE
    if any(each.gpus != 0 for each in containers):
        return Why.GPU_IN_ANOTHER_CONTAINER
    for node in resource.node.descendants():
        if not node.fields:
            continue
        if has_accelerator(node):
            return Why.GPU_IN_ANOTHER_CONTAINER
        if "nvidia" in node.text_at("runtimeClassName") or node.text_at("privileged") == "true":
            return Why.REACHES_DEVICES
        if search("kubernetes", "devices", node.text_at("hostPath", "path")):
            return Why.REACHES_DEVICES
    for node in resource.node.descendants(skipped=(*_SCHEDULING, "labels", "resources")):
        is_patched = mentions_gpus(node.text_at("podSpecPatch"))
        if is_patched or any(search("kubernetes", "other_keys", key) for key in node.fields):
            return Why.GPU_FROM_OPERATOR
    if has_commented_request("kubernetes", resource.node.source, resource.node.lines()):
        return Why.REQUEST_IN_COMMENT
    return None


def _card(pod: Node) -> Written | None:
    found = filter(None, (pod.get("nodeSelector", label) for label in _TABLE["card_labels"]))
    return next((Written(each.text, each.span) for each in found), None)


def _is_template(resource: Resource) -> bool:
    return bool(search("kubernetes", "template_kinds", resource.kind))
