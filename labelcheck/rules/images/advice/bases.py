"""Says which base would supply the libraries that an image's frameworks load."""

from collections.abc import Iterator

from labelcheck.data import load_data
from labelcheck.images.facts import ImageFacts, InstalledPackage
from labelcheck.knowledge import drivers
from labelcheck.knowledge.cuda import CudaNeed, Supply, dotted, library_names
from labelcheck.knowledge.cuda_images import BaseNeed, CudaImage, fitting_image
from labelcheck.knowledge.hosts import Hosts
from labelcheck.knowledge.releases import Release


def supplies_of(facts: ImageFacts) -> Iterator[Supply]:
    """Yield NVIDIA's libraries on the loader's path."""
    base = facts.base_image
    if base and any(each.manager == "base" for each in facts.packages):
        coarse = library_names(" ".join(base.supplies).replace("cuda", "toolkit"))
        libraries = coarse if base.libraries is None else base.libraries
        yield Supply(libraries, base.cuda, base.cudnn, bool(base.nvcc), "")
    yield from (e.supply for e in facts.packages if e.supply and e.manager == "system")
    search = facts.value_of("LD_LIBRARY_PATH")
    for each in facts.packages:
        if each.supply and each.supply.folder:
            # One of torch's wheels stands for them all, whatever its own folder.
            is_torchs = facts.searches_wheels and each.required_by[:1] == ("torch",)
            if is_torchs or each.supply.folder in search:
                yield each.supply


def need_of_release(release: Release) -> BaseNeed:
    needs_nvcc = release.name in load_data("cures")["need_nvcc"]
    return BaseNeed(release.cuda, "cudnn" in release.libraries, release.cudnn, needs_nvcc)


def need_of(package: InstalledPackage) -> BaseNeed:
    if package.release and package.release.cuda:
        return need_of_release(package.release)
    return BaseNeed(CudaNeed(package.cuda) if package.cuda else None, "cudnn" in package.needs)


def users_of_base(facts: ImageFacts) -> Iterator[InstalledPackage]:
    """Yield the frameworks that load NVIDIA's libraries from the base."""
    for each in facts.own_cuda_builds:
        if each.manager != "conda":
            release = each.release
            has_wheels = any(
                other.is_nvidia_wheel and other.supply and other.supply.cuda == each.built_for[:1]
                for other in facts.packages
            )
            if not (release and (release.ships or (release.finds_wheels and has_wheels))):
                yield each


def base_for(
    facts: ImageFacts, needs: list[BaseNeed], hosts: Hosts, starts_own: bool = True
) -> CudaImage | None:
    """Return a base that meets these needs, and keeps the compiler and cuDNN of the present one."""
    base = facts.base_image
    own, cudnn, nvcc = (base.cuda, base.cudnn, base.nvcc) if base else (None, None, None)
    kept = BaseNeed(loads_cudnn=bool(cudnn), nvcc=bool(nvcc))
    found = (
        fitting_image([each, *needs], own or (), hosts, starts_own)
        for each in (kept._replace(cudnn=cudnn), kept)
    )
    return next(filter(None, found), None)


def base_in_words(facts: ImageFacts, needs: list[BaseNeed], hosts: Hosts) -> str:
    """Return a phrase for a base that meets these needs, and for what it asks of the hosts."""
    cudas = (f"CUDA {dotted(each.cuda.version)}" for each in needs if each.cuda)
    cudnns = (f"cuDNN {each.cudnn}" for each in needs if each.cudnn and each.loads_cudnn)
    libraries = " and ".join(dict.fromkeys((*cudas, *cudnns))) or "CUDA"
    base = facts.base_image
    if base is None or (base.verdict != "cpu" and not base.cuda):
        return f"{'a base' if base else 'an environment'} that is known to have {libraries}"
    if image := base_for(facts, needs, hosts):
        return str(image)
    if image := base_for(facts, needs, Hosts(cards=hosts.cards)):
        return f"{image}, on hosts with driver {drivers.branch_of(image.cuda) or 'to match'}"
    if image := base_for(facts, needs, Hosts()):
        return f"{image}, on hosts whose cards that CUDA supports"
    return f"a base with {libraries}"
