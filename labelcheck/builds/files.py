"""What the sources of builds share, and a quick test for text that may build an image."""

import posixpath
import re
from collections.abc import Callable
from functools import lru_cache

from labelcheck.ci.model import Workflows
from labelcheck.files.reads import Memo
from labelcheck.formats.compose.reader import ComposeReader
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.knowledge import file_names

_VERB = re.compile(r"b(?:uild|ud|ake)\b")
_BEFORE_VERB = re.compile(
    r"(?:(?:docker|podman|buildah|buildx|nerdctl|engine).{0,60}\s|compose\b[^\n]{0,200}\s(?:--)?)$",
    re.DOTALL,
)
# Comments and messages often mention builds and `make`.
_PROSE = re.compile(
    r"""^[ \t]*+(?:#.*+|@?(?:echo|printf) (?>(?:[^\n;&|`(]|(?<=>)&)*)$)""", re.MULTILINE
)
_WORD = re.compile(r"[\w.+-]++")
_URL = re.compile(r"""://[^\s"';&|)]*+""")  # it may end in a name like `install.sh`


class BuildFiles(ProjectFiles):
    def __init__(self, compose: ComposeReader, workflows: Callable[[], Workflows]) -> None:
        super().__init__(compose.files.tree, compose.files.config)
        self.compose = compose
        self.workflows = workflows
        self._builders: Memo[None, set[str]] = Memo(self.tree.recorder)

    @property
    def scripts(self) -> list[str]:
        """The project's shell scripts and Makefiles."""
        return self.named(file_names.may_be_script)

    def has_stage(self, dockerfile: str, name: str) -> bool:
        return name.lower() in _stage_names(self.text(dockerfile))

    def may_build(self, text: str) -> bool:
        """Return whether a script's text may build an image, so that no other is parsed."""
        code = _without_prose(text)
        return _runs_a_build(code) or _names_any(
            code, self._builders.get(None, self._find_builders)
        )

    def _find_builders(self) -> set[str]:
        """Return the names that call the scripts and Makefiles which run a build."""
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
