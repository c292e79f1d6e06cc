"""Says what a built image's own binaries show that it is meant for."""

from collections.abc import Iterator

from labelcheck.findings import Note
from labelcheck.images.facts import ImageFacts
from labelcheck.reasons import Assumed, Assumption
from labelcheck.source import Span
from labelcheck.workers.model import Purpose


def purposes_from_binaries(facts: ImageFacts, whole: Span) -> Iterator[Purpose]:
    """Yield the purposes, the most certain first. `whole` is the place of the whole image."""
    used = [each for each in facts.frameworks if not each.assumption]
    for each in used:
        if each.kind == "gpu":
            yield Purpose("gpu", "install", Note(each.span, f"its {each.title} is only for GPUs"))
    if facts.base_image and facts.base_image.verdict == "gpu":
        yield Purpose("gpu", "base", Note(whole, "it includes a GPU runtime"))
    for each in used:
        if each.kind != "cpu":
            why = Note(each.span, f"its {each.title} has code for GPUs")
            guess = Assumption(Assumed.PURPOSE_FROM_CONTENTS, each.title)
            yield Purpose("gpu", "install", why, guess)
