"""`labelcheck workers`."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import typer

from labelcheck.cli import console, options
from labelcheck.cli.results import show_listing
from labelcheck.errors import clipped
from labelcheck.fix.questions import HOW_TO_ADD_WORKERS
from labelcheck.knowledge.reasons import words_for
from labelcheck.reasons import Reason, Why
from labelcheck.report.images import (
    build_fields,
    resource_fields,
    resource_phrases,
    unjudged_images,
)
from labelcheck.workers.model import Worker, WorkerImage

_HEADER = ("WORKER", "LABEL", "MANIFEST", "EVIDENCE", "QUEUE", "DOCKERFILE", "RESOURCES")


def workers(
    where: options.ProjectOptions,
    show_all: Annotated[
        bool, typer.Option("--all", help="Also list the Dockerfiles that were left out, and why.")
    ] = False,
    format: options.Format = "text",
) -> int:
    """List the images that are routed by label, and their queues."""
    fleet = where.open().fleet
    left_out = {path: words_for(why) for path, why in fleet.left_out.items()} if show_all else {}
    document = {"workers": list(map(_fields, fleet.workers))}
    if show_all:
        document["left_out"] = [{"path": path, "reason": why} for path, why in left_out.items()]
    rows = list(map(_cells, fleet.workers))
    header = _HEADER if any(row[-1] for row in rows) else _HEADER[:-1]
    table = header, [row[: len(header)] for row in rows]
    others = ("LEFT OUT", "WHY"), left_out.items()
    show_listing(format, document, [table, others], _unjudged(fleet.workers), fleet.faults)
    if not fleet.workers:
        console.tell(f"No workers: {HOW_TO_ADD_WORKERS}. `labelcheck images` lists all images.")
    return 0


def _unjudged(fleet: list[Worker]) -> Iterator[tuple[str, str]]:
    for worker in fleet:
        if not worker.images:
            yield worker.path, words_for(Reason(Why.UNREADABLE, "it"))
        yield from unjudged_images(worker.images)


def _fields(worker: Worker) -> dict[str, Any]:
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
