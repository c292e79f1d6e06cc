"""Finds the compiled programs and Python extensions that use a GPU, apart from tools."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.grouping import grouped
from labelcheck.images.from_archive.model import File, ImageFiles
from labelcheck.images.from_archive.stack.components import Component, distribution_of
from labelcheck.images.from_archive.stack.dependents import Binaries, is_set_aside, is_tool
from labelcheck.images.from_archive.stack.entry import StartedCommand, Startup
from labelcheck.images.from_archive.stack.environments import PythonEnvironment, conda_packages
from labelcheck.images.from_archive.stack.trials import Trials
from labelcheck.knowledge.binaries import Framework, frameworks, platform_of
from labelcheck.knowledge.catalogue import is_only_for_gpus
from labelcheck.reasons import Assumed, Assumption


def program_components(
    files: ImageFiles, binaries: Binaries, entry: Startup, has_framework: bool
) -> list[Component]:
    """Return the programs that may use a GPU.

    One that the entry point does not start is only assumed to be used, unless there is no other.
    """
    launches: dict[str, list[StartedCommand]] = defaultdict(list)
    for launch in entry.launches:
        if launch.path and (file := files.resolve(launch.path)):
            launches[file.path].append(launch)
    found = [
        (file, framework)
        for file, framework in _candidates(binaries)
        if not is_tool(file) and (file.path in launches or not is_set_aside(file))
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


def _candidates(binaries: Binaries) -> list[tuple[File, Framework]]:
    found = {file.path: (file, Framework()) for file in binaries.reaching_gpu_code}
    for framework in (each for each in frameworks() if each.library):
        named = (file for file, _ in binaries.all.values() if file.name in framework.programs)
        found |= {e.path: (e, framework) for e in (*binaries.reaching(framework.library), *named)}
    return [each for each in found.values() if each[0].elf and each[0].elf.is_program]


def extension_components(
    files: ImageFiles,
    binaries: Binaries,
    environments: Sequence[PythonEnvironment],
    has_framework: bool,
) -> Iterator[Component]:
    """Yield the largest extension module of each other package that may reach GPU code.

    Each is only assumed to be used, unless it is a build for GPUs and the image has no framework.
    """
    table = load_data("binaries")["extensions"]
    modules = [e for e in binaries.reaching_gpu_code if re.fullmatch(table["files"], e.name)]
    taken = {root.partition("/")[0] for each in frameworks() for root in each.roots}
    taken |= {each.module for each in frameworks()}
    sites = {site: each for each in environments for site in each.sites if site != "/"}
    placed = [
        (site, re.split("[/.]", file.path[len(site) + 1 :])[0], file)
        for file in modules
        if (site := max((e for e in sites if file.path.startswith(f"{e}/")), key=len, default=""))
    ]
    groups = grouped(placed, lambda each: each[:2])
    for (site, module), members in list(groups.items())[: limits.GPU_PROGRAMS]:
        file = max((each[2] for each in members), key=lambda each: each.size)
        is_elsewhere = "-packages/" in file.path[len(site) :]  # in an environment under the folder
        if module in taken or is_elsewhere or re.fullmatch(table["ignored"], module):
            continue
        owner = distribution_of(files, site, file)
        is_the_work = owner and is_only_for_gpus(owner.name) and not has_framework
        links_torch = file.elf and any(re.match("lib(c10|torch)", e) for e in file.elf.needed)
        yield Component(
            Framework(module=module, also_imports="PyTorch" if links_torch else ""),
            owner.name if owner else module,
            (file,),
            sites[site].launches,
            owner.version if owner else "",
            environment=sites[site],
            site=site,
            manager="pip",
            assumption=None if is_the_work else Assumption(Assumed.PACKAGE_USED, module),
        )


def opened_components(
    files: ImageFiles, binaries: Binaries, environment: PythonEnvironment, trials: Trials
) -> Iterator[Component]:
    """Yield the image's own libraries with GPU code that its Python opens, as through ctypes."""
    own = {
        file.path: file
        for file in binaries.reaching_gpu_code
        if not (is_tool(file) or is_set_aside(file) or platform_of(file.name))
    }
    steps = trials.code_of(environment).steps if own and environment.is_started else ()
    cwd = environment.launches[-1].cwd
    for name in dict.fromkeys(step.name for step in steps if step.kind == "open"):
        named = (each for each in own.values() if each.name == name)
        file = files.resolve(posixpath.join(cwd, name)) if "/" in name else next(named, None)
        if file and file.path in own:
            launches = environment.launches
            yield Component(Framework(), file.name, (file,), launches, environment=environment)
