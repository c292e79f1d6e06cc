"""Finds the compiled programs that use a GPU, and sets aside those that are not an image's work."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.images.from_archive.model import Elf, File, ImageFiles
from labelcheck.images.from_archive.stack.components import Component
from labelcheck.images.from_archive.stack.entry import Entry, Launch
from labelcheck.images.from_archive.stack.environments import conda_packages
from labelcheck.knowledge.binaries import Framework, frameworks, platform_of, stem_of
from labelcheck.reasons import Assumed, Assumption


def has_gpu_code(elf: Elf) -> bool:
    """Return whether a binary itself holds code for a GPU, or links a vendor's library."""
    holds = elf.device_code or elf.has_unread_device_code or "cuda_runtime" in elf.marks
    return bool(holds) or any(map(platform_of, elf.needed))


def is_tool(file: File) -> bool:
    """Return whether a binary belongs to a toolkit, a monitor or a library that connects GPUs."""
    table = load_data("binaries")["ignored"]
    is_plumbing = re.fullmatch(table["plumbing"], stem_of(file.name))
    return bool(is_plumbing or re.fullmatch(table["programs"], file.name))


def is_ignored(file: File) -> bool:
    return is_tool(file) or bool(re.search(load_data("binaries")["ignored"]["folders"], file.path))


def program_components(files: ImageFiles, entry: Entry, has_framework: bool) -> list[Component]:
    """Return the programs that may use a GPU. Only the loader can confirm that one does.

    One that the entry point does not start is only assumed to be used, unless there is no other.
    """
    launches: dict[str, list[Launch]] = defaultdict(list)
    for launch in entry.launches:
        if launch.path and (file := files.resolve(launch.path)):
            launches[file.path].append(launch)
    found = [
        (file, framework)
        for file, framework in _candidates(list(files.binaries()))
        if not (is_tool(file) if file.path in launches else is_ignored(file))
    ]
    found.sort(key=lambda each: (each[0].path not in launches, _rank(*each)))
    has_work = has_framework or any(file.path in launches for file, _ in found)
    components: dict[str, Component] = {}
    for file, framework in found[: limits.GPU_PROGRAMS]:
        is_spare = has_work and file.path not in launches
        in_conda = conda_packages(files, file.folder.rpartition("/")[0]).items()
        versions = (version for name, version in in_conda if re.fullmatch(framework.conda, name))
        component = Component(
            framework,
            file.name,
            (file,),
            tuple(launches.get(file.path, [entry.last])),
            version=next(versions, ""),
            assumption=Assumption(Assumed.PROGRAM_USED, file.path) if is_spare else None,
        )
        # A framework's many programs all load the same libraries.
        components.setdefault(framework.name if framework.programs else file.path, component)
    return list(components.values())


def _rank(file: File, framework: Framework) -> int:
    names = framework.programs
    return names.index(file.name) if file.name in names else len(names)


def _candidates(binaries: Sequence[File]) -> Iterator[tuple[File, Framework]]:
    """Yield each program that may reach GPU code or a framework, going by names alone."""
    users: dict[str, list[File]] = defaultdict(list)
    for file in binaries:
        for name in file.elf.needed if file.elf else ():
            users[name].append(file)

    def reaching(start: Sequence[File]) -> Iterator[File]:
        seen, waiting = {each.path for each in start}, list(start)
        for file in waiting:
            if file.elf and file.elf.is_program:
                yield file
            elif file.elf and not is_tool(file):
                new = [e for e in users.get(file.elf.soname or file.name, ()) if e.path not in seen]
                seen.update(each.path for each in new)
                waiting += new

    found: dict[str, tuple[File, Framework]] = {}
    for framework in (each for each in frameworks() if each.library):
        named = [name for name in users if fnmatchcase(name, framework.library)]
        start = [file for name in named for file in users[name]]
        start += (each for each in binaries if each.name in framework.programs)
        found |= {each.path: (each, framework) for each in reaching(start)}
    for file in reaching([each for each in binaries if each.elf and has_gpu_code(each.elf)]):
        found.setdefault(file.path, (file, Framework()))
    return iter(found.values())
