"""Names as they are written in Python source."""

import ast
import posixpath
from collections.abc import Sequence


def last_name(node: ast.AST) -> str:
    """Return `c` for the expressions `c` and `a.b.c`, and "" for any other node."""
    return getattr(node, "attr", "") or getattr(node, "id", "")


def import_target(name: str, importer: str, roots: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """Return an imported name without its leading dots, and the folders to search for it.

    `importer` is the path of the file that has the import.
    """
    dotted = name.lstrip(".")
    level = len(name) - len(dotted)
    return dotted, (posixpath.join(importer, *[".."] * level),) if level else tuple(roots)
