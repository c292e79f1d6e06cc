"""Reads what one Python module says of Celery. Most are settled by their text, and not parsed."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from labelcheck.analysis.python.modules import imported_names, last_name, name_called, parse
from labelcheck.analysis.python.values import NONE, Scope, Value
from labelcheck.analysis.scripts import Script
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.formats.build import Written
from labelcheck.formats.ignores import find_ignores
from labelcheck.routing.apps import APP, SETTING_WORDS, AppImporter
from labelcheck.routing.cuda_calls import mentions_cuda
from labelcheck.routing.decisions import routed_queue
from labelcheck.routing.importing import ProjectHost, import_roots
from labelcheck.routing.model import LIKELY, OWN_MODULE, AppSource, Module, Send, Task, written
from labelcheck.routing.sends import MAY_SEND, UNKNOWN, SendSyntax, find_sends
from labelcheck.routing.settings import app_with_settings
from labelcheck.source import Source
from labelcheck.unknowns import is_known, unknown

_TABLE = load_data("celery")
_TASK = re.compile(r"@[\w.]{0,200}task\b")
# The end of a setting's name, old or new, and then what gives it a value or changes it.
_SETTER = (
    r"""(?:{}|{})\b(?:["']\]?)?[ \t]*+(?:[+|]?=(?!=)|:|\[|\.(?:update|append|extend|insert))"""
)
_SETTERS = {
    name: re.compile(_SETTER.format(name, old.lower())) for name, old in _TABLE["settings"].items()
}


def read_module(tree: Tree, path: str) -> Module:
    try:
        source = tree.read(path)
    except InputError as error:
        return Module(fault=error.note)
    text, lowered = source.text, source.text.lower()
    changer = None
    if "consumer" in text or "queue" in text:
        changer = re.search(_TABLE["python"]["changes_queues"], text)
    imports = tuple(imported_names(text))
    module = Module(
        imports=imports,
        settings=frozenset(_settings_in(lowered)),
        makes_app="Celery(" in text,
        changes_queues=source.span(*changer.span()) if changer else None,
        mentions_cuda=mentions_cuda(text, imports),
        may_spawn="billiard" in text and bool(re.search(_TABLE["fork"]["spawning"], text)),
    )
    has_ignores = "labelcheck" in text and bool(module.settings)
    if not (_TASK.search(text) or MAY_SEND.search(text) or has_ignores):
        return module
    try:
        syntax = parse(Script.of_file(source, f"/{path}"))
        tasks, sends = _ModuleReader(tree, source, syntax).read()
    except InputError as error:
        return module._replace(fault=error.note)
    ignores = find_ignores(source, partial(_extents, syntax)) if has_ignores else ()
    return module._replace(tasks=tasks, sends=sends, ignores=tuple(ignores))


def refers_to(tree: Tree, path: str, function: str, name: str) -> bool:
    """Return whether a module may use a task. Its decorator and its route's key are no uses."""
    source = tree.try_read(path)
    if source is None or not (function in source.text or name in source.text):
        return False
    try:
        nodes = list(ast.walk(parse(Script.of_file(source, f"/{path}"))))
    except InputError:
        return True
    naming = {key for node in nodes for key in getattr(node, "keys", ())}
    decorators = (each for node in nodes for each in getattr(node, "decorator_list", ()))
    naming.update(each for decorator in decorators for each in ast.walk(decorator))
    return any(
        last_name(node) == function
        or (isinstance(node, ast.alias) and node.name == function and bool(node.asname))
        or (isinstance(node, ast.Constant) and node.value in (function, name))
        for node in nodes
        if node not in naming
    )


def _settings_in(lowered: str) -> Iterator[str]:
    for name, old in _TABLE["settings"].items():
        if (name in lowered or old.lower() in lowered) and _SETTERS[name].search(lowered):
            yield name


def _extents(syntax: ast.Module) -> Iterator[range]:
    """Yield the lines that an ignore can cover: a statement, or an entry of a dictionary."""
    for node in ast.walk(syntax):
        if isinstance(node, ast.stmt):
            yield range(node.lineno, (node.end_lineno or node.lineno) + 1)
        elif isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                yield range((key or value).lineno, (value.end_lineno or value.lineno) + 1)


class _ModuleReader(AppImporter):
    """Evaluates the decorators of a module's tasks, and the options of its sends."""

    def __init__(self, tree: Tree, source: Source, syntax: ast.Module) -> None:
        super().__init__(ProjectHost(tree, {}, SETTING_WORDS), import_roots(source.path, tree))
        self.enter(source, OWN_MODULE)
        self._source = source
        self._syntax = syntax

    def read(self) -> tuple[tuple[Task, ...], tuple[Send, ...]]:
        """Return the module's tasks and sends. Raises InputError."""
        tasks, sends = list[Task](), list[Send]()
        with self.following(self._source.path):
            decorated = list(_task_decorators(self._syntax.body))
            found = list(find_sends(self._syntax, self._source))
            parts = (part for each in found for part in (each.target, each.queue, each.app))
            wanted = [
                *(each for _, each in decorated),
                *(e for e in parts if isinstance(e, ast.expr)),
            ]
            self.block(_needed_by(wanted, self._syntax.body))
            tasks += filter(None, (self._task(*each) for each in decorated))
            sends += filter(None, map(self._send, found))
        return tuple(tasks), tuple(sends)

    def _task(self, function: str, decorator: ast.expr) -> Task | None:
        call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
        maker, span = self.evaluate(call.func), self.span_of(decorator)
        if maker.name not in (f"{APP}.task", *_TABLE["python"]["shared_tasks"]):
            return None
        options: dict[str, Value] = {}
        for each in call.keywords:
            if each.arg in ("name", "queue", "base", "exchange", "routing_key"):
                options[each.arg] = self.evaluate(each.value)
            elif each.arg is None:
                spread = self.evaluate(each.value).fields
                options |= {unknown("key"): NONE} if spread is None else spread
        anything = NONE if all(map(is_known, options)) else Value(unknown("option"))
        name, queue = options.get("name", anything), options.get("queue", anything)
        base = options.get("base", NONE).target
        if isinstance(base, Scope):
            queue = (self.member(base, "queue") or NONE) if queue == NONE else queue
            queue = Value(unknown("queue")) if self.member(base, "apply_async") else queue
        if "exchange" in options or ("routing_key" in options and queue == NONE):
            queue = Value(unknown("queue"))
        app = self.app_of(maker)
        return Task(
            span=span,
            function=function,
            name=written(f"{OWN_MODULE}.{function}" if name == NONE else name.text, span),
            queue=None if queue == NONE else written(queue.text, span),
            app=app.span if app else None,
        )

    def _send(self, send: SendSyntax) -> Send | None:
        span, queue = self.span_of(send.node), None
        is_by_name = not isinstance(send.target, str)
        target = send.target if isinstance(send.target, str) else self.evaluate(send.target).text
        if send.queue is UNKNOWN:
            queue = Written(unknown("queue"), span)
        elif not send.queue and is_known(target) and (made := self.app_of(self.evaluate(send.app))):
            queue, route = routed_queue(app_with_settings(self, made, AppSource("")), target)
            # Code that is not followed from here may still give the app its routes.
            is_doubtful = queue.is_doubtful or send.is_switched or not route
            queue = queue._replace(is_doubtful=is_doubtful)
            return Send(span, target, queue, is_by_name, is_routed=True)
        elif (value := self.evaluate(send.queue)) != NONE:
            queue = written(value.text + (LIKELY if send.is_switched else ""), span)
        return (
            Send(span, target, queue, is_by_name, send.is_scheduled) if is_known(target) else None
        )


def _task_decorators(statements: Iterable[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    """Yield each function that may be a task once its module is imported, with its decorator."""
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            for each in node.decorator_list:
                if name_called(each).endswith("task"):
                    yield node.name, each


def _needed_by(expressions: Sequence[ast.expr], body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Return the statements of a module that may give values to these expressions' names."""
    needed = {name for each in expressions for name in _names(each, ast.Load)}
    kept: dict[int, ast.stmt] = {}
    bound = [(at, node, _bound_by(node)) for at, node in enumerate(body)] if needed else []
    while found := [(at, e) for at, e, names in bound if at not in kept and names & needed]:
        kept.update(found)
        needed.update(name for _, node in found for name in _names(node, ast.Load))
    stars = [(at, node) for at, node, names in bound if "*" in names]
    return [node for _, node in sorted({**kept, **dict(stars)}.items())]


def _names(node: ast.AST, context: type) -> set[str]:
    return {e.id for e in ast.walk(node) if isinstance(e, ast.Name) and isinstance(e.ctx, context)}


def _bound_by(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    aliases = (each for each in ast.walk(node) if isinstance(each, ast.alias))
    return _names(node, ast.Store) | {e.asname or e.name.partition(".")[0] for e in aliases}
