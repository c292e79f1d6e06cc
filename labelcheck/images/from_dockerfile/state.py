"""A stage while its steps are followed: its files, its tools' settings, and a log for `explain`."""

import copy
import re
from collections.abc import Collection, Iterable

from labelcheck import limits
from labelcheck.errors import clipped
from labelcheck.findings import Note
from labelcheck.formats.dockerfile.stages import Stage
from labelcheck.images.from_dockerfile.files.entries import (
    Archive,
    Content,
    Folder,
    Opaque,
    ProjectFile,
    ProjectFolder,
    doubted,
)
from labelcheck.images.from_dockerfile.files.filesystem import FileSystem
from labelcheck.images.from_dockerfile.model import (
    Compilation,
    Doubt,
    InstalledPackage,
    Intent,
    Remark,
    Sign,
    StageLog,
)
from labelcheck.knowledge.bases import BaseImage
from labelcheck.knowledge.gpu_words import mentions_gpus
from labelcheck.limits import Budget
from labelcheck.source import Span

_LONG_WORD = re.compile(rf"(?<!\S)\S{{{limits.QUOTED_CHARS}}}\S+")


class StageState:
    def __init__(self, base: BaseImage, base_note: Note, log: StageLog, budget: Budget) -> None:
        self.base = base
        self.base_note = base_note
        self.log = log
        self.files = FileSystem(budget)
        self.caches: dict[str, Folder] = {}  # of cache mounts, by id; one build's stages share it
        self.inputs: set[ProjectFile | ProjectFolder] = set()  # of every stage that feeds this one
        self.stages: dict[Stage, None] = {}  # those that feed this one, and itself
        self.gaps: dict[Span, Doubt] = {}  # what was not read in any of them
        self.settings: dict[str, str] = {}  # what the tools' own `config` commands have set
        self.python = "/usr/local"  # the prefix of the Python that runs where none is chosen
        self.conda_root = ""  # empty until it is known
        self.home = "/root"  # of the user that RUN lines run as
        self.piped: Archive | None = None  # on its way through a pipe
        self.has_gpu_stack = False  # GPU libraries were there at some point, to build against
        self.compilations: tuple[Compilation, ...] = ()  # also those of the stages that it copies
        self.steers_loader = False  # some command may have shown the loader where libraries lie
        self.cpu_choices: dict[str, Intent] = {}  # the CPU builds that were asked for, by name
        self.may_have_new_sh = False  # some command may have replaced /bin/sh
        self.refused_test = ""  # one that dash has failed, in the RUN that is being followed
        self.has_unread = False
        self.has_unseen_packages = False  # Python ones, whose own dependencies are not known
        self.has_unnamed_wheels = False  # as from `*.whl`; any of them may be a GPU plugin
        self.unread_installs = 0

    def child(self, heading: Note, budget: Budget) -> "StageState":
        child = copy.copy(self)
        child.log = StageLog(heading, [], [self.log])
        child.files = FileSystem(budget, self.files.root)
        child.inputs, child.settings = set(self.inputs), dict(self.settings)
        child.cpu_choices = dict(self.cpu_choices)
        child.stages, child.gaps = dict(self.stages), dict(self.gaps)
        return child

    def python_version(self, prefix: str) -> str:
        """Of an environment, such as `3.10`. Empty if it is not known."""
        system = self.settings.get("python", self.base.default_python)
        return self.settings.get(f"python {prefix}", system)

    def remark(self, sign: Sign, span: Span, message: str) -> None:
        remark = Remark(sign, _note(span, message))
        if len(self.log.remarks) < limits.STAGE_REMARKS and remark not in self.log.remarks:
            self.log.remarks.append(remark)

    def announce(self, package: InstalledPackage) -> InstalledPackage:
        """Log a package that is about to be installed, and give it as it was logged."""
        if not package.certain and package.kind == "gpu":
            package = package._replace(meaning=f"{package.meaning}, if it is installed")
        if self.refused_test and package.kind == "cpu":
            why = f"/bin/sh is dash, where this RUN's `{self.refused_test}` is never true"
            package = package._replace(meaning=f"{package.meaning}; {why}")
        if package.is_evidence:
            self.remark(package.kind, package.span, package.meaning)
        return package

    def uninstall(
        self,
        packages: Collection[InstalledPackage],
        folders: Iterable[str],
        span: Span | None,
        certain: bool,
    ) -> None:
        """Take packages out of these folders. With no `span`, it goes unlogged."""
        if not packages:
            return
        below = tuple(map(self.files.resolve, folders))

        def change(path: str, content: Content) -> Content | None:
            if content not in packages or not path.startswith(below):
                return content
            return None if certain else doubted(content)

        self.files.rewrite(change)
        for each in packages:
            if span and each.is_evidence:
                self.remark("note", span, f"{each.name} {'is' if certain else 'may be'} removed")

    def unread(self, span: Span, what: str, is_suspect: bool) -> None:
        """List an install that cannot be followed. `is_suspect` if it mentions GPUs."""
        self.unread_installs += 1
        if is_suspect:
            self.lose(span, f"{what}, and it mentions GPUs")
        else:
            self._list(span, what)

    def download(self, span: Span, url: str) -> None:
        what = f"{url} is a download"
        if mentions_gpus(url):
            what += ", and it mentions GPUs"
            self.doubt(span, what)
        self._list(span, what)

    def lose(self, span: Span, cause: str) -> None:
        """List something that may have installed anything, or replaced any CPU build."""
        self._list(span, cause)
        self.doubt(span, cause)
        self.files.rewrite(lambda _, each: doubted(each) if _is_cpu_build(each) else each)

    def gap(self, span: Span, what: str) -> None:
        """Record something that was not read. This alone does not change the verdict."""
        self.gaps.setdefault(span, Doubt("unread", span, _note(span, what).message))

    def doubt(self, span: Span, cause: str) -> None:
        self.gap(span, cause)
        self.files.scatter("/", [Opaque(_note(span, cause))])

    def _list(self, span: Span, what: str) -> None:
        self.has_unread = True
        self.gap(span, what)
        self.remark("unread", span, what)


def _is_cpu_build(content: Content) -> bool:
    return isinstance(content, InstalledPackage) and content.kind == "cpu"


def _note(span: Span, message: str) -> Note:
    return Note(
        span, _LONG_WORD.sub(lambda word: clipped(word[0], limits.QUOTED_CHARS) + "…", message)
    )
