"""The rule about what a build's tags promise."""

from collections import defaultdict
from collections.abc import Iterator

from labelcheck.findings import Note, Problem
from labelcheck.formats.build import Written
from labelcheck.images.index import ImageIndex
from labelcheck.knowledge.gpu_words import hardware_in, hardware_in_image_name, is_ambiguous
from labelcheck.knowledge.reasons import no_unseen_gpu_use
from labelcheck.knowledge.references import Reference
from labelcheck.project import Project
from labelcheck.reasons import Assumed, Assumption
from labelcheck.rules.rule import rule, whole_project
from labelcheck.source import Span
from labelcheck.unknowns import elided, is_known
from labelcheck.workers.model import WorkerImage

_HOLDS = {"gpu": "is built for a GPU", "cpu": "has no GPU stack"}


@rule("warning", over=whole_project)
def tag_contradicts_image(project: Project) -> Iterator[Problem]:
    """An image is tagged `gpu` but built for a CPU, or the reverse.

    The usual cause is a wrong target or a missing build argument. `hardware` in the configuration
    counts as a tag. A workflow that pushes both kinds under one tag is also reported.

    It must know the build's tag and contents. An uncertain tag or argument, or a sign of GPU use
    outside a framework, gives a hint.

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
        yield from _contradictions(image, project.images)
    yield from _overwritten(project.shipment.images)


def _contradictions(image: WorkerImage, index: ImageIndex) -> Iterator[Problem]:
    build, facts = image.image.build, image.facts
    if facts.verdict == "unknown" or facts.is_gpu_by_accident or _only_holds_data(image):
        return
    claims = [(hardware_in_image_name(t.text), t, f"the tag {elided(t.text)}") for t in build.tags]
    if build.hardware and not facts.cpu_builds:
        claims.append(
            ("gpu" if build.hardware.text == "gpu" else "cpu", build.hardware, "`hardware`")
        )
    if any(kind == facts.verdict and not claim.is_doubtful for kind, claim, _ in claims):
        return
    wrong = [each for each in claims if each[0] not in (None, facts.verdict)]
    if wrong:
        kind, claim, subject = min(wrong, key=lambda each: bool(_assumption(image, each[1], index)))
        yield Problem(
            claim.span,
            f"{subject} says {kind}, but the image {_HOLDS[facts.verdict]}",
            (Note(image.span, "this is what is built"), *facts.reasons),
            "whoever pulls it gets the other kind of image, with no error",
            "correct the build's target or arguments, or "
            + ("the tag" if claim in build.tags else subject),
            assumption=_assumption(image, claim, index),
        )


def _assumption(image: WorkerImage, claim: Written, index: ImageIndex) -> Assumption | None:
    """Return what has to be assumed of an image, or of a tag, for the two to contradict."""
    build, name = image.image.build, elided(claim.text)
    if image.verdict == "cpu" and build.has_unknown_args:  # One may bring the GPU stack.
        return Assumption(Assumed.BUILD_ARGUMENTS_UNKNOWN, span=build.origin)
    if claim.is_doubtful:
        return Assumption(Assumed.TAG_UNCERTAIN, name)
    if is_ambiguous(claim.text):
        return Assumption(Assumed.PURPOSE_FROM_AMBIGUOUS_WORD, name, claim.span, build.dockerfile)
    # With no framework at all, a repository such as `exporter-gpu` may only be about GPUs.
    is_in_tag = claim not in build.tags or hardware_in(Reference.parse(claim.text).tag)
    if image.verdict == "cpu" and not (is_in_tag or image.facts.frameworks):
        return Assumption(Assumed.PURPOSE_FROM_REPOSITORY, name, claim.span, build.dockerfile)
    if image.verdict == "cpu" and not image.facts.frameworks:
        return no_unseen_gpu_use(index.gpu_sign(build))
    builds = image.facts.cpu_builds if image.verdict == "cpu" else ()
    return next(filter(None, (each.build_assumption for each in builds)), None)


def _only_holds_data(image: WorkerImage) -> bool:
    """Return whether an image only carries files, such as weights. Its tag then describes those."""
    entry = image.facts.entry_point
    is_idle = not image.facts.packages and (entry is None or entry.words[0] in ("sleep", "tail"))
    return is_idle and Reference.parse(image.image.base).short_name in ("scratch", "busybox")


def _overwritten(images: list[WorkerImage]) -> Iterator[Problem]:
    """Yield a problem for each tag that a workflow pushes for a GPU image and a CPU image."""
    pushed: dict[tuple[str, str, str], dict[str, tuple[Span, Assumption | None]]] = defaultdict(
        dict
    )
    for image in images:
        build = image.image.build
        if build.is_pushed and build.source == "workflow" and image.purpose.source == "name":
            for tag in build.tags:
                # A name with no account or registry can only be a local one.
                owner, _, last = tag.text.rpartition("/")
                if owner and is_known(last) and not hardware_in_image_name(tag.text):
                    places = pushed[tag.text, tag.span.path, build.platform]
                    places.setdefault(image.purpose.hardware, (tag.span, image.purpose.assumption))
    for (name, *_), places in pushed.items():
        if len(places) > 1:
            (for_gpu, gpu_assumption), (for_cpu, cpu_assumption) = places["gpu"], places["cpu"]
            yield Problem(
                for_gpu,
                f"the tag {elided(name)} is pushed for both the GPU image and the CPU image",
                (Note(for_cpu, "pushed for the CPU image"),),
                "the tag will name whichever image was pushed last",
                "give each its own tag; with docker/metadata-action, set `flavor: latest=false`",
                assumption=gpu_assumption or cpu_assumption,
            )
