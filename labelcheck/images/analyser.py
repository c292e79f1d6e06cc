"""Analyses Dockerfiles and their builds. Each public method returns the result of one unit."""

import gc
import re
import sys
from collections.abc import Hashable, Iterator
from contextlib import suppress

from labelcheck.errors import InputError
from labelcheck.files.reads import Memo
from labelcheck.files.tree import Tree
from labelcheck.findings import Note
from labelcheck.formats.build import Build
from labelcheck.formats.dockerfile.parser import Dockerfile
from labelcheck.formats.dockerfile.stages import Stage, added_label
from labelcheck.images.code.shipped import EntryHost, ShippedCode
from labelcheck.images.facts import CodeFacts, ImageFacts, PlacedValue
from labelcheck.images.from_dockerfile.assessor import Assessor
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.images.from_dockerfile.loading import driver_shadows
from labelcheck.images.from_dockerfile.resolver import StageResolver
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.images.from_dockerfile.verdict import judge
from labelcheck.images.index import ImageIndex
from labelcheck.images.model import BuildResult, DockerfileFacts, Image, ShippedStage
from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.routing import GRANT_LABEL, GRANT_VALUE
from labelcheck.reasons import Reason, Why

_Assessment = tuple[ImageFacts, EntryHost | None]
_BUILDS_IN_MEMORY = 150


class ImageAnalyser:
    def __init__(self, tree: Tree, index: ImageIndex) -> None:
        self._tree = tree
        self._index = index
        self._by_recipe: Memo[Build, _Assessment] = Memo(tree.recorder)
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Forget the work that builds share, to bound its memory. No result depends on it."""
        tree, index = self._tree, self._index
        self.stages = StageResolver(tree, index)
        self._assessor = Assessor(tree, index.config.bases, index.steps_of)
        # Builds whose arguments make no difference share these.
        self._assessments: Memo[Hashable, _Assessment] = Memo(tree.recorder)
        self._code: Memo[tuple[EntryHost, Verdict], CodeFacts] = Memo(tree.recorder)
        self._builds = 0

    def dockerfile(self, path: str) -> DockerfileFacts:
        label = self._index.config.label
        is_file = self._tree.exists(path) and not self._tree.is_folder(path)
        try:
            dockerfile = self.stages.dockerfile(path)
        except InputError:  # The file's builds report this.
            source = self._tree.try_read(path)
            lines = (line for line in source.lines() if label in line) if source else ()
            return DockerfileFacts(is_file, any(not re.match(r"\s*#", line) for line in lines))
        labels = tuple(_written_labels(dockerfile))
        return DockerfileFacts(
            is_file=is_file,
            sets_label=label in dict(labels),
            labels=labels,
            ignores=tuple(dockerfile.ignores()),
        )

    def instructions(self, path: str) -> tuple[str, ...]:
        """Return each instruction without comments and layout; none if the file is broken."""
        try:
            return tuple(self.stages.dockerfile(path).meaning())
        except InputError:
            return ()

    def build(self, build: Build) -> BuildResult:
        if self._builds >= _BUILDS_IN_MEMORY:
            self._start_afresh()
            gc.collect(0)  # Stages refer to each other, and the command seldom looks for garbage.
        self._builds += 1
        try:
            image: Image | Note = self._image(build, self.stages.shipped(build))
        except InputError as error:
            image = error.note
        recipe = build.recipe
        return BuildResult(image, self.stages.bases[recipe], self.stages.sources[recipe])

    def code(self, build: Build, hardware: Verdict) -> CodeFacts:
        """Return the facts about an image's code. Only an image with a purpose needs them."""
        from labelcheck.images.code.usage import code_facts  # It loads the interpreter of Python.

        facts, entry = self._assessment_of(build)
        if len(self._index.paths) > _BUILDS_IN_MEMORY:
            self._by_recipe.forget(build.recipe)  # Few builds need it again.
        if entry is None:
            return CodeFacts()
        return self._code.get(
            (entry, hardware), lambda: code_facts(facts, ShippedCode(entry), hardware)
        )

    def gpu_sign(self, build: Build) -> Reason | None:
        """Return the first thing in an image that was not read, or that suggests a GPU.

        This may read every copied file, so it is a unit of its own that few images need.
        """
        from labelcheck.images.code.gpu_signs import gpu_signs  # slow to load

        facts, entry = self._assessment_of(build)
        return next(gpu_signs(entry), None) if entry else facts.doubt

    def contents(self, build: Build) -> ImageContents | None:
        """Return an image's files, for use inside a unit. Raises InputError."""
        entry = self._assessment_of(build)[1]
        return entry.image if entry else None

    def copied_files(self, build: Build) -> frozenset[str]:
        """Return the project's files that go into a build; none if its ignore file is unusable."""
        with suppress(InputError):
            if entry := self._assessment_of(build)[1]:
                return entry.image.copied_files()
        return frozenset()

    def _image(self, build: Build, stage: Stage) -> Image:
        facts, entry = self._assess(stage)
        self._assessment_of(build)  # Keep it for the units about the image's code.
        state = entry.image.state if entry else None
        ancestry, missing = stage.ancestry, stage.owner.needs_argument
        written = self._index.dockerfile(stage.owner.dockerfile.path).labels
        kept = {each: each for _, each in written}  # Most labels are as written; keep one copy.
        placed = {key: PlacedValue(label.value, label.span) for key, label in stage.labels.items()}
        labels = {key: kept.get(each, each) for key, each in placed.items()}
        for key, value in build.labels:
            labels[key] = PlacedValue(value, build.origin or stage.span)
        return Image(
            build=build,
            base=ancestry[0].base,
            context=stage.owner.build.context or "",
            stage=ShippedStage(
                span=stage.span,
                name=stage.syntax.name or "",
                base_span=ancestry[0].span,
                dockerfiles=frozenset(each.owner.dockerfile.path for each in ancestry),
                grant_edit=added_label(stage, GRANT_LABEL, GRANT_VALUE),
            ),
            labels=labels,
            written_labels=written,
            facts=facts,
            logs=(*state.earlier_logs.values(), state.log) if state else (),
            missing_argument=missing.note if missing else None,
        )

    def _assessment_of(self, build: Build) -> _Assessment:
        return self._by_recipe.get(build.recipe, lambda: self._assess(self.stages.shipped(build)))

    def _assess(self, stage: Stage) -> _Assessment:
        """Return an image's facts, and what it starts if its stages could be followed."""
        try:
            state = self._assessor.state_of(stage)
            key = (state, stage.workdir, *stage.env, *(e.value for e in stage.env.values()))
            return self._assessments.get(key, lambda: self._judge(stage, state))
        except RecursionError:
            note = Note(stage.span, "stages or folders are nested too deeply")
            doubt = Reason(Why.IMAGE_PART_UNREAD, note.message, note.span)
            return ImageFacts("unknown", (note,), doubt), None

    def _judge(self, stage: Stage, state: StageState) -> _Assessment:
        contents = ImageContents(stage, state)
        shadows = tuple(driver_shadows(contents, stage.ancestry[0].base))
        facts = judge(contents)._replace(driver_shadows=shadows)
        entry = EntryHost(self._tree, contents)
        if entry.gpu_installs:
            facts = _with_install_at_start(entry.gpu_installs[0], facts)
        return facts, entry


def _with_install_at_start(install: Note, facts: ImageFacts) -> ImageFacts:
    """Return the facts that still hold once an entry point has installed GPU packages."""
    facts = facts._replace(cpu_builds=(), shortfalls=(), has_unread=True)
    if facts.verdict != "cpu":
        return facts
    doubt = Reason(Why.INSTALLS_AT_START, install.message, install.span)
    return facts._replace(verdict="unknown", reasons=(install, *facts.reasons[:1]), doubt=doubt)


def _written_labels(dockerfile: Dockerfile) -> Iterator[tuple[str, PlacedValue]]:
    """Yield the key and the label of each pair that a LABEL in any stage sets, unexpanded."""
    for instruction in dockerfile.instructions():
        if instruction.keyword == "LABEL":
            for key, written in instruction.pairs():
                value = written.unquoted if written else ""
                span = instruction.locate(key.start, key.end)
                yield key.unquoted, PlacedValue(sys.intern(value), span)
