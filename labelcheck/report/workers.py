"""Renders the inventory of `labelcheck workers`."""

from collections.abc import Iterable
from typing import Any

from labelcheck.errors import clipped
from labelcheck.images.model import Image
from labelcheck.report.resources import resource_fields, resource_phrases
from labelcheck.report.terminal import Style
from labelcheck.workers.model import Worker, WorkerImage


def build_fields(image: Image) -> dict[str, Any]:
    build = image.build
    return {
        "images": list(build.images),
        "context": image.context or ".",
        "target": build.target,
        "args": dict(build.args),
        "origin": {"path": build.origin.path, "line": build.origin.line} if build.origin else None,
    }


def worker_fields(worker: Worker) -> dict[str, Any]:
    """Return a worker's JSON fields. If its builds differ, the first gives the label and queue."""
    first = worker.images[0] if worker.images else None
    verdicts = {image.verdict for image in worker.images}
    return {
        "name": worker.name,
        "path": worker.path,
        "kind": worker.kind,
        "label": first.value if first else None,
        "manifest": worker.rows[0].queue if worker.rows else None,
        "verdict": verdicts.pop() if len(verdicts) == 1 else "unknown",
        "queue": first.settled_queue if first else None,
        "resources": resource_fields(worker.rows[0] if worker.rows else None),
        "builds": [_image_fields(image) for image in worker.images],
    }


def _image_fields(image: WorkerImage) -> dict[str, Any]:
    return build_fields(image.image) | {
        "label": image.value,
        "manifest": image.listed,
        "verdict": image.verdict,
        "queue": image.settled_queue,
    }


def render(workers: list[Worker], left_out: dict[str, str], style: Style) -> str:
    header = ("WORKER", "LABEL", "MANIFEST", "EVIDENCE", "QUEUE", "DOCKERFILE", "RESOURCES")
    rows = [_cells(worker) for worker in workers]
    shown = len(header) if any(row[-1] for row in rows) else len(header) - 1
    text = style.table(header[:shown], (row[:shown] for row in rows)) if rows else ""
    if left_out:
        text += ("\n" if text else "") + style.table(("LEFT OUT", "WHY"), left_out.items())
    return text


def _cells(worker: Worker) -> list[str]:
    images = worker.images
    return [
        f"{worker.name} (template)" if worker.kind == "template" else worker.name,
        _each("-" if image.value is None else clipped(image.value, 20) or '""' for image in images),
        _each(row.queue or "?" for row in worker.rows) or "-",
        _each(image.verdict for image in images) or "unreadable",
        _each(image.settled_queue or "?" for image in images),
        worker.path,
        "; ".join(phrase for row in worker.rows for phrase in resource_phrases(row)),
    ]


def _each(values: Iterable[str]) -> str:
    return "/".join(dict.fromkeys(values))
