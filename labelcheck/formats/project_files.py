"""The files that a project wants checked, and the missing ones that it may create itself."""

import posixpath
import re
from collections.abc import Callable
from functools import partial

from labelcheck.config import Config
from labelcheck.files import globs
from labelcheck.files.reads import Memo
from labelcheck.files.tree import Tree
from labelcheck.knowledge import file_names

_MAKES_FILES = re.compile(r"\b(?:clone|cp|mv|ln|mkdir|tar|unzip|rsync|curl|wget|tee)\b|>|\bpath:")


class ProjectFiles:
    def __init__(self, tree: Tree, config: Config) -> None:
        self.tree = tree
        self.config = config
        self._named: Memo[Callable[[str], bool], list[str]] = Memo(tree.recorder)

    def is_excluded(self, path: str) -> bool:
        return globs.matches_any(path, self.config.exclude)

    def named(self, is_wanted: Callable[[str], bool]) -> list[str]:
        """Return the files whose path is wanted, except for those that are excluded."""
        return self._named.get(is_wanted, partial(self._select, is_wanted))

    def _select(self, is_wanted: Callable[[str], bool]) -> list[str]:
        return [path for path in filter(is_wanted, self.tree.files) if not self.is_excluded(path)]

    def text(self, path: str) -> str:
        """Return a file's text, or "" if the file cannot be read."""
        source = self.tree.try_read(path)
        return source.text if source else ""

    def may_be_made(self, path: str) -> bool:
        """Return whether a missing file may be hidden, generated or fetched before it is used."""
        if self.tree.why_hidden(path) or self.is_excluded(path):
            return True
        for other in self.tree.files_under(f"{path}."):
            if file_names.affix(other) is None and not self.is_excluded(other):
                return True  # a template, such as Dockerfile.j2
        while not self.tree.exists(file_names.folder_of(path)):
            path = file_names.folder_of(path)
        name = re.escape(posixpath.basename(path))
        mention = re.compile(rf"(?<![\w.-]){name}(?:\.git)?(?![\w.-])")
        if any(mention.search(self.text(each)) for each in self.named(_lists_absent_files)):
            return True
        makers = self.named(file_names.may_be_script) + self.named(file_names.is_workflow)
        texts = filter(mention.search, map(self.text, makers))
        lines = (line for text in texts for line in text.splitlines())
        return any(mention.search(line) and _MAKES_FILES.search(line) for line in lines)


def _lists_absent_files(path: str) -> bool:
    return path.endswith((".gitignore", ".gitmodules"))
