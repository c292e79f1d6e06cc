"""The `workloads` inventory."""

from typing import Any

from labelcheck.report.terminal import Style
from labelcheck.workloads.model import Workload


def fields(workload: Workload) -> dict[str, Any]:
    return {
        "kind": workload.kind.name,
        "path": workload.span.path,
        "line": workload.span.line,
        "name": workload.name,
        "image": _image(workload),
        "verdict": workload.verdict,
        "gpus": workload.gpus,
        "requests_gpu": workload.request is not None and workload.gpus != 0,
        "accelerator": _accelerator(workload),
        "attempts_mb": workload.attempts_mb,
    }


def render(workloads: list[Workload], style: Style) -> str:
    header = ("PLACE", "KIND", "NAME", "IMAGE", "EVIDENCE", "GPUS", "ACCELERATOR", "ATTEMPTS (MB)")
    rows = list(map(_cells, workloads))
    filled = [at for at in range(len(header)) if any(row[at] for row in rows)]
    table = ([row[at] or "-" for at in filled] for row in rows)
    return style.table([header[at] for at in filled], table) if rows else ""


def _image(workload: Workload) -> str | None:
    image, build = workload.image, workload.build
    return image.text if image else build.dockerfile if build else None


def _accelerator(workload: Workload) -> str | None:
    return workload.card.text if workload.card else workload.accelerator


def _cells(workload: Workload) -> tuple[str, ...]:
    count = "yes" if workload.gpus is None else str(workload.gpus)
    return (
        str(workload.span),
        workload.kind.name,
        workload.name,
        _image(workload) or "",
        workload.software.hardware if workload.kind.asks_for_gpus else "",
        count if workload.request else "",
        _accelerator(workload) or "",
        ", ".join(f"{each:.0f}" for each in workload.attempts_mb or ()),
    )
