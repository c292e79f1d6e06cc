"""Pairs the steps of a built image's history with the instructions of a Dockerfile."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, NamedTuple

from labelcheck.errors import InputError
from labelcheck.images.from_archive.stack.history import as_written, changes_files
from labelcheck.masking import mask
from labelcheck.source import Span

if TYPE_CHECKING:
    from labelcheck.formats.dockerfile.instruction import Instruction
    from labelcheck.formats.dockerfile.stages import BuildStep, Stage

# Builders differ in how they record a RUN's arguments, its shell and its flags.
_BEFORE_COMMAND = re.compile(r"(?:\|\d+(?: \w+=\S*)* )?(?:.*? -[a-z]*c )?(?:--\w+=\S+ )*")
_FIRST_NAME = re.compile(r"""["']?([^\s="']*)""")
# A history may record some steps twice, and the builder may add a few of its own.
_SPARE_STEPS = 50


class DockerfileStep(NamedTuple):
    """An instruction that leaves a mark in the history of the image that it builds."""

    key: str  # the same as that of the step which BuildKit records for it
    written_key: str  # buildah records it as it is written, with variables and JSON
    span: Span


class Alignment(NamedTuple):
    places: Mapping[int, Span]  # by index in the history
    unmatched: int  # the instructions that the history lacks
    is_whole: bool  # both end with the same RUN, COPY and ADD instructions, and there are some


def steps_of(stage: "Stage") -> tuple[DockerfileStep, ...]:
    """Return the instructions of a stage and its ancestors, in the order that they run."""
    return tuple(
        DockerfileStep(key, _written_key(instruction), instruction.span)
        for each in stage.ancestry
        for instruction, text in _recorded(each)
        if (key := _key(text))
    )


def align(history: Sequence[str], steps: Sequence[DockerfileStep]) -> Alignment:
    """Return the instruction that made each step of a history, where the two can be matched."""
    # Both lists are reversed, because the outside base's steps come first and may look alike.
    keys = ((at, _key(as_written(history[at]))) for at in reversed(range(len(history))))
    recorded = [each for each in keys if each[1]][: len(steps) + _SPARE_STEPS]
    wanted = [step._replace(key=mask(step.key)) for step in reversed(steps)]
    usual = {mask(step.written_key): step.key for step in wanted}
    recorded_keys = [usual.get(key, key) for _, key in recorded]
    wanted_keys = [step.key for step in wanted]
    blocks = SequenceMatcher(None, recorded_keys, wanted_keys, autojunk=False).get_matching_blocks()
    places = {
        recorded[block.a + offset][0]: wanted[block.b + offset].span
        for block in blocks
        for offset in range(block.size)
    }
    made, asked = (list(filter(changes_files, each)) for each in (recorded_keys, wanted_keys))
    return Alignment(places, len(steps) - len(places), bool(asked) and made[: len(asked)] == asked)


def _recorded(stage: "Stage") -> Iterator[tuple["Instruction", str]]:
    """Yield a stage's instructions, each with about the text that a history has for it."""
    steps = {id(step.instruction): step for step in stage.steps}
    own = {id(each) for each in stage.syntax.body}
    triggers = [step.instruction for step in stage.steps if id(step.instruction) not in own]
    for instruction in (*triggers, *stage.syntax.body):
        step = steps.get(id(instruction))
        yield instruction, f"{instruction.keyword} {_text(step) if step else instruction.text}"


def _text(step: "BuildStep") -> str:
    instruction = step.instruction
    words = instruction.json_words()
    if instruction.keyword != "RUN":
        destination = (words or instruction.text.split() or [""])[-1]
        with suppress(InputError):
            destination = step.expand(destination)
        return destination
    if words is not None:
        return " ".join(words)
    bodies = "".join(f"\n{each.body}{each.name}" for each in instruction.heredocs)
    is_script = len(instruction.heredocs) == 1 and re.fullmatch(r"<<\S+", instruction.text)
    return f"sh -c {instruction.heredocs[0].body if is_script else instruction.text + bodies}"


def _written_key(instruction: "Instruction") -> str:
    shell = "sh -c " if instruction.keyword == "RUN" else ""
    return _key(f"{instruction.keyword} {shell}{instruction.text}")


def _key(instruction: str) -> str:
    """Return the part of an instruction that every builder records, or "" if it is of no use."""
    keyword, _, text = " ".join(instruction.split()).partition(" ")
    if keyword == "RUN":
        return f"RUN {_BEFORE_COMMAND.sub('', text, count=1)}"
    if keyword in ("COPY", "ADD"):  # Some builders record a digest in place of the sources.
        return f"{keyword} {posixpath.normpath(text.rpartition(' ')[2])}"
    if keyword in ("ENV", "LABEL") and (name := _FIRST_NAME.match(text)):
        return f"{keyword} {name[1]}"
    return keyword if keyword in ("CMD", "ENTRYPOINT") else ""
