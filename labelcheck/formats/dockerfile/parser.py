"""Parses a Dockerfile into stages of instructions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from labelcheck.errors import InputError
from labelcheck.formats.dockerfile.instruction import Instruction, Token
from labelcheck.formats.dockerfile.splitting import Splitter
from labelcheck.formats.ignores import Ignore, find_ignores
from labelcheck.source import Source, Span

_STAGE_NAME = re.compile(r"[a-z][a-z0-9_.-]*")


class StageSyntax(NamedTuple):
    name: str | None  # in lower case
    base: Token
    start: Instruction  # the FROM
    body: list[Instruction]


class Dockerfile(NamedTuple):
    source: Source
    global_args: list[Instruction]
    stages: list[StageSyntax]

    @property
    def path(self) -> str:
        return self.source.path

    def instructions(self) -> Iterator[Instruction]:
        yield from self.global_args
        for stage in self.stages:
            yield stage.start
            yield from stage.body

    def meaning(self) -> list[str]:
        """Return each instruction's text without comments and layout."""
        return [
            " ".join(
                (i.keyword, *i.flags, *(w.text for w in i.words()), *(h.body for h in i.heredocs))
            )
            for i in self.instructions()
        ]

    def ignores(self) -> list[Ignore]:
        if "labelcheck:" not in self.source.text:
            return []
        lines = [range(each.first_line, each.last_line + 1) for each in self.instructions()]
        in_heredocs = {
            number
            for each in self.instructions()
            if each.heredocs
            for number in range(self.source.span(each.heredocs[0].start).line, each.last_line)
        }
        return find_ignores(self.source, lambda: lines, in_heredocs)


def parse_dockerfile(source: Source) -> Dockerfile:
    """Parse a Dockerfile. Raises InputError for whatever BuildKit's parser refuses."""
    if source.encoding.startswith(("utf-16", "utf-32")):
        cause = (
            f"saved as {source.encoding[:6].upper()}, which Docker cannot read; save it as UTF-8"
        )
        raise InputError(Span(source.path), cause)
    if "\n" not in source.text and "\r" in source.text.rstrip():
        cause = "its lines end in CR alone, so Docker reads them as one; save it with LF or CRLF"
        raise InputError(Span(source.path), cause)
    dockerfile = Dockerfile(source, [], [])
    for instruction in Splitter(source).instructions():
        inner = instruction.trigger() if instruction.keyword == "ONBUILD" else instruction
        if inner.keyword in ("ARG", "ENV", "LABEL"):
            inner.pairs()  # a fault here stops the build, even in a stage that is not used
        if instruction.keyword == "FROM":
            dockerfile.stages.append(_stage(instruction))
        elif dockerfile.stages:
            dockerfile.stages[-1].body.append(instruction)
        elif instruction.keyword == "ARG":
            dockerfile.global_args.append(instruction)
        else:
            raise InputError(instruction.span, f"{instruction.keyword} comes before any FROM")
    if not dockerfile.stages:
        raise InputError(Span(source.path), "there is no FROM instruction")
    return dockerfile


def _stage(start: Instruction) -> StageSyntax:
    words = start.text.split()
    if len(words) != 1 and (len(words) != 3 or words[1].upper() != "AS"):
        raise InputError(start.span, "FROM takes an image, or an image and `AS name`")
    name = words[2].lower() if len(words) == 3 else None
    if name and not _STAGE_NAME.fullmatch(name):
        raise InputError(start.span, f"`{words[2]}` is not a valid stage name")
    return StageSyntax(name, Token(words[0], 0), start, [])
