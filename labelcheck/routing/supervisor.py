"""Reads the programs that supervisord starts."""

import configparser
import re
import shlex
from collections.abc import Mapping

from labelcheck.analysis.scripts import Script
from labelcheck.source import Source, Span
from labelcheck.unknowns import unknown

_EXPANSION = re.compile(r"%%|%\((\w++)\)[-#0 +\d.]{0,9}+[sd]")


def supervised_scripts(source: Source, variables: Mapping[str, str]) -> list[Script] | None:
    """Return each program as a line of shell; None if the file does not show them all."""
    parser = configparser.RawConfigParser(inline_comment_prefixes=(";", "#"), strict=False)

    def expanded(match: re.Match[str]) -> str:
        name = (match[1] or "").removeprefix("ENV_")
        return variables.get(name, unknown(name)) if name else "%"

    try:
        parser.read_string("\n".join(source.lines()))
        programs = {
            name: {key: _EXPANSION.sub(expanded, text) for key, text in section.items()}
            for name, section in parser.items()
            if name.startswith("program:")
        }
        lines = {name: _shell_line(settings) for name, settings in programs.items()}
    except (configparser.Error, ValueError):
        return None
    if parser.has_section("include"):
        return None
    return [_placed(line, source, name) for name, line in lines.items()]


def _shell_line(settings: Mapping[str, str]) -> str:
    """Return a line that runs a program as supervisord does, with no shell. Raises ValueError."""
    lexer = shlex.shlex(settings.get("environment", ""), posix=True)
    lexer.whitespace, lexer.whitespace_split = f"{lexer.whitespace},", True
    words = ("env", "-C", settings.get("directory", "."), *lexer)
    program, *arguments = shlex.split(settings.get("command", ""))
    if len(program.split()) != 1:
        raise ValueError("a whole command stands in the place of its program")
    return shlex.join((*words, program, *arguments))


def _placed(line: str, source: Source, section: str) -> Script:
    start = max(source.text.find(f"[{section}]"), 0)
    return script_at(line, source.span(max(source.text.find("command", start), start)))


def script_at(line: str, span: Span) -> Script:
    """Return a line of shell that is not written as such, with one place for all of it."""
    return Script(line, lambda start, end: span)
