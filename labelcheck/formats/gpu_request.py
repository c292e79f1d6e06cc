"""A request for GPUs, on any platform, and how Docker's flags make one."""

import re
from typing import Literal, NamedTuple

from labelcheck.knowledge.tools import whole_number
from labelcheck.knowledge.workloads import search
from labelcheck.source import Span
from labelcheck.unknowns import is_known

# "display" also covers video and monitoring. "other" is an accelerator that is not a GPU.
GpuUse = Literal["compute", "display", "other"]


class GpuRequest(NamedTuple):
    span: Span
    gpus: int | None = None  # None means all of the host's GPUs, or an unknown number
    use: GpuUse = "compute"
    flag: str = ""  # the `docker run` flag that makes this request, such as `--gpus=2`
    device_list: tuple[str, str] | None = None  # the setting that lists devices, and its value


def request_of_flag(flag: str, value: str, span: Span) -> GpuRequest | None:
    """Return the request that one flag of `docker run` makes, if it makes one."""
    request = GpuRequest(span, flag=f"{flag}={value}")
    if flag == "--gpus":
        return _with_gpus(request, value.replace('"', "").replace("'", ""))
    if flag not in ("--runtime", "--device"):
        return None
    if search("docker", "other_accelerators", value):
        return request._replace(use="other")
    if flag == "--runtime":
        return request if search("docker", "runtimes", value) else None
    if listed := search("docker", "device_lists", value):
        request = request._replace(device_list=(flag, listed[listed.lastindex or 0] or "all"))
    if search("docker", "display_devices", value):
        return request._replace(use="display")
    return request if search("docker", "devices", value) else None


def _with_gpus(request: GpuRequest, value: str) -> GpuRequest:
    """Add the count or the list of devices that a value of `--gpus` gives."""
    if "device=" in value:
        listed = re.split(r",[a-z]+=", value.partition("device=")[2])[0]
        count = len(listed.split(",")) if is_known(listed) and "all" not in listed else None
        return request._replace(gpus=count, device_list=("--gpus device", listed))
    if number := re.fullmatch(r"(?:count=)?([0-9]+)(,.*)?", value):
        return request._replace(gpus=whole_number(number[1]))
    return request._replace(device_list=("--gpus", "all" if is_known(value) else value))
