"""Parses a Dockerfile into stages of instructions."""

import io
import re
import sys
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.formats.dockerfile.instruction import Heredoc, Instruction, Token
from labelcheck.formats.ignores import Ignore, find_ignores, may_have_ignores
from labelcheck.source import Source, Span

_STAGE_NAME = re.compile(r"[a-z][a-z0-9_.-]*")
_DIRECTIVE = re.compile(r"#\s*+(syntax|escape|check)\s*+=\s*+(.+)", re.IGNORECASE)
_SHELL_WORD = re.compile(r"""(?><<[ \t]*+|\\.|"(?>\\.|[^"\\])*+"|'[^']*+'|[^\s"'])++|["'].*""")
_HEREDOC = re.compile(r"\d*+<<(-?)\s*+([^<]+)")
_PAD = "\0"  # no text file contains this character, and the library reads it as a word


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
        if not may_have_ignores(self.source):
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
        name = source.encoding[:6].upper()
        cause = f"saved as {name}, which Docker cannot read; save it as UTF-8"
        raise InputError(Span(source.path), cause)
    if "\n" not in source.text and "\r" in source.text.rstrip():
        cause = "its lines end in CR alone, so Docker reads them as one; save it with LF or CRLF"
        raise InputError(Span(source.path), cause)
    dockerfile = Dockerfile(source, [], [])
    for instruction in _Splitter(source).instructions():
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


class _MaskedLine(NamedTuple):
    number: int  # from 0
    content: str  # its part of an instruction; empty for a comment or a blank line
    masked: str  # what the library is given


class _Splitter:
    """Splits a Dockerfile's text into instructions, with dockerfile-parse.

    The library is given the file's own lines, one for one, with a mask over what it reads unlike
    BuildKit: directives, blank lines in a continuation, and some uses of the escape character.
    It knows nothing of heredocs, so it is stopped where one may open, and goes on after the body.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lines = source.text.split("\n")
        self.starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self.escape = self._escape_character()

    def instructions(self) -> Iterator[Instruction]:
        from dockerfile_parse import DockerfileParser  # slow to import, and only needed here

        done = 0
        while done < len(self.lines):
            lines = list(self._masked_from(done))
            done = lines[-1].number + 1
            text = "".join(f"{line.masked}\n" for line in lines)
            for found in DockerfileParser(fileobj=io.BytesIO(text.encode())).structure:
                if not found["content"].startswith("#"):
                    instruction = self._with_heredocs(self._located(found, lines))
                    done = max(done, instruction.last_line)
                    yield instruction

    def _escape_character(self) -> str:
        directives: dict[str, str] = {}
        for number, line in enumerate(self.lines, 1):
            match = _DIRECTIVE.match(line.strip())
            if match is None:
                break
            name, place = match[1].lower(), Span(self.source.path, number)
            if name in directives:
                raise InputError(place, f"a second `{name}` directive")
            if name == "escape" and match[2] not in ("\\", "`"):
                raise InputError(place, "the escape character must be \\ or `")
            directives[name] = match[2]
        return directives.get("escape", "\\")

    def _masked_from(self, start: int) -> Iterator[_MaskedLine]:
        """Yield the lines up to the end of the next instruction that may open a heredoc."""
        continued, may_open_heredoc = 0, False
        for number in range(start, len(self.lines)):
            line = self.lines[number].rstrip("\r").rstrip(" \t")
            may_open_heredoc = may_open_heredoc or "<" in line
            if line.lstrip()[:1] in ("", "#"):
                yield _MaskedLine(number, "", "#" if continued else "")
            elif line.endswith(self.escape) and not line.endswith(self.escape * 2):
                content = line[:-1]
                # The library would take the escape character for a part of the keyword.
                pad = f"{_PAD} " if not continued and len(line.split(None, 1)) == 1 else ""
                yield _MaskedLine(number, content, f"{pad}{content}\\")
                continued += 1
                if continued >= limits.INSTRUCTION_LINES:
                    cause = f"past the limit of {limits.INSTRUCTION_LINES:,} lines"
                    raise InputError(Span(self.source.path, number + 1), f"an instruction {cause}")
            else:
                content = line.rstrip()
                pad = _PAD if content.endswith("\\") else ""
                yield _MaskedLine(number, content, content + pad)
                if may_open_heredoc:
                    return
                continued = 0
        if continued:  # the library would drop an instruction that the file's end cuts short
            yield _MaskedLine(len(self.lines), "", _PAD)

    def _located(self, found: dict[str, Any], lines: list[_MaskedLine]) -> Instruction:
        """Return an instruction that the library found, with its place in the file."""
        own = lines[found["startline"] : found["endline"] + 1]
        value = found["value"].removesuffix(_PAD)
        first = own[0]
        position = len(value) - sum([len(line.content) for line in own])  # the value is their tail
        shift, breaks = self.starts[first.number] - position, []
        position += len(first.content)
        for line in own[1:]:
            if line.content:
                breaks.append((position, self.starts[line.number] - position))
                position += len(line.content)
        instruction = Instruction(
            keyword=sys.intern(found["instruction"].removesuffix(_PAD)),
            text=sys.intern(value.rstrip()),  # A fleet's Dockerfiles share most lines.
            source=self.source,
            first_line=first.number + 1,
            last_line=own[-1].number + 1,
            start=self.starts[first.number] + len(first.content) - len(first.content.lstrip()),
            shift=shift,
            breaks=tuple(breaks),
            escape=self.escape,
            dangles=own[-1].number == len(self.lines),
        )
        return instruction.with_flags() if instruction.keyword else instruction.inner()

    def _with_heredocs(self, instruction: Instruction) -> Instruction:
        if "<<" not in instruction.text:
            return instruction
        opener = instruction.trigger() if instruction.keyword == "ONBUILD" else instruction
        if opener.keyword not in ("RUN", "COPY", "ADD") or opener.json_words() is not None:
            return instruction
        heredocs, first = [], instruction.last_line
        for opening in filter(None, map(_HEREDOC.fullmatch, _SHELL_WORD.findall(opener.text))):
            name, tabs = re.sub(r"""["'\\]""", "", opening[2]), "\t" if opening[1] else ""
            for end in range(first, len(self.lines)):
                if self.lines[end].rstrip("\r").lstrip(tabs) == name:
                    break
            else:
                raise InputError(instruction.span, f"the heredoc has no closing line `{name}`")
            body = self.source.text[self.starts[first] : self.starts[end]]
            is_quoted = "'" in opening[2] or '"' in opening[2]
            heredocs.append(Heredoc(name, body, start=self.starts[first], expands=not is_quoted))
            first = end + 1
        return instruction._replace(heredocs=tuple(heredocs), last_line=first)
