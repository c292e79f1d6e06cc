"""The plain results of analysing a Dockerfile, and one build of it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from labelcheck.findings import Edit, Note
from labelcheck.formats.build import Build
from labelcheck.formats.ignores import Ignore
from labelcheck.images.facts import ImageFacts, PlacedValue
from labelcheck.source import Span

Sign = Literal["gpu", "cpu", "either", "note", "unread"]


class DockerfileFacts(NamedTuple):
    """What a Dockerfile's text says, however it is built."""

    is_file: bool  # False if the path is a folder, or nothing is there
    sets_label: bool  # some stage sets the routing label, or a broken file mentions it
    labels: tuple[tuple[str, PlacedValue], ...] = ()  # of every stage, by key, unexpanded
    ignores: tuple[Ignore, ...] = ()


class ShippedStage(NamedTuple):
    """The stage that a build ships."""

    span: Span
    name: str
    base_span: Span  # the FROM that names the outside base
    dockerfiles: frozenset[str]  # those that hold this stage and its ancestors
    grant_edit: Edit | None  # adds the label that grants a GPU; None if there is no place for it


class Remark(NamedTuple):
    sign: Sign
    note: Note


class StageLog(NamedTuple):
    """What happened in one stage. It is cut short at a limit, so no rule reads it."""

    heading: Note
    remarks: list[Remark]
    base: str = ""  # the outside image that it starts from, unless it starts from another stage


class Image(NamedTuple):
    """What one build ships."""

    build: Build
    base: str  # the outside image at the root of its ancestry
    context: str  # the build's own, or else the likeliest
    stage: ShippedStage
    labels: Mapping[str, PlacedValue]
    written_labels: tuple[tuple[str, PlacedValue], ...]  # as in `DockerfileFacts.labels`
    facts: ImageFacts
    logs: tuple[StageLog, ...]  # each stage after those that it builds on or copies from
    missing_argument: Note | None  # why it would not build without another build argument
    built: Note | None = None  # names the built image, if `facts` were read from one
    guessed: ImageFacts | None = None  # in that case, the facts from the Dockerfile alone

    @property
    def provenance(self) -> tuple[Note, ...]:
        """Where the build is described, if that changes the image, and what was read."""
        build = self.build
        is_special = build.target or build.args
        origin = (Note(build.origin, "as built here"),) if build.origin and is_special else ()
        return (*origin, self.built) if self.built else origin


class BuildResult(NamedTuple):
    """The image of one build, and the project's other Dockerfiles whose images it uses."""

    image: Image | Note  # a note is the fault that stops the build
    bases: frozenset[str]  # those that a FROM names
    sources: frozenset[str]  # the bases, and those that it copies or mounts from
