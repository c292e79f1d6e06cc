"""Whether the shipped code has any use for an installed framework."""

from labelcheck.data import load_data
from labelcheck.images.code.devices import is_neutral
from labelcheck.images.code.optional import is_only_optional, top_level_imports
from labelcheck.images.code.shipped import ShippedCode
from labelcheck.images.from_dockerfile.model import InstalledPackage
from labelcheck.knowledge import catalogue, releases


def is_imported(package: InstalledPackage, code: ShippedCode) -> bool:
    """By itself, or through a package that depends on it."""
    name = package.name.partition("[")[0]
    own = {
        module for each in (name, *package.required_by) for module in releases.import_names(each)
    }
    return not own.isdisjoint(code.imports) or any(
        package.framework in frameworks_behind(module) for module in code.imports
    )


def is_unneeded_on_gpu(package: InstalledPackage, code: ShippedCode, masks: bool) -> bool:
    """Whether the code does its work by other means, or keeps this framework on the CPU on purpose.

    A package that labelcheck does not know may import it, so that alone is not enough. Where it
    `masks` a GPU build that was asked for by name, the code is taken to want that build.
    """
    if not code.modules:
        return False
    used = {framework for module in code.imports for framework in frameworks_behind(module)}
    has_other = bool(used - {package.framework}) and not masks
    if is_imported(package, code):
        pin = load_data("code")["cpu_pins"].get(package.framework)
        return has_other and bool(pin) and code.mentions(pin)
    is_plain = bool(code.imports) and all(map(is_neutral, code.imports))
    return has_other or (is_plain and not code.mentions(load_data("code")["delegating"]))


def is_optional(package: InstalledPackage, code: ShippedCode) -> bool:
    """Whether the code runs without this framework, imports another, and asks no GPU of this."""
    sources = code.possible_sources
    imports = {name for source in sources for name in top_level_imports(source)}
    frameworks = {name: frameworks_behind(name) for name in imports}
    gpu_call = load_data("code")["gpu_calls"].get(package.framework)
    return (
        gpu_call is not None
        and any(found - {package.framework} for found in frameworks.values())
        and is_only_optional(sources, lambda name: package.framework in frameworks.get(name, ()))
        and not code.may_mention(gpu_call)
    )


def runs_without_cudnn(package: InstalledPackage, code: ShippedCode) -> bool:
    """Whether the code uses only those parts of a framework that never load cuDNN."""
    words = load_data("code")["cudnn"].get(package.framework)
    return bool(words) and code.may_mention(words["spared"]) and not code.may_mention(words["used"])


def may_pick_by_itself(code: ShippedCode) -> bool:
    """Whether the code imports a framework that takes a GPU without being told to."""
    used = {framework for module in code.imports for framework in frameworks_behind(module)}
    return bool(used - {"PyTorch", "ONNX Runtime", "CTranslate2"}) or len(used) != 1


def frameworks_behind(module: str) -> set[str]:
    """Those that a package of this name is, or depends on."""
    names, found = [catalogue.normalise(module)], set()
    for name in names:
        package, release = catalogue.find("pip", name), releases.resolve(name)
        found |= {package.of} if package and package.of else set()
        brought = [each.name for each in release.requires] if release else []
        brought = brought or (package.brings.split() if package else [])
        names += [each for each in brought if each not in names]
    return found
