"""What a dependency file or a command line asks for."""

import re
from typing import Literal, NamedTuple
from urllib.parse import unquote

from labelcheck.knowledge import catalogue, releases
from labelcheck.knowledge.gpu_words import flavour_of, mentions_gpus
from labelcheck.source import Source, Span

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
    is_from_snapshot: bool = False  # it comes with a commit, whose pins the table does not hold

    @property
    def is_snapshot(self) -> bool:
        """A repository's commit, tag or archive, and not a release that the table knows."""
        return not (self.specifier or self.tagged_release) and bool(_SNAPSHOT.search(self.url))

    @property
    def tagged_release(self) -> str:
        """`==1.2.3`, if its URL names the tag of a release that the table covers."""
        tag = _RELEASE_TAG.search(self.url)
        release = tag and releases.resolve(self.name, f"=={tag[1]}")
        return f"=={release.version}" if release and not release.is_assumed else ""


class Include(NamedTuple):
    kind: Literal["requirements", "constraints", "project"]
    path: str
    span: Span
    extras: tuple[str, ...] = ()
    marker: str = ""


class RequirementList(NamedTuple):
    requirements: tuple[Requirement, ...] = ()
    includes: tuple[Include, ...] = ()
    options: tuple[tuple[str, str], ...] = ()  # index options, by their long names
    resolved: bool = False  # from a lock file, so nothing else comes with it


def line_of(source: Source, number: int) -> Span:
    return Span(source.path, source.span(source.line_starts[number - 1]).line)


def listing_of(items: "list[Requirement | Include]") -> RequirementList:
    requirements = (each for each in items if isinstance(each, Requirement) and matters(each))
    return RequirementList(
        tuple(requirements), tuple(each for each in items if isinstance(each, Include))
    )


def matters(requirement: Requirement) -> bool:
    if requirement.url or catalogue.find("pip", requirement.name) is not None:
        return True
    if releases.is_listed(requirement.name):
        return True
    if "+" in requirement.specifier and flavour_of(requirement.specifier):
        return True
    return bool(requirement.extras) and mentions_gpus(" ".join(requirement.extras))


def parse_requirement(text: str, span: Span) -> Requirement | Include | None:
    """A PEP 508 requirement, a URL or a path, as pip takes them. None if it is none of these."""
    text, _, marker = (part.strip() for part in text.partition(";"))
    named = None if text.endswith(_ARCHIVES) and "@" not in text else _NAMED.fullmatch(text)
    if named:
        name, extras = catalogue.normalise(named[1]), _extras(named[2])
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
    return tuple(catalogue.normalise(each.strip()) for each in (text or "").split(",") if each)


def _name_in(url: str) -> tuple[str, str]:
    """The name and the specifier that a wheel's file name, or a repository's, gives."""
    address, _, fragment = unquote(url).partition("#")
    file = address.partition("?")[0].rstrip("/").rpartition("/")[2]
    if file.endswith(".whl"):
        name, _, rest = file.removesuffix(".whl").partition("-")
        version = rest.partition("-")[0]
        return catalogue.normalise(name.rstrip("*")), f"=={version}" if version else ""
    egg = re.search(r"egg=([\w.-]+)", fragment)
    return catalogue.normalise(egg[1] if egg else file.partition("@")[0].removesuffix(".git")), ""
