"""Replaces the facts inferred from a build's Dockerfile with those read from its built image."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.build import Build
from labelcheck.images.facts import CodeFacts, PlacedValue
from labelcheck.images.from_archive.alignment import Alignment, DockerfileStep, align
from labelcheck.images.from_archive.model import BuiltImage, ImageDescription
from labelcheck.images.from_archive.stack.facts import facts_of
from labelcheck.images.index import ImageIndex
from labelcheck.images.model import BuildResult, Image
from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.gpu_words import hardware_in_image_name
from labelcheck.knowledge.references import Reference
from labelcheck.knowledge.routing import Queue
from labelcheck.reasons import Reason
from labelcheck.source import Span
from labelcheck.unknowns import is_known
from labelcheck.workers.comparison import builds_by_name
from labelcheck.workers.model import Fleet

_CURE = "give the build its `image` under [[builds]], or use `labelcheck inspect`"


class Archive(NamedTuple):
    """An image whose files were read, and the argument of `--images` that holds it."""

    source: str
    image: BuiltImage

    @property
    def title(self) -> str:
        return f"the built image {next(iter(self.image.names), f'in {self.source}')}"

    def unjudged(self, why: str) -> BlindSpot:
        return BlindSpot(Span(self.source), f"{self.title} is not judged: {why}")


class _Candidate(NamedTuple):
    """A build that an archive may have come from."""

    image: Image
    alignment: Alignment


def with_archives(
    index: ImageIndex,
    fleet: Fleet,
    archives: Sequence[Archive],
    steps_of: Callable[[Build], Sequence[DockerfileStep]],
) -> tuple[ImageIndex, list[BlindSpot]]:
    """Return an index that answers from the archives, and why any of them is not used.

    An archive belongs to the builds that give its name. If none does, it belongs to the build
    whose instructions end its history.
    """
    matcher = _Matcher(index, fleet, steps_of)
    described = [ImageDescription(each.image.names, each.image.labels) for each in archives]
    names = builds_by_name(fleet, matcher.images, described)
    built: dict[Build, Image] = {}
    built_as: list[tuple[Reference, Build]] = []
    spots = []
    for archive, builds in sorted(zip(archives, names, strict=True), key=lambda each: not each[1]):
        found = matcher.named(archive, builds) if builds else matcher.alike(archive, built)
        free = [each for each in found if each.image.build.recipe not in built]
        if len({_identity(each.image, index.config.label) for each in found}) > 1:
            paths = ", ".join(dict.fromkeys(each.image.build.dockerfile for each in found))
            spots.append(archive.unjudged(f"it matches several builds, of {paths}; {_CURE}"))
        elif free:
            built |= {e.image.build.recipe: _as_built(e, archive, index.config.label) for e in free}
            built_as += product(map(Reference.parse, archive.image.names), [free[0].image.build])
        elif found:
            spots.append(archive.unjudged("another image was given for the same build"))
        elif not builds:  # Otherwise it is out of date, which `stale-image` reports.
            spots.append(archive.unjudged(f"it matches no build of this project; {_CURE}"))
    return replace(_answering_from(built, index), built_as=built_as), spots


class _Matcher:
    def __init__(
        self, index: ImageIndex, fleet: Fleet, steps_of: Callable[[Build], Sequence[DockerfileStep]]
    ) -> None:
        self._config = index.config
        self._steps_of = steps_of
        self._queues: dict[Build, Queue | None] = {
            each.image.build: each.settled_queue for each in fleet.images()
        }
        paths = dict.fromkeys((*(each.path for each in fleet.workers), *index.shipped_paths))
        results = (index.result(build).image for path in paths for build in index.builds(path))
        self.images = {each.build: each for each in results if isinstance(each, Image)}

    def named(self, archive: Archive, builds: Sequence[Build]) -> list[_Candidate]:
        """Return those of the builds under an archive's name that fit it best."""
        return _best(archive, list(self._candidates(archive, builds)))

    def alike(self, archive: Archive, taken: Mapping[Build, Image]) -> list[_Candidate]:
        """Return the builds whose instructions end an archive's history."""
        found = self._candidates(archive, [e for e in self.images if e.recipe not in taken])
        return _best(archive, [each for each in found if each.alignment.is_whole])

    def _candidates(self, archive: Archive, builds: Sequence[Build]) -> Iterator[_Candidate]:
        """Yield the builds, except those of workers that are routed to another queue."""
        queue = self._config.vocabulary.route(archive.image.labels.get(self._config.label))
        for build in builds:
            if build in self.images and self._queues.get(build) in (None, queue):
                alignment = align(archive.image.history, self._steps_of(build.recipe))
                yield _Candidate(self.images[build], alignment)


def _best(archive: Archive, candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """Return the candidates that agree most with an archive's platform, history and settings."""
    built = archive.image
    words = {word for step in built.history for word in step.split()}
    words |= {f"{name}={value}" for name, value in built.variables.items()}
    settings = dict(word.split("=", 1) for word in words if "=" in word)
    hardware = {hardware_in_image_name(name) for name in built.names} - {None}

    def fit(candidate: _Candidate) -> tuple[int, ...]:
        build, alignment = candidate.image.build, candidate.alignment
        given = [f"{name}={value}" for name, value in build.args if name in settings]
        return (
            (built.platform or "linux/amd64").startswith(build.platform or "linux/amd64"),
            alignment.is_whole,
            len(alignment.places) - alignment.unmatched if alignment.places else 0,
            sum(1 if each in words else -1 for each in given if is_known(each)),
            not hardware.isdisjoint(map(hardware_in_image_name, build.images)),
        )

    best = max(map(fit, candidates), default=None)
    return [each for each in candidates if fit(each) == best]


def _identity(image: Image, key: str) -> tuple[object, ...]:
    """Return what builds must share for one archive to stand for all of them."""
    label, build = image.labels.get(key), image.build
    names = frozenset(filter(None, map(hardware_in_image_name, build.images)))
    meant = build.hardware and build.hardware.text
    return image.stage.span, image.facts.verdict, image.facts.cuda, label, names, meant


def _as_built(candidate: _Candidate, archive: Archive, key: str) -> Image:
    """Return a build's image with an archive's facts, which point at the Dockerfile."""
    image, places = candidate.image, candidate.alignment.places

    def locate(step: int | None) -> Span:
        return image.stage.span if step is None else places.get(step, image.stage.base_span)

    labels, written = dict(image.labels), image.labels.get(key)
    if written and not is_known(written.value) and key in archive.image.labels:
        labels[key] = PlacedValue(archive.image.labels[key], written.span)
    return image._replace(
        facts=facts_of(archive.image, locate),
        labels=labels,
        built=Note(image.stage.span, f"read from {archive.title}"),
        guessed=image.facts,
    )


def _answering_from(built: Mapping[Build, Image], index: ImageIndex) -> ImageIndex:
    def result(build: Build) -> BuildResult:
        found, image = index.result(build), built.get(build.recipe)
        return found._replace(image=image._replace(build=build)) if image else found

    def code(key: tuple[Build, Verdict]) -> CodeFacts:
        image = built.get(key[0].recipe)
        return _code_in(image, index.code(key)) if image else index.code(key)

    def gpu_sign(build: Build) -> Reason | None:
        return None if build.recipe in built else index.gpu_sign(build)

    return replace(index, result=result, code=code, gpu_sign=gpu_sign)


def _code_in(image: Image, code: CodeFacts) -> CodeFacts:
    """Return the facts about the project's code, without those that the built image settles."""
    unused = {(each.framework, each.kind == "cpu") for each in code.unused}
    builds = (*image.facts.frameworks, *image.facts.cpu_builds)
    return code._replace(
        unused=tuple(each for each in builds if (each.framework, each.kind == "cpu") in unused),
        without_cudnn=frozenset(),
        may_load_libraries=False,
        preloaded=frozenset(),
    )
