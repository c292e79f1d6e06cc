"""The builds that Compose files describe."""

from collections.abc import Iterator

from labelcheck.builds.source import BuildSource
from labelcheck.errors import InputError
from labelcheck.formats.build import Build


class ComposeSource(BuildSource):
    name = "compose"
    must_be_readable = True

    def paths(self) -> list[str]:
        return self.files.compose.paths

    def builds(self, path: str) -> Iterator[Build]:
        text, reader = self.tree.read(path).text, self.files.compose
        describes_builds = "build" in text or "extends" in text
        if not (describes_builds or "include" in text or ".override." in path):
            return
        try:
            builds = list(map(reader.project(path).build_of, reader.services(path)))
        except InputError as error:
            if describes_builds:
                raise
            self.files.note(error.span, f"its services are not read: {error.cause}", is_unread=True)
            return
        yield from filter(None, builds)
