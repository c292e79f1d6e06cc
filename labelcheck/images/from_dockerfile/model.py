"""The verdict on an image, and what it rests on."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from labelcheck.data import load_data
from labelcheck.findings import Note
from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.gpu_words import Kind
from labelcheck.source import Span

if TYPE_CHECKING:
    from labelcheck.images.from_dockerfile.contents import ImageContents
    from labelcheck.knowledge.bases import BaseImage
    from labelcheck.knowledge.libraries import Supply
    from labelcheck.knowledge.releases import Release

Sign = Literal["gpu", "cpu", "either", "note", "unread"]


class Intent(NamedTuple):
    """A line that shows which platform the author wanted a framework for."""

    platform: str  # such as CPU or ROCm
    note: Note


class InstalledPackage(NamedTuple):
    """A package, library or compiled program in an image."""

    name: str
    kind: Kind
    span: Span  # the line that asks for it, in whichever file
    meaning: str  # a sentence about it
    framework: str = ""
    version: str = ""  # empty unless it is pinned
    cuda: tuple[int, int] | None = None
    needs: frozenset[str] = frozenset()  # of "cuda" and "cudnn"
    supplies: frozenset[str] = frozenset()
    certain: bool = True  # False if the build may turn out otherwise
    chosen: bool = False  # a CPU build that was asked for as one
    indirect: bool = False  # it came with another package
    follows: bool = False  # it runs on whichever framework is there
    takes_plugins: bool = False  # another package can give it GPU support
    manager: str = "pip"  # or uv, poetry, pdm, pipenv, conda, system, compiler or base
    command: Span | None = None  # the install, where `span` is in a file that it reads
    specifier: str = ""  # as it was asked for
    is_wheel: bool = False  # fetched or built, and not installed
    release: "Release | None" = None  # the one that the installer picks, if the table knows it
    platform: str = ""  # what a GPU build is for, such as CUDA or ROCm, where that is known
    supply: "Supply | None" = None  # NVIDIA's libraries that it holds
    required_by: tuple[str, ...] = ()  # the packages that brought it, the nearest first
    overridden_request: Intent | None = None  # what the build tried for, and got this in its place

    @property
    def is_evidence(self) -> bool:
        """Whether it is evidence itself. A library that only came with another package is not."""
        return bool(self.framework) or not self.indirect

    @property
    def note(self) -> Note:
        return Note(self.span, self.meaning)

    @property
    def notes(self) -> tuple[Note, ...]:
        if self.command is None or str(self.command) == str(self.span):
            return (self.note,)
        return self.note, Note(self.command, "installed here")


class Remark(NamedTuple):
    sign: Sign
    note: Note


class Doubt(NamedTuple):
    """A reason why an image with no GPU stack in sight may still need a GPU."""

    kind: Literal["unread", "package", "setting", "code", "label", "purpose"]
    span: Span
    message: str

    def __str__(self) -> str:
        return f"{self.message} ({self.span})"


class StageLog(NamedTuple):
    """What happened in one stage."""

    heading: Note
    remarks: list[Remark]
    sources: "list[StageLog]"  # its parent, and the stages that it copies from


class Compilation(NamedTuple):
    """A command that compiles CUDA code, or may."""

    span: Span
    subject: str
    nvcc: tuple[int, ...] | None  # the compiler's CUDA, where that is known
    torch: InstalledPackage | None  # the one that it is compiled against
    architectures: tuple[str, str] | None  # the variable or flag that lists them, and its value


class Shortfall(NamedTuple):
    """A framework that will not get the libraries which it loads."""

    fault: Literal["missing", "mismatch", "path"]
    package: InstalledPackage
    lacks: tuple[str, ...]  # as people name them, such as `cuDNN 9`
    found: tuple[Note, ...] = ()  # what the image has in their place, or where they lie
    folders: tuple[str, ...] = ()  # those that the loader would have to search


class Evidence(NamedTuple):
    verdict: Verdict
    reasons: tuple[Note, ...]  # the lines that decide it, the most telling first
    cuda: tuple[int, int] | None = None  # of the image's own framework build, or else of its base
    cuda_reason: Note | None = None
    frameworks: tuple[InstalledPackage, ...] = ()  # the build of each that is in force
    cpu_builds: tuple[InstalledPackage, ...] = ()  # those of them that cannot use a GPU
    shortfalls: tuple[Shortfall, ...] = ()
    compilations: tuple[Compilation, ...] = ()
    base_image: "BaseImage | None" = None
    base: Note | None = None
    log: StageLog | None = None
    has_unread: bool = False  # it installs something that could not be followed
    gaps: tuple[Doubt, ...] = ()  # all that was not read, in any stage that feeds the image
    contents: "ImageContents | None" = None  # None only if its stages could not be followed

    def with_later_install(self, install: Note) -> "Evidence":
        """What the image lacks may be just what that adds."""
        opened = self._replace(cpu_builds=(), shortfalls=(), has_unread=True)
        if self.verdict == "cpu":
            return opened._replace(verdict="unknown", reasons=(install, *self.reasons[:1]))
        return opened

    @property
    def is_gpu_by_accident(self) -> bool:
        """A stray GPU wheel, which runs on CPUs too, does not make a CPU image the other kind."""
        if self.verdict != "gpu" or (self.base_image and self.base_image.verdict == "gpu"):
            return False
        builds = {each.framework for each in self.frameworks if each.kind == "gpu"}
        is_stray = bool(builds) and builds <= set(load_data("code")["helpers"])
        return is_stray or any(each.kind == "cpu" and each.chosen for each in self.frameworks)
