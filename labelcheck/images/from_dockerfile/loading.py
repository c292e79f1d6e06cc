"""Holds the NVIDIA libraries that each framework loads against those that the image supplies."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelcheck.findings import Note
from labelcheck.images.facts import InstalledPackage, Shortfall
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.knowledge.bases import BaseImage
from labelcheck.knowledge.cuda import CudaNeed, CudaVersion
from labelcheck.knowledge.libraries import library_names
from labelcheck.unknowns import is_known


class Provision(NamedTuple):
    """Libraries in the image."""

    libraries: frozenset[str]
    cuda: CudaVersion | None  # None where it is not known
    cudnn: int | None
    note: Note
    folder: str = ""  # of a wheel, which the loader does not search by itself
    owner: str = ""  # the framework that brought the wheel, and loads it when it is imported
    is_stray: bool = False  # that framework itself only came with another package

    def __str__(self) -> str:
        has_toolkit = self.cuda and self.libraries - {"cudnn"}
        parts = [cuda_name(self.cuda)] if has_toolkit else []
        parts += [f"cuDNN {self.cudnn or ''}".strip()] * ("cudnn" in self.libraries)
        return " and ".join(parts) or "some of CUDA"


class Need(NamedTuple):
    libraries: frozenset[str]
    cuda: CudaNeed | None = None
    cudnn: int | None = None
    optional: frozenset[str] = frozenset()  # it runs without them, but not with another version

    def name(self, library: str) -> str:
        if library == "cudnn":
            return f"cuDNN {self.cudnn or ''}".strip()
        if self.cuda is None:
            return "CUDA"
        return cuda_name(self.cuda.version if self.cuda.is_strict else self.cuda.version[:1])

    def is_met_by(self, library: str, provision: Provision) -> bool:
        if library == "cudnn":
            return None in (self.cudnn, provision.cudnn) or self.cudnn == provision.cudnn
        return not (self.cuda and provision.cuda) or self.cuda.is_met_by(provision.cuda)


def cuda_name(version: CudaVersion | None) -> str:
    return "CUDA " + ".".join(map(str, version)) if version else "CUDA"


def need_of(package: InstalledPackage, names: set[str]) -> Need | None:
    """What a build takes from the image around it. `names` are the image's other packages."""
    release = package.release
    if package.kind == "cpu" or package.platform not in ("", "CUDA") or package.manager == "conda":
        return None
    if not (release and release.cuda):
        coarse = frozenset({"cuda": "cublas"}.get(each, each) for each in package.needs)
        return Need(coarse, package.cuda and CudaNeed(package.cuda)) if coarse else None
    if release.ships:
        return None
    is_idle = "cudnn" not in release.libraries or (
        release.cudnn_for and not release.cudnn_for & names
    )
    may_load = "cudnn" in release.libraries or not release.is_pinned
    optional = frozenset({"cudnn"} if is_idle and release.cudnn and may_load else ())
    is_served = not package.indirect or bool(release.cudnn_for & names)
    libraries = release.libraries - optional | (optional if is_served else frozenset())
    return Need(libraries, release.cuda, release.cudnn, optional)


def provisions(base: BaseImage, base_note: Note, contents: ImageContents) -> Iterator[Provision]:
    if any(package.manager == "base" for _, package in contents.packages):
        libraries = base.libraries
        known = _coarse(frozenset(base.supplies)) if libraries is None else libraries
        yield Provision(known, base.cuda, base.cudnn, base_note)
    for path, package in contents.packages:
        if supply := package.supply:
            folder = supply.folder and posixpath.join(posixpath.dirname(path), supply.folder)
            owner = package.required_by[0] if package.required_by and not package.supplies else ""
            yield Provision(
                libraries=supply.libraries,
                cuda=supply.cuda,
                cudnn=supply.cudnn,
                note=package.note,
                folder=folder,
                owner=owner,
                is_stray=bool(owner and package.required_by[1:]),
            )
        elif _lends_its_bundle(package, contents) and (release := package.release):
            cuda = release.cuda.version if release.cuda else None
            yield Provision(release.libraries, cuda, release.cudnn, package.note)
        elif package.manager == "system" and package.kind == "either":
            yield Provision(_coarse(frozenset({"cuda", "cudnn"})), None, None, package.note)
        elif package.supplies and _is_shared(package):
            yield Provision(_coarse(package.supplies), package.cuda, None, package.note)


def _lends_its_bundle(package: InstalledPackage, contents: ImageContents) -> bool:
    """Whether the libraries inside a wheel are put on the loader's path, for other packages."""
    is_bundle = package.release is not None and package.release.ships == "bundled"
    return is_bundle and f"/{package.name}/lib" in contents.env.get("LD_LIBRARY_PATH", "")


def _is_shared(package: InstalledPackage) -> bool:
    """Whether its libraries may serve other packages, though the table does not say how."""
    if package.manager == "conda":
        return package.framework != "PyTorch"
    return package.manager != "base" and package.release is None and "[" not in package.name


def _coarse(supplies: frozenset[str]) -> frozenset[str]:
    return library_names(" ".join({"cuda": "toolkit"}.get(each, each) for each in supplies))


def shortfalls(
    contents: ImageContents, frameworks: Sequence[InstalledPackage]
) -> Iterator[Shortfall]:
    state = contents.state
    if state.base.verdict == "unknown":
        return
    names = {package.name for _, package in contents.packages}
    supplied = list(provisions(state.base, state.base_note, contents))
    search = contents.env.get("LD_LIBRARY_PATH", "")
    for package in frameworks:
        need = need_of(package, names) if package.certain else None
        if need and not (package.release is None and package.supplies >= package.needs):
            found = list(_faults(package, need, supplied, search))
            for fault in ("mismatch", "missing", "path"):
                alike = [each for each in found if each.fault == fault]
                if alike and (fault == "missing" or not state.steers_loader):
                    yield alike[0]._replace(
                        lacks=tuple(dict.fromkeys(name for each in alike for name in each.lacks)),
                        found=tuple(dict.fromkeys(note for each in alike for note in each.found)),
                        folders=tuple(dict.fromkeys(f for each in alike for f in each.folders)),
                    )
                    break


def _faults(
    package: InstalledPackage, need: Need, supplied: Sequence[Provision], search: str
) -> Iterator[Shortfall]:
    for library in sorted(need.libraries, key=lambda name: (name == "cudnn", name)):
        holders = [each for each in supplied if library in each.libraries]
        # Where the image has libraries of its own, nobody counts on those of a stray torch.
        holders = [each for each in holders if not each.is_stray] or holders
        fitting = [each for each in holders if need.is_met_by(library, each)]
        lacks = (need.name(library),)
        if holders and not fitting:
            found = tuple(each.note._replace(message=f"it supplies {each}") for each in holders)
            yield Shortfall("mismatch", package, lacks, found)
        elif not holders and library not in need.optional:
            yield Shortfall("missing", package, lacks)
        elif fitting and not any(_is_found(package, library, each, search) for each in fitting):
            is_loaded = library in (package.release.libraries if package.release else ())
            if is_loaded:
                yield Shortfall("path", package, lacks, (fitting[0].note,), (fitting[0].folder,))


def _is_found(package: InstalledPackage, library: str, provision: Provision, search: str) -> bool:
    release = package.release
    if not provision.folder or release is None or release.finds_wheels or not is_known(search):
        return True
    # Importing torch loads the libraries that it links, but not all the parts of cuDNN.
    if provision.owner and not (library == "cudnn" and release.cudnn_for):
        return True
    tail = provision.folder.partition("-packages/")[2]
    # A space that a continued line leaves in front of an entry becomes part of its name.
    entries = (each for each in search.split(":") if not each[:1].isspace())
    return any(f"nvidia/{library}" in each or tail in each for each in entries)
