"""Reads pixi's manifest and its lock file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from labelcheck.files.tomlfile import parse_toml
from labelcheck.formats.dependencies.conda import Environment, parse_specification
from labelcheck.formats.dependencies.listing import RequirementList, line_of
from labelcheck.formats.dependencies.requirements import read_lines
from labelcheck.formats.dependencies.tables import string, strings, table
from labelcheck.source import Source, Span

_LOCKED = re.compile(r" +- (conda|pypi): (\S+://\S+)")


def read_pixi_lock(source: Source) -> dict[str, Environment]:
    """Return each environment's packages for linux-64, without parsing the large rest of a lock."""
    name = platform = ""
    urls: dict[str, dict[str, list[tuple[str, Span]]]] = defaultdict(lambda: defaultdict(list))
    for number, line in enumerate(map(str.rstrip, source.lines()), 1):
        if line == "packages:":
            break
        if heading := re.fullmatch(r"(  |      )([\w-]+):", line):
            name = heading[2] if heading[1] == "  " else name
            platform = heading[2]
        elif platform == "linux-64" and (match := _LOCKED.match(line)):
            urls[name][match[1]].append((match[2], line_of(source, number)))
    return {name: _locked(each["conda"], each["pypi"]) for name, each in urls.items()}


def _locked(conda: list[tuple[str, Span]], wheels: list[tuple[str, Span]]) -> Environment:
    packages = tuple(filter(None, (parse_specification(url, span) for url, span in conda)))
    return Environment(packages, pip=read_lines(wheels)._replace(resolved=True), resolved=True)


class PixiManifest:
    def __init__(self, source: Source) -> None:
        document = parse_toml(source)
        self._source = source
        self._root = table(document, "tool", "pixi") or document
        self.environments = table(self._root, "environments")

    def environment(self, name: str) -> Environment:
        """Return what the features of an environment ask for on linux-64."""
        root, chosen = self._root, self.environments.get(name, [])
        features = strings(chosen.get("features") if isinstance(chosen, dict) else chosen)
        default = {} if table(chosen).get("no-default-feature") else root
        parts = [default, *(table(root, "feature", feature) for feature in features)]
        parts += [table(part, "target", "linux-64") for part in parts]
        conda = (
            parse_specification(f"{key} {version or '*'} {string(more, 'build')}", self._span(key))
            for key, version, more in _dependencies(parts, "dependencies")
        )
        wheels = tuple(
            each._replace(extras=tuple(strings(more.get("extras"))), registry=string(more, "index"))
            for key, version, more in _dependencies(parts, "pypi-dependencies")
            for each in read_lines([(key + version.strip("*"), self._span(key))]).requirements
        )
        heads = [table(root, "workspace"), table(root, "project"), *parts[1:]]
        drivers = (table(part, "system-requirements").get("cuda") for part in parts)
        return Environment(
            packages=tuple(filter(None, conda)),
            channels=tuple(channel for head in heads for channel in strings(head.get("channels"))),
            pip=RequirementList(wheels),
            driver=str(next(filter(None, drivers), "")),
        )

    def _span(self, key: str) -> Span:
        found = re.search(rf"""^["']?{re.escape(key)}["']? *=""", self._source.text, re.MULTILINE)
        return self._source.span(found.start() if found else 0)


def _dependencies(parts: list[dict[str, Any]], key: str) -> Iterator[tuple[str, str, Any]]:
    """Yield the name, version and table of each dependency. The last feature wins."""
    merged = {name: value for part in parts for name, value in table(part, key).items()}
    for name, value in merged.items():
        more = table(value) or {"version": value}
        yield name, string(more, "version"), more
