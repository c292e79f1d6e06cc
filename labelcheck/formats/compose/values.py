"""A service's settings: interpolated, in one form, and merged over those of another service."""

from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

from labelcheck.files.yamlfile import Node
from labelcheck.formats.compose.variables import interpolate
from labelcheck.limits import Budget

Route = tuple[str, ...]  # the keys that lead to a value, from its service

# Each may be a mapping, or a list of `KEY=value`. Those that are variables come first.
_VARIABLE_TABLES = (("environment",), ("build", "args"))
_TABLES = (
    *_VARIABLE_TABLES,
    *(("build", key) for key in ("labels", "additional_contexts")),
    *((key,) for key in ("labels", "annotations", "sysctls", "depends_on", "networks")),
    ("deploy", "labels"),
)
_LISTS = (("env_file",), ("dns",), ("dns_search",), ("tmpfs",))  # each may also be a single item
MERGE_TAGS = ("!override", "!reset")
_REPLACED = (("command",), ("entrypoint",), ("healthcheck", "test"))
_MOUNTS = (("volumes",), ("devices",))  # one item for each path in the container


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
        if (route == ("build",) or route in _LISTS) and self.text(node):  # the short forms
            inner = self.value(node, key)
            if route in _LISTS:
                value.kind, value.items = "sequence", [inner]
            else:
                value.kind, value.fields = "mapping", {"context": inner}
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
            return interpolate(node.text, node.span, self.variables)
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
