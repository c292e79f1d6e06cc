"""Works out which of the host's GPUs a process can use, given its container and variables.

The files seldom say how many GPUs a host has, or which of them a grant holds. So each layer is
applied to a sample: a large host, and a grant that no count from GPU 0 reaches by chance.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from labelcheck.data import load_data
from labelcheck.findings import Note
from labelcheck.formats.actions.expressions.values import FALLS_BACK
from labelcheck.knowledge.tools import names, visible_variables
from labelcheck.reasons import Assumption
from labelcheck.unknowns import as_pattern, is_known, origins, tag

GRANTED = tag("granted")  # by the queue or an allocator script
UNREAD = tag("unread")  # printed by a program that is not among the project's files
DEFAULTS_TO_ALL = tag("defaults_to_all")  # like FALLS_BACK, on a variable of any kind
NO_GPUS = ("", "none", "void", "-1", "NoDevFiles")

_FIXED = re.compile(r"[0-9]{1,3}|(GPU|MIG)-[0-9a-fA-F-]+")
HOST = tuple(range(64))
GRANT = (61, 62)


def fixed_indices(value: str) -> tuple[str, ...]:
    """Return the GPUs that a literal list names, by index or by UUID."""
    items = tuple(item.strip() for item in value.strip("\"', ").split(","))
    return items if is_known(value) and all(map(_FIXED.fullmatch, items)) else ()


def sources(value: str) -> list[str]:
    """Return the variables and programs that a value comes from."""
    return [name for name in origins(value) if not name.startswith("__")]


def mentions_grant(value: str) -> bool:
    """Return whether a value comes from the queue, an allocator or the runner's own list."""
    return GRANTED in value or not visible_variables().isdisjoint(sources(value))


def is_choice(value: str) -> bool:
    """Return whether the job itself may have chosen the GPUs in a list."""
    return bool(fixed_indices(value)) or not (is_known(value) or mentions_grant(value))


def falls_back(value: str) -> bool:
    """Return whether a list becomes `all` when its variable is unset.

    A value that is merely computed from `${SUITE:-all}` has other sources too, and does not count.
    """
    return FALLS_BACK in value or (DEFAULTS_TO_ALL in value and len(sources(value)) == 1)


class Container(NamedTuple):
    """What a container is given. It is hashable."""

    start: Note
    image: str = ""
    has_gpus: bool = False
    requests: tuple[tuple[str, str], ...] = ()  # each flag or variable that lists its devices
    devices: tuple[tuple[str, str], ...] = ()  # those of them that take effect
    gpu_count: int | None = None  # as with `--gpus 2`
    is_privileged: bool = False
    is_opaque: bool = False  # some of its flags are unknown
    if_amd: bool = False  # it has the host's /dev, which is all that AMD's GPUs need
    is_amd: bool = False  # it is given AMD's compute device
    is_display_only: bool = False  # it is given only /dev/dri, which hosts with no GPU have too
    is_sandbox: bool = False  # as with Apptainer, which needs no flags for single GPUs
    env: tuple[tuple[str, str], ...] = ()
    mounts: tuple[tuple[str, str], ...] = ()  # the path inside, and the one outside
    workdir: str = ""
    passes_grant: bool = False  # the queue's own variable is set inside it
    service: str = ""  # the Compose service whose settings its flags were made from

    @property
    def selections(self) -> list[tuple[str, str]]:
        listed = (each for each in self.env if each[0] in visible_variables())
        return list(dict.fromkeys([*self.requests, *listed]))

    @property
    def has_no_gpu(self) -> bool:
        """Whether its flags show for certain that it has no GPU."""
        return not (self.has_gpus or self.is_opaque or self.requests or self.is_privileged)

    @property
    def is_isolated(self) -> bool:
        """Whether it sees only some GPUs, so that indices inside it are its own."""
        lacks_cards = self.is_amd and not (self.devices or self.is_privileged)
        if self.is_opaque and (lacks_cards or not self.has_gpus):  # Unknown flags choose its GPUs.
            return True
        hiding = (value for name, value in self.env if name in names("variables", "isolating"))
        lists = [*(value for _, value in self.devices), *hiding]
        return bool(self.gpu_count) or any(value not in ("all", *NO_GPUS) for value in lists)


class Loss(Enum):
    """A way in which a process loses its grant."""

    LAUNCHER_COUNT = auto()
    APPLIED_TWICE = auto()
    UNSET = auto()
    NOT_PASSED_BY_TOX = auto()
    PRIVILEGED = auto()
    READ_AS_COUNT = auto()
    OUTRANKED = auto()


class Visibility(NamedTuple):
    gpus: tuple[int, ...] | None  # None where the files do not settle it
    mentions_grant: bool = False  # in its container's flags or in its variables
    loss: Loss | None = None
    lost_variable: str = ""  # the one that held the grant
    falls_back: bool = False  # it assumes that a list which defaults to `all` is set
    assumption: Assumption | None = None  # that no code which was skipped got GPUs for it
    grant_variable: str = ""  # the runner's own variable that its lists come from

    @property
    def is_everything(self) -> bool:
        return self.gpus == HOST

    @property
    def keeps_to_grant(self) -> bool | None:
        return None if self.gpus is None else bool(self.gpus) and set(self.gpus) <= set(GRANT)


def visibility(
    container: Container | None,
    variables: Mapping[str, str],
    withdrawn: str = "",
    launcher_count: int | None = None,
) -> Visibility:
    """Return what a process sees through its container and its visible `variables`.

    `withdrawn` names a variable that held a grant and was unset. A launcher with a count drops the
    lists, and takes that many GPUs.
    """
    given = [value for _, value in container.requests] if container else []
    read = (name for value in (*given, *variables.values()) for name in sources(value))
    source = next((name for name in read if name in visible_variables()), "")
    sees = _through_layers(container, given, variables, withdrawn, launcher_count)
    return sees._replace(grant_variable=source)


def _through_layers(
    container: Container | None,
    given: list[str],
    variables: Mapping[str, str],
    withdrawn: str,
    launcher_count: int | None,
) -> Visibility:
    mentioned = bool(withdrawn) or any(map(mentions_grant, [*given, *variables.values()]))
    gpus, loss, lost = _devices(container) if container else (HOST, None, "")
    applied = [value for _, value in container.devices] if container and not loss else []
    if launcher_count and any(map(mentions_grant, variables.values())):
        return Visibility(gpus and gpus[:launcher_count], mentioned, Loss.LAUNCHER_COUNT)
    lists = _effective(variables)
    for name, value in lists:
        if mentions_grant(value) and gpus is not None and gpus != HOST:
            if not any(_is_same_list(value, earlier) for earlier in applied):
                return Visibility(None, mentioned)
            loss, lost = Loss.APPLIED_TWICE, name
        elif gpus == HOST:
            loss = None  # this list narrows the GPUs that an outer layer let through
        gpus = _select(gpus, value)
        applied.append(value)
    if withdrawn and not lists and gpus == HOST:
        return Visibility(HOST, mentioned, Loss.UNSET, withdrawn)
    if container and (container.is_opaque or (container.passes_grant and not lists)):
        return Visibility(None, mentioned or container.passes_grant)
    return Visibility(gpus, mentioned, loss, lost, any(map(falls_back, given)))


def _devices(container: Container) -> tuple[tuple[int, ...] | None, Loss | None, str]:
    """Return a container's GPUs in order, how it lost its grant, and the grant's variable."""
    requests = dict(container.requests)
    if container.is_privileged and container.has_gpus:
        is_narrowed = any(map(mentions_grant, requests.values()))
        return HOST, Loss.PRIVILEGED if is_narrowed else None, ""
    gpus: tuple[int, ...] | None = HOST if container.has_gpus or container.devices else ()
    if container.gpu_count is not None:
        gpus = HOST[: container.gpu_count]
    for name, value in container.devices:
        if name == "--gpus" and _is_one_variable(value) and mentions_grant(value):
            return HOST[: GRANT[0]], Loss.READ_AS_COUNT, ""
        gpus = _select(gpus, value)
    for name, value in requests.items():
        if (name, value) not in container.devices and mentions_grant(value):
            return gpus, Loss.OUTRANKED, name
    return gpus, None, ""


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
    return _is_one_variable(one) and _is_one_variable(other) and sources(one) == sources(other)


def _is_one_variable(value: str) -> bool:
    return not as_pattern(value).strip("*") and len(sources(value)) == 1
