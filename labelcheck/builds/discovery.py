"""Gathers the builds that a project describes, from every source."""

from collections import defaultdict
from collections.abc import Iterator

from labelcheck import limits
from labelcheck.builds.bake import BakeSource
from labelcheck.builds.compose import ComposeSource
from labelcheck.builds.configuration import configured_builds
from labelcheck.builds.files import BuildFiles
from labelcheck.builds.make import MakeSource
from labelcheck.builds.missing import may_be_made
from labelcheck.builds.scripts import ScriptSource
from labelcheck.builds.workflows import WorkflowSource
from labelcheck.errors import InputError
from labelcheck.findings import BlindSpot
from labelcheck.formats.build import Build
from labelcheck.limits import LimitReached
from labelcheck.source import Span

SOURCES = (ComposeSource, BakeSource, ScriptSource, MakeSource, WorkflowSource)
_TEST_TARGETS = ("test", "tests")


class DeclaredBuilds:
    """Each distinct build once, with all the names that it is given."""

    def __init__(self, files: BuildFiles) -> None:
        self.files = files
        self.faults: list[InputError] = []
        self._builds: dict[str, dict[Build, Build]] = defaultdict(dict)  # by Dockerfile, then key
        for build in configured_builds(files):
            self._add(build)
        self._configured = set(self._builds)
        for build in _as_called(list(self._described())):
            # A test image must not stand in for the one that ships.
            is_test = (build.target or "").lower() in _TEST_TARGETS
            if not is_test and build.dockerfile not in self._configured:
                self._add(build)

    def __iter__(self) -> Iterator[Build]:
        return (build for builds in self._builds.values() for build in builds.values())

    @property
    def blind_spots(self) -> list[BlindSpot]:
        return list(self.files.blind_spots)

    def of(self, dockerfile: str) -> list[Build]:
        return list(self._builds.get(dockerfile, {}).values())

    def like(self, build: Build) -> list[Build]:
        """The project's builds that stand for one that a source gave, such as a service's.

        That is the same build with all its names, or else the configuration's for its file.
        """
        known = self.of(build.dockerfile)
        same = [each for each in known if each.recipe == build.recipe]
        if same or build.dockerfile not in self._configured:
            return same
        return [each for each in known if set(each.images) & set(build.images)] or known

    def _described(self) -> Iterator[tuple[str, Build]]:
        """Each build, after the file whose reading led to it."""
        for kind in SOURCES:
            source = kind(self.files)
            for path in source.paths():
                try:
                    for build in source.builds(path):
                        yield path, build._replace(source=source.name)
                except InputError as error:
                    if source.must_be_readable and not isinstance(error, LimitReached):
                        self.faults.append(error)
                    else:
                        place = error.span if error.span.path else Span(path)
                        message = f"its builds are not read: {error.cause}"
                        self.files.note(place, message, not isinstance(error, LimitReached))

    def _add(self, build: Build) -> None:
        path = build.dockerfile
        if not self.files.tree.exists(path):
            if build.source == "configuration" or not may_be_made(path, self.files):
                message = f"this builds {path}, which does not exist"
                self.files.note(build.origin or Span(path), message)
            return
        known = self._builds[path]
        key = build.recipe._replace(hardware=build.hardware, cards=build.cards)
        if key not in known and len(known) >= limits.BUILDS:
            message = f"only its first {limits.BUILDS} builds are checked, the limit"
            self.files.note(Span(path), message)
            return
        first = known.get(key, build)
        tags = {tag.text: tag for tag in first.tags}
        for tag in build.tags:
            tags.setdefault(tag.text, tag)
        known[key] = first._replace(
            tags=tuple(tags.values())[: limits.BUILD_NAMES],
            is_pushed=first.is_pushed or build.is_pushed,
        )


def _as_called(described: list[tuple[str, Build]]) -> Iterator[Build]:
    """Drop a script's build with unknown arguments, where a caller of the script gives them."""
    called = {
        build.origin
        for path, build in described
        if build.origin and build.origin.path != path and build.is_settled
    }
    for path, build in described:
        is_alone = build.origin is not None and build.origin.path == path
        if build.is_settled or not is_alone or build.origin not in called:
            yield build
