"""How a container asks for devices, and the forms that Kubernetes refuses or ignores."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Literal

from labelcheck.files.yamlfile import Node
from labelcheck.findings import Problem
from labelcheck.formats.gpu_request import GpuRequest, GpuUse
from labelcheck.knowledge.workloads import search
from labelcheck.reasons import Reason, Why
from labelcheck.workloads.kinds.kubernetes.targets import Resource

_REFUSED = "the API server will refuse the pod"
_IGNORED = "the file will be refused, or the pod will run with no GPU"
_QUANTITY = re.compile(
    r"([-+]?(?:[0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})(?:[eE][-+]?[0-9])?)([mkMG]?|[KMG]i)"
)
_THOUSANDTHS = {"m": 1, "": 1000, "k": 10**6, "M": 10**9, "G": 10**12} | {
    suffix: 1000 * 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi"), 1)
}
_CLAIM_KEYS = {
    "ResourceClaim": "resourceClaimName",
    "ResourceClaimTemplate": "resourceClaimTemplateName",
}

# "none" is known not to be an accelerator.
_Device = GpuUse | Literal["none", "unknown"]
# The device classes of each claim, by the key with which a pod names it, and its name.
Claims = Mapping[tuple[str, str], Sequence[str]]


def claims_in(resources: Iterable[Resource]) -> Claims:
    claims: dict[tuple[str, str], list[str]] = {}
    for each in resources:
        if each.kind in _CLAIM_KEYS:
            names = filter(None, (n.text_at("deviceClassName") for n in each.node.descendants()))
            key = _CLAIM_KEYS[each.kind], each.identities[-1].name
            claims.setdefault(key, []).extend([""] if each.unfollowed else names)
    return claims


def _device(name: str) -> _Device:
    """Return what a resource's name, or a device class, stands for."""
    if search("kubernetes", "other_accelerators", name):
        return "other"
    if search("kubernetes", "not_accelerators", name):
        return "none"
    if search("kubernetes", "gpus", name):
        return "display" if search("kubernetes", "display_devices", name) else "compute"
    return "unknown"


def _is_misspelt(name: str) -> bool:
    is_miscased = name.lower() in ("nvidia.com/gpu", "amd.com/gpu") and not name.islower()
    return is_miscased or bool(search("kubernetes", "misspelt", name))


def _accelerators(fields: Mapping[str, Node]) -> dict[str, Node]:
    return {
        name: value
        for name, value in fields.items()
        if "/" in name and _device(name) not in ("none", "unknown")
        if not (_is_misspelt(name) or value.is_null)
    }


def has_accelerator(node: Node) -> bool:
    """Return whether a `resources` mapping asks for any accelerator."""
    asked = _accelerators({**node.fields_at("requests"), **node.fields_at("limits")})
    return any(_quantity(value) != 0 for value in asked.values())


def names_accelerator(node: Node) -> bool:
    """Return whether a `resources` mapping names an accelerator, even with a misspelling."""
    names = (*node.fields_at("requests"), *node.fields_at("limits"))
    return has_accelerator(node) or any("/" in name and _is_misspelt(name) for name in names)


def _quantity(node: Node) -> float | None:
    """Parse a quantity, rounded up to thousandths as the API does. None if it is not one."""
    match = _QUANTITY.fullmatch(node.text)
    return math.ceil(Decimal(match[1]) * _THOUSANDTHS[match[2]]) / 1000 if match else None


def request_of(container: Node, pod: Node, claims: Claims) -> GpuRequest | Reason | None:
    """Return a container's request, or the reason why it is not known to have one or none."""
    fields = {
        **container.fields_at("resources", "requests"),
        **container.fields_at("resources", "limits"),
    }
    found: list[GpuRequest | Reason] = []
    for name, value in _accelerators(fields).items():
        count = _quantity(value)
        is_counted = count == 0 or search("kubernetes", "counted", name)
        is_whole = count is not None and count >= 0 and count.is_integer()
        gpus = int(count) if count is not None and is_counted and is_whole else None
        found.append(_request(_device(name), name, value, gpus))
    for name, value in fields.items():
        is_open = "/" in name and _device(name) == "unknown" and not _is_misspelt(name)
        if is_open and _quantity(value) != 0:
            found.append(_request("unknown", name, value))
    for claim in container.items_at("resources", "claims"):
        devices = set(map(_device, _classes(claim, pod, claims))) or {"unknown"}
        if not claim.get("request") and "compute" in devices:
            devices = {"compute"}
        if devices != {"none"}:
            device = devices.pop() if len(devices) == 1 else "unknown"
            found.append(_request(device, claim.text_at("name"), claim))
    return min(found, key=_rank, default=None)


def _request(
    device: _Device, name: str, place: Node, gpus: int | None = None
) -> GpuRequest | Reason:
    if device == "unknown" or device == "none":
        return Reason(Why.UNKNOWN_DEVICE, name, place.span)
    return GpuRequest(place.span, gpus, device)


def _rank(found: GpuRequest | Reason) -> tuple[int, bool]:
    """Put a GPU before a device that may be one, and that before a request for none."""
    if isinstance(found, Reason):
        return 2, False
    return 3 if found.gpus == 0 else int(found.use != "compute"), found.gpus is None


def _classes(claim: Node, pod: Node, claims: Claims) -> Iterator[str]:
    for entry in pod.items_at("resourceClaims"):
        if entry.text_at("name") == claim.text_at("name"):
            for key in _CLAIM_KEYS.values():
                yield from claims.get((key, entry.text_at(key)), ())


def faults_of(container: Node, is_template: bool) -> Iterator[Problem]:
    """Yield the faults of a container's request. Another resource may complete a template."""
    limits = _accelerators(container.fields_at("resources", "limits"))
    requests = _accelerators(container.fields_at("resources", "requests"))
    for name, value in (requests | limits).items():
        count, asked = _quantity(value), _quantity(requests.get(name, value))
        if "kubernetes.io/" in name:  # The rules are for extended resources only.
            continue
        if name not in limits and not is_template:
            yield _fault(value, f"`{name}` is under `requests` but not `limits`", name, value)
        elif _is_not_whole(count, value):
            yield _fault(value, f"`{name}` must be a whole number, not {value.text}", name)
        elif None not in (count, asked) and count != asked:
            message = f"the request for `{name}` differs from its limit of {value.text}"
            yield _fault(requests[name], message, name, value)
    for table in filter(None, (container.get("resources", key) for key in ("limits", "requests"))):
        # With no space after its colon, a key and its value are one string.
        if glued := search("kubernetes", "glued", table.text):
            message = f"`{glued[0]}` is a string, since no space follows its colon"
            cure = "put a space there; in a template, `{{-` and `-}}` remove the space beside them"
            yield Problem(table.span, message, consequence=_REFUSED, cure=cure)
        for name in filter(_is_misspelt, table.fields):
            meant = "amd.com/gpu" if name.lower().startswith("amd") else "nvidia.com/gpu"
            message = f"no device plugin offers `{name}`"
            fault = _fault(table.key(name), message, meant, table.fields[name])
            yield fault._replace(consequence="the pod will be refused, or never be scheduled")
    for key, table in container.fields.items():
        if key.lower().startswith("limit") or key in ("requests", "resources"):
            yield from misplaced(f"`{key}`", table)
    for parent in ("resource", "resources"):
        for key, table in container.fields_at(parent).items():
            if parent == "resource" or key not in ("limits", "requests"):
                yield from misplaced(f"`{parent}.{key}`", table)


def _is_not_whole(count: float | None, value: Node) -> bool:
    if count is None:  # Other text may be a placeholder.
        return bool(search("kubernetes", "not_quantities", value.text))
    return count < 0 or not count.is_integer()


def misplaced(where: str, table: Node) -> Iterator[Problem]:
    for name, value in _accelerators(table.fields).items():
        fault = _fault(table.key(name), f"`{name}` has no effect under {where}", name, value)
        yield fault._replace(consequence=_IGNORED)


def _fault(place: Node, message: str, name: str, count: Node | None = None) -> Problem:
    number = count.text if count and count.text.isdecimal() else "1"
    cure = f"give the container:\n  resources:\n    limits:\n      {name}: {number}"
    return Problem(place.span, message, consequence=_REFUSED, cure=cure)
