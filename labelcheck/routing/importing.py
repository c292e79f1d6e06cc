"""Follows the import of a Python module, and of only as much of the project as that needs."""

import ast
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache

from labelcheck import limits
from labelcheck.analysis.python.interpreter import PythonInterpreter, module_scope
from labelcheck.analysis.python.modules import find_module, parse
from labelcheck.analysis.python.process import Arguments, Python, PythonHost
from labelcheck.analysis.python.values import (
    Function,
    Scope,
    Value,
    constant,
    mapping,
    opaque,
    sequence,
    string,
)
from labelcheck.analysis.scripts import Script
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree, join
from labelcheck.limits import LimitReached
from labelcheck.routing.model import LIKELY, unmarked
from labelcheck.source import Source, Span
from labelcheck.unknowns import is_known, unknown

_PENDING = "<import>"  # begins the name of a value whose import has not been followed yet
_MUTATORS = ("setdefault", "pop", "popitem", "remove", "clear")


class ProjectHost(PythonHost):
    """A process that has the project's files under `/`, and the given variables."""

    def __init__(self, tree: Tree, variables: Mapping[str, str], words: str) -> None:
        self.tree = tree
        self.variables = dict(variables)
        self.sources: dict[str, Source] = {}  # those that were read, by the project's path
        self._words = words  # a long function is followed only if it matches this

    def read(self, path: str) -> Source | None:
        name = join("", path.lstrip("/")) if is_known(path) else None
        source = self.tree.try_read(name) if name else None
        if source:
            self.sources[source.path] = source
        return source

    def variable(self, name: str) -> str:
        """Return a variable. One that is not set here may be in a `.env` file, or for a sender."""
        return self.variables.get(name, LIKELY)

    def assigned(self, name: str, value: str, python: Python) -> None:
        self.variables[name] = value + (LIKELY if python.state.guards else "")

    def may_skip(self, function: ast.AST, source: Source) -> bool:
        lines = range(getattr(function, "lineno", 0), getattr(function, "end_lineno", 0) + 1)
        is_long = len(lines) > limits.SHORT_FUNCTION_LINES
        return is_long and not re.search(self._words, "\n".join(map(source.line, lines)))

    def lost(self, error: InputError, python: Python) -> None:
        raise error


def doubted(value: Value) -> Value:
    """Return a text or a collection, marked as only likely. Other objects stay as they are."""
    is_data = value.fields is not None or value.items is not None or is_known(value.text)
    return value._replace(text=value.text + LIKELY) if is_data and not value.target else value


class Importer(PythonInterpreter):
    """Follows an import only when its name is used, and marks the values that are only likely.

    The rules need values that hold for certain, where the plain interpreter gives possible ones.
    """

    host: ProjectHost

    def __init__(self, host: ProjectHost, roots: Sequence[str], argv: Sequence[str] = ()) -> None:
        super().__init__(host, [f"/{root}" for root in roots], argv or [unknown("ARGUMENTS")])
        self.enter(Source("", ""), "")
        self._pending: list[tuple[ast.Import | ast.ImportFrom, Scope]] = []
        self._resolved: dict[str, Value] = {}
        self._bases: dict[Scope, list[str]] = {}  # the names of each class's outside bases

    @contextmanager
    def following(self, path: str) -> Iterator[None]:
        """Enter the process. Raises InputError, at `path` if the fault has no place of its own."""
        try:
            with self._landing("exit", "raise"):
                yield
        except LimitReached as error:
            raise LimitReached(Span(path), error.cause) from None
        except RecursionError:
            raise LimitReached(Span(path), "Python that is nested too deeply") from None

    def module(self, dotted: str) -> Value:
        """Import a module by its full name. Only one of the project has a `target`."""
        return self._module(dotted, self.roots)

    def enter(self, source: Source, name: str) -> None:
        """Make a file, under a module's name, the scope of what is followed next."""
        self.scope = module_scope(Script.of_file(source, f"/{source.path}"), name)

    def run_program(self) -> None:
        """Follow the script that `argv` begins with, without the functions that it registers."""
        self.enter(self.host.tree.read(self.library.command_line.argv[0]), "__main__")
        with self._landing("exit", "raise"):
            self.block(parse(self.scope.script).body)

    @property
    def project_roots(self) -> tuple[str, ...]:
        """The project's folders on the import path, with those that the code has added."""
        folders = (join("", each.lstrip("/")) for each in self.roots if is_known(each))
        return tuple(dict.fromkeys(each for each in folders if each is not None))

    def has_module(self, dotted: str) -> bool:
        return find_module(dotted, self.roots, self.host.read) is not None

    def inherits(self, scope: Scope, is_wanted: Callable[[str], bool]) -> bool:
        """Return whether a class or an instance has an outside base with a wanted name."""
        self.budget.spend(1)
        is_own = any(map(is_wanted, self._bases.get(scope, ())))
        return is_own or any(self.inherits(base, is_wanted) for base in scope.bases)

    @property
    def _roots(self) -> list[str]:
        """The import roots alone, or else a `celery.py` would import itself as Celery."""
        return self.roots

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            single: ast.Import | ast.ImportFrom = ast.Import([alias])
            if isinstance(node, ast.ImportFrom):
                single = ast.ImportFrom(node.module, [alias], node.level)
            if alias.name == "*":
                super()._import(single)
                continue
            pending = Value(unknown("import"), name=f"{_PENDING}{len(self._pending)}")
            self._pending.append((single, self.scope))
            self.set(self.scope, alias.asname or alias.name.partition(".")[0], pending)

    def get(self, scope: Scope | None, name: str) -> Value | None:
        value = super().get(scope, name)
        if value is None or not value.name.startswith(_PENDING):
            return value
        node, origin = self._pending[int(value.name.removeprefix(_PENDING))]
        if value.name not in self._resolved:
            # While it is being resolved it is absent, as in a package's `from . import module`.
            self._resolved[value.name] = value
            holder, guards = origin.inner("module"), self.state.guards
            self.state.guards = ()
            with self._inside(holder):
                super()._import(node)
            self.state.guards = guards
            self._resolved[value.name] = next(iter(holder.kept.values()))
        resolved = self._resolved[value.name]
        return None if resolved.name == value.name else resolved

    def set(self, scope: Scope | None, name: str, value: Value) -> None:
        super().set(scope, name, doubted(value) if scope and self.state.guards else value)

    def _execute(self, node: ast.stmt) -> None:
        super()._execute(node)
        if isinstance(node, ast.ClassDef):
            made = self.lookup(node.name).target
            if isinstance(made, Scope):
                self._bases[made] = [self.evaluate(base).name for base in node.bases]

    def attribute(self, owner: Value, name: str) -> Value:
        if name == "value" and is_known(unmarked(owner.text)):  # of an enum's member
            return owner
        value = super().attribute(owner, name)
        scope = owner.target
        if isinstance(scope, Scope) and self.inherits(scope, lambda base: "Settings" in base):
            # pydantic takes each field from the environment, perhaps under a prefix.
            names = [each for each in self.host.variables if each.upper().endswith(name.upper())]
            if names and not value.target:
                return Value(self.host.variables[names[0]] + LIKELY)
            return doubted(value)
        return value

    def call(self, callee: Value, arguments: Arguments) -> Value:
        target, first = callee.target, arguments.first
        if isinstance(target, Function) and _is_deferred(target):
            return opaque("result", *arguments.values)
        if target:
            return super().call(callee, arguments)
        if callee.name == "os.environ.setdefault" and len(arguments.positional) == 2:
            if first.text not in self.host.variables:
                self.host.assigned(first.text, arguments.positional[1].text, self)
            return string(self.host.variables[first.text])
        if callee.name == "dict" and arguments.positional and first.fields is None:
            return opaque("dict", first)
        # Nothing shows that a library calls the functions that it is given, or when.
        positional = list(map(_uncallable, arguments.positional))
        keywords = {key: _uncallable(value) for key, value in arguments.keywords.items()}
        return super().call(callee, Arguments(positional, keywords))

    def evaluate(self, node: ast.expr | None) -> Value:
        match node:
            case ast.Dict(keys, values) if None in keys:
                spread = [self.evaluate(e) for k, e in zip(keys, values, strict=True) if not k]
                if any(each.fields is None for each in spread):
                    return _with_unknown_entry(super().evaluate(node))
            case ast.Compare(
                ast.Constant(str(word)),
                [ast.In() | ast.NotIn() as test],
                [ast.Attribute(attr="argv") as argv],
            ):
                words = [each.text for each in self.evaluate(argv).items or ()]
                if words and all(map(is_known, words)):
                    return constant((word in words) == isinstance(test, ast.In))
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                return self._unrolled(node) or super().evaluate(node)
            case ast.Call(func=ast.Attribute(value=ast.Name() as name, attr=method)):
                whole = self.evaluate(name)
                if method in _MUTATORS and (whole.fields or whole.items) and not whole.name:
                    self._put_back(name, opaque(method, whole))
        return super().evaluate(node)

    def _collected(self, whole: Value, method: str, arguments: Arguments) -> Value:
        result = super()._collected(whole, method, arguments)
        is_open = whole.fields is None or any(e.fields is None for e in arguments.positional)
        return _with_unknown_entry(result) if method == "update" and is_open else result

    def _unrolled(self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp) -> Value | None:
        """Return a comprehension's exact result, if it only maps the items of a known list."""
        loop, *others = node.generators
        whole = self.evaluate(loop.iter)
        if others or loop.ifs or whole.items is None:
            return None
        parts = (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,)
        rows = []
        with self._inside(self.scope.inner()):
            for item in whole.items:
                self.budget.spend(1)
                self.assign(loop.target, item)
                rows.append([self.evaluate(part) for part in parts])
        if isinstance(node, ast.DictComp):
            return mapping({key.text: value for key, value in rows}, whole)
        result = sequence(row[0] for row in rows)
        return doubted(result) if LIKELY in whole.text else result


def _with_unknown_entry(dictionary: Value) -> Value:
    entry = {unknown("key"): Value(unknown("value"))}
    return dictionary._replace(fields={**(dictionary.fields or {}), **entry})


def _uncallable(value: Value) -> Value:
    return value._replace(target=None) if isinstance(value.target, Function) else value


@lru_cache(maxsize=1024)
def _is_deferred(function: Function) -> bool:
    """Return whether a call leaves the function's body to be run later."""
    node = function.node
    is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
    return isinstance(node, ast.AsyncFunctionDef) or (
        is_generator and "contextmanager" not in function.decorators
    )


def import_roots(path: str, tree: Tree) -> list[str]:
    """Return the folders from which a module's own imports may start: those that are no package."""
    parts = path.split("/")[:-1]
    folders = ("/".join(parts[:count]) for count in reversed(range(len(parts) + 1)))
    return [e for e in folders if not (e and tree.is_file(posixpath.join(e, "__init__.py")))]
