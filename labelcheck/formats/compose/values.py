"""A service's settings: interpolated, in one form, and with the place where each is written."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from labelcheck.files.yamlfile import Node
from labelcheck.formats.compose.variables import interpolate
from labelcheck.limits import Budget
from labelcheck.source import Span

Route = tuple[str, ...]  # the keys that lead to a value, from its service

# Each may be a mapping, or a list of `KEY=value`. Those that are variables come first.
_VARIABLE_TABLES = (("environment",), ("build", "args"))
TABLES = (
    *_VARIABLE_TABLES,
    *(("build", key) for key in ("labels", "additional_contexts")),
    *((key,) for key in ("labels", "annotations", "sysctls", "depends_on", "networks")),
    ("deploy", "labels"),
)
_LISTS = (("env_file",), ("dns",), ("dns_search",), ("tmpfs",))  # each may also be a single item


class Setting(NamedTuple):
    """A scalar (`text`), a sequence (`items`), a mapping (`fields`) or null; the rest is empty."""

    kind: str
    node: Node  # as it is written; of a merged collection, the last part that was merged
    key: Node | None  # the key that it is written under
    folder: str  # where a relative path in it starts
    text: str = ""  # may hold `unknowns` markers
    items: tuple["Setting", ...] = ()
    fields: Mapping[str, "Setting"] = MappingProxyType({})

    @property
    def span(self) -> Span:
        return self.node.span

    @property
    def key_span(self) -> Span:
        return (self.key or self.node).span

    def get(self, *route: str) -> "Setting | None":
        value: Setting | None = self
        for key in route:
            value = value.fields.get(key) if value else None
        return value

    def text_at(self, *route: str) -> str:
        """Return the text under these keys, or "" if there is none."""
        value = self.get(*route)
        return value.text if value else ""

    def items_at(self, *route: str) -> tuple["Setting", ...]:
        value = self.get(*route)
        return value.items if value else ()

    def fields_at(self, *route: str) -> Mapping[str, "Setting"]:
        value = self.get(*route)
        return value.fields if value else {}


class Interpolation(NamedTuple):
    """Turns nodes into settings. Raises InputError."""

    variables: Mapping[str, str]
    folder: str
    budget: Budget

    def value(self, node: Node, key: Node | None = None, route: Route = ()) -> Setting:
        text = self.text(node)
        self.budget.spend(1 + len(text) // 100, node.source.path)
        value = Setting(
            kind="null" if node.is_null else node.kind,
            node=node,
            key=key,
            folder=self.folder,
            text=text,
            items=tuple(self.value(item, None, (*route, "[]")) for item in node.items),
            fields={
                name: self.value(child, node.key(name), (*route, name))
                for name, child in node.fields.items()
            },
        )
        return self._in_long_form(value, route)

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

    def _in_long_form(self, value: Setting, route: Route) -> Setting:
        if route == ("build",) and value.text:
            return value._replace(kind="mapping", text="", fields={"context": value})
        if route in _LISTS and value.text:
            return value._replace(kind="sequence", text="", items=(value,))
        if route not in TABLES:
            return value
        fields = dict(value.fields)
        for item in value.items:
            name, equals, text = item.text.partition("=")
            fields[name] = item._replace(kind="scalar" if equals else "null", text=text)
        for name, field in fields.items():
            if field.kind == "null" and route in _VARIABLE_TABLES and name in self.variables:
                fields[name] = field._replace(kind="scalar", text=self.variables[name])
        return value._replace(kind="mapping", items=(), fields=fields)
