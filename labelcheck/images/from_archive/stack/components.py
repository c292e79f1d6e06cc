"""Finds the frameworks that are installed in a Python environment, and whose files they are."""

import base64
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from labelcheck.images.from_archive.model import File, ImageFiles
from labelcheck.images.from_archive.stack.dependents import Binaries
from labelcheck.images.from_archive.stack.entry import StartedCommand, Startup
from labelcheck.images.from_archive.stack.environments import (
    Distribution,
    PythonEnvironment,
    conda_packages,
    distributions,
    environment_around,
    environments_in_use,
)
from labelcheck.images.from_archive.stack.system import text_of
from labelcheck.knowledge.binaries import Framework, frameworks
from labelcheck.reasons import Assumed, Assumption

_CACHES = re.compile(r"/(pkgs|\.cache)/")
_NEEDS_WHEELS = re.compile(r"(?m)^Requires-Dist: (nvidia-cublas|cuda-toolkit)(?!.*extra ==)")


class Component(NamedTuple):
    """A framework in a Python environment, or a compiled program."""

    framework: Framework
    name: str  # of its package, or of the program
    roots: tuple[File, ...]  # the files that an import opens, or the program
    launches: tuple[StartedCommand, ...]
    version: str = ""
    plugins: tuple[File, ...] = ()
    environment: PythonEnvironment | None = None  # None for a program
    site: str = ""
    manager: str = "compiler"
    masked: tuple[str, ...] = ()  # other packages that own the same files, and have lost them
    lost: tuple[str, ...] = ()  # files that its RECORD lists, and that are gone
    brings_libraries: bool = False  # its package depends on NVIDIA's wheels
    assumption: Assumption | None = None  # that it is used at all

    @property
    def is_extension(self) -> bool:
        """Whether it is a Python package that the table does not describe."""
        return bool(self.site and not self.framework.name)


def python_components(
    files: ImageFiles, binaries: Binaries, entry: Startup
) -> tuple[list[Component], list[PythonEnvironment]]:
    """Return the frameworks that a container would import, and the environments that count.

    If the Python in use has none, those of the image's other environments stand in.
    """
    used = environments_in_use(files, entry)
    found = {(e.site, e.name): e for each in reversed(used) for e in components_of(files, each)}
    if found:
        return list(found.values()), used
    others = [
        environment_around(files, site, entry) for site in dict.fromkeys(_all_sites(binaries))
    ]
    components = [each for environment in others for each in components_of(files, environment)]
    if len({each.site for each in components}) > 1:
        components = [
            each._replace(assumption=Assumption(Assumed.ENVIRONMENT_USED, each.site))
            for each in components
        ]
    return components, [*others, *used]


def _all_sites(binaries: Binaries) -> Iterator[str]:
    """Yield the folders that hold a framework, apart from installers' caches."""
    for root in (root for each in frameworks() for root in each.roots):
        top = "/" + root.partition("/")[0] + "/"
        for path in binaries.all:
            if top in path and fnmatchcase(path, f"*/{root}") and not _CACHES.search(path):
                yield path.rsplit("/", root.count("/") + 1)[0]


def components_of(files: ImageFiles, environment: PythonEnvironment) -> Iterator[Component]:
    for framework in frameworks():
        found = (_component(files, framework, environment, site) for site in environment.sites)
        if component := next(filter(None, found), None):
            yield component


def _component(
    files: ImageFiles, framework: Framework, environment: PythonEnvironment, site: str
) -> Component | None:
    roots = _binaries(files, [site], framework.roots)
    rivals = [
        e for e in distributions(files, [site]) if re.fullmatch(framework.distributions, e.name)
    ]
    owner = _owner(files, rivals, roots[-1:], site)
    listed = _record(files, owner) if owner else {}
    lost = [path for path in listed if any(fnmatchcase(path, each) for each in framework.roots)]
    if not (roots or (owner and lost)):
        return None
    # Only a plugin outside the framework's own package may come from another site.
    is_inside = all(each.startswith(f"{framework.module}/") for each in framework.plugins)
    plugins = _binaries(files, [site] if is_inside else environment.sites, framework.plugins)
    if len(rivals) > 1 and listed:  # The surviving build does not know another's plugins.
        plugins = [each for each in plugins if each.path.removeprefix(f"{site}/") in listed]
    in_conda = conda_packages(files, environment.prefix).items()
    conda = next((each for each in in_conda if re.fullmatch(framework.conda, each[0])), None)
    name, version = (owner.name, owner.version) if owner else (framework.module, "")
    metadata = text_of(files, f"{owner.folder.path}/METADATA") if owner else ""
    return Component(
        _variant(files, framework, site),
        name,
        tuple(roots or [owner.folder] if owner else roots),
        environment.launches,
        version or (conda[1] if conda else ""),
        tuple(plugins),
        environment,
        site,
        manager="conda" if conda else "pip",
        masked=tuple(each.name for each in rivals if each != owner),
        lost=() if roots else tuple(lost),
        brings_libraries=bool(_NEEDS_WHEELS.search(metadata)),
    )


def _binaries(files: ImageFiles, sites: Sequence[str], patterns: Sequence[str]) -> list[File]:
    """Return the binaries that match, each under the path that the code would open."""
    found = (e for pattern in patterns for site in sites for e in files.glob(f"{site}/{pattern}"))
    resolved = ((each.path, files.resolve(each.path)) for each in found)
    return [file._replace(path=path) for path, file in resolved if file and file.elf]


def _variant(files: ImageFiles, framework: Framework, site: str) -> Framework:
    """Return the table's entry, with the keys that depend on this release's own code."""
    for variant in framework.variants:
        keys = {key: value for key, value in variant.items() if key not in ("file", "contains")}
        texts = (each.text or "" for each in files.glob(f"{site}/{variant['file']}"))
        if any(re.search(variant["contains"], text) for text in texts):
            framework = framework._replace(**keys)
    return framework


def _record(files: ImageFiles, distribution: Distribution) -> dict[str, tuple[str, str]]:
    """Return the hash and the size that a package states for each of its libraries, by path."""
    lines = text_of(files, f"{distribution.folder.path}/RECORD").splitlines()
    rows = (line.rsplit(",", 2) for line in lines)
    return {row[0]: (row[1], row[2]) for row in rows if len(row) == 3}


def distribution_of(files: ImageFiles, site: str, file: File) -> Distribution | None:
    """Return the package whose RECORD lists a file."""
    path = file.path.removeprefix(f"{site}/")
    return next((e for e in distributions(files, [site]) if path in _record(files, e)), None)


def _owner(
    files: ImageFiles, rivals: Sequence[Distribution], roots: Sequence[File], site: str
) -> Distribution | None:
    """Return the package whose files are there. Failing proof, that is the last one installed."""

    def matches(distribution: Distribution, file: File) -> tuple[bool, bool]:
        stated, size = _record(files, distribution).get(file.path[len(site) + 1 :], ("", ""))
        digest = base64.urlsafe_b64encode(bytes.fromhex(file.sha256)).decode().rstrip("=")
        return stated == f"sha256={digest}", size == str(file.size)

    if len(rivals) < 2:
        return rivals[0] if rivals else None
    return max(rivals, key=lambda each: ([matches(each, f) for f in roots], each.folder.layer))
