"""Pairs workers and builds with the images that were built from them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from labelcheck.formats.build import Build
from labelcheck.images.from_archive.model import ImageDescription
from labelcheck.knowledge.references import Reference
from labelcheck.unknowns import is_known
from labelcheck.workers.model import Fleet, Worker, WorkerImage


class BuiltMatch(NamedTuple):
    name: str
    built: ImageDescription
    sources: list[tuple[Worker, WorkerImage]]  # a file and its variant may share a name


_ByShortName = dict[str, list[tuple[Reference, BuiltMatch]]]


def compare(fleet: Fleet, built: Iterable[ImageDescription]) -> list[BuiltMatch]:
    """Return the built images that have a worker's name, each with the workers of that name."""
    matches = _with_workers(fleet, built).values()
    return [each for named in matches for _, each in named if each.sources]


def builds_by_name(
    fleet: Fleet, builds: Iterable[Build], built: Sequence[ImageDescription]
) -> list[list[Build]]:
    """Return for each built image the builds that give its name, of workers or not."""
    matches = _with_workers(fleet, built)
    found: dict[int, dict[Build, None]] = {id(image): {} for image in built}
    for _, match in chain.from_iterable(matches.values()):
        found[id(match.built)] |= {source.image.build: None for _, source in match.sources}
    for build in builds:
        for match in _named(build.images, matches):
            found[id(match.built)][build] = None
    return [list(found[id(image)]) for image in built]


def _with_workers(fleet: Fleet, built: Iterable[ImageDescription]) -> _ByShortName:
    by_short_name: _ByShortName = defaultdict(list)
    given = [(name, Reference.parse(name), image) for image in built for name in image.names]
    # An image that a later pull has replaced keeps only its digest.
    tagged = {reference.name for name, reference, _ in given if "@" not in name}
    for name, reference, image in given:
        if "@" not in name or reference.name not in tagged:
            by_short_name[reference.short_name].append((reference, BuiltMatch(name, image, [])))
    for worker in sorted(fleet.workers, key=lambda worker: worker.kind != "worker"):
        for source in worker.images:
            for comparison in _built_from(worker, source, by_short_name):
                comparison.sources.append((worker, source))
    return by_short_name


def _named(names: Iterable[str], built: _ByShortName) -> Iterator[BuiltMatch]:
    for wanted in map(Reference.parse, names):
        alike = built.get(wanted.short_name, [])
        exact = [each for given, each in alike if wanted.is_same_image(given)]
        # A name with no registry or no tag matches any, unless there is an exact match.
        yield from exact or (
            each
            for given, each in alike
            if wanted.name in (given.name, given.repository) and wanted.tag in ("", given.tag)
        )


def _built_from(worker: Worker, source: WorkerImage, built: _ByShortName) -> Iterator[BuiltMatch]:
    names = [*source.image.build.images, *filter(None, [source.row and source.row.image])]
    yield from _named(names, built)
    is_named = any(is_known(Reference.parse(name).short_name) for name in names)
    if worker.kind == "worker" and not is_named:
        own = (source.row and source.row.name) or worker.name
        alike = built.get(Reference.parse(own).short_name, [])
        namesakes = [each for given, each in alike if given.tag in ("", "latest")]
        # If some have the label, those without it are probably public images, such as the base.
        yield from [each for each in namesakes if source.key in each.built.labels] or namesakes
