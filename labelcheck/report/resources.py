"""Renders what a manifest row asks for, for `explain` and `workers`."""

from typing import Any

from labelcheck.report.terminal import count
from labelcheck.workers.manifest import memory
from labelcheck.workers.manifest.layout import NUMBERS
from labelcheck.workers.manifest.rows import Row

_POLICY_NAMES = {"panda": "PanDA", "htcondor": "HTCondor"}


def resource_fields(row: Row | None) -> dict[str, Any] | None:
    """Return the JSON fields of a row's resources, or None if it asks for none."""
    columns = ("accelerator", "env_version", *NUMBERS)
    fields = {column: getattr(row, column) for column in columns} if row else {}
    if row is None or all(value is None for value in fields.values()):
        return None
    return fields | {"attempts_mb": _ladders(row) or None}


def resource_phrases(row: Row | None) -> list[str]:
    if row is None:
        return []
    hardware = [
        count(row.gpus, "GPU") if row.gpus else "",
        row.accelerator or "",
        "" if row.env_version is None else f"environment {row.env_version}",
    ]
    steps = {policy: _steps(ladder) for policy, ladder in _ladders(row).items()}
    plans = [f"{text} under {_POLICY_NAMES[policy]}" for policy, text in steps.items()]
    if len(set(steps.values())) == 1:
        plans = [steps["panda"]]
    return [phrase for phrase in (", ".join(filter(None, hardware)), *plans) if phrase]


def _ladders(row: Row) -> dict[memory.Policy, list[float]]:
    if row.memory == memory.MemoryPlan():
        return {}
    return {policy: memory.attempts(row.memory, policy) for policy in memory.POLICIES}


def _steps(ladder: list[float]) -> str:
    sizes = list(dict.fromkeys(f"{size:.0f}" for size in ladder))
    return " → ".join(sizes if len(sizes) <= 8 else [*sizes[:6], "...", sizes[-1]]) + " MB"
