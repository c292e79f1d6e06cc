"""Finds a resource's containers: in pod templates, by the table of operators, or by their shape."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.knowledge.workloads import search
from labelcheck.workloads.kinds.kubernetes.patches import with_fields
from labelcheck.workloads.kinds.kubernetes.requests import names_accelerator
from labelcheck.workloads.kinds.kubernetes.targets import Resource

OPERATORS: Mapping[str, Mapping[str, Any]] = load_data("workloads")["operators"]


class Container(NamedTuple):
    node: Node
    pod: Node  # the mapping that holds it
    # A pod's `containers` or `initContainers`, a key in the table, or any mapping with a request.
    found_by: Literal["pod", "init", "table", "shape"]
    key: str = ""  # under which it lies, unless it is in a pod's list


def containers_of(resource: Resource) -> list[Container]:
    found = list(_listed(resource))
    is_custom = "." in resource.group and not search("kubernetes", "budgets", resource.kind)
    if is_custom:
        found += _by_shape(resource.node, {each.node for each in found})
    renamed = OPERATORS.get(resource.group, {}).get("resources", "")
    return [
        each._replace(node=with_fields(each.node, [], {"resources": each.node.fields[renamed]}))
        if renamed and renamed in each.node.fields
        else each
        for each in found
    ]


def may_be_completed(resource: Resource) -> bool:
    """Return whether an operator may merge more settings into a resource's containers."""
    keys = OPERATORS.get(resource.group, {}).get("completed_by", ())
    nodes = resource.node.descendants() if keys else ()
    return any(node.get(key) for node in nodes for key in keys)


def _listed(resource: Resource) -> Iterator[Container]:
    keys: Sequence[str] = OPERATORS.get(resource.group, {}).get("containers", ())
    for pod in resource.node.descendants():
        found = [Container(each, pod, "pod") for each in pod.items_at("containers") if each.fields]
        # Argo's templates have this key, and other resources embed those.
        if not found and pod.text_at("container", "image"):
            found = [Container(pod.fields["container"], pod, "pod")]
        for key in keys:
            if value := pod.get(key):
                nodes = (each for each in value.items or [value] if each.fields)
                found += (Container(each, pod, "table", key) for each in nodes)
        yield from found
        if found:
            yield from (Container(each, pod, "init") for each in pod.items_at("initContainers"))


def _by_shape(top: Node, known: set[Node]) -> Iterator[Container]:
    for parent in top.descendants():
        for key, value in parent.fields.items():
            for node in value.items or [value]:
                resources = node.get("resources")
                is_new = node not in known and not node.get("containers")
                if is_new and resources and names_accelerator(resources):
                    known.add(node)
                    yield Container(node, node, "shape", key)
