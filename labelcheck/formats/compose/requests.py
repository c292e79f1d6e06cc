"""Every way in which a Compose service asks for a GPU, and the forms that Compose refuses."""

import re
from collections.abc import Iterator
from itertools import chain

from labelcheck.data import load_data
from labelcheck.errors import did_you_mean
from labelcheck.formats.compose.values import Setting
from labelcheck.formats.gpu_request import GpuRequest, request_of_flag
from labelcheck.source import Span
from labelcheck.unknowns import is_known

_RESERVATIONS = ("deploy", "resources", "reservations")
_DEVICES = (*_RESERVATIONS, "devices")
_GPU_WORD = re.compile("gpu|nvidia", re.IGNORECASE)
_COUNT = re.compile(r"all|-?[0-9]{1,9}", re.IGNORECASE)


def requests_of(service: Setting) -> list[GpuRequest]:
    """Return a service's requests, each read as the `docker run` flag that it stands for."""
    requests = []
    for flag, value, setting in _flags(service):
        if request := request_of_flag(flag, value, setting.span):
            requests.append(request._replace(use="display") if _is_display(setting) else request)
    return requests


def _flags(service: Setting) -> Iterator[tuple[str, str, Setting]]:
    for device in (*filter(_is_gpu, service.items_at(*_DEVICES)), *service.items_at("gpus")):
        ids = ",".join(each.text for each in device.items_at("device_ids"))
        yield "--gpus", f"device={ids}" if ids else device.text_at("count"), device
    for resource in service.items_at(*_RESERVATIONS, "generic_resources"):
        if _GPU_WORD.search(resource.text_at("discrete_resource_spec", "kind")):
            yield "--gpus", resource.text_at("discrete_resource_spec", "value"), resource
    for key in ("gpus", "runtime"):
        if service.text_at(key):
            yield f"--{key}", service.text_at(key), service.fields[key]
    for device in service.items_at("devices"):
        yield "--device", device.text or device.text_at("source"), device


def _is_display(device: Setting) -> bool:
    """Return whether a device's capabilities are for video, graphics or monitoring alone."""
    capabilities = {each.text for each in device.items_at("capabilities")}
    draws = not capabilities.isdisjoint(("video", "graphics", "display"))
    return capabilities == {"utility"} or (draws and "compute" not in capabilities)


def is_left_to_a_variable(service: Setting) -> bool:
    values = (service.get("runtime"), *service.items_at("devices"), *service.items_at(*_DEVICES))
    return any(value and _mentions(value, re.compile(r"\$")) for value in values)


def faults_of(service: Setting) -> Iterator[tuple[Span, str]]:
    """Yield the place and the cause of each request that Compose would refuse."""
    for route in load_data("workloads")["compose"]["misplaced"]:
        if (value := service.get(*route.split("."))) and _mentions(value, _GPU_WORD):
            yield value.own_key.span, f"a GPU cannot be asked for under `{route}`"
    for name, value in service.fields_at(*_RESERVATIONS).items():
        if _GPU_WORD.search(name) and not name.startswith("x-"):
            yield value.own_key.span, f"`{name}` is not something that Compose can reserve"
    for device in service.items_at("devices"):
        if "capabilities" in device.fields or "driver" in device.fields:
            yield device.span, "a reservation belongs under `deploy.resources.reservations`"
    if (gpus := service.get("gpus")) and is_known(gpus.text) and gpus.text not in ("", "all"):
        yield gpus.span, f"`gpus` takes `all` or a list of devices, not `{gpus.text}`"
    if (devices := service.get(*_DEVICES)) and devices.fields:
        yield devices.own_key.span, "`devices` must be a list"
    for device in filter(_is_gpu, service.items_at(*_DEVICES)):
        if "capabilities" not in device.fields:
            yield device.span, "this reservation has no `capabilities`"
        yield from _device_faults(device)
    for device in service.items_at("gpus"):
        yield from _device_faults(device)


def _device_faults(device: Setting) -> Iterator[tuple[Span, str]]:
    known = load_data("workloads")["compose"]["device_keys"]
    for name, value in device.fields.items():
        if name not in known and not name.startswith("x-"):
            yield value.own_key.span, f"a device has no key `{name}`{did_you_mean(name, known)}"
        elif name in ("capabilities", "device_ids") and not _is_list_of_strings(value):
            yield value.span, f"`{name}` must be a list of strings; a number needs quotes"
    count, ids = device.get("count"), device.get("device_ids")
    if count and ids:
        yield count.own_key.span, "`count` and `device_ids` exclude each other"
    elif count and is_known(count.text) and not _COUNT.fullmatch(count.text):
        yield count.span, f"`count` must be `all` or a whole number, not `{count.text}`"


def _is_list_of_strings(value: Setting) -> bool:
    is_list = value.kind == "sequence"
    return is_list and all(isinstance(item.node.plain(), str) for item in value.items)


def _is_gpu(device: Setting) -> bool:
    """Return whether a reserved device is a GPU, which it is unless it says otherwise."""
    return _mentions(device, _GPU_WORD) or not device.items_at("capabilities")


def _mentions(value: Setting, word: re.Pattern[str]) -> bool:
    texts = ((each.node.text, each.text, *each.fields) for each in value.descendants())
    return any(map(word.search, chain.from_iterable(texts)))
