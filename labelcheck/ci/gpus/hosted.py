"""Which shell is worth following on GitHub's own runners, where there is no GPU to take."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from labelcheck.analysis.make.running import PROGRAMS as MAKE
from labelcheck.files.tree import Tree
from labelcheck.knowledge.tools import pattern

_WORD = re.compile(r"[\w.][\w.+-]*+")
_MODULE = re.compile(r" -m ++([\w.]++)")
_COMMENT = re.compile(r"^[ \t]*+#.*+", re.MULTILINE)


class HostedScreen:
    """Goes by the text alone. Scripts are matched by their names, so it errs towards following."""

    def __init__(self, tree: Tree, queue_scripts: Collection[str]) -> None:
        self._tree = tree
        self._queue_scripts = frozenset(queue_scripts)
        self._leads: dict[str, set[str] | None] = {}  # by path

    def may_matter(self, text: str) -> bool:
        """Whether it, or a script that it names, may start GPU work or leave a value to a step."""
        paths = self._leads_of(text)
        waiting, seen = list(paths or ()), set(paths or ())
        for path in waiting:
            if path not in self._leads:
                self._leads[path] = self._leads_of_file(path)
            if (paths := self._leads[path]) is None:
                break
            waiting += paths - seen
            seen |= paths
        return paths is None

    def _leads_of_file(self, path: str) -> set[str] | None:
        source = self._tree.try_read(path)
        if source is None:
            return set()
        if path.endswith(".py"):  # on these runners, Python is followed only to the queue
            return None if any(name in source.text for name in self._queue_scripts) else set()
        return self._leads_of(source.text)

    def _leads_of(self, text: str) -> set[str] | None:
        """The scripts that it names; None if it matters by itself."""
        text = _COMMENT.sub("", text.replace("\r", "\n"))
        words = set(_WORD.findall(text))
        words.update(f"{module.rpartition('.')[2]}.py" for module in _MODULE.findall(text))
        if pattern("hosted", "telling").search(text) or not self._queue_scripts.isdisjoint(words):
            return None
        return {path for word in words & self._scripts.keys() for path in self._scripts[word]}

    @cached_property
    def _scripts(self) -> dict[str, list[str]]:
        """By the word that calls them."""
        scripts = defaultdict(list)
        for path in self._tree.files:
            name = path.rpartition("/")[2]
            if name.lower().endswith(("makefile", ".mk")):
                for program in MAKE:
                    scripts[program].append(path)
            elif pattern("hosted", "scripts").fullmatch(name):
                scripts[name].append(path)
        return scripts
