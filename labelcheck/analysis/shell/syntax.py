"""The shell's syntax tree, reduced to what decides which commands run and with which words."""

from functools import cached_property
from typing import NamedTuple, TypeAlias


class Statement:
    """The base class of statements. mypy takes exponential time over a recursive union.

    They are plain classes, because a dozen dataclasses would add 5 ms to every start.
    """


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
    is_one_field: bool = False  # it is never split, as with "$NAME" but not $NAME or "$@"


class Assignment(NamedTuple):
    name: str
    values: tuple[Word, ...]
    start: int
    end: int
    is_array: bool = False
    appends: bool = False
    is_keyed: bool = False  # as in `name[key]=value` or `name=([key]=value)`
    is_passive: bool = False  # expanding its values runs no command


class Redirection(NamedTuple):
    operator: str  # with its descriptor, such as `2>`; `<<` for heredocs and here-strings
    target: Word  # the file, or the text


class Simple(Statement):
    """`NAME=value program words >file`."""

    def __init__(
        self,
        assignments: tuple[Assignment, ...],
        words: tuple[Word, ...],
        redirections: tuple[Redirection, ...] = (),
    ) -> None:
        self.assignments = assignments
        self.words = words
        self.redirections = redirections
        # The words and their extents, where no word needs expanding.
        self.literal: tuple[tuple[str, ...], tuple[tuple[int, int], ...]] | None = None
        texts = tuple([word.literal for word in words if word.literal is not None])
        if len(texts) == len(words) and "{" not in "".join(texts):
            self.literal = texts, tuple([(word.start, word.end) for word in words])

    @cached_property
    def is_passive(self) -> bool:
        """Whether nothing but the command itself runs, and it can write only to standard error."""
        targets = [(each.operator, each.target.literal) for each in self.redirections]
        is_plain = not self.assignments and {(">&", "2"), ("1>&", "2")}.issuperset(targets)
        return is_plain and are_passive(self.words)

    @cached_property
    def is_message(self) -> bool:
        """Whether the command is an `echo` or a `printf` that does nothing but print."""
        program, first = [*(word.literal for word in self.words[:2]), "", ""][:2]
        is_printf = program == "printf" and first is not None and not first.startswith("-")
        return (program == "echo" or is_printf) and self.is_passive


class Declaration(Statement):
    """`export NAME=value`, `local NAME` and similar commands."""

    def __init__(
        self, keyword: str, assignments: tuple[Assignment, ...], words: tuple[Word, ...]
    ) -> None:
        self.keyword = keyword  # export, local, declare, readonly, typeset or unset
        self.assignments = assignments
        self.words = words


class Condition(Statement):
    """`[ … ]`, `[[ … ]]` or `(( … ))`, as a flat list of words."""

    def __init__(self, words: tuple[Word, ...], bracket: str) -> None:
        self.words = words
        self.bracket = bracket


class Group(Statement):
    """`a; b`, `{ a; b; }` or `( a; b )`."""

    def __init__(self, statements: tuple[Statement, ...], subshell: bool = False) -> None:
        self.statements = statements
        self.subshell = subshell


class Redirected(Statement):
    """A compound statement with `>file` or `<file` after it."""

    def __init__(self, body: Statement, redirections: tuple[Redirection, ...]) -> None:
        self.body = body
        self.redirections = redirections


class Pipeline(Statement):
    """`a | b`."""

    def __init__(self, stages: tuple[Statement, ...]) -> None:
        self.stages = stages


class AndOr(Statement):
    """`a && b || c`."""

    def __init__(self, first: Statement, rest: tuple[tuple[str, Statement], ...]) -> None:
        self.first = first
        self.rest = rest


class Negated(Statement):
    """`! a`."""

    def __init__(self, body: Statement) -> None:
        self.body = body


class If(Statement):
    """`if … then … else … fi`. An `elif` is an `If` under `otherwise`."""

    def __init__(self, condition: Statement, then: Statement, otherwise: Statement) -> None:
        self.condition = condition
        self.then = then
        self.otherwise = otherwise


class Case(Statement):
    """`case subject in pattern) body ;; esac`."""

    def __init__(self, subject: Word, arms: tuple[tuple[tuple[str, ...], Statement], ...]) -> None:
        self.subject = subject
        self.arms = arms  # the patterns, as written, and the body


class For(Statement):
    """`for name in values`; a C-style loop has one unknown value."""

    def __init__(self, name: str, values: tuple[Word, ...], body: Statement) -> None:
        self.name = name
        self.values = values
        self.body = body


class While(Statement):
    """`while … do … done`. An `until` has its condition negated."""

    def __init__(self, condition: Statement, body: Statement) -> None:
        self.condition = condition
        self.body = body


class FunctionDefinition(Statement):
    """`name() { … }`. A call is a `Simple`."""

    def __init__(self, name: str, body: Statement) -> None:
        self.name = name
        self.body = body


class Unparsed(Statement):
    """A statement that the grammar rejects."""

    def __init__(self, start: int) -> None:
        self.start = start


def are_passive(words: tuple[Word, ...]) -> bool:
    """Return whether expanding these words runs no command."""
    return all(word.literal is not None or _is_passive(word.parts) for word in words)


def _is_passive(parts: tuple[Part, ...]) -> bool:
    for part in parts:
        if isinstance(part, Substitution) or (isinstance(part, Arithmetic) and part.operands):
            return False
        if isinstance(part, Parameter) and not _is_passive(part.operand + part.replacement):
            return False
    return True
