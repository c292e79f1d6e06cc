"""Reads requirements from command lines and pip's files, and pip's configuration file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple
from urllib.parse import unquote

from labelcheck.errors import InputError, clipped
from labelcheck.formats.dependencies.tables import ini_values
from labelcheck.knowledge import catalogue, releases
from labelcheck.knowledge.gpu_words import flavour_of, mentions_gpus
from labelcheck.knowledge.pypi import normalise
from labelcheck.source import Source, Span
from labelcheck.unknowns import unknown

_CLAUSE = r"(?:===?|~=|!=|<=?|>=?)\s*+[\w.*+!\ue000\ue001-]++\s*+"
_NAMED = re.compile(
    r"([A-Za-z0-9][\w.\ue000\ue001-]*+)\s*+(?:\[([^\]]*+)\])?\s*+"
    rf"(?:@\s*+(\S++)\s*+|\(?\s*+((?>{_CLAUSE},?\s*+)*+)\)?\s*+)"
)
_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tgz", ".tar.bz2")
_SNAPSHOT = re.compile(r"/[^/]+/[^/@]+@(?!(?:main|master)\b)|/archive/(?!.*\b(?:main|master)\.)")
_RELEASE_TAG = re.compile(
    r"(?:@|/archive/(?:refs/tags/)?)v?(\d+\.\d+\.\d+)(?:\.tar\.gz|\.zip)?(?:#|$)"
)
INDEX_OPTIONS = {
    **dict.fromkeys(("-i", "--index-url", "--default-index"), "--index-url"),
    **dict.fromkeys(("--extra-index-url", "--extra-index", "--index"), "--extra-index-url"),
    **dict.fromkeys(("-f", "--find-links"), "--find-links"),
    "--no-index": "--no-index",
}
_URL_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")
_COMMENT = re.compile(r"(?<!\S)#.*")
_OPTION = re.compile(r"(--[\w-]++|-\w)[\s=]*+")
_NEXT_OPTION = re.compile(r"(?<=\s)(?=--[a-z]|-[a-zA-Z]\s)")


class Requirement(NamedTuple):
    name: str  # normalised
    span: Span
    extras: tuple[str, ...] = ()
    specifier: str = ""
    marker: str = ""
    registry: str = ""  # the one index or conda channel that it must come from
    build: str = ""  # conda's build string
    url: str = ""  # a wheel or a repository, in place of an index
    indirect: bool = False
    certain: bool = True
    is_checkout: bool = False  # built from a clone, for whichever GPUs the image has
    is_from_snapshot: bool = False  # a dependency of a commit, whose pins the tables lack

    @property
    def is_snapshot(self) -> bool:
        """Whether the URL names a commit, tag or archive that is not a release in the tables."""
        return not (self.specifier or self.tagged_release) and bool(_SNAPSHOT.search(self.url))

    @property
    def tagged_release(self) -> str:
        """The pin, such as `==1.2.3`, of the known release whose tag the URL names, or ""."""
        tag = _RELEASE_TAG.search(self.url)
        release = tag and releases.resolve(self.name, f"=={tag[1]}")
        return f"=={release.version}" if release and not release.is_assumed else ""


class Include(NamedTuple):
    kind: Literal["requirements", "constraints", "project"]
    path: str
    span: Span
    extras: tuple[str, ...] = ()
    marker: str = ""


Item = Requirement | Include


class RequirementList(NamedTuple):
    requirements: tuple[Requirement, ...] = ()
    includes: tuple[Include, ...] = ()
    options: tuple[tuple[str, str], ...] = ()  # index options, by their long names
    resolved: bool = False  # the list is from a lock file, so it has every dependency


def line_of(source: Source, number: int) -> Span:
    return Span(source.path, source.span(source.line_starts[number - 1]).line)


def listing_of(items: Sequence[Item], resolved: bool = False) -> RequirementList:
    """Return a list of the includes, and of the requirements that matter for GPUs."""
    requirements = tuple(e for e in items if isinstance(e, Requirement) and matters_for_gpus(e))
    includes = tuple(each for each in items if isinstance(each, Include))
    return RequirementList(requirements, includes, resolved=resolved)


def matters_for_gpus(requirement: Requirement) -> bool:
    name = requirement.name
    if requirement.url or catalogue.find("pip", name) is not None or releases.is_listed(name):
        return True
    if "+" in requirement.specifier and flavour_of(requirement.specifier):
        return True
    return bool(requirement.extras) and mentions_gpus(" ".join(requirement.extras))


def parse_requirement(text: str, span: Span) -> Requirement | Include | None:
    """Parse a PEP 508 requirement, a URL or a path as pip does; return None for other text."""
    text, _, marker = (part.strip() for part in text.partition(";"))
    named = None if text.endswith(_ARCHIVES) and "@" not in text else _NAMED.fullmatch(text)
    if named:
        name, extras = normalise(named[1]), _extras(named[2])
        if not named[3]:
            return Requirement(name, span, extras, (named[4] or "").strip(), marker)
        target = named[3]
    else:
        target, bracket, rest = text.rpartition("[") if text.endswith("]") else (text, "", "")
        name, extras = "", _extras(rest[:-1] if bracket else "")
    target = target.removeprefix("file://").removeprefix("file:")
    if "://" in target or target.endswith(_ARCHIVES) or target.startswith("git+"):
        found, specifier = _name_in(target)
        return Requirement(name or found, span, extras, specifier, marker, url=target)
    if target.startswith((".", "/", "~")) or ("/" in target and " " not in target):
        return Include("project", target, span, extras, marker)
    return None


def _extras(text: str | None) -> tuple[str, ...]:
    return tuple(normalise(each.strip()) for each in (text or "").split(",") if each)


def _name_in(url: str) -> tuple[str, str]:
    """Return the package name and specifier that the URL of a wheel or repository implies."""
    address, _, fragment = unquote(url).partition("#")
    file = address.partition("?")[0].rstrip("/").rpartition("/")[2]
    if file.endswith(".whl"):
        name, _, rest = file.removesuffix(".whl").partition("-")
        version = rest.partition("-")[0]
        return normalise(name.rstrip("*")), f"=={version}" if version else ""
    egg = re.search(r"egg=([\w.-]+)", fragment)
    return normalise(egg[1] if egg else file.partition("@")[0].removesuffix(".git")), ""


def read_requirements(source: Source) -> RequirementList:
    """Read a requirements file. Raises InputError where pip would refuse the file."""
    return read_lines(_logical_lines(source))


def read_lines(lines: Iterable[tuple[str, Span]]) -> RequirementList:
    items: list[Item] = []
    options: list[tuple[str, str]] = []
    for line, span in lines:
        pieces = _NEXT_OPTION.split(line)
        # Options after a requirement apply to that requirement alone, and name no index.
        if not line.startswith("-"):
            del pieces[1:]
        for piece in pieces:
            option = _OPTION.match(piece)
            flag, value = (option[1], piece[option.end() :]) if option else ("", piece)
            value = value.strip().strip("\"'") if flag else value.strip()
            if flag in INDEX_OPTIONS:
                options.append((INDEX_OPTIONS[flag], value))
            elif flag in ("-r", "--requirement"):
                items.append(Include("requirements", value, span))
            elif flag in ("-c", "--constraint"):
                items.append(Include("constraints", value, span))
            elif flag in ("-e", "--editable"):
                items += filter(None, [parse_requirement(editable_path(value), span)])
            elif not flag:
                item = parse_requirement(value, span)
                if item is None:
                    raise InputError(span, f"`{clipped(value, 60)}` is not a requirement")
                items.append(item)
    return listing_of(items)._replace(options=tuple(options))


def editable_path(value: str) -> str:
    """Return the value of `-e` as a path or URL, since a bare word there names a folder."""
    return value if "/" in value or value.startswith(".") else f"./{value}"


def read_pip_conf(source: Source) -> Iterator[tuple[str, str]]:
    """Yield the index options in a `pip.conf`, and an unknown index for a line that is invalid."""
    for _, key, urls, _ in ini_values(source):
        if not key:
            yield "--index-url", unknown("index")
        elif (flag := "--" + key.lower().replace("_", "-")) in _URL_OPTIONS:
            yield from ((flag, url) for url in urls.split())


def _logical_lines(source: Source) -> Iterator[tuple[str, Span]]:
    pieces: list[str] = []
    for number, line in enumerate([*source.lines(), ""], 1):
        continues = line.endswith("\\") and not line.lstrip().startswith("#")
        pieces.append(line[:-1] if continues else line)
        if not continues:
            if text := _COMMENT.sub("", "".join(pieces)).strip():
                yield text, line_of(source, number - len(pieces) + 1)
            pieces = []
