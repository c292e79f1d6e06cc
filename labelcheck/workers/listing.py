"""Ties manifest rows to Dockerfiles and their builds."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import normalize

from labelcheck.errors import clipped
from labelcheck.findings import Note
from labelcheck.knowledge import file_names
from labelcheck.knowledge.references import Reference
from labelcheck.reasons import Reason

if TYPE_CHECKING:
    from labelcheck.formats.build import Build
    from labelcheck.images.index import ImageIndex
    from labelcheck.workers.manifest.rows import Row


class Entry(NamedTuple):
    row: "Row"
    builds: list["Build"]  # those of the Dockerfile that the row speaks for


def worker_name(path: str, index: "ImageIndex") -> str:
    """Its folder's name; `folder:M1` where it shares the folder; `a` for `workers/a.dockerfile`."""
    affix, folder = file_names.affix(path), file_names.folder_of(path)
    above, own_folder = posixpath.split(folder)
    if own_folder in ("docker", ".docker") and posixpath.basename(above) not in ("", "workers"):
        own_folder = posixpath.basename(above)  # as in workers/crop/docker/Dockerfile
    own_folder = own_folder or index.root_name
    if not affix:
        return own_folder
    if own_folder == "workers" and not index.is_variant(path):
        return affix
    return f"{own_folder}:{affix}" if len(index.by_folder.get(folder, ())) > 1 else own_folder


class Listing:
    """`candidates` are the Dockerfiles that would be workers without the manifest."""

    def __init__(
        self,
        rows: Iterable["Row"],
        index: "ImageIndex",
        candidates: set[str],
        why_unseen: Callable[["Row"], Reason | None],
    ) -> None:
        self.why_unseen = why_unseen
        self.index = index
        self.candidates = candidates
        self.entries: dict[str, list[Entry]] = defaultdict(list)  # by Dockerfile
        self.stale: list[tuple[Row, Note]] = []
        self.unseen: list[tuple[Row, Reason]] = []
        self.faulty: list[tuple[Note, tuple[Note, ...]]] = []
        for row in rows:
            self._add(row)

    def _add(self, row: "Row") -> None:
        column = next((name for name in ("dockerfile", "image", "name") if name in row.cells), None)
        if column is None:
            return
        builds = self._by_path(row) if row.dockerfile else self._by_image_or_name(row)
        paths = list(dict.fromkeys(build.dockerfile for build in builds))
        text = row.cells[column].text
        if not paths and (why := self.why_unseen(row)):
            self.unseen.append((row, why))
        elif not paths:
            message = f"`{clipped(text, 200)}` matches no Dockerfile"
            self.stale.append((row, Note(row.places[column], message)))
        elif len(paths) > 1:
            message = f"`{text}` is ambiguous: it matches {', '.join(paths[:5])}"
            self.faulty.append((Note(row.places[column], message), ()))
            for path in paths:
                self.entries[path].append(Entry(row, []))
        else:
            entries = self.entries[paths[0]]
            first = next((e.row for e in entries if set(e.builds) & set(builds)), None)
            if first:
                note = Note(row.places[column], f"a second row for {paths[0]}")
                self.faulty.append((note, (Note(first.span, "the first, which counts"),)))
            entries.append(Entry(row, [] if first else builds))

    def _by_path(self, row: "Row") -> list["Build"]:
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
        named = self._named(row.image) if row.image else []
        return [build for build in builds if build in named] or builds

    def _by_image_or_name(self, row: "Row") -> list["Build"]:
        builds = self._named(row.image) if row.image else []
        for name in (row.name, row.image and Reference.parse(row.image).short_name):
            if name and not builds:
                builds = self._called(normalize("NFC", name))
        plain = [build for build in builds if not self.index.is_variant(build.dockerfile)]
        builds = plain or builds
        return [build for build in builds if build.dockerfile in self.candidates] or builds

    def _called(self, name: str) -> list["Build"]:
        paths = self._by_name.get(name, [])
        in_folders = [build for path in paths for build in self.index.builds(path)]
        if self.candidates.intersection(paths):
            return in_folders
        by_image = self._named(name) or [
            build for _, build in self.index.named_builds.get(name, ())
        ]
        return by_image or in_folders

    def _named(self, image: str) -> list["Build"]:
        """The builds with this name, whatever their tag if none has the very one."""
        wanted = Reference.parse(image)
        alike = self.index.named_builds.get(wanted.short_name, ())
        return self.index.builds_named(image) or [
            build for given, build in alike if given.repository == wanted.repository
        ]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.index.paths:
            own = worker_name(path, self.index)
            folder = posixpath.basename(file_names.folder_of(path))
            affix = "" if self.index.is_variant(path) else file_names.affix(path)
            for name in dict.fromkeys((own, folder or own, affix or own)):
                found[normalize("NFC", name)].append(path)
        return found

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """macOS and spreadsheets differ on whether an accent is a character of its own."""
        accented = [path for path in self.index.paths if not path.isascii()]
        return {normalize("NFC", p): p for p in (*accented, *map(file_names.folder_of, accented))}
