"""Evaluates the simple forms of `tr`, `sed` and `cut` on known text."""

import re
import string
from collections.abc import Callable, Sequence

from labelcheck import limits
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import read_options
from labelcheck.unknowns import is_known

_SETS = {
    "[:upper:]": string.ascii_uppercase,
    "[:lower:]": string.ascii_lowercase,
    "[:space:]": string.whitespace,
    "A-Z": string.ascii_uppercase,
    "a-z": string.ascii_lowercase,
    "\\n": "\n",
    "\\r": "\r",
    "\\t": "\t",
}
_SET_PART = re.compile("|".join(map(re.escape, _SETS)) + r"|(.-.|[\\\[])|.", re.DOTALL)
# Only expressions without repetition are tried: others could backtrack without end.
_PLAIN_PATTERN = re.compile(r"\^?(?:[\w /:,=@.-]|\\\.)+\$?")
_LINE = re.compile(r"[^\n]+")


def filtered(command: Command) -> str | None:
    """Return a filter's output; None if its form is not supported or its input is unknown."""
    text, arguments = command.stdin, "".join(command.args)
    if text is None or len(text) + len(arguments) > limits.EXPRESSION_CHARS:
        return None
    return FILTERS[command.program](command.words, text) if is_known(text + arguments) else None


def _characters(written: str) -> str | None:
    """Expand a set of `tr`; return None for a range or an escape that is not supported."""
    parts = list(_SET_PART.finditer(written))
    if any(part[1] for part in parts):
        return None
    return "".join(_SETS.get(part[0], part[0]) for part in parts)


def _tr(words: Sequence[str], text: str) -> str | None:
    match [_characters(word) for word in words[1:]]:
        case ["-d", str(deleted)]:
            return text.translate(dict.fromkeys(map(ord, deleted)))
        case [str(old), str(new)] if old and new and not re.match("-.", old):
            return text.translate(str.maketrans(old, new.ljust(len(old), new[-1])[: len(old)]))
    return None


def _sed(words: Sequence[str], text: str) -> str | None:
    match words[1:]:
        case [script] | ["-e", script] if script.startswith("s") and script[1:]:
            parts = script[2:].split(script[1])
        case _:
            return None
    if len(parts) != 3 or parts[2] not in ("", "g"):
        return None
    old, new, every = parts
    if not _PLAIN_PATTERN.fullmatch(old) or re.search(r"[&\\\n]", new):
        return None
    if len(text) * len(new) > limits.VALUE_CHARS:
        return None
    return _LINE.sub(lambda line: re.sub(old, new, line[0], count=0 if every else 1), text)


def _cut(words: Sequence[str], text: str) -> str | None:
    options = read_options(words, ("-d", "-f"))
    separator, listed = options.last("-d") or "", options.last("-f") or ""
    ranges = [re.fullmatch(r"([1-9])(?:-([1-9]))?", each) for each in listed.split(",")]
    if len(options.flags) != 2 or options.operands or len(separator) != 1 or not all(ranges):
        return None
    wanted = {at for m in filter(None, ranges) for at in range(int(m[1]), int(m[2] or m[1]) + 1)}

    def cut(line: re.Match[str]) -> str:
        fields = line[0].split(separator)
        kept = (field for at, field in enumerate(fields, 1) if at in wanted)
        return separator.join(kept) if fields[1:] else line[0]

    return _LINE.sub(cut, text)


FILTERS: dict[str, Callable[[Sequence[str], str], str | None]] = {
    "tr": _tr,
    "sed": _sed,
    "cut": _cut,
}
