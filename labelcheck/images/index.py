"""The catalogue of a project's Dockerfiles, the builds of each, and the images that they give."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from labelcheck import limits
from labelcheck.builds.model import DeclaredBuilds
from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files.reads import Recorder
from labelcheck.files.tree import Tree
from labelcheck.findings import Note
from labelcheck.formats.build import Build
from labelcheck.grouping import grouped
from labelcheck.images.facts import CodeFacts
from labelcheck.images.model import BuildResult, DockerfileFacts, Image
from labelcheck.knowledge import file_names
from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.references import Reference
from labelcheck.reasons import Reason


def find_dockerfiles(tree: Tree, config: Config) -> tuple[list[str], bool]:
    """Return the `paths` and `may_have_images` of an ImageIndex."""
    named = {path for path in tree.files if file_names.affix(path) is not None}
    if config.builds:
        from labelcheck.builds.configuration import configured_dockerfiles  # slow to load

        named |= configured_dockerfiles(tree, config)
    paths = sorted(named)
    return paths, bool(paths) or any(map(file_names.may_be_dockerfile, tree.files))


@dataclass
class ImageIndex:
    """The project's Dockerfiles, builds and images, as plain data for the joins.

    Each callable returns the result of a unit, which is analysed when it is first asked for. A unit
    may itself use `dockerfile`, `is_variant`, `steps_of` and `builds_named`, which record what it
    depends on.
    """

    config: Config
    recorder: Recorder
    paths: list[str]  # the files with a Dockerfile's name, and those that the configuration builds
    may_have_images: bool  # if not, no script or workflow needs to be read for its builds
    root_name: str  # of the project's folder, after which a Dockerfile in the root is named
    declared_builds: Callable[[], DeclaredBuilds]
    prepare: Callable[[str, Sequence[Hashable]], None]  # announces units, by their kind and keys
    dockerfile: Callable[[str], DockerfileFacts]
    instructions: Callable[[str], tuple[str, ...]]  # of a Dockerfile, for comparing revisions
    result: Callable[[Build], BuildResult]
    code: Callable[[tuple[Build, Verdict]], CodeFacts]  # with the hardware that it is meant for
    gpu_sign: Callable[[Build], Reason | None]  # why an image that seems to be for CPUs may not be
    copied_files: Callable[[Build], frozenset[str]]
    built_as: Sequence[tuple[Reference, Build]] = ()  # the names of the images of `--images`

    @property
    def declared(self) -> DeclaredBuilds:
        return self.declared_builds()

    @property
    def faults(self) -> list[InputError]:
        """The faults of the files that describe builds."""
        return self.declared.faults

    @cached_property
    def by_folder(self) -> dict[str, list[str]]:
        return grouped(self.paths, file_names.folder_of)

    @cached_property
    def plain_dockerfiles(self) -> dict[str, str]:
        """Each folder's `Dockerfile` or `Containerfile`, the former if it has both."""
        return {
            file_names.folder_of(path): path for path in self.paths if file_names.affix(path) == ""
        }

    @cached_property
    def shipped_paths(self) -> list[str]:
        """Every Dockerfile, whatever its name, that is neither excluded nor a test image."""
        paths = dict.fromkeys((*self.paths, *(build.dockerfile for build in self.declared)))
        return [
            path
            for path in paths
            if not (file_names.is_test_image(path) or self.config.excludes(path))
        ]

    def is_variant(self, path: str) -> bool:
        """Return whether a file such as `Dockerfile.gpu` has a plain Dockerfile beside it."""
        self.recorder.current.questions.add(f"variant {path}")
        return bool(file_names.affix(path)) and file_names.folder_of(path) in self.plain_dockerfiles

    def builds(self, path: str) -> list[Build]:
        """Return each distinct build of a Dockerfile that the project describes, or a plain one."""
        return self.declared.of(path) or [Build(path)]

    def steps_of(self, path: str) -> int:
        """Return the limit of work for each build of a Dockerfile."""
        count = self.recorder.aside(lambda: len(self.builds(path)), f"steps {path}")
        return min(limits.IMAGE_STEPS, limits.DOCKERFILE_STEPS // count)

    def builds_named(self, name: str) -> list[Build]:
        return self.recorder.aside(lambda: self._builds_named(name), f"builds {name}")

    def _builds_named(self, name: str) -> list[Build]:
        wanted = Reference.parse(name)
        candidates = self.declared.by_name.get(wanted.short_name, ())
        return list(
            dict.fromkeys(build for given, build in candidates if given.is_same_image(wanted))
        )

    def image(self, build: Build) -> Image:
        """Return what a build ships. Raises InputError if it cannot be built."""
        image = self.result(build).image
        if isinstance(image, Note):
            raise InputError(*image)
        return image

    def bases(self, path: str) -> set[str]:
        """Return the other Dockerfiles whose images a Dockerfile names in a FROM."""
        return {base for build in self.builds(path) for base in self.result(build).bases}

    def sources(self, path: str) -> set[str]:
        """Return a Dockerfile's bases, and the Dockerfiles whose images it copies from."""
        return {source for build in self.builds(path) for source in self.result(build).sources}
