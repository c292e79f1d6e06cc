"""One instruction of a Dockerfile, with positions and nothing expanded."""

import json
import re
import sys
from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple

from labelcheck.errors import InputError, clipped, did_you_mean
from labelcheck.source import Source, Span

_KEYWORDS = frozenset(
    {"ADD", "ARG", "CMD", "COPY", "ENTRYPOINT", "ENV", "EXPOSE", "FROM", "HEALTHCHECK"}
    | {"LABEL", "MAINTAINER", "ONBUILD", "RUN", "SHELL", "STOPSIGNAL", "USER", "VOLUME", "WORKDIR"}
)
_FIRST_WORD = re.compile(r"\s*+(\S*+)\s*+")
_FLAG = re.compile(r"""(--(?>[^\s"']|"[^"]*+"|'[^']*+')*+)\s*+""")
_WORD = {
    escape: re.compile(rf"""(?>{e}.?|"(?>{e}.?|[^"{e}])*+"?|'[^']*+'?|\S)++""", re.DOTALL)
    for escape, e in (("\\", r"\\"), ("`", "`"))
}


class Token(NamedTuple):
    """A word as written. Offsets are into its instruction's `text`."""

    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def unquoted(self) -> str:
        return self.text.strip("\"'")


class Pair(NamedTuple):
    key: Token
    value: Token | None  # None only in `ARG name`


class Heredoc(NamedTuple):
    name: str
    body: str
    start: int  # the body's offset in the file
    expands: bool  # False if the name is quoted


class Instruction(NamedTuple):
    keyword: str
    text: str  # what follows the keyword and its flags, with continuations joined
    source: Source
    first_line: int
    last_line: int  # heredocs included
    start: int  # the offset in the file of its keyword
    shift: int  # added to an offset in `text` to give the file's, on its first line
    breaks: tuple[tuple[int, int], ...] = ()  # each later line's offset in `text`, and its shift
    flags: tuple[str, ...] = ()
    escape: str = "\\"
    heredocs: tuple[Heredoc, ...] = ()
    dangles: bool = False  # the file ends in its continuation, which would absorb an added line

    def offset(self, position: int) -> int:
        """Convert an offset in `text` to an offset in the file."""
        passed = bisect_right(self.breaks, (position + 1,))
        return position + (self.breaks[passed - 1][1] if passed else self.shift)

    def locate(self, start: int, end: int) -> Span:
        return self.source.span(self.offset(start), self.offset(max(start, end - 1)) + 1)

    @property
    def span(self) -> Span:
        return self.source.span(self.start)

    def flag_values(self, name: str) -> list[str]:
        if not self.flags:
            return []
        return [flag[len(name) + 3 :] for flag in self.flags if flag.startswith(f"--{name}=")]

    def words(self) -> list[Token]:
        return _words(self.text, self.escape)

    def json_words(self) -> list[str] | None:
        """Return the words of the exec form, or None for the shell form."""
        if not self.text.startswith("["):
            return None
        try:
            words = json.loads(self.text)
        except (ValueError, RecursionError):
            return None
        return words if all(isinstance(word, str) for word in words) else None

    def pairs(self) -> tuple[Pair, ...]:
        """Return the names and values of an ARG, ENV or LABEL. Raises InputError."""
        try:
            return _pairs(self.keyword, self.text, self.escape)
        except _BadPair as error:
            place = self.locate(error.word.start, error.word.end) if error.word else self.span
            raise InputError(place, f"{self.keyword} {error}") from None

    def trigger(self) -> "Instruction":
        """Return the instruction that an ONBUILD contains."""
        inner = self.inner()
        if inner.keyword in ("ONBUILD", "FROM", "MAINTAINER"):
            raise InputError(self.span, f"{inner.keyword} is not allowed after ONBUILD")
        return inner

    def inner(self) -> "Instruction":
        """Parse `text` as an instruction of its own."""
        word = _FIRST_WORD.match(self.text)
        assert word is not None
        return self._from(word.end())._replace(keyword=word[1].upper()).with_flags()

    def with_flags(self) -> "Instruction":
        """Move the flags out of `text`. Raises InputError for an unknown keyword."""
        if self.keyword not in _KEYWORDS:
            hint = did_you_mean(self.keyword, _KEYWORDS)
            raise InputError(self.span, f"unknown instruction `{clipped(self.keyword)}`{hint}")
        if not self.text.startswith("--"):
            return self
        flags, end = [], 0
        while flag := _FLAG.match(self.text, end):
            flags.append(re.sub("[\"']", "", flag[1]))
            end = flag.end()
        return self._from(end)._replace(flags=tuple(flags))

    def _from(self, start: int) -> "Instruction":
        breaks = tuple((at - start, shift + start) for at, shift in self.breaks)
        return self._replace(text=self.text[start:], shift=self.shift + start, breaks=breaks)


class _BadPair(Exception):
    def __init__(self, cause: str, word: Token | None = None) -> None:
        super().__init__(cause)
        self.word = word


def _words(text: str, escape: str) -> list[Token]:
    return [Token(match[0], match.start()) for match in _WORD[escape].finditer(text)]


@lru_cache(maxsize=1024)  # Each build asks again, and a fleet's Dockerfiles share most lines.
def _pairs(keyword: str, text: str, escape: str) -> tuple[Pair, ...]:
    words = _words(text, escape)
    if not words:
        raise _BadPair("needs at least one argument")
    if keyword != "ARG" and "=" not in words[0].text:
        name, *rest = text.split(None, 1)
        if not rest:
            raise _BadPair("needs a value, as in name=value")
        return (Pair(Token(name, 0), Token(rest[0], len(text) - len(rest[0]))),)
    return tuple(_pair(word, needs_value=keyword != "ARG") for word in words)


def _pair(word: Token, needs_value: bool) -> Pair:
    name, equals, value = map(sys.intern, word.text.partition("="))
    if not name or (needs_value and not equals):
        cause = f"expects name=value, but found `{clipped(word.text)}`"
        if word.text.startswith("#"):
            cause += "; a comment needs a line of its own"
        raise _BadPair(cause, word)
    return Pair(Token(name, word.start), Token(value, word.end - len(value)) if equals else None)
