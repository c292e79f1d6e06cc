"""Where the project's files are, as a job's steps and containers see them."""

import posixpath
import re
from typing import NamedTuple

from labelcheck.analysis.shell.workspace import WORKSPACE, in_project
from labelcheck.ci.gpus.visibility import Container
from labelcheck.files.tree import Tree
from labelcheck.unknowns import as_pattern, is_known, origins, unknown

# The workspace's full path in a job's container or on a runner. It repeats the repository's name.
_FULL_WORKSPACE = re.compile(r"(?:/__w|/home/runner/work)/([^/]+)/\1(?=/|$)")

TASK_COPY = "/queue/copy"  # a queue task's own copy of the checkout, deleted when it ends


class Checkout(NamedTuple):
    ours: tuple[str, ...] = ()  # folders that the project is checked out or copied to
    is_foreign: bool = False  # the workspace holds another repository
    made: frozenset[str] = frozenset()  # what earlier commands may have put under .github/
    parts: tuple[tuple[str, str], ...] = ()  # copies of the project's folders, with their names
    is_altered: bool = False  # another revision, or an archive, may have put files in it

    def name_of(self, path: str, container: Container | None) -> str | None:
        """Return the project's name for an absolute path; None if it lies outside."""
        if path.startswith(("/__w/", "/home/")) and (match := _FULL_WORKSPACE.match(path)):
            path = WORKSPACE + path[match.end() :]
        path = _host_path(path, container)
        if _is_under(path, TASK_COPY):
            path = WORKSPACE + path[len(TASK_COPY) :]
        for folder, name in self.parts:
            if _is_under(path, folder):
                return name + path[len(folder) :]
        for folder in self.ours:
            if _is_under(path, folder):
                return in_project(WORKSPACE + path[len(folder) :])
        return None if self.is_foreign else in_project(path)

    def is_private(self, path: str, container: Container | None) -> bool:
        """Return whether a path lies in a queue task's own copy of the checkout."""
        return _is_under(_host_path(path, container), TASK_COPY)

    def with_made(self, name: str | None) -> "Checkout":
        if name is None or "/.github" not in f"/{name}":
            return self
        return self._replace(made=self.made | {name})

    def with_copy(self, folder: str) -> "Checkout":
        """Return the checkout after the whole project is copied to `folder`."""
        if folder in self.ours or not is_known(folder) or _is_under(WORKSPACE, folder):
            return self
        return self._replace(ours=(*self.ours, folder))

    def with_part(self, target: str, name: str) -> "Checkout":
        """Return the checkout after the project's folder `name` is copied into `target`."""
        if not is_known(target) or _is_under(target, WORKSPACE):
            return self
        part = (posixpath.join(target, posixpath.basename(name)), name)
        return self if part in self.parts else self._replace(parts=(*self.parts, part))

    def with_repository(self, repository: str, path: str) -> "Checkout":
        """Return the checkout after `actions/checkout` has run with these inputs."""
        if not (repository or path or self.is_foreign):
            return self
        folder = posixpath.normpath(posixpath.join(WORKSPACE, path))
        is_ours = not repository or not is_known(repository)
        if folder == WORKSPACE:
            return self._replace(is_foreign=not is_ours)
        return self._replace(ours=(*self.ours, folder)) if is_ours else self

    def lacks(self, name: str, tree: Tree) -> bool:
        """Return whether a path under `.github/` is certain to be absent when the job runs."""
        folder, found, _ = f"/{name}".partition("/.github/")
        if not found or tree.exists(name) or any(_is_under(name, each) for each in self.made):
            return False
        if tree.why_hidden(name):  # It lies in a submodule, or git ignores it.
            return False
        # A folder that the project does not hold is a clone or a submodule, with its own files.
        return not folder or bool(tree.files_under(folder[1:] + "/"))


def may_be_other_files(repository: str, ref: str) -> bool:
    """Return whether a checkout that is taken for the project may be of something else."""
    if is_known(repository):
        return not repository and is_known(ref) and ref not in ("", "main", "master")
    is_own = all(origin.startswith("github_") for origin in origins(repository))
    return not is_own or bool(as_pattern(repository).strip("*/"))


def is_scratch(path: str) -> bool:
    """Return whether a path belongs to the job, and not to its host."""
    return path.startswith(
        (WORKSPACE, "/tmp/", "/dev/null", "/dev/std", "/runner/", unknown("GITHUB_STEP_SUMMARY"))
    )


def _host_path(path: str, container: Container | None) -> str:
    """Translate a container's path to the host's, if one of its mounts covers the path."""
    path = posixpath.normpath(path)
    if container and not _is_under(path, WORKSPACE):
        for inside, outside in sorted(container.mounts, reverse=True):
            if _is_under(path, inside):
                return outside + path[len(inside) :]
    return path


def _is_under(path: str, folder: str) -> bool:
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/")
