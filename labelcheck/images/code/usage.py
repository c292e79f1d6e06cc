"""Works out what the shipped code does with devices, and with the installed frameworks."""

import sys
from collections.abc import Iterable
from functools import cache

from labelcheck.data import load_data
from labelcheck.images.code.devices import cpu_only_choice, uncalled_tests
from labelcheck.images.code.optional import is_only_optional, top_level_imports
from labelcheck.images.code.shipped import ShippedCode, blind_spot
from labelcheck.images.facts import CodeFacts, ImageFacts, InstalledPackage
from labelcheck.knowledge import catalogue, releases
from labelcheck.reasons import Reason, Why


def with_code(facts: ImageFacts, code: ShippedCode) -> ImageFacts:
    """Return an image's facts, completed with those about its code."""
    lacks_something = facts.verdict == "cpu" or facts.cpu_builds or facts.shortfalls
    if lacks_something and code.entry.gpu_installs:  # They may add just what the image lacks.
        install = code.entry.gpu_installs[0]
        facts = facts._replace(cpu_builds=(), shortfalls=(), has_unread=True)
        if facts.verdict == "cpu":
            doubt = Reason(Why.INSTALLS_AT_START, install.message, install.span)
            facts = facts._replace(
                verdict="unknown", reasons=(install, *facts.reasons[:1]), doubt=doubt
            )
    return facts._replace(code=_code_facts(facts, code))


def _code_facts(facts: ImageFacts, code: ShippedCode) -> CodeFacts:
    table, secondary = load_data("code"), _secondary_cpu_builds(facts)
    lacking = {each.package.framework for each in facts.shortfalls}
    can_only_be_told = _frameworks_of(code.imports) in [{name} for name in table["must_be_told"]]
    return CodeFacts(
        uncalled_tests=tuple(uncalled_tests(code)),
        cpu_only_choice=cpu_only_choice(code) if can_only_be_told else None,
        unused=tuple(each for each in facts.frameworks if _is_unused(each, facts, code)),
        optional=frozenset(name for name in secondary if _is_optional(name, code)),
        cpu_helpers=frozenset(
            name
            for name in secondary.intersection(table["helpers"])
            if not code.mentions(table["gpu_calls"][name])
        ),
        without_cudnn=frozenset(
            name
            for name, words in table["cudnn"].items()
            if name in lacking and code.may_mention(words["spared"])
            if not code.may_mention(words["used"])
        ),
        may_load_libraries=any(each.fault == "path" for each in facts.shortfalls)
        and code.may_mention(table["loading"]),
        blind_spots=tuple(map(blind_spot, dict.fromkeys(code.faults))),
    )


def _secondary_cpu_builds(facts: ImageFacts) -> set[str]:
    """Return the frameworks that have only a CPU build, where another can use the GPU."""
    if all(each.kind == "cpu" for each in facts.frameworks):
        return set()
    capable = {each.framework for each in facts.packages if each.kind != "cpu"}
    return {each.framework for each in facts.cpu_builds} - capable


def _is_unused(package: InstalledPackage, facts: ImageFacts, code: ShippedCode) -> bool:
    """Return whether the code works by other means, or keeps a framework on the CPU on purpose.

    A missing import is not enough, because a package that labelcheck does not know may import it.
    """
    table, used = load_data("code"), _frameworks_of(code.imports)
    # Where this masks a GPU build that was asked for by name, the code is taken to want that one.
    masks = package.kind == "cpu" and any(
        each.framework == package.framework and each.kind == "gpu" and not each.indirect
        for each in facts.packages
    )
    has_other = bool(used - {package.framework}) and not masks
    names = (package.name.partition("[")[0], *package.required_by)
    modules = {module for name in names for module in releases.import_names(name)}
    if package.framework in used or not modules.isdisjoint(code.imports):
        pin = table["cpu_pins"].get(package.framework)
        return has_other and bool(pin) and code.mentions(pin)
    is_plain = bool(code.imports) and code.imports <= {
        *sys.stdlib_module_names,
        *table["neutral"].split(),
    }
    return has_other or (is_plain and not code.mentions(table["delegating"]))


def _is_optional(framework: str, code: ShippedCode) -> bool:
    """Return whether the code can run without a framework, asks no GPU of it, and uses another."""
    gpu_call = load_data("code")["gpu_calls"].get(framework)
    if gpu_call is None:
        return False
    sources = code.possible_sources
    imports = {name for source in sources for name in top_level_imports(source)}
    return (
        bool(_frameworks_of(imports) - {framework})
        and is_only_optional(sources, lambda name: framework in frameworks_behind(name))
        and not code.may_mention(gpu_call)
    )


def _frameworks_of(modules: Iterable[str]) -> set[str]:
    return {framework for module in modules for framework in frameworks_behind(module)}


@cache
def frameworks_behind(module: str) -> frozenset[str]:
    """Return the frameworks that a package of this name is, or depends on."""
    names, found = [catalogue.normalise(module)], set()
    for name in names:
        package, release = catalogue.find("pip", name), releases.resolve(name)
        if package and package.of:
            found.add(package.of)
        brought = [each.name for each in release.dependencies()] if release else []
        brought = brought or (package.brings.split() if package else [])
        names += [each for each in brought if each not in names]
    return frozenset(found)
