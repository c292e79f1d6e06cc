"""A host for scripts that run in a checkout of the project."""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import lru_cache

from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.process import Shell, ShellHost
from labelcheck.files.tree import Tree, join
from labelcheck.source import Source
from labelcheck.unknowns import is_known

# The project's root as scripts see it, so that no path of the real machine reaches them.
WORKSPACE = "/workspace/checkout"


@lru_cache(maxsize=4096)
def in_project(path: str) -> str | None:
    """Return the project's name for an absolute path, if the path is known and lies inside."""
    path = posixpath.normpath(path) + "/"
    if is_known(path) and path.startswith(WORKSPACE + "/"):
        return join("", path[len(WORKSPACE) + 1 :])
    return None


class WorkspaceHost(ShellHost):
    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def run(self, command: Command, shell: Shell) -> Outcome | None:
        if command.program == "git" and "--show-toplevel" in command.args:
            return Outcome(Status.TRUE, WORKSPACE)
        return None

    def name_of(self, path: str) -> str | None:
        """Return the project's name for an absolute path; None if the path lies outside."""
        return in_project(path)

    def read(self, path: str) -> Source | None:
        name = self.name_of(path)
        return self.tree.try_read(name) if name else None

    def exists(self, path: str) -> bool | None:
        # An earlier command may have created a file that the project lacks.
        name = in_project(path)
        return True if name is not None and self.tree.exists(name) else None

    def glob(self, pattern: str) -> list[str] | None:
        name = in_project(pattern)
        if not name:
            return []
        prefix, wanted = re.split(r"[*?[]", name)[0], name.split("/")
        nearby = self.tree.files_under(prefix)
        heads = dict.fromkeys(tuple(file.split("/")[: len(wanted)]) for file in nearby)
        found = (h for h in heads if len(h) == len(wanted) and all(map(fnmatchcase, h, wanted)))
        return [posixpath.join(WORKSPACE, *head) for head in found]
