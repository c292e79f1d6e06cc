"""One instruction of a Dockerfile, with positions and nothing expanded."""

import json
import re
import sys
from bisect import bisect_right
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


class Pair(NamedTuple):
    key: Token
    value: Token | None  # None only in `ARG name`


class Piece(NamedTuple):
    """Where one line of an instruction begins."""

    in_text: int  # negative if the keyword or a flag comes first
    in_file: int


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
    pieces: tuple[Piece, ...]
    flags: tuple[str, ...] = ()
    escape: str = "\\"
    heredocs: tuple[Heredoc, ...] = ()
    dangles: bool = False  # the file ends in its continuation, which would absorb an added line

    def offset(self, position: int) -> int:
        """Convert an offset in `text` to an offset in the file."""
        in_text, in_file = self.pieces[max(0, bisect_right(self.pieces, (position + 1,)) - 1)]
        return in_file + position - in_text

    def locate(self, start: int, end: int) -> Span:
        return self.source.span(self.offset(start), self.offset(max(start, end - 1)) + 1)

    @property
    def span(self) -> Span:
        return self.source.span(self.pieces[0].in_file)

    def flag_values(self, name: str) -> list[str]:
        return [flag[len(name) + 3 :] for flag in self.flags if flag.startswith(f"--{name}=")]

    def words(self) -> list[Token]:
        return [Token(match[0], match.start()) for match in _WORD[self.escape].finditer(self.text)]

    def json_words(self) -> list[str] | None:
        """Return the words of the exec form, or None for the shell form."""
        if not self.text.startswith("["):
            return None
        try:
            words = json.loads(self.text)
        except (ValueError, RecursionError):
            return None
        return words if all(isinstance(word, str) for word in words) else None

    def pairs(self) -> list[Pair]:
        """Return the names and values of an ARG, ENV or LABEL."""
        words = self.words()
        if not words:
            raise InputError(self.span, f"{self.keyword} needs at least one argument")
        if self.keyword != "ARG" and "=" not in words[0].text:
            name, *rest = self.text.split(None, 1)
            if not rest:
                raise InputError(self.span, f"{self.keyword} needs a value, as in name=value")
            return [Pair(Token(name, 0), Token(rest[0], len(self.text) - len(rest[0])))]
        return [self._pair(word) for word in words]

    def _pair(self, word: Token) -> Pair:
        name, equals, value = map(sys.intern, word.text.partition("="))
        if not name or not (equals or self.keyword == "ARG"):
            cause = f"{self.keyword} expects name=value, but found `{clipped(word.text)}`"
            if word.text.startswith("#"):
                cause += "; a comment needs a line of its own"
            raise InputError(self.locate(word.start, word.end), cause)
        return Pair(
            Token(name, word.start), Token(value, word.end - len(value)) if equals else None
        )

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
        flags, end = [], 0
        while flag := _FLAG.match(self.text, end):
            flags.append(re.sub("[\"']", "", flag[1]))
            end = flag.end()
        return self._from(end)._replace(flags=tuple(flags)) if flags else self

    def _from(self, start: int) -> "Instruction":
        pieces = tuple(Piece(piece.in_text - start, piece.in_file) for piece in self.pieces)
        return self._replace(text=self.text[start:], pieces=pieces)
