"""What an image ships, and what it starts: the finished model, for rules and reports."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from labelcheck import limits
from labelcheck.formats.dockerfile.stages import BuildStep, Stage
from labelcheck.images.from_dockerfile.files.entries import (
    Entry,
    Folder,
    Link,
    ProjectFile,
    as_folder,
    contents_of,
)
from labelcheck.images.from_dockerfile.files.filesystem import FileSystem, absolute
from labelcheck.images.from_dockerfile.model import InstalledPackage
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.limits import Budget
from labelcheck.source import Span


class EntryPoint(NamedTuple):
    words: tuple[str, ...]  # ENTRYPOINT, then CMD; the shell form is `/bin/sh -c TEXT`
    workdir: str
    env: Mapping[str, str]
    span: Span


class ImageContents:
    """Looking at files raises InputError past a limit, or for an ignore file that is unusable."""

    def __init__(self, stage: Stage, state: StageState) -> None:
        self._stage = stage
        self._root = state.files.root
        self._inputs = state.inputs
        self._stages = state.stages
        self._entry_at = cache(self._find_entry)

    @cached_property
    def packages(self) -> list[tuple[str, InstalledPackage]]:
        """Each with its path; or with its folder, where the names of its files are not known."""
        found = contents_of(self._root)
        return [(path, each) for path, each in found if isinstance(each, InstalledPackage)]

    @property
    def steps(self) -> Iterator[BuildStep]:
        """The RUN, COPY and ADD steps of every stage that feeds the image."""
        return (step for stage in self._stages for step in stage.steps)

    @property
    def env(self) -> Mapping[str, str]:
        return self._stage.env

    @property
    def searches_wheels(self) -> bool:
        """Whether the loader is pointed at the NVIDIA libraries that pip installs."""
        return "-packages/nvidia/" in self.env.get("LD_LIBRARY_PATH", "")

    def setting(self, name: str) -> Span:
        """Where a variable of `env` is set."""
        for ancestor in reversed(self._stage.ancestry):
            for instruction in reversed(ancestor.syntax.body):
                if instruction.keyword == "ENV" and (at := instruction.text.find(name)) >= 0:
                    return instruction.locate(at, at + len(name))
        return self._stage.span

    @property
    def entry_point(self) -> EntryPoint | None:
        """None where the outside base decides it."""
        stage, words = self._stage, list[str]()
        given = [each for each in (stage.entrypoint, stage.cmd) if each]
        for instruction in given:
            listed = instruction.json_words()
            shell: Sequence[str] = stage.shell or ("/bin/sh", "-c")
            words += [*shell, instruction.text] if listed is None else listed
            if listed is None:
                break  # an ENTRYPOINT in shell form ignores CMD
        return EntryPoint(tuple(words), stage.workdir, stage.env, given[0].span) if words else None

    def project_file(self, path: str) -> str | None:
        """The project's file that lies at a path in the image. Links are followed."""
        path = absolute(self._stage.workdir, path)
        entry = self._entry_at(path)
        return entry.path if isinstance(entry, ProjectFile) else None

    def has_path(self, path: str) -> bool:
        return self._entry_at(absolute(self._stage.workdir, path)) is not None

    @cached_property
    def project_files(self) -> dict[str, str]:
        """The project's files that ship, by their paths in the image."""
        return dict(_project_files(self._root, "/", self._files().budget))

    @cached_property
    def inputs(self) -> frozenset[str]:
        """The project's files that are copied or mounted, in any stage that feeds the image."""
        found: set[str] = set()
        for each in self._inputs:
            if isinstance(each, ProjectFile):
                found.add(each.path)
            else:
                found.update(each.context.files_in(each.path))
        return frozenset(found)

    def _find_entry(self, path: str) -> "Entry | None":
        """An import may mean many paths in few folders, so each is sought from its folder."""
        folder, _, name = path.rpartition("/")
        if folder and folder.count("/") < limits.IMAGE_PATH_DEPTH:
            parent = as_folder(self._entry_at(folder))
            if not isinstance(entry := parent.child(parent.key(name)), Link):
                return entry
        return self._files().get(path)

    def _files(self) -> FileSystem:
        return FileSystem(Budget(limits.IMAGE_STEPS, "one image's files"), self._root)


def _project_files(entry: "Entry | None", path: str, budget: Budget) -> Iterator[tuple[str, str]]:
    budget.spend(1)
    if isinstance(entry, ProjectFile):
        yield path, entry.path
    elif isinstance(entry, Folder):
        for name in entry.names():
            yield from _project_files(entry.child(name), posixpath.join(path, name), budget)
