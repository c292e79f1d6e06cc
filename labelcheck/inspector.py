"""Works out what a built image is meant for, and runs the rules about images on it."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from labelcheck.config import BuildEntry, Config
from labelcheck.findings import Finding, Note, Problem
from labelcheck.formats.build import Build, Written
from labelcheck.images.facts import ImageFacts, PlacedValue
from labelcheck.images.from_archive.model import BuiltImage
from labelcheck.images.from_archive.stack.facts import facts_of
from labelcheck.images.from_archive.stack.history import History
from labelcheck.images.model import Image, ShippedStage
from labelcheck.knowledge.cards import Gpu, find_any_gpu
from labelcheck.knowledge.gpu_words import PLATFORMS, hardware_in_image_name, is_ambiguous
from labelcheck.knowledge.hosts import Hosts
from labelcheck.knowledge.references import Reference
from labelcheck.knowledge.routing import Queue
from labelcheck.rules.images import cards, drivers, frameworks, libraries
from labelcheck.rules.rule import Rule
from labelcheck.rules.workers.labels import cpu_image_on_gpu_queue, gpu_image_on_cpu_queue
from labelcheck.source import Span
from labelcheck.workers.built_purposes import purposes_from_binaries
from labelcheck.workers.model import Purpose, WorkerImage

_COMMAND_LINE = Span("<command line>")
_FOR_HARDWARE = {
    "gpu": (
        frameworks.cpu_framework_in_gpu_image,
        frameworks.wrong_vendor_build,
        libraries.missing_cuda_libraries,
        libraries.cuda_version_mismatch,
        libraries.cuda_library_path,
    ),
    "cpu": (frameworks.cuda_wheels_in_cpu_image,),
    "unknown": (),
}
_FOR_WHOLE_IMAGE = (gpu_image_on_cpu_queue, cpu_image_on_gpu_queue)
RULES = (
    *_FOR_WHOLE_IMAGE,
    *_FOR_HARDWARE["gpu"],
    *_FOR_HARDWARE["cpu"],
    cards.cuda_unfit_for_accelerator,
    drivers.driver_too_old,
)


class Wishes(NamedTuple):
    """What the command line says of the images. It outranks their labels and the configuration."""

    hardware: Queue | None = None
    cards: Sequence[str] = ()
    driver: str = ""


class Inspected(NamedTuple):
    name: str
    tags: tuple[str, ...]
    purpose: Purpose
    facts: ImageFacts
    findings: list[Finding]  # with the hints


def inspect_image(
    name: str, image: BuiltImage, wishes: Wishes, config: Config, selected: Collection[str] = ()
) -> Inspected:
    """Return what an image holds, and its findings. A finding's line is a step of its history."""
    history = History(image, lambda step: Span(name, (step or 0) + 1))
    facts, build = facts_of(image, history.locate), _configured_build(image, config)
    label = history.setting("LABEL", config.label)
    purpose = next(_purposes(history, facts, wishes, config, build), Purpose())
    placed = _cards(wishes, config, build)
    subject = _subject(name, history, facts, purpose, config, label)._replace(
        hosts=Hosts(
            wishes.driver or config.hosts.driver,
            tuple(gpu for gpu, _ in placed if gpu.platform == "CUDA"),
        ),
        platform=_platform(facts, [gpu for gpu, _ in placed]),
    )
    driver = _COMMAND_LINE if wishes.driver else config.locate("hosts", "driver")
    problems = list(_problems(subject, placed, driver))
    # A label is itself a thing to mend. Any other claim is reported only if nothing else is.
    if not subject.stated_hardware or all(problem.assumption for _, problem in problems):
        problems[:0] = ((rule, each) for rule in _FOR_WHOLE_IMAGE for each in rule.check(subject))
    findings = [
        rule.finding(problem, config)
        for rule, problem in dict.fromkeys(problems)
        if (rule.name in selected if selected else rule.is_on(config))
        and not config.ignores(rule.name, name)
    ]
    return Inspected(name, image.names, purpose, facts, findings)


def _subject(
    name: str, history: History, facts: ImageFacts, purpose: Purpose, config: Config, label: Span
) -> WorkerImage:
    """Return a built image in the form that the rules take: that of a build's result."""
    is_labelled = purpose.source == "label"
    span = label if is_labelled else Span(name)
    labels = (
        {config.label: PlacedValue(history.image.labels[config.label], label)}
        if is_labelled
        else {}
    )
    stage = ShippedStage(span, "", span, frozenset(), None)
    is_stated = purpose.source in ("option", "configuration", "name")
    return WorkerImage(
        Image(Build(name), "", "", stage, labels, (), facts, (), None),
        config.label,
        vocabulary=config.vocabulary,
        is_worker=False,
        purpose=purpose,
        stated_hardware=purpose.hardware if is_stated and purpose.hardware != "unknown" else None,
    )


def _problems(
    image: WorkerImage, placed: Sequence[tuple[Gpu, Span]], driver: Span
) -> Iterator[tuple[Rule, Problem]]:
    subjects: list[tuple[Rule, object]] = [
        (r, image) for r in _FOR_HARDWARE[image.purpose.hardware]
    ]
    if image.purpose.hardware == "gpu":
        for gpu, span in placed:
            placement = cards.Placement(image, image.facts, gpu, span, False, is_of_hosts=True)
            subjects.append((cards.cuda_unfit_for_accelerator, placement))
        if image.platform in ("", "CUDA"):
            subjects.append((drivers.driver_too_old, (image, driver)))
    return ((rule, problem) for rule, subject in subjects for problem in rule.check(subject))


def _configured_build(image: BuiltImage, config: Config) -> tuple[int, BuildEntry] | None:
    """Return the entry under `[[builds]]` that names this image, and its index."""
    names = [Reference.parse(name) for name in image.names]
    named = ((at, each) for at, each in enumerate(config.builds) if each.image)
    return next(
        (e for e in named if any(map(Reference.parse(e[1].image or "").is_same_image, names))), None
    )


def _purposes(
    history: History,
    facts: ImageFacts,
    wishes: Wishes,
    config: Config,
    build: tuple[int, BuildEntry] | None,
) -> Iterator[Purpose]:
    """Yield the purpose that each source gives, starting with the most authoritative."""
    image, whole = history.image, history.locate(None)
    if wishes.hardware:
        yield Purpose(
            wishes.hardware, "option", Note(_COMMAND_LINE, f"--hardware is {wishes.hardware}")
        )
    if queue := config.vocabulary.recognise(image.labels.get(config.label)):
        why = f'it is labelled {config.label}="{image.labels[config.label]}"'
        yield Purpose(queue, "label", Note(history.setting("LABEL", config.label), why))
    if build and (hardware := build[1].hardware):
        place = config.locate("builds", build[0], "hardware")
        yield Purpose(
            hardware, "configuration", Note(place, f"its build's `hardware` is {hardware}")
        )
    for name in image.names:
        if (queue := hardware_in_image_name(name)) and not is_ambiguous(name):
            yield Purpose(queue, "name", Note(whole, f"it is named {name}"))
    if wishes.cards or wishes.driver:
        yield Purpose("gpu", "option", Note(_COMMAND_LINE, "--gpu or --driver was given"))
    yield from purposes_from_binaries(facts, whole)


def _cards(
    wishes: Wishes, config: Config, build: tuple[int, BuildEntry] | None
) -> list[tuple[Gpu, Span]]:
    """Return the cards that an image is meant for, each with the place that names it."""
    written = [Written(name, _COMMAND_LINE) for name in wishes.cards]
    if build and (own := build[1].gpu) and not written:
        place = config.locate("builds", build[0], "gpu")
        written = [Written(name, place) for name in ([own] if isinstance(own, str) else own)]
    written = written or [Written(n, config.locate("hosts", "gpu", n)) for n in config.hosts.gpu]
    return [(gpu, each.span) for each in written if (gpu := find_any_gpu(each.text))]


def _platform(facts: ImageFacts, gpus: Sequence[Gpu]) -> str:
    """Return the kind of GPU that the cards, or else the image's runtime or builds, are for."""
    of_cards = {gpu.platform for gpu in gpus}
    if len(of_cards) == 1:
        return of_cards.pop()
    of_base = PLATFORMS.get(facts.base_image.vendor, "") if facts.base_image else ""
    return of_base or next((each.platform for each in facts.frameworks if each.platform), "")
