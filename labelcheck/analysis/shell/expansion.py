"""Expands words into fields: parameters, substitutions, splitting and globs."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from labelcheck import limits
from labelcheck.analysis.shell import patterns
from labelcheck.analysis.shell import syntax as sh
from labelcheck.analysis.shell.arithmetic import calculate
from labelcheck.analysis.shell.process import Shell
from labelcheck.analysis.shell.state import ARGUMENTS, CWD, UNSET, Defaulted, Elements, Possible
from labelcheck.limits import too_long
from labelcheck.unknowns import computed, derived, is_known, unknown

T = TypeVar("T")
_SPECIAL = frozenset({"!", "?", "#", "*", "PWD", "0", "BASH_SOURCE"})
_CHARS_PER_STEP = 1000  # of a value that is expanded
_SPACES = re.compile(r"[ \t\n]+")
_BRACES = re.compile(r"([^{}]*)\{([^{},]*,[^{}]*)\}([^{}]*)")
_RANGE = re.compile(r"([^{}]*)\{([0-9]{1,9})\.\.([0-9]{1,9})\}([^{}]*)")


def readings(shell: Shell, read: Callable[["Expander"], T]) -> list[T]:
    """Return the result of `read` for each combination of the possible values that it uses."""
    expander = Expander(shell)
    results = [read(expander)]
    while expander.choices and len(results) < limits.ALTERNATIVES and expander.advance():
        results.append(read(expander))
    return results


class Expander:
    """Expands words, using one of each variable's possible values throughout a reading."""

    __slots__ = ("_outputs", "at_defaults", "choices", "held", "shell")

    def __init__(self, shell: Shell, at_defaults: bool | None = None) -> None:
        self.shell = shell
        self.at_defaults = at_defaults  # None to read both with the defaults and without
        self.choices: dict[object, list[int]] = {}  # the option taken, and the number of them
        self.held: dict[str, Elements] = {}  # the value chosen for each variable that has several
        self._outputs: dict[int, Possible] = {}

    def advance(self) -> bool:
        """Move to the next combination of values; return False if there is none."""
        self.held = {}
        while self.choices:
            key, choice = self.choices.popitem()
            if choice[0] + 1 < choice[1]:
                self.choices[key] = [choice[0] + 1, choice[1]]
                return True
        return False

    @property
    def varies_by_defaults_alone(self) -> bool:
        return list(self.choices) == [Defaulted]

    @property
    def has_taken_defaults(self) -> bool | None:
        """Whether this reading has the default of each `${NAME:-default}`; None if it has none."""
        return self.choices[Defaulted][0] == 0 if Defaulted in self.choices else self.at_defaults

    def _choose(self, key: object, possible: Possible) -> Elements:
        if len(possible) == 1:
            return possible[0]
        if key is Defaulted and self.at_defaults is not None:
            return possible[not self.at_defaults]
        return possible[self.choices.setdefault(key, [0, len(possible)])[0] % len(possible)]

    def variable(self, name: str, has_default: bool = False) -> Elements:
        state = self.shell.state
        self.shell.reads.add(name)
        if name in _SPECIAL:
            return self._special(name)
        if name in state.variables:
            possible = state.variables[name]
            if len(possible) == 1:
                return possible[0]
            if type(possible) is Defaulted:
                return self._choose(Defaulted, possible)
            if name not in self.held:
                self.held[name] = self._choose(name, state.possible(name, self.held))
            return self.held[name]
        if name.isdecimal() and len(name) < 9 and int(name):
            arguments = self.variable(ARGUMENTS)
            if arguments != (unknown("ARGUMENTS"),):
                return arguments[int(name) - 1 : int(name)]
        if self.shell.host.inherits_environment or not name.isidentifier():
            inherited = (unknown(name),)
            return self._choose(Defaulted, (UNSET, inherited)) if has_default else inherited
        return UNSET

    def _special(self, name: str) -> Elements:
        if name == "!":
            return (derived("pid", unknown(self.shell.last_program)),)
        if name == "?":
            return (derived("status", *(computed(test.data) for test in self.shell.state.status)),)
        if name == "#":
            arguments = self.variable(ARGUMENTS)
            return (unknown("count") if unknown("ARGUMENTS") in arguments else str(len(arguments)),)
        if name in ("*", "PWD"):
            return self.variable(ARGUMENTS if name == "*" else CWD)
        return (self.shell.script.name,)

    def text(self, parts: Iterable[sh.Part]) -> str:
        """Expand parts to one string, as in an assignment."""
        text = ""
        for part in parts:
            text += part.text if type(part) is sh.Text else " ".join(self._part(part))
            if len(text) > limits.VALUE_CHARS:
                raise too_long(self.shell.script.locate(0, 0))
        return text

    def fields(self, word: sh.Word) -> list[str]:
        parts, literal = word.parts, word.literal
        if literal is not None:
            is_bare = "{" in literal and not any(part.quoted for part in parts)
            return _braces(literal) if is_bare else [literal]
        if word.is_one_field:
            return [self.text(parts)]
        fields: list[str] = []
        is_open, size = False, 0
        for piece in self._pieces(parts):
            size += len(piece or " ")
            if size > limits.VALUE_CHARS:
                raise too_long(self.shell.script.locate(0, 0))
            if piece is not None and is_open:
                fields[-1] += piece
            elif piece is not None:
                fields.append(piece)
            is_open = piece is not None
        return fields

    def globbed(self, word: sh.Word) -> Iterator[str]:
        """Yield the fields of a word in a `for` list, expanding patterns to the host's files."""
        is_pattern = any(
            isinstance(p, sh.Text) and not p.quoted and "*" in p.text for p in word.parts
        )
        for field in self.fields(word):
            if not is_pattern:
                yield field
                continue
            cwd = "".join(self.variable(CWD))
            found = self.shell.host.glob(posixpath.normpath(posixpath.join(cwd, field)))
            if not found:
                yield derived("glob", field)
            for path in found or ():
                name = path if field.startswith("/") else posixpath.relpath(path, cwd)
                yield f"{name}/" if field.endswith("/") else name

    def _pieces(self, parts: Iterable[sh.Part]) -> Iterator[str | None]:
        """Yield the expanded text, with None between one field and the next."""
        for part in parts:
            if isinstance(part, sh.Parameter) and part.operator[-1:] == "+" and not part.quoted:
                # Quotes in the operand count, as in `${a[@]+"${a[@]}"}`.
                is_set = self._parameter(part._replace(operand=(sh.Text("set"),))) == ("set",)
                if is_set:
                    yield from self._pieces(part.operand)
                continue
            for index, element in enumerate(self._part(part)):
                if index:
                    yield None
                if part.quoted:
                    yield element
                    continue
                for position, piece in enumerate(_SPACES.split(element)):
                    if position:
                        yield None
                    if piece:
                        yield piece

    def _part(self, part: sh.Part) -> Elements:
        if isinstance(part, sh.Parameter):
            name, _, operator, _, _, subscript = part
            if operator or subscript is not None or name in ("@", "*"):
                return self._parameter(part)
            value = self.variable(name)[:1] or ("",)
            if len(value[0]) >= _CHARS_PER_STEP:
                self.shell.budget.spend(len(value[0]) // _CHARS_PER_STEP)
            return value
        if isinstance(part, sh.Text):
            return (part.text,)
        if isinstance(part, sh.Arithmetic):
            return (calculate(part.expression, partial(self.operand, part)),)
        if id(part) not in self._outputs:
            self._outputs[id(part)] = self.shell.capture(part.body)[1]
        return ("".join(self._choose(id(part), self._outputs[id(part)])).rstrip("\n"),)

    def _parameter(self, part: sh.Parameter) -> Elements:
        operator = part.operator.removeprefix(":") or part.operator
        whole = self.variable(part.name, has_default=operator in ("-", "=", "+"))
        is_list = "@" in (part.name, part.subscript) or "*" in (part.name, part.subscript)
        value = whole if is_list else self._element(whole, part)
        if "*" in (part.name, part.subscript) and operator != "length":
            ifs = self.shell.value("IFS")
            value = ((ifs[:1] if ifs is not None and is_known(ifs) else " ").join(value),)
        text = " ".join(value)
        if len(text) >= _CHARS_PER_STEP:
            self.shell.budget.spend(len(text) // _CHARS_PER_STEP)
        is_set = bool(text if part.operator.startswith(":") else value)
        if operator in ("-", "=") and not is_set:
            return (self.text(part.operand),)
        if operator in ("-", "=") and not is_list and not is_known(text):
            default = "".join(each.text for each in part.operand if isinstance(each, sh.Text))
            return (self.shell.host.defaulted(part.name, text, default),)
        if operator == "+":
            return (self.text(part.operand) if is_set else "",)
        if operator in ("", "-", "=", "?"):
            return value if is_list else (text,)
        if operator == "length" and is_known(text):
            return (str(len(value if is_list else text)),)
        operand = self.text(part.operand)
        if operator == ":" and part.name == "@" and operand.isdecimal() and len(operand) < 9:
            return value[max(0, int(operand) - 1) :]
        if not is_known(text + operand):
            return (derived(part.name, text, computed(text) if operator == "length" else ""),)
        return (_edited(text, part, operand, self.text(part.replacement)),)

    def scalar(self, name: str) -> str:
        value = self.variable(name)
        return value[0] if value else ""

    def operand(self, arithmetic: sh.Arithmetic, name: str) -> str:
        part = dict(arithmetic.operands).get(name)
        return self.text([part]) if part else self.scalar(name)

    def _element(self, value: Elements, part: sh.Parameter) -> Elements:
        if part.subscript is None:
            return value[:1]
        if not value:
            return UNSET
        key = calculate(part.subscript, self.scalar)
        if key.isdecimal() and (all(map(is_known, value)) or (key == "0" and not part.operator)):
            return value[int(key) : int(key) + 1]
        element = (derived("element", key, *value),)
        may_be_unset = part.operator.lstrip(":") in ("-", "=", "+")
        return self._choose(id(part), (element, UNSET)) if may_be_unset else element


def _braces(text: str) -> list[str]:
    """Expand `a{b,c}` and `{1..4}`."""
    if len(text) > limits.EXPRESSION_CHARS:
        return [text]
    if match := _BRACES.fullmatch(text):
        return [match[1] + option + match[3] for option in match[2].split(",")]
    if match := _RANGE.fullmatch(text):
        numbers = range(int(match[2]), int(match[3]) + 1)
        is_short = 0 < len(numbers) <= limits.POSSIBLE_VALUES
        each = map(str, numbers) if is_short else [unknown("range")]
        return [match[1] + number + match[4] for number in each]
    return [text]


def _edited(text: str, part: sh.Parameter, operand: str, replacement: str) -> str:
    """Apply an operator such as `#`, `%`, `/` or `^^` to a known value."""
    operator = part.operator
    if operator[0] in "#%":
        return patterns.trim(text, operand, suffix=operator[0] == "%", longest=len(operator) == 2)
    if operator[0] == "/" and operand:
        every = operator == "//"
        return patterns.replace(text, operand, replacement, every=every, limit=limits.VALUE_CHARS)
    if operator in ("^^", ",,"):
        return text.upper() if operator == "^^" else text.lower()
    if operator == ":" and (bounds := re.fullmatch(r"(\d{1,9})(?::(\d{1,9}))?", operand)):
        return text[int(bounds[1]) :][: int(bounds[2] or len(text))]
    return unknown(part.name)
