"""Matches the patterns under a trigger's `paths` against the project's files, as GitHub does."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from labelcheck import limits
from labelcheck.ci.runs.model import UnmatchedPattern
from labelcheck.errors import nearest
from labelcheck.files.tree import NEVER_ENTERED, Tree
from labelcheck.limits import Budget
from labelcheck.source import Span

# A wildcard, or else one character or a range, with its `?` or `+`.
_TOKEN = re.compile(r"(\*\*+/|\*\*+|\*)|(\[[^\]]+\]|\\.|.)([?+]?)", re.DOTALL)
_SUBMODULE = re.compile(r'(?m)^[ \t]*path[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])')
_SPECIAL = re.compile(r"[*?+\[\]\\]")


class _Token(NamedTuple):
    wildcard: str
    characters: str
    repeat: str

    @property
    def literal(self) -> str | None:
        is_range = len(self.characters) > 2
        return None if self.wildcard or self.repeat or is_range else self.characters[-1]

    def accepts(self, character: str) -> bool:
        if self.wildcard:
            return self.wildcard != "*" or character != "/"
        if len(self.characters) <= 2:
            return character == self.characters[-1]
        ranges = re.findall(r"(.)(?:-(.))?", self.characters[1:-1])
        return any(first <= character <= (last or first) for first, last in ranges)


class FilterPattern:
    """One pattern. It is matched without backtracking, since `**a**a**a**b` could take hours."""

    def __init__(self, text: str) -> None:
        self._tokens = [_Token(*each) for each in _TOKEN.findall(text)]
        self.literals = "".join(token.literal or "\0" for token in self._tokens).split("\0")

    def matches(self, path: str, budget: Budget) -> bool:
        if not (path.endswith(self.literals[-1]) and all(each in path for each in self.literals)):
            return False
        tokens, states = self._tokens, set(self._skipping(0))
        for character in path:
            budget.spend(len(states))
            accepting = [at for at in states if at < len(tokens) and tokens[at].accepts(character)]
            states = {at for at in accepting if tokens[at].wildcard or tokens[at].repeat == "+"}
            for at in accepting:
                if character == "/" or not tokens[at].wildcard.endswith("/"):
                    states.update(self._skipping(at + 1))
            if not states:
                return False
        return len(tokens) in states

    def _skipping(self, at: int) -> Iterator[int]:
        """Yield a position, and each later one that is reached by skipping optional tokens."""
        yield at
        while at < len(self._tokens) and (
            self._tokens[at].wildcard or self._tokens[at].repeat == "?"
        ):
            at += 1
            yield at


class PathFilters:
    """Finds the patterns of one workflow that match no file. Methods raise LimitReached."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._budget = Budget(limits.FILTER_STEPS, "one workflow's path filters")
        modules = tree.try_read(".gitmodules")
        # A change in a submodule is a change of its own path.
        self._submodules = _SUBMODULE.findall(modules.text) if modules else []

    def unmatched(self, text: str, span: Span) -> UnmatchedPattern | None:
        if self._matches(text) or self._may_match_unlisted(FilterPattern(text)):
            return None
        similar = self._similar(text, span.path)
        return UnmatchedPattern(text, span, next(filter(self._matches, similar), ""))

    def _matches(self, text: str) -> bool:
        """Return whether a file matches. If one does, the answer depends on that file alone."""
        pattern, found = FilterPattern(text), None
        try:
            found = self._tree.recorder.aside(partial(self._first_match, pattern))
        finally:
            if found is None or not self._tree.exists(found):
                self._tree.files_under(pattern.literals[0])
        return found is not None

    def _first_match(self, pattern: FilterPattern) -> str | None:
        paths = [*self._tree.files_under(pattern.literals[0]), *self._submodules]
        self._budget.spend((len(paths) // 20 + 1) * len(pattern.literals))
        return next((path for path in paths if pattern.matches(path, self._budget)), None)

    def _may_match_unlisted(self, pattern: FilterPattern) -> bool:
        """Return whether git may track a matching file that the tree does not list."""
        start = pattern.literals[0]
        if not NEVER_ENTERED.isdisjoint("/".join(pattern.literals).split("/")):
            return True
        if any(f"{start}/".startswith(f"{path}/") for path in self._submodules):
            return True
        for part in self._tree.unseen:
            if part.files is not None:
                if any(pattern.matches(path, self._budget) for path in (part.path, *part.files)):
                    return True
            elif part.path not in self._submodules and (
                f"{start}/".startswith(f"{part.path}/") or part.path.startswith(start)
            ):
                return True
        return False

    def _similar(self, text: str, workflow: str) -> Iterator[str]:
        """Yield the patterns that may have been meant, the likeliest first."""
        text = re.sub(r"^(\.?/)+", "", text.strip()).rstrip("/")
        folder, name = posixpath.split(text)
        if not name:
            return
        yield from (text, f"{text}/**", text.replace("+", r"\+"), text.replace("\\", "/"))
        if _SPECIAL.search(text):
            yield posixpath.join(folder, "**", name)
            if name.startswith("."):  # an extension without its `*`
                yield posixpath.join(folder, f"*{name}")
            return
        if folder == posixpath.dirname(workflow):  # most often the workflow's own former name
            yield workflow
        siblings = self._tree.files_under(posixpath.join(folder, ""))
        moved = [path for path in siblings if posixpath.basename(path) == name]
        names = [posixpath.basename(path) for path in siblings if posixpath.dirname(path) == folder]
        if len(moved) == 1:
            yield moved[0]
        elif near := nearest(name, names[: limits.SUGGESTED_NAMES], cutoff=0.75):
            yield posixpath.join(folder, near)
