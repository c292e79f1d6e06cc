"""Looks up public images in `data/bases.toml`, `data/services.toml` and the team's `[bases]`."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, Literal, NamedTuple, cast

from labelcheck.data import load_data
from labelcheck.knowledge.cuda import cuda_in, cudnn_in, library_names
from labelcheck.knowledge.references import Reference
from labelcheck.knowledge.releases import is_later
from labelcheck.unknowns import is_known, unknown

Verdict = Literal["gpu", "cpu", "unknown"]
_VERSION = re.compile(r"(\d{1,2})\.(\d{1,2})(?:\.\d+)?(?![\d.])")
_ROCM_VERSION = re.compile(r"rocm[-_]?(\d{1,2})\.(\d{1,2})")
Hardware = Literal["gpu", "either", "cpu", "unknown"]


class BaseImage(NamedTuple):
    verdict: Verdict
    description: str  # completes "NAME is …"
    recognised: bool = True
    supplies: tuple[str, ...] = ("cuda", "cudnn")  # unless they are known to be absent
    holds: tuple[str, ...] = ()  # frameworks, by their names on PyPI
    cuda: tuple[int, int] | None = None
    python: str = ""  # such as 3.12, where the tag says
    has_conda: bool = False  # in /opt/conda
    forge: bool = False  # its conda installs from conda-forge
    env: tuple[tuple[str, str], ...] = ()  # the part of its ENV that RUN lines rely on
    vendor: Literal["", "nvidia", "amd", "intel", "mthreads"] = ""
    cudnn: int | None = None  # the major version
    libraries: frozenset[str] | None = None  # NVIDIA's, on the loader's path; None if not known
    nvcc: bool | None = None  # None if it is not known
    default_python: str = ""  # the version that it has, or that its distribution would install
    held_version: str = ""  # of the framework in `holds`
    labels: tuple[tuple[str, str], ...] = ()  # only the labels that affect routing
    venv: str = ""  # the virtual environment that is first on its PATH
    has_wheels: bool = False  # its framework came from pip, with NVIDIA's wheels
    later_than: str = ""  # the last version that the table covers, if the tag's is later
    requires_its_cuda: bool = False  # by NVIDIA_REQUIRE_CUDA; it also holds cuda-compat
    rocm: tuple[int, int] | None = None
    site_name: str = ""  # of the folder that its own Python installs into, if that is known
    has_dash: bool = False  # /bin/sh is dash, and the image sets no SHELL

    @property
    def has_known_contents(self) -> bool:
        """Whether the table lists its frameworks or its NVIDIA libraries."""
        return bool(self.holds) or self.libraries is not None


def classify(name: str, configured: Mapping[str, str]) -> BaseImage:
    """Return what is known of an image. The `configured` patterns override the table."""
    return configured_as(name, configured) or _built_in(name)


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
                return base._replace(supplies=(), libraries=frozenset(), nvcc=False)
            known = _built_in(name)
            agrees = known.verdict == verdict
            return known._replace(description=base.description) if agrees else base
    return None


def fits(reference: Reference, entry: Mapping[str, Any]) -> bool:
    """Return whether the `names` and `tag` of a table's entry match an image."""
    own = reference.name.lower()
    for name in entry["names"]:
        # Most names are ruled out by their first part.
        if _first_part(name) in own and _has_name(reference, name):
            return _has_tag(reference, entry)
    return False


@cache
def _first_part(name: str) -> str:
    return name.partition("/")[0].strip("*")


@cache
def _built_in(name: str) -> BaseImage:
    reference = Reference.parse(name)
    if "@" in name and not reference.tag:  # a digest need not be that of `latest`
        reference = reference._replace(tag=unknown("TAG"))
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
    checked = facts.get("checked", "")
    rocm = version if facts.get("tag_is") == "rocm" else _ROCM_VERSION.search(tag)
    listed, cudnn = facts.get("libraries"), " cudnn" if "cudnn" in facts["supplies"] else ""
    return BaseImage(
        verdict,
        entry["is"],
        supplies=tuple(facts["supplies"]),
        holds=tuple(facts.get("holds", ()) if verdict != "unknown" else ()),
        cuda=cuda,
        python=python,
        has_conda=facts.get("conda", False),
        forge=facts.get("forge", False),
        env=tuple(env.items()),
        vendor=facts.get("vendor", "nvidia") if verdict == "gpu" else "",
        cudnn=cudnn_in(tag) or facts.get("cudnn"),
        libraries=None if listed is None else library_names(listed + cudnn),
        nvcc=facts.get("nvcc"),
        default_python=python or facts.get("python") or _python_in(reference, tag),
        held_version=release[1] if release else "",
        labels=tuple(facts.get("labels", {}).items()),
        venv=facts.get("venv", ""),
        has_wheels=facts.get("wheels", False),
        later_than=checked if checked and version and is_later(version[0], checked) else "",
        requires_its_cuda=facts.get("requires_its_cuda", False),
        rocm=(int(rocm[1]), int(rocm[2])) if rocm else None,
        site_name=facts.get("site", ""),
        has_dash=facts.get("dash", False),
    )


def _python_in(reference: Reference, tag: str) -> str:
    """Return the Python version that the tag names, or that of the distribution that it names."""
    if match := re.search(r"(?<![a-z])py(?:thon)?[-_]?3\.?(\d{1,2})(?!\d)", tag):
        return f"3.{match[1]}"
    pythons: dict[str, str] = load_data("bases")["distributions"]["pythons"]
    if not fits(reference, load_data("bases")["distributions"]):
        return ""
    text = f"{reference.short_name}:{tag or 'latest'}"
    return next((python for python, pattern in pythons.items() if re.search(pattern, text)), "")


def _has_name(reference: Reference, name: str) -> bool:
    """Return whether an image's name ends in `name`, since a mirror adds a host and folders."""
    if name == "*":
        return True
    segments = reference.name.lower().split("/")
    if "/" not in name:
        # `acme/python` is not the official `python`, but `mirror.example.com/library/python` is.
        mirror = load_data("bases")["mirror_folder"]
        is_official = "/" not in reference.repository or re.search(mirror, segments[-2])
        return bool(is_official) and segments[-1] == name
    wanted = name.split("/")
    return any(
        all(map(_is_like, segments[start : start + len(wanted)], wanted))
        for start in range(len(segments) - len(wanted) + 1)
        if start + len(wanted) == len(segments) or wanted[-1] == "*"
    )


def _is_like(segment: str, pattern: str) -> bool:
    """Return what `fnmatchcase` does, without compiling a pattern that has no wildcard."""
    return fnmatchcase(segment, pattern) if "*" in pattern else segment == pattern


def _has_tag(reference: Reference, entry: Mapping[str, Any]) -> bool:
    if "tag" in entry:
        return bool(re.search(entry["tag"], (reference.tag or "latest").lower()[:128]))
    # An unknown tag settles nothing for an image that has both CPU and GPU tags.
    return is_known(reference.tag) or not entry.get("has_gpu_tags", False)


@cache
def is_gpu_server(name: str) -> bool:
    """Return whether an image's own program cannot start without a GPU, if it is built for one."""
    return fits(Reference.parse(name), load_data("services")["gpu_servers"])


def service_hardware(name: str, configured: Mapping[str, str]) -> Hardware:
    """Return the hardware that an unchanged image is for. `[bases]` overrides the table."""
    if base := configured_as(name, configured):
        return base.verdict
    return _built_in_service_hardware(name)


@cache
def _built_in_service_hardware(name: str) -> Hardware:
    reference = Reference.parse(name)
    for entry in load_data("services")["service"]:
        if fits(reference, entry):
            hardware: Hardware = entry["hardware"]
            return hardware if is_known(reference.tag) else "unknown"
    return _built_in(name).verdict
