"""Rewrites valid shell that the grammar rejects. Each rewrite keeps the length, so offsets hold."""

import re
from collections.abc import Callable

_NAMED_DESCRIPTOR = re.compile(r"(?<=exec )\{\w{1,80}\}(?=[<>])")
# Bash needs no `;` between the end of a compound command and a reserved word, as in `fi fi`.
_CLOSERS = re.compile(
    r"(?:[;&\n][ \t]*+(?:fi|done|esac|\})|\)|\]\])"
    r"(?:[ \t]++(?:fi|done|esac|\}|then|do|else|elif)(?![^\s;&|)<>]))+"
)
_MISREAD: tuple[tuple[re.Pattern[str], Callable[[re.Match[str]], str]], ...] = (
    (_CLOSERS, lambda match: re.sub(r"(?<=[\w})\]])[ \t]", ";", match[0])),
    # A computed subscript or offset becomes an unknown part of the variable.
    (
        re.compile(r"\$\{(\w{1,80})(\[(?![@*]\]|\$?\w{1,80}\])|(\[[@*]\])?:\$)[^{}\n]{0,200}\}"),
        lambda match: f"${{{match[1]}:".ljust(len(match[0]) - 1, "_") + "}",
    ),
    (re.compile(r"\$\{\w{1,80}:?-[\w.;+]{1,200}\}"), lambda match: match[0].replace(";", ",")),
    (re.compile(r"(?<=[0-9])<>"), lambda match: ">>"),  # opens a file, and does not empty it
    (re.compile(r"\b10#(?=\$)"), lambda match: "   "),  # says that a number is decimal
    (re.compile(r"(?<=[^$\\])\$(?=[:/])"), lambda match: "_"),  # an end of line, for sed
    (
        re.compile(r"(<<-?['\"]?\w{1,80}['\"]?) 2>&1(?= \|)"),
        lambda match: match[1].ljust(len(match[0])),
    ),
)


def before_parsing(text: str) -> str:
    """Rewrite the constructs that the grammar would misread without reporting an error."""
    # A continuation keeps its newline next to its backslash.
    text = text.replace("\\\r\n", " \\\n").replace("\r\n", " \n")
    if (written := text.rstrip()).endswith(" \\"):  # bash lets a last line be continued
        text = written[:-1].ljust(len(text))
    return _NAMED_DESCRIPTOR.sub(lambda match: "9".rjust(len(match[0])), text)


def after_an_error(text: str) -> str:
    """Rewrite the constructs that the grammar rejects. This loses some of their meaning."""
    for pattern, replacement in _MISREAD:
        text = pattern.sub(replacement, text)
    return text
