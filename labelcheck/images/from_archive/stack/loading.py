"""Loads one framework or program, and reads its build from the files that it loads."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from labelcheck.data import load_data
from labelcheck.images.from_archive.model import DeviceCode, Elf, ImageFiles
from labelcheck.images.from_archive.stack.components import Component
from labelcheck.images.from_archive.stack.dependents import is_tool
from labelcheck.images.from_archive.stack.search import Loaded, Missing, Process
from labelcheck.knowledge import binaries
from labelcheck.knowledge.binaries import DRIVER, major_of, platform_of, stem_of
from labelcheck.knowledge.cuda import CudaVersion

_STATED_CUDA = re.compile(
    r"""\bcuda(?:_version)?['"]?(?::[\w\[\] |]+)?\s*[=,:]\s*['"](\d{1,2})(?:\.(\d))?"""
)
_STATED_CUDNN = re.compile(r"""(?:cudnn_version['"]?\s*[=,:]\s*['"]|libcudnn\.so\.)(\d)\b""")
_CUDA_IN_NAME = re.compile(r"cuda(1\d)")


class GpuBuild(NamedTuple):
    """What a component's own files are built for."""

    platform: str = ""  # empty for a CPU build
    file: Loaded | None = None  # the largest that shows the platform
    cuda: CudaVersion = ()
    code: tuple[DeviceCode, ...] = ()  # empty if some of it could not be read


class Loading(NamedTuple):
    build: GpuBuild
    missing: tuple[Missing, ...]  # what it cannot work without
    wanted: tuple[Missing, ...] = ()  # what only some of its functions need
    malformed: Loaded | None = None  # a file that it loads, and that could not be read


def import_into(process: Process, component: Component) -> list[Missing]:
    """Load what the import of a framework loads, and return what is missing."""
    process.fallback = searched_folders(
        process.system.files, component, component.framework.searches
    )
    missing = [each for root in component.roots if root.elf for each in process.open(root.path)]
    return missing + [Missing(path, component.roots[0]) for path in component.lost]


def load(process: Process, component: Component, build: GpuBuild | None = None) -> Loading:
    """Load a component as work on a GPU would. A framework's process has already been started.

    `build` is needed if the process has loaded some of the component's own files before.
    """
    earlier = set(process.loaded)
    if component.environment:
        missing = import_into(process, component)
        plugins = [each.path for each in component.plugins]
    else:
        missing = process.start(component.roots[0])
        plugins = list(_plugins_of_program(process, component))
    for path in plugins:
        missing += process.open(path)
    loaded = [each for path, each in process.loaded.items() if path not in earlier]
    own = [each for each in loaded if not (_is_vendor_library(each) or is_tool(each.file))]
    if component.is_extension:  # The framework that it is built against is not its own.
        top = f"{component.site}/{component.framework.module}"
        own = [each for each in own if each.file.path.startswith(top)]
    stated = _stated_text(process.system.files, component)
    build = build or _build(own, component, stated)
    wanted: list[Missing] = []
    if build.platform == "CUDA" and build.file:
        opener = _opener(own, component, build.file)
        missing += process.open(DRIVER, opener)
        for group, stems in ((missing, "opens"), (wanted, "opens_later")):
            for stem in getattr(component.framework, stems).split():
                names = _names_for(stem, component, build.cuda, own, stated)
                group += _open_any(process, names, opener)
        if not component.is_extension:
            missing += _open_cudnn_parts(process, own)
    malformed = next((each for each in process.loaded.values() if each.elf.malformed), None)
    return Loading(build, _distinct(missing), _distinct(wanted), malformed)


def searched_folders(files: ImageFiles, component: Component, patterns: Sequence[str]) -> list[str]:
    """Return the folders that the table's patterns stand for, in a component's environment."""
    sites = component.environment.sites if component.environment else ()
    folders: list[str] = []
    for pattern in patterns:
        if pattern.startswith("$"):
            name, _, rest = pattern[1:].partition("/")
            value = component.launches[-1].value(name)
            folders += [f"{value}/{rest}"] if value else []
        else:
            paths = dict.fromkeys(posixpath.join(site, pattern) for site in sites)
            folders += (each.path for path in paths for each in files.glob(path))
    return folders


def _distinct(missing: Sequence[Missing]) -> tuple[Missing, ...]:
    first: dict[str, Missing] = {}
    for each in missing:
        first.setdefault(each.name, each)
    return tuple(first.values())


def _is_vendor_library(loaded: Loaded) -> bool:
    name = loaded.elf.soname or loaded.file.name
    return platform_of(name) in ("CUDA", "ROCm", "Intel GPU")


def _plugins_of_program(process: Process, component: Component) -> Iterator[str]:
    """Yield the plugins that lie beside a framework's library, or beside its program."""
    framework = component.framework
    cores = [e for e in process.loaded.values() if fnmatchcase(e.file.name, framework.library)]
    folders = [*(each.origin for each in cores), component.roots[0].folder]
    for name in map(posixpath.basename, framework.plugins):
        paths = (f"{folder}/{name}" for folder in folders)
        yield from [each for each in paths if process.system.files.resolve(each)][:1]


def _stated_text(files: ImageFiles, component: Component) -> str:
    if not (component.site and component.framework.stated):
        return ""
    return "\n".join(
        e.text or "" for e in files.glob(f"{component.site}/{component.framework.stated}")
    )


def _platform(loaded: Loaded) -> str:
    elf = loaded.elf
    if elf.device_code:
        return "ROCm" if elf.device_code[0].kind == "gfx" else "CUDA"
    linked = next(filter(None, map(platform_of, (*elf.needed, loaded.file.name))), "")
    return linked or ("CUDA" if elf.has_unread_device_code else "")


def _build(own: Sequence[Loaded], component: Component, stated: str) -> GpuBuild:
    for_gpus = [each for each in own if _platform(each)]
    if not for_gpus:
        return GpuBuild()
    main = max(for_gpus, key=lambda e: (bool(e.elf.device_code), e.elf.is_program, e.file.size))
    platform, elves = _platform(main), [each.elf for each in for_gpus]
    is_whole = not any(each.has_unread_device_code for each in elves)
    # A framework's lesser files may be built for more cards, but it needs the main one.
    code = main.elf.device_code if is_whole else ()
    cuda = _cuda(elves, f"{component.name} {main.file.path}", stated) if platform == "CUDA" else ()
    return GpuBuild(platform, main, cuda, code)


def _cuda(elves: Sequence[Elf], names: str, stated: str) -> CudaVersion:
    """Return the CUDA that files were built with, or at least the major one that they load."""
    linked = (binaries.cuda_of(name) for each in elves for name in each.needed)
    opened = {binaries.cuda_of(name) for each in elves for name in each.library_names} - {None}
    match = _STATED_CUDA.search(stated)
    named = _CUDA_IN_NAME.search(names)
    candidates: list[CudaVersion] = [
        tuple(int(part) for part in match.groups() if part) if match else (),
        max((each.toolkit for each in elves if each.toolkit), default=()),
        tuple(filter(None, linked))[:1],
        (int(named[1]),) if named else (),
        tuple(filter(None, opened)) if len(opened) == 1 else (),
    ]
    known = [each for each in candidates if each]
    return max((each for each in known if each[0] == known[0][0]), key=len, default=())


def _opener(own: Sequence[Loaded], component: Component, main: Loaded) -> Loaded:
    return next((e for e in own if fnmatchcase(e.file.name, component.framework.opener)), main)


def _names_for(
    stem: str, component: Component, cuda: CudaVersion, own: Sequence[Loaded], stated: str
) -> list[str]:
    """Return the names under which a framework opens a library. Any of them will do."""
    if component.framework.unversioned:
        return [f"lib{stem}.so"]
    strings = {name for each in own for name in each.elf.library_names}
    exact = [
        n for n in strings if stem_of(n) == stem and major_of(n) and n.startswith(f"lib{stem}.so")
    ]
    if len(exact) == 1:
        return exact
    if stem == "cudnn" and (match := _STATED_CUDNN.search(stated)):
        return [f"libcudnn.so.{match[1]}"]
    return binaries.sonames_for(stem, cuda[0]) if cuda else []


def _open_any(process: Process, names: Sequence[str], caller: Loaded) -> list[Missing]:
    """Open the first of several names that is found. If none is, the first is missing."""
    lacking = []
    for name in names:
        missing = process.open(name, caller)
        if all(each.name != name for each in missing):
            return missing
        lacking += missing
    return lacking[:1]


def _open_cudnn_parts(process: Process, own: Sequence[Loaded]) -> Iterator[Missing]:
    """Open the parts of the cuDNN that these files link or, if they link none, of any other."""
    parts = load_data("binaries")["cudnn"]["parts"]
    linked = {name for each in own for name in each.elf.needed if stem_of(name) == "cudnn"}
    for front in list(process.loaded.values()):
        if stem_of(front.elf.soname) == "cudnn" and (front.elf.soname in linked or not linked):
            major, stems = major_of(front.elf.soname), map(stem_of, front.elf.library_names)
            for stem in sorted({each for each in stems if re.fullmatch(parts, each)}, reverse=True):
                yield from process.open(f"lib{stem}.so.{major}", front)
