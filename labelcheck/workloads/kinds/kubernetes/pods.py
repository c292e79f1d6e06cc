"""The containers of any resource that has a pod template, and how they ask for GPUs."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from labelcheck.config import Config
from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note, Problem
from labelcheck.formats.build import Written
from labelcheck.formats.gpu_request import GpuRequest
from labelcheck.knowledge.gpu_words import hardware_in
from labelcheck.knowledge.workloads import search
from labelcheck.reasons import Why
from labelcheck.source import Span
from labelcheck.unknowns import unknown
from labelcheck.workloads.kinds.kubernetes.kustomize import KUSTOMIZATIONS, Kustomizer, Resource
from labelcheck.workloads.model import Workload, WorkloadKind
from labelcheck.workloads.signs import has_commented_request, with_signs
from labelcheck.workloads.source import WorkloadFile, WorkloadSource

_TABLE = load_data("workloads")["kubernetes"]
_PLACEHOLDER = re.compile(
    r"\$\{[^}]{0,200}+\}|\$\([^)]{0,200}+\)|\$\w++|\{\{[^}]{0,200}+\}\}|<[^<>]*+>"
)
_SCHEDULING = ("tolerations", "nodeSelector", "affinity")
_REFUSED = "the API server will refuse the pod"
_IGNORED = "the file will be refused, or the key dropped and the pod run with no GPU"
_QUANTITY = re.compile(r"([0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})(m?)")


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

    @staticmethod
    def is_named(path: str) -> bool:
        return posixpath.basename(path) in KUSTOMIZATIONS

    def workloads(self) -> Iterator[Workload]:
        kustomizer, path = Kustomizer(self), self.path
        found = kustomizer.build((path,), []) if self.is_named(path) else kustomizer.resources(path)
        for resource in dict.fromkeys(found):
            yield from _workloads(resource, partial(kustomizer.image_name, resource))

    @staticmethod
    def join(files: Sequence[WorkloadFile], config: Config) -> list[Workload]:
        """Return each container once, although several overlays may deploy it."""
        found = [each for file in files for each in file.workloads]
        # An overlay may give the GPU. So may a patch that is applied by hand, which has no image
        # and shares the kind and the name of its resource.
        served = {each.span for each in found if each.request}
        patched = {each.group for each in found if each.request and not each.image}
        distinct = {
            (each.span, each.image, each.request, each.request_faults): each.with_doubt(
                Why.GPU_FROM_OVERLAY if each.span in served or each.group in patched else None
            )
            for each in found
            if each.image
        }
        return list(distinct.values())


def _workloads(resource: Resource, image_name: Callable[[str], str]) -> Iterator[Workload]:
    pods = [node for node in resource.node.descendants() if _containers(node)]
    why = _why_no_request(resource) if pods else None
    for pod in pods:
        containers, placement = _containers(pod), _placement(pod)
        for at, container in enumerate((*containers, *pod.items_at("initContainers"))):
            workload = _workload(container, pod, resource, image_name)
            if placement:
                workload = workload._replace(signs=workload.signs._replace(expectation=placement))
            if at < len(containers):
                yield workload.with_doubt(why)
            elif workload.request or workload.request_faults:
                yield workload


def _containers(pod: Node) -> list[Node]:
    """Return a pod's containers. An Argo template has one, under `container`."""
    listed = [each for each in pod.items_at("containers") if each.fields]
    return listed or [each for each in [pod.get("container")] if each and each.text_at("image")]


def _workload(
    container: Node, pod: Node, resource: Resource, image_name: Callable[[str], str]
) -> Workload:
    image, name = container.get("image"), container.text_at("name") or pod.text_at("name")
    written = image_name(image.text) if image and image.text else ""
    written = _PLACEHOLDER.sub(lambda match: unknown(match[0].strip("${}()<> .")), written)
    request, owner = _request_of(container), resource.names[0]
    workload = Workload(
        kind=KubernetesContainers.kind,
        name=owner if name in ("", owner) else f"{owner}/{name}",
        span=(container.get("name") or container).span,
        group=(resource.kind, owner),
        image=Written(written, image.span) if image and written else None,
        request=request,
        request_faults=tuple(_faults_of(container, pod)),
        card=_card(pod) if request else None,
    )
    words = (*container.items_at("command"), *container.items_at("args"))
    environment = [
        Written(f"{each.text_at('name')}={each.text_at('value')}", each.span)
        for each in container.items_at("env")
        if each.get("value")
    ]
    path = resource.node.source.path
    names = [
        Written(owner, resource.node.span),
        Written(posixpath.basename(path), Span(path)),
    ]
    if any(each.text.startswith("NVIDIA_VISIBLE_DEVICES=") for each in environment):
        workload = workload.with_doubt(Why.REACHES_DEVICES)
    return with_signs(workload, words, environment, names)


def _placement(pod: Node) -> Note | None:
    parts = (node for key in _SCHEDULING if (top := pod.get(key)) for node in top.descendants())
    for node in parts:
        if hardware_in(" ".join((node.text, *node.fields))) == "gpu":
            return Note(node.span, "it is placed on a GPU node")
    return None


def _why_no_request(resource: Resource) -> Why | None:
    """Return why a resource's containers may need no request.

    The whole resource counts, because a launcher shares its workers' image and needs no GPU.
    """
    if not resource.is_settled:
        return Why.UNFOLLOWED_PATCH
    if search("kubernetes", "passive_kinds", resource.kind):
        return Why.NODE_TOOL_OR_TEMPLATE
    for node in resource.node.descendants():
        tables = (*node.fields_at("limits"), *node.fields_at("requests"))
        if any(map(_is_gpu_resource, tables)):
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


def _is_gpu_resource(name: str) -> bool:
    return bool(search("kubernetes", "resources", name)) and not _is_misspelt(name)


def _is_misspelt(name: str) -> bool:
    is_miscased = name.lower() == "nvidia.com/gpu" != name
    return is_miscased or bool(search("kubernetes", "misspelt", name))


def _gpus(fields: Mapping[str, Node]) -> dict[str, Node]:
    return {name: value for name, value in fields.items() if _is_gpu_resource(name)}


def _quantity(node: Node) -> float | None:
    """Parse a quantity; return None for a placeholder."""
    match = _QUANTITY.fullmatch(node.text)
    return float(match[1]) / (1000 if match[2] else 1) if match else None


def _request_of(container: Node) -> GpuRequest | None:
    asked = _gpus(container.fields_at("resources", "requests"))
    asked |= _gpus(container.fields_at("resources", "limits"))
    if not asked:
        claims = container.get("resources", "claims")
        return GpuRequest(claims.span) if claims else None
    name, value = max(asked.items(), key=lambda each: _quantity(each[1]) != 0)
    count = _quantity(value) if search("kubernetes", "counted", name) else None
    gpus = int(count) if count is not None and count.is_integer() else None
    is_other = search("kubernetes", "other_accelerators", name)
    return GpuRequest(value.span, gpus, "other" if is_other else "compute")


def _faults_of(container: Node, pod: Node) -> Iterator[Problem]:
    """Yield the forms of request that Kubernetes refuses or ignores."""
    limits = _gpus(container.fields_at("resources", "limits"))
    requests = _gpus(container.fields_at("resources", "requests"))
    for name, value in (requests | limits).items():
        count, asked = _quantity(value), _quantity(requests.get(name, value))
        if name not in limits and count != 0:
            yield _fault(value, f"`{name}` is under `requests` alone", name, value)
        elif count is not None and not count.is_integer():
            yield _fault(value, f"`{name}` must be a whole number, not {value.text}", name)
        elif None not in (count, asked) and count != asked:
            message = f"the request for `{name}` differs from its limit of {value.text}"
            yield _fault(requests[name], message, name, value)
    for table in filter(None, (container.get("resources", key) for key in ("limits", "requests"))):
        for name in filter(_is_misspelt, table.fields):
            fault = _fault(table.key(name), f"no device plugin offers `{name}`", "nvidia.com/gpu")
            yield fault._replace(consequence="the pod will be refused, or never be scheduled")
    for where, table in _misplaced_tables(container, pod):
        for name, value in _gpus(table.fields).items():
            fault = _fault(table.key(name), f"`{name}` has no effect under {where}", name, value)
            yield fault._replace(consequence=_IGNORED)


def _misplaced_tables(container: Node, pod: Node) -> Iterator[tuple[str, Node]]:
    for key, table in container.fields.items():
        if key.lower().startswith("limit") or key in ("requests", "resources"):
            yield f"`{key}`", table
    for parent in ("resource", "resources"):
        for key, table in container.fields_at(parent).items():
            if parent == "resource" or key not in ("limits", "requests"):
                yield f"`{parent}.{key}`", table
    if container is (pod.get("containers", 0) or pod.get("container")):
        yield from (("the pod's own `resources`", t) for t in pod.fields_at("resources").values())


def _fault(place: Node, message: str, name: str, count: Node | None = None) -> Problem:
    number = count.text if count and count.text.isdecimal() else "1"
    cure = f"give the container:\n  resources:\n    limits:\n      {name}: {number}"
    return Problem(place.span, message, consequence=_REFUSED, cure=cure)
