"""Finds the Python that a container runs, the folders that it imports from, and their packages."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelcheck.images.from_archive.model import File, ImageFiles
from labelcheck.images.from_archive.stack.entry import PYTHON, StartedCommand, Startup
from labelcheck.images.from_archive.stack.system import text_of
from labelcheck.knowledge.pypi import normalise

_SHEBANG = re.compile(r"#! *(?:\S*/env +(?:-S +)?)?(\S+)")
_DISTRIBUTION = re.compile(r"([\w.]+)-([\w.!+]+?)(?:-py[\d.]+)?\.(?:dist|egg)-info")
_VERSION = re.compile(r"python(\d\.\d+)")
_SHARES_PACKAGES = re.compile(r"(?im)^include-system-site-packages *= *true")


class PythonEnvironment(NamedTuple):
    """A Python, and the folders that it imports installed packages from, in order."""

    python: str  # its path; empty if the image lacks it
    sites: tuple[str, ...]
    launches: tuple[StartedCommand, ...]  # of this Python, or else what stands for any command
    is_started: bool = False  # the entry point starts it

    @property
    def prefix(self) -> str:
        return posixpath.dirname(posixpath.dirname(self.python))

    @property
    def version(self) -> str:
        match = _VERSION.search(" ".join(self.sites))
        return match[1] if match else ""


class Distribution(NamedTuple):
    name: str
    version: str
    folder: File  # its `.dist-info`


def distributions(files: ImageFiles, sites: Sequence[str]) -> list[Distribution]:
    found = (each for site in sites for each in files.children(site, "*-info"))
    named = ((each, _DISTRIBUTION.fullmatch(each.name)) for each in found)
    return [Distribution(normalise(match[1]), match[2], each) for each, match in named if match]


def conda_packages(files: ImageFiles, prefix: str) -> dict[str, str]:
    """Return the version of each package in a conda prefix, by name."""
    parts = (each.name.rsplit("-", 2) for each in files.children(f"{prefix}/conda-meta", "*.json"))
    return {normalise(each[0]): each[1] for each in parts if len(each) == 3}


def environments_in_use(files: ImageFiles, entry: Startup) -> list[PythonEnvironment]:
    """Return the environments that the entry point starts, or else the one on PATH."""
    started: dict[str, list[StartedCommand]] = {}
    for launch in entry.launches:
        if python := _python_of(launch, files):
            started.setdefault(python, []).append(launch)
    if not started:
        on_path = [entry.last.which(name, files) for name in ("python", "python3")]
        folders = entry.last.value("PATH").split(":")
        ranked = (p for folder in (*folders, "") for p in on_path if p and p.startswith(folder))
        # A virtual environment that is inspected by itself has a link to a Python outside it.
        link = files.entry(f"{folders[0]}/python")
        python = next(ranked, link.path if link else "")
        return [PythonEnvironment(python, _sites(files, python, entry.last), (entry.last,))]
    return [
        PythonEnvironment(
            python, _sites(files, python, launches[-1]), tuple(launches), is_started=True
        )
        for python, launches in reversed(started.items())
    ]


def environment_around(files: ImageFiles, site: str, entry: Startup) -> PythonEnvironment:
    """Return the environment of a folder of packages that no command is known to use."""
    prefix = re.sub(r"/lib(64)?/python[^/]*/[^/]+$", "", site)
    python = f"{prefix}/bin/python"
    return PythonEnvironment(python if files.entry(python) else "", (site,), (entry.last,))


def _python_of(launch: StartedCommand, files: ImageFiles) -> str:
    """Return the path of the Python that runs a program, or "" if it is no Python program."""
    if PYTHON.fullmatch(posixpath.basename(launch.path)):
        return launch.path
    shebang = _SHEBANG.match(text_of(files, launch.path)) if launch.path else None
    if shebang and PYTHON.fullmatch(posixpath.basename(shebang[1])):
        return launch.which(shebang[1], files)
    return launch.which("python3", files) if launch.words[0].endswith(".py") else ""


def _sites(files: ImageFiles, python: str, launch: StartedCommand) -> tuple[str, ...]:
    listed = filter(None, launch.value("PYTHONPATH").split(":"))
    scripts = [posixpath.dirname(word) for word in launch.words[:2] if word.endswith(".py")]
    patterns = [posixpath.join(launch.cwd, each) for each in (*(scripts or [""]), *listed)]
    sites = list(_folders(files, patterns))
    for site in _folders(files, list(_site_patterns(files, python, launch))):
        sites += (site, *_folders(files, list(_added_paths(files, site))))
    return tuple(dict.fromkeys(sites))


def _site_patterns(files: ImageFiles, python: str, launch: StartedCommand) -> Iterator[str]:
    """Yield patterns for the folders that Python's `site` module adds, in its order."""
    prefix, real = posixpath.dirname(posixpath.dirname(python)), files.resolve(python or "/")
    settings = files.resolve(f"{prefix}/pyvenv.cfg")
    stated = _VERSION.search(real.name if real else "")
    name = f"python{stated[1]}" if stated else "python3*"
    if settings:
        yield f"{prefix}/lib*/python*/site-packages"
    if python and real and (not settings or _SHARES_PACKAGES.search(settings.text or "")):
        home = posixpath.dirname(real.folder).rstrip("/")
        own = launch.value("PYTHONUSERBASE") or f"{launch.value('HOME', '/root')}/.local"
        yield from (f"{top}/lib*/{name}/*-packages" for top in (own, f"{home}/local", home))
        yield f"{home}/lib/python3/dist-packages"
        # An entry point, or the command that starts the container, may change the user.
        yield from (f"{top}/.local/lib*/{name}/*-packages" for top in ("/root", "/home/*"))


def _folders(files: ImageFiles, patterns: Sequence[str]) -> Iterator[str]:
    found = (files.resolve(each.path) for pattern in patterns for each in files.glob(pattern))
    return (each.path for each in found if each and each.kind == "folder")


def _added_paths(files: ImageFiles, site: str) -> Iterator[str]:
    """Yield the folders that `.pth` files add."""
    for file in files.children(site, "*.pth"):
        for line in (file.text or "").splitlines():
            if line.strip() and not line.startswith(("#", "import ", "import\t")):
                yield posixpath.join(file.folder, line.strip())
