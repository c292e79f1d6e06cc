"""Reads conda's package specifications, from commands, `environment.yml`, lists and locks."""

import re
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node, parse_yaml
from labelcheck.formats.dependencies.listing import (
    Requirement,
    RequirementList,
    line_of,
    listing_of,
)
from labelcheck.formats.dependencies.requirements import read_lines
from labelcheck.knowledge import catalogue
from labelcheck.knowledge.gpu_words import flavour_of
from labelcheck.source import Source, Span

_SPECIFICATION = re.compile(r"([\w.-]++)\s*+([=<>!~]*+)\s*+([^\s=\[]*+)[\s=]*+([^\s\[]*+)")
_BRACKETED_BUILD = re.compile(r"""build\s*+=\s*+["']?([^\]"',]*+)""")
_OTHER_SYSTEM = re.compile(r"#\s*+\[(?:osx|win|not linux|not unix|arm64|aarch64)\w*+\]")


class Environment(NamedTuple):
    packages: tuple[Requirement, ...]
    name: str = ""  # or its prefix
    channels: tuple[str, ...] = ()
    pip: RequirementList | None = None
    resolved: bool = False  # every dependency is listed
    driver: str = ""  # the CUDA version of a driver that the file tells the solver to assume


def parse_specification(text: str, span: Span) -> Requirement | None:
    """Parse a package specification or URL; return None unless the package bears on GPUs."""
    channel, _, rest = text.strip().rpartition("::")
    if "://" in rest:
        address, _, file = rest.partition("#")[0].rpartition("/")
        channel = address.rpartition("/")[0].rpartition("/")[2]
        rest = "=".join(file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2))
    match = _SPECIFICATION.match(rest)
    if match is None:
        return None
    name, operator, version, build = catalogue.normalise(match[1]), *match.groups()[1:]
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
    channels = root.get("channels")
    return Environment(
        tuple(packages),
        _text(root, "name") or _text(root, "prefix"),
        tuple(each.text for each in channels.items) if channels else (),
        read_lines(wheels) if wheels else None,
    )


def _read_lock(packages: Node) -> Environment:
    ours = [each for each in packages.items if _text(each, "platform") == "linux-64"]
    urls = [(_text(each, "manager"), _text(each, "url"), each.span) for each in ours]
    found = (parse_specification(url, span) for manager, url, span in urls if manager == "conda")
    wheels = read_lines((url, span) for manager, url, span in urls if manager == "pip" and url)
    pip = listing_of([each._replace(indirect=True) for each in wheels.requirements], resolved=True)
    return Environment(tuple(filter(None, found)), pip=pip, resolved=True)


def _text(node: Node, key: str) -> str:
    field = node.get(key)
    return field.text if field else ""
