"""A service's settings: interpolated, in one form, and merged over those of another service."""

import re
from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

from labelcheck.files.yamlfile import Node
from labelcheck.formats.compose.variables import interpolate
from labelcheck.limits import Budget
from labelcheck.unknowns import unknown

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
# Unquoted text that Compose's YAML parser turns into another number, or into a time.
_CONVERTED = re.compile(
    r"[-+]?(?:0[0-9]+|0[xob][0-9a-f_]+|[0-9]++_[0-9_.]*|[0-9]{7,}\.[0-9]*|[0-9]{19,})"
    r"|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[t ][0-9].*)?|-0|[0-9.]++e[-+]?[0-9]+",
    re.IGNORECASE,
)


class Setting(Node):
    """A YAML node whose `text` is interpolated, and may hold `unknowns` markers."""

    __slots__ = ("folder", "is_listed", "node", "own_key", "replaced")

    def __init__(self, node: Node, key: Node | None, folder: str) -> None:
        super().__init__("null" if node.is_null else node.kind, node.source, node.start, node.end)
        self.node = node  # as it is written; of a merged collection, the last part that was merged
        self.tag = node.tag  # until `apply_tags` has applied it
        self.is_listed = node.kind == "sequence"  # Compose also holds a merged table as a list
        self.replaced: Setting | None = None  # an earlier value of another kind
        self.own_key = key or node  # the key that it is written under
        self.folder = folder  # where a relative path in it starts


class Interpolation(NamedTuple):
    """Turns nodes into settings. Raises InputError."""

    variables: Mapping[str, str]
    outermost: Mapping[str, str]  # the variables without those of an included project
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
            return interpolate(node.text, node.span, self.variables)
        if not node.style and _CONVERTED.fullmatch(node.text):
            return unknown("number")
        match node.plain():
            case None:
                return ""
            case bool(truth):
                return str(truth).lower()
            case int(number) | float(number):
                return str(number).removesuffix(".0")
        return node.text

    def _table(self, value: Setting, route: Route) -> dict[str, Setting]:
        """Return the entries of a mapping, or of a list of `KEY=value`."""
        fields = dict(value.fields)
        for item in value.items:
            name, equals, item.text = item.text.partition("=")
            item.kind = "scalar" if equals else "null"
            fields[name] = item
        variables = self.outermost if route == ("build", "args") else self.variables
        for name, field in fields.items():
            if field.kind == "null" and route in _VARIABLE_TABLES and name in variables:
                field.kind, field.text = "scalar", variables[name]
        return fields


def merge(base: Setting, over: Setting, route: Route = ()) -> Setting:
    """Merge `over` into `base`. Tags stay until `apply_tags` applies them."""
    if over.tag in MERGE_TAGS or base.tag == "!reset" or route in _REPLACED:
        return over
    if over.kind == "null" and route[:-1] not in _TABLES:
        return base
    if base.kind != over.kind:
        over.replaced = base
        return over
    fields = dict(base.fields)
    for name, value in over.fields.items():
        if name in fields and value.tag == "!reset" and route in _TABLES and base.is_listed:
            # Compose resets no item of a list, but its releases differ over when it makes one.
            value = copy(value)
            value.kind, value.tag, value.text = "scalar", "", unknown(name)
        fields[name] = merge(fields[name], value, (*route, name)) if name in fields else value
    items = {_identity(item, route): item for item in (*base.items, *over.items)}
    merged = copy(over)
    merged.fields, merged.items, merged.is_listed = fields, list(items.values()), True
    return merged


def expand_gpus(settings: Setting) -> None:
    """Turn `gpus: all` into a list of one device, as Compose does once it has read a file."""
    if (gpus := settings.get("gpus")) and gpus.text == "all":
        device, count = copy(gpus), copy(gpus)
        device.kind, device.text, device.fields = "mapping", "", {"count": count}
        gpus.kind, gpus.text, gpus.items = "sequence", "", [device]


def apply_tags(settings: Setting) -> None:
    """Remove what is `!reset`, and the tags, which act only on the merge that they take part in."""
    for value in settings.descendants():
        value.tag = ""
        value.items = [item for item in value.items if item.tag != "!reset"]
        value.fields = {k: v for k, v in value.fields.items() if v.tag != "!reset"}


def mount_target(mount: Setting) -> str:
    """Return the path in the container of a volume or a device, in its short or long form."""
    source, _, rest = mount.text.partition(":")
    return mount.text_at("target") or rest.partition(":")[0] or source


def _identity(item: Setting, route: Route) -> object:
    """Return the key by which a later item of a list replaces an earlier one."""
    if route in _MOUNTS:
        return mount_target(item) or id(item)
    return item.text or _contents(item)


def _contents(value: Setting) -> object:
    fields = frozenset((name, _contents(each)) for name, each in value.fields.items())
    return value.text, fields, tuple(map(_contents, value.items))
