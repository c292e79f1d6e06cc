"""The builds that shell scripts run."""

import posixpath
from collections.abc import Iterator, Sequence

from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.builtins import is_shell_script
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.builds.files import BuildFiles
from labelcheck.builds.host import BuildFinder
from labelcheck.builds.source import BuildSource
from labelcheck.formats.build import Build
from labelcheck.knowledge.file_names import PLAIN_NAMES, folders_above, is_among_tests, is_makefile
from labelcheck.limits import LimitReached
from labelcheck.source import Source, Span


class ScriptSource(BuildSource):
    name = "script"
    must_be_readable = True

    @staticmethod
    def paths(files: BuildFiles) -> list[str]:
        paths = (path for path in files.scripts if not is_among_tests(path))
        return [path for path in paths if not is_makefile(posixpath.basename(path))]

    def builds(self, path: str) -> Iterator[Build]:
        source = self.tree.try_read(path)
        if not (
            source and self.files.may_build(source.text) and is_shell_script(path, source.text)
        ):
            return
        # Nothing says where a script is run from, so each folder from its own upward is tried.
        hosts = []
        for folder in folders_above(path):
            hosts.append(BuildFinder(self))
            is_whole = self._follow(source, folder, hosts[-1])
            if hosts[-1].builds or not (is_whole and hosts[-1].depends_on_folder):
                yield from hosts[-1].builds
                break
        yield from _missing_from_all(hosts)

    def _follow(self, source: Source, folder: str, host: BuildFinder) -> bool:
        """Follow a script from a folder, and return whether it was followed to its end."""
        script = Script.of_file(source, f"{WORKSPACE}/{source.path}")
        try:
            ShellInterpreter(host, {}, posixpath.join(WORKSPACE, folder)).run(
                script, arguments=None
            )
        except LimitReached as error:
            self.note(Span(source.path), f"only some of its builds are read: {error.cause}")
            return False
        return True


def _missing_from_all(hosts: Sequence[BuildFinder]) -> Iterator[Build]:
    """Yield the builds whose Dockerfile no folder has, except for a plain `docker build .`."""
    found = {build.origin for host in hosts for build in host.builds}
    for build in hosts[-1].of_missing_files:
        if build.origin not in found and build.dockerfile not in PLAIN_NAMES:
            yield build
