"""Splits a command's words into options and operands."""

from collections.abc import Container, Sequence
from typing import NamedTuple


class Options(NamedTuple):
    flags: list[tuple[str, str]]  # in order; a flag that takes no value has ""
    operands: list[int]  # indices into the words
    words: Sequence[str]

    @property
    def positional(self) -> list[str]:
        return [self.words[index] for index in self.operands]

    def all(self, *names: str) -> list[str]:
        return [value for name, value in self.flags if name in names]

    def last(self, *names: str) -> str | None:
        for name, value in reversed(self.flags):
            if name in names:
                return value
        return None

    def has(self, *names: str) -> bool:
        return bool(self.flags) and self.last(*names) is not None


class AllBut:
    """The `valued` flags of a program whose flags all take a value, except those given."""

    def __init__(self, bare: Container[str]) -> None:
        self.bare = bare

    def __contains__(self, flag: object) -> bool:
        is_one_flag = isinstance(flag, str) and (flag.startswith("--") or len(flag) == 2)
        return is_one_flag and flag not in self.bare


def read_options(
    words: Sequence[str], valued: Container[str], start: int = 1, stop_at_operand: bool = False
) -> Options:
    """Read `words[start:]`. `valued` names the flags that take a value, short ones as `-f`."""
    options = Options([], [], words)
    index = start
    while index < len(words):
        word = words[index]
        index += 1
        is_operand = word == "-" or word[:1] != "-"
        if word == "--" or (stop_at_operand and is_operand):
            options.operands.extend(range(index - is_operand, len(words)))
            break
        if is_operand:
            options.operands.append(index - 1)
            continue
        *bare, (name, value) = _flags_in(word, valued)
        if value is None and name in valued and index < len(words):
            value = words[index]
            index += 1
        for flag, _ in bare:
            options.flags.append((flag, ""))
        options.flags.append((name, value or ""))
    return options


def _flags_in(word: str, valued: Container[str]) -> list[tuple[str, str | None]]:
    name, equals, value = word.partition("=")
    if word.startswith("--") or name in valued:
        return [(name, value if equals else None)]
    flags: list[tuple[str, str | None]] = []
    for at, letter in enumerate(word[1:], 2):
        if f"-{letter}" in valued:
            return [*flags, (f"-{letter}", word[at:].removeprefix("=") or None)]
        flags.append((f"-{letter}", None))
    return flags
