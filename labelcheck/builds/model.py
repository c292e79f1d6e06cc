"""The builds that a project describes, as plain data and as a catalogue."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.build import Build
from labelcheck.knowledge.references import Reference
from labelcheck.source import Span


class BuildFile(NamedTuple):
    """What one file says about builds, as plain data."""

    builds: list[Build]  # only those whose Dockerfile exists
    fault: Note | None
    blind_spots: list[BlindSpot]
    included: frozenset[str]  # the files that were read as parts of this one


class DeclaredBuilds:
    """The project's distinct builds, each with all the names that it is given."""

    def __init__(self, files: Sequence[BuildFile]) -> None:
        self.faults = [InputError(*file.fault) for file in files if file.fault]
        self.blind_spots = dict.fromkeys(spot for file in files for spot in file.blind_spots)
        self._builds: dict[str, dict[Build, Build]] = defaultdict(dict)  # by Dockerfile, then key
        self._configured: set[str] = set()
        replaced: dict[str, list[Build]] = defaultdict(list)
        for build in (build for file in files for build in file.builds):
            if build.source == "configuration":
                self._configured.add(build.dockerfile)
            elif build.dockerfile in self._configured:
                replaced[build.dockerfile].append(build)
                continue
            self._add(build)
        for dockerfile, found in replaced.items():
            self.blind_spots |= dict.fromkeys(_lost_variant(self.of(dockerfile), found))

    def __iter__(self) -> Iterator[Build]:
        return (build for builds in self._builds.values() for build in builds.values())

    @cached_property
    def by_name(self) -> dict[str, list[tuple[Reference, Build]]]:
        """Each name that a build is given, by its last part."""
        found = defaultdict(list)
        for build in self:
            for reference in map(Reference.parse, build.images):
                found[reference.short_name].append((reference, build))
        return found

    def of(self, dockerfile: str) -> list[Build]:
        return list(self._builds.get(dockerfile, {}).values())

    def like(self, build: Build) -> list[Build]:
        """Return the project's builds that stand for a single source's build, such as a service's.

        That is the same build with all its names, or else the configured builds of its Dockerfile.
        """
        known = self.of(build.dockerfile)
        same = [each for each in known if each.recipe == build.recipe]
        if same or build.dockerfile not in self._configured:
            return same
        return [each for each in known if set(each.images) & set(build.images)] or known

    def _add(self, build: Build) -> None:
        known = self._builds[build.dockerfile]
        key = build.recipe._replace(hardware=build.hardware, cards=build.cards)
        if key not in known and len(known) >= limits.BUILDS:
            message = f"only its first {limits.BUILDS} builds are checked, the limit"
            self.blind_spots.setdefault(BlindSpot(Span(build.dockerfile), message))
            return
        first = known.get(key, build)
        tags = {tag.text: tag for tag in first.tags}
        for tag in build.tags:
            tags.setdefault(tag.text, tag)
        known[key] = first._replace(
            tags=tuple(tags.values())[: limits.BUILD_NAMES],
            is_pushed=first.is_pushed or build.is_pushed,
        )


def _lost_variant(entries: Sequence[Build], replaced: Sequence[Build]) -> Iterator[BlindSpot]:
    """Yield a blind spot if entries that only name hardware hide a build with other settings."""
    only_name_hardware = all(
        (each.hardware or each.cards) and each.context is None and not (each.target or each.args)
        for each in entries
    )
    variant = next((each for each in replaced if each.target or each.args), None)
    if only_name_hardware and variant and (place := entries[0].origin):
        settings = f"target {variant.target}" if variant.target else f"{variant.args[0][0]} set"
        yield BlindSpot(
            place,
            f"this entry replaces the build at {variant.origin}, with {settings}, which is no "
            "longer checked; give each build an entry with its `context`, `target` and `args`",
        )
