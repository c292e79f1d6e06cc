"""Tells the imports that code needs from those that it can do without."""

import ast
from collections.abc import Callable, Iterable, Iterator

from labelcheck.analysis.python.modules import imported_names, parse
from labelcheck.analysis.scripts import Script
from labelcheck.errors import InputError
from labelcheck.source import Source

_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}


def is_only_optional(sources: Iterable[Source], matches: Callable[[str], bool]) -> bool:
    """Return whether the sources import a name that `matches`, and can do without every one."""
    importing = [
        source
        for source in sources
        if source.path.endswith(".py") and any(map(matches, top_level_imports(source)))
    ]
    try:
        trees = (parse(Script.of_file(source, source.path)) for source in importing)
        required = (name for tree in trees for name in _required_imports(tree))
        return bool(importing) and not any(map(matches, required))
    except InputError:
        return False


def top_level_imports(source: Source) -> list[str]:
    return [name for name in imported_names(source.text) if "." not in name]


def _required_imports(tree: ast.Module) -> Iterator[str]:
    waiting: list[ast.AST] = [tree]
    for node in waiting:
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.Try) and any(map(_survives_import_error, node.handlers)):
            waiting += [*node.handlers, *node.finalbody]
        elif isinstance(node, ast.If) and "TYPE_CHECKING" in _names_in(node.test):
            waiting += node.body if isinstance(node.test, ast.UnaryOp) else node.orelse
        else:
            waiting += ast.iter_child_nodes(node)


def _survives_import_error(handler: ast.ExceptHandler) -> bool:
    """Return whether a handler survives a failed import. One that raises or exits does not."""
    if handler.type is None or not _names_in(handler.type) & _IMPORT_ERRORS:
        return False
    raises = any(isinstance(node, ast.Raise) for node in ast.walk(handler))
    return not (raises or "exit" in _names_in(handler))


def _names_in(tree: ast.AST) -> set[str]:
    return {getattr(node, "id", "") or getattr(node, "attr", "") for node in ast.walk(tree)}
