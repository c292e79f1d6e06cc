"""What the sources of builds share: the project's files, and what could not be seen in them."""

import posixpath
import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from labelcheck import limits
from labelcheck.config import Config
from labelcheck.files import globs
from labelcheck.files.tree import Tree
from labelcheck.findings import BlindSpot
from labelcheck.knowledge import file_names
from labelcheck.limits import Budget
from labelcheck.source import Span

if TYPE_CHECKING:
    from labelcheck.ci.model import Workflows
    from labelcheck.formats.compose.reader import ComposeReader

_VERB = re.compile(r"b(?:uild|ud|ake)\b")
_BEFORE_VERB = re.compile(
    r"(?:(?:docker|podman|buildah|buildx|nerdctl|engine).{0,60}\s|compose\b[^\n]{0,200}\s(?:--)?)$",
    re.DOTALL,
)
# Comments and messages often speak of builds and of `make`.
_PROSE = re.compile(
    r"""^[ \t]*+(?:#.*+|@?(?:echo|printf) (?>(?:[^\n;&|`(]|(?<=>)&)*)$)""", re.MULTILINE
)
_WORD = re.compile(r"[\w.+-]++")
_URL = re.compile(r"""://[^\s"';&|)]*+""")  # it may end in a name like `install.sh`


class BuildFiles:
    def __init__(self, tree: Tree, config: Config, workflows: Callable[[], "Workflows"]) -> None:
        self.workflows = workflows
        self.tree = tree
        self.config = config
        self.blind_spots: dict[BlindSpot, None] = {}  # a set that keeps its order
        self.bake_budget = Budget(limits.BAKE_CALL_STEPS, "the calls of bake")

    def note(self, span: Span, message: str, is_unread: bool = False) -> None:
        self.blind_spots[BlindSpot(span, message, is_unread)] = None

    def is_excluded(self, path: str) -> bool:
        return globs.matches_any(path, self.config.exclude)

    def named(self, is_wanted: Callable[[str], bool]) -> list[str]:
        """The files whose path is wanted, less those that are excluded."""
        return [path for path in filter(is_wanted, self.tree.files) if not self.is_excluded(path)]

    def text(self, path: str) -> str:
        """Empty if it cannot be read."""
        source = self.tree.try_read(path)
        return source.text if source else ""

    def has_stage(self, dockerfile: str, name: str) -> bool:
        return name.lower() in _stage_names(self.text(dockerfile))

    def may_build(self, text: str) -> bool:
        """A quick look, so that what builds nothing is never parsed."""
        code = _without_prose(text)
        return _runs_a_build(code) or _names_any(code, self._builders)

    @cached_property
    def scripts(self) -> list[str]:
        """Makefiles too."""
        return self.named(file_names.may_be_script)

    @cached_property
    def compose(self) -> "ComposeReader":
        from labelcheck.formats.compose.reader import ComposeReader

        return ComposeReader(self)

    @cached_property
    def _builders(self) -> set[str]:
        """The names by which scripts and Makefiles that run a build are called."""
        paths = (path for path in self.scripts if _runs_a_build(_without_prose(self.text(path))))
        found = set(map(posixpath.basename, paths))
        return found | {"make", "MAKE"} if any(map(file_names.is_makefile, found)) else found


def _without_prose(text: str) -> str:
    return _PROSE.sub("", text.replace("\r", "\n"))


def _runs_a_build(text: str) -> bool:
    starts = (verb.start() for verb in _VERB.finditer(text))
    leads = (text[max(0, at - 220) : at].lower() for at in starts if text[at - 1] in " \t\n-")
    return any(map(_BEFORE_VERB.search, leads))


def _names_any(text: str, words: set[str]) -> bool:
    return bool(words) and not words.isdisjoint(_WORD.findall(_URL.sub("", text)))


@lru_cache(maxsize=64)
def _stage_names(text: str) -> set[str]:
    return set(re.findall(r"\bas\s+(?=(\S+))", text.lower()))
