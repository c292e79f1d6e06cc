"""The containers of any resource that has a pod template, and how they ask for GPUs."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from labelcheck.config import Config
from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.build import Written
from labelcheck.grouping import grouped
from labelcheck.knowledge.file_names import folder_of
from labelcheck.knowledge.gpu_words import hardware_in
from labelcheck.knowledge.workloads import search
from labelcheck.reasons import Reason, Why
from labelcheck.source import Span
from labelcheck.unknowns import unknown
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
from labelcheck.workloads.signs import has_commented_request, with_signs
from labelcheck.workloads.source import WorkloadFile, WorkloadSource

_TABLE = load_data("workloads")["kubernetes"]
_PLACEHOLDER = re.compile(
    r"\$\{[^}]{0,200}+\}|\$\([^)]{0,200}+\)|\$\w++|\{\{[^}]{0,200}+\}\}|<[^<>]*+>"
)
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
        return super().has_marks(data) or b"deviceClassName:" in data

    @staticmethod
    def is_named(path: str) -> bool:
        return posixpath.basename(path) in KUSTOMIZATIONS

    def workloads(self) -> Iterator[Workload]:
        kustomizer, path = Kustomizer(self), self.path
        found = kustomizer.build(path) if self.is_named(path) else list(kustomizer.resources(path))
        claims = claims_in(found)
        deployment = (path if self.is_named(path) else folder_of(path),)
        for resource in dict.fromkeys(found):
            yield from _workloads(resource, claims, deployment)

    @staticmethod
    def join(files: Sequence[WorkloadFile], config: Config) -> list[Workload]:
        """Return each container once, although several overlays may deploy it."""
        found = [each for file in files for each in file.workloads]
        # An overlay may give the GPU. So may a patch that is applied by hand, which has no image
        # and shares the kind and the name of its resource.
        served = {each.span for each in found if each.request or each.unsettled}
        patches = [each for each in found if not (each.image or _is_unfollowed(each))]
        patched = {each.group for each in patches if each.request or each.unsettled}
        copies = grouped(
            (each for each in found if each.image or _is_unfollowed(each)),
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


def _is_unfollowed(workload: Workload) -> bool:
    return workload.unsettled is not None and workload.unsettled.why is Why.UNFOLLOWED_SETTING


def _workloads(
    resource: Resource, claims: Claims, deployment: tuple[str, ...]
) -> Iterator[Workload]:
    pods = [node for node in resource.node.descendants() if _containers(node)]
    if resource.unfollowed:
        reason = Reason(Why.UNFOLLOWED_SETTING, str(resource.unfollowed), resource.unfollowed)
        for pod in pods:
            for container in _containers(pod):
                launches = (launch_of(container, deployment),)
                yield _named(container, pod, resource)._replace(unsettled=reason, launches=launches)
        return
    found = []
    for pod in pods:
        containers, placement = _containers(pod), _placement(pod)
        for at, container in enumerate((*containers, *pod.items_at("initContainers"))):
            workload = _workload(container, pod, resource, claims)
            workload = workload._replace(launches=(launch_of(container, deployment),))
            if placement:
                workload = workload._replace(signs=workload.signs._replace(expectation=placement))
            if at < len(containers) or workload.request or workload.request_faults:
                found.append(workload)
    why = _why_no_request(resource, found) if found else None
    yield from (each.exempted(why) for each in found)


def _containers(pod: Node) -> list[Node]:
    """Return a pod's containers. An Argo template has one, under `container`."""
    listed = [each for each in pod.items_at("containers") if each.fields]
    return listed or [each for each in [pod.get("container")] if each and each.text_at("image")]


def _named(container: Node, pod: Node, resource: Resource) -> Workload:
    name = container.text_at("name") or pod.text_at("name")
    owner = resource.identities[0].name or resource.kind
    return Workload(
        kind=KubernetesContainers.kind,
        name=owner if name in ("", owner) else f"{owner}/{name}",
        span=(container.get("name") or container).span,
        group=(resource.kind, owner),
    )


def _workload(container: Node, pod: Node, resource: Resource, claims: Claims) -> Workload:
    image, request = container.get("image"), request_of(container, pod, claims)
    written = _PLACEHOLDER.sub(
        lambda match: unknown(match[0].strip("${}()<> .")), container.text_at("image")
    )
    faults = list(faults_of(container, is_template=_is_template(resource)))
    # A custom resource may have `resources` of its own beside its containers.
    if container is pod.get("containers", 0) and "." not in resource.node.text_at("apiVersion"):
        for table in pod.fields_at("resources").values():
            faults += misplaced("the pod's own `resources`", table)
    workload = _named(container, pod, resource)._replace(
        image=Written(written, image.span) if image and written else None,
        request_faults=tuple(faults),
    )
    if isinstance(request, Reason):
        workload = workload._replace(unsettled=request, exemption=request)
    elif request:
        workload = workload._replace(request=request, card=_card(pod))
    words = (*container.items_at("command"), *container.items_at("args"))
    environment = [
        Written(f"{each.text_at('name')}={each.text_at('value')}", each.span)
        for each in container.items_at("env")
        if each.get("value")
    ]
    path = resource.node.source.path
    names = [
        Written(workload.group[1], resource.node.span),
        Written(posixpath.basename(path), Span(path)),
    ]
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
        if has_accelerator(node):
            return Why.GPU_IN_ANOTHER_CONTAINER
        if "nvidia" in node.text_at("runtimeClassName") or node.text_at("privileged") == "true":
            return Why.REACHES_DEVICES
        if search("kubernetes", "devices", node.text_at("hostPath", "path")):
            return Why.REACHES_DEVICES
    for node in resource.node.descendants(skipped=(*_SCHEDULING, "labels", "resources")):
        if any(search("kubernetes", "other_keys", key) for key in node.fields):
            return Why.GPU_FROM_OPERATOR
    if has_commented_request("kubernetes", resource.node.source, resource.node.lines()):
        return Why.REQUEST_IN_COMMENT
    return None


def _card(pod: Node) -> Written | None:
    found = filter(None, (pod.get("nodeSelector", label) for label in _TABLE["card_labels"]))
    return next((Written(each.text, each.span) for each in found), None)


def _is_template(resource: Resource) -> bool:
    return bool(search("kubernetes", "template_kinds", resource.kind))
