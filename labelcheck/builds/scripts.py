"""The builds that shell scripts and Makefiles run."""

import posixpath
from abc import abstractmethod
from collections.abc import Iterator

from labelcheck import limits
from labelcheck.analysis.make.running import DEFAULT_NAMES, read_makefile
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.builtins import is_shell_script
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.workspace import WORKSPACE, in_project
from labelcheck.builds.host import BuildFinder
from labelcheck.builds.source import BuildFiles, BuildSource
from labelcheck.formats.build import Build
from labelcheck.knowledge.file_names import PLAIN_NAMES, folders_above, is_among_tests, is_makefile
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Span


class _CommandSource(BuildSource):
    """A file of commands. Its working folder is unknown, so each one above it is tried."""

    @abstractmethod
    def follow(self, path: str, cwd: str, host: BuildFinder) -> None:
        """Follow a file's commands from an absolute folder. Raises LimitReached."""

    def builds(self, path: str) -> Iterator[Build]:
        if not self.files.may_build(self.files.text(path)):
            return
        for folder in folders_above(path):
            host = BuildFinder(self)
            try:
                self.follow(path, f"{WORKSPACE}/{folder}".rstrip("/"), host)
            except LimitReached as error:
                self.note(Span(path), f"only some of its builds are read: {error.cause}")
                break
            if host.builds or not host.depends_on_folder:
                break
        yield from host.builds
        # A Dockerfile counts as missing only if it is missing from the root too.
        if not folder:
            yield from (b for b in host.of_missing_files if b.dockerfile not in PLAIN_NAMES)


class ScriptSource(_CommandSource):
    name = "script"
    must_be_readable = True

    @staticmethod
    def paths(files: BuildFiles) -> list[str]:
        paths = (path for path in files.scripts if not is_among_tests(path))
        return [path for path in paths if not is_makefile(posixpath.basename(path))]

    def follow(self, path: str, cwd: str, host: BuildFinder) -> None:
        script = Script.of_file(self.tree.read(path), f"{WORKSPACE}/{path}")
        if is_shell_script(path, script.text):
            ShellInterpreter(host, {}, cwd).run(script, arguments=None)


class MakeSource(_CommandSource):
    name = "make"

    @staticmethod
    def paths(files: BuildFiles) -> list[str]:
        """Return the Makefiles. Fragments come last, so that included ones can be skipped."""
        paths = [path for path in files.scripts if is_makefile(posixpath.basename(path))]
        return sorted(paths, key=lambda path: posixpath.basename(path) not in DEFAULT_NAMES)

    def follow(self, path: str, cwd: str, host: BuildFinder) -> None:
        """Make each target alone, because a target passes its variables to its prerequisites."""
        makefile = read_makefile(host, cwd, [f"{WORKSPACE}/{path}"])
        host.depends_on_folder = True
        if makefile is None:
            return
        self.included.update(filter(None, map(in_project, makefile.paths[1:])))
        budget = Budget(limits.MAKE_STEPS, "one Makefile's recipes")
        followed = set()
        for run in (run for target in makefile.targets for run in makefile.runs([target])):
            if host.is_about_images(run.script.text):
                environment = makefile.environment(run)
                key = (run.script.text, *environment.items())
                if key not in followed:
                    followed.add(key)
                    ShellInterpreter(host, environment, cwd, budget).run(run.script)
