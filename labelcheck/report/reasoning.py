"""How an image's verdict was reached, for `explain`."""

from typing import Any

from labelcheck.findings import Note
from labelcheck.images.from_dockerfile.model import Evidence, StageLog
from labelcheck.images.index import Image
from labelcheck.report import documents
from labelcheck.report.terminal import Style, printable
from labelcheck.rules.images.subjects import describe

_LIBRARIES = {"cuda": "CUDA", "cudnn": "cuDNN"}
_LOOKS = {"gpu": "good", "cpu": "bold", "either": "warning", "unread": "warning", "note": "dim"}


def reasoning_fields(image: Image) -> dict[str, Any]:
    evidence = image.evidence
    return {
        "verdict": evidence.verdict,
        "evidence": [documents.note(note) for note in evidence.reasons],
        "cuda": "{}.{}".format(*evidence.cuda) if evidence.cuda else None,
        "stages": [
            {
                **documents.note(log.heading),
                "signs": [{"sign": sign, **documents.note(note)} for sign, note in log.remarks],
            }
            for log in _logs(evidence)
        ],
    }


def reason_lines(image: Image, style: Style) -> list[str]:
    return [_placed(note, style) for note in image.evidence.reasons]


def _placed(note: Note, style: Style) -> str:
    return f"{printable(note.message)}  {style(printable(str(note.span)), 'dim')}"


def stage_lines(image: Image, style: Style) -> list[str]:
    """Each stage that counts, with what it adds."""
    logs = _logs(image.evidence)
    if sum(len(log.remarks) for log in logs) < 2:
        return []  # the base is the whole story
    lines = []
    for log in logs:
        lines.append(_placed(log.heading, style))
        for number, (sign, note) in enumerate(log.remarks, 1):
            branch = "`-" if number == len(log.remarks) else "|-"
            word = style(f"{'' if sign == 'note' else sign:<6}", _LOOKS[sign])
            lines.append(f"{branch} {word} {_placed(note, style)}")
    return lines


def _logs(evidence: Evidence) -> list[StageLog]:
    """Each stage once, after those that it builds on or copies from."""
    ordered: list[StageLog] = []
    seen: set[int] = set()
    pending = [(evidence.log, False)] if evidence.log else []
    while pending:
        log, is_ready = pending.pop()
        if is_ready:
            ordered.append(log)
        elif id(log) not in seen:
            seen.add(id(log))
            pending += [(log, True), *((each, False) for each in reversed(log.sources))]
    return ordered


def version_fields(image: Image) -> dict[str, Any]:
    return {"needs": _needs(image.evidence), "supplies": _supplies(image.evidence)}


def version_lines(image: Image) -> dict[str, list[str]]:
    """What its frameworks need, beside what it has."""
    needs = [_versions(each) for each in _needs(image.evidence)]
    if not needs:
        return {}
    from labelcheck.knowledge.releases import as_of

    return {
        "needs": [*needs, f"(by the releases known on {as_of()})"],
        "supplies": [_versions(each) for each in _supplies(image.evidence)] or ["no CUDA"],
    }


def _versions(entry: dict[str, Any]) -> str:
    known = [f"{name} {entry[key]}" for key, name in _LIBRARIES.items() if entry[key]]
    remark = "; it brings them" * bool(entry.get("brings_them"))
    return printable(f"{entry['name']}: {', '.join(known)}{remark}")


def _needs(evidence: Evidence) -> list[dict[str, Any]]:
    return [
        {
            **_entry(describe(each), release.cuda.version, release.cudnn),
            "brings_them": bool(release.ships),
            "source": release.source,
        }
        for each in evidence.frameworks
        if (release := each.release) and release.cuda and each.kind != "cpu"
    ]


def _supplies(evidence: Evidence) -> list[dict[str, Any]]:
    base, entries = evidence.base_image, []
    if base and (base.cuda or base.cudnn):
        entries.append(_entry("the base", base.cuda, base.cudnn))
    for _, package in evidence.contents.packages if evidence.contents else ():
        if (supply := package.supply) and (supply.cuda or supply.cudnn):
            name = "NVIDIA's wheels" if supply.folder else package.name
            entries.append(_entry(name, supply.cuda and supply.cuda[:1], supply.cudnn))
    return list({str(entry): entry for entry in entries}.values())


def _entry(name: str, cuda: tuple[int, ...] | None, cudnn: int | None) -> dict[str, Any]:
    return {"name": name, "cuda": ".".join(map(str, cuda)) if cuda else None, "cudnn": cudnn}
