"""`labelcheck workloads`."""

from typing import Any

from labelcheck.cli import console, options
from labelcheck.cli.results import show_listing
from labelcheck.knowledge.reasons import words_for
from labelcheck.reasons import Why
from labelcheck.routing.model import Routing
from labelcheck.workloads.model import Workload

_HEADER = (
    "PLACE",
    "KIND",
    "NAME",
    "IMAGE",
    "EVIDENCE",
    "GPUS",
    "ACCELERATOR",
    "ATTEMPTS (MB)",
    "QUEUES",
)


def workloads(
    where: options.ProjectOptions,
    rendered: options.Rendered = None,
    format: options.Format = "text",
) -> int:
    """List the GPUs and memory that each workload requests.

    A workload is a service or job in a Compose, Kubernetes, Helm, Databricks or LSST BPS file.
    """
    project = where.open()
    options.add_rendered(project, rendered)
    found, routing = project.workloads, project.routing or Routing()
    rows = [(*_cells(each), _queues_cell(each, routing)) for each in found.items]
    filled = [at for at in range(len(_HEADER)) if any(row[at] for row in rows)]
    doubts = (*((w, w.why_unjudged) for w in found.items if not w.is_judged), *routing.unjudged)
    unjudged = ((str(each.span), words_for(why)) for each, why in doubts)
    table = [_HEADER[at] for at in filled], [[row[at] or "-" for at in filled] for row in rows]
    faults = [*(project.images.faults if project.images.paths else ()), *found.blind_spots]
    faults += routing.blind_spots
    exempt = [(str(each.span), why) for each in found.items if (why := _exemption(each))]
    tables = (table, (["EXEMPT", "WHY"], exempt))
    fields = [{**_fields(each), **_celery_fields(each, routing)} for each in found.items]
    show_listing(format, {"workloads": fields}, tables, unjudged, faults)
    if not found.items:
        console.tell("No workloads. Pipe generated manifests to `--workloads -`.")
    elif any(not w.is_judged and w.why_unjudged.why is Why.OUTSIDE_IMAGE for w in found.items):
        console.tell("To say what a third-party image holds, list it under [bases].")
    return 0


def _fields(workload: Workload) -> dict[str, Any]:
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
        "exempt": _exemption(workload),
    }


def _celery_fields(workload: Workload, routing: Routing) -> dict[str, Any]:
    is_worker = any(each.workload is workload for each in routing.workers)
    return {"is_celery_worker": is_worker, "queues": routing.queues_of(workload)}


def _queues_cell(workload: Workload, routing: Routing) -> str:
    if routing.why_unjudged(workload):
        return "unknown"
    return ",".join(routing.queues_of(workload) or ())


def _exemption(workload: Workload) -> str | None:
    """Return why a request that may not fit the workload's image is no fault, if there is one."""
    unfit = ("cpu",) if workload.request else ("gpu", "unknown")
    may_be_unfit = workload.software.hardware in unfit and workload.is_judged
    return words_for(workload.exemption) if may_be_unfit and workload.exemption else None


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
