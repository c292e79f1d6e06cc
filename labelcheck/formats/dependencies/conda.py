"""Reads conda's package specifications, from commands and from the files of conda and pixi."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.tomlfile import parse_toml
from labelcheck.files.yamlfile import Node, parse_yaml
from labelcheck.formats.dependencies.requirements import (
    Requirement,
    RequirementList,
    line_of,
    listing_of,
    read_lines,
)
from labelcheck.formats.dependencies.tables import Finder, string, strings, table
from labelcheck.knowledge import catalogue
from labelcheck.knowledge.gpu_words import flavour_of
from labelcheck.knowledge.pypi import normalise
from labelcheck.source import Source, Span

_SPECIFICATION = re.compile(r"([\w.-]++)\s*+([=<>!~]*+)\s*+([^\s=\[]*+)[\s=]*+([^\s\[]*+)")
_BRACKETED_BUILD = re.compile(r"""build\s*+=\s*+["']?([^\]"',]*+)""")
_OTHER_SYSTEM = re.compile(r"#\s*+\[(?:osx|win|not linux|not unix|arm64|aarch64)\w*+\]")
_PIXI_LOCK_LINE = re.compile(r" +- (conda|pypi): (\S+://\S+)")


class Environment(NamedTuple):
    packages: tuple[Requirement, ...]
    name: str = ""  # or its prefix
    channels: tuple[str, ...] = ()
    pip: RequirementList | None = None
    resolved: bool = False  # every dependency is listed
    driver: str = ""  # the CUDA version of a driver that the file tells the solver to assume


def parse_specification(text: str, span: Span) -> Requirement | None:
    """Parse a package specification or URL; return None unless the package matters for GPUs."""
    channel, _, rest = text.strip().rpartition("::")
    if "://" in rest:
        address, _, file = rest.partition("#")[0].rpartition("/")
        channel = address.rpartition("/")[0].rpartition("/")[2]
        rest = "=".join(file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2))
    match = _SPECIFICATION.match(rest)
    if match is None:
        return None
    name, operator, version, build = normalise(match[1]), *match.groups()[1:]
    if bracketed := _BRACKETED_BUILD.search(rest):
        build = bracketed[1]
    flavour = flavour_of(build) if build else None
    if catalogue.find("conda", name) is None and not (flavour and flavour.kind == "gpu"):
        return None
    specifier = ("==" if operator in ("", "=") else operator) + version
    return Requirement(name, span, (), specifier if version.strip("*") else "", "", channel, build)


def read_list(source: Source) -> Environment:
    """Read a file with one specification or URL on each line."""
    lines = [(line.strip(), number) for number, line in enumerate(source.lines(), 1)]
    found = (
        parse_specification(line, line_of(source, number))
        for line, number in lines
        if line and line[0] not in "#@"
    )
    is_explicit = any(line == "@EXPLICIT" for line, _ in lines)
    return Environment(tuple(filter(None, found)), resolved=is_explicit)


def read_environment(source: Source) -> Environment:
    """Read an environment file or conda-lock's lock. Raises InputError for any other file."""
    root = parse_yaml(source, max_nodes=limits.ENVIRONMENT_NODES)
    if locked := root.get("package"):
        return _read_lock(locked)
    dependencies = root.get("dependencies")
    if dependencies is None or dependencies.kind != "sequence":
        raise InputError(root.span, "it has no list of dependencies")
    packages, wheels = [], []
    for node in dependencies.items:
        if pip := node.get("pip"):
            wheels += [(each.text, each.span) for each in pip.items if each.text.strip()]
        elif package := parse_specification((node.get("sel(linux)") or node).text, node.span):
            after = source.text[node.end : node.end + 80].partition("\n")[0]
            if not _OTHER_SYSTEM.search(after):
                packages.append(package)
    return Environment(
        tuple(packages),
        root.text_at("name") or root.text_at("prefix"),
        tuple(each.text for each in root.items_at("channels")),
        read_lines(wheels) if wheels else None,
    )


def _read_lock(packages: Node) -> Environment:
    ours = [each for each in packages.items if each.text_at("platform") == "linux-64"]
    urls = [(each.text_at("manager"), each.text_at("url"), each.span) for each in ours]
    found = (parse_specification(url, span) for manager, url, span in urls if manager == "conda")
    wheels = read_lines((url, span) for manager, url, span in urls if manager == "pip" and url)
    pip = listing_of([each._replace(indirect=True) for each in wheels.requirements], resolved=True)
    return Environment(tuple(filter(None, found)), pip=pip, resolved=True)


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
        elif platform == "linux-64" and (match := _PIXI_LOCK_LINE.match(line)):
            urls[name][match[1]].append((match[2], line_of(source, number)))
    return {name: _locked(each["conda"], each["pypi"]) for name, each in urls.items()}


def _locked(conda: list[tuple[str, Span]], wheels: list[tuple[str, Span]]) -> Environment:
    packages = tuple(filter(None, (parse_specification(url, span) for url, span in conda)))
    return Environment(packages, pip=read_lines(wheels)._replace(resolved=True), resolved=True)


class PixiManifest:
    def __init__(self, source: Source) -> None:
        document = parse_toml(source)
        self._finder = Finder(source)
        self._root = table(document, "tool", "pixi") or document
        self.environments = table(self._root, "environments")

    def environment(self, name: str) -> Environment:
        """Return what the features of an environment ask for on linux-64."""
        root, span, chosen = self._root, self._finder.span, self.environments.get(name, [])
        features = strings(chosen.get("features") if isinstance(chosen, dict) else chosen)
        default = {} if table(chosen).get("no-default-feature") else root
        parts = [default, *(table(root, "feature", feature) for feature in features)]
        parts += [table(part, "target", "linux-64") for part in parts]
        conda = (
            parse_specification(f"{key} {version or '*'} {string(more, 'build')}", span(key))
            for key, version, more in _dependencies(parts, "dependencies")
        )
        wheels = tuple(
            each._replace(extras=tuple(strings(more.get("extras"))), registry=string(more, "index"))
            for key, version, more in _dependencies(parts, "pypi-dependencies")
            for each in read_lines([(key + version.strip("*"), span(key))]).requirements
        )
        heads = [table(root, "workspace"), table(root, "project"), *parts[1:]]
        drivers = (table(part, "system-requirements").get("cuda") for part in parts)
        return Environment(
            packages=tuple(filter(None, conda)),
            channels=tuple(channel for head in heads for channel in strings(head.get("channels"))),
            pip=RequirementList(wheels),
            driver=str(next(filter(None, drivers), "")),
        )


def _dependencies(parts: list[dict[str, Any]], key: str) -> Iterator[tuple[str, str, Any]]:
    """Yield the name, version and table of each dependency. The last feature wins."""
    merged = {name: value for part in parts for name, value in table(part, key).items()}
    for name, value in merged.items():
        more = table(value) or {"version": value}
        yield name, string(more, "version"), more
