"""Says how to give a framework the NVIDIA libraries that it lacks, or cannot find."""

from collections.abc import Sequence

from labelcheck.formats.dependencies.versions import allows, pinned
from labelcheck.images.facts import ImageFacts, InstalledPackage, Shortfall
from labelcheck.knowledge.cuda import CudaNeed, CudaVersion
from labelcheck.knowledge.cuda_images import BaseNeed
from labelcheck.knowledge.cures import Way, ways_to
from labelcheck.knowledge.hosts import Hosts
from labelcheck.rules.images.advice import bases, builds, commands, files
from labelcheck.unknowns import is_known


def missing_advice(facts: ImageFacts, missing: Sequence[Shortfall], hosts: Hosts) -> str:
    """Return how to supply the libraries that nothing in an image supplies."""
    if missing[0].files:
        return files.supply_advice(missing)
    packages = [each.package for each in missing]
    found = [_libraries_command(facts, each) for each in packages]
    pasted = "".join(f"\n  {each}" for each in dict.fromkeys(found)) if all(found) else ""
    if all(each.release and each.release.ships for each in packages):
        advice = "install the package with its dependencies, which hold these libraries"
        return advice + (pasted and f":{pasted}")
    advice = _base_advice(facts, missing, hosts)
    return f"{advice}, or install the libraries with it:{pasted}" if pasted else advice


def mismatch_advice(facts: ImageFacts, shortfall: Shortfall, hosts: Hosts) -> str:
    """Return how to change the base, or the package, so that their versions agree."""
    if shortfall.files:
        return files.supply_advice([shortfall])
    package, target = shortfall.package, builds.target_of(facts, "CUDA", hosts)
    change = ""
    if pin := _fitting_pin(facts, package, hosts):
        change = f"pin {pin}"
    elif package.release and builds.remedy_for(facts, package, target).is_enough:
        change = builds.gpu_build_advice("install another build", facts, [package], target)
    if change and not bases.base_for(facts, _all_needs(facts, [shortfall]), hosts):
        return change  # Another base would break another framework, or not start on the hosts.
    return _base_advice(facts, [shortfall], hosts) + (change and f", or {change}")


def compiler_advice(
    facts: ImageFacts, torch: InstalledPackage, nvcc: CudaVersion, hosts: Hosts
) -> str:
    """Return how to get a torch that an nvcc can compile against."""
    target = builds.target_of(facts, "CUDA", hosts)._replace(toolkit=nvcc, compiles_for=nvcc[0])
    if builds.remedy_for(facts, torch, target).is_enough:
        lead = "first install a torch that is built for the same CUDA as this nvcc"
        return builds.gpu_build_advice(lead, facts, [torch], target)
    need = BaseNeed(CudaNeed(torch.built_for), nvcc=True)
    return f"compile it on {bases.base_in_words(facts, [need], hosts)}"


def path_advice(facts: ImageFacts, shortfall: Shortfall) -> str:
    """Return how to put NVIDIA's wheels on the loader's path."""
    if shortfall.files:
        return files.path_advice(shortfall)
    package = shortfall.package
    python, site = package.installer.python, facts.base_image and facts.base_image.site_name
    folders = ":".join(shortfall.folders)
    folders = folders.replace("python3*", f"python{python or '*'}")
    folders = folders.replace("*-packages", site or "*")
    if "*" not in folders and is_known(folders):
        advice = f"add:\n  ENV LD_LIBRARY_PATH={folders}:$LD_LIBRARY_PATH"
    else:
        tails = ", ".join("nvidia/" + each.rpartition("/nvidia/")[2] for each in shortfall.folders)
        advice = f"add these folders under pip's site-packages to LD_LIBRARY_PATH: {tails}"
    if package.release and package.release.preload:
        return f"call {package.release.preload}() before the first session, or {advice}"
    return advice


def _base_advice(facts: ImageFacts, shortfalls: Sequence[Shortfall], hosts: Hosts) -> str:
    """Return which base to build on. It serves the image's other frameworks too, if one can."""
    if base := bases.base_for(facts, _all_needs(facts, shortfalls), hosts):
        return f"build on {base}"
    need, package = _need(shortfalls[0]), shortfalls[0].package
    advice = f"build on {bases.base_in_words(facts, [need], hosts)}"
    rivals = [
        each.title
        for each in bases.users_of_base(facts)
        if each != package and not bases.base_for(facts, [need, bases.need_of(each)], Hosts())
    ]
    return f"{advice}, and change {' and '.join(rivals)} to match" if rivals else advice


def _need(shortfall: Shortfall) -> BaseNeed:
    need = bases.need_of(shortfall.package)
    return need._replace(loads_cudnn=need.loads_cudnn or shortfall.lacks_cudnn)


def _all_needs(facts: ImageFacts, shortfalls: Sequence[Shortfall]) -> list[BaseNeed]:
    return [*map(_need, shortfalls), *map(bases.need_of, bases.users_of_base(facts))]


def _fitting_pin(facts: ImageFacts, package: InstalledPackage, hosts: Hosts) -> str:
    """Return a requirement for another release that fits the image as it is, or ""."""
    release = package.release
    if release is None or release.find_links or "plugin" in release.name:
        return ""
    # The pin may replace the package's own, but not what a pinned package asks of it.
    is_held = any(each.specifier for each in facts.packages if each.name in package.required_by)
    is_replaced = not is_held and (package.indirect or pinned(package.specifier))
    specifier = "" if is_replaced else package.specifier
    target = builds.target_of(facts, "CUDA", hosts)
    offer = builds.offer_for(facts, package, target, specifier, [Way(release.name)])
    if offer is None or any(offer.unmet) or offer.release.number == release.number:
        return ""
    return offer.requirement


def _libraries_command(facts: ImageFacts, package: InstalledPackage) -> str:
    """Return the command that installs a package's libraries where it finds them, or ""."""
    release, installer = package.release, commands.installer_of(package, facts)
    if not (release and release.finds_wheels and commands.can_write_command(installer)):
        return ""
    if release.ships:
        return commands.install(installer, [f"{release.name}=={release.version.public}"])
    extras = [name for name, brought in release.extras.items() if "nvidia-" in str(brought)]
    wanted = f"{release.name}[{','.join(extras)}]"
    ways = (each for each in ways_to(package.framework, "CUDA") if each.package == wanted)
    if not extras or any(e.versions and not allows(e.versions, release.number) for e in ways):
        return ""
    pin = f"=={release.number}" if release.is_pinned else ""
    return commands.install(installer, [wanted + pin])
