"""Says how to supply the library files that a framework lacks, or make the loader find them."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence

from labelcheck.errors import listed
from labelcheck.images.facts import InstalledPackage, Shortfall
from labelcheck.knowledge.binaries import family_of, major_of, platform_of
from labelcheck.knowledge.cuda import wheel_for
from labelcheck.rules.images.advice import commands


def path_advice(shortfall: Shortfall) -> str:
    """Return how to make the loader find libraries that the image has."""
    links = [
        f"RUN ln -s {name} {posixpath.join(folder, each.soname)}"
        for each in shortfall.files
        for folder, name in [posixpath.split(each.copy)]
        if name != each.soname
    ]
    return _pasted(links, shortfall.folders, shortfall.path_setter)


def supply_advice(shortfalls: Sequence[Shortfall]) -> str:
    """Return how to supply libraries that the image lacks, or has only in another version."""
    removed = {lack.soname for each in shortfalls for lack in each.files if lack.was_removed}
    steps = [f"do not remove {listed(sorted(removed))}"] if removed else []
    lines: list[str] = []
    folders: list[str] = []
    for shortfall in shortfalls:
        package = shortfall.package
        names = [each.soname for each in shortfall.files if not each.was_removed]
        if package.lacks_dependencies and any(map(platform_of, names)):
            steps.append(f"install {package.name} with its dependencies, and keep those")
            continue
        wheels = dict(_wheels(package, names))
        if wheels and package.binary:
            requirements = dict.fromkeys(requirement for requirement, _ in wheels.values())
            lines.append(f"RUN {commands.install(package.installer, requirements)}")
            folders += (f"{package.binary.site}/{folder}" for _, folder in wheels.values())
        steps += _other_steps(package, [name for name in names if name not in wheels])
    steps += [_pasted(lines, folders, shortfalls[0].path_setter)] if lines else []
    return "; ".join(dict.fromkeys(steps))


def _wheels(
    package: InstalledPackage, names: Iterable[str]
) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield each library that pip can install for a package, with its requirement and folder."""
    if package.manager == "pip" and package.built_for:
        for name in filter(major_of, names):
            if wheel := wheel_for(family_of(name).lower(), package.built_for[0], major_of(name)):
                yield name, wheel


def _other_steps(package: InstalledPackage, names: Sequence[str]) -> Iterator[str]:
    vendors = [name for name in names if platform_of(name)]
    if vendors and package.platform == "CUDA":
        has_cudnn = any(family_of(name) == "cudnn" for name in vendors)
        # Only the `devel` tags have the names without a version.
        flavour = "runtime" if all(map(major_of, vendors)) else "devel"
        if has_cudnn:
            flavour = f"cudnn-{flavour}"
        base = (
            f"a `{flavour}` tag of nvidia/cuda {package.built_for[0] if package.built_for else ''}"
        )
        source = (
            "install it again with its dependencies"
            if package.manager == "conda"
            else f"build on {base.strip()}"
        )
        yield f"{source}, or copy in {listed(vendors)} and run ldconfig"
    elif vendors:
        yield f"install the {package.platform} packages that hold {listed(vendors)}"
    if own := [name for name in names if "/" in name]:
        yield f"install {package.name} again with `--force-reinstall`, which restores {listed(own)}"
    if others := [name for name in names if name not in (*vendors, *own)]:
        yield f"install the package that holds {listed(others)}, or copy it from the build stage"


def _pasted(lines: Sequence[str], folders: Iterable[str], path_setter: str) -> str:
    """Return Dockerfile lines to add, with the one that puts some folders on the loader's path."""
    path = ":".join(dict.fromkeys(folders))
    if path_setter:
        advice = f"put {path} first in LD_LIBRARY_PATH where {path_setter} sets it"
        return "\n  ".join([f"{advice}, and add:", *lines]) if lines else advice
    return "\n  ".join(["add:", *lines, f"ENV LD_LIBRARY_PATH={path}:$LD_LIBRARY_PATH"])
