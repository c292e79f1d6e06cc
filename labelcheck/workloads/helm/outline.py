"""Finds the line of a template that a rendered line came from, since helm does not say.

A template is not YAML, so both texts are read only for their keys and their indentation.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from labelcheck import limits
from labelcheck.source import Source, Span
from labelcheck.workloads.helm.actions import ACTION

_HOLE = "\0"  # stands for each character of an action
_ITEM = "-"
_LINE = re.compile(
    r"(?P<dashes>[ \t]*+(?>-(?>[ \t]++|$))*+)"
    # A digit may follow the colon, since `{{-` may have removed the space before a count.
    r"(?:(?P<key>(?>[^\s:#{\[]|:(?![\s\d\0]|$)|[ ]++(?=[^\s#]))++):(?=[\s\d\0]|$))?[ \t]*+"
    r"(?P<value>(?>[^\s#]|(?<=\S)#|[ \t]++(?=[^\s#]))*+)"
)
_SILENT = re.compile(r"\{\{-?\s*+(?:/\*|(?:if|else|end|range|with|define)\b|\$\w*+\s*+:?=)")


class Entry:
    """A document, a key or a list's item, with what is indented below it."""

    def __init__(self, parent: "Entry | None", key: str, place: Span, indent: float) -> None:
        self.parent = parent
        self.key = key
        self.place = place
        self.indent = indent
        self.value = ""
        self.value_place = place
        self.children: list[Entry] = []
        self.by_key: dict[str, list[Entry]] = {}
        self.rank = 0  # among its siblings of the same key
        self.last_line = place.line
        self.chain: tuple[Entry, ...] = (*parent.chain, self) if parent else ()
        if parent:
            siblings = parent.by_key.setdefault(_HOLE if _HOLE in key else key, [])
            self.rank = len(siblings)
            siblings.append(self)
            parent.children.append(self)

    @property
    def route(self) -> tuple[str, ...]:
        """The keys that lead here from the top of the document."""
        return tuple(each.key for each in self.chain[1:])

    @cached_property
    def literals(self) -> frozenset[tuple[str, str]]:
        """The keys and values, here and below, that are spelt out."""
        own = (self.key, ""), (self.key, "" if _HOLE in self.value else self.value)
        return frozenset(own).union(*(each.literals for each in self.children))


class Outline:
    def __init__(self, source: Source, is_template: bool = False) -> None:
        self.source = source
        self.root = Entry(None, "", Span(source.path), -2)
        self.entries: list[Entry] = []
        self.by_line: dict[int, Entry] = {}  # the innermost that begins on it or encloses it
        self._matches: dict[Entry, tuple[Entry, bool]] = {}
        text = "\n".join(source.lines())
        # Where nothing matches, the first action that prints anything is the best place.
        self.start = Span(source.path)
        if is_template:
            printing = (each for each in ACTION.finditer(text) if not _SILENT.match(each[0]))
            if first := next(printing, None):
                self.start = source.with_text(text).span(*first.span())
            text = ACTION.sub(lambda action: re.sub(".", _HOLE, action[0]), text)
        self._read(text.split("\n"))

    def _read(self, lines: Sequence[str]) -> None:
        current = Entry(self.root, "", self.start, -1)
        for number, line in enumerate(lines, 1):
            match = _LINE.match(line)
            if line.startswith("---"):
                current = Entry(self.root, "", self.start, -1)
            elif match and (match["key"] or match["dashes"].strip()):
                # An item may be indented no further than the key that holds it.
                for dash in re.finditer("-", match["dashes"]):
                    current = self._open(current, _ITEM, number, dash.span(), dash.start() + 0.5)
                if key := match["key"]:
                    start = match.start("key")
                    current = self._open(
                        current, key.strip("\"' "), number, match.span("key"), start
                    )
                current.value = match["value"].strip("\"'")
                if match["value"]:
                    current.value_place = self._span(number, match.span("value"))
            self.by_line[number] = current

    def _span(self, line: int, columns: tuple[int, int]) -> Span:
        return Span(self.source.path, line, columns[0] + 1, columns[1] + 1)

    def _open(
        self, last: Entry, key: str, line: int, columns: tuple[int, int], indent: float
    ) -> Entry:
        while last.parent and (last.indent >= indent or len(last.chain) > limits.YAML_DEPTH):
            last = last.parent
        entry = Entry(last, key, self._span(line, columns), indent)
        for each in last.chain:
            each.last_line = line
        self.entries.append(entry)
        return entry

    def extents(self) -> Iterator[range]:
        """Yield the lines that an inline ignore can cover."""
        for document in self.root.children:
            if document.children:
                yield range(document.children[0].place.line, document.last_line + 1)
        yield from (range(each.place.line, each.last_line + 1) for each in self.entries)
        yield range(self.start.line, self.start.line + 1)

    def match(self, rendered: Entry) -> tuple[Entry, bool]:
        """Return the entry that a rendered one came from, and whether that is spelt out here.

        If it is not, as where an action prints it, the entry is the nearest one above it.
        """
        if rendered.parent is None:
            return self.root, True
        if rendered not in self._matches:
            parent, is_exact = self.match(rendered.parent)
            candidates = parent.by_key.get(rendered.key) or parent.by_key.get(_HOLE)
            if is_exact and candidates:
                nearby = candidates[: limits.TEMPLATE_SIBLINGS]
                best = max(nearby, key=partial(_likeness, rendered)) if nearby[1:] else nearby[0]
                self._matches[rendered] = best, True
            else:
                self._matches[rendered] = parent, False
        return self._matches[rendered]

    def find(self, route: Sequence[str]) -> Entry | None:
        """Return the entry whose route ends most like this one, if any has the same last key."""

        def common(entry: Entry) -> int:
            pairs = list(zip(reversed(entry.route), reversed(route), strict=False))
            return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))

        return max((e for e in self.entries if (e.key,) == route[-1:]), key=common, default=None)


def _likeness(rendered: Entry, entry: Entry) -> tuple[int, ...]:
    """Rank a template's entry as the origin of a rendered one. Any of its lines may be skipped."""
    contradictions = int(_contradicts(entry, rendered)) + sum(
        all(_contradicts(each, others[0]) for each in entry.by_key[key])
        for key, others in rendered.by_key.items()
        if key in entry.by_key and key != _ITEM
    )
    shared = len(entry.literals & rendered.literals)
    return -contradictions, shared, -len(entry.literals), -abs(entry.rank - rendered.rank)


def _contradicts(entry: Entry, rendered: Entry) -> bool:
    return not all(part in rendered.value for part in entry.value.split(_HOLE))
