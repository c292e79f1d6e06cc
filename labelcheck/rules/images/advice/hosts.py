"""Says how to rebuild an image for a CUDA that its hosts run."""

from collections.abc import Sequence

from labelcheck.images.facts import ImageFacts, InstalledPackage
from labelcheck.knowledge import releases
from labelcheck.knowledge.cuda import dotted
from labelcheck.knowledge.hosts import Hosts
from labelcheck.rules.images.advice import bases, builds


def rebuilding_advice(facts: ImageFacts, hosts: Hosts, changes_base: bool) -> str:
    """Return how to replace the base and builds that the hosts cannot run; "" if no CUDA suits."""
    target, steps = builds.target_of(facts, "CUDA", hosts), []
    own = facts.own_cuda_builds
    users = list(bases.users_of_base(facts))
    unfit = [e for e in own if e not in users and not hosts.run(e.built_for, e.release)]
    unfit += [each for each in users if not hosts.run(each.built_for[:1])]
    if changes_base or _is_base_unfit(facts, hosts):
        kept = [bases.need_of(each) for each in users if each not in unfit]
        base = bases.base_for(facts, kept, hosts, starts_own=False)
        if base is None:
            return ""
        is_nvidias = facts.base_image and facts.base_image.requires_its_cuda
        steps.append(f"build on {base if is_nvidias else f'CUDA {dotted(base.cuda)}'}")
        compiles_for = target.compiles_for and base.cuda[0]
        target = target._replace(
            toolkit=base.cuda, supplies=(base.supply,), compiles_for=compiles_for
        )
    unfit = _outermost(unfit)
    if unfit:
        steps.append("install a build that fits")
    # A pin that allows no fitting build is the fault, so it has to go.
    stuck = [each for each in unfit if not builds.remedy_for(facts, each, target).is_enough]
    names = {each.framework for each in stuck}
    loose = facts._replace(packages=tuple(_unpinned(each, names) for each in facts.packages))
    lead = ", and ".join(steps)
    if any(map(builds.is_capped, stuck)):
        lead += ", in place of the pinned release"
    return builds.gpu_build_advice(lead, loose, [_unpinned(e, names) for e in unfit], target)


def _is_base_unfit(facts: ImageFacts, hosts: Hosts) -> bool:
    """Return whether the hosts cannot run the base's libraries, and a framework loads those."""
    cuda = facts.base_image and facts.base_image.cuda
    return bool(cuda and any(bases.users_of_base(facts)) and not hosts.run(cuda))


def _outermost(packages: Sequence[InstalledPackage]) -> list[InstalledPackage]:
    """Return the packages that none of the others brings, as vLLM brings its torch."""
    names = {each.name for each in packages}
    return [each for each in packages if names.isdisjoint(each.required_by)]


def _unpinned(package: InstalledPackage, frameworks: set[str]) -> InstalledPackage:
    is_companion = "PyTorch" in frameworks and releases.is_companion(package.name)
    if package.framework in frameworks or is_companion:
        return package._replace(specifier="", version="")
    return package
