"""Reads the lock files `uv.lock`, `poetry.lock`, `pdm.lock` and `pylock.toml`."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.tomlfile import parse_toml
from labelcheck.formats.dependencies.pyproject import MAIN, Section
from labelcheck.formats.dependencies.requirements import Requirement, parse_requirement
from labelcheck.formats.dependencies.tables import string, strings, table, tables
from labelcheck.formats.dependencies.versions import applies
from labelcheck.grouping import grouped
from labelcheck.knowledge.pypi import normalise
from labelcheck.limits import Budget
from labelcheck.source import Source, Span

# Hashes are nine tenths of a lock file, and the TOML parser is slow.
_HASH_LINE = re.compile(r'^(?:[ \t]++\{ ?(?:url|file) = "|sdist = \{).*\},?$', re.MULTILINE)
_HEADING = re.compile(r"^\[\[packages?\]\]", re.MULTILINE)
_SECTIONS = {"optional-dependencies": "extra", "extras": "extra", "dev-dependencies": "group"}


class LockedPackage(NamedTuple):
    requirement: Requirement
    edges: dict[Section, list[Requirement]]
    folder: str  # empty unless the package is a member of the workspace


class LockFile:
    def __init__(self, packages: list[LockedPackage]) -> None:
        self.packages = packages
        self.by_name = grouped(packages, lambda package: package.requirement.name)

    def reach(
        self, roots: Iterable[Requirement], python: str, extras: Collection[str], budget: Budget
    ) -> list[Requirement]:
        """Return the packages that `roots` lead to.

        A dependency's specifier and registry only choose among several locked packages of one name.
        """
        pending = [(edge, False) for edge in roots]
        # Where the project itself picks one of several packages of a name, that holds throughout.
        picks = {
            edge.name: edge
            for edge, _ in pending
            if (edge.specifier or edge.registry) and applies(edge.marker, python, extras)
        }
        found: dict[Span, Requirement] = {}
        seen: set[tuple[Span, Section]] = set()
        for edge, indirect in pending:
            budget.spend(1 + len(edge.marker) // 20 + len(self.by_name[edge.name]))
            if applies(edge.marker, python, extras) is False:
                continue
            pick = edge if edge.specifier else picks.get(edge.name, edge)
            for package in self._candidates(pick, python, extras):
                plain = package.requirement._replace(marker="", indirect=indirect)
                known = found.get(plain.span, plain)
                extras_so_far = tuple(dict.fromkeys((*known.extras, *edge.extras)))
                found[plain.span] = known._replace(extras=extras_so_far)
                for section in (MAIN, *(("extra", extra) for extra in edge.extras)):
                    if (plain.span, section) not in seen:
                        seen.add((plain.span, section))
                        below = indirect or not package.folder
                        pending += [(each, below) for each in package.edges.get(section, [])]
        return list(found.values())

    def _candidates(
        self, edge: Requirement, python: str, extras: Collection[str]
    ) -> list[LockedPackage]:
        named = self.by_name[edge.name]
        picked = [
            each
            for each in named
            if edge.specifier in ("", each.requirement.specifier)
            and edge.registry in ("", each.requirement.registry)
        ]
        return [
            each
            for each in picked or named
            if applies(each.requirement.marker, python, extras) is not False
        ]


def read_lock(source: Source) -> LockFile:
    text = _HASH_LINE.sub("", source.text.replace("\r\n", "\n").replace("\r", "\n"))
    if len(text) > limits.LOCK_CHARS:
        cause = f"past the limit of {limits.LOCK_CHARS // limits.MB} MB, hashes aside"
        raise InputError(Span(source.path), cause)
    short = source.with_text(text)
    document = parse_toml(short)
    entries = tables(document.get("package") or document.get("packages"))
    if not entries:
        raise InputError(Span(source.path), "it lists no packages")
    # A package is placed at its name, on the line below its heading.
    lines = [short.span(heading.start()).line + 1 for heading in _HEADING.finditer(text)]
    lines += range(len(lines) + 1, len(entries) + 1)  # inline tables have no headings
    spans = (Span(source.path, line) for line in lines)
    return LockFile(list(map(_locked, entries, spans)))


def _locked(entry: dict[str, Any], span: Span) -> LockedPackage:
    source = table(entry, "source")
    is_index, is_folder = source.get("type") == "legacy", source.get("type") == "directory"
    index = string(source, "url" if is_index else "registry") or string(entry, "index")
    markers = entry.get("markers") or entry.get("marker")
    requirement = Requirement(
        normalise(string(entry, "name")),
        span,
        specifier="==" + string(entry, "version"),
        marker=markers if isinstance(markers, str) else string(table(markers), "main"),
        registry=index,
        url="" if is_index or is_folder else string(source, "url", "git"),
    )
    edges = {MAIN: list(_edges(entry.get("dependencies"), span))}
    for key, kind in _SECTIONS.items():
        for name, value in table(entry, key).items():
            edges[kind, normalise(name)] = list(_edges(value, span))
    keys = ("url",) if is_folder else ("editable", "virtual", "directory")
    return LockedPackage(requirement, edges, string(source, *keys))


def _edges(value: Any, span: Span) -> Iterator[Requirement]:
    if isinstance(value, dict):  # Poetry: by name
        for name, declared in value.items():
            for each in tables(declared) or [{}]:
                if not each.get("optional"):
                    extras = tuple(map(normalise, strings(each.get("extras"))))
                    yield Requirement(normalise(name), span, extras, marker=string(each, "markers"))
        return
    for each in tables(value):  # uv
        extras = tuple(map(normalise, strings(each.get("extra"))))
        version, registry = string(each, "version"), string(table(each, "source"), "registry")
        name, marker = normalise(string(each, "name")), string(each, "marker")
        yield Requirement(name, span, extras, version and f"=={version}", marker, registry)
    for text in strings(value):  # PDM, and Poetry's extras
        if isinstance(item := parse_requirement(text, span), Requirement):
            yield item._replace(specifier="")
