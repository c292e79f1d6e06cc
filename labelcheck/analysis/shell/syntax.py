"""The shell's syntax tree, reduced to what decides which commands run and with which words."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class Statement:
    """The base class of statements. mypy takes exponential time over a recursive union."""


class Text(NamedTuple):
    text: str
    quoted: bool = False


class Parameter(NamedTuple):
    """`$name`, or `${name[index] operator operand}`."""

    name: str
    quoted: bool = False
    operator: str = ""  # such as `:-`, `%%` or `/`; `length` for `${#name}`; `?!` if not understood
    operand: "tuple[Part, ...]" = ()
    replacement: "tuple[Part, ...]" = ()
    subscript: str | None = None


class Substitution(NamedTuple):
    body: Statement
    quoted: bool = False


class Arithmetic(NamedTuple):
    expression: str
    quoted: bool = False
    operands: "tuple[tuple[str, Part], ...]" = ()  # substitutions, by their names in `expression`


Part: TypeAlias = Text | Parameter | Substitution | Arithmetic


class Word(NamedTuple):
    parts: tuple[Part, ...]
    start: int  # offsets into the script's text
    end: int
    literal: str | None = None  # the value, if there is nothing to expand


class Assignment(NamedTuple):
    name: str
    values: tuple[Word, ...]
    start: int
    end: int
    is_array: bool = False
    appends: bool = False
    is_keyed: bool = False  # as in `name[key]=value` or `name=([key]=value)`


class Redirection(NamedTuple):
    operator: str  # with its descriptor, such as `2>`; `<<` for heredocs and here-strings
    target: Word  # the file, or the text


@dataclass(eq=False, repr=False)
class Simple(Statement):
    """`NAME=value program words >file`."""

    assignments: tuple[Assignment, ...]
    words: tuple[Word, ...]
    redirections: tuple[Redirection, ...] = ()


@dataclass(eq=False, repr=False)
class Declaration(Statement):
    """`export NAME=value`, `local NAME` and similar commands."""

    keyword: str  # export, local, declare, readonly, typeset or unset
    assignments: tuple[Assignment, ...]
    words: tuple[Word, ...]


@dataclass(eq=False, repr=False)
class Condition(Statement):
    """`[ … ]`, `[[ … ]]` or `(( … ))`, as a flat list of words."""

    words: tuple[Word, ...]
    bracket: str


@dataclass(eq=False, repr=False)
class Group(Statement):
    """`a; b`, `{ a; b; }` or `( a; b )`."""

    statements: tuple[Statement, ...]
    subshell: bool = False


@dataclass(eq=False, repr=False)
class Redirected(Statement):
    """A compound statement with `>file` or `<file` after it."""

    body: Statement
    redirections: tuple[Redirection, ...]


@dataclass(eq=False, repr=False)
class Pipeline(Statement):
    """`a | b`."""

    stages: tuple[Statement, ...]


@dataclass(eq=False, repr=False)
class AndOr(Statement):
    """`a && b || c`."""

    first: Statement
    rest: tuple[tuple[str, Statement], ...]


@dataclass(eq=False, repr=False)
class Negated(Statement):
    """`! a`."""

    body: Statement


@dataclass(eq=False, repr=False)
class If(Statement):
    """`if … then … else … fi`. An `elif` is an `If` under `otherwise`."""

    condition: Statement
    then: Statement
    otherwise: Statement


@dataclass(eq=False, repr=False)
class Case(Statement):
    """`case subject in pattern) body ;; esac`."""

    subject: Word
    arms: tuple[tuple[tuple[str, ...], Statement], ...]  # the patterns, as written, and the body


@dataclass(eq=False, repr=False)
class For(Statement):
    """`for name in values`; a C-style loop has one unknown value."""

    name: str
    values: tuple[Word, ...]
    body: Statement


@dataclass(eq=False, repr=False)
class While(Statement):
    """`while … do … done`. An `until` has its condition negated."""

    condition: Statement
    body: Statement


@dataclass(eq=False, repr=False)
class FunctionDefinition(Statement):
    """`name() { … }`. A call is a `Simple`."""

    name: str
    body: Statement


@dataclass(eq=False, repr=False)
class Unparsed(Statement):
    """A statement that the grammar rejects."""

    start: int
