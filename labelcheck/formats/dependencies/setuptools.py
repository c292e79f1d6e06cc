"""Reads the dependencies that `setup.py` and `setup.cfg` spell out, without running anything."""

import ast
import re

from labelcheck import limits
from labelcheck.analysis.python.syntax import parse_python
from labelcheck.errors import InputError
from labelcheck.formats.dependencies.listing import Include, Requirement, parse_requirement
from labelcheck.formats.dependencies.pyproject import MAIN, Item, PythonProject, Section
from labelcheck.formats.dependencies.tables import ini_values
from labelcheck.knowledge.catalogue import find, normalise
from labelcheck.limits import Budget
from labelcheck.source import Source, Span

_NAME_BEFORE_VERSION = re.compile(r"[\w.,\[\]-]++(?=\s*+[=<>~!])")


def read_setup_py(source: Source) -> PythonProject:
    if len(source.text) > limits.SETUP_PY_CHARS:
        cause = f"past the limit of {limits.SETUP_PY_CHARS:,} characters"
        raise InputError(Span(source.path), cause)
    try:
        module = parse_python(source.text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(Span(source.path), "not valid Python") from None
    return _SetupScript(source.path, module).project()


class _SetupScript:
    def __init__(self, path: str, module: ast.Module) -> None:
        self.path = path
        self.nodes = list(ast.walk(module))
        self.is_complete = True
        self.budget = Budget(limits.SETUP_PY_STEPS, "one setup.py")
        self.values = {
            target.id: node.value
            for node in module.body
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name)
        }

    def project(self) -> PythonProject:
        given = {node.arg: node.value for node in self.nodes if isinstance(node, ast.keyword)}
        sections: dict[Section, list[Item]] = {MAIN: []}
        if required := given.get("install_requires"):
            sections[MAIN] = self.items(required)
        if not self.is_complete:
            # Most often, the script reads the usual file.
            texts = (node for node in self.nodes if isinstance(node, ast.Constant))
            for node in texts:
                if isinstance(node.value, str) and node.value.endswith("requirements.txt"):
                    span = Span(self.path, node.lineno)
                    sections[MAIN].append(Include("requirements", node.value.lstrip("/"), span))
                    self.is_complete = True
                    break
        is_complete = self.is_complete
        extras = self.resolved(given.get("extras_require"))
        if isinstance(extras, ast.Dict):
            for key, value in zip(extras.keys, extras.values, strict=True):
                if isinstance(key, ast.Constant):
                    sections["extra", normalise(str(key.value))] = self.items(value)
        return PythonProject("", sections, {}, {}, is_complete)

    def resolved(self, node: ast.expr | None) -> ast.expr | None:
        return self.values.get(node.id, node) if isinstance(node, ast.Name) else node

    def items(self, start: ast.expr) -> list[Item]:
        found: list[Item] = []
        pending = [start]
        while pending:
            self.budget.spend(1, self.path)
            match node := self.resolved(pending.pop()):
                case ast.List(elts=elements) | ast.Tuple(elts=elements):
                    pending += reversed(elements)
                    self.budget.spend(len(elements), self.path)
                case ast.BinOp(left=left, op=ast.Add(), right=right):
                    pending += (right, left)
                case ast.Constant(value=str(text)):
                    span = Span(self.path, node.lineno)
                    found += filter(None, [parse_requirement(text, span)])
                case ast.JoinedStr(values=[ast.Constant(value=str(text)), *_]) if (
                    name := _NAME_BEFORE_VERSION.match(text)
                ):
                    found += self.computed_version(name[0], node.lineno)
                case _:
                    self.is_complete = False
        return found

    def computed_version(self, name: str, line: int) -> list[Item]:
        """Return the package in `f"name=={version}"`. A framework's build is then unknown."""
        item = parse_requirement(name, Span(self.path, line))
        self.is_complete &= not isinstance(item, Requirement) or not find("pip", item.name)
        return [item] if item else []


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
