"""Matches manifest rows to Dockerfiles and their builds."""

import posixpath
from collections import defaultdict
from functools import cached_property
from unicodedata import normalize

from labelcheck.errors import clipped
from labelcheck.findings import Note
from labelcheck.formats.build import Build
from labelcheck.images.index import ImageIndex
from labelcheck.knowledge import file_names
from labelcheck.knowledge.references import Reference
from labelcheck.workers.manifest.rows import Row

# These hold the Dockerfile of the folder above, so they do not name a worker.
_PACKAGING_FOLDERS = ("docker", ".docker", "dockerfile", "dockerfiles")


def worker_name(path: str, index: ImageIndex) -> str:
    """Return a worker's name: its folder's, with the file's affix if the folder is shared."""
    affix, folder = file_names.affix(path), file_names.folder_of(path)
    above, own_folder = posixpath.split(folder)
    if own_folder.lower() in _PACKAGING_FOLDERS and posixpath.basename(above) not in (
        "",
        "workers",
    ):
        own_folder = posixpath.basename(above)  # as in workers/crop/docker/Dockerfile
    own_folder = own_folder or index.root_name
    if not affix:
        return own_folder
    if own_folder == "workers" and not index.is_variant(path):
        return affix  # as in workers/crop.dockerfile
    return f"{own_folder}:{affix}" if len(index.by_folder.get(folder, ())) > 1 else own_folder


class RowMatcher:
    """Matches rows one by one. `candidates` are the Dockerfiles that are workers without a row."""

    def __init__(self, index: ImageIndex, candidates: set[str]) -> None:
        self.index = index
        self.candidates = candidates
        self.rows: dict[str, list[Row]] = defaultdict(list)  # by Dockerfile, even if faulty
        self.row_of: dict[Build, Row] = {}
        self.unmatched: list[tuple[Row, Note]] = []
        self.faulty: list[tuple[Note, tuple[Note, ...]]] = []

    def add(self, row: Row) -> None:
        column = next((name for name in ("dockerfile", "image", "name") if name in row.cells), None)
        if column is None:
            return
        builds = self._by_path(row) if row.dockerfile else self._by_image_or_name(row)
        paths = list(dict.fromkeys(build.dockerfile for build in builds))
        text, span = row.cells[column].text, row.places[column]
        for path in paths:
            self.rows[path].append(row)
        if not paths:
            message = f"`{clipped(text, 200)}` matches no Dockerfile"
            self.unmatched.append((row, Note(span, message)))
        elif len(paths) > 1:
            message = f"`{text}` is ambiguous: it matches {', '.join(paths[:5])}"
            self.faulty.append((Note(span, message), ()))
        elif earlier := [self.row_of[build].span for build in builds if build in self.row_of]:
            first = Note(min(earlier), "the first row, which is the one used")
            self.faulty.append((Note(span, f"a second row for {paths[0]}"), (first,)))
        else:
            self.row_of |= dict.fromkeys(builds, row)

    def _by_path(self, row: Row) -> list[Build]:
        path = row.path
        if path is None:
            return []
        path = self._spellings.get(normalize("NFC", path), path)
        if path in self.index.by_folder:
            plain = self.index.plain_dockerfiles.get(path)
            paths = [plain] if plain else self.index.by_folder[path]
        else:
            paths = [path] if self.index.dockerfile(path).is_file else []
        builds = [build for each in paths for build in self.index.builds(each)]
        named = self._by_image(row.image) if row.image else []
        return [build for build in builds if build in named] or builds

    def _by_image_or_name(self, row: Row) -> list[Build]:
        builds = self._by_image(row.image) if row.image else []
        for name in (row.name, row.image and Reference.parse(row.image).short_name):
            if name and not builds:
                builds = self._by_worker_name(normalize("NFC", name))
        plain = [build for build in builds if not self.index.is_variant(build.dockerfile)]
        builds = plain or builds
        return [build for build in builds if build.dockerfile in self.candidates] or builds

    def _by_worker_name(self, name: str) -> list[Build]:
        paths = self._paths_by_name.get(name, [])
        in_folders = [build for path in paths for build in self.index.builds(path)]
        if self.candidates.intersection(paths):
            return in_folders
        by_short_name = [build for _, build in self.index.declared.by_name.get(name, ())]
        return self._by_image(name) or by_short_name or in_folders

    def _by_image(self, image: str) -> list[Build]:
        """Return the builds with this name and tag, or else those with this name and any tag."""
        wanted = Reference.parse(image)
        alike = self.index.declared.by_name.get(wanted.short_name, ())
        return self.index.builds_named(image) or [
            build for given, build in alike if given.repository == wanted.repository
        ]

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.index.paths:
            own = worker_name(path, self.index)
            folder = file_names.folder_name(path)
            affix = "" if self.index.is_variant(path) else file_names.affix(path)
            for name in dict.fromkeys((own, folder or own, affix or own)):
                found[normalize("NFC", name)].append(path)
        return found

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Accented paths by their NFC form, since macOS and spreadsheets differ on the form."""
        accented = [path for path in self.index.paths if not path.isascii()]
        return {normalize("NFC", p): p for p in (*accented, *map(file_names.folder_of, accented))}
