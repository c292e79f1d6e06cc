"""Shows one build's labels, purpose, verdict and route, for `explain`."""

from collections.abc import Container, Iterator
from typing import Any

from labelcheck.errors import clipped
from labelcheck.findings import Note
from labelcheck.images.facts import ImageFacts
from labelcheck.images.model import Image
from labelcheck.knowledge.cuda import dotted
from labelcheck.knowledge.releases import as_of
from labelcheck.report import documents
from labelcheck.report.images import (
    build_fields,
    purpose_fields,
    purpose_words,
    resource_fields,
    resource_phrases,
)
from labelcheck.report.terminal import Style, printable
from labelcheck.unknowns import split_at_holes
from labelcheck.workers.model import WorkerImage

_LIBRARIES = {"cuda": "CUDA", "cudnn": "cuDNN"}
_STYLES = {"gpu": "good", "cpu": "bold", "either": "warning", "unread": "warning", "note": "dim"}


def fields(subject: WorkerImage) -> dict[str, Any]:
    image, facts = subject.image, subject.facts
    return {
        "path": subject.path,
        "build": build_fields(image),
        "labels": {key: label.value for key, label in image.labels.items()},
        "base": image.base,
        **purpose_fields(subject.purpose),
        "verdict": facts.verdict,
        "evidence": [documents.note(note) for note in facts.reasons],
        "cuda": dotted(facts.cuda[:2]) if facts.cuda else None,
        "stages": [
            {
                **documents.note(log.heading),
                "signs": [{"sign": sign, **documents.note(note)} for sign, note in log.remarks],
            }
            for log in image.logs
        ],
        "needs": _needs(facts),
        "supplies": _supplies(facts),
        "manifest": subject.listed,
        "resources": resource_fields(subject.row),
        "queue": subject.settled_queue,
    }


def render(subject: WorkerImage, style: Style, omitted: Container[str] = ()) -> str:
    """Return the explanation as text, without the sections whose titles are `omitted`."""
    image, facts, purpose, row = subject.image, subject.facts, subject.purpose, subject.row
    labels = [
        Note(span, f'{k}="{clipped(value, 200)}"') for k, (value, span) in image.labels.items()
    ]
    reason = f": {purpose_words(purpose)}  {purpose.why.span}" if purpose.why else ""
    sections = {
        "build": [printable(_command(image))],
        "base": [printable(image.base)],
        "labels": [_placed(label, style) for label in labels] or ["none"],
        "meant for": [style(purpose.hardware, "bold") + printable(reason)],
        "verdict": [style(facts.verdict, "bold"), *(_placed(e, style) for e in facts.reasons)],
    }
    if needs := _needs(facts):
        sections["needs"] = [*map(_versions, needs), f"(by the releases known on {as_of()})"]
        sections["supplies"] = [*map(_versions, _supplies(facts))] or [_unversioned_supply(facts)]
    if sum(len(log.remarks) for log in image.logs) > 1:  # A single remark only repeats the base.
        sections["stages"] = list(_stage_lines(image, style))
    if row:
        sections["manifest"] = [printable(f"{row.queue or '?'}  {row.span}")]
        sections["resources"] = [printable(phrase) for phrase in resource_phrases(row)]
    if subject.is_worker or subject.label:
        sections["route"] = [printable(_route(subject))]
    lines = [style(printable(subject.path), "bold")]
    for title, entries in sections.items():
        if title in omitted:
            continue
        # The bar keeps users' text from starting a line, where a CI runner might obey it.
        for at, entry in enumerate(entries):
            margin = f"{'' if at else title:<9} |"
            lines.append(f"  {style(margin, 'note')} {entry}")
    return "\n".join(lines) + "\n"


def _placed(note: Note, style: Style) -> str:
    return f"{printable(note.message)}  {style(printable(str(note.span)), 'dim')}"


def _command(image: Image) -> str:
    build = image.build
    words = [f"context {image.context or '.'}"]
    words += [f"target {build.target}"] if build.target else []
    words += [f"{key}={value}" for key, value in build.args]
    words += [f"as {name}" for name in build.images if any(split_at_holes(name))]
    return ", ".join(words) + (f"  ({build.origin})" if build.origin else "")


def _stage_lines(image: Image, style: Style) -> Iterator[str]:
    for log in image.logs:
        yield _placed(log.heading, style)
        for number, (sign, note) in enumerate(log.remarks, 1):
            branch = "`-" if number == len(log.remarks) else "|-"
            word = style(f"{'' if sign == 'note' else sign:<6}", _STYLES[sign])
            yield f"{branch} {word} {_placed(note, style)}"


def _route(subject: WorkerImage) -> str:
    if not subject.is_settled:
        return f"unknown: {subject.key} depends on a build argument that is not given"
    how = "as labelled" if subject.labelled else "by default, as it has no valid label"
    return f"compute and preview go to {subject.queue}, {how}; interface goes to cpu"


def _needs(facts: ImageFacts) -> list[dict[str, Any]]:
    return [
        {
            **_entry(each.title, release.cuda.version, release.cudnn),
            "brings_them": bool(release.ships),
            "source": release.source,
        }
        for each in facts.frameworks
        if (release := each.release) and release.cuda and each.kind != "cpu"
    ]


def _supplies(facts: ImageFacts) -> list[dict[str, Any]]:
    base, entries = facts.base_image, []
    if base and (base.cuda or base.cudnn):
        entries.append(_entry("the base", base.cuda, base.cudnn))
    for package in facts.packages:
        if (supply := package.supply) and (supply.cuda or supply.cudnn):
            name = "NVIDIA's wheels" if supply.folder else package.name
            entries.append(_entry(name, supply.cuda and supply.cuda[:1], supply.cudnn))
    return list({str(entry): entry for entry in entries}.values())


def _unversioned_supply(facts: ImageFacts) -> str:
    base = facts.base_image
    if base and not base.recognised:
        return "whatever the base holds, which is not known"
    if base and base.vendor == "nvidia" and "cuda" in base.supplies:
        return "the base: CUDA, of an unknown version"
    return "no CUDA"


def _entry(name: str, cuda: tuple[int, ...] | None, cudnn: int | None) -> dict[str, Any]:
    return {"name": name, "cuda": dotted(cuda) if cuda else None, "cudnn": cudnn}


def _versions(entry: dict[str, Any]) -> str:
    known = [f"{name} {entry[key]}" for key, name in _LIBRARIES.items() if entry[key]]
    remark = "; its wheels include these" if entry.get("brings_them") else ""
    return printable(f"{entry['name']}: {', '.join(known)}{remark}")
