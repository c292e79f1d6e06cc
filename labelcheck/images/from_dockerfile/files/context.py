"""The build context: the project's files, without those that the ignore file excludes."""

import posixpath
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.source import Source


class BuildContext(NamedTuple):
    """Look-ups by project path. Each raises InputError if the ignore file is unusable."""

    tree: Tree
    folder: str
    ignore_file: str | None

    def is_file(self, path: str) -> bool:
        is_file = self.tree.exists(path) and not self.tree.is_folder(path)
        return is_file and not self.ignores(path)

    def is_folder(self, path: str) -> bool:
        # A `!` pattern may bring back a file from an ignored folder.
        return self.tree.is_folder(path) and (not self.ignores(path) or bool(self.files_in(path)))

    def files_in(self, folder: str) -> list[str]:
        """Return the files in a folder, at any depth."""
        inside = self.tree.files_under(posixpath.join(folder, ""))
        return [path for path in inside if not self.ignores(path)]

    def ignores(self, path: str) -> bool:
        if self.ignore_file is None or path == self.folder:
            return False
        matches = _read_ignore_file(self.tree.read(self.ignore_file))
        return matches(path.removeprefix(self.folder).lstrip("/"))


def context_of(tree: Tree, folder: str, dockerfile: str) -> BuildContext:
    """Return a context with the Dockerfile's own ignore file, or else with the folder's."""
    names = (posixpath.join(folder, name) for name in (".dockerignore", ".containerignore"))
    ignore_file = next(filter(tree.is_file, (f"{dockerfile}.dockerignore", *names)), None)
    return BuildContext(tree, folder, ignore_file)


@lru_cache(maxsize=64)
def _read_ignore_file(source: Source) -> Callable[[str], bool]:
    from pathspec import PathSpec  # slow to import, and most contexts have no ignore file

    patterns = []
    for line, start in zip(source.lines(), source.line_starts, strict=False):
        text = line.strip()
        path = posixpath.normpath("/" + text.removeprefix("!").strip().lstrip("/"))
        if line.startswith("#") or path == "/":
            continue
        if path.replace("**", "*").count("*") > limits.IGNORE_WILDCARDS:
            cause = f"past the limit of {limits.IGNORE_WILDCARDS} wildcards in a pattern"
            raise InputError(source.span(start), cause)
        # Unlike git, Docker anchors every pattern at the context, and `a/*` matches at any depth.
        sign = "!" if text.startswith("!") else ""
        patterns += [sign + path, f"{sign}{path}/**"] if path.endswith("/*") else [sign + path]
    try:
        return cache(PathSpec.from_lines("gitignore", patterns).match_file)
    except ValueError as error:
        raise InputError(source.span(0), f"a pattern is not valid: {error}") from None
