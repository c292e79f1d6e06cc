"""Decides which shell is worth following on GitHub's own runners, which have no GPU to take."""

import re
from collections import defaultdict
from functools import partial

from labelcheck.analysis.make.running import PROGRAMS as MAKE
from labelcheck.ci.gpus.signs import has_sign
from labelcheck.config import GpuQueue
from labelcheck.files.reads import Memo
from labelcheck.files.tree import Tree
from labelcheck.knowledge.tools import pattern

_WORD = re.compile(r"[\w.][\w.+-]*+")
_MODULE = re.compile(r" -m ++([\w.]++)")
_COMMENT = re.compile(r"^[ \t]*+#.*+", re.MULTILINE)


class HostedScreen:
    """Searches a script's text for signs of GPU work. When in doubt, the script is followed."""

    def __init__(self, tree: Tree, queue: GpuQueue) -> None:
        scripts = (queue.command.partition(" ")[0], queue.release, *queue.allocators)
        self.queue_scripts = frozenset(script.rpartition("/")[2] for script in scripts)
        self._tree = tree
        self._called = Memo[str, set[str] | None](tree.recorder)  # by path
        self._index = Memo[None, dict[str, list[str]]](tree.recorder)

    def may_matter(self, text: str) -> bool:
        """Return whether `text`, or a script that it names, may start GPU work or set a value."""
        paths = self._scripts_named_in(text)
        waiting, seen = list(paths or ()), set(paths or ())
        for path in waiting:
            paths = self._called.get(path, partial(self._scripts_called_by, path))
            if paths is None:
                break
            waiting += paths - seen
            seen |= paths
        return paths is None

    def _scripts_called_by(self, path: str) -> set[str] | None:
        if path.endswith(".py"):  # on these runners, Python is followed only to the queue
            data = self._tree.glance(path)
            return None if any(name.encode() in data for name in self.queue_scripts) else set()
        source = self._tree.try_read(path)
        return self._scripts_named_in(source.text) if source else set()

    def _scripts_named_in(self, text: str) -> set[str] | None:
        """Return the paths of the scripts that `text` names; None if `text` itself matters."""
        text = _COMMENT.sub("", text.replace("\r", "\n"))
        if has_sign("hosted", "relevant", text):
            return None
        words = set(_WORD.findall(text))
        words.update(f"{module.rpartition('.')[2]}.py" for module in _MODULE.findall(text))
        if not self.queue_scripts.isdisjoint(words):
            return None
        scripts = self._index.get(None, self._unmarked_scripts)
        paths = {path for word in words & scripts.keys() for path in scripts[word]}
        # Each of these is asked for by name, so that a new script leaves other workflows cached.
        marked = filter(
            pattern("hosted", "marked_scripts").fullmatch, (w for w in words if "." in w)
        )
        return paths.union(*map(self._tree.files_called, marked))

    def _unmarked_scripts(self) -> dict[str, list[str]]:
        """Return the Makefiles and the files with no extension, by the word that calls them."""
        scripts = defaultdict(list)
        for path in self._tree.files_matching(pattern("hosted", "unmarked_scripts").pattern):
            name = path.rpartition("/")[2]
            for word in MAKE if name.lower().endswith(("makefile", ".mk")) else (name,):
                scripts[word].append(path)
        return scripts
