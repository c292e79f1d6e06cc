"""The builds that bake files describe, alone or as a command calls them."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from labelcheck.builds.files import BuildFiles
from labelcheck.builds.source import BuildSource
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.formats.build import Build
from labelcheck.knowledge import file_names
from labelcheck.limits import Budget
from labelcheck.source import Span


class BakeSource(BuildSource):
    name = "bake"

    @staticmethod
    def paths(files: BuildFiles) -> list[str]:
        return files.named(file_names.is_bake_file)

    def builds(self, path: str) -> Iterator[Build]:
        from labelcheck.formats.bake.targets import Bake, default_files

        usual = default_files(self.tree, file_names.folder_of(path))
        if path in usual[1:]:
            return  # it is read with the first
        paths = usual if path in usual else [path]
        found: list[list[Build]] = []
        try:
            bake = Bake(self.tree, paths, "", {})
            # Its paths start from wherever bake is run, which is its own folder or one above.
            for folder in file_names.folders_above(path):
                bake.folder = folder
                found.append(list(bake.builds(bake.concrete_targets)))
                if all(self.tree.is_file(build.dockerfile) for build in found[-1]):
                    break
        except RecursionError:
            raise InputError(Span(path), "it is nested too deeply") from None
        best = max(found, key=lambda builds: sum(self.tree.is_file(b.dockerfile) for b in builds))
        for build in best:
            # With neither a context nor a file, a target leaves them to another file.
            if (
                self.tree.is_file(build.dockerfile)
                or posixpath.basename(build.dockerfile) != "Dockerfile"
            ):
                yield build


def baked(
    tree: Tree,
    paths: Sequence[str],
    folder: str,
    targets: Sequence[str],
    overrides: Sequence[str],
    environment: Mapping[str, str],
    budget: Budget,
) -> list[Build]:
    """What `docker buildx bake` builds. A file's faults are reported where it is read alone.

    Raises LimitReached once `budget` is spent.
    """
    from labelcheck.formats.bake.targets import Bake, default_files

    paths = [path for path in paths if path.endswith((".hcl", ".json")) and tree.is_file(path)]
    if paths := paths or default_files(tree, folder):
        try:
            bake = Bake(tree, paths, folder, environment, budget)
            bake.overrides = overrides
            return list(bake.builds(targets or ["default"]))
        except (InputError, RecursionError):
            if budget.is_spent:
                raise
    return []
