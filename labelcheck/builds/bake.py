"""The builds that bake files describe, alone or as a command calls them."""

from collections.abc import Mapping, Sequence
from posixpath import basename, join
from typing import TYPE_CHECKING

from labelcheck.builds.source import BuildFiles, BuildSource
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.formats.build import Build
from labelcheck.knowledge import file_names
from labelcheck.limits import Budget
from labelcheck.source import Span

if TYPE_CHECKING:
    from labelcheck.formats.bake.targets import Bake


class BakeSource(BuildSource):
    name = "bake"

    @staticmethod
    def paths(files: BuildFiles) -> list[str]:
        return files.named(file_names.is_bake_file)

    def builds(self, path: str) -> list[Build]:
        defaults = _default_files(self.tree, file_names.folder_of(path))
        if path in defaults[1:]:
            return []  # It is read together with the first.
        try:
            bake = _load(self.tree, defaults if path in defaults else [path], {}, None)
            # Its paths start from wherever bake is run, which is its own folder or one above.
            names = bake.concrete_targets
            found = [bake.builds(names, folder) for folder in file_names.folders_above(path)]
        except RecursionError:
            raise InputError(Span(path), "it is nested too deeply") from None
        best = max(found, key=lambda builds: sum(map(self._exists, builds)))
        # A target with neither a context nor a file may leave them to another bake file.
        return [b for b in best if self._exists(b) or basename(b.dockerfile) != "Dockerfile"]

    def _exists(self, build: Build) -> bool:
        return self.tree.is_file(build.dockerfile)


def baked(
    tree: Tree,
    paths: Sequence[str],
    folder: str,
    targets: Sequence[str],
    overrides: Sequence[str],
    environment: Mapping[str, str],
    budget: Budget,
) -> list[Build]:
    """Return what `docker buildx bake` builds. Raises LimitReached once `budget` is spent.

    A file's own faults are reported where the file is read by itself.
    """
    paths = [path for path in paths if path.endswith((".hcl", ".json")) and tree.is_file(path)]
    if paths := paths or _default_files(tree, folder):
        try:
            bake = _load(tree, paths, environment, budget)
            return bake.builds(targets or ["default"], folder, overrides)
        except (InputError, RecursionError):
            if budget.is_spent:
                raise
    return []


def _default_files(tree: Tree, folder: str) -> list[str]:
    """Return the bake files that are read in a folder when none is named."""
    names = (f"docker-bake.{end}" for end in ("json", "hcl", "override.json", "override.hcl"))
    return list(filter(tree.is_file, (join(folder, name) for name in names)))


def _load(
    tree: Tree, paths: Sequence[str], environment: Mapping[str, str], within: Budget | None
) -> "Bake":
    from labelcheck.formats.bake.targets import Bake  # Few projects need the HCL parser.

    return Bake(list(map(tree.read, paths)), environment, within)
