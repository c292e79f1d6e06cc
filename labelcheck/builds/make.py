"""The builds that Makefiles run."""

import posixpath
from collections.abc import Iterator

from labelcheck import limits
from labelcheck.analysis.make.model import Makefile
from labelcheck.analysis.make.running import DEFAULT_NAMES, read_makefile
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.workspace import WORKSPACE, in_project
from labelcheck.builds.files import BuildFiles
from labelcheck.builds.host import BuildFinder
from labelcheck.builds.source import BuildSource
from labelcheck.formats.build import Build
from labelcheck.knowledge.file_names import folders_above, is_makefile
from labelcheck.limits import Budget


class MakeSource(BuildSource):
    name = "make"

    @staticmethod
    def paths(files: BuildFiles) -> list[str]:
        """Return the Makefiles. Fragments come last, so that included ones can be skipped."""
        paths = [path for path in files.scripts if is_makefile(posixpath.basename(path))]
        return sorted(paths, key=lambda path: posixpath.basename(path) not in DEFAULT_NAMES)

    def builds(self, path: str) -> Iterator[Build]:
        if not self.files.may_build(self.files.text(path)):
            return
        # With `make -f`, it may be run from a folder above its own.
        for folder in folders_above(path):
            host = BuildFinder(self)
            makefile = read_makefile(
                host, f"{WORKSPACE}/{folder}".rstrip("/"), [f"{WORKSPACE}/{path}"]
            )
            if makefile is None:
                return
            self.included.update(filter(None, map(in_project, makefile.paths[1:])))
            try:
                _make_each_target(makefile, host)
            finally:  # The builds that were found before a limit was reached still count.
                yield from host.builds
            if host.builds or not (host.depends_on_folder or makefile.unread):
                return


def _make_each_target(makefile: Makefile, host: BuildFinder) -> None:
    """Make each target separately, because a target passes its variables to its prerequisites."""
    budget = Budget(limits.MAKE_STEPS, "one Makefile's recipes")
    followed = set()
    for target in makefile.targets:
        for run in makefile.runs([target]):
            if host.is_about_images(run.script.text):
                environment = makefile.environment(run)
                key = (run.script.text, *environment.items())
                if key not in followed:
                    followed.add(key)
                    ShellInterpreter(host, environment, run.variables.folder, budget).run(
                        run.script
                    )
