"""One Dockerfile's labels, verdict and route, for `explain`."""

from typing import Any

from labelcheck.errors import clipped
from labelcheck.report.images import purpose_fields, why
from labelcheck.report.reasoning import (
    reason_lines,
    reasoning_fields,
    stage_lines,
    version_fields,
    version_lines,
)
from labelcheck.report.resources import resource_fields, resource_phrases
from labelcheck.report.terminal import Style, printable
from labelcheck.report.workers import build_fields
from labelcheck.workers.model import Purpose, WorkerImage


def fields(subject: WorkerImage, purpose: Purpose) -> dict[str, Any]:
    image = subject.image
    return {
        "path": subject.path,
        "build": build_fields(image),
        "labels": {key: label.value for key, label in image.labels.items()},
        "base": image.base,
        **purpose_fields(purpose),
        **reasoning_fields(image),
        **version_fields(image),
        "manifest": subject.listed,
        "resources": resource_fields(subject.row),
        "queue": subject.settled_queue,
    }


def render(subject: WorkerImage, purpose: Purpose, is_worker: bool, style: Style) -> str:
    image = subject.image
    labels = [
        printable(f'{key}="{clipped(label.value, 200)}"  ')
        + style(printable(str(label.span)), "dim")
        for key, label in image.labels.items()
    ]
    row = subject.row
    reason = f": {why(purpose)}  {purpose.why.span}" if purpose.why else ""
    sections = {
        "build": [printable(_command(subject))],
        "base": [printable(image.base)],
        "labels": labels or ["none"],
        "meant for": [style(purpose.hardware, "bold") + printable(reason)],
        "verdict": [style(subject.verdict, "bold"), *reason_lines(image, style)],
        **version_lines(image),
        "stages": stage_lines(image, style),
        "manifest": [printable(f"{row.queue or '?'}  {row.span}")] if row else [],
        "resources": [printable(phrase) for phrase in resource_phrases(row)],
        "route": [printable(_route(subject))] if is_worker or subject.label else [],
    }
    lines = [style(printable(subject.path), "bold")]
    for title, entries in sections.items():
        # The bar keeps users' text from starting a line, where a CI runner might obey it.
        for at, entry in enumerate(entries):
            margin = f"{'' if at else title:<9} |"
            lines.append(f"  {style(margin, 'note')} {entry}")
    return "\n".join(lines) + "\n"


def _command(subject: WorkerImage) -> str:
    build = subject.image.build
    words = [f"context {subject.image.context or '.'}"]
    words += [f"target {build.target}"] if build.target else []
    words += [f"{key}={value}" for key, value in build.args]
    words += [f"as {name}" for name in build.images]
    return ", ".join(words) + (f"  ({build.origin})" if build.origin else "")


def _route(subject: WorkerImage) -> str:
    if not subject.is_settled:
        return f"unknown: {subject.key} depends on a build argument that is not given"
    how = "as labelled" if subject.labelled else "the fallback for want of a recognised label"
    return f"compute and preview go to {subject.queue}, {how}; interface goes to cpu"
