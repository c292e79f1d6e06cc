"""The builds that Compose files describe."""

from collections.abc import Iterator

from labelcheck.builds.source import BuildFiles, BuildSource
from labelcheck.errors import InputError
from labelcheck.formats.build import Build


class ComposeSource(BuildSource):
    name = "compose"
    must_be_readable = True

    @staticmethod
    def paths(files: BuildFiles) -> list[str]:
        return files.compose.paths

    def builds(self, path: str) -> Iterator[Build]:
        text = self.tree.read(path).text
        describes_builds = "build" in text or "extends" in text
        try:
            if describes_builds or "include" in text or ".override." in path:
                yield from filter(None, (each.build for each in self.files.compose.services(path)))
        except InputError:
            if describes_builds:  # Any other file's fault is reported with its workloads.
                raise
