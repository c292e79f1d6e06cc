"""Parses the versions of NVIDIA's driver, and looks up which driver a CUDA needs."""

import re

from labelcheck.data import load_data
from labelcheck.knowledge.cards import Gpu
from labelcheck.knowledge.cuda import CudaVersion, dotted, parse_cuda

Driver = tuple[int, ...]  # (550,) for a whole branch, or (550, 54, 14)

_DRIVER = re.compile(r"[3-9][0-9]{2}(?:\.[0-9]{1,3}){0,2}")
_EXAMPLE = "550.54"


def parse_driver(text: str) -> Driver | None:
    """Parse a version such as `550` or `550.54.14`. Return None for any other text."""
    return parse_cuda(text) if _DRIVER.fullmatch(text) else None


def driver_advice(text: str) -> str:
    """Return a clause that names the valid driver which is nearest to a malformed one."""
    if match := re.search(rf"(?<![0-9]){_DRIVER.pattern}(?![0-9])", text.replace(",", ".")):
        return f'did you mean "{match[0]}"?'
    if match := re.search(r"(?<![0-9])(1[0-9])(?:\.([0-9]))?(?![0-9])", text):
        cuda = (int(match[1]), int(match[2] or 0))
        if branch := branch_of(cuda):
            return f'that is a CUDA version; did you mean "{branch}", the driver of {dotted(cuda)}?'
    return f'write it as nvidia-smi shows it, such as "{_EXAMPLE}"'


def is_older(driver: Driver, needed: Driver) -> bool:
    """Return whether a driver predates another, as far as both versions are stated."""
    length = min(len(driver), len(needed))
    return driver[:length] < needed[:length]


def minimum_driver(cuda: CudaVersion) -> str:
    """Return the oldest driver that runs a CUDA, or "" if the table does not list it."""
    table: dict[str, str] = load_data("drivers")["minimum"]
    return table.get(dotted(cuda[:2])) or table.get(str(cuda[0]), "")


def runs(driver: Driver, cuda: CudaVersion) -> bool:
    """Return False if a driver is known to be too old for a CUDA."""
    needed = minimum_driver(cuda)
    return not (needed and is_older(driver, parse_cuda(needed)))


def runs_with_compat(driver: Driver, cuda: CudaVersion) -> bool:
    """Return whether cuda-compat can stand in for a driver, on a data-centre card."""
    oldest = load_data("drivers")["minimum_with_compat"].get(str(cuda[0]))
    return oldest is not None and driver[0] >= oldest


def branch_of(cuda: CudaVersion) -> int | None:
    """Return the driver branch that came with a CUDA, if the table lists it."""
    branch: int | None = load_data("drivers")["branches"].get(dotted(cuda[:2]))
    return branch


def is_geforce(gpu: Gpu) -> bool:
    return bool(re.match(load_data("drivers")["geforce"], gpu.model))
