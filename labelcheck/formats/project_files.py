"""The files that a project wants checked, and the missing ones that it may create itself."""

import posixpath
import re
from collections.abc import Callable
from functools import partial

from labelcheck import limits
from labelcheck.config import Config
from labelcheck.files import globs
from labelcheck.files.reads import Memo
from labelcheck.files.tree import Tree
from labelcheck.knowledge import file_names

# A command that writes a file, a checkout's `path:`, or a submodule's `path =`.
_MAKES_FILES = re.compile(
    r"\b(?:clone|cp|mv|ln|mkdir|tar|unzip|rsync|curl|wget|tee)\b|>|\bpath(?::| =)"
)


class ProjectFiles:
    def __init__(self, tree: Tree, config: Config) -> None:
        self.tree = tree
        self.config = config
        self._named: Memo[Callable[[str], bool], list[str]] = Memo(tree.recorder)

    def is_excluded(self, path: str) -> bool:
        return self.config.excludes(path)

    def named(self, is_wanted: Callable[[str], bool]) -> list[str]:
        """Return the files whose path is wanted, except for those that are excluded."""
        select = partial(self._named.get, is_wanted, partial(self._select, is_wanted))
        if is_wanted.__module__ != file_names.__name__:
            return select()  # Its user depends on the whole list of files.
        return self.tree.recorder.aside(select, f"files {is_wanted.__name__}")

    def _select(self, is_wanted: Callable[[str], bool]) -> list[str]:
        return [path for path in filter(is_wanted, self.tree.files) if not self.is_excluded(path)]

    def text(self, path: str) -> str:
        """Return a file's text, or "" if the file cannot be read."""
        source = self.tree.try_read(path)
        return source.text if source else ""

    def glance(self, path: str) -> bytes:
        """Return a file's bytes without zeros, so that UTF-16 spells words as ASCII does."""
        return self.tree.glance(path).replace(b"\0", b"")

    def may_depend_on(self, package: str) -> bool:
        """Return whether a Dockerfile or a list of Python dependencies mentions a package."""
        return any(self.mentions(e, package) for e in self.named(file_names.may_list_dependencies))

    def mentions(self, path: str, *words: str) -> bool:
        """Return whether a file contains one of these lower-case words, without decoding it."""
        data = self.glance(path).lower()
        return any(word.encode() in data for word in words)

    def may_be_made(self, path: str) -> bool:
        """Return whether a missing file may be hidden, generated or fetched before it is used."""
        if self.tree.is_unseen(path) or self.is_excluded(path) or self._is_ignored(path):
            return True
        for other in self.tree.files_under(f"{path}."):
            if file_names.affix(other) is None and not self.is_excluded(other):
                return True  # a template, such as Dockerfile.j2
        while not self.tree.exists(file_names.folder_of(path)):
            path = file_names.folder_of(path)
        name = re.escape(posixpath.basename(path))
        mention = re.compile(rf"(?<![\w.-]){name}(?:\.git)?(?![\w.-])")
        makers = self.named(file_names.may_be_script) + self.named(file_names.is_workflow)
        texts = filter(mention.search, map(self.text, [".gitmodules", *makers]))
        lines = (line for text in texts for line in text.splitlines())
        return any(mention.search(line) and _MAKES_FILES.search(line) for line in lines)

    def _is_ignored(self, path: str) -> bool:
        """Return whether a `.gitignore` covers a path, whether or not the file is on disk."""
        for folder in file_names.folders_above(path):
            patterns = self.text(posixpath.join(folder, ".gitignore")).splitlines()
            for pattern in reversed(patterns[: limits.GITIGNORE_LINES]):
                if globs.matches(path.removeprefix(folder).lstrip("/"), pattern.strip("! ")):
                    return not pattern.startswith("!")
        return False
