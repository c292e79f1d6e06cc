"""Makes the smallest edit that sets a label, and verifies that it does nothing else."""

import re

from labelcheck.errors import InputError
from labelcheck.findings import Edit
from labelcheck.fix.model import Withheld
from labelcheck.formats.dockerfile.instruction import Instruction
from labelcheck.formats.dockerfile.parser import Dockerfile, parse_dockerfile
from labelcheck.formats.dockerfile.stages import Stage, added_label
from labelcheck.source import Source
from labelcheck.workers.model import WorkerImage


def label_edit(image: WorkerImage, stage: Stage, value: str) -> Edit:
    """Return an edit that rewrites the shipped stage's own label, or else adds one to it."""
    label = stage.labels.get(image.key)
    if image.key in dict(image.image.build.labels):
        raise Withheld(f"the build sets the label, at {image.image.labels[image.key].span}")
    if label and label.computed and label.span.path == image.path:
        raise Withheld("the label is computed from a variable")
    own = label and next((each for each in stage.syntax.body if each is label.instruction), None)
    if not (label and own and label.written):
        added = added_label(stage, image.key, value)
        if added is None:
            raise Withheld("the file ends in the middle of its FROM")
        return added
    written = label.written
    # In `LABEL key value`, the value is all the rest of the instruction.
    if len(written.text.strip("\"'").split()) > 1 and not re.fullmatch(r'"[^"]*"', written.text):
        raise Withheld("the label's value runs on into other text")
    quote = written.text[0] if written.text[:1] in ("'", '"') else "" if written.text else '"'
    end = own.offset(written.end - 1) + 1
    start = own.offset(written.start) if written.text else end
    return Edit(image.path, start, end, quote + value + quote)


def verify(edited: Source, original: Dockerfile, key: str) -> None:
    """Raise Withheld unless the edited file differs from the original only in the label `key`."""
    try:
        if _all_but(key, parse_dockerfile(edited)) != _all_but(key, original):
            raise Withheld("the edit would change more than the label")
    except InputError as error:
        raise Withheld(f"the edit would break the file: {error.cause}") from None


def _all_but(key: str, dockerfile: Dockerfile) -> list[object]:
    def meaning(each: Instruction) -> object:
        if each.keyword != "LABEL":
            return (each.keyword, each.flags, each.text, [doc.body for doc in each.heredocs])
        pairs = [(name.text.strip("\"'"), value and value.text) for name, value in each.pairs()]
        return [pair for pair in pairs if pair[0] != key]

    return list(filter(None, map(meaning, dockerfile.instructions())))
