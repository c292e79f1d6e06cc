"""Expands a Dockerfile word's quotes, escapes and `${…}` forms, as BuildKit does."""

import re
from collections.abc import Mapping

from labelcheck import limits
from labelcheck.analysis.shell import patterns
from labelcheck.errors import InputError, clipped
from labelcheck.formats.dockerfile.instruction import Instruction, Token
from labelcheck.unknowns import derived, is_known

_NAME = re.compile(r"\d+|[@*#?$!-]|\w*")
_SPECIAL = re.compile(r"""[$'"\\`]""")
_PLAINLY_QUOTED = re.compile(r'"([^$"\\`]{0,1000}+)"')
_PLAIN_RUN = re.compile(r"""[^$'"\\`}/]+""")


def substitute(instruction: Instruction, word: Token, variables: Mapping[str, str]) -> str:
    """Expand a word of an instruction. Raises InputError where BuildKit would refuse the word."""
    if not _SPECIAL.search(word.text):
        return word.text
    if quoted := _PLAINLY_QUOTED.fullmatch(word.text):
        return quoted[1]
    try:
        return _Lexer(word.text, variables, instruction.escape).until("")
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "substitutions are nested too deeply"
        place = instruction.locate(word.start, word.end)
        raise InputError(place, f"cannot expand `{clipped(word.text)}`: {cause}") from None


class _Lexer:
    def __init__(self, word: str, variables: Mapping[str, str], escape: str) -> None:
        self.word = word
        self.variables = variables
        self.escape = escape
        self.at = 0

    def _take(self) -> str:
        self.at += 1
        return self.word[self.at - 1 : self.at]

    def _takes(self, char: str) -> bool:
        found = self.word.startswith(char, self.at)
        self.at += found
        return found

    def until(self, stop: str, keep_escapes: bool = False) -> str:
        """Return the expanded text up to the character `stop`, or up to the end if `stop` is ""."""
        pieces: list[str] = []
        size = 0
        while (char := self._take()) != stop:
            if not char:
                raise ValueError(f"no closing {stop}")
            pieces.append(self._piece(char, stop == '"', keep_escapes))
            size += len(pieces[-1])
            if size > limits.VALUE_CHARS:
                limit = limits.VALUE_CHARS // limits.MB
                raise ValueError(f"the value grows past the limit of {limit} MB")
        return "".join(pieces)

    def _piece(self, char: str, in_quotes: bool, keep_escapes: bool) -> str:
        if char == "$":
            return self._dollar()
        if char == self.escape:
            if in_quotes and self.word[self.at : self.at + 1] not in ('"', "$", self.escape):
                return char + char if keep_escapes else char
            return char + self._take() if keep_escapes else self._take()
        if char == '"':
            return self.until('"', keep_escapes)
        if char == "'" and not in_quotes:
            start, self.at = self.at, self.word.find("'", self.at) + 1
            if not self.at:
                raise ValueError("no closing '")
            return self.word[start : self.at - 1]
        if run := _PLAIN_RUN.match(self.word, self.at):
            self.at = run.end()
            return char + run[0]
        return char

    def _name(self) -> str:
        match = _NAME.match(self.word, self.at)
        name = match[0] if match else ""
        self.at += len(name)
        return name

    def _dollar(self) -> str:
        if not self._takes("{"):
            name = self._name()
            return self.variables.get(name, "") if name else "$"
        if self.word.startswith(("{", "}", ":"), self.at):
            raise ValueError("bad substitution")
        name = self._name()
        value = self.variables.get(name)
        empty_is_unset = self._takes(":")
        modifier = self._take()
        if modifier in ("-", "+", "?"):
            return _defaulted(name, value, modifier, self.until("}"), empty_is_unset)
        if empty_is_unset or modifier not in ("}", "#", "%", "/"):
            written = f":{modifier}" if empty_is_unset else modifier
            cause = f"unsupported modifier `{written}`" if written else "no closing }"
            raise ValueError(cause)
        if modifier == "}":
            return value or ""
        edited = self._edited(value or "", modifier)
        return edited if is_known(value or "") else derived(name)

    def _edited(self, value: str, modifier: str) -> str:
        doubled = self._takes(modifier)
        pattern = self.until("/" if modifier == "/" else "}", keep_escapes=True)
        if set(re.findall(r"\\(.?)", pattern)) - set("*?\\}/"):
            raise ValueError(f"invalid escape in the pattern `{pattern}`")
        if modifier != "/":
            return patterns.trim(value, pattern, suffix=modifier == "%", longest=doubled)
        replacement = self.until("}", keep_escapes=True)
        return patterns.replace(
            value, pattern, replacement, every=doubled, limit=limits.VALUE_CHARS
        )


def _defaulted(name: str, value: str | None, modifier: str, word: str, empty_is_unset: bool) -> str:
    if value is not None and (value or not empty_is_unset):
        return word if modifier == "+" else value
    if modifier == "?":
        raise ValueError(f"{name}: {word or 'must be set'}")
    return word if modifier == "-" else ""
