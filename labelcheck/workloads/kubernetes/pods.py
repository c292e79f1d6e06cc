"""The containers of any resource that has a pod template."""

import posixpath
import re
from collections.abc import Iterator

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.build import Written
from labelcheck.knowledge.hardware_names import hardware_in
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Source, Span
from labelcheck.unknowns import unknown
from labelcheck.workloads.effort import STEP_CHARS, spend_on_all
from labelcheck.workloads.files import WorkloadFiles
from labelcheck.workloads.kubernetes import requests
from labelcheck.workloads.kubernetes.kustomize import Deployments, Resource
from labelcheck.workloads.model import Signs, Workload
from labelcheck.workloads.signs import is_commented_out, search, signs_of

_PLACEHOLDER = re.compile(
    r"\$\{[^}]{0,200}+\}|\$\([^)]{0,200}+\)|\$\w++|\{\{[^}]{0,200}+\}\}|<[^<>]*+>"
)
_CONTAINER_STEPS = 50
_SCHEDULING = ("tolerations", "nodeSelector", "affinity")


def read_kubernetes(files: WorkloadFiles) -> list[Workload]:
    reader = _PodReader()
    try:
        resources = dict.fromkeys(Deployments(files).resources())  # overlays share their bases'
        found = [each for resource in resources for each in reader.workloads(resource)]
    except LimitReached as error:
        files.note_fault(error)
        return []
    # An overlay, or a patch that people apply by hand, may be what gives the GPU.
    served = {each.span for each in found if each.request}
    patched = {_owner(each) for each in found if each.request and not each.image}
    distinct = {
        (each.span, each.image, each.request, each.request_faults): each.excused(
            "a patch gives it one" if each.span in served or _owner(each) in patched else ""
        )
        for each in found
        if each.image
    }
    return list(distinct.values())


def _owner(workload: Workload) -> tuple[str, str]:
    """The kind and name of its resource, which a patch in another file shares."""
    _place, kind, name = workload.group
    return kind, name


class _PodReader:
    """Raises LimitReached."""

    def __init__(self) -> None:
        self._budget = Budget(limits.POD_STEPS, "the pods")
        self._commented: dict[tuple[Source, range], bool] = {}

    def workloads(self, resource: Resource) -> Iterator[Workload]:
        spend_on_all(resource.node, self._budget)
        pods = [node for node in resource.node.descendants() if _containers(node)]
        excuse = (_excuse(resource) or self._commented_excuse(resource.node)) if pods else ""
        for pod in pods:
            containers, placement = _containers(pod), _placement(pod)
            for at, container in enumerate((*containers, *pod.items_at("initContainers"))):
                self._spend_on_container(resource, pod)
                workload = _workload(container, pod, resource, is_first=at == 0)
                if placement:
                    signs = workload.signs._replace(expectation=placement)
                    workload = workload._replace(signs=signs)
                if at < len(containers):
                    yield workload.excused(excuse)
                elif workload.request or workload.request_faults:
                    yield workload

    def _spend_on_container(self, resource: Resource, pod: Node) -> None:
        chars = len(resource.names[0]) + len(pod.text_at("name"))
        steps = _CONTAINER_STEPS + len(resource.images) + chars // STEP_CHARS
        self._budget.spend(steps, resource.node.source.path)

    def _commented_excuse(self, node: Node) -> str:
        """The items of a list may share one long line."""
        place = node.source, node.lines()
        if place not in self._commented:
            self._commented[place] = is_commented_out("kubernetes", node)
        return "its request is there to be uncommented" if self._commented[place] else ""


def _containers(pod: Node) -> list[Node]:
    """Argo's templates have one, under `container`."""
    listed = [each for each in pod.items_at("containers") if each.fields]
    return listed or [each for each in [pod.get("container")] if each and each.text_at("image")]


def _workload(container: Node, pod: Node, resource: Resource, is_first: bool) -> Workload:
    image, name = container.get("image"), container.text_at("name") or pod.text_at("name")
    written = resource.image_name(image.text) if image and image.text else ""
    written = _PLACEHOLDER.sub(lambda match: unknown(match[0].strip("${}()<> .")), written)
    request, count = requests.request_of(container)
    faults = requests.pod_faults(pod) if is_first else ()
    owner, signs = resource.names[0], _signs(container, resource)
    if request and search("kubernetes", "other_accelerators", request.message):
        signs = signs._replace(has_other_use=True)
    return Workload(
        kind="kubernetes",
        name=owner if name in ("", owner) else f"{owner}/{name}",
        span=(container.get("name") or container).span,
        group=(str(resource.node.span), resource.kind, owner),
        image=Written(written, image.span) if image and written else None,
        signs=signs,
        request=request,
        request_faults=(*requests.faults_of(container), *faults),
        gpus=count,
        card=_card(pod) if request else None,
    )


def _signs(container: Node, resource: Resource) -> Signs:
    words = (*container.items_at("command"), *container.items_at("args"))
    environment = [
        Written(f"{each.text_at('name')}={each.text_at('value')}", each.span)
        for each in container.items_at("env")
        if each.get("value")
    ]
    path = resource.node.source.path
    names = [
        Note(resource.node.span, resource.names[0]),
        Note(Span(path), posixpath.basename(path)),
    ]
    signs = signs_of([Written(word.text, word.span) for word in words], environment, names)
    if any(each.text.startswith("NVIDIA_VISIBLE_DEVICES=") for each in environment):
        signs = signs._replace(excuse="it names its devices to the runtime")
    return signs


def _placement(pod: Node) -> Note | None:
    parts = (node for key in _SCHEDULING if (top := pod.get(key)) for node in top.descendants())
    for node in parts:
        if hardware_in(" ".join((node.text, *node.fields))) == "gpu":
            return Note(node.span, "it is placed on a GPU node")
    return None


def _excuse(resource: Resource) -> str:
    """The whole resource is judged: a launcher shares its workers' image, and needs no GPU."""
    if not resource.is_settled:
        return "a patch that is not followed may give it one"
    if search("kubernetes", "passive_kinds", resource.kind):
        return "it is a node's tool, or a template"
    for node in resource.node.descendants():
        tables = (*node.fields_at("limits"), *node.fields_at("requests"))
        if any(map(requests.is_gpu_resource, tables)):
            return "another of the resource's containers has one"
        if "nvidia" in node.text_at("runtimeClassName") or node.text_at("privileged") == "true":
            return "it reaches the devices without taking one"
        if search("kubernetes", "devices", node.text_at("hostPath", "path")):
            return "it mounts the devices"
    for node in resource.node.descendants(skipped=(*_SCHEDULING, "labels", "resources")):
        if any(search("kubernetes", "other_keys", key) for key in node.fields):
            return "its operator or scheduler gives it one"
    return ""


def _card(pod: Node) -> Written | None:
    labels = load_data("workloads")["kubernetes"]["card_labels"]
    found = filter(None, (pod.get("nodeSelector", label) for label in labels))
    return next((Written(each.text, each.span) for each in found), None)
