"""The state of a stage while its steps are followed: files, tool settings, and a log."""

import copy
import re
from collections.abc import Collection, Iterable

from labelcheck import limits
from labelcheck.errors import clipped
from labelcheck.findings import Note
from labelcheck.formats.dockerfile.stages import Stage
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
from labelcheck.images.model import Remark, Sign, StageLog
from labelcheck.knowledge.bases import BaseImage
from labelcheck.knowledge.gpu_words import mentions_gpus
from labelcheck.limits import Budget
from labelcheck.reasons import Reason, Why
from labelcheck.source import Span

_LONG_WORD = re.compile(rf"(?<!\S)\S{{{limits.QUOTED_CHARS}}}\S+")


class StageState:
    def __init__(self, base: BaseImage, base_note: Note, log: StageLog, budget: Budget) -> None:
        self.base = base
        self.base_note = base_note
        self.log = log
        self.earlier_logs: dict[int, StageLog] = {}  # of the stages that feed this one, by id
        self.unread_files: tuple[Note, ...] = ()  # dependency files, in any of those stages
        self.files = FileSystem(budget)
        self.caches: dict[str, Folder] = {}  # cache mounts by id, shared by a build's stages
        self.inputs: set[ProjectFile | ProjectFolder] = set()  # of every stage that feeds this one
        self.stages: dict[Stage, None] = {}  # this stage, and those that feed it
        self.gaps: dict[Span, Reason] = {}  # what was not read in any of those stages
        self.settings: dict[str, str] = {}  # what the tools' own `config` commands have set
        self.python = "/usr/local"  # the default Python's prefix
        self.conda_root = ""  # empty until it is known
        self.home = "/root"  # of the user that RUN lines run as
        self.has_gpu_stack = False  # code may have been built against GPU libraries
        self.compilations: tuple[Compilation, ...] = ()  # with those of the stages it copies from
        self.steers_loader = False  # a command may have changed the loader's search path
        self.cpu_choices: dict[str, Intent] = {}  # the CPU builds that were asked for, by name
        self.may_have_new_sh = False  # some command may have replaced /bin/sh
        self.refused_test = ""  # a bash test that failed under dash, in the current RUN
        self.piped: Archive | None = None  # the archive that is now in a pipe
        self.has_unread = False
        self.has_unread_requirements = False  # a dependency file is absent, or does not parse
        self.has_unseen_packages = False  # Python packages whose dependencies are not known
        self.has_unnamed_wheels = False  # as from `*.whl`; any of them may be a GPU plugin
        self.unread_installs = 0

    def child(self, heading: Note, budget: Budget) -> "StageState":
        child = copy.copy(self)
        child.log = StageLog(heading, [])
        child.earlier_logs = {**self.earlier_logs, id(self.log): self.log}
        child.files = FileSystem(budget, self.files.root)
        child.inputs, child.settings = set(self.inputs), dict(self.settings)
        child.cpu_choices = dict(self.cpu_choices)
        child.stages, child.gaps = dict(self.stages), dict(self.gaps)
        return child

    def python_version(self, prefix: str) -> str:
        """Return an environment's Python version, such as `3.10`, or "" if it is not known."""
        system = self.settings.get("python", self.base.default_python)
        return self.settings.get(f"python {prefix}", system)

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
    text = _LONG_WORD.sub(lambda word: clipped(word[0], limits.QUOTED_CHARS) + "…", message)
    return Note(span, text)
