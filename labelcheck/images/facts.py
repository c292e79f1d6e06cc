"""What an image holds, as plain data. The rules about images see nothing else of its contents."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from labelcheck.data import load_data
from labelcheck.findings import Note
from labelcheck.knowledge.bases import BaseImage, Verdict
from labelcheck.knowledge.cards import architectures
from labelcheck.knowledge.cuda import CudaVersion, Supply
from labelcheck.knowledge.gpu_words import Kind
from labelcheck.knowledge.releases import Release
from labelcheck.reasons import Assumed, Assumption, Reason
from labelcheck.source import Span

Fault = Literal["missing", "mismatch", "path"]


def unchecked_release(name: str, specifier: str, checked: str, span: Span) -> Assumption:
    """Return the assumption that a request for a later release than the tables cover makes."""
    return Assumption(Assumed.RELEASE_UNCHECKED, name + specifier, span, f"{name}=={checked}")


class Intent(NamedTuple):
    """A line that shows which platform the author wanted a framework for."""

    platform: str  # such as CPU or ROCm
    note: Note


class Installer(NamedTuple):
    """How a package was installed, so that advice can install another in the same place."""

    program: str = "pip"  # such as `python3.11 -m pip`, `uv pip`, `micromamba` or `poetry`
    options: tuple[tuple[str, str], ...] = ()  # its flags that choose or unlock the environment
    prefix: str = ""  # the environment; empty for the default Python, or where `options` name it
    python: str = ""  # the version, if it is known
    reads_project: bool = False  # it installs only what the project's own files declare
    lacks_nvcc: bool = False  # it compiled the package in a stage that has no CUDA compiler


class Binary(NamedTuple):
    """What a framework's or a program's own files show. Only a built image has them."""

    path: str  # of the file that shows its build
    site: str = ""  # the folder of Python packages that it lies in; empty for a program
    architectures: tuple[str, ...] = ()  # such as `sm_80` or `gfx942`; empty if not known
    loads: bool | None = None  # None if that rests on `doubt`
    missing: tuple[str, ...] = ()  # the libraries that the loader does not find
    doubt: Assumption | None = None


class InstalledPackage(NamedTuple):
    """A package, library or compiled program in an image."""

    name: str
    kind: Kind
    span: Span  # the line that asks for it, in whichever file
    meaning: str  # a sentence about it
    framework: str = ""
    version: str = ""  # empty unless it is pinned
    cuda: CudaVersion | None = None
    needs: frozenset[str] = frozenset()  # of "cuda" and "cudnn"
    supplies: frozenset[str] = frozenset()
    assumption: Assumption | None = None  # what a finding about it would have to assume
    chosen: bool = False  # a CPU build that was asked for as one
    indirect: bool = False  # it came with another package
    follows: bool = False  # it runs on whichever framework is there
    takes_plugins: bool = False  # another package can give it GPU support
    manager: str = "pip"  # or uv, poetry, pdm, pipenv, conda, system, compiler or base
    installer: Installer = Installer()
    command: Span | None = None  # the install, where `span` is in a file that it reads
    specifier: str = ""  # as it was asked for
    is_wheel: bool = False  # fetched or built, and not installed
    release: Release | None = None  # the one that the installer picks, if the table knows it
    platform: str = ""  # what a GPU build is for, such as CUDA or ROCm, where that is known
    supply: Supply | None = None  # NVIDIA's libraries that it holds
    required_by: tuple[str, ...] = ()  # the packages that brought it, the nearest first
    overridden_request: Intent | None = None  # the build that was asked for, if this replaced it
    is_preinstalled: bool = False  # the outside base is known to hold it
    lacks_dependencies: bool = False  # it needs NVIDIA's wheels, and was installed without them
    binary: Binary | None = None

    @property
    def is_program(self) -> bool:
        """Whether it is a compiled program, which no installer can replace."""
        return bool(self.binary and not self.binary.site)

    @property
    def architectures(self) -> str:
        """The cards that it has code for, as `cards.support` reads them; empty if not known."""
        if self.binary:
            return " ".join(self.binary.architectures)
        release = self.release
        if release and release.cuda and self.platform == "CUDA":
            return architectures(release.name, release.version, release.cuda.version)
        return ""

    @property
    def is_evidence(self) -> bool:
        """Whether it counts for the verdict. A library that came with another package does not."""
        return bool(self.framework) or not self.indirect

    @property
    def is_nvidia_wheel(self) -> bool:
        """Whether it is one of NVIDIA's wheels, and the build itself installs it."""
        return bool(self.supply and self.supply.folder) and not self.is_preinstalled

    @property
    def certain(self) -> bool:
        """Whether the files settle that it is installed. The tables may still lack its release."""
        return self.assumption is None or self.assumption.kind != Assumed.INSTALL_UNCERTAIN

    @property
    def build_assumption(self) -> Assumption | None:
        """What a finding would have to assume if it depends only on which build is installed."""
        details = (Assumed.CAP_PICKS_RELEASE, Assumed.DEPENDENCIES_STAY_OUT)
        return None if self.assumption and self.assumption.kind in details else self.assumption

    def doubted(self, unless: bool = False) -> "InstalledPackage":
        """Return the package, marked as one that may not be installed, or not as this build."""
        if unless:
            return self
        return self._replace(assumption=Assumption(Assumed.INSTALL_UNCERTAIN, self.name, self.span))

    @property
    def built_for(self) -> tuple[int, ...]:
        """The CUDA of a build that has CUDA code, or () if it has none or that is not known."""
        if self.kind == "cpu" or self.platform not in ("", "CUDA"):
            return ()
        return self.cuda or (
            self.release.cuda.version if self.release and self.release.cuda else ()
        )

    @property
    def title(self) -> str:
        """Its name and release, and whether that is only what an unpinned install gives today."""
        name, release = self.name.partition("[")[0], self.release
        if release is None:
            return self.framework or name
        version = release.number if release.is_pinned else f"(unpinned, so {release.number})"
        return f"{name} {version}"

    @property
    def note(self) -> Note:
        return Note(self.span, self.meaning)

    @property
    def notes(self) -> tuple[Note, ...]:
        """The line that asks for the package, and the install command if that is another line."""
        request = self.overridden_request if self.kind == "cpu" else None
        futile = (request.note,) if request else ()
        if self.command is None or str(self.command) == str(self.span):
            return self.note, *futile
        return self.note, Note(self.command, "installed here"), *futile


class Compilation(NamedTuple):
    """A command that compiles CUDA code, or may."""

    span: Span
    subject: str
    nvcc: tuple[int, ...] | None  # the compiler's CUDA, where that is known
    torch: InstalledPackage | None  # the one that it is compiled against
    architectures: tuple[str, str] | None  # the variable or flag that lists them, and its value


class Lack(NamedTuple):
    """A library file that the loader does not find."""

    soname: str
    copy: str = ""  # the path of the library, where the image has it elsewhere
    was_removed: bool = False  # an earlier layer had it


class Shortfall(NamedTuple):
    """A framework that will not get the libraries which it loads."""

    fault: Fault
    package: InstalledPackage
    lacks: tuple[str, ...]  # as people name them, such as `cuDNN 9`, or by their files
    found: tuple[Note, ...] = ()  # what the image has in their place, or where they lie
    folders: tuple[str, ...] = ()  # those that the loader would have to search
    assumption: Assumption | None = None  # about the package, or about what supplies it
    loaded_by: str = ""  # a package that loads all that is lacking, if it is imported first
    files: tuple[Lack, ...] = ()  # only where the missing files are known by name
    path_setter: str = ""  # a script's line that sets LD_LIBRARY_PATH, whatever the image's is

    @property
    def lacks_cudnn(self) -> bool:
        return any(name.startswith("cuDNN") for name in self.lacks)


class DriverShadow(NamedTuple):
    """A folder with a stub or a copy of the driver, which the loader finds before the host's."""

    folder: str
    notes: tuple[Note, ...]
    assumption: Assumption | None = None


class PlacedValue(NamedTuple):
    """The value of a label or an environment variable, and the place that sets it."""

    value: str
    span: Span


class EntryPoint(NamedTuple):
    """The command that a container runs by default."""

    words: tuple[str, ...]  # ENTRYPOINT, then CMD; the shell form is `/bin/sh -c TEXT`
    workdir: str
    span: Span


class CodeFacts(NamedTuple):
    """What the project's own code in an image does with devices. The defaults say nothing."""

    # The first unguarded demand, then the call that reaches it. Sought only in images for CPUs.
    gpu_demand: tuple[Span, ...] = ()
    # The next facts are sought only in images for GPUs.
    uncalled_tests: tuple[Span, ...] = ()  # `is_available` without its parentheses
    cpu_only_choice: Span | None = None  # where it names the CPU, if it can pick nothing else
    unused: tuple[InstalledPackage, ...] = ()  # frameworks that it has no use for on a GPU
    # The next four are looked for only where they could explain a CPU build or a shortfall.
    optional: frozenset[str] = frozenset()  # frameworks that it runs without
    perhaps_for_cpu: frozenset[str] = frozenset()  # not imported, or somewhere kept on the CPU
    cpu_helpers: frozenset[str] = frozenset()  # light frameworks that it never asks for a GPU
    without_cudnn: frozenset[str] = frozenset()  # frameworks whose cuDNN parts it does not use
    may_load_libraries: bool = False  # it may show the loader where NVIDIA's libraries are
    preloaded: frozenset[str] = frozenset()  # packages that it tells to load NVIDIA's wheels
    sole_import: str = ""  # its one outside module that may import a framework, if it has just one
    faults: tuple[Note, ...] = ()  # why parts of it could not be read


class ImageFacts(NamedTuple):
    """What an image holds, and whether it can use a GPU."""

    verdict: Verdict
    reasons: tuple[Note, ...] = ()  # the lines that decide the verdict, the strongest first
    doubt: Reason | None = None  # why the verdict is unknown
    cuda: CudaVersion | None = None  # of the image's own framework build, or else of its base
    cuda_reason: Note | None = None
    packages: tuple[InstalledPackage, ...] = ()
    frameworks: tuple[InstalledPackage, ...] = ()  # the build of each that is in force
    cpu_builds: tuple[InstalledPackage, ...] = ()  # those of them that cannot use a GPU
    shortfalls: tuple[Shortfall, ...] = ()
    driver_shadows: tuple[DriverShadow, ...] = ()
    compilations: tuple[Compilation, ...] = ()
    base_image: BaseImage | None = None
    base: Note | None = None
    variables: Mapping[str, PlacedValue] = {}
    entry_point: EntryPoint | None = None  # None where the outside base decides it
    has_unread: bool = False  # it installs something that could not be followed
    has_unread_requirements: bool = False  # what was not followed includes a dependency file
    unread_files: tuple[Note, ...] = ()  # the dependency files that could not be parsed, and why

    def value_of(self, variable: str) -> str:
        return self.variables[variable].value if variable in self.variables else ""

    @property
    def own_cuda_builds(self) -> list[InstalledPackage]:
        """The frameworks with code for a known CUDA, except those that come with the base."""
        return [each for each in self.frameworks if each.built_for and not each.is_preinstalled]

    @property
    def may_hold_unseen_framework(self) -> bool:
        """Whether its base, or an install that was not followed, may bring another framework."""
        base = self.base_image
        is_listed = base and (base.verdict == "cpu" or base.has_known_contents)
        return self.has_unread or not is_listed

    @property
    def hidden_gpus(self) -> Note | None:
        """The setting that hides every GPU from the image, if there is one."""
        devices = self.variables.get("CUDA_VISIBLE_DEVICES")
        if devices is None or devices.value not in ("", "-1"):
            return None
        setting = f'CUDA_VISIBLE_DEVICES="{devices.value}"'
        return Note(devices.span, f"{setting} hides every GPU, unless a launch overrides it")

    @property
    def searches_wheels(self) -> bool:
        """Whether the loader is pointed at the NVIDIA libraries that pip installs."""
        return "-packages/nvidia/" in self.value_of("LD_LIBRARY_PATH")

    @property
    def is_gpu_by_accident(self) -> bool:
        """Whether the `gpu` verdict rests only on a stray GPU wheel, which runs on CPUs too."""
        if self.verdict != "gpu" or (self.base_image and self.base_image.verdict == "gpu"):
            return False
        builds = {each.framework for each in self.frameworks if each.kind == "gpu"}
        is_stray = bool(builds) and builds <= set(load_data("code")["helpers"])
        return is_stray or any(each.kind == "cpu" and each.chosen for each in self.frameworks)
