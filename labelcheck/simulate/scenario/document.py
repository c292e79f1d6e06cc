"""Reads a scenario and its pools as its schema says, and writes one made from the project."""

import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.schema import violations
from labelcheck.files.yamlfile import Node, parse_yaml
from labelcheck.masking import mask, mask_data
from labelcheck.simulate.core.clock import to_ticks
from labelcheck.simulate.core.cluster import Pool
from labelcheck.source import Source
from labelcheck.unknowns import show

RouteStep = str | int

_OWN_KEY = {"queue": "hosts", "dispatch": "pools"}
_NAME_KEYS = {"name", "workflow", "needs", "labels", "runs_on", "work", "matrix", "group"}
_NAME_KEYS |= {"worker", "missing_images"}  # of a dispatch scenario

_YAML_WIDTH = 120

_IDLE_SECONDS = 300


class _NumericName(str):
    """A name that YAML would take for a number, as it was written: 3.10 is not 3.1."""

    number: float


def normal_form(name: str) -> str:
    """Return `3.1` for an unquoted `3.10`. Draws are keyed by this form in stored scenarios."""
    return str(name.number) if isinstance(name, _NumericName) else name


def as_list(written: Any) -> list[str]:
    return written if isinstance(written, list) else [written]


class ScenarioDocument:
    def __init__(self, source: Source, kind: str) -> None:
        """Read a queue or dispatch scenario. Raises InputError at the first fault."""
        self.source = source
        self.data: Any = _plain(parse_yaml(source, limits.SCENARIO_NODES))
        if self.data is None:
            raise self.fault("the scenario is empty")
        keys = self.data if isinstance(self.data, dict) else ()
        for other, key in _OWN_KEY.items():
            if key in keys and _OWN_KEY[kind] not in keys:
                raise self.fault(f"`{key}` belongs in a scenario for `simulate {other}`", key)
        for violation in violations(f"{kind}-scenario", self.data):
            raise self.fault(violation.message, *violation.route)

    def at(self, *route: RouteStep) -> Any:
        value = self.data
        for step in route:
            value = value[step]
        return value

    def fault(self, cause: str, *route: RouteStep) -> InputError:
        """Return an error at `route`. The nodes are too large to keep, so parse them again."""
        node = place = parse_yaml(self.source, limits.SCENARIO_NODES)
        for step in route:
            child = node.get(step)
            if child is None:
                break
            node, place = child, node.key(step) if isinstance(step, str) else child
        return InputError(place.span, cause)

    def check_limit(self, total: int, limit: int, noun: str, *route: RouteStep) -> None:
        if total > limit:
            raise self.fault(f"more than the limit of {limit:,} {noun} in one run", *route)

    def positions_by_name(self, *route: RouteStep) -> dict[str, int]:
        """Return the position of each item of a list, and refuse two items of the same name."""
        positions: dict[str, int] = {}
        for position, item in enumerate(self.at(*route)):
            name = item["name"]
            if positions.setdefault(name, position) != position:
                cause = f"two of the `{route[-1]}` are called `{name}`"
                raise self.fault(cause, *route, position, "name")
        return positions


def _plain(node: Node, key: str = "") -> Any:
    """Convert a node to plain data in which names stay text. `key` is the nearest key above it."""
    if node.kind == "mapping":
        return {name: _plain(child, name) for name, child in node.fields.items()}
    if node.kind == "sequence":
        return [_plain(item, key) for item in node.items]
    value = node.plain()
    if key in _NAME_KEYS and type(value) in (int, float):
        name = _NumericName(node.text)
        name.number = value
        return name
    return value


class ScenarioDraft(NamedTuple):
    """A scenario made from the project. It runs from the text that `--write-scenario` saves."""

    data: dict[str, Any]
    assumptions: Sequence[str]

    def source(self, name: str) -> Source:
        """Return the scenario as YAML, with the assumptions as comments at the top."""
        from ruamel.yaml import YAML  # slow to import, and a scenario file does not need it

        yaml = YAML(typ="safe")
        yaml.width = _YAML_WIDTH
        yaml.representer.sort_base_mapping_type_on_output = False
        text = io.StringIO()
        text.writelines(map(_comment, self.assumptions))
        yaml.dump(_writable(self.data), text)
        return Source(name, text.getvalue())


def clip(name: str) -> str:
    """Mask a name, and cut it to the length that a scenario allows."""
    return mask(name)[: limits.SCENARIO_NAME_CHARS]


def _comment(text: str) -> str:
    return "# " + "".join(char if char.isprintable() else "?" for char in mask(show(text))) + "\n"


def _writable(data: dict[str, Any]) -> Any:
    """Return a masked copy with no undecodable bytes, and no shared parts to become anchors."""
    return json.loads(json.dumps(mask_data(data), ensure_ascii=False).encode(errors="replace"))


def read_pool(entry: Mapping[str, Any]) -> Pool:
    """Return a host, which serves its labels in any case, or a pool, which serves its queues."""
    count = entry.get("count", 1)
    scale = entry.get("autoscale", {"min": count, "max": count})
    labels = {label.lower() for label in as_list(entry.get("labels") or entry["name"])}
    return Pool(
        name=entry["name"],
        gpus=int(entry.get("gpus", 0)),
        slots=int(entry.get("slots", entry.get("concurrency", 1))),
        serves=frozenset(entry.get("queues", [*labels, entry["name"].lower()])),
        labels=tuple(sorted(labels)),
        memory_mb=entry.get("memory_mb", math.inf),
        minimum=int(scale.get("min", 0)),
        maximum=int(scale["max"]),
        boot=to_ticks(scale.get("boot", 0)),
        idle=to_ticks(scale.get("idle", _IDLE_SECONDS)),
        cost_per_hour=entry.get("cost_per_hour", 0),
        pickup=to_ticks(entry.get("pickup", 0)),
    )


def read_pools(document: ScenarioDocument, key: str, work_key: str) -> list[Pool]:
    """Return the pools under `key`, and check that the scenario has work for them."""
    pools = list(map(read_pool, document.at(key)))
    document.positions_by_name(key)
    machines = 0
    for position, pool in enumerate(pools):
        machines += pool.maximum
        if {"count", "autoscale"} <= document.at(key, position).keys():
            raise document.fault("give either `count` or `autoscale`", key, position, "count")
        if pool.minimum > pool.maximum:
            raise document.fault("`min` is more than `max`", key, position, "autoscale")
        if machines > limits.MACHINES:
            cause = f"more than the limit of {limits.MACHINES:,} machines"
            raise document.fault(cause, key, position)
    if work_key not in document.data and "load" not in document.data:
        raise document.fault(f"nothing to run: give `{work_key}`, `load` or both")
    return pools
