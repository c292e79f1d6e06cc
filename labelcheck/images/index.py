"""The project's Dockerfiles, the builds of each, and the images that they give."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from labelcheck import limits
from labelcheck.builds.configuration import configured_dockerfiles
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.build import Build
from labelcheck.knowledge import file_names
from labelcheck.knowledge.bases import classify
from labelcheck.knowledge.references import Reference
from labelcheck.source import Span
from labelcheck.unknowns import is_known

if TYPE_CHECKING:
    from labelcheck.builds.discovery import DeclaredBuilds
    from labelcheck.config import Config
    from labelcheck.formats.dockerfile.parser import Dockerfile
    from labelcheck.formats.dockerfile.stages import Stage
    from labelcheck.images.code.shipped import ShippedCode
    from labelcheck.images.from_dockerfile.assessor import Assessor
    from labelcheck.images.from_dockerfile.model import Doubt, Evidence


class Image:
    """What one build ships."""

    def __init__(self, build: Build, stage: "Stage", assessor: "Assessor") -> None:
        from labelcheck.formats.dockerfile.stages import Label

        self.build = build
        self.stage = stage
        self._assessor = assessor
        given = {key: Label(value, build.origin or stage.span) for key, value in build.labels}
        self.labels = stage.labels | given if given else stage.labels

    @property
    def base(self) -> str:
        """The outside image at the root of the ancestry."""
        return self.stage.ancestry[0].base

    @property
    def context(self) -> str:
        """The build's own, or else the likeliest."""
        return self.stage.owner.build.context or ""

    @property
    def provenance(self) -> tuple[Note, ...]:
        """Where the build is described, if that changes what the Dockerfile gives."""
        build = self.build
        is_special = build.target or build.args
        return (Note(build.origin, "as built here"),) if build.origin and is_special else ()

    @cached_property
    def evidence(self) -> "Evidence":
        built = self._as_built
        lacks = built.verdict == "cpu" or built.cpu_builds or built.shortfalls
        installs = self.code.gpu_installs if lacks and self.code else []
        return built.with_later_install(installs[0]) if installs else built

    @cached_property
    def _as_built(self) -> "Evidence":
        return self._assessor.assess(self.stage)

    @cached_property
    def code(self) -> "ShippedCode | None":
        """None where the image's files could not be followed."""
        from labelcheck.images.code.shipped import ShippedCode

        contents = self._as_built.contents
        return ShippedCode(self._assessor.tree, contents) if contents else None

    @cached_property
    def doubt(self) -> "Doubt | None":
        """The first thing in the image that was not read, or that speaks for a GPU."""
        from labelcheck.images.code.gpu_signs import gpu_signs

        contents, gaps = self.evidence.contents, self.evidence.gaps
        if gaps or not (contents and self.code):
            return next(iter(gaps), None)
        return next(gpu_signs(self._assessor.tree, contents, self.code), None)

    @property
    def blind_spots(self) -> list[BlindSpot]:
        """In as much of its code as has been read."""
        code: ShippedCode | None = vars(self).get("code")
        return code.blind_spots if code else []


class ImageIndex:
    """Parses and evaluates on demand, once. Methods that do so raise InputError."""

    def __init__(
        self, tree: Tree, config: "Config", declared: "Callable[[], DeclaredBuilds]"
    ) -> None:
        self._declared = declared
        self.tree = tree
        self.config = config
        self._dockerfiles: dict[str, Dockerfile | InputError] = {}
        self._stages: dict[Build, Stage | InputError] = {}
        self._images: dict[Build, Image] = {}
        self._open: list[Build] = []
        self.bases_used: dict[str, set[str]] = defaultdict(set)  # by the Dockerfile that uses them

    @cached_property
    def _assessor(self) -> "Assessor":
        from labelcheck.images.from_dockerfile.assessor import Assessor

        return Assessor(self.tree, self.config.bases)

    @property
    def dependency_faults(self) -> list[InputError]:
        """Why each dependency file could not be parsed, in the images assessed so far."""
        return self._assessor.reader.faults if self._images else []

    @cached_property
    def paths(self) -> list[str]:
        """The files with a Dockerfile's name, and those that the configuration builds."""
        named = {path for path in self.tree.files if file_names.affix(path) is not None}
        return sorted(named | configured_dockerfiles(self.tree, self.config))

    @cached_property
    def may_have_images(self) -> bool:
        """Without any, no script or workflow needs to be read for its builds."""
        return bool(self.paths) or any(map(file_names.may_be_dockerfile, self.tree.files))

    @cached_property
    def by_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.paths:
            found[file_names.folder_of(path)].append(path)
        return found

    @cached_property
    def plain_dockerfiles(self) -> dict[str, str]:
        """Each folder's `Dockerfile` or `Containerfile`, the former if it has both."""
        return {
            file_names.folder_of(path): path for path in self.paths if file_names.affix(path) == ""
        }

    @cached_property
    def builds_may_label(self) -> bool:
        """Whether a file that may describe a build so much as mentions the label."""
        kinds = (
            file_names.is_compose_file,
            file_names.may_be_script,
            file_names.is_bake_file,
            file_names.is_workflow,
        )
        paths = (p for p in self.tree.files if any(is_kind(p) for is_kind in kinds))
        sources = filter(None, map(self.tree.try_read, paths))
        return any(self.config.label in source.text for source in sources)

    def is_variant(self, path: str) -> bool:
        return bool(file_names.affix(path)) and file_names.folder_of(path) in self.plain_dockerfiles

    def dockerfile(self, path: str) -> "Dockerfile":
        if path not in self._dockerfiles:
            from labelcheck.formats.dockerfile.parser import parse_dockerfile

            try:
                self._dockerfiles[path] = parse_dockerfile(self.tree.read(path))
            except InputError as error:
                self._dockerfiles[path] = error
        result = self._dockerfiles[path]
        if isinstance(result, InputError):
            raise result.with_traceback(None)
        return result

    def builds(self, path: str) -> list[Build]:
        """Each distinct build that the project describes, or else a plain one."""
        return self.declared.of(path) or [Build(path)]

    def image(self, build: Build) -> Image:
        if build not in self._images:
            self._images[build] = Image(build, self._shipped(build), self._assessor)
        return self._images[build]

    def builds_named(self, name: str) -> list[Build]:
        wanted = Reference.parse(name)
        candidates = self.named_builds.get(wanted.short_name, ())
        return list(
            dict.fromkeys(build for given, build in candidates if given.is_same_image(wanted))
        )

    def _shipped(self, build: Build) -> "Stage":
        key = build.recipe
        if key not in self._stages:
            if len(self._open) > limits.CALL_DEPTH:
                cause = f"bases go deeper than the limit of {limits.CALL_DEPTH}"
                raise _TooDeep(Span(self._open[0].dockerfile), cause)
            self._open.append(key)
            try:
                self._stages[key] = self._evaluate(build)
            except _TooDeep:
                raise
            except InputError as error:
                self._stages[key] = error
            finally:
                self._open.pop()
        result = self._stages[key]
        if isinstance(result, InputError):
            raise result.with_traceback(None)
        return result

    def _evaluate(self, build: Build) -> "Stage":
        from labelcheck.builds.context import likely_context
        from labelcheck.formats.dockerfile.stages import BuildStages

        dockerfile = self.dockerfile(build.dockerfile)
        if build.context is None:
            build = build._replace(context=likely_context(dockerfile, self.tree))
        return BuildStages(dockerfile, build, partial(self._local_images, build)).shipped()

    def _local_images(self, build: Build, name: str, user: str) -> Sequence["Stage"]:
        """The shipped stages of the builds called `name`, as the Dockerfile `user` sees them."""
        context = build.named_context(name)
        named = [context.build] if context and context.build else self.builds_named(name)
        builds = [b for b in named if b.recipe not in self._open]
        if builds and not context and classify(name, {}).recognised:
            # `$REGISTRY/cuda:$TAG` would fit `nvidia/cuda:12`, but a guess must not outrank a fact.
            wanted = Reference.parse(name).name
            builds = [b for b in builds if any(Reference.parse(i).name == wanted for i in b.images)]
        if is_known(name):
            self.bases_used[user].update({b.dockerfile for b in builds} - {user})
        # Where a file and its variant share a name, each goes with its own kind.
        kind = file_names.affix(user) if self.is_variant(user) else ""
        alike = [b for b in builds if file_names.affix(b.dockerfile) == kind]
        plain = [b for b in builds if not self.is_variant(b.dockerfile)]
        stages = []
        for base in alike or plain or builds:
            try:
                stages.append(self._shipped(base))
            except _TooDeep:
                raise
            except InputError:
                continue  # reported on the base's own file; its users see an unknown image
        return stages

    @cached_property
    def declared(self) -> "DeclaredBuilds":
        return self._declared()

    @property
    def faults(self) -> list[InputError]:
        """Those of the files that describe builds."""
        return self.declared.faults

    @cached_property
    def named_builds(self) -> dict[str, list[tuple[Reference, Build]]]:
        """Each name that a build is given, by its last part."""
        index = defaultdict(list)
        for build in self.declared:
            for reference in map(Reference.parse, build.images):
                index[reference.short_name].append((reference, build))
        return index


class _TooDeep(InputError):
    """A fault of the chain's first file, which must not be remembered for the others."""
