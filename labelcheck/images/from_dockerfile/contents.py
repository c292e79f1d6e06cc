"""The files, variables and entry point of a stage whose steps have been followed."""

from collections.abc import Sequence

from labelcheck import limits
from labelcheck.formats.dockerfile.stages import Stage
from labelcheck.images.facts import EntryPoint, InstalledPackage, PlacedValue
from labelcheck.images.from_dockerfile.files.entries import (
    Entry,
    Link,
    ProjectFile,
    as_folder,
    contents_of,
)
from labelcheck.images.from_dockerfile.files.filesystem import FileSystem, absolute
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.limits import Budget


class ImageContents:
    """A stage's contents. Looking at files raises InputError for a limit or a bad ignore file."""

    def __init__(self, stage: Stage, state: StageState) -> None:
        self.state = state
        self.variables = {name: PlacedValue(e.value, e.span) for name, e in stage.env.items()}
        self.entry_point = _entry_point(stage)
        listed = stage.entrypoint.json_words() if stage.entrypoint else []
        # How many of those words come before a container's command; None if they ignore it.
        self.words_before_command = None if listed is None else len(listed)
        held = contents_of(state.files.root)
        # Each has its path, or its folder's where the names of its files are not known.
        self.packages = [(at, each) for at, each in held if isinstance(each, InstalledPackage)]
        self.workdir = stage.workdir
        self._entries: dict[str, Entry | None] = {"": state.files.root}

    @property
    def env(self) -> dict[str, str]:
        return {name: each.value for name, each in self.variables.items()}

    def project_file(self, path: str) -> str | None:
        """Return the project's file that lies at a path in the image. Links are followed."""
        entry = self._entry_at(absolute(self.workdir, path))
        return entry.path if isinstance(entry, ProjectFile) else None

    def has_path(self, path: str) -> bool:
        return self._entry_at(absolute(self.workdir, path)) is not None

    def has_link(self, path: str) -> bool:
        """Return whether the build made a link at a path, wherever that link leads."""
        return isinstance(self._files().get(absolute(self.workdir, path), follow=False), Link)

    def project_paths(self) -> list[str]:
        """Return the path in the image of each of the project's files that ships."""
        return self._files().project_paths()

    def copied_files(self) -> frozenset[str]:
        """Return the project's files that any stage which feeds the image copies or mounts."""
        found: set[str] = set()
        for each in self.state.inputs:
            if isinstance(each, ProjectFile):
                found.add(each.path)
            else:
                found.update(each.context.files_in(each.path))
        return frozenset(found)

    def _entry_at(self, path: str) -> "Entry | None":
        if path not in self._entries:
            self._entries[path] = self._find_entry(path)
        return self._entries[path]

    def _find_entry(self, path: str) -> "Entry | None":
        """Look a path up in its cached folder, since imports try many paths in few folders."""
        folder, _, name = path.rpartition("/")
        if name and folder.count("/") < limits.IMAGE_PATH_DEPTH:
            if (above := self._entry_at(folder)) is None:
                return None
            parent = as_folder(above)
            if not isinstance(entry := parent.child(parent.key(name)), Link):
                return entry
        return self._files().get(path)

    def _files(self) -> FileSystem:
        return FileSystem(Budget(limits.IMAGE_STEPS, "one image's files"), self.state.files.root)


def _entry_point(stage: Stage) -> EntryPoint | None:
    words: list[str] = []
    given = [each for each in (stage.entrypoint, stage.cmd) if each]
    for instruction in given:
        listed = instruction.json_words()
        shell: Sequence[str] = stage.shell or ("/bin/sh", "-c")
        words += [*shell, instruction.text] if listed is None else listed
        if listed is None:
            break  # An ENTRYPOINT in shell form ignores CMD.
    return EntryPoint(tuple(words), stage.workdir, given[0].span) if words else None
