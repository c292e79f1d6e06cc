"""The build context: the project's files, less those that its ignore file leaves out."""

import posixpath
from collections.abc import Callable
from functools import cache, cached_property, lru_cache

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.source import Source


class BuildContext:
    """Paths are the project's. Methods raise InputError for an ignore file that is unusable."""

    def __init__(self, tree: Tree, folder: str, ignore_file: str | None) -> None:
        self.tree = tree
        self.folder = folder
        self.ignore_file = ignore_file

    def is_file(self, path: str) -> bool:
        is_file = self.tree.exists(path) and not self.tree.is_folder(path)
        return is_file and not self.ignores(path)

    def is_folder(self, path: str) -> bool:
        # A `!` pattern may bring back a file from an ignored folder.
        return self.tree.is_folder(path) and (not self.ignores(path) or bool(self.files_in(path)))

    def files_in(self, folder: str) -> list[str]:
        """At any depth."""
        inside = self.tree.files_under(posixpath.join(folder, ""))
        return [path for path in inside if not self.ignores(path)]

    def ignores(self, path: str) -> bool:
        return path != self.folder and self._matcher(path.removeprefix(self.folder).lstrip("/"))

    @cached_property
    def _matcher(self) -> Callable[[str], bool]:
        if self.ignore_file is None:
            return lambda _: False
        return _read_ignore_file(self.tree.read(self.ignore_file))


def ignore_file_of(tree: Tree, folder: str, dockerfile: str) -> str | None:
    """A Dockerfile's own ignore file replaces the context's. Only Podman reads the last."""
    names = (posixpath.join(folder, name) for name in (".dockerignore", ".containerignore"))
    return next(filter(tree.is_file, (f"{dockerfile}.dockerignore", *names)), None)


@lru_cache(maxsize=64)
def _read_ignore_file(source: Source) -> Callable[[str], bool]:
    from pathspec import PathSpec

    patterns = []
    for line, start in zip(source.lines(), source.line_starts, strict=False):
        text = line.strip()
        path = posixpath.normpath("/" + text.removeprefix("!").strip().lstrip("/"))
        if line.startswith("#") or path == "/":
            continue
        if path.replace("**", "*").count("*") > limits.IGNORE_WILDCARDS:
            cause = f"past the limit of {limits.IGNORE_WILDCARDS} wildcards in a pattern"
            raise InputError(source.span(start), cause)
        # Unlike git, Docker anchors every pattern at the context, and `a/*` takes in all below.
        sign = "!" * text.startswith("!")
        patterns += [sign + path, f"{sign}{path}/**"] if path.endswith("/*") else [sign + path]
    try:
        return cache(PathSpec.from_lines("gitignore", patterns).match_file)
    except ValueError as error:
        raise InputError(source.span(0), f"a pattern is not valid: {error}") from None
