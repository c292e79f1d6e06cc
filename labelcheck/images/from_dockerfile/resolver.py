"""Works out the stage that a build ships, through the project's own images that it builds on."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from labelcheck import limits
from labelcheck.builds.context import likely_context
from labelcheck.errors import InputError
from labelcheck.files.reads import Memo
from labelcheck.files.tree import Tree
from labelcheck.formats.build import Build
from labelcheck.formats.dockerfile.parser import Dockerfile, parse_dockerfile
from labelcheck.formats.dockerfile.stages import BuildStages, Stage
from labelcheck.images.index import ImageIndex
from labelcheck.knowledge import file_names
from labelcheck.knowledge.bases import classify
from labelcheck.knowledge.references import Reference
from labelcheck.source import Span
from labelcheck.unknowns import is_known


class _TooDeep(Exception):
    """A chain of bases is too long. Only its first file is at fault, so no Memo may keep this."""


class StageResolver:
    """Parses each Dockerfile and evaluates each build once. Its methods raise InputError."""

    def __init__(self, tree: Tree, index: ImageIndex) -> None:
        self._tree = tree
        self._index = index
        self._dockerfiles: Memo[str, Dockerfile] = Memo(tree.recorder)
        self._stages: Memo[Build, Stage] = Memo(tree.recorder)
        self._open: list[Build] = []
        # By recipe, the other Dockerfiles whose images it names: in a FROM, and anywhere so far.
        self.bases: dict[Build, frozenset[str]] = defaultdict(frozenset)
        self.sources: dict[Build, frozenset[str]] = defaultdict(frozenset)

    def dockerfile(self, path: str) -> Dockerfile:
        return self._dockerfiles.get(path, lambda: parse_dockerfile(self._tree.read(path)))

    def shipped(self, build: Build) -> Stage:
        try:
            recipe = build.recipe
            return self._stages.get(recipe, partial(self._evaluate, build, recipe))
        except _TooDeep:
            if self._open:
                raise
            cause = f"bases go deeper than the limit of {limits.CALL_DEPTH}"
            raise InputError(Span(build.dockerfile), cause) from None

    def _evaluate(self, build: Build, recipe: Build) -> Stage:
        if len(self._open) > limits.CALL_DEPTH:
            raise _TooDeep
        dockerfile = self.dockerfile(build.dockerfile)
        if build.context is None:
            build = build._replace(context=likely_context(dockerfile, self._tree))
        self._open.append(recipe)
        try:
            return BuildStages(dockerfile, build, partial(self._local_images, recipe)).shipped()
        finally:
            self._open.pop()
            self.bases[recipe] = self.sources[recipe]

    def _local_images(self, recipe: Build, name: str) -> Sequence[Stage]:
        """Return the shipped stages of the builds that `name` means in a recipe's Dockerfile."""
        index, context, user = self._index, recipe.named_context(name), recipe.dockerfile
        named = [context.build] if context and context.build else index.builds_named(name)
        builds = [b for b in named if b.recipe not in self._open]
        if builds and not context and classify(name, {}).recognised:
            # `$REGISTRY/cuda:$TAG` would fit `nvidia/cuda:12`, but a guess must not outrank a fact.
            wanted = Reference.parse(name).name
            builds = [b for b in builds if any(Reference.parse(i).name == wanted for i in b.images)]
        if is_known(name):
            self.sources[recipe] |= {b.dockerfile for b in builds} - {user}
        # If a file and its variant give their images one name, a variant builds on the variant.
        kind = file_names.affix(user) if index.is_variant(user) else ""
        alike = [b for b in builds if file_names.affix(b.dockerfile) == kind]
        plain = [b for b in builds if not index.is_variant(b.dockerfile)]
        stages = []
        for base in alike or plain or builds:
            with suppress(InputError):  # It is reported on the base; users see an unknown image.
                stages.append(self.shipped(base))
        return stages
