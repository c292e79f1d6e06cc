"""The editor's folders and open files, and the projects that they belong to."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pygls.workspace import TextDocument

from labelcheck.config import marked_root
from labelcheck.errors import LabelcheckError
from labelcheck.knowledge.file_names import affix, may_hold_workloads
from labelcheck.server.buffers import Buffer, file_at
from labelcheck.server.checking import LiveProject, Settings


class Workspace:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.projects: dict[Path, LiveProject] = {}  # by their real roots
        self.buffers: dict[str, Buffer] = {}  # by URI
        self.spellings: dict[Path, Path] = {}  # the editor's name for each real folder

    def arrange(self, folder_uris: Iterable[str], documents: Iterable[TextDocument]) -> None:
        """Find the project of each folder and document, and drop the projects that have neither."""
        spelt = list(filter(None, map(file_at, folder_uris)))
        folders = [_real(folder) for folder in spelt]
        self.buffers = {}
        for document in documents:
            if file := file_at(document.uri):
                entry = _real(file.parent) / file.name
                root = self._marked_root(entry.parent) or _unmarked_root(entry, folders)
                self.buffers[document.uri] = Buffer(document, file, entry, _real(file), root)
        roots = [buffer.root for buffer in self.buffers.values() if buffer.root]
        # A folder that is not marked as a root may be huge, so it waits until a file in it is open.
        roots += filter(None, map(self._marked_root, folders))
        roots += (folder for folder in folders if folder in self.projects)
        self.projects = {
            root: self.projects.get(root) or LiveProject(root, self._settings)
            for root in dict.fromkeys(roots)
        }
        above = (folder for each in self.buffers.values() for folder in each.file.parents)
        self.spellings = {_real(folder): folder for folder in (*dict.fromkeys(above), *spelt)}

    def owner(self, file: Path) -> Path | None:
        """Return the root of the innermost project that holds a file."""
        return next((folder for folder in file.parents if folder in self.projects), None)

    def _marked_root(self, folder: Path) -> Path | None:
        if self._settings.root:
            return _real(self._settings.root)
        with suppress(LabelcheckError, OSError):  # The check will meet the fault, and report it.
            return marked_root([folder])
        return None


def _unmarked_root(file: Path, folders: Iterable[Path]) -> Path | None:
    """Return the editor's folder that holds a file, else the current folder, else its own.

    Any file may be opened anywhere, so only one that can be checked alone makes its folder a root.
    """
    candidates = sorted(folders, reverse=True)
    with suppress(OSError):
        candidates.append(Path.cwd())
    if affix(file.name) is not None or may_hold_workloads(file.name):
        candidates.append(file.parent)
    too_wide = (_real(Path(os.path.expanduser("~"))), Path(file.anchor))
    holding = (each for each in candidates if file.is_relative_to(each) and each not in too_wide)
    return next(holding, None)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
