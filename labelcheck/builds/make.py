"""The builds that Makefiles run."""

import posixpath
from collections.abc import Iterator

from labelcheck import limits
from labelcheck.analysis.make.model import Makefile
from labelcheck.analysis.make.running import DEFAULT_NAMES, read_makefile
from labelcheck.analysis.shell.interpreter import Interpreter
from labelcheck.analysis.shell.workspace import WORKSPACE, in_project
from labelcheck.builds.files import BuildFiles
from labelcheck.builds.host import BuildFinder
from labelcheck.builds.source import BuildSource
from labelcheck.formats.build import Build
from labelcheck.knowledge.file_names import folders_above, is_makefile
from labelcheck.limits import Budget


class MakeSource(BuildSource):
    name = "make"

    def __init__(self, files: BuildFiles) -> None:
        super().__init__(files)
        self._included: set[str | None] = set()

    def paths(self) -> Iterator[str]:
        """A file that another includes is read as a part of that one, so fragments come last."""
        paths = [path for path in self.files.scripts if is_makefile(posixpath.basename(path))]
        paths.sort(key=lambda path: posixpath.basename(path) not in DEFAULT_NAMES)
        return (path for path in paths if path not in self._included)

    def builds(self, path: str) -> Iterator[Build]:
        if not self.files.may_build(self.files.text(path)):
            return
        # With `make -f`, it may be run from a folder above its own.
        for folder in folders_above(path):
            host = BuildFinder(self.files)
            makefile = read_makefile(
                host, f"{WORKSPACE}/{folder}".rstrip("/"), [f"{WORKSPACE}/{path}"]
            )
            if makefile is None:
                return
            self._included.update(map(in_project, makefile.paths[1:]))
            try:
                _make_each_target(makefile, host)
            finally:  # past a limit, the builds so far are still builds
                yield from host.builds
            if host.builds or not (host.depends_on_folder or makefile.unread):
                return


def _make_each_target(makefile: Makefile, host: BuildFinder) -> None:
    """Each is a goal of its own, since it hands its variables down to its prerequisites."""
    budget = Budget(limits.MAKE_STEPS, "one Makefile's recipes")
    followed = set()
    for target in makefile.targets:
        for run in makefile.runs([target]):
            if host.is_about_images(run.script.text):
                environment = makefile.environment(run)
                key = (run.script.text, *environment.items())
                if key not in followed:
                    followed.add(key)
                    Interpreter(host, environment, run.variables.folder, budget).run(run.script)
