"""How an image's verdict was reached, for `explain`."""

from typing import Any

from labelcheck.findings import Note
from labelcheck.images.facts import ImageFacts
from labelcheck.images.model import Image
from labelcheck.report import documents
from labelcheck.report.terminal import Style, printable

_LIBRARIES = {"cuda": "CUDA", "cudnn": "cuDNN"}
_LOOKS = {"gpu": "good", "cpu": "bold", "either": "warning", "unread": "warning", "note": "dim"}


def reasoning_fields(image: Image) -> dict[str, Any]:
    facts = image.facts
    return {
        "verdict": facts.verdict,
        "evidence": [documents.note(note) for note in facts.reasons],
        "cuda": "{}.{}".format(*facts.cuda) if facts.cuda else None,
        "stages": [
            {
                **documents.note(log.heading),
                "signs": [{"sign": sign, **documents.note(note)} for sign, note in log.remarks],
            }
            for log in image.logs
        ],
    }


def reason_lines(image: Image, style: Style) -> list[str]:
    return [_placed(note, style) for note in image.facts.reasons]


def _placed(note: Note, style: Style) -> str:
    return f"{printable(note.message)}  {style(printable(str(note.span)), 'dim')}"


def stage_lines(image: Image, style: Style) -> list[str]:
    """Each stage that counts, with what it adds."""
    logs = image.logs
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


def version_fields(image: Image) -> dict[str, Any]:
    return {"needs": _needs(image.facts), "supplies": _supplies(image.facts)}


def version_lines(image: Image) -> dict[str, list[str]]:
    """What its frameworks need, beside what it has."""
    needs = [_versions(each) for each in _needs(image.facts)]
    if not needs:
        return {}
    from labelcheck.knowledge.releases import as_of

    return {
        "needs": [*needs, f"(by the releases known on {as_of()})"],
        "supplies": [_versions(each) for each in _supplies(image.facts)] or ["no CUDA"],
    }


def _versions(entry: dict[str, Any]) -> str:
    known = [f"{name} {entry[key]}" for key, name in _LIBRARIES.items() if entry[key]]
    remark = "; it brings them" * bool(entry.get("brings_them"))
    return printable(f"{entry['name']}: {', '.join(known)}{remark}")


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


def _entry(name: str, cuda: tuple[int, ...] | None, cudnn: int | None) -> dict[str, Any]:
    return {"name": name, "cuda": ".".join(map(str, cuda)) if cuda else None, "cudnn": cudnn}
