"""Evaluates `${{ }}` as far as the files settle it. An expression has a list of possible values."""

import json
import operator
import re
from collections.abc import Callable, Mapping
from itertools import islice, product
from typing import Any, TypeAlias

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.expressions.syntax import (
    Expression,
    expressions_in,
    parse_expression,
)
from labelcheck.formats.actions.expressions.values import (
    OptionalInput,
    PartlyKnown,
    as_text,
    comparable,
    is_settled,
    property_of,
    settle,
    truth,
)
from labelcheck.limits import too_long
from labelcheck.source import Span
from labelcheck.unknowns import derived, is_known

# By name. Under STATUS it may also hold the job's status: success, failure or cancelled.
Contexts: TypeAlias = Mapping[str, Any]
STATUS = "<status>"
_NOWHERE = Span("")  # a caller that has the node replaces it with the node's span
STATUS_CHECK = re.compile(r"\b(always|success|failure|cancelled)\s*+\(", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([0-9]{1,3})\}")


def evaluate(text: str, contexts: Contexts) -> list[Any]:
    """Return the possible values of the text between `${{` and `}}`."""
    return _possible(parse_expression(text), contexts)


def _possible(expression: Expression | None, contexts: Contexts) -> list[Any]:
    try:
        return _values(expression, contexts) if expression else [derived("expression")]
    except RecursionError:
        return [derived("expression")]


def values_of(expression: Expression, contexts: Contexts) -> list[Any]:
    """Return the possible values of a parsed expression, or of a part of one."""
    return _values(expression, contexts)


def alternatives(node: Node, contexts: Contexts) -> list[Any]:
    """Return the possible values of a scalar. A single expression keeps its type."""
    text = node.text
    if "${{" not in text:
        return [node.plain()]
    pieces = _pieces(node, contexts)
    if len(pieces) == 3 and not (pieces[0][0] + pieces[2][0]).strip():
        return pieces[1]
    combinations = islice(product(*pieces), limits.ALTERNATIVES)
    return ["".join(map(as_text, each)) for each in combinations]


def evaluate_each(node: Node, contexts: Contexts) -> list[tuple[int, int, list[Any]]]:
    """Return the start, the end and the possible values of each expression in a scalar."""
    found, size = [], 0
    for start, end, expression in expressions_in(node.text):
        try:
            values = _possible(expression, contexts)
        except InputError:
            raise too_long(node.span) from None
        size += len(as_text(values[0]) if len(values) == 1 else max(map(as_text, values), key=len))
        if size > limits.VALUE_CHARS:
            raise too_long(node.span)
        found.append((start, end, values))
    return found


def _pieces(node: Node, contexts: Contexts) -> list[list[Any]]:
    """Return in turn the text between a scalar's expressions, and the possible values of each."""
    pieces, done = [], 0
    for start, end, values in evaluate_each(node, contexts):
        pieces += [[node.text[done:start]], values]
        done = end
    return [*pieces, [node.text[done:]]]


def resolve(node: Node | None, contexts: Contexts) -> Any:
    """Return a node as data, with its expressions evaluated."""
    if node is None:
        return None
    if node.kind == "mapping":
        return {name: resolve(value, contexts) for name, value in node.fields.items()}
    if node.kind == "sequence":
        return [resolve(item, contexts) for item in node.items]
    return settle(alternatives(node, contexts))


def resolve_text(node: Node | None, contexts: Contexts) -> str:
    if node is None or "${{" not in node.text:
        return "" if node is None or node.is_null else node.text
    # An expression that is not settled leaves a hole, and the text around it stays.
    text, done = "", 0
    for start, end, values in evaluate_each(node, contexts):
        text += node.text[done:start] + as_text(values[0] if len(values) == 1 else settle(values))
        done = end
    return text + node.text[done:]


def holds(condition: Node | None, contexts: Contexts, status: str | None = None) -> bool | None:
    """Return whether an `if` is true, at all or under a job's `status`; None if unknown."""
    text = condition.text.strip() if condition else ""
    if condition is None or not text:
        return status in (None, "success")
    if status not in (None, "success") and not STATUS_CHECK.search(text):
        return False
    if status or STATUS in contexts:
        contexts = {**contexts, STATUS: status}
    try:
        possible = alternatives(condition, contexts) if "${{" in text else evaluate(text, contexts)
    except InputError:
        raise too_long(condition.span) from None
    truths = {truth(value) for value in possible}
    return truths.pop() if len(truths) == 1 else None


def _values(expression: Expression, contexts: Contexts) -> list[Any]:
    name, operands, constant = expression
    if name == "." and operands:
        bases, key = _values(operands[0], contexts), operands[1]
        if len(bases) == 1 and not key.name:  # nearly all are as plain as `matrix.os`
            return [property_of(bases[0], key.value)]
        keys = _values(key, contexts)
        return _distinct([property_of(base, each) for base in bases for each in keys])
    if not name:
        return [constant]
    if operands is None:
        return [contexts[name] if name in contexts else PartlyKnown(name)]
    if name in ("&&", "||"):
        return _logical(name == "||", operands[0], operands[1], contexts)
    if name in ("always", "success", "failure", "cancelled"):
        status = contexts.get(STATUS)
        return [True] if name == "always" else [name == status] if status else [True, False]
    combinations = product(*[_values(operand, contexts) for operand in operands])
    results = [_apply(name, each) for each in islice(combinations, limits.ALTERNATIVES**2)]
    return _distinct([value for result in results for value in result])


def _logical(is_or: bool, left: Expression, right: Expression, contexts: Contexts) -> list[Any]:
    kept, goes_on = [], False
    for value in _values(left, contexts):
        is_true = False if is_or and isinstance(value, OptionalInput) else truth(value)
        goes_on |= is_true is not is_or
        if is_true is is_or:
            kept.append(value)
        elif is_true is None:
            kept.append(value if is_or else "")
    return _distinct(kept + (_values(right, contexts) if goes_on else []))


def _distinct(values: list[Any]) -> list[Any]:
    if len(values) == 1:
        return values
    found = {(type(v), id(v) if isinstance(v, list | dict) else v): v for v in values}
    return list(found.values()) if len(found) <= limits.ALTERNATIVES else [settle(values)]


def _apply(name: str, arguments: tuple[Any, ...]) -> list[Any]:
    try:
        if name == "!":
            is_true = truth(arguments[0])
            return [True, False] if is_true is None else [not is_true]
        if name in _PREDICATES:
            left, right = arguments
            items = left if isinstance(left, list) else ()
            if not all(map(is_settled, (left, right, *items))):
                return [True, False]
            return [_PREDICATES[name](left, right)]
        result = _FUNCTIONS[name](*arguments)
    except (KeyError, TypeError, ValueError, IndexError):
        return [derived(name, *map(as_text, arguments))]
    if isinstance(result, str) and len(result) > limits.VALUE_CHARS:
        raise too_long(_NOWHERE)
    return [result]


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    return lambda left, right: compare(*comparable(left, right))


def _contains(within: Any, wanted: Any) -> bool:
    if isinstance(within, list):
        return any(operator.eq(*comparable(item, wanted)) for item in within)
    return as_text(wanted).lower() in as_text(within).lower()


def _format(template: Any, *arguments: Any) -> str:
    text, texts = as_text(template), [as_text(argument) for argument in arguments]
    used = (len(texts[int(index)]) for index in _PLACEHOLDER.findall(text) if index)
    if sum(used) > limits.VALUE_CHARS:
        raise too_long(_NOWHERE)
    return _PLACEHOLDER.sub(lambda match: texts[int(match[1])] if match[1] else match[0][0], text)


def _join(items: Any, separator: Any = ",") -> str:
    if not isinstance(items, list):
        return as_text(items)
    if len(items) * len(as_text(separator)) > limits.VALUE_CHARS:
        raise too_long(_NOWHERE)
    return as_text(separator).join(map(as_text, items))


def _from_json(text: Any) -> Any:
    written = as_text(text)
    return json.loads(written if is_known(written[:1]) else "")


def _to_json(value: Any) -> str:
    if not is_settled(value):
        raise ValueError
    if isinstance(value, float):
        return as_text(value)
    pieces, size = [], 0
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value):
        pieces.append(piece)
        size += len(piece)
        if size > limits.VALUE_CHARS:
            raise too_long(_NOWHERE)
    return "".join(pieces)


def _case(*arguments: Any) -> Any:
    for test, value in zip(arguments[:-1:2], arguments[1::2], strict=True):
        if truth(test) is None:
            raise ValueError
        if truth(test):
            return value
    return arguments[-1]


_PREDICATES: dict[str, Callable[[Any, Any], bool]] = {
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "contains": _contains,
    "startswith": lambda text, start: as_text(text).lower().startswith(as_text(start).lower()),
    "endswith": lambda text, end: as_text(text).lower().endswith(as_text(end).lower()),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "format": _format,
    "join": _join,
    "fromjson": _from_json,
    "tojson": _to_json,
    "case": _case,
}
