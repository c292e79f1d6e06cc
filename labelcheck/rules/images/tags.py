"""The rule about what a build's tags promise."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from labelcheck.findings import Note, Problem
from labelcheck.knowledge.hardware_names import hardware_in_image_name
from labelcheck.knowledge.references import Reference
from labelcheck.rules.rule import rule, whole_project
from labelcheck.source import Span
from labelcheck.unknowns import is_known, show
from labelcheck.workers.shipping.model import ShippedImage

if TYPE_CHECKING:
    from labelcheck.project import Project

_HOLDS = {"gpu": "is built for a GPU", "cpu": "has no GPU stack"}


@rule("warning", over=whole_project)
def tag_contradicts_image(project: "Project") -> Iterator[Problem]:
    """A tag says `gpu` and the evidence is `cpu`, or the reverse.

    The usual cause is a wrong target or a missing argument where the image is built. `hardware` in
    the configuration counts as a tag. So does one tag that a workflow pushes for both kinds.

    Bad:

    ```dockerfile title="Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04 AS fast
    FROM debian:12 AS small
    ```

    ```sh title="build.sh"
    docker build -t acme/serve:gpu .
    ```

    Good:

    ```sh title="build.sh"
    docker build -t acme/serve:gpu --target fast .
    ```
    """
    for image in project.shipment.images:
        yield from _contradictions(image)
    yield from _overwritten(project.shipment.images)


def _contradictions(image: ShippedImage) -> Iterator[Problem]:
    build = image.image.build
    said: list[tuple[str | None, Span, str]] = [
        (hardware_in_image_name(t.text), t.span, f"the tag {show(t.text)}")
        for t in build.tags
        if not t.is_doubtful
    ]
    if build.hardware and not image.image.evidence.cpu_builds:
        said.append((build.hardware.text, build.hardware.span, "`hardware`"))
    # What the files leave open may be the very argument that brings the GPU stack.
    is_for_gpus = image.verdict == "gpu" and not image.image.evidence.is_gpu_by_accident
    is_sure = is_for_gpus or (image.verdict == "cpu" and not build.has_unknown_args)
    for kind, place, subject in () if _only_holds_data(image) else said:
        if (
            kind
            and is_sure
            and kind != image.verdict
            and image.verdict not in [each[0] for each in said]
        ):
            yield Problem(
                place,
                f"{subject} says {kind}, but the image {_HOLDS[image.verdict]}",
                (Note(image.span, "this is what is built"), *image.image.evidence.reasons),
                "whoever pulls it gets the other kind of image, with no error",
                "correct the build's target or arguments, or the tag",
            )
            return


def _only_holds_data(image: ShippedImage) -> bool:
    """The tag of such an image says what its files are for, as with a model's weights."""
    contents = image.image.evidence.contents
    if not contents or Reference.parse(image.image.base).short_name not in ("scratch", "busybox"):
        return False
    entry = contents.entry_point
    return not contents.packages and (entry is None or entry.words[0] in ("sleep", "tail"))


def _overwritten(images: list[ShippedImage]) -> Iterator[Problem]:
    pushed: dict[tuple[str, str], dict[str, tuple[Note, ShippedImage]]] = defaultdict(dict)
    for image in images:
        build = image.image.build
        if build.is_pushed and build.source == "workflow" and image.purpose.witness == "name":
            for tag in build.tags:
                if is_known(tag.text.rpartition("/")[2]) and not hardware_in_image_name(tag.text):
                    note = Note(tag.span, f"pushed for the {image.purpose.hardware} image")
                    pushed[tag.span.path, tag.text].setdefault(
                        image.purpose.hardware, (note, image)
                    )
    for (_, name), kinds in pushed.items():
        if (
            len(kinds) > 1
            and kinds["gpu"][1].image.build.platform == kinds["cpu"][1].image.build.platform
        ):
            yield Problem(
                kinds["gpu"][0].span,
                f"the tag {show(name)} is pushed for both the GPU image and the CPU image",
                (kinds["cpu"][0],),
                "it names whichever was pushed last",
                "give each its own tag; with docker/metadata-action, set `flavor: latest=false`",
            )
