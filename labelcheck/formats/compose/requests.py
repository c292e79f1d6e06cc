"""Every way in which a Compose service asks for a GPU."""

import re
from collections.abc import Iterator

from labelcheck.formats.compose.values import Setting
from labelcheck.formats.gpu_request import GpuRequest, request_of_flag
from labelcheck.unknowns import is_known, split_at_holes

_RESERVATIONS = ("deploy", "resources", "reservations")
DEVICES = (*_RESERVATIONS, "devices")
_GPU_WORD = re.compile("gpu|nvidia|/dev/(?:kfd|dri)", re.IGNORECASE)


def requests_of(service: Setting) -> list[GpuRequest]:
    """Return a service's requests, each read as the `docker run` flag that it stands for."""
    requests = []
    for flag, value, setting in _flags(service):
        if request := request_of_flag(flag, value, setting.span):
            requests.append(request._replace(use="display") if _is_display(setting) else request)
    return requests


def gpu_devices(service: Setting) -> list[Setting]:
    """Return the GPUs that a service reserves, followed by the items of its `gpus`."""
    return [*filter(is_gpu, service.items_at(*DEVICES)), *service.items_at("gpus")]


def _flags(service: Setting) -> Iterator[tuple[str, str, Setting]]:
    for device in gpu_devices(service):
        ids = ",".join(each.text for each in device.items_at("device_ids"))
        yield "--gpus", f"device={ids}" if ids else device.text_at("count"), device
    for resource in service.items_at(*_RESERVATIONS, "generic_resources"):
        if names_gpu(resource.text_at("discrete_resource_spec", "kind")):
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
    values = (service.get("runtime"), *service.items_at("devices"), *service.items_at(*DEVICES))
    return any("$" in each.node.text for value in values if value for each in value.descendants())


def is_gpu(device: Setting) -> bool:
    """Return whether a reserved device is a GPU, which it is unless it says otherwise."""
    capabilities = {each.text for each in device.items_at("capabilities")}
    return mentions_gpu(device) or not capabilities or not all(map(is_known, capabilities))


def mentions_gpu(value: Setting) -> bool:
    """Return whether a key or a text in a value names a GPU. A variable's name does not count."""
    texts = (text for each in value.descendants() for text in (each.text, *each.fields))
    return any(names_gpu(part) for text in texts for part in split_at_holes(text))


def names_gpu(text: str) -> bool:
    return bool(_GPU_WORD.search(text))
