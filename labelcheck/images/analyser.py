"""Analyses Dockerfiles and their builds. Each public method returns the result of one unit."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from labelcheck.errors import InputError
from labelcheck.files.reads import Memo
from labelcheck.files.tree import Tree
from labelcheck.findings import Note
from labelcheck.formats.build import Build
from labelcheck.formats.dockerfile.parser import Dockerfile
from labelcheck.formats.dockerfile.stages import Stage, added_label
from labelcheck.images.code.devices import with_gpu_demand
from labelcheck.images.code.gpu_signs import gpu_signs
from labelcheck.images.code.shipped import ShippedCode
from labelcheck.images.code.usage import with_code
from labelcheck.images.facts import CodeFacts, ImageFacts
from labelcheck.images.from_dockerfile.assessor import Assessor
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.images.from_dockerfile.resolver import StageResolver
from labelcheck.images.from_dockerfile.verdict import judge
from labelcheck.images.index import ImageIndex
from labelcheck.images.model import BuildResult, DockerfileFacts, Image, ImageLabel, ShippedStage
from labelcheck.knowledge.routing import GRANT_LABEL, GRANT_VALUE
from labelcheck.masking import remember_arguments
from labelcheck.reasons import Reason, Why


class _Assessment(NamedTuple):
    facts: ImageFacts
    # Both are None if the stages could not be followed.
    contents: ImageContents | None = None
    code: ShippedCode | None = None


class ImageAnalyser:
    def __init__(self, tree: Tree, index: ImageIndex) -> None:
        self.stages = StageResolver(tree, index)
        self._tree = tree
        self._label = index.config.label
        self._assessor = Assessor(tree, index.config.bases)
        self._assessments: Memo[Stage, _Assessment] = Memo(tree.recorder)

    def dockerfile(self, path: str) -> DockerfileFacts:
        is_file = self._tree.exists(path) and not self._tree.is_folder(path)
        try:
            dockerfile = self.stages.dockerfile(path)
        except InputError:  # The file's builds report this.
            source = self._tree.try_read(path)
            lines = (line for line in source.lines() if self._label in line) if source else ()
            return DockerfileFacts(is_file, any(not re.match(r"\s*#", line) for line in lines))
        labels = tuple(_written_labels(dockerfile))
        return DockerfileFacts(
            is_file=is_file,
            sets_label=self._label in dict(labels),
            labels=labels,
            ignores=tuple(dockerfile.ignores()),
            meaning=tuple(dockerfile.meaning()),
        )

    def build(self, build: Build) -> BuildResult:
        remember_arguments(build.args)
        image: Image | Note
        try:
            stage = self.stages.shipped(build)
        except InputError as error:
            image = error.note
        else:
            image = self._image(build, stage)
        recipe = build.recipe
        return BuildResult(image, self.stages.bases[recipe], self.stages.sources[recipe])

    def code_on_cpu(self, build: Build) -> CodeFacts:
        """Return the facts about an image's code, with any demand for a GPU.

        Finding that interprets the code, so it is a unit of its own that only CPU images need.
        """
        facts, _, code = self._assess(self.stages.shipped(build))
        return with_gpu_demand(facts.code, code) if code else facts.code

    def gpu_sign(self, build: Build) -> Reason | None:
        """Return the first thing in an image that was not read, or that suggests a GPU.

        This may read every copied file, so it is a unit of its own that few images need.
        """
        facts, contents, code = self._assess(self.stages.shipped(build))
        return (
            next(gpu_signs(self._tree, contents, code), None) if contents and code else facts.doubt
        )

    def copied_files(self, build: Build) -> frozenset[str]:
        """Return the project's files that go into a build; none if its ignore file is unusable."""
        with suppress(InputError):
            if contents := self._assess(self.stages.shipped(build)).contents:
                return contents.copied_files()
        return frozenset()

    def _image(self, build: Build, stage: Stage) -> Image:
        facts, contents, _ = self._assess(stage)
        ancestry, missing = stage.ancestry, stage.owner.needs_argument
        labels = {key: ImageLabel(label.value, label.span) for key, label in stage.labels.items()}
        for key, value in build.labels:
            labels[key] = ImageLabel(value, build.origin or stage.span)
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
            written_labels=tuple(_written_labels(stage.owner.dockerfile)),
            facts=facts,
            logs=(*contents.state.earlier_logs.values(), contents.state.log) if contents else (),
            missing_argument=missing.note if missing else None,
        )

    def _assess(self, stage: Stage) -> _Assessment:
        def assess() -> _Assessment:
            try:
                contents = self._assessor.contents(stage)
                facts = judge(contents)
            except RecursionError:
                note = Note(stage.span, "stages or folders are nested too deeply")
                doubt = Reason(Why.IMAGE_PART_UNREAD, note.message, note.span)
                return _Assessment(ImageFacts("unknown", (note,), doubt))
            code = ShippedCode(self._tree, contents)
            return _Assessment(with_code(facts, code), contents, code)

        return self._assessments.get(stage, assess)


def _written_labels(dockerfile: Dockerfile) -> Iterator[tuple[str, ImageLabel]]:
    """Yield the key and the label of each pair that a LABEL in any stage sets, unexpanded."""
    for instruction in dockerfile.instructions():
        if instruction.keyword == "LABEL":
            for key, written in instruction.pairs():
                value = written.text.strip("\"'") if written else ""
                span = instruction.locate(key.start, key.end)
                yield key.text.strip("\"'"), ImageLabel(value, span)
