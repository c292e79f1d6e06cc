"""The builds that bake files describe, alone or as a command calls them."""

from collections.abc import Mapping, Sequence
from posixpath import basename, join
from typing import TYPE_CHECKING

from labelcheck.builds.source import BuildFiles, BuildSource
from labelcheck.errors import InputError
from labelcheck.formats.build import Build
from labelcheck.formats.compose.reader import MAIN_NAMES
from labelcheck.knowledge import file_names
from labelcheck.limits import Budget
from labelcheck.source import Span
from labelcheck.unknowns import show

if TYPE_CHECKING:
    from labelcheck.formats.bake.targets import Bake

_BAKE_NAMES = tuple(f"docker-bake.{e}" for e in ("json", "hcl", "override.json", "override.hcl"))


class BakeSource(BuildSource):
    name = "bake"

    @staticmethod
    def paths(files: BuildFiles) -> list[str]:
        return files.named(file_names.is_bake_file)

    def builds(self, path: str) -> list[Build]:
        folder = file_names.folder_of(path)
        defaults = _default_files(self.files, folder)
        if path in [each for each in defaults if not _is_compose(each)][1:]:
            return []  # It is read together with the first.
        try:
            bake = _load(self.files, defaults if path in defaults else [path], folder, {}, None)
            # Its paths start from wherever bake is run, which is its own folder or one above.
            names = bake.concrete_targets
            found = {each: bake.builds(names, each) for each in file_names.folders_above(path)}
            start = max(found, key=lambda each: sum(map(self._exists, found[each].values())))
            best = found[start]
            if path not in defaults:
                best = self._apart_from_overlays(bake, best, path, start)
        except RecursionError:
            raise InputError(Span(path), "it is nested too deeply") from None
        for name, span in bake.undecided.items():
            label = f"target `{name}`" if name == show(name) else "this target"
            self.note(span, f"{label} is not read: its Dockerfile, stage or contexts are unknown")
        # A target with neither a context nor a file may leave them to another bake file.
        return [
            b for b in best.values() if self._exists(b) or basename(b.dockerfile) != "Dockerfile"
        ]

    def _apart_from_overlays(
        self, bake: "Bake", builds: dict[str, Build], path: str, folder: str
    ) -> dict[str, Build]:
        """Leave out the targets that may only adjust those of the default files, as a second `-f`.

        Such a target names no Dockerfile, and builds something else when it is read over them.
        """
        open_names = [name for name in builds if not bake.names_its_file(name)]
        defaults = _default_files(self.files, file_names.folder_of(path))
        if not open_names or not defaults:
            return builds
        try:
            over = _load(self.files, [*defaults, path], folder, {}, None).builds(open_names, folder)
        except InputError:  # The default files' faults are reported for them.
            over = {}
        return {
            name: build
            for name, build in builds.items()
            if name not in open_names or (name in over and over[name].recipe == build.recipe)
        }

    def _exists(self, build: Build) -> bool:
        return self.tree.is_file(build.dockerfile)


def baked(
    files: BuildFiles,
    paths: Sequence[str | None],
    folder: str,
    targets: Sequence[str],
    overrides: Sequence[str],
    environment: Mapping[str, str],
    budget: Budget,
) -> dict[str, Build]:
    """Return what `docker buildx bake` builds. Raises LimitReached once `budget` is spent.

    A path that is unknown or missing is taken for a generated file of tags and labels. A file's
    own faults are reported where the file is read by itself.
    """
    present = [path for path in paths if path and files.tree.is_file(path)]
    try:
        read = present if paths else _default_files(files, folder)
        if not read:
            return {}
        bake = _load(files, read, folder, environment, budget)
        return bake.builds(bake.selected(targets or ["default"]), folder, overrides)
    except (InputError, RecursionError):
        if budget.is_spent:
            raise
    return {}


def _default_files(files: BuildFiles, folder: str) -> list[str]:
    """Return the files that bake reads in a folder when none is named."""
    paths = (join(folder, name) for name in (*MAIN_NAMES, *_BAKE_NAMES))
    return list(filter(files.tree.is_file, paths))


def _is_compose(path: str) -> bool:
    return path.endswith((".yml", ".yaml"))


def _load(
    files: BuildFiles,
    paths: Sequence[str],
    folder: str,
    environment: Mapping[str, str],
    within: Budget | None,
) -> "Bake":
    from labelcheck.formats.bake.targets import Bake  # Few projects need the HCL parser.

    sources = [files.tree.read(path) for path in paths if not _is_compose(path)]
    composed = list(filter(_is_compose, paths))
    services = files.compose.load(composed, environment, folder).services if composed else {}
    return Bake(sources, services.values(), folder, environment, within)
