"""How a container asks for a GPU, and the forms that Kubernetes refuses or ignores."""

import re
from collections.abc import Iterator, Mapping

from labelcheck.files.yamlfile import Node
from labelcheck.findings import Problem
from labelcheck.formats.gpu_request import GpuRequest
from labelcheck.knowledge.workloads import search

_REFUSED = "the API server will refuse the pod"
_IGNORED = "the file will be refused, or the key dropped and the pod run with no GPU"
_QUANTITY = re.compile(r"([0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})(m?)")


def is_gpu_resource(name: str) -> bool:
    return bool(search("kubernetes", "resources", name)) and not _is_misspelt(name)


def _is_misspelt(name: str) -> bool:
    is_miscased = name.lower() == "nvidia.com/gpu" != name
    return is_miscased or bool(search("kubernetes", "misspelt", name))


def _gpus(table: Node | None) -> dict[str, Node]:
    fields: Mapping[str, Node] = table.fields if table else {}
    return {name: value for name, value in fields.items() if is_gpu_resource(name)}


def _quantity(node: Node) -> float | None:
    """Parse a quantity; return None for a placeholder."""
    match = _QUANTITY.fullmatch(node.text)
    return float(match[1]) / (1000 if match[2] else 1) if match else None


def request_of(container: Node) -> GpuRequest | None:
    asked = _gpus(container.get("resources", "requests"))
    asked |= _gpus(container.get("resources", "limits"))
    if not asked:
        claims = container.get("resources", "claims")
        return GpuRequest(claims.span) if claims else None
    name, value = max(asked.items(), key=lambda each: _quantity(each[1]) != 0)
    count = _quantity(value) if search("kubernetes", "counted", name) else None
    gpus = int(count) if count is not None and count.is_integer() else None
    is_other = search("kubernetes", "other_accelerators", name)
    return GpuRequest(value.span, gpus, "other" if is_other else "compute")


def faults_of(container: Node) -> Iterator[Problem]:
    limits = _gpus(container.get("resources", "limits"))
    requests = _gpus(container.get("resources", "requests"))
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
    misplaced = {
        **{key: node for key, node in container.fields.items() if key.lower().startswith("limit")},
        **{key: node for key, node in container.fields.items() if key in ("requests", "resources")},
        **{f"resource.{key}": node for key, node in container.fields_at("resource").items()},
        **{
            f"resources.{key}": node
            for key, node in container.fields_at("resources").items()
            if key not in ("limits", "requests")
        },
    }
    for route, table in misplaced.items():
        yield from _misplaced(table, f"`{route}`")


def pod_faults(pod: Node) -> Iterator[Problem]:
    for table in pod.fields_at("resources").values():
        yield from _misplaced(table, "the pod's own `resources`")


def _misplaced(table: Node, where: str) -> Iterator[Problem]:
    for name, value in _gpus(table).items():
        fault = _fault(table.key(name), f"`{name}` has no effect under {where}", name, value)
        yield fault._replace(consequence=_IGNORED)


def _fault(place: Node, message: str, name: str, count: Node | None = None) -> Problem:
    number = count.text if count and count.text.isdecimal() else "1"
    cure = f"give the container:\n  resources:\n    limits:\n      {name}: {number}"
    return Problem(place.span, message, consequence=_REFUSED, cure=cure)
