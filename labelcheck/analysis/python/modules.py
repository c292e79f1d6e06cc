"""Parses Python, and finds the files that imports name."""

import ast
import posixpath
import re
import symtable
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from weakref import WeakValueDictionary

from labelcheck import limits
from labelcheck.analysis.scripts import Script
from labelcheck.errors import InputError
from labelcheck.limits import LimitReached
from labelcheck.source import Source
from labelcheck.unknowns import is_known

_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*+(?:lazy[ \t]++)?(?:from[ \t]++([\w.]++)[ \t]++import\b[ \t]*+"
    r"(\((?>[^()#]++|#.*+)*+\)|[\w, \t*]*+)|import[ \t]++([\w., \t]++))",
    re.MULTILINE,
)
_COMMENT = re.compile(r"#.*")
_END_OF_PART = re.compile(r"(?<=\w)\.|(?<=\S)$")
# Markers are not valid in names, where a shell may have expanded one.
_AS_LETTERS = str.maketrans("\ue000\ue001", "\u02ad\u02ac")
_AS_MARKERS = str.maketrans("\u02ad\u02ac", "\ue000\ue001")
_trees = WeakValueDictionary[str, ast.Module]()  # those that `_parse` still holds, by their text


def parse(script: Script) -> ast.Module:
    """Return a script's syntax tree. Raises InputError."""
    if len(script.text) > limits.PYTHON_CHARS:
        cause = f"Python past the limit of {limits.PYTHON_CHARS:,} characters"
        raise LimitReached(script.locate(0, 0), cause)
    try:
        return _parse(script.text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        start, end = line_extent(Source("", script.text), getattr(error, "lineno", None) or 1)
        raise InputError(script.locate(start, end), "Python that does not parse") from None


def check_syntax(script: Script) -> None:
    """Raise the InputError that `parse` would, in less time and with no tree to keep."""
    if script.text not in _trees:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            if len(script.text) <= limits.PYTHON_CHARS:
                with warnings.catch_warnings(action="ignore"):
                    symtable.symtable(script.text, "", "exec")
                return
        parse(script)


@lru_cache(maxsize=256)
def _parse(text: str) -> ast.Module:
    tree = _trees[text] = parse_python(text if is_known(text) else text.translate(_AS_LETTERS))
    return tree


def parse_python(text: str) -> ast.Module:
    """Parse even newer syntax. Raises SyntaxError, ValueError, RecursionError or MemoryError."""
    with warnings.catch_warnings(action="ignore"):  # about the script's own escapes
        try:
            return ast.parse(text)
        except SyntaxError:
            # Imported here to keep tree-sitter's Python grammar out of start-up.
            from labelcheck.analysis.python.newer_syntax import parse_newer

            return parse_newer(text)


def with_markers(text: str) -> str:
    """Restore the markers in a name or a string of the syntax tree."""
    return text if text.isascii() else text.translate(_AS_MARKERS)


def line_extent(source: Source, number: int) -> tuple[int, int]:
    """Return the start and end offsets of a line, without its indentation."""
    line = source.line(number)
    start = source.line_starts[min(number, len(source.line_starts)) - 1]
    return start + len(line) - len(line.lstrip()), start + len(line)


@lru_cache(maxsize=4096)
def imported_names(text: str) -> list[str]:
    """Return each dotted name that a module may import, with its parents, without parsing it."""
    names = []
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\\\n", " ")
    done = 0
    while (word := text.find("import", done)) >= 0:  # The pattern is tried only from its line on.
        statement = _IMPORT.search(text, max(done, text.rfind("\n", done, word)))
        if statement is None:
            break
        names += _names_of(*statement.groups(""))
        done = statement.end()
    return list(dict.fromkeys(names))


@lru_cache(maxsize=4096)
def _names_of(package: str, members: str, modules: str) -> list[str]:
    """Return the names that one statement may import, each after its parents."""
    written = _COMMENT.sub("", members or modules).strip("()").split(",")
    listed = [each.split()[0] for each in written if each.strip()]
    prefix = f"{package}." if package and not package.endswith(".") else package
    names: dict[str, None] = {}
    for name in (package, *(prefix + each for each in listed if each != "*")):
        if len(name) <= limits.MODULE_NAME_CHARS:
            start = len(package) if package in names else 0
            names |= {name[: end.start()]: None for end in _END_OF_PART.finditer(name, start)}
    return list(names)


def last_name(node: ast.AST) -> str:
    """Return `c` for the expressions `c` and `a.b.c`, and "" for any other node."""
    return getattr(node, "attr", "") or getattr(node, "id", "")


def name_called(node: ast.expr) -> str:
    """Return the last part of the dotted name that a decorator or a call begins with."""
    return last_name(getattr(node, "func", node))


def import_target(name: str, importer: str, roots: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """Return an imported name without its leading dots, and the folders to search for it.

    `importer` is the path of the file that has the import.
    """
    dotted = name.lstrip(".")
    level = len(name) - len(dotted)
    return dotted, (posixpath.join(importer, *[".."] * level),) if level else tuple(roots)


def find_module(
    dotted: str, roots: Sequence[str], read: Callable[[str], Source | None]
) -> tuple[str, Source] | None:
    """Return the path and the text of a module or package, under the first root that has it."""
    for root in roots:
        for path in _files_of(dotted, root):
            if source := read(path):
                return path, source
    return None


@lru_cache(maxsize=16384)
def _files_of(dotted: str, root: str) -> tuple[str, str]:
    stem = posixpath.normpath(posixpath.join(root, dotted.replace(".", "/")))
    return f"{stem}/__init__.py", f"{stem}.py"
