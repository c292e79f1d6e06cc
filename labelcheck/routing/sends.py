"""Finds the places in a module that send a task."""

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from labelcheck.analysis.python.modules import last_name
from labelcheck.data import load_data
from labelcheck.source import Source

MAY_SEND = re.compile(
    r"""\.(?:delay|apply_async|send_task\(|si?\(|signature\(|subtask\()|["']schedule["']"""
)
_BY_FUNCTION = ("delay", "delay_on_commit", "apply_async", "apply_async_on_commit")
_SIGNATURES = ("s", "si", "signature", "subtask")
_ROUTING_OPTIONS = (None, "queue", "exchange", "routing_key", "options")
UNKNOWN = ast.Name("<unknown>", ast.Load())


class SendSyntax(NamedTuple):
    node: ast.expr
    target: str | ast.expr  # a function's name, or the expression of a task's name
    queue: ast.expr | None  # `UNKNOWN` if only running the function would show it
    is_switched: bool  # it is under a condition that a deployment may turn off
    is_scheduled: bool = False
    app: ast.expr | None = None  # that sends a task by its name


class _Place(NamedTuple):
    node: ast.AST
    parent: "_Place | None"

    def above(self) -> Iterator[ast.AST]:
        place = self.parent
        while place:
            yield place.node
            place = place.parent


def find_sends(module: ast.Module, source: Source) -> Iterator[SendSyntax]:
    """Yield a module's sends. Only the statements whose text may hold one are entered."""
    lines = [bisect_right(source.line_starts, e.start()) for e in MAY_SEND.finditer(source.text)]
    names_queues = "queue" in source.text

    def may_send(node: ast.AST) -> bool:
        if not isinstance(node, ast.stmt):
            return True
        return bisect_left(lines, node.lineno) < bisect_right(lines, node.end_lineno or node.lineno)

    places = [_Place(module, None)]
    for place in places:
        node = place.node
        places += [_Place(child, place) for child in filter(may_send, ast.iter_child_nodes(node))]
        if isinstance(node, ast.Dict):
            yield from _scheduled(node)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            yield from _sent(node, node.func, place, names_queues)


def _sent(
    call: ast.Call, method: ast.Attribute, place: _Place, names_queues: bool
) -> Iterator[SendSyntax]:
    target: str | ast.expr = last_name(method.value)
    options = _keywords(call)
    if method.attr == "send_task":
        target = next(iter(call.args), options.get("name", ""))
    elif method.attr in _SIGNATURES:
        # A signature's queue may be set at once, or by whatever sends it later.
        outer = next((each for each in place.above() if isinstance(each, ast.Call)), call)
        is_chained = getattr(outer.func, "value", None) is call
        if method.attr in ("s", "si"):  # Their keywords are the task's own arguments.
            options = {}
        if is_chained:
            options = _keywords(outer) | options
        if "queue" not in options and names_queues:
            options[None] = UNKNOWN
    elif method.attr not in _BY_FUNCTION:
        return
    elif method.attr.startswith("delay"):
        options = {}
    above = list(place.above())
    tests = [ast.unparse(each.test) for each in above if isinstance(each, ast.If | ast.IfExp)]
    if target and not any("__main__" in test for test in tests):
        queue = _queue(options)
        queue = UNKNOWN if queue and _is_local(queue, above) else queue
        if isinstance(target, ast.expr) and _is_local(target, above):
            return
        switches = load_data("celery")["python"]["switches"]
        is_switched = any(re.search(switches, test) for test in tests)
        has_app = method.attr == "send_task" and not _is_local(method.value, above)
        yield SendSyntax(call, target, queue, is_switched, app=method.value if has_app else None)


def _scheduled(node: ast.Dict) -> Iterator[SendSyntax]:
    entry = _entries(node)
    if "task" in entry and "schedule" in entry:
        options = entry.get("options", ast.Dict([], []))
        queue = _queue(_entries(options)) if isinstance(options, ast.Dict) else UNKNOWN
        yield SendSyntax(entry["task"], entry["task"], queue, False, is_scheduled=True)


def _keywords(call: ast.Call) -> dict[object, ast.expr]:
    return {each.arg: each.value for each in call.keywords}


def _entries(node: ast.Dict) -> dict[object, ast.expr]:
    keys = (each.value if isinstance(each, ast.Constant) else None for each in node.keys)
    return dict(zip(keys, node.values, strict=True))


def _queue(options: Mapping[object, ast.expr]) -> ast.expr | None:
    if "queue" in options and "exchange" not in options:
        return options["queue"]
    return UNKNOWN if any(key in options for key in _ROUTING_OPTIONS) else None


def _is_local(expression: ast.expr, above: list[ast.AST]) -> bool:
    """Return whether an expression uses a name that a function around it binds."""
    names = {each.id for each in ast.walk(expression) if isinstance(each, ast.Name)}
    functions = (e for e in above if isinstance(e, ast.FunctionDef | ast.AsyncFunctionDef))
    return bool(names) and any(names & _bound_in(function) for function in functions)


@lru_cache(maxsize=16)
def _bound_in(function: ast.AST) -> set[str]:
    nodes = list(ast.walk(function))
    stored = (e.id for e in nodes if isinstance(e, ast.Name) and isinstance(e.ctx, ast.Store))
    return {*stored, *(each.arg for each in nodes if isinstance(each, ast.arg))}
