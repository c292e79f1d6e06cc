"""Reads a Python project's dependencies from `setup.py` or `setup.cfg`."""

import ast
from collections.abc import Mapping

from labelcheck import limits
from labelcheck.analysis.python.modules import parse_python
from labelcheck.errors import InputError
from labelcheck.formats.dependencies.pyproject import MAIN, PythonProject, Section
from labelcheck.formats.dependencies.requirements import (
    Include,
    Item,
    parse_requirement,
)
from labelcheck.formats.dependencies.tables import (
    ini_values,
)
from labelcheck.knowledge.pypi import normalise
from labelcheck.limits import Budget
from labelcheck.source import Source, Span


def read_setup_py(source: Source) -> PythonProject:
    """Read the dependencies that a `setup.py` spells out, without running anything."""
    if len(source.text) > limits.SETUP_PY_CHARS:
        cause = f"past the limit of {limits.SETUP_PY_CHARS:,} characters"
        raise InputError(Span(source.path), cause)
    try:
        module = parse_python(source.text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(Span(source.path), "not valid Python") from None
    path, nodes = source.path, list(ast.walk(module))
    given = {node.arg: node.value for node in nodes if isinstance(node, ast.keyword)}
    assigned = (node for node in module.body if isinstance(node, ast.Assign))
    values = {
        t.id: node.value for node in assigned for t in node.targets if isinstance(t, ast.Name)
    }
    budget = Budget(limits.SETUP_PY_STEPS, "one setup.py")
    main, is_complete = _listed(given.get("install_requires", ast.List([])), values, path, budget)
    for node in (each for each in nodes if isinstance(each, ast.Constant)):
        # A script that computes its list most often reads the usual file.
        text = node.value if isinstance(node.value, str) else ""
        if not is_complete and text.endswith("requirements.txt"):
            main.append(Include("requirements", text.lstrip("/"), Span(path, node.lineno)))
            is_complete = True
    sections = {MAIN: main}
    extras = given.get("extras_require")
    extras = values.get(extras.id) if isinstance(extras, ast.Name) else extras
    if isinstance(extras, ast.Dict):
        for key, value in zip(extras.keys, extras.values, strict=True):
            if isinstance(key, ast.Constant):
                items, _ = _listed(value, values, path, budget)
                sections["extra", normalise(str(key.value))] = items
    return PythonProject("", sections, {}, {}, is_complete)


def _listed(
    start: ast.expr, values: Mapping[str, ast.expr], path: str, budget: Budget
) -> tuple[list[Item], bool]:
    """Return the requirements that an expression spells out, and whether those are all of them."""
    found: list[Item] = []
    pending, is_complete = [start], True
    for node in pending:
        budget.spend(1 + len(getattr(node, "elts", ())), path)
        match node:
            case ast.Name(id=name) if name in values:
                pending.append(values[name])
            case ast.List(elts=elements) | ast.Tuple(elts=elements):
                pending += elements
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                pending += (left, right)
            case ast.Constant(value=str(text)):
                found += filter(None, [parse_requirement(text, Span(path, node.lineno))])
            case _:
                is_complete = False
    return found, is_complete


def read_setup_cfg(source: Source) -> PythonProject:
    sections: dict[Section, list[Item]] = {}
    for heading, key, text, span in ini_values(source):
        is_main = (heading, key) == ("options", "install_requires")
        if is_main or (key and heading == "options.extras_require"):
            file = text.removeprefix("file:").strip()
            item = Include("requirements", file, span) if file != text else None
            items = sections.setdefault(MAIN if is_main else ("extra", normalise(key)), [])
            items += filter(None, [item or parse_requirement(text, span)])
    return PythonProject("", sections, {}, {}, MAIN in sections)
