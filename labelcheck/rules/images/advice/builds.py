"""Says how to replace a framework's build with one that works in an image."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from labelcheck.data import load_data
from labelcheck.formats.dependencies.versions import allows, has_upper_bound, pinned
from labelcheck.images.facts import ImageFacts, InstalledPackage
from labelcheck.knowledge import binaries, drivers, releases
from labelcheck.knowledge.cards import conda_cudas
from labelcheck.knowledge.cuda import dotted
from labelcheck.knowledge.cures import Offer, Target, Way, aimed_version, best_offer, ways_to
from labelcheck.knowledge.hosts import Hosts
from labelcheck.rules.images.advice import bases, commands
from labelcheck.unknowns import is_known

_LOCAL_VERSION = re.compile(r"\+[\w.]+")


class Remedy(NamedTuple):
    """What to do about one framework: a command that is known to fit, or else what is needed."""

    framework: str
    command: str = ""
    remark: str = ""
    is_enough: bool = True  # False if the image must change in another way first


def gpu_build_advice(
    lead: str, facts: ImageFacts, packages: Iterable[InstalledPackage], target: Target
) -> str:
    """Return `lead`, followed by how to get the build of each package that fits the target."""
    remedies = list(dict.fromkeys(remedy_for(facts, each, target) for each in packages))
    remarks = [each.remark for each in remedies if each.remark]
    runnable = [each for each in remedies if each.command]
    if remarks and runnable:
        remarks.append(f"for {' and '.join(each.framework for each in runnable)}, run")
    pasted = "\n  ".join([":", *(each.command for each in runnable)]) if runnable else ""
    return "; ".join([lead, *remarks]) + pasted


def target_of(facts: ImageFacts, platform: str = "CUDA", hosts: Hosts | None = None) -> Target:
    """Return what a build for an image has to fit, apart from its environment's Python."""
    base = facts.base_image
    toolkit = base and (base.rocm if platform == "ROCm" else base.cuda)
    nvcc = next((each.nvcc for each in facts.compilations if each.nvcc and each.torch), None)
    return Target(
        platform=platform,
        toolkit=toolkit or (),
        supplies=tuple(bases.supplies_of(facts)),
        hosts=hosts or Hosts(),
        compiles_for=nvcc[0] if nvcc else None,
    )


def remedy_for(facts: ImageFacts, package: InstalledPackage, target: Target) -> Remedy:
    name, target = package.framework, target._replace(bounds=_bounds(facts, package))
    if package.is_program:
        return Remedy(name, remark=_recompilation(package, target))
    if package.manager == "conda" and target.platform == "CUDA":
        remedy = _conda_remedy(package, target)
    elif offer := offer_for(facts, package, target, asked_for(facts, package)):
        remedy = _pip_remedy(facts, package, offer, target)
    else:
        remedy = None
    return remedy or Remedy(
        name, remark=_where_else_to_look(facts, package, target), is_enough=False
    )


def offer_for(
    facts: ImageFacts,
    package: InstalledPackage,
    target: Target,
    specifier: str,
    ways: Sequence[Way] = (),
) -> Offer | None:
    """Return the best GPU build to install in a package's place."""
    ways = ways or ways_to(package.framework, target.platform)
    if not ways and package.release and target.platform == "CUDA":
        ways = [Way(package.release.name)]
    base = facts.base_image
    lacks_nvcc = package.installer.lacks_nvcc
    if not any(way.flags for way in ways):  # What is not compiled here may need nvcc as it runs.
        lacks_nvcc = bool(base and base.nvcc is False) and not any(e.nvcc for e in target.supplies)
    target = target._replace(
        python=package.installer.python if package.command or not base else base.default_python,
        has_nvcc=not lacks_nvcc,
        compiles_for=target.compiles_for if package.framework == "PyTorch" else None,
    )
    return best_offer(ways, specifier, target)


def asked_for(facts: ImageFacts, package: InstalledPackage) -> str:
    """Return the specifier that the project itself sets on a package's framework."""
    family = (each for each in _family(facts, package) if not releases.is_companion(each.name))
    return _tightest(",".join(map(_own_specifier, family)))


def _tightest(specifier: str) -> str:
    """Return a specifier without repeats, and without the bounds that a tighter one implies."""
    clauses = list(dict.fromkeys(filter(None, specifier.replace(" ", "").split(","))))
    for sign, tightest in ((">", max), ("<", min)):
        bounds = [each for each in clauses if re.fullmatch(rf"{sign}=?\d+(\.\d+)*", each)]
        # Of two bounds at one version, the exclusive one is the tighter.
        bounds.sort(key=lambda each: "=" in each)
        kept = tightest(bounds, key=lambda each: Version(each.lstrip("<>=")), default="")
        clauses = [each for each in clauses if each == kept or each not in bounds]
    return ",".join(clauses)


def is_capped(package: InstalledPackage) -> bool:
    """Return whether the request for a package would refuse a newer release."""
    return has_upper_bound(package.specifier)


def _bounds(facts: ImageFacts, package: InstalledPackage) -> str:
    """Return the specifier that the packages which need a framework set on it."""
    return ",".join(dict.fromkeys(specifier for _, specifier in _dependents(facts, package)))


def _dependents(facts: ImageFacts, package: InstalledPackage) -> Iterator[tuple[str, str]]:
    """Yield the name of each package that needs a framework, with the specifier that it sets."""
    names = {e.name for e in _family(facts, package) if not releases.is_companion(e.name)}
    return (
        (each.name, _LOCAL_VERSION.sub("", str(needed.specifier)))
        for each in facts.packages
        if each.release and each.name not in names
        if each.installer.prefix == package.installer.prefix
        # A companion that is free to move follows whichever release is installed.
        if is_capped(each) or not releases.is_companion(each.name)
        for needed in each.release.dependencies()
        if needed.name in names and not needed.marker
    )


def _why_held_back(facts: ImageFacts, package: InstalledPackage, offer: Offer) -> str:
    """Return which package rules out the release that a finding names, or "" if none does."""
    release = package.release
    if release and release.name == offer.release.name:
        for name, specifier in _dependents(facts, package):
            if specifier and not allows(specifier, release.number):
                return f"{name} requires {release.name}{specifier}"
    return ""


def companions_of(facts: ImageFacts) -> list[InstalledPackage]:
    """Return the packages that must come from the same index as torch."""
    names = load_data("cures")["companions"]
    return list({each.name: each for each in facts.packages if each.name in names}.values())


def _family(facts: ImageFacts, package: InstalledPackage) -> list[InstalledPackage]:
    """Return the builds of a package's framework in its environment."""
    place = (package.framework, package.installer.prefix)
    found = [e for e in facts.packages if (e.framework, e.installer.prefix) == place]
    return [each for each in found if "[" not in each.name] or [package]


def _pip_remedy(
    facts: ImageFacts, package: InstalledPackage, offer: Offer, target: Target
) -> Remedy:
    if any(offer.unmet):
        remark = f"`{offer.requirement}` needs {_needs(facts, offer, target)}"
        return Remedy(package.framework, remark=remark, is_enough=False)
    installer, wanted = commands.installer_of(package, facts), [offer.requirement]
    if offer.way.torch_index:
        wanted += (each.name + _own_specifier(each) for each in companions_of(facts))
    if package.manager == "conda" or not commands.can_write_command(installer):
        return Remedy(package.framework, remark=_declaration(package, offer, wanted))
    family, arguments = _family(facts, package), [*wanted, *offer.options]
    # Builds under other names own the same files. A plugin's host, like jaxlib, must stay.
    rivals = [e for e in family if e.name != offer.way.name and not e.takes_plugins]
    names = [each.name for each in rivals if not releases.is_companion(each.name)]
    is_masked = any(each.name == offer.way.name and not each.takes_plugins for each in family)
    if offer.flag:  # pip would take the wheel that it compiled for CPUs from its cache.
        command = commands.reinstall(installer, arguments, uses_cache=False)
        command = f'CMAKE_ARGS="-D{offer.flag}=on" {command}'
    elif offer.way.torch_index or (names and is_masked):
        command = commands.reinstall(installer, arguments)
    else:
        command = commands.install(installer, arguments)
    command = commands.after_uninstalling(installer, names, command)
    return Remedy(package.framework, command, _why_held_back(facts, package, offer))


def _recompilation(program: InstalledPackage, target: Target) -> str:
    """Return how to compile a program again, so that the hosts can run it."""
    majors = [major for major in binaries.major_cudas() if target.hosts.run((major,))]
    is_bounded = target.platform == "CUDA" and majors and target.hosts != Hosts()
    toolkit = f"CUDA {max(majors)}" if is_bounded else target.platform
    return f"compile {program.name} with {toolkit}"


def _own_specifier(package: InstalledPackage) -> str:
    is_own = not package.indirect and is_known(package.specifier)
    return _tightest(_LOCAL_VERSION.sub("", package.specifier)) if is_own else ""


def _declaration(package: InstalledPackage, offer: Offer, wanted: list[str]) -> str:
    """Return what to ask for, where no command can install it."""
    asked = " and ".join(f"`{each}`" for each in wanted)
    if offer.options:
        asked += f" from {offer.options[-1]}"
    if offer.flag:
        asked += f', compiled with `CMAKE_ARGS="-D{offer.flag}=on"` and no cache'
    if package.manager == "conda":
        return f"remove conda's build, and ask pip for {asked}"
    if package.installer.reads_project:
        return f"make the project depend directly on {asked}, and lock again"
    return f"ask for {asked}"


def _needs(facts: ImageFacts, offer: Offer, target: Target) -> str:
    """Return a phrase for what an image or its hosts lack for a build."""
    unmet, cuda, needs = offer.unmet, offer.core.cuda, []
    if unmet.python:
        needs.append(f"Python {unmet.python}")
    if unmet.cuda or unmet.libraries:
        need = bases.need_of_release(offer.core)._replace(nvcc=offer.needs_nvcc)
        need = need._replace(loads_cudnn=need.loads_cudnn and offer.needs_image)
        needs.append(bases.base_in_words(facts, [need], target.hosts))
    elif unmet.hosts and cuda:
        driver = target.hosts.driver
        is_old = driver and not drivers.runs(driver, cuda.version)
        needs.append(f"driver {drivers.minimum_driver(cuda.version)}" if is_old else "other cards")
    return " and ".join(needs)


def _where_else_to_look(facts: ImageFacts, package: InstalledPackage, target: Target) -> str:
    """Return where else to look for a build that the tables do not know."""
    if remark := load_data("cures")["elsewhere"].get(f"{package.framework} {target.platform}"):
        return str(remark)
    held = asked_for(facts, package)
    subject = f"{package.name}{held}" if held else package.framework
    return f"no {target.platform} build of {subject} is known to fit this image"


def _conda_remedy(package: InstalledPackage, target: Target) -> Remedy | None:
    entry, installer = load_data("cures")["conda"].get(package.framework), package.installer
    if entry is None:
        return None
    specifier = _own_specifier(package)
    pin = pinned(specifier.removesuffix(".*"))
    built = conda_cudas("conda-forge", entry["package"], Version(pin) if pin else None, (99,))
    aim = aimed_version("CUDA", target.toolkit)
    fitting = [cuda for cuda in built or () if target.hosts.run(cuda)]
    if not fitting:
        return None
    cuda = dotted(max(fitting, key=lambda each: (-abs(each[0] - aim[0]), each)))
    if pin:
        specifier = f"={pin}" if pin.count(".") > 1 else f"={pin}.*"
    wanted = [f"{entry['package']}{specifier or '=*'}={entry['build']}"]
    if "with" in entry:
        wanted.insert(0, entry["with"] + specifier)
    if not commands.can_write_command(installer):
        asked = " and ".join(f"`{each}`" for each in wanted)
        remark = f"ask for {asked}, solve with `CONDA_OVERRIDE_CUDA={cuda}`, and lock again"
        return Remedy(package.framework, remark=remark)
    command = commands.install(installer, ["-y", "-c", "conda-forge", *wanted])
    is_chosen = package.chosen and package.kind == "cpu"
    remark = "take out what asks for the CPU build, such as `cpuonly`" if is_chosen else ""
    return Remedy(package.framework, f"CONDA_OVERRIDE_CUDA={cuda} {command}", remark)
