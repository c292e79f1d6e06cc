"""The requests for a GPU that make Compose refuse a file, or Docker refuse a container."""

import re
from collections.abc import Iterator

from labelcheck.data import load_data
from labelcheck.errors import did_you_mean, nearest
from labelcheck.formats.compose.requests import (
    DEVICES,
    gpu_devices,
    is_gpu,
    mentions_gpu,
    names_gpu,
)
from labelcheck.formats.compose.values import Setting
from labelcheck.source import Span
from labelcheck.unknowns import is_known

Fault = tuple[Span, str]  # the place and the cause

_COUNT = re.compile(r"all|[-+]?[0-9]{1,18}", re.IGNORECASE)
_CLOSE_DRIVER = 0.8  # A name that is less alike may be another engine's driver.
_RESERVED = ".".join(DEVICES)


def faults_of(service: Setting) -> Iterator[Fault]:
    """Yield each fault in a service's requests. Its other settings are not checked."""
    for name, value in service.fields.items():
        if name == "gpus":
            yield from _gpus_faults(value)
        elif name == "deploy" and _leads_to_request(name, value):
            yield from _layout_faults(value, name)
        elif name.startswith("x-") or not (names_gpu(name) or mentions_gpu(value)):
            continue
        elif name == "devices":
            yield from _mapping_faults(value)
        elif name == "runtime" and value.kind != "scalar":
            yield value.own_key.span, "`runtime` must be one name"
        elif names_gpu(name) or name in load_data("workloads")["compose"]["misplaced"]:
            yield value.own_key.span, f"a GPU cannot be requested under `{name}`"
    for device in filter(is_gpu, service.items_at(*DEVICES)):
        if "capabilities" not in device.fields:
            yield device.span, "this reservation has no `capabilities`"
        known = load_data("workloads")["compose"]["device_keys"]
        for name, value in device.fields.items():
            if name not in known and not name.startswith("x-"):
                yield value.own_key.span, f"a device has no key `{name}`{did_you_mean(name, known)}"
        yield from _device_faults(device)


def unmatched_devices(service: Setting) -> Iterator[Fault]:
    """Yield the names that Compose accepts, but for which Docker finds no device driver.

    Recent releases of Docker ignore the capabilities if a driver is named.
    """
    table = load_data("workloads")["device_drivers"]
    for device in gpu_devices(service):
        if driver := device.text_at("driver"):
            meant = nearest(driver, table["names"], _CLOSE_DRIVER)
            if meant and meant != driver and is_known(driver):
                cause = f"Docker has no device driver `{driver}`; did you mean `{meant}`?"
                yield device.fields["driver"].span, cause
            continue
        for each in device.items_at("capabilities"):
            if _is_string(each) and is_known(each.text) and each.text not in table["capabilities"]:
                hint = did_you_mean(each.text, table["capabilities"])
                yield each.span, f"no device driver has the capability `{each.text}`{hint}"


def _leads_to_request(name: str, value: Setting) -> bool:
    """Return whether an entry under `deploy` names a GPU, or reserves devices."""
    keys = (name, *(key for each in value.descendants() for key in each.fields))
    return "devices" in keys or names_gpu(name) or mentions_gpu(value)


def _layout_faults(value: Setting, route: str) -> Iterator[Fault]:
    """Yield the faults in the mappings and lists that lead from `deploy` to a request."""
    layout = load_data("workloads")["compose"]["layout"]
    if route == _RESERVED or f"{route}[]" in layout:
        if value.kind != "sequence":
            yield value.own_key.span, f"`{route.rpartition('.')[2]}` must be a list"
        for item in filter(mentions_gpu, value.items):
            yield from _layout_faults(item, f"{route}[]")
    elif route in layout:
        if value.kind != "mapping":
            yield value.own_key.span, f"`{route}` must be a mapping"
        for name, child in value.fields.items():
            if name.startswith("x-") or not ("[]" in route or _leads_to_request(name, child)):
                continue
            if name in layout[route]:
                yield from _layout_faults(child, f"{route}.{name}")
            else:
                hint = "" if names_gpu(name) else did_you_mean(name, layout[route])
                yield child.own_key.span, f"a GPU cannot be requested under `{route}.{name}`{hint}"


def _gpus_faults(gpus: Setting) -> Iterator[Fault]:
    """Yield the faults of `gpus`. Unlike a reservation, its devices may have any further key."""
    if gpus.kind != "sequence" and is_known(gpus.text) and gpus.text != "all":
        given = f", not `{gpus.text}`" if gpus.text else ""
        yield gpus.span, f"`gpus` takes `all` or a list of devices{given}"
    elif gpus.node.kind == "scalar" and gpus.replaced and gpus.replaced.kind == "sequence":
        earlier = gpus.replaced.span.path
        yield (
            gpus.span,
            f"`gpus: all` cannot be merged into the `gpus` of {earlier} without `!override`",
        )
    for device in gpus.items:
        if device.kind != "mapping":
            yield device.span, "each item of `gpus` must be a mapping, such as `count: all`"
        yield from _device_faults(device)


def _mapping_faults(devices: Setting) -> Iterator[Fault]:
    """Yield the faults of the service's own `devices`, which maps devices into the container."""
    if devices.kind != "sequence":
        yield devices.own_key.span, "`devices` must be a list"
    for device in filter(mentions_gpu, devices.items):
        keys = {name for name in device.fields if not name.startswith("x-")}
        if not keys.isdisjoint(("capabilities", "driver")):
            yield device.span, "a reservation belongs under `deploy.resources.reservations`"
        elif device.text.count(":") > 2 or (
            device.kind != "scalar" and keys - {"permissions"} != {"source", "target"}
        ):
            yield (
                device.span,
                "a device is `SOURCE[:TARGET[:PERMISSIONS]]`, or has `source` and `target`",
            )


def _device_faults(device: Setting) -> Iterator[Fault]:
    for name in ("capabilities", "device_ids"):
        if (value := device.get(name)) is None:
            continue
        texts = [item.text for item in value.items if is_known(item.text)]
        if value.kind != "sequence" or not all(map(_is_string, value.items)):
            yield value.span, f"`{name}` must be a list of strings; a number needs quotes"
        elif len(set(texts)) < len(texts):
            yield value.span, f"`{name}` lists an item twice"
    count, driver, options = map(device.get, ("count", "driver", "options"))
    if driver and not _is_string(driver):
        yield driver.span, "`driver` must be one name"
    if options and not _is_table(options):
        yield options.span, "`options` must be a mapping of plain values, or a list of `KEY=value`"
    if count and device.get("device_ids"):
        yield count.own_key.span, "`count` and `device_ids` cannot be used together"
    elif count and is_known(count.text):
        is_fraction = isinstance(count.node.plain(), float)
        if is_fraction or not _COUNT.fullmatch(count.text):
            written = count.node.text if is_fraction else count.text
            yield count.span, f"`count` must be `all` or a whole number, not `{written}`"


def _is_string(value: Setting) -> bool:
    return isinstance(value.node.plain(), str)


def _is_table(value: Setting) -> bool:
    if value.kind == "sequence":
        return all(map(_is_string, value.items))
    return value.kind == "mapping" and all(v.node.kind == "scalar" for v in value.fields.values())
