"""Guesses the context of a build that names none."""

import re
from collections.abc import Iterator

from labelcheck.analysis.shell.workspace import WORKSPACE, WorkspaceHost
from labelcheck.files.tree import Tree, join
from labelcheck.formats.build import comma_fields
from labelcheck.formats.dockerfile.instruction import Instruction
from labelcheck.formats.dockerfile.parser import Dockerfile
from labelcheck.knowledge.file_names import folders_above

_FILE_NAME = re.compile(r"(?<![\w./:$}-])\w[\w./-]*+")
_INSTALLS_PROJECT = re.compile(
    r"""\binstall\s(?>(?:-\S++\s)*)["']?\.(?![\w/])|\b(?:uv sync|poetry install)\b"""
)
_PROJECT_FILES = ("pyproject.toml", "setup.py")


def likely_context(dockerfile: Dockerfile, tree: Tree) -> str:
    """Return the nearest folder above a Dockerfile that holds the most of the files it copies.

    `COPY . …` fits any folder, so the files that the commands name then break the tie.
    """
    instructions = list(dockerfile.instructions())
    copied = {word.strip('"').lstrip("/") for each in instructions for word in _copied(each)}
    copies_all = not copied.isdisjoint((".", "./", "*"))
    named = {word for each in instructions for word in _named(each)} if copies_all else set()

    def holds(folder: str, word: str) -> bool:
        path = join(folder, word)
        if path and "*" in word:
            return bool(WorkspaceHost(tree).glob(f"{WORKSPACE}/{path}"))
        return path is not None and tree.exists(path)

    def score(folder: str) -> tuple[int, int]:
        return sum(holds(folder, w) for w in copied), sum(holds(folder, w) for w in named)

    folders = folders_above(dockerfile.path)
    return max(folders, key=score) if len(folders) > 1 else ""


def _copied(instruction: Instruction) -> Iterator[str]:
    """Yield the paths that an instruction takes from the context."""
    if instruction.keyword in ("COPY", "ADD") and not instruction.flag_values("from"):
        yield from (instruction.json_words() or instruction.text.split())[:-1]
    for fields in map(comma_fields, instruction.flag_values("mount")):
        if fields.get("type", "bind") == "bind" and "from" not in fields:
            yield fields.get("source") or fields.get("src") or "."


def _named(instruction: Instruction) -> Iterator[str]:
    if instruction.keyword in ("RUN", "CMD", "ENTRYPOINT"):
        yield from (word for word in _FILE_NAME.findall(instruction.text) if "." in word)
        if _INSTALLS_PROJECT.search(instruction.text):
            yield from _PROJECT_FILES
