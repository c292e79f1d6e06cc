"""Models the parts of the standard library that handle text, arguments and processes."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from labelcheck.analysis.facts import NO_TESTS, Run, Tests, comparison, negated, presence
from labelcheck.analysis.python.process import OUTPUT, Arguments, Python
from labelcheck.analysis.python.values import (
    NONE,
    Function,
    Value,
    boolean,
    calculated,
    mapping,
    opaque,
    sequence,
    string,
)
from labelcheck.unknowns import (
    as_pattern,
    computed,
    derived,
    is_known,
    tag,
    taints,
    unknown,
)

ENVIRON = "os.environ"
# A program can be followed for any arguments at once, with ANY_ARGUMENTS as the last word of argv.
# A text then holds ANY_ARGUMENTS if it quotes one, and FROM_ARGUMENTS if it is made from one.
FROM_ARGUMENTS = tag("from_arguments")
ANY_ARGUMENTS = unknown("ARGUMENTS") + FROM_ARGUMENTS
_UNPARSED = tag("unparsed")  # on what the program takes from `sys.argv` itself
NAMESPACE = Value(derived("arguments"), name="argparse.Namespace")
_STARTER = re.compile(
    r"(subprocess\.)?(run|call|check_call|check_output|Popen|get(status)?output)"
    r"|os\.(system|popen|exec[lv]p?e?)|asyncio\.(subprocess\.)?create_subprocess_(exec|shell)"
)
_SLOT = re.compile(r"\{(\w*)(?:[:!][^{}]*)?\}|%[-.0-9]*[sdrif]")
# These return their first argument, or an equivalent of it.
_IDENTITY = re.compile(
    "str|list|tuple|set|copy|deepcopy|fspath|abspath|realpath|resolve|absolute|expanduser|as_posix"
    "|quote|fileno|fdopen|decode|encode|open"
)
_PATHS = ("os.path.join", "pathlib.Path", "Path", "pathlib.Path.joinpath")
_REGISTERING = ("register", "signal", "add_signal_handler", "set_defaults")


def fill(template: Value, arguments: Arguments) -> Value:
    """Evaluate `template % values` or `template.format(values)`."""
    numbered = {str(at): value for at, value in enumerate(arguments.positional)}
    named, following = {**numbered, **arguments.keywords}, iter(arguments.positional)
    anything = opaque("value", *arguments.values)

    def slot(match: re.Match[str]) -> str:
        return (named.get(match[1], anything) if match[1] else next(following, anything)).text

    text, count = _SLOT.subn(slot, template.text)
    return string(text if count else text + anything.text)


def path_of(*parts: Value) -> Value:
    return Value(posixpath.join("", *(part.text for part in parts)), name="pathlib.Path")


def copy_of(dictionary: Value) -> Value:
    """Copy a dictionary, remembering only whether it came from the environment."""
    is_environment = dictionary.name.startswith(ENVIRON)
    return dictionary._replace(name=f"{ENVIRON}.copy" if is_environment else "")


def exit_code(tests: Tests) -> Value:
    return boolean(negated(tests))


class NeedsArguments(Exception):
    """What a program does depends on its arguments, so ANY_ARGUMENTS cannot stand for them."""


class CommandLine:
    """A script's arguments, as argparse reads them."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.argv = argv
        self.options: dict[str, Value] = {}
        self.subcommands: set[str] = set()
        self.is_general = ANY_ARGUMENTS in argv

    @property
    def as_list(self) -> Value:
        """The value of `sys.argv`."""
        return sequence(string(w + _UNPARSED if w == ANY_ARGUMENTS else w) for w in self.argv)

    def note_comparison(self, left: Value, right: Value) -> None:
        """Raise NeedsArguments if the real arguments would settle a comparison."""
        for one, other in ((left, right), (right, left)):
            if other.constant and other != NONE and one.items is None and _UNPARSED in one.text:
                raise NeedsArguments

    def is_called(self, subcommand: str) -> bool | None:
        """Return whether this subcommand is the one given; None if either is not a subcommand."""
        first = "".join(self.argv[1:2])
        return first == subcommand if {first, subcommand} <= self.subcommands else None

    def declare(self, arguments: Arguments) -> None:
        """Model `add_argument`. No value is certain, since an action or a type may change it."""
        flags = [each.text for each in arguments.positional]
        naming = next((flag for flag in flags if flag.startswith("--")), "".join(flags[:1]))
        implied = naming.lstrip("-").replace("-", "_")
        name = arguments.keywords.get("dest", string(implied)).text
        if implied in flags and "nargs" in arguments.keywords and "--" in self.argv:
            self.options[name] = sequence(map(string, self.argv[self.argv.index("--") + 1 :]))
            return
        given = self._given(flags) if "action" not in arguments.keywords else None
        default = arguments.keywords.get("default", NONE)
        if given is not None:
            self.options[name] = Value(given)
            return
        text = derived(name, *self.argv) if default == NONE else default.text + derived(name)
        self.options[name] = Value(text + ANY_ARGUMENTS if self.is_general else text)

    def _given(self, flags: Sequence[str]) -> str | None:
        """Return the value that the command line gives to one of these flags."""
        for word, following in zip(self.argv, (*self.argv[1:], None), strict=True):
            if word == "--":  # the rest are operands, such as a wrapped command
                break
            flag, equals, value = word.partition("=")
            if flag in flags and flag.startswith("-"):
                return value if equals else following
        return None


class Library:
    def __init__(self, python: Python, command_line: CommandLine) -> None:
        self.python = python
        self.host = python.host
        self.command_line = command_line

    def variable(self, environ: Value, name: str, default: Value = NONE) -> Value:
        own = self.python.get(None, ENVIRON) or environ
        if value := (environ.fields or {}).get(name) or (own.fields or {}).get(name):
            return value
        given = self.host.variable(name)
        if given is not None and is_known(given):
            return string(given)
        return Value(("" if default == NONE else default.text) + (given or unknown(name)))

    def stored(self, container: Value, entries: dict[str, Value]) -> Value:
        """Return a dictionary with these entries added, and report environment variables."""
        if container.name.startswith(ENVIRON):
            # A name that an option may change is taken at its default.
            entries = {as_pattern(key).strip("*"): value for key, value in entries.items()}
        for name, value in entries.items():
            # In any dictionary, a tainted value under a variable's name is meant for that variable.
            if container.name.startswith(ENVIRON) or taints(value.text):
                self.host.assigned(name, value.text, self.python)
        return mapping({**(container.fields or {}), **entries}, container)

    def call(self, callee: Value, arguments: Arguments) -> Value:
        """Model a function that the project does not define."""
        name, receiver = callee.name, callee.receiver
        if _STARTER.fullmatch(name) and arguments.values:
            return self._start(name, arguments)
        own = Arguments([*filter(None, [receiver]), *arguments.positional], arguments.keywords)
        words = [each.subject or each.text for each in own.positional]
        words += [f"{key}={value.text}" for key, value in arguments.keywords.items()]
        for key, value in (arguments.keywords.get("env", NONE).fields or {}).items():
            self.host.assigned(key, value.text, self.python)
        answer = self.host.called(Run(name, tuple(words), self.python.context), self.python)
        last = name.rpartition(".")[2]
        result = self._known(name, last, own, receiver)
        if result is None:
            results = self._call_back(last, own)
            make = calculated if results or last in ("any", "all") else opaque
            text = make(last, callee, *own.values, *results).text
            subject = own.first.subject or ("" if receiver else own.first.text)
            result = Value(text, name=name, subject=subject)
            if last in ("int", "float", "len", "sum"):
                result = result._replace(subject="", tests=comparison(text, "!=", "0"))
        if answer is None:
            return result
        self._may_raise(answer.tests)
        if answer.output is not None and result.name == name:
            result = result._replace(text=answer.output)
        return result.with_taint(answer.output or "")._replace(tests=answer.tests or None)

    def _known(  # noqa: C901 (one case for each function)
        self, name: str, last: str, own: Arguments, receiver: Value | None
    ) -> Value | None:
        """Return the result of a function that is modelled here; None for any other."""
        first, rest = own.first, own.positional[1:]
        second = rest[0] if rest else NONE
        match last:
            case "getenv":
                return self.variable(NONE, first.text, second)
            case "get" | "pop" | "setdefault" if first.name.startswith(ENVIRON):
                return self.variable(first, second.text, [*rest, NONE, NONE][1])
            case "get" if first.fields and second.text in first.fields:
                return first.fields[second.text]
            case "copy" | "dict" if first.name.startswith(ENVIRON) or name == "dict":
                return self.stored(copy_of(first), dict(own.keywords))
            case "print":
                text = " ".join(each.text for each in own.positional)
                end = own.keywords.get("end", string("\n")).text
                self._write(own.keywords.get("file"), text + end)
                return NONE
            case "write" | "write_text" if receiver:
                self._write(receiver, second.text)
                return NONE
            case "exit" | "_exit" | "quit" if not receiver:
                self.exit(first)
                return NONE
            case "format" if receiver:
                return fill(first, Arguments(rest, own.keywords))
            case "join" if receiver and second.items and is_known(first.text):
                return string(first.text.join(item.text for item in second.items))
            case "split" if (name == "shlex.split" or not rest) and is_known(first.text[:1]):
                with suppress(ValueError):
                    return sequence(map(string, shlex.split(first.text)))
            case "strip" if receiver and not rest:
                return string(first.text.strip())
            case "int" if first.text.isdecimal() or ANY_ARGUMENTS in first.text:
                return Value(first.text)
            case "map" if first.name in ("str", "int") and second.items is not None:
                return second
            case "dirname" if ANY_ARGUMENTS in first.text:
                return first
            case "dirname":
                return Value(posixpath.dirname(first.text) or unknown("folder"))
            case "add_argument":
                self.command_line.declare(Arguments(rest, own.keywords))
                return NONE
            case "add_parser":
                self.command_line.subcommands.add(second.text)
                return Value(unknown("parser"), subject=second.text)
            case "parse_args":
                return NAMESPACE
            case "parse_known_args":
                return sequence([NAMESPACE, Value(unknown("more"))])
            case "bool":
                return boolean(first.as_condition)
        if name in _PATHS:
            return path_of(*own.positional)
        if _IDENTITY.fullmatch(last) and own.positional:
            return first._replace(constant=None, name=last if last == "open" else first.name)
        return None

    def exit(self, code: Value) -> None:
        self.python.status |= presence(computed(code.text))
        is_message = is_known(code.text[:1]) and code.truth is None
        self.python.jump("exit", fails=code.truth is True or is_message)

    def _write(self, file: Value | None, text: str) -> None:
        if file is None or file.name == "sys.stdout":
            variables = self.python.state.variables
            variables[OUTPUT] = string(variables[OUTPUT].text + text)
        elif file.name != "sys.stderr":
            self.host.wrote(file.text, text, self.python)

    def _call_back(self, last: str, own: Arguments) -> list[Value]:
        """Follow the project's functions that are passed to a library, such as handlers."""
        functions = [each for each in own.values if isinstance(each.target, Function)]
        if last in _REGISTERING:
            given = Arguments([NAMESPACE] if last == "set_defaults" else [])
            self.python.deferred += [(function, given, own.first.subject) for function in functions]
            return []
        others = [each for each in own.positional if each.target is None]
        passed = own.keywords.get("args", NONE).items or [opaque("element", *others)]
        results: list[Value] = []

        def call(function: Value) -> None:
            results.append(self.python.call(function, Arguments(passed)))

        for function in functions:
            self.python.either(NO_TESTS, partial(call, function), lambda: None)
        return results

    def _may_raise(self, tests: Tests) -> None:
        if tests and self.python.in_condition:
            self.python.either(negated(tests), lambda: self.python.jump("raise"), lambda: None)

    def _start(self, name: str, arguments: Arguments) -> Value:
        """Model a function that starts a process, such as `subprocess.run`."""
        last, given = name.rpartition(".")[2], arguments.positional
        command = arguments.keywords.get("args") or arguments.first
        if "exec" in last:
            given = given[1:] if name.startswith("os.") else given
            command = given[0] if last.startswith("execv") and given else sequence(given)
        words = [each.text for each in command.items or ()] or ["sh", "-c", command.text]
        environ = self.python.get(None, ENVIRON) or NONE
        fields = {**(environ.fields or {}), **(arguments.keywords.get("env", NONE).fields or {})}
        answer = self.host.started(words, {k: v.text for k, v in fields.items()}, self.python)
        if name.startswith("os.exec"):
            self.python.jump("exit")
        if last.startswith("check_") or arguments.keywords.get("check", NONE).truth:
            self._may_raise(answer.tests)
        if last in ("call", "system", "check_call"):
            return exit_code(answer.tests)
        output = derived("output", answer.output or "")
        if "output" in last:
            return Value(output)
        return Value(
            output, name="subprocess.Popen", fields={"returncode": exit_code(answer.tests)}
        )
