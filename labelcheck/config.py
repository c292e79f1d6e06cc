"""The configuration: `labelcheck.toml`, or `[tool.labelcheck]` in `pyproject.toml`."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from labelcheck.errors import InputError, clipped
from labelcheck.files import globs
from labelcheck.files.disk import DiskTree
from labelcheck.files.schema import SchemaFault, violations
from labelcheck.files.tomlfile import locate_key, parse_toml
from labelcheck.files.tree import Tree
from labelcheck.findings import Severity
from labelcheck.knowledge.routing import QUEUES, STANDARD, STANDARD_KEY, Queue, Vocabulary
from labelcheck.source import Source, Span

CONFIG_NAME = "labelcheck.toml"
MANIFEST_NAME = "workers.tsv"
PYPROJECT = "pyproject.toml"
_PYPROJECT_SECTION = re.compile(r"^\[tool\.labelcheck\b", re.MULTILINE)
_EMPTY: Mapping[str, Any] = MappingProxyType({})


class GpuQueue(NamedTuple):
    command: str = "gpu_task_queue.py"
    allocators: Sequence[str] = ("acquire_gpus.sh",)
    release: str = "release_gpus.sh"
    devices: str = "GPU_DEVICES"

    @property
    def has_task_syntax(self) -> bool:
        """Whether the queue takes `--task RANKS NAME COMMAND`."""
        return self.command.rpartition("/")[2] == GpuQueue().command


class RunnerEntry(NamedTuple):
    gpus: int | None = None
    slots: int | None = None
    shared: bool | None = None
    gpus_by_default: bool | None = None


class HostsEntry(NamedTuple):
    driver: str = ""
    gpu: Sequence[str] = ()
    gpus_by_default: bool | None = None


class BuildEntry(NamedTuple):
    dockerfile: str
    context: str | None = None
    target: str | None = None
    args: Mapping[str, str | int | bool] = _EMPTY
    image: str | None = None
    hardware: Literal["gpu", "cpu"] | None = None
    gpu: str | Sequence[str] = ()


class ChartEntry(NamedTuple):
    path: str
    values: Sequence[str] = ()


class Config(NamedTuple):
    label: str = STANDARD_KEY
    label_values: Vocabulary | None = None  # None: not declared, so true and false
    queues: Mapping[str, Queue] = _EMPTY  # further values of the manifest's queue column
    fail_on: Literal["error", "warning"] = "error"
    manifest: str | None = None
    manifest_optional: bool = False
    runners_complete: bool = False
    required_checks: str | Sequence[str] | None = None  # a file, or the names themselves
    workers: Sequence[str] | None = None  # None: whatever lies under a `workers/` folder
    exclude: Sequence[str] = ()
    templates: Sequence[str] = ()
    builds: Sequence[BuildEntry] = ()
    charts: Sequence[ChartEntry] = ()
    bases: Mapping[str, str] = _EMPTY
    rules: Mapping[str, Severity] = _EMPTY
    ignore: Mapping[str, Sequence[str]] = _EMPTY
    gpu_queue: GpuQueue = GpuQueue()
    runners: Mapping[str, RunnerEntry] = _EMPTY
    hosts: HostsEntry = HostsEntry()
    accelerators: Mapping[str, Mapping[str, Any]] = _EMPTY
    queue_configured: bool = False  # whether there is a [gpu_queue] table at all
    source: Source | None = None

    @property
    def vocabulary(self) -> Vocabulary:
        return self.label_values or STANDARD

    @property
    def named_files(self) -> list[str]:
        """The files that the configuration asks to have read, even if git ignores them."""
        manifest = self.manifest or (MANIFEST_NAME if self.manifest_optional else None)
        names = [manifest, self.required_checks, *(build.dockerfile for build in self.builds)]
        names += (name for chart in self.charts for name in chart.values)
        return [name for name in names if isinstance(name, str) and "\0" not in name]

    def excludes(self, path: str) -> bool:
        return globs.matches_any(path, self.exclude)

    def ignores(self, rule: str, path: str) -> bool:
        patterns = (pattern for pattern, rules in self.ignore.items() if rule in rules)
        return globs.matches_any(path, patterns)

    def locate(self, *route: str | int) -> Span:
        """Return where a key is set."""
        return locate_key(self.source, route) if self.source else Span(CONFIG_NAME)


def marked_root(paths: Sequence[Path]) -> Path | None:
    """Return the nearest folder with a configuration or `.git`, at or above the first path."""
    start = Path(os.path.abspath(paths[0] if paths else "."))
    for folder in (start, *start.parents):
        if folder.is_dir() and ((folder / ".git").exists() or find_config(DiskTree(folder))):
            return folder
    return None


def find_config(tree: Tree) -> str | None:
    """Return the name of the configuration file in the root, if there is one."""
    if tree.exists(CONFIG_NAME):
        return CONFIG_NAME
    return PYPROJECT if has_pyproject_section(tree) else None


def schema_fault(table: object) -> SchemaFault | None:
    """Return the first way in which a configuration breaks its schema."""
    return next(violations("config", table), None)


Validate = Callable[[object], SchemaFault | None]  # `schema_fault`, or a cache of its results


def load_config(tree: Tree, file: Path | None = None, validate: Validate = schema_fault) -> Config:
    """Return the configuration in a file, or else the root's. Raises LabelcheckError."""
    if file:
        tree.admit(tree.name_of(file))
    path = tree.name_of(file) if file else find_config(tree)
    return parse_config(tree.read(path, named=bool(file)), validate) if path else Config()


def has_pyproject_section(tree: Tree) -> bool:
    source = tree.try_read(PYPROJECT) if tree.exists(PYPROJECT) else None
    if source is None or "labelcheck" not in source.text:
        return False
    if _PYPROJECT_SECTION.search(source.text):
        return True  # even if it does not parse, so that the fault is reported
    try:
        tool = parse_toml(source).get("tool")
    except InputError:
        return False
    return isinstance(tool, dict) and "labelcheck" in tool


def parse_config(source: Source, validate: Validate = schema_fault) -> Config:
    """Parse and validate a configuration. Raises InputError with the line of the first fault."""
    table = parse_toml(source)
    tool = table.get("tool")
    if isinstance(tool, dict) and "labelcheck" in tool:
        table = tool["labelcheck"]
    elif source.path.rpartition("/")[2] == PYPROJECT:
        table = {}
    if isinstance(hosts := table.get("hosts"), dict) and "driver" in hosts:
        _check_driver(source, hosts["driver"])  # first, since it can say more than the schema
    if violation := validate(table):
        raise InputError(locate_key(source, violation.route), violation.message)
    return Config(
        **{
            **table,
            "label_values": _vocabulary(source, table.get("label_values")),
            "queues": _queues(source, table.get("queues", {})),
            "builds": [BuildEntry(**entry) for entry in table.get("builds", ())],
            "charts": [ChartEntry(**entry) for entry in table.get("charts", ())],
            "gpu_queue": GpuQueue(**table.get("gpu_queue", {})),
            "hosts": _hosts(source, table["hosts"]) if "hosts" in table else HostsEntry(),
            "runners": {
                name: RunnerEntry(**entry) for name, entry in table.get("runners", {}).items()
            },
        },
        queue_configured="gpu_queue" in table,
        source=source,
    )


def _check_driver(source: Source, value: object) -> None:
    from labelcheck.knowledge.drivers import driver_advice, parse_driver  # few runs need the tables

    if not (isinstance(value, str) and parse_driver(value)):
        place, text = locate_key(source, ["hosts", "driver"]), str(value)
        # A number has lost its trailing zeros, as in 535.10.
        if isinstance(value, float) and (found := re.search(f"{text}0*", source.line(place.line))):
            text = found[0]
        wanted = "a driver's version" if isinstance(value, str) else "text in quotes"
        cause = f"`driver` must be {wanted}, not `{clipped(text)}`; {driver_advice(text)}"
        raise InputError(place, cause)


def _hosts(source: Source, table: Mapping[str, Any]) -> HostsEntry:
    from labelcheck.knowledge.cards import CARD_ADVICE, find_any_gpu, nearest_card

    written = table.get("gpu", [])
    cards = [written] if isinstance(written, str) else written
    for card in cards:
        if not find_any_gpu(card):
            near = list(map(nearest_card, card.split(",")[:8]))
            names = [f'"{each}"' for each in near]
            meant = f"[{', '.join(names)}]" if names[1:] and card is written else ", ".join(names)
            advice = f"did you mean {meant}?" if all(near) else CARD_ADVICE
            cause = f"unknown GPU `{clipped(card)}`; {advice}"
            raise InputError(locate_key(source, ["hosts", "gpu", card]), cause)
    return HostsEntry(table.get("driver", ""), cards, table.get("gpus_by_default"))


def _vocabulary(source: Source, words: Mapping[str, str] | None) -> Vocabulary | None:
    if words and words["gpu"].lower() == words["cpu"].lower():
        raise InputError(locate_key(source, ["label_values"]), "gpu and cpu need different values")
    return Vocabulary(**words) if words else None


def _queues(source: Source, kinds: Mapping[str, Queue]) -> dict[str, Queue]:
    for name, kind in kinds.items():
        if name.lower() in QUEUES and name.lower() != kind:
            raise InputError(locate_key(source, ["queues", name]), f"`{name}` cannot mean {kind}")
    return {name.lower(): kind for name, kind in kinds.items()}
