"""Works out which of the host's GPUs a process can use, given its container and variables.

The files seldom say how many GPUs a host has, or which of them a grant holds. So each layer is
applied to a sample: a large host, and a grant that no count from GPU 0 reaches by chance.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from labelcheck.ci.gpus.containers.flags import Container
from labelcheck.ci.gpus.device_lists import (
    NO_GPUS,
    falls_back,
    fixed_indices,
    mentions_grant,
    sources,
)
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
    mentions_grant: bool = False  # in its container's flags or in its variables
    loss: GrantLoss | None = None
    falls_back: bool = False  # it assumes that a list which defaults to `all` is set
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
    mentioned = bool(process.withdrawn) or any(
        map(mentions_grant, [*given, *process.lists.values()])
    )
    gpus, loss = _devices(container) if container else (HOST, None)
    applied = [value for _, value in container.devices] if container and not loss else []
    if process.launcher_count and any(map(mentions_grant, process.lists.values())):
        loss = GrantLoss(Loss.LAUNCHER_COUNT)
        return Visibility(_as_set(gpus and gpus[: process.launcher_count]), mentioned, loss)
    lists = _effective(process.lists)
    for name, value in lists:
        if mentions_grant(value) and gpus is not None and gpus != HOST:
            if not any(_is_same_list(value, earlier) for earlier in applied):
                return Visibility(None, mentioned)
            loss = GrantLoss(Loss.APPLIED_TWICE, name)
        elif gpus == HOST:
            loss = None  # this list narrows the GPUs that an outer layer let through
        gpus = _select(gpus, value)
        applied.append(value)
    if process.withdrawn and not lists and gpus == HOST:
        return Visibility(frozenset(HOST), mentioned, GrantLoss(Loss.UNSET, process.withdrawn[0]))
    if container and (container.is_opaque or (container.passes_grant and not lists)):
        return Visibility(None, mentioned or container.passes_grant)
    return Visibility(_as_set(gpus), mentioned, loss, any(map(falls_back, given)))


def _devices(container: Container) -> tuple[tuple[int, ...] | None, GrantLoss | None]:
    """Return a container's GPUs in the order that it numbers them, and how it lost its grant."""
    requests = dict(container.requests)
    if container.is_privileged and container.has_gpus:
        is_narrowed = any(map(mentions_grant, requests.values()))
        return HOST, GrantLoss(Loss.PRIVILEGED) if is_narrowed else None
    gpus: tuple[int, ...] | None = HOST if container.has_gpus or container.devices else ()
    if container.gpu_count is not None:
        gpus = HOST[: container.gpu_count]
    for name, value in container.devices:
        if name == "--gpus" and _is_same_list(value, value) and mentions_grant(value):
            return HOST[: GRANT[0]], GrantLoss(Loss.READ_AS_COUNT)
        gpus = _select(gpus, value)
    overridden = [
        name for name, value in requests.items() if (name, value) not in container.devices
    ]
    is_lost = any(mentions_grant(requests[name]) for name in overridden)
    return gpus, GrantLoss(Loss.OUTRANKED, overridden[0]) if is_lost else None


def _effective(lists: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the first variable that is set for each runtime, which ignores its others."""
    layers = (layer.split() for layer in load_data("gpu_tools")["variables"]["layers"])
    first_set = (next((name for name in layer if name in lists), None) for layer in layers)
    return [(name, lists[name]) for name in first_set if name]


def _select(gpus: tuple[int, ...] | None, value: str) -> tuple[int, ...] | None:
    if value.strip() in NO_GPUS or gpus == ():
        return ()
    if value == "all" or gpus is None:
        return gpus
    items = fixed_indices(value)
    if mentions_grant(value) or (items and all(map(str.isdecimal, items))):
        indices = GRANT if mentions_grant(value) else tuple(map(int, items))
        return tuple(gpus[index] for index in indices if index < len(gpus))
    return gpus[: len(items)] if items else None


def _is_same_list(one: str, other: str) -> bool:
    """Return whether both values are the unchanged value of one variable."""
    is_plain = not as_pattern(one + other).strip("*")
    return is_plain and len(sources(one)) == 1 and sources(one) == sources(other)


def _as_set(gpus: tuple[int, ...] | None) -> frozenset[int] | None:
    return None if gpus is None else frozenset(gpus)
