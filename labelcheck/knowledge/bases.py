"""What an outside base image holds, from `data/bases.toml` and the team's own `[bases]`."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, Literal, NamedTuple, cast

from labelcheck.data import load_data
from labelcheck.knowledge.cuda import cuda_in, cudnn_in
from labelcheck.knowledge.libraries import library_names
from labelcheck.knowledge.references import Reference
from labelcheck.unknowns import is_known, unknown

Verdict = Literal["gpu", "cpu", "unknown"]
_VERSION = re.compile(r"(\d{1,2})\.(\d{1,2})(?:\.\d+)?(?![\d.])")


class BaseImage(NamedTuple):
    verdict: Verdict
    description: str  # completes "NAME is …"
    recognised: bool = True
    supplies: tuple[str, ...] = ("cuda", "cudnn")  # what is not known to be absent
    holds: tuple[str, ...] = ()  # frameworks, by their names on PyPI
    cuda: tuple[int, int] | None = None
    python: str = ""  # such as 3.12, where the tag says
    forge: bool = False  # its conda installs from conda-forge
    env: tuple[tuple[str, str], ...] = ()  # the part of its ENV that RUN lines rely on
    vendor: Literal["", "nvidia", "amd", "intel", "mthreads"] = ""
    cudnn: int | None = None  # the major version
    listed_libraries: str | None = None  # as the table writes them
    nvcc: bool | None = None  # None if it is not known
    default_python: str = ""  # the one that it holds, or that its distribution would install
    held_version: str = ""  # of the framework in `holds`
    library_path: str | None = None  # its LD_LIBRARY_PATH; None if it is not known
    labels: tuple[tuple[str, str], ...] = ()  # those that bear on routing
    has_dash: bool = False  # as /bin/sh, and it sets no SHELL

    @property
    def libraries(self) -> frozenset[str] | None:
        """NVIDIA's libraries on its loader's path. None if they are not known."""
        if self.listed_libraries is None:
            return None
        return library_names(self.listed_libraries + (" cudnn" if "cudnn" in self.supplies else ""))


def classify(name: str, configured: Mapping[str, str]) -> BaseImage:
    return configured_as(name, configured) or _built_in(_parse(name))


def _parse(name: str) -> Reference:
    """A digest with no tag may be that of any tag, so it is not `latest`."""
    reference = Reference.parse(name)
    return (
        reference._replace(tag=unknown("TAG")) if "@" in name and not reference.tag else reference
    )


def configured_as(name: str, configured: Mapping[str, str]) -> BaseImage | None:
    if not configured:
        return None
    reference = Reference.parse(name)
    spellings = (name, reference.name, f"{reference.name}:{reference.tag or 'latest'}")
    # The longest pattern is the most specific.
    for pattern in sorted(configured, key=len, reverse=True):
        if any(fnmatchcase(spelling, pattern) for spelling in spellings):
            verdict = cast(Verdict, configured[pattern])
            base = BaseImage(verdict, f"listed as {verdict} in [bases]")
            if verdict == "cpu":
                return base._replace(supplies=(), listed_libraries="", nvcc=False)
            known = _built_in(_parse(name))
            return (
                known._replace(description=base.description) if known.verdict == verdict else base
            )
    return None


def fits(reference: Reference, entry: Mapping[str, Any]) -> bool:
    """Whether a table's entry speaks of this image, by its `names` and `tag`."""
    return any(_has_name(reference, name) for name in entry["names"]) and _has_tag(reference, entry)


@cache
def _built_in(reference: Reference) -> BaseImage:
    for entry in load_data("bases")["base"]:
        if fits(reference, entry):
            return _described(reference, entry)
    return BaseImage("unknown", "not a base that labelcheck knows", recognised=False)


def _described(reference: Reference, entry: dict[str, Any]) -> BaseImage:
    tag, verdict = reference.tag.lower()[:128], entry["verdict"]
    facts: dict[str, Any] = {"supplies": ["cuda", "cudnn"]}
    if verdict == "cpu":
        facts = {"supplies": [], "libraries": "", "nvcc": False}
    for fact in load_data("bases")["fact"]:
        if fits(reference, fact):
            facts |= fact
    if verdict != "cpu" and not is_known(tag):
        facts |= {"supplies": ["cuda", "cudnn"], "libraries": None, "nvcc": None}
    version = _VERSION.match(tag)
    cuda = cuda_in(f"{reference.short_name}:{tag}") if verdict == "gpu" else None
    env = dict(facts.get("env", {}))
    if facts.get("tag_is") == "cuda":
        cuda = (int(version[1]), int(version[2])) if version else cuda
        env["CUDA_VERSION"] = version[0] if version else unknown("CUDA_VERSION")
    elif verdict != "cpu":
        env["CUDA_VERSION"] = unknown("CUDA_VERSION")
    python = f"{version[1]}.{version[2]}" if version and facts.get("tag_is") == "python" else ""
    release = re.search(facts["release"], tag) if "release" in facts else None
    cudnn = cudnn_in(tag) or facts.get("cudnn")
    return BaseImage(
        verdict,
        entry["is"],
        supplies=tuple(facts["supplies"]),
        holds=tuple(facts.get("holds", ()) if verdict != "unknown" else ()),
        cuda=cuda,
        python=python,
        forge=facts.get("forge", False),
        env=tuple(env.items()),
        vendor=facts.get("vendor", "nvidia") if verdict == "gpu" else "",
        cudnn=cudnn,
        listed_libraries=facts.get("libraries"),
        nvcc=facts.get("nvcc"),
        default_python=python or facts.get("python") or _python_in(reference, tag),
        held_version=release[1] if release else "",
        library_path=facts.get("library_path"),
        labels=tuple(facts.get("labels", {}).items()),
        has_dash=facts.get("dash", False),
    )


def _python_in(reference: Reference, tag: str) -> str:
    """The Python that the tag names, or else that of the distribution which it names."""
    if match := re.search(r"(?<![a-z])py(?:thon)?[-_]?3\.?(\d{1,2})(?!\d)", tag):
        return f"3.{match[1]}"
    pythons: dict[str, str] = load_data("bases")["distributions"]["pythons"]
    if not any(_has_name(reference, name) for name in load_data("bases")["distributions"]["names"]):
        return ""
    text = f"{reference.short_name}:{tag or 'latest'}"
    return next((python for python, pattern in pythons.items() if re.search(pattern, text)), "")


def _has_name(reference: Reference, name: str) -> bool:
    """A mirror puts its own host and folders in front of a name, so only the end is compared."""
    if name == "*":
        return True
    if name.partition("/")[0].strip("*") not in reference.name.lower():
        return False
    segments = reference.name.lower().split("/")
    if "/" not in name:
        # `acme/python` is not the official `python`, but `mirror.example.com/library/python` is.
        official = "/" not in reference.repository or _is_mirror_folder(segments[-2])
        return official and segments[-1] == name
    wanted = name.split("/")
    return any(
        all(map(_fits, segments[start : start + len(wanted)], wanted))
        for start in range(len(segments) - len(wanted) + 1)
        if start + len(wanted) == len(segments) or wanted[-1] == "*"
    )


def _fits(segment: str, pattern: str) -> bool:
    # Most patterns are ruled out without the cost of compiling them.
    if "*" not in pattern:
        return segment == pattern
    return all(part in segment for part in pattern.split("*")) and (
        pattern == "*" or fnmatchcase(segment, pattern)
    )


def _is_mirror_folder(folder: str) -> bool:
    return bool(re.search(load_data("bases")["mirror_folder"], folder))


def _has_tag(reference: Reference, entry: Mapping[str, Any]) -> bool:
    if "tag" in entry:
        return bool(re.search(entry["tag"], (reference.tag or "latest").lower()[:128]))
    # Where the tag picks the flavour, one that is left to the environment settles nothing.
    return is_known(reference.tag) or not entry.get("has_gpu_tags", False)
