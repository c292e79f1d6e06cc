"""Every way in which a Compose service asks for a GPU, and the forms that Compose refuses."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from labelcheck.data import load_data
from labelcheck.errors import did_you_mean
from labelcheck.findings import Note, Problem
from labelcheck.formats.compose.values import Value
from labelcheck.source import Span
from labelcheck.unknowns import is_known, show
from labelcheck.workloads.signs import request_to_paste, search

_RESERVATIONS = ("deploy", "resources", "reservations")
_DEVICES = (*_RESERVATIONS, "devices")
_MISPLACED = (
    ("resources",),
    ("reservations",),
    ("device_requests",),
    ("deploy", "devices"),
    ("deploy", "reservations"),
    ("deploy", "resources", "devices"),
    ("deploy", "resources", "limits"),
    ("deploy", "resources", "requests"),
)
_GPU_WORD = re.compile("gpu|nvidia", re.IGNORECASE)
_COUNT = re.compile(r"all|-?[0-9]{1,9}", re.IGNORECASE)


class Request(NamedTuple):
    note: Note
    gpus: int | None = None  # None: all of the host's
    is_for_computing: bool = True


def requests_of(service: Value) -> Iterator[Request]:
    devices = [each for each in service.items_at(*_DEVICES) if _is_gpu(each)]
    for device in (*devices, *service.items_at("gpus")):
        capabilities = {each.text for each in device.items_at("capabilities")}
        computes = not capabilities & {"video", "graphics", "display"} or "compute" in capabilities
        computes = computes and capabilities != {"utility"}
        yield Request(Note(device.span, "it reserves a GPU"), _count(device), computes)
    if (gpus := service.get("gpus")) and gpus.text:
        yield Request(Note(gpus.span, "it takes the host's GPUs"))
    for resource in service.items_at(*_RESERVATIONS, "generic_resources"):
        if _GPU_WORD.search(resource.text_at("discrete_resource_spec", "kind")):
            yield Request(Note(resource.span, "it reserves a GPU of the swarm"))
    if (runtime := service.get("runtime")) and search("compose", "runtimes", runtime.text):
        yield Request(Note(runtime.span, f"it runs under the {show(runtime.text)} runtime"))
    for device in service.items_at("devices"):
        name = device.text or device.text_at("source")
        computes = bool(search("compose", "devices", name))
        if computes or search("compose", "display_devices", name):
            yield Request(Note(device.span, "it is given this device"), None, computes)


def is_left_to_a_variable(service: Value) -> bool:
    values = (service.get("runtime"), *service.items_at("devices"), *service.items_at(*_DEVICES))
    return any(value and _mentions(value, re.compile(r"\$")) for value in values)


def faults_of(service: Value) -> Iterator[Problem]:
    for place, message in _faults(service):
        yield Problem(
            place,
            message,
            consequence="Compose will refuse the file",
            cure=f"ask for it like this:{request_to_paste('compose')}",
        )


def _faults(service: Value) -> Iterator[tuple[Span, str]]:
    for route in _MISPLACED:
        if (value := service.get(*route)) and _mentions(value, _GPU_WORD):
            yield value.key_span, f"a GPU cannot be asked for under `{'.'.join(route)}`"
    for name, value in service.fields_at(*_RESERVATIONS).items():
        if _GPU_WORD.search(name) and not name.startswith("x-"):
            yield value.key_span, f"`{name}` is not something that Compose can reserve"
    for device in service.items_at("devices"):
        if "capabilities" in device.fields or "driver" in device.fields:
            yield device.span, "a reservation belongs under `deploy.resources.reservations`"
    if (gpus := service.get("gpus")) and is_known(gpus.text) and gpus.text not in ("", "all"):
        yield gpus.span, f"`gpus` takes `all` or a list of devices, not `{gpus.text}`"
    if (devices := service.get(*_DEVICES)) and devices.fields:
        yield devices.key_span, "`devices` must be a list"
    for device in filter(_is_gpu, service.items_at(*_DEVICES)):
        if "capabilities" not in device.fields:
            yield device.span, "this reservation has no `capabilities`"
        yield from _device_faults(device)
    for device in service.items_at("gpus"):
        yield from _device_faults(device)


def _device_faults(device: Value) -> Iterator[tuple[Span, str]]:
    known = load_data("workloads")["compose"]["device_keys"]
    for name, value in device.fields.items():
        if name not in known and not name.startswith("x-"):
            yield value.key_span, f"a device has no key `{name}`{did_you_mean(name, known)}"
        elif name in ("capabilities", "device_ids") and not _is_list_of_strings(value):
            yield value.span, f"`{name}` must be a list of strings; a number needs quotes"
    count, ids = device.get("count"), device.get("device_ids")
    if count and ids:
        yield count.key_span, "`count` and `device_ids` exclude each other"
    elif count and is_known(count.text) and not _COUNT.fullmatch(count.text):
        yield count.span, f"`count` must be `all` or a whole number, not `{count.text}`"


def _is_list_of_strings(value: Value) -> bool:
    is_list = value.kind == "sequence"
    return is_list and all(isinstance(item.node.plain(), str) for item in value.items)


def _is_gpu(device: Value) -> bool:
    """With nothing to say otherwise, a reserved device is a GPU."""
    return _mentions(device, _GPU_WORD) or not device.items_at("capabilities")


def _mentions(value: Value, word: re.Pattern[str]) -> bool:
    texts = (value.node.text, value.text, *value.fields)
    children = (*value.items, *value.fields.values())
    return any(map(word.search, texts)) or any(_mentions(child, word) for child in children)


def _count(device: Value) -> int | None:
    count, ids = device.text_at("count"), [each.text for each in device.items_at("device_ids")]
    if ids:
        is_listed = all(is_known(each) and "all" not in each for each in ids)
        return sum(len(each.split(",")) for each in ids) if is_listed else None
    return int(count) if re.fullmatch("[0-9]{1,9}", count) else None
