"""The state of a stage while its steps are followed: files, tool settings, and a log."""

import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from labelcheck import limits
from labelcheck.errors import clipped
from labelcheck.findings import Note
from labelcheck.formats.dockerfile.stages import BuildStep
from labelcheck.images.facts import Compilation, InstalledPackage, Intent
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
from labelcheck.images.from_dockerfile.tool_settings import ToolSettings
from labelcheck.images.model import Remark, Sign, StageLog
from labelcheck.knowledge.bases import BaseImage
from labelcheck.knowledge.gpu_words import mentions_gpus
from labelcheck.limits import Budget
from labelcheck.reasons import Reason, Why
from labelcheck.source import Span

_LONG_WORD = re.compile(rf"(?<!\S)\S{{{limits.QUOTED_CHARS}}}\S+")


@dataclass(eq=False, repr=False, slots=True)
class StageState:
    """What a stage holds so far. Its feeders are the stages that it builds on or copies from."""

    base: BaseImage
    base_note: Note
    log: StageLog
    files: FileSystem
    earlier_logs: dict[int, StageLog] = field(default_factory=dict)  # of its feeders, by id
    unread_files: tuple[Note, ...] = ()  # dependency files, in any stage that feeds this one
    caches: dict[str, Folder] = field(default_factory=dict)  # a build's cache mounts, by id
    inputs: dict[ProjectFile | ProjectFolder, None] = field(default_factory=dict)  # of all feeders
    steps: dict[int, list[BuildStep]] = field(default_factory=dict)  # of it and its feeders, by id
    gaps: dict[Span, Reason] = field(default_factory=dict)  # what was not read in any of them
    settings: ToolSettings = field(default_factory=ToolSettings)
    python: str = "/usr/local"  # the default Python's prefix
    conda_root: str = ""  # empty until it is known
    home: str = "/root"  # of the user that RUN lines run as
    has_gpu_stack: bool = False  # code may have been built against GPU libraries
    compilations: tuple[Compilation, ...] = ()  # with those of the stages it copies from
    steers_loader: bool = False  # a command may have changed the loader's search path
    cpu_choices: dict[str, Intent] = field(default_factory=dict)  # the CPU builds asked for
    may_have_new_sh: bool = False  # some command may have replaced /bin/sh
    refused_test: str = ""  # a bash test that failed under dash, in the current RUN
    piped: Archive | None = None  # the archive that is now in a pipe
    has_unread: bool = False
    has_unread_requirements: bool = False  # a dependency file is absent, or does not parse
    has_unseen_packages: bool = False  # Python packages whose dependencies are not known
    has_unnamed_wheels: bool = False  # as from `*.whl`; any of them may be a GPU plugin
    unread_installs: int = 0

    def child(self, heading: Note, budget: Budget) -> "StageState":
        return replace(
            self,
            log=StageLog(heading, []),
            files=FileSystem(budget, self.files.root),
            earlier_logs={**self.earlier_logs, id(self.log): self.log},
            inputs=dict(self.inputs),
            steps=dict(self.steps),
            gaps=dict(self.gaps),
            settings=self.settings.copy(),
            cpu_choices=dict(self.cpu_choices),
        )

    def python_version(self, prefix: str) -> str:
        """Return an environment's Python version, such as `3.10`, or "" if it is not known."""
        system = self.settings.system_python
        default = self.base.default_python if system is None else system
        return self.settings.pythons.get(prefix, default)

    def remark(self, sign: Sign, span: Span, message: str) -> None:
        remark = Remark(sign, _note(span, message))
        if len(self.log.remarks) < limits.STAGE_REMARKS and remark not in self.log.remarks:
            self.log.remarks.append(remark)

    def announce(self, package: InstalledPackage) -> InstalledPackage:
        """Log a package that is about to be installed, and return it with its final wording."""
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
        """Remove packages from these folders, and log the removal unless `span` is None."""
        if not packages:
            return
        below = tuple(map(self.files.resolve, folders))

        def change(path: str, package: InstalledPackage) -> Content | None:
            if package not in packages or not path.startswith(below):
                return package
            return None if certain else doubted(package)

        self.files.rewrite_packages(change)
        for each in packages:
            if span and each.is_evidence:
                self.remark("note", span, f"{each.name} {'is' if certain else 'may be'} removed")

    def unread(self, span: Span, what: str, is_suspect: bool) -> None:
        """Record an install that cannot be followed. `is_suspect` says that it mentions GPUs."""
        self.unread_installs += 1
        if is_suspect:
            self.lose(span, f"{what}, and it mentions GPUs")
        else:
            self._record_unread(span, what)

    def download(self, span: Span, url: str) -> None:
        what = f"{url} is a download"
        if mentions_gpus(url):
            what += ", and it mentions GPUs"
            self.doubt(span, what)
        self._record_unread(span, what)

    def lose(self, span: Span, cause: str) -> None:
        """Record something unread that may have installed anything, or replaced any CPU build."""
        self._record_unread(span, cause)
        self.doubt(span, cause)
        self.files.rewrite_packages(lambda _, each: doubted(each) if each.kind == "cpu" else each)

    def gap(self, span: Span, what: str) -> None:
        """Record something that was not read. This alone does not change the verdict."""
        self.gaps.setdefault(span, Reason(Why.IMAGE_PART_UNREAD, _note(span, what).message, span))

    def doubt(self, span: Span, cause: str) -> None:
        """Record something unread that may be a GPU stack, which rules out the verdict `cpu`."""
        self.gap(span, cause)
        self.files.scatter("/", [Opaque(_note(span, cause))])

    def _record_unread(self, span: Span, what: str) -> None:
        self.has_unread = True
        self.gap(span, what)
        self.remark("unread", span, what)


def _note(span: Span, message: str) -> Note:
    if len(message) > limits.QUOTED_CHARS:
        message = _LONG_WORD.sub(lambda word: clipped(word[0], limits.QUOTED_CHARS) + "…", message)
    return Note(span, sys.intern(message))  # Images share most of their messages.
