"""What several commands show of an image: its build, its purpose and its row's resources."""

from collections.abc import Iterable, Iterator
from typing import Any

from labelcheck.errors import count
from labelcheck.images.model import Image
from labelcheck.knowledge.reasons import words_for
from labelcheck.report.documents import note
from labelcheck.workers.manifest import memory
from labelcheck.workers.manifest.layout import NUMBERS
from labelcheck.workers.manifest.rows import Row
from labelcheck.workers.model import Purpose, WorkerImage

_POLICY_NAMES = {"panda": "PanDA", "htcondor": "HTCondor"}


def purpose_fields(purpose: Purpose) -> dict[str, Any]:
    return {
        "meant_for": purpose.hardware,
        "meant_by": purpose.source,
        "why": note(purpose.why) if purpose.why else None,
    }


def purpose_words(purpose: Purpose) -> str:
    """Return the reason for a purpose. A sibling's note is reworded, to stand without its line."""
    if purpose.why and purpose.source == "sibling":
        return f"{purpose.why.span.path}, beside it, is the one for GPUs"
    return purpose.why.message if purpose.why else ""


def build_fields(image: Image) -> dict[str, Any]:
    build = image.build
    return {
        "images": list(build.images),
        "context": image.context or ".",
        "target": build.target,
        "args": dict(build.args),
        "origin": {"path": build.origin.path, "line": build.origin.line} if build.origin else None,
    }


def unjudged_images(images: Iterable[WorkerImage]) -> Iterator[tuple[str, str]]:
    """Return the Dockerfile of each image that was not judged, with the reason."""
    return ((each.path, words_for(each.doubt)) for each in images if each.doubt)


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
