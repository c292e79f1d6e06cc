"""Works out what the shipped code does with devices, and with the installed frameworks."""

import ast
import sys
from collections.abc import Iterable, Iterator
from functools import cache

from labelcheck.analysis.python.modules import imported_names, parse
from labelcheck.analysis.scripts import Script
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.images.code.devices import cpu_only_choice, gpu_demand, uncalled_tests
from labelcheck.images.code.shipped import ShippedCode
from labelcheck.images.facts import CodeFacts, ImageFacts, InstalledPackage
from labelcheck.knowledge import catalogue, releases
from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.pypi import normalise


def code_facts(facts: ImageFacts, code: ShippedCode, hardware: Verdict) -> CodeFacts:
    """Return what an image's code does that matters on the hardware which it is meant for."""
    found = _on_gpu(facts, code) if hardware == "gpu" else CodeFacts(gpu_demand(code))
    return found._replace(faults=code.all_faults())


def _on_gpu(facts: ImageFacts, code: ShippedCode) -> CodeFacts:
    table, secondary = load_data("code"), _secondary_cpu_builds(facts)
    lacking = {each.package.framework for each in facts.shortfalls}
    needs_named_device = frameworks_of(code.imports) in [
        {name} for name in table["need_named_device"]
    ]
    return CodeFacts(
        uncalled_tests=tuple(uncalled_tests(code)),
        cpu_only_choice=cpu_only_choice(code) if needs_named_device else None,
        unused=tuple(each for each in facts.frameworks if _is_unused(each, facts, code)),
        optional=frozenset(name for name in secondary if _is_optional(name, code)),
        perhaps_for_cpu=frozenset(
            name for name in secondary | _possible_helpers(facts) if _may_suit_cpu(name, code)
        )
        | _left_over(facts, code),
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
        preloaded=frozenset(
            each.package.name
            for each in facts.shortfalls
            if each.fault == "path" and each.package.release and each.package.release.preload
            if code.mentions(rf"\b{each.package.release.preload}\b")
        ),
        sole_import=_sole_import(code) if any(e.loaded_by for e in facts.shortfalls) else "",
    )


def _sole_import(code: ShippedCode) -> str:
    """Return the only outside module that may import a framework, or "" if there may be more."""
    table = load_data("code")
    plain = {name for name in table["neutral"] if not frameworks_of([name])}
    others = code.imports - plain - sys.stdlib_module_names
    return others.pop() if len(others) == 1 and not code.mentions(table["delegating"]) else ""


def _secondary_cpu_builds(facts: ImageFacts) -> set[str]:
    """Return the frameworks that have only a CPU build, where another can use the GPU."""
    if all(each.kind == "cpu" for each in facts.frameworks):
        return set()
    capable = {each.framework for each in facts.packages if each.kind != "cpu"}
    return {each.framework for each in facts.cpu_builds} - capable


def _possible_helpers(facts: ImageFacts) -> set[str]:
    """Return the frameworks that cannot use the GPU, in an image where something else may.

    A framework whose GPU build was asked for is not among them.
    """
    lacking = {each.package.framework for each in facts.shortfalls}
    working = {each.framework for each in facts.frameworks if each.kind != "cpu"} - lacking
    found = lacking if working else set()
    if facts.may_hold_unseen_framework:
        found |= {each.framework for each in facts.cpu_builds} & {*load_data("code")["helpers"]}
    return found - {each.framework for each in facts.packages if each.kind == "gpu"}


def _may_suit_cpu(framework: str, code: ShippedCode) -> bool:
    """Return whether no shipped file imports a framework, or one keeps it on the CPU."""
    pin = load_data("code")["cpu_pins"].get(framework)
    return framework not in _shipped_frameworks(code) or bool(pin and code.may_mention(pin))


def _left_over(facts: ImageFacts, code: ShippedCode) -> set[str]:
    """Return the frameworks that lack libraries and are not imported, beside one that is used."""
    if code.entry.image.state.settings.clones:  # A cloned repository may import any of them.
        return set()
    lacking = {each.package.framework for each in facts.shortfalls}
    working = {each.framework for each in facts.frameworks if each.kind != "cpu"} - lacking
    used = _shipped_frameworks(code) if lacking and working else set()
    return lacking - used if working & used else set()


def _shipped_frameworks(code: ShippedCode) -> set[str]:
    """Return the frameworks that any shipped file imports, whether or not that file runs."""
    modules = (each for each in code.possible_sources if each.path.endswith(".py"))
    imports = {name.partition(".")[0] for each in modules for name in imported_names(each.text)}
    return frameworks_of(imports)


def _is_unused(package: InstalledPackage, facts: ImageFacts, code: ShippedCode) -> bool:
    """Return whether the code does not use a framework, or keeps it on the CPU on purpose.

    A missing import is not enough, because a package that labelcheck does not know may import it.
    """
    table, used = load_data("code"), frameworks_of(code.imports)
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
        # A fallback to the CPU, beside a request for a GPU, does not keep it there.
        gpu_call = table["gpu_calls"].get(package.framework)
        is_pinned = has_other and bool(pin) and code.mentions(pin)
        return is_pinned and not (gpu_call and code.mentions(gpu_call))
    is_plain = bool(code.imports) and code.imports <= {*sys.stdlib_module_names, *table["neutral"]}
    return has_other or (is_plain and not code.mentions(table["delegating"]))


def _is_optional(framework: str, code: ShippedCode) -> bool:
    """Return whether the code can run without a framework, asks no GPU of it, and uses another."""
    gpu_call = load_data("code")["gpu_calls"].get(framework)
    if gpu_call is None or code.may_mention(gpu_call):
        return False
    modules = [each for each in code.possible_sources if each.path.endswith(".py")]
    used = {each: frameworks_of(imported_names(each.text)) for each in modules}
    users = [each for each in modules if framework in used[each]]
    if not users or set().union(*used.values()) == {framework}:
        return False
    try:
        trees = [parse(Script.of_file(each, each.path)) for each in users]
    except InputError:
        return False
    return not any(framework in frameworks_of(_required_imports(tree)) for tree in trees)


def _required_imports(tree: ast.Module) -> Iterator[str]:
    """Yield the top-level name of each import whose failure would stop a module."""
    waiting: list[ast.AST] = [tree]
    for node in waiting:
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.Try) and any(map(_survives_import_error, node.handlers)):
            waiting += [*node.handlers, *node.finalbody]
        elif isinstance(node, ast.If) and "TYPE_CHECKING" in _names_in(node.test):
            waiting += node.body if isinstance(node.test, ast.UnaryOp) else node.orelse
        else:
            waiting += ast.iter_child_nodes(node)


def _survives_import_error(handler: ast.ExceptHandler) -> bool:
    """Return whether a handler survives a failed import. One that raises or exits does not."""
    if handler.type is None or not _names_in(handler.type) & {"ImportError", "ModuleNotFoundError"}:
        return False
    raises = any(isinstance(node, ast.Raise) for node in ast.walk(handler))
    return not (raises or "exit" in _names_in(handler))


def _names_in(tree: ast.AST) -> set[str]:
    return {getattr(node, "id", "") or getattr(node, "attr", "") for node in ast.walk(tree)}


def frameworks_of(modules: Iterable[str]) -> set[str]:
    """Return the frameworks that the top-level names among these modules are, or depend on."""
    return {each for module in modules if "." not in module for each in _frameworks_behind(module)}


@cache
def _frameworks_behind(module: str) -> frozenset[str]:
    names, found = [normalise(module)], set()
    for name in names:
        package, release = catalogue.find("pip", name), releases.resolve(name)
        if package and package.of:
            found.add(package.of)
        brought = [each.name for each in release.dependencies()] if release else []
        brought = brought or (package.brings.split() if package else [])
        names += [each for each in brought if each not in names]
    return frozenset(found)
