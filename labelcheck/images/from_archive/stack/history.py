"""Finds the step of an image's history that brought a file, removed one, or made a setting."""

import re
from collections.abc import Callable

from labelcheck.errors import clipped
from labelcheck.findings import Note
from labelcheck.images.from_archive.model import BuiltImage, File, Removal
from labelcheck.source import Span

# Gives the place of a step, by its index in the history, or of the whole image for None.
Locate = Callable[[int | None], Span]

# Builders record a RUN with its arguments and its shell, and other instructions as a comment.
_RUN = re.compile(r"(?:RUN )?(?:\|\d+ .*?)?/bin/(?:ba)?sh -c (#\(nop\) +)?")
_DIGEST = re.compile(r"\b((?:file|dir|multi):[0-9a-f]{8})[0-9a-f]{56}")
_LONGEST_INSTRUCTION = 160


def as_written(instruction: str) -> str:
    """Return a step of the history as a Dockerfile would have it, on one line."""
    text = _DIGEST.sub(r"\1", " ".join(instruction.removesuffix("# buildkit").split()))
    if match := _RUN.match(text):
        return text[match.end() :] if match[1] else f"RUN {text[match.end() :]}"
    return text


def changes_files(instruction: str) -> bool:
    return instruction.startswith(("RUN ", "COPY ", "ADD "))


class History:
    def __init__(self, image: BuiltImage, locate: Locate) -> None:
        self.image = image
        self.locate = locate

    def place_of(self, file: File) -> Span:
        return self._place(file.layer)

    def note(self, file: File, message: str) -> Note:
        """Return a note about a file, which names the instruction that brought it."""
        maker = self._instruction(file.layer)
        return Note(self.place_of(file), f"{message}; it came with {maker}" if maker else message)

    def removal_note(self, removal: Removal) -> Note:
        verb = "replaced" if removal.is_replaced else "removed"
        maker = self._instruction(removal.layer) or f"layer {removal.layer + 1}"
        return Note(self._place(removal.layer), f"{removal.file.path} was {verb} by {maker}")

    def setting(self, keyword: str, name: str = "") -> Span:
        """Return the place of the last instruction, such as an ENV, that sets a name."""
        pattern = re.compile(rf"{keyword}\b" + (name and rf'.*[\s"]{re.escape(name)}["= ]'))
        steps = reversed(list(enumerate(self.image.history)))
        return self.locate(next((at for at, s in steps if pattern.match(as_written(s))), None))

    def entry_point(self) -> Span:
        """Return the place of the last ENTRYPOINT or CMD."""
        return self.setting("(?:ENTRYPOINT|CMD)")

    def _place(self, layer: int) -> Span:
        return self.locate(self._step(layer))

    def _step(self, layer: int) -> int | None:
        """Return the step that made a layer, or None if several may have been squashed into it."""
        layers, history = self.image.layers, self.image.history
        if layer >= len(layers) or (step := layers[layer].step) is None:
            return None
        before = layers[layer - 1].step if layer else None
        skipped = history[0 if before is None else before + 1 : step]
        return None if any(changes_files(as_written(each)) for each in skipped) else step

    def _instruction(self, layer: int) -> str:
        step = self._step(layer)
        text = "" if step is None else as_written(self.image.history[step])
        end = "..." if len(text) > _LONGEST_INSTRUCTION else ""
        return text and f"`{clipped(text, _LONGEST_INSTRUCTION)}{end}`"
