"""Which of the host's GPUs a process can use, through its container, variables and launcher.

The files seldom say how many GPUs a host has, or which of them a grant holds. So the layers are
applied to a witness: a large host, and a grant that no count from GPU 0 comes to by luck.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from labelcheck.ci.gpus.containers.flags import Container
from labelcheck.ci.gpus.device_lists import NO_GPUS, falls_back, fixed_indices, is_handed, sources
from labelcheck.data import load_data
from labelcheck.reasons import Reason
from labelcheck.unknowns import as_pattern

HOST = tuple(range(64))
GRANT = (61, 62)


class Process(NamedTuple):
    """The layers between the host and a process, outermost first."""

    container: Container | None
    lists: Mapping[str, str]  # its visible variables
    withdrawn: tuple[str, ...] = ()  # those that held a grant, and have been unset
    launcher_count: int | None = None  # its launcher drops the lists, and takes this many


class Loss(Enum):
    """A way in which a process loses its grant."""

    LAUNCHER_COUNT = auto()
    APPLIED_TWICE = auto()
    UNSET = auto()
    PRIVILEGED = auto()
    READ_AS_COUNT = auto()
    OUTRANKED = auto()


class GrantLoss(NamedTuple):
    kind: Loss
    variable: str = ""  # the one that held the grant


class Visibility(NamedTuple):
    gpus: frozenset[int] | None  # None where the files do not settle it
    is_handed: bool = False  # some layer mentions a grant
    loss: GrantLoss | None = None
    falls_back: bool = False  # it is the reading in which a list with a default is set
    doubt: Reason | None = None  # why it may have a grant that was not seen

    @property
    def is_everything(self) -> bool:
        return self.gpus == frozenset(HOST)

    @property
    def keeps_to_grant(self) -> bool | None:
        return None if self.gpus is None else bool(self.gpus) and self.gpus <= frozenset(GRANT)


def visibility(process: Process) -> Visibility:
    container = process.container
    given = [value for _, value in container.requests] if container else []
    handed = bool(process.withdrawn) or any(map(is_handed, [*given, *process.lists.values()]))
    gpus, loss = _devices(container) if container else (HOST, None)
    applied = [value for _, value in container.devices] if container and not loss else []
    if process.launcher_count and any(map(is_handed, process.lists.values())):
        loss = GrantLoss(Loss.LAUNCHER_COUNT)
        return Visibility(_as_set(gpus and gpus[: process.launcher_count]), handed, loss)
    lists = _effective(process.lists)
    for name, value in lists:
        if is_handed(value) and gpus is not None and gpus != HOST:
            if not any(_is_same_list(value, earlier) for earlier in applied):
                return Visibility(None, handed)
            loss = GrantLoss(Loss.APPLIED_TWICE, name)
        elif gpus == HOST:
            loss = None  # this list makes up for whatever an outer layer let through
        gpus = _select(gpus, value)
        applied.append(value)
    if process.withdrawn and not lists and gpus == HOST:
        return Visibility(frozenset(HOST), handed, GrantLoss(Loss.UNSET, process.withdrawn[0]))
    if container and (container.is_opaque or (container.passes_grant and not lists)):
        return Visibility(None, handed or container.passes_grant)
    return Visibility(_as_set(gpus), handed, loss, any(map(falls_back, given)))


def _devices(container: Container) -> tuple[tuple[int, ...] | None, GrantLoss | None]:
    """The GPUs in a container, in the order that it numbers them."""
    requests = dict(container.requests)
    if container.is_privileged and container.has_gpus:
        is_narrowed = any(map(is_handed, requests.values()))
        return HOST, GrantLoss(Loss.PRIVILEGED) if is_narrowed else None
    gpus: tuple[int, ...] | None = HOST if container.has_gpus or container.devices else ()
    if container.gpu_count is not None:
        gpus = HOST[: container.gpu_count]
    for name, value in container.devices:
        if name == "--gpus" and _is_same_list(value, value) and is_handed(value):
            return HOST[: GRANT[0]], GrantLoss(Loss.READ_AS_COUNT)
        gpus = _select(gpus, value)
    overridden = [
        name for name, value in requests.items() if (name, value) not in container.devices
    ]
    is_lost = any(is_handed(requests[name]) for name in overridden)
    return gpus, GrantLoss(Loss.OUTRANKED, overridden[0]) if is_lost else None


def _effective(lists: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each runtime heeds the first of its variables that is set."""
    layers = (layer.split() for layer in load_data("gpu_tools")["variables"]["layers"])
    heeded = (next((name for name in layer if name in lists), None) for layer in layers)
    return [(name, lists[name]) for name in heeded if name]


def _select(gpus: tuple[int, ...] | None, value: str) -> tuple[int, ...] | None:
    if value.strip() in NO_GPUS or gpus == ():
        return ()
    if value == "all" or gpus is None:
        return gpus
    items = fixed_indices(value)
    if is_handed(value) or (items and all(map(str.isdecimal, items))):
        indices = GRANT if is_handed(value) else tuple(map(int, items))
        return tuple(gpus[index] for index in indices if index < len(gpus))
    return gpus[: len(items)] if items else None


def _is_same_list(one: str, other: str) -> bool:
    """Whether both are one variable's value, unchanged."""
    is_plain = not as_pattern(one + other).strip("*")
    return is_plain and len(sources(one)) == 1 and sources(one) == sources(other)


def _as_set(gpus: tuple[int, ...] | None) -> frozenset[int] | None:
    return None if gpus is None else frozenset(gpus)
