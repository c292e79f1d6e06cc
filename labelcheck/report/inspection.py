"""The report of `inspect`: for each image what it is meant for, what loads, and where it runs."""

from collections.abc import Iterator, Sequence
from typing import Any

from labelcheck.config import Config
from labelcheck.errors import count
from labelcheck.files.tree import Tree
from labelcheck.findings import BlindSpot
from labelcheck.images.facts import Binary, ImageFacts, InstalledPackage
from labelcheck.inspector import Inspected
from labelcheck.knowledge.cards import support, usual_cards
from labelcheck.knowledge.cuda import dotted
from labelcheck.knowledge.reasons import what_is_assumed, words_for
from labelcheck.report import documents
from labelcheck.report.formats import text
from labelcheck.report.report import Report
from labelcheck.report.terminal import Style, printable
from labelcheck.rules.images.drivers import oldest_driver
from labelcheck.source import Source, Span

_NO_PURPOSE = "its intended hardware is unknown; give --hardware gpu or cpu, or label it"
_VERDICTS = {"gpu": "it has a GPU stack", "cpu": "it has no GPU stack", "unknown": "not known"}


class Inspection(Report):
    def __init__(
        self, images: Sequence[Inspected], tree: Tree, config: Config, shows_hints: bool
    ) -> None:
        self.images = images
        self._tree, self._config = tree, config
        found = [finding for image in images for finding in image.findings]
        self.findings = [each for each in found if not each.assumption]
        self.hints = [each for each in found if each.assumption]
        self.blind_spots = [
            BlindSpot(Span(image.name), f"not judged: {why}")
            for image in images
            if (why := why_unjudged(image))
        ]
        self.shows_hints, self.shows_each = shows_hints, True

    @property
    def tree(self) -> Tree:
        return self._tree

    def source(self, path: str) -> Source | None:
        source = self._config.source
        return source if source and source.path == path else None

    def sentence(self) -> str:
        images = f"{count(len(self.images), 'image')} ({len(self.blind_spots)} could not be judged)"
        return f"Inspected {images}: {self.totals()}{self.hint_clause()}."


def why_unjudged(image: Inspected) -> str:
    """Return why the lack of a finding does not show that an image is sound, or ""."""
    facts, purpose = image.facts, image.purpose
    if purpose.hardware == "unknown" or purpose.assumption:
        return _NO_PURPOSE
    if purpose.hardware == "cpu" or any(not each.assumption for each in image.findings):
        return ""
    for each in facts.frameworks:
        if each.binary and each.binary.doubt and not each.assumption:
            return f"whether {each.title} loads is not known"
    return f"whether it can use a GPU is not known: {words_for(facts.doubt)}" if facts.doubt else ""


def render_json(inspection: Inspection) -> str:
    return documents.dump(
        images=[_document(image) for image in inspection.images],
        findings=[documents.finding(each) for each in inspection.findings],
        hints=[documents.finding(each) for each in inspection.hints],
    )


def _document(image: Inspected) -> dict[str, Any]:
    facts = image.facts
    return {
        "name": image.name,
        "tags": list(image.tags),
        "meant_for": "unknown" if image.purpose.assumption else image.purpose.hardware,
        "verdict": facts.verdict,
        "cuda": dotted(facts.cuda) if facts.cuda else None,
        "min_driver": oldest_driver(facts) or None,
        "architectures": list(
            dict.fromkeys(name for _, binary in _binaries(facts) for name in binary.architectures)
        ),
        "cards": list(_cards(facts)),
        "frameworks": [
            {
                "name": each.framework or each.name,
                "package": each.name,
                "version": each.version or None,
                "build": (each.platform or ("CPU" if each.kind == "cpu" else "unknown")).lower(),
                "cuda": dotted(each.cuda) if each.cuda else None,
                "path": binary.path,
                "architectures": list(binary.architectures),
                "loads": binary.loads,
                "missing": list(binary.missing),
            }
            for each, binary in _binaries(facts)
        ],
        "not_judged": why_unjudged(image) or None,
    }


def _binaries(facts: ImageFacts) -> list[tuple[InstalledPackage, Binary]]:
    return [(each, each.binary) for each in facts.frameworks if each.binary]


def _cards(facts: ImageFacts) -> dict[str, bool]:
    """Return the usual cards that all of an image's code runs on, each with whether by PTX."""
    known = [each for each in facts.frameworks if each.architectures and not each.assumption]
    ways = {gpu.model: {support(e.architectures, gpu) for e in known} for gpu in usual_cards()}
    return {model: "ptx" in way for model, way in ways.items() if way and way <= {"native", "ptx"}}


def render_text(inspection: Inspection, style: Style) -> str:
    blocks = [_block(image, style) for image in inspection.images]
    return "\n".join([*blocks, text.render(inspection, style)])


def _block(image: Inspected, style: Style) -> str:
    rows = [(printable(title), value) for title, value in _rows(image, style)]
    width = max(len(title) for title, _ in rows)
    tags = f" ({', '.join(image.tags)})" if image.tags else ""
    lines = [f"  {title:{width}}  {value}" for title, value in rows]
    return "\n".join([f"Image {style(printable(image.name + tags), 'bold')}", *lines]) + "\n"


def _rows(image: Inspected, style: Style) -> Iterator[tuple[str, str]]:
    facts, purpose = image.facts, image.purpose
    if purpose.why and not purpose.assumption:
        yield "Meant for", printable(f"a {purpose.hardware.upper()}: {purpose.why.message}")
    else:
        yield "Meant for", style("not known", "warning")
    if not facts.frameworks:
        yield "Contents", printable(f"{_VERDICTS[facts.verdict]}: {facts.reasons[0].message}")
    for each, binary in _binaries(facts):
        build = f"{each.platform or 'CPU'} {dotted(each.cuda or ())}".strip()
        build = f"{build} build" if each.platform or each.kind == "cpu" else "files gone"
        name = f"{each.framework or each.name} {each.version}".strip()
        yield name, f"{build}; {_loading(binary, style)}"
    if cards := _cards(facts):
        native = ", ".join(model for model, by_ptx in cards.items() if not by_ptx)
        compiled = ", ".join(model for model, by_ptx in cards.items() if by_ptx)
        yield "Runs on", "; ".join(filter(None, (native, compiled and f"by PTX, {compiled}")))
    for each, binary in _binaries(facts):
        if binary.architectures:
            owner = f" ({each.title})" if facts.frameworks[1:] else ""
            yield "GPU code", printable(" ".join(binary.architectures) + owner)
    if driver := oldest_driver(facts):
        yield "Oldest driver", driver


def _loading(binary: Binary, style: Style) -> str:
    missing = printable(", ".join(binary.missing))
    if binary.loads is None and binary.doubt:
        if not missing:
            unread = printable(binary.doubt.subject)
            return f"{style('not known to load', 'warning')}: {unread} was not judged"
        assumed = printable(what_is_assumed(binary.doubt))
        return f"{style('may not load', 'warning')}: it lacks {missing}, if {assumed}"
    return (
        style("loads", "good") if binary.loads else f"{style('does not load', 'error')}: {missing}"
    )
