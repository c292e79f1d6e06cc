"""Compares the NVIDIA libraries that each framework loads with those that the image supplies."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelcheck.findings import Note
from labelcheck.images.facts import DriverShadow, InstalledPackage, Shortfall
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.knowledge.cuda import (
    CudaNeed,
    CudaVersion,
    Supply,
    dotted,
    library_names,
    wheel_folder,
)
from labelcheck.knowledge.references import Reference
from labelcheck.reasons import Assumed, Assumption
from labelcheck.unknowns import is_known

# What every release that depends on NVIDIA's wheels takes from them.
_LINKED = frozenset({"cublas", "cudnn"})
_DRIVER_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/local/nvidia/lib64", "")


class _Provision(NamedTuple):
    """Some of NVIDIA's libraries that the image has, from one source."""

    libraries: frozenset[str]
    cuda: CudaVersion | None  # None where it is not known
    cudnn: int | None
    note: Note
    folder: str = ""  # of a wheel, which the loader does not search by itself
    owner: str = ""  # the framework that brought the wheel, and loads it when it is imported
    is_stray: bool = False  # that framework itself only came with another package
    assumption: Assumption | None = None

    def __str__(self) -> str:
        has_toolkit = self.cuda and self.libraries - {"cudnn"}
        parts = [_cuda_name(self.cuda)] if has_toolkit else []
        if "cudnn" in self.libraries:
            parts.append(_cudnn_name(self.cudnn))
        return " and ".join(parts) or "some of CUDA"


class _LibraryNeed(NamedTuple):
    """The libraries that a framework loads from the image around it."""

    libraries: frozenset[str]
    cuda: CudaNeed | None = None
    cudnn: int | None = None
    optional: frozenset[str] = frozenset()  # it runs without them, but not with another version

    def name(self, library: str) -> str:
        if library == "cudnn":
            return _cudnn_name(self.cudnn)
        if self.cuda is None:
            return "CUDA"
        return _cuda_name(self.cuda.version if self.cuda.is_strict else self.cuda.version[:1])

    def is_met_by(self, library: str, provision: _Provision) -> bool:
        if library == "cudnn":
            return None in (self.cudnn, provision.cudnn) or self.cudnn == provision.cudnn
        return not (self.cuda and provision.cuda) or self.cuda.is_met_by(provision.cuda)


def _cuda_name(version: CudaVersion | None) -> str:
    return f"CUDA {dotted(version)}" if version else "CUDA"


def _cudnn_name(major: int | None) -> str:
    return f"cuDNN {major}" if major else "cuDNN"


def _need_of(package: InstalledPackage, names: set[str]) -> _LibraryNeed | None:
    """Return what a package loads from the image. `names` are the image's other packages."""
    release = package.release
    if package.kind == "cpu" or package.platform not in ("", "CUDA") or package.manager == "conda":
        return None
    if not (release and release.cuda):
        coarse = frozenset({"cuda": "cublas"}.get(each, each) for each in package.needs)
        return (
            _LibraryNeed(coarse, CudaNeed(package.cuda) if package.cuda else None)
            if coarse
            else None
        )
    if release.ships:
        is_bare = package.lacks_dependencies and not (package.chosen and release.index_bundles)
        linked = release.libraries & _LINKED
        return _LibraryNeed(linked, release.cuda, release.cudnn) if is_bare and linked else None
    skips_cudnn = "cudnn" not in release.libraries or (
        release.cudnn_for and not release.cudnn_for & names
    )
    may_load = "cudnn" in release.libraries or not release.is_pinned
    optional = frozenset({"cudnn"} if skips_cudnn and release.cudnn and may_load else ())
    is_wanted = not package.indirect or bool(release.cudnn_for & names)
    libraries = release.libraries - optional | (optional if is_wanted else frozenset())
    return _LibraryNeed(libraries, release.cuda, release.cudnn, optional)


def _provisions(contents: ImageContents) -> Iterator[_Provision]:
    base, base_note = contents.state.base, contents.state.base_note
    if any(package.manager == "base" for _, package in contents.packages):
        libraries = base.libraries
        known = _libraries_of(frozenset(base.supplies)) if libraries is None else libraries
        yield _Provision(known, base.cuda, base.cudnn, base_note)
    for path, package in contents.packages:
        if supply := package.supply:
            owner = package.required_by[0] if package.required_by and not package.supplies else ""
            whole = _Provision(
                libraries=supply.libraries,
                cuda=supply.cuda,
                cudnn=supply.cudnn,
                note=package.note,
                owner=owner or _torch_loading(supply, contents),
                is_stray=bool(owner and package.required_by[1:]),
                assumption=package.assumption if package.certain else None,
            )
            yield from _by_folder(whole, supply, path) if supply.folder else [whole]
        elif _is_bundle_on_path(package, contents) and (release := package.release):
            cuda = release.cuda.version if release.cuda else None
            yield _Provision(release.libraries, cuda, release.cudnn, package.note)
        elif package.supplies and _is_shared(package):
            yield _Provision(_libraries_of(package.supplies), package.cuda, None, package.note)


def _torch_loading(supply: Supply, contents: ImageContents) -> str:
    """Return "torch" if importing it loads a wheel that a lock file or a frozen list names."""
    if not supply.folder:
        return ""
    for _, package in contents.packages:
        release = package.release
        if package.name == "torch" and package.platform == "CUDA" and release and release.cuda:
            has_same_cuda = (supply.cuda or ())[:1] == release.cuda.version[:1]
            if has_same_cuda and supply.cudnn in (None, release.cudnn):
                return package.name
    return ""


def _by_folder(whole: _Provision, supply: Supply, path: str) -> Iterator[_Provision]:
    """Yield a provision for each library of the wheels that the package at `path` stands for."""
    for library in sorted(supply.libraries):
        folder = posixpath.join(posixpath.dirname(path), wheel_folder(library, supply))
        yield whole._replace(libraries=frozenset([library]), folder=folder)


def _is_bundle_on_path(package: InstalledPackage, contents: ImageContents) -> bool:
    """Return whether the libraries inside a wheel are on the loader's path, for other packages."""
    is_bundle = package.release is not None and package.release.ships == "bundled"
    return is_bundle and f"/{package.name}/lib" in contents.env.get("LD_LIBRARY_PATH", "")


def _is_shared(package: InstalledPackage) -> bool:
    """Return whether a package's libraries may serve others, though the table does not say how."""
    if package.manager == "conda":
        return package.framework != "PyTorch"
    return package.manager != "base" and package.release is None and "[" not in package.name


def _libraries_of(supplies: frozenset[str]) -> frozenset[str]:
    return library_names(" ".join({"cuda": "toolkit"}.get(each, each) for each in supplies))


def shortfalls(
    contents: ImageContents, frameworks: Sequence[InstalledPackage]
) -> Iterator[Shortfall]:
    """Yield the most serious shortfall of each framework that has one."""
    state = contents.state
    if state.base.verdict == "unknown":
        return
    names = {package.name for _, package in contents.packages}
    supplied = list(_provisions(contents))
    search = contents.env.get("LD_LIBRARY_PATH", "")
    # A command that changes the loader's path may have cured any fault but a missing library.
    faults = ("missing",) if state.steers_loader else ("mismatch", "missing", "path")
    for package in frameworks:
        need = _need_of(package, names) if package.certain else None
        if need and not (package.release is None and package.supplies >= package.needs):
            found = list(_faults(package, need, supplied, search))
            for fault in faults:
                alike = [each for each in found if each.fault == fault]
                # What an import may cure counts only where nothing else is wrong.
                if alike := [each for each in alike if not each.loaded_by] or alike:
                    yield alike[0]._replace(
                        assumption=alike[0].assumption or _base_assumption(contents),
                        lacks=tuple(dict.fromkeys(name for each in alike for name in each.lacks)),
                        found=tuple(dict.fromkeys(note for each in alike for note in each.found)),
                        folders=tuple(dict.fromkeys(f for each in alike for f in each.folders)),
                    )
                    break


def _base_assumption(contents: ImageContents) -> Assumption | None:
    last, span = contents.state.base.later_than, contents.state.base_note.span
    return Assumption(Assumed.BASE_UNCHECKED, last, span) if last else None


def _faults(
    package: InstalledPackage, need: _LibraryNeed, supplied: Sequence[_Provision], search: str
) -> Iterator[Shortfall]:
    on_demand = package.release.on_demand if package.release else frozenset()
    # The first shortfall represents the rest, so the libraries that are always loaded come first.
    for library in sorted(need.libraries, key=lambda n: (n in on_demand, n == "cudnn", n)):
        all_holders = [each for each in supplied if library in each.libraries]
        # Where the image has libraries of its own, nobody counts on those of a stray torch.
        holders = [each for each in all_holders if not each.is_stray] or all_holders
        fitting = [each for each in holders if need.is_met_by(library, each)]
        lacks = (need.name(library),)
        if holders and not fitting:
            found = tuple(each.note._replace(message=f"it supplies {each}") for each in holders)
            assumed = package.assumption or holders[0].assumption
            is_dropped = package.release and library not in package.release.libraries
            if is_dropped and not assumed and any(need.is_met_by(library, e) for e in all_holders):
                assumed = Assumption(Assumed.OLDER_RELEASE, package.name, package.span)
            yield Shortfall("mismatch", package, lacks, found, assumption=assumed)
        elif not holders and library not in need.optional:
            is_bare = package.lacks_dependencies
            assumed = package.assumption if is_bare else package.build_assumption
            if library in on_demand and not assumed:
                assumed = Assumption(Assumed.LIBRARY_IS_CALLED, package.framework, package.span)
            yield Shortfall("missing", package, lacks, assumption=assumed)
        elif fitting and not any(_is_found(package, library, each, search) for each in fitting):
            is_loaded = library in (package.release.libraries if package.release else ())
            if is_loaded:
                wheel = fitting[0]
                assumed = package.assumption or wheel.assumption
                owner = next(filter(None, (_loader_of(package, library, e) for e in fitting)), "")
                found, folders = (wheel.note,), (wheel.folder,)
                if not (package.release and owner and owner == package.release.also_imports):
                    yield Shortfall("path", package, lacks, found, folders, assumed, owner)


def _loader_of(package: InstalledPackage, library: str, provision: _Provision) -> str:
    """Return the framework whose import loads a library for a package, or ""."""
    # Importing torch loads the libraries that it links, but not all the parts of cuDNN.
    needs_all_parts = library == "cudnn" and package.release and package.release.cudnn_for
    return "" if needs_all_parts else provision.owner


def _is_found(package: InstalledPackage, library: str, provision: _Provision, search: str) -> bool:
    """Return whether the loader, given the path `search`, finds a library for a package."""
    release = package.release
    if not provision.folder or release is None or release.finds_wheels or not is_known(search):
        return True
    tail = provision.folder.partition("-packages/")[2]
    # A space that a continued line leaves in front of an entry becomes part of its name.
    entries = (each for each in search.split(":") if not each[:1].isspace())
    return any(f"nvidia/{library}" in each or tail in each for each in entries)


def driver_shadows(contents: ImageContents, base: str) -> Iterator[DriverShadow]:
    """Yield the folders of stubs or of cuda-compat that LD_LIBRARY_PATH has before the driver's."""
    path = contents.variables.get("LD_LIBRARY_PATH")
    # NVIDIA's NGC images keep that driver a folder further down, and link it in where it fits.
    if path is None or (Reference.parse(base).registry == "nvcr.io" and "/cuda" not in base):
        return
    # An empty entry stands for the base's own `$LD_LIBRARY_PATH`, which may include the driver.
    for folder in path.value.split(":"):
        if folder.rstrip("/") in _DRIVER_FOLDERS:
            break
        if "cuda" in folder and (kinds := {"compat", "stubs"} & set(folder.split("/"))):
            # The toolkit's stub is libcuda.so, and nearly every program asks for libcuda.so.1.
            is_found = "compat" in kinds or contents.has_link(f"{folder}/libcuda.so.1")
            guess = None if is_found else Assumption(Assumed.STUB_IS_LOADED, folder, path.span)
            yield DriverShadow(folder, (Note(path.span, "set here"),), guess)
