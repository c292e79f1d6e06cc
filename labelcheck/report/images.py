"""Lists every image with its verdict and purpose, for `images`."""

from typing import Any

from labelcheck.report.documents import note
from labelcheck.report.terminal import Style
from labelcheck.report.workers import build_fields
from labelcheck.unknowns import is_known
from labelcheck.workers.model import Purpose, WorkerImage


def purpose_fields(purpose: Purpose) -> dict[str, Any]:
    return {
        "meant_for": purpose.hardware,
        "meant_by": purpose.source,
        "why": note(purpose.why) if purpose.why else None,
    }


def fields(shipped: WorkerImage) -> dict[str, Any]:
    return {
        "path": shipped.path,
        "kind": "worker" if shipped.is_worker else "base" if shipped.is_base else "image",
        "build": build_fields(shipped.image),
        **purpose_fields(shipped.purpose),
        "verdict": shipped.verdict,
    }


def render(images: list[WorkerImage], style: Style) -> str:
    header = ("DOCKERFILE", "BUILD", "EVIDENCE", "MEANT FOR", "WHY")
    return style.table(header, dict.fromkeys(map(_cells, images))) if images else ""


def _cells(shipped: WorkerImage) -> tuple[str, ...]:
    build, purpose = shipped.image.build, shipped.purpose
    return (
        f"{shipped.path} (base)" if shipped.is_base else shipped.path,
        next(filter(is_known, build.images), None) or (*build.images, build.target or "-")[0],
        shipped.verdict,
        purpose.hardware,
        purpose_words(purpose),
    )


def purpose_words(purpose: Purpose) -> str:
    """Return the reason for a purpose. A sibling's note is reworded, to stand without its line."""
    if purpose.why and purpose.source == "sibling":
        return f"{purpose.why.span.path}, beside it, is the one for GPUs"
    return purpose.why.message if purpose.why else ""
