"""A service's settings: interpolated, in one form, and merged over those of another service."""

import io
import posixpath
import re
from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

from labelcheck import limits
from labelcheck.files.tree import Tree
from labelcheck.files.yamlfile import Node
from labelcheck.limits import Budget, LimitReached, too_long
from labelcheck.source import Source, Span
from labelcheck.unknowns import derived, is_known, unknown

Route = tuple[str, ...]  # the keys that lead to a value, from its service

# Each may be a mapping, or a list of `KEY=value`. Those that are variables come first.
_VARIABLE_TABLES = (("environment",), ("build", "args"))
_TABLES = (
    *_VARIABLE_TABLES,
    *(("build", key) for key in ("labels", "additional_contexts")),
    *((key,) for key in ("labels", "annotations", "sysctls", "depends_on", "networks")),
    ("deploy", "labels"),
)
MERGE_TAGS = ("!override", "!reset")
_REPLACED = (("command",), ("entrypoint",), ("healthcheck", "test"))
_MOUNTS = (("volumes",), ("devices",))  # one item for each path in the container
_TOKEN = re.compile(r"\$\$|\$\{(\w+)(:?[-+?])?|\$([^\W\d]\w*)|\}")
# Unlike python-dotenv, Compose also takes `KEY: value`.
_KEY_AND_COLON = re.compile(r"^([ \t]*+(?:export[ \t]++)?[\w.-]++[ \t]*+):", re.MULTILINE)


class Setting(Node):
    """A YAML node whose `text` is interpolated, and may hold `unknowns` markers."""

    __slots__ = ("folder", "node", "own_key")

    def __init__(self, node: Node, key: Node | None, folder: str) -> None:
        super().__init__("null" if node.is_null else node.kind, node.source, node.start, node.end)
        self.node = node  # as it is written; of a merged collection, the last part that was merged
        self.own_key = key or node  # the key that it is written under
        self.folder = folder  # where a relative path in it starts


class Interpolation(NamedTuple):
    """Turns nodes into settings. Raises InputError."""

    variables: Mapping[str, str]
    folder: str
    budget: Budget

    def value(self, node: Node, key: Node | None = None, route: Route = ()) -> Setting:
        value = Setting(node, key, self.folder)
        if route == ("build",) and self.text(node):  # the short form
            value.kind, value.fields = "mapping", {"context": self.value(node, key)}
            return value
        value.text = self.text(node)
        self.budget.spend(1 + len(value.text) // 100, node.source.path)
        value.items = [self.value(item, None, (*route, "[]")) for item in node.items]
        value.fields = {
            name: self.value(child, node.key(name), (*route, name))
            for name, child in node.fields.items()
        }
        if route in _TABLES:
            value.kind, value.fields, value.items = "mapping", self._table(value, route), ()
        return value

    def text(self, node: Node | None) -> str:
        """Return a scalar as Compose spells it: `True` is `true`, and `3.10` is `3.1`."""
        if node is None or node.kind != "scalar":
            return ""
        if "$" in node.text:
            return _interpolate(node.text, node.span, self.variables)
        match node.plain():
            case None:
                return ""
            case bool(truth):
                return str(truth).lower()
            case float(number):
                return str(number).removesuffix(".0")
        return node.text

    def _table(self, value: Setting, route: Route) -> dict[str, Setting]:
        """Return the entries of a mapping, or of a list of `KEY=value`."""
        fields = dict(value.fields)
        for item in value.items:
            name, equals, item.text = item.text.partition("=")
            item.kind = "scalar" if equals else "null"
            fields[name] = item
        for name, field in fields.items():
            if field.kind == "null" and route in _VARIABLE_TABLES and name in self.variables:
                field.kind, field.text = "scalar", self.variables[name]
        return fields


def merge(base: Setting, over: Setting, route: Route = ()) -> Setting:
    """Merge `over` into `base`. Tags stay until `remove_resets` applies them."""
    if over.node.tag in MERGE_TAGS or base.node.tag == "!reset" or route in _REPLACED:
        return over
    if over.kind == "null" and route[:-1] not in _TABLES:
        return base
    if base.kind != over.kind:
        return over
    fields = dict(base.fields)
    for name, value in over.fields.items():
        fields[name] = merge(fields[name], value, (*route, name)) if name in fields else value
    items = {_identity(item, route): item for item in (*base.items, *over.items)}
    merged = copy(over)
    merged.fields, merged.items = fields, list(items.values())
    return merged


def remove_resets(settings: Setting) -> None:
    for value in settings.descendants():
        value.items = [item for item in value.items if item.node.tag != "!reset"]
        value.fields = {k: v for k, v in value.fields.items() if v.node.tag != "!reset"}


def _identity(item: Setting, route: Route) -> object:
    """Return the key by which a later item of a list replaces an earlier one."""
    if route in _MOUNTS:
        source, _, rest = item.text.partition(":")
        return item.text_at("target") or rest.partition(":")[0] or source or id(item)
    return item.text or id(item)


def read_variables(
    tree: Tree, folder: str, outer: Mapping[str, str], env_files: Sequence[str]
) -> dict[str, str]:
    """Return the variables of `env_files`, or else of the folder's `.env`. `outer` wins."""
    variables = dict(outer)
    for source in filter(None, map(tree.try_read, env_files or [posixpath.join(folder, ".env")])):
        variables |= _read_dotenv(source, outer)
    return variables


def _read_dotenv(source: Source, outer: Mapping[str, str]) -> dict[str, str]:
    from dotenv.parser import parse_stream  # It loads `logging`, and few projects have a `.env`.

    variables = dict(outer)
    text = _KEY_AND_COLON.sub(r"\1=", "\n".join(source.lines()))
    size = 0
    for binding in parse_stream(io.StringIO(text)):
        if binding.key is None or binding.value is None or binding.key in outer:
            continue
        value, place = binding.value, Span(source.path, binding.original.line)
        # The library does not say how a value was quoted, and single quotes keep `$` as it is.
        if not binding.original.string.partition("=")[2].lstrip().startswith("'"):
            value = _interpolate(value.replace("\\$", "$$"), place, variables)
        variables[binding.key] = value
        size += len(value)
        if size > limits.BUILD_CHARS:
            cause = f"its values together pass the limit of {limits.BUILD_CHARS // limits.MB} MB"
            raise LimitReached(place, cause)
    return variables


def _interpolate(text: str, place: Span, variables: Mapping[str, str]) -> str:
    """Substitute variables; one with no value and no default is unknown. Raises InputError."""
    done = size = 0
    stack: list[tuple[str, str, list[str]]] = [("", "", [])]  # name, modifier, the text so far
    for token in _TOKEN.finditer(text):
        stack[-1][2].append(text[done : token.start()])
        done = token.end()
        if token[1]:
            stack.append((token[1], token[2] or "", []))
            continue
        if token[3]:
            piece = _resolve(token[3], "", "", variables)
        elif token[0] == "}" and len(stack) > 1:
            name, modifier, word = stack.pop()
            piece = _resolve(name, modifier, "".join(word), variables)
        else:
            piece = token[0][0]
        stack[-1][2].append(piece)
        size += len(piece)
        if size > limits.VALUE_CHARS:
            raise too_long(place)
    return "".join(stack[0][2]) + text[done:]


def _resolve(name: str, modifier: str, word: str, variables: Mapping[str, str]) -> str:
    value = variables.get(name)
    is_set = bool(value) if modifier.startswith(":") else value is not None
    if modifier.endswith("+"):
        return derived(name) if not is_known(value or "") else word if is_set else ""
    if modifier.endswith("-") and not is_set:
        return word
    return unknown(name) if value is None else value
