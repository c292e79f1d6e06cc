"""The default handling of commands: builtins, wrappers, nested shells and scripts."""

import posixpath
import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from labelcheck import limits
from labelcheck.analysis.facts import presence
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.conditions import decide, tests_of
from labelcheck.analysis.shell.filters import FILTERS, filtered
from labelcheck.analysis.shell.options import read_options
from labelcheck.analysis.shell.process import JUMPS, Shell
from labelcheck.analysis.shell.state import ARGUMENTS, CWD, NOCLOBBER, either
from labelcheck.analysis.shell.wrappers import Wrapper
from labelcheck.unknowns import computed, derived, is_known, unknown

SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh", "ksh"})
# Programs that are run for their status, so `&&` cannot assume that they succeed.
_PROBES = frozenset({"grep", "egrep", "which", "type", "hash", "pgrep", "cmp", "diff", "id"})
_SHELL_SHEBANG = re.compile(r"#!.{0,80}\b(?:ba|da|a|z|k)?sh\b")
_DONE = Outcome(Status.TRUE, "")
_LIKELY = Outcome(Status.LIKELY, "")


def run_default(command: Command, shell: Shell) -> Outcome:
    """Follow a command that the host has left to the shell."""
    program = command.program
    if program in _BUILTINS:
        return _BUILTINS[program](command, shell)
    if program in SHELLS:
        return _run_shell(command, shell)
    if "/" in command.words[0] or program.endswith(".sh"):
        return _run_file(command, shell, needs_shebang=True)
    return Outcome(Status.UNKNOWN if program in _PROBES else Status.LIKELY)


def run_wrapped(command: Command, wrapper: Wrapper, shell: Shell) -> Outcome:
    """Follow the command that a wrapper runs."""
    inner = wrapper.inner(command)
    if inner is None:
        return Outcome(Status.UNKNOWN if wrapper.values("lookup") else Status.LIKELY)
    for name in wrapper.values("unset"):
        env = {**inner.env, **shell.host.unset(name, shell), **wrapper.variables}
        inner = inner._replace(env=env)
    outcome = shell.run_command(wrapper.with_input(inner)[0])
    if wrapper.program == "exec" and is_known(inner.words[0]):
        shell.jump("exit")
    return outcome


def _run_shell(command: Command, shell: Shell) -> Outcome:
    valued = ("-o", "-O", "--rcfile", "--init-file")
    options = read_options(command.words, valued, stop_at_operand=True)
    if options.has("-n", "--version"):
        return Outcome()
    if options.has("-c") and options.operands:
        at = options.operands[0]
        script = command.script.nested(command.words[at], *command.extents[at])
        shell.spawn(script, command, command.words[at + 2 :])
    elif options.operands and not options.has("-s") and options.positional[0] != "-":
        return _run_file(command.script_at(options.operands[0]), shell, needs_shebang=False)
    elif command.stdin is not None and is_known(command.stdin[:1]):
        start, end = command.extents[0][0], len(command.script.text)
        shell.spawn(command.script.nested(command.stdin, start, end), command, options.positional)
    else:
        return Outcome()
    return _LIKELY


def _script_at(command: Command, shell: Shell) -> Script | None:
    path = command.path(command.words[0])
    source = shell.host.read(path) if is_known(path) else None
    if source is None:
        shell.host.missing(command, path)
        return None
    return Script.of_file(source, path)


def _run_file(command: Command, shell: Shell, needs_shebang: bool) -> Outcome:
    script = _script_at(command, shell)
    if script is None:
        return Outcome()
    if needs_shebang and not is_shell_script(script.name, script.text):
        return Outcome()
    if not shell.host.follow(script, command, shell):
        shell.spawn(script, command, command.args)
    return _LIKELY


def is_shell_script(path: str, text: str) -> bool:
    if text.startswith("#!"):
        return bool(_SHELL_SHEBANG.match(text))
    return posixpath.splitext(path)[1] in (".sh", ".bash", "")


def _source(command: Command, shell: Shell) -> Outcome:
    script = _script_at(command.after(1), shell) if command.args else None
    if script:
        shell.include(script, command, command.args[1:] or None)
    return _LIKELY


def _eval(command: Command, shell: Shell) -> Outcome:
    if command.args:
        start, end = command.extents[1][0], command.extents[-1][1]
        shell.include(command.script.nested(" ".join(command.args), start, end), command, None)
    return _LIKELY


def _cd(command: Command, shell: Shell) -> Outcome:
    target = next((word for word in command.args if word[:1] != "-" or word == "-"), "~")
    if command.program == "popd" or target == "-":
        target = shell.value("OLDPWD") or unknown("OLDPWD")
    shell.assign("OLDPWD", command.cwd)
    shell.assign(CWD, command.path(target))
    return _DONE


def _echo(command: Command, shell: Shell) -> Outcome:
    flags = command.args[0] if command.args[:1] in (("-n",), ("-e",), ("-ne",), ("-en",)) else ""
    text = " ".join(command.args[1:] if flags else command.args)
    text = text.replace("\\n", "\n") if "e" in flags else text
    return Outcome(Status.TRUE, text if "n" in flags else text + "\n")


def _printf(command: Command, shell: Shell) -> Outcome:
    if command.args[:1] == ("-v",) and command.args[2:] and command.args[2] != "-v":
        name, text = command.args[1], _printf(command.after(2), shell).output
        shell.assign(name, derived(name, *command.args) if text is None or "%" in text else text)
        return _DONE
    if not command.args or command.args[0].startswith("-v"):
        return Outcome(Status.TRUE)
    pieces = re.split("%[sdqb]", command.args[0].replace("\\n", "\n"))
    values, slots = command.args[1:], len(pieces) - 1
    if len(values) * len(command.args[0]) > limits.VALUE_CHARS:
        return Outcome(Status.TRUE)
    rounds = [values[at : at + slots] for at in range(0, len(values), slots)] if slots else []
    output = "".join(
        piece + "".join(given[at : at + 1])
        for given in rounds or [()]
        for at, piece in enumerate(pieces)
    )
    return Outcome(Status.TRUE, output)


def _path_tool(command: Command, shell: Shell) -> Outcome:
    operands = read_options(command.words, ()).positional
    if command.program == "pwd":
        return Outcome(Status.TRUE, command.cwd + "\n")
    if not operands or not is_known(posixpath.basename(operands[0].rstrip("/"))):
        return Outcome()
    path = operands[0].rstrip("/") or "/"
    if command.program == "dirname":
        return Outcome(Status.TRUE, (posixpath.dirname(path) or ".") + "\n")
    if command.program == "basename":
        name = posixpath.basename(path).removesuffix("".join(operands[1:2]))
        return Outcome(Status.TRUE, name + "\n")
    return Outcome(Status.TRUE, command.path(path) + "\n")


def _cat(command: Command, shell: Shell) -> Outcome:
    return Outcome(output=None if command.args else command.stdin)


def _tee(command: Command, shell: Shell) -> Outcome:
    options = read_options(command.words, ())
    text = derived("stdin") if command.stdin is None else command.stdin
    for name in options.positional:
        shell.host.wrote(command.path(name), text, options.has("-a", "--append"), shell)
    return Outcome(output=command.stdin)


def _set(command: Command, shell: Shell) -> Outcome:
    if command.args[:1] == ("--",):
        shell.state.variables[ARGUMENTS] = (command.args[1:],)
    for before, word in pairwise(command.words):
        if word == "noclobber" or re.fullmatch(r"[-+][a-z]*C[a-z]*", word):
            is_on = (before if word == "noclobber" else word).startswith("-")
            shell.assign(NOCLOBBER, "on" if is_on else "")
    return _DONE


def _shift(command: Command, shell: Shell) -> Outcome:
    count = "".join(command.args[:1]) or "1"
    anything = (unknown("ARGUMENTS"),)
    shell.state.variables[ARGUMENTS] = either(
        "ARGUMENTS",
        (
            value[int(count) :] if count.isdecimal() and value != anything else anything
            for value in shell.state.variables[ARGUMENTS]
            if len(count) < 9
        ),
    ) or (anything,)
    return _DONE


def _read(command: Command, shell: Shell) -> Outcome:
    is_read = command.program == "read"
    valued = "-p -t -n -N -d -u -i -a" if is_read else "-n -d -u -s -O -c -C"
    options = read_options(command.words, valued.split())
    names = [*options.positional, *options.all("-a")]
    if command.program == "getopts":
        names = [*names[1:2], "OPTARG"]
    for name in names:
        shell.assign(name, derived(name, command.stdin or ""))
    return Outcome(Status.UNKNOWN, "")


def _jump(command: Command, shell: Shell) -> Outcome:
    given = "".join(command.args[:1])
    if command.program in ("break", "continue"):
        shell.jump(command.program, levels=int(given) if re.fullmatch("[1-9]", given) else 1)
    else:
        if given:
            shell.state.status = presence(computed(given))
        is_settled = given and is_known(given)
        shell.jump(command.program, fails=given != "0" if is_settled else shell.state.has_failed)
    return Outcome(Status.UNKNOWN, "")


def _test(command: Command, shell: Shell) -> Outcome:
    words = command.args[:-1] if command.program == "[" else command.args
    truth = decide(words, lambda name: shell.host.exists(command.path(name)))
    if truth is not None:
        return Outcome(Status.of(truth), "")
    return Outcome(Status.UNKNOWN, "", tests_of(words, partial(shell.probe, command.cwd)))


def _let(command: Command, shell: Shell) -> Outcome:
    shell.forget_assigned(" ".join(command.args))
    return Outcome(Status.UNKNOWN, "")


_BUILTINS: dict[str, Callable[[Command, Shell], Outcome]] = {
    **dict.fromkeys(("source", "."), _source),
    **dict.fromkeys(("cd", "pushd", "popd"), _cd),
    **dict.fromkeys(("dirname", "basename", "realpath", "readlink", "pwd"), _path_tool),
    "cat": _cat,
    "tee": _tee,
    **dict.fromkeys(FILTERS, lambda command, shell: Outcome(output=filtered(command))),
    **dict.fromkeys(("read", "mapfile", "readarray", "getopts"), _read),
    **dict.fromkeys(JUMPS, _jump),
    **dict.fromkeys(("test", "["), _test),
    **dict.fromkeys(("true", ":"), lambda command, shell: _DONE),
    "false": lambda command, shell: Outcome(Status.FALSE, ""),
    "eval": _eval,
    "let": _let,
    "echo": _echo,
    "printf": _printf,
    "set": _set,
    "shift": _shift,
}
