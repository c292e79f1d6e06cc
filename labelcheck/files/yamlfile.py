"""YAML as a tree of nodes that keep their positions."""

import re
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from copy import copy
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from labelcheck import limits
from labelcheck.errors import InputError, invisible_cause
from labelcheck.source import Source, Span

_NULLS = ("", "~", "null", "Null", "NULL")
_CONSTANTS = {
    **dict.fromkeys(_NULLS),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]++(\.[0-9]*+)?)([eE][-+]?[0-9]+)?")
_WHOLE = slice(None)
_NO_FIELDS: Mapping[str, Any] = MappingProxyType({})
_STRING_TAG = "tag:yaml.org,2002:str"


class Node:
    """A scalar (`text`), a sequence (`items`) or a mapping (`fields`); the others are empty.

    An alias is the very node that it names. `start` and `end` are offsets into the source.
    """

    __slots__ = (
        "fields",
        "items",
        "keys",
        "kind",
        "length",
        "size",
        "source",
        "start",
        "style",
        "tag",
        "text",
    )

    def __init__(self, kind: str, source: Source, start: int, end: int) -> None:
        self.kind = kind  # scalar, sequence or mapping
        self.source = source
        self.start = start
        self.length = end - start  # usually a small int, which saves memory over an offset
        self.size = 1  # in nodes, with aliases expanded; a long text counts as several
        self.text = ""
        self.style = ""  # of a scalar: empty if plain, else one of ' " | >
        self.tag = ""  # only one that is written, such as !reset
        self.items: Sequence[Self] = ()
        self.fields: Mapping[str, Self] = _NO_FIELDS
        self.keys: Mapping[str, Node] = _NO_FIELDS

    @property
    def end(self) -> int:
        return self.start + self.length

    @property
    def span(self) -> Span:
        return self.source.span(self.start, self.end)

    @property
    def is_null(self) -> bool:
        return self.kind == "scalar" and not self.style and self.text in _NULLS

    def key(self, name: str) -> "Node":
        """Return the node of a field's key."""
        return self.keys[name]

    def get(self, *route: str | int) -> Self | None:
        node = self
        for step in route:
            if isinstance(step, str) and step in node.fields:
                node = node.fields[step]
            elif isinstance(step, int) and step < len(node.items):
                node = node.items[step]
            else:
                return None
        return node

    def text_at(self, *route: str | int) -> str:
        """Return the text at a route; empty if there is none, or it is null."""
        node = self.get(*route)
        return node.text if node and not node.is_null else ""

    def items_at(self, *route: str | int) -> Sequence[Self]:
        node = self.get(*route)
        return node.items if node else ()

    def fields_at(self, *route: str | int) -> Mapping[str, Self]:
        node = self.get(*route)
        return node.fields if node else {}

    def descendants(self, skipped: Container[str] = ()) -> Iterator[Self]:
        """Yield this node and each one below it once, except under the `skipped` keys."""
        pending, seen = [self], set()
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                yield node
                pending += reversed([v for k, v in node.fields.items() if k not in skipped])
                pending += reversed(node.items)

    def lines(self, key: "Node | None" = None) -> range:
        """Return this node's lines, from `key` if that is given, without trailing blank ones."""
        start = (key or self).start
        text = self.source.text[start : max(self.end, (key or self).end)].rstrip()
        last = self.source.span(start + max(0, len(text) - 1)).line
        return range(self.source.span(start).line, last + 1)

    def plain(self) -> Any:
        """Convert this node to Python data by YAML 1.2, in which `on` and `no` are strings."""
        if self.kind == "mapping":
            return {name: node.plain() for name, node in self.fields.items()}
        if self.kind == "sequence":
            return [node.plain() for node in self.items]
        if self.style or self.tag == _STRING_TAG:
            return self.text
        if self.text in _CONSTANTS:
            return _CONSTANTS[self.text]
        if _INTEGER.fullmatch(self.text):
            return int(self.text)
        return float(self.text) if _FLOAT.fullmatch(self.text) else self.text


def parse_yaml(source: Source, max_nodes: int = limits.YAML_NODES) -> Node:
    """Parse a file that has one document. Raises InputError with the line of the fault."""
    documents = parse_yaml_documents(source, max_nodes)
    if len(documents) > 1:
        raise InputError(documents[1].span, "a second YAML document; only one is allowed")
    return documents[0] if documents else Node("scalar", source, 0, 0)


def parse_yaml_documents(
    source: Source,
    max_nodes: int = limits.YAML_NODES,
    part: slice = _WHOLE,
    last_key_wins: bool = False,  # as in Helm; otherwise a duplicate key is a fault
) -> list[Node]:
    """Parse the documents in a `part` of the text, skipping empty ones. Raises InputError."""
    from ruamel.yaml import YAML  # slow to load, and many projects have no YAML to read
    from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
    from ruamel.yaml.error import YAMLError

    text, start = source.text[part], part.start or 0
    settings = source, start, max_nodes, last_key_wins
    try:
        try:
            # `YAML.parse` would define a class for each file, and leave its buffers as garbage.
            return _Composer(*settings).compose(iter(CParser(text).get_event, None))
        except YAMLError:
            if len(text) > limits.YAML_RETRY_CHARS:
                raise
            # The C parser rejects some valid YAML, such as {image: cuda:12}.
            events = YAML(typ="safe", pure=True).parse(text)
            return _Composer(*settings).compose(events)
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        # A key with no colon is noticed only where the next token begins.
        is_bare_key = "simple key" in (getattr(error, "context", None) or "")
        mark = getattr(error, "context_mark" if is_bare_key else "problem_mark", None)
        offset = mark.index if mark else getattr(error, "position", 0)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        place = source.span(start + max(0, min(offset, len(text.rstrip()) - 1)))
        # The parser may notice a faulty key only on the line after it.
        hint = invisible_cause(source.line(place.line)) or invisible_cause(
            source.line(place.line - 1)
        )
        raise InputError(place, f"not valid YAML: {problem}{hint}") from None


def parse_embedded_yaml(scalar: Node) -> list[Node]:
    """Parse the documents in a scalar's text, with their places in the file. Raises InputError."""
    source = scalar.source
    if scalar.style != "|":  # its text is not as it is written, so all of it points at the scalar
        documents = parse_yaml_documents(source.with_text(scalar.text))
        for node in (each for document in documents for each in document.descendants()):
            for each in (node, *node.keys.values()):
                each.source, each.start, each.length = source, scalar.start, scalar.length
        return documents
    start = source.line_starts[min(scalar.span.line, len(source.line_starts) - 1)]
    return parse_yaml_documents(source, part=slice(start, scalar.end))


class _Anchored(NamedTuple):
    node: Node
    height: int


class _Open(NamedTuple):
    """A collection whose end is still to come, and the composer's state from before its start."""

    node: Node
    anchor: str | None
    siblings: list[Node]
    total: int
    deepest: int


class _Composer:
    """Builds nodes from the parser's events, and checks each limit as it goes.

    ruamel.yaml's own composer recurses, in C, so deep nesting would crash the process.
    """

    def __init__(self, source: Source, start: int, max_nodes: int, last_key_wins: bool) -> None:
        self.source = source
        self.last_key_wins = last_key_wins
        self.start = start  # of the text that is parsed
        self.max_nodes = max_nodes
        self.total = 0  # nodes so far, with aliases expanded
        self.deepest = 0  # level reached in the innermost open collection, with aliases expanded
        self.anchors: dict[str, _Anchored] = {}
        self.open: list[_Open] = []
        self.children: list[Node] = []  # of the innermost open collection, or else the documents

    def compose(self, events: Iterable[Any]) -> list[Node]:
        for event in events:
            match type(event).__name__:
                case "ScalarEvent":
                    self._scalar(event)
                case "MappingStartEvent":
                    self._start("mapping", event)
                case "SequenceStartEvent":
                    self._start("sequence", event)
                case "MappingEndEvent" | "SequenceEndEvent":
                    self._end(event)
                case "AliasEvent":
                    self._alias(event)
        return [node for node in self.children if node.kind != "scalar" or node.text]

    def _node(self, kind: str, event: Any) -> Node:
        start, end = self.start + event.start_mark.index, self.start + event.end_mark.index
        node = Node(kind, self.source, start, end)
        node.tag = event.tag or ""
        return node

    def _scalar(self, event: Any) -> None:
        node = self._node("scalar", event)
        node.text, node.style = sys.intern(event.value), event.style or ""
        node.size += len(node.text) // limits.YAML_NODE_CHARS
        self._grow(event, node.size)
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(node, height=0)
        self.children.append(node)

    def _alias(self, event: Any) -> None:
        anchored = self.anchors.get(event.anchor)
        if anchored is None:
            raise self._fault(event, f"the alias *{event.anchor} follows no whole anchor")
        self._grow(event, anchored.node.size, anchored.height)
        self.children.append(anchored.node)

    def _start(self, kind: str, event: Any) -> None:
        node = self._node(kind, event)
        self.open.append(_Open(node, event.anchor, self.children, self.total, self.deepest))
        self.children, self.deepest = [], 0
        self._grow(event, size=1)

    def _end(self, event: Any) -> None:
        opened, children = self.open.pop(), self.children
        node, flow_end = opened.node, self.start + event.end_mark.index
        is_flow = event.end_mark.index > event.start_mark.index
        end = flow_end if is_flow or not children else max(node.end, children[-1].end)
        node.length, node.size = end - node.start, self.total - opened.total
        if node.kind == "sequence":
            node.items = tuple(children)
        else:
            node.keys, node.fields = _pair(children, self.last_key_wins)
        if opened.anchor:
            self.anchors[opened.anchor] = _Anchored(node, height=self.deepest - len(self.open))
        opened.siblings.append(node)
        self.children, self.deepest = opened.siblings, max(self.deepest, opened.deepest)

    def _grow(self, event: Any, size: int, height: int = 0) -> None:
        self.total += size
        if (depth := len(self.open) + height) > self.deepest:
            self.deepest = depth
        if self.total > self.max_nodes:
            limit = f"the limit of {self.max_nodes:,} YAML nodes"
            raise self._fault(event, f"more than {limit}, once aliases are expanded")
        if self.deepest > limits.YAML_DEPTH:
            raise self._fault(event, f"nested deeper than the limit of {limits.YAML_DEPTH} levels")

    def _fault(self, event: Any, cause: str) -> InputError:
        return InputError(self.source.span(self.start + event.start_mark.index), cause)


def _pair(children: list[Node], last_key_wins: bool) -> tuple[dict[str, Node], dict[str, Node]]:
    """Return a mapping's key nodes and its values, by name, with `<<` merged in."""
    keys: dict[str, Node] = {}
    fields: dict[str, Node] = {}
    merged: list[Node] = []
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key.kind != "scalar":
            raise InputError(key.span, "a key must be plain text; quote a value that starts with {")
        if key.text == "<<" and not key.style:
            merged += value.items or [value]
        elif key.text in keys and not last_key_wins:
            first = keys[key.text].span.line
            raise InputError(key.span, f"duplicate key `{key.text}`, first on line {first}")
        else:
            keys[key.text], fields[key.text] = key, value
    for mapping in merged:
        for name, value in mapping.fields.items():
            if name not in fields:
                keys[name], fields[name] = mapping.key(name), value
            elif fields[name].tag == "!reset":  # Compose drops such a key before it merges `<<`.
                fields[name] = copy(value)
                fields[name].tag = "!override"
    return keys, fields
