"""Follows a command into the Python that it runs."""

import ast
import posixpath
from collections.abc import Mapping, Sequence
from functools import partial

from labelcheck.analysis.facts import Answer, Chain, Jump, Lock, Run, WatchedValue
from labelcheck.analysis.python.interpreter import PythonInterpreter
from labelcheck.analysis.python.library import ANY_ARGUMENTS, FROM_ARGUMENTS, NeedsArguments
from labelcheck.analysis.python.process import Python
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.commands import Command, Outcome
from labelcheck.analysis.shell.process import Shell, joined_to
from labelcheck.analysis.shell.state import ARGUMENTS
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.ci.gpus import file_commands
from labelcheck.ci.gpus.programs import is_inert, note_device_options, note_program
from labelcheck.ci.gpus.python.arguments import (
    deciding_texts,
    generalised,
    keeps_text,
    refuse_arguments_in,
)
from labelcheck.ci.gpus.python.screening import (
    LibraryWatcher,
    computes,
    find_helpers,
    is_self_contained,
    may_affect_gpus,
    outline_of,
)
from labelcheck.ci.gpus.queue_calls import run_known_script
from labelcheck.ci.gpus.scripts import call_script
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.ci.gpus.trace import PINS, gap_at
from labelcheck.ci.gpus.visibility import UNREAD
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.knowledge.tools import names
from labelcheck.limits import LimitReached
from labelcheck.reasons import Reason, Why
from labelcheck.source import Source
from labelcheck.unknowns import derived, taints, unknown, without_taints

_WRAPPED = unknown("wrapped")  # stands for the command that a wrapper script is given


def run_python(host: StepHost, command: Command, shell: Shell) -> Outcome:
    """Follow the script, the module, the code or the standard input that `python` is given."""
    words, at = command.words, 1
    while at < len(words) and words[at].startswith("-") and words[at] != "-":
        flag = words[at]
        at += 2 if flag in ("-W", "-X") else 1
        if flag in names("programs", "informative"):
            return Outcome()
        if flag[1] == "-" or at >= len(words):
            continue
        if flag.endswith("m"):
            return _python_module(host, command.script_at(at), shell)
        if flag.endswith("c"):
            script = command.script.nested(words[at], *command.extents[at])
            return run_python_text(host, script, command._replace(words=words[at:]), shell)
    if at < len(words) and words[at] != "-":
        inner = command.script_at(at)
        return run_known_script(host, inner, shell) or run_python_file(host, inner, shell)
    start, end = command.extents[-1][1], len(command.script.text)
    script = command.script.nested(command.stdin or "", start, end)
    return run_python_text(host, script, command._replace(words=words[at:] or words), shell)


def run_python_text(host: StepHost, script: Script, command: Command, shell: Shell) -> Outcome:
    """Follow a program in a child of `command`, whose words are its `sys.argv`."""
    helpers = _helpers_to_follow(host, script, command, shell)
    return Outcome() if helpers is None else _interpret(host, script, helpers, command, shell)


def _helpers_to_follow(
    host: StepHost, script: Script, command: Command, shell: Shell
) -> dict[str, Source] | None:
    """Return the modules to follow with a program, or None if it cannot affect its GPUs.

    Such a program is not followed, and is only recorded if it computes.
    """
    container, roots = host.state.container, _roots(script, command)
    calls_queue = any(name in script.text for name in host.workflow.screen.queue_scripts)
    helpers: dict[str, Source] = {}
    if not host.state.is_hosted:
        key = (script.text, *roots, host.state.checkout, container and container.mounts)
        helpers = host.workflow.helpers.get(
            key, lambda: find_helpers(script.text, roots, host.read)
        )
    texts = (script.text, *(helper.text for helper in helpers.values()))
    if calls_queue or (not host.state.is_hosted and any(map(may_affect_gpus, texts))):
        return helpers
    if is_self_contained(script.text):
        return None
    host.needs_host = True
    has_gpus = container and container.has_gpus
    if not has_gpus or computes(script.text, tuple(roots), tuple(helpers.items())):
        name = command.program if script.name.endswith(".py") else "python"
        note_program(host, command, shell, name)
    return None


def _interpret(
    host: StepHost, script: Script, helpers: Mapping[str, Source], command: Command, shell: Shell
) -> Outcome:
    host.needs_host = True
    with shell.process(command):
        python = JobPythonHost(host, script, command, shell, helpers)
        roots = _roots(script, command)
        interpreter = PythonInterpreter(python, roots, command.words, shell.budget, shell.context)
        try:
            answer = interpreter.run(script)
        except InputError as error:
            python.lost(error, interpreter)
            return _unread(command)
        finally:
            python.end()
    if shell.is_captured and ANY_ARGUMENTS in (answer.output or ""):
        raise NeedsArguments
    return Outcome(output=answer.output, tests=answer.tests)


def _roots(script: Script, command: Command) -> list[str]:
    folder = posixpath.dirname(script.name) if script.name.endswith(".py") else command.cwd
    return list(dict.fromkeys([folder, command.cwd, WORKSPACE]))


def _python_module(host: StepHost, command: Command, shell: Shell) -> Outcome:
    module = command.words[0]
    launcher = load_data("gpu_tools")["python"]["launcher_modules"].get(module)
    path = module.replace(".", "/")
    files = [] if launcher else [f"{path}.py", f"{path}/__main__.py"]
    for file in files:
        inner = command._replace(words=(file, *command.args))
        if outcome := run_known_script(host, inner, shell):
            return outcome
        if host.read(command.path(file)):
            return run_python_file(host, inner, shell)
    words = (launcher or module).split() or [""]
    extents = (*command.extents[:1] * len(words), *command.extents[1:])
    outcome = shell.run_command(command._replace(words=(*words, *command.args), extents=extents))
    is_wanted = outcome.output is None and shell.is_captured
    is_unread = is_wanted and not is_inert(module, command.args)
    return _unread(command) if is_unread else outcome


def _unread(command: Command) -> Outcome:
    return Outcome(output=derived(command.program, UNREAD, *command.args, command.stdin or ""))


def run_python_file(host: StepHost, command: Command, shell: Shell) -> Outcome:
    path = command.path(command.words[0])
    source = host.read(path)
    file_commands.note_files(host, command)
    if source is None:
        host.missing(command, path)
    # A script that can be read is judged by its text, and not by its name.
    is_named = source is None or command.program == "setup.py"
    if is_inert(command.program if is_named else "", command.args):
        host.needs_host = True
        return Outcome()
    if source is None:
        note_program(host, command, shell, command.program)
        return _unread(command)
    note_device_options(host, command, shell)
    script = Script.of_file(source, path)
    helpers = _helpers_to_follow(host, script, command, shell)
    if helpers is None:
        return Outcome()
    # A wrapper is followed once, whatever it wraps.
    at = command.words.index("--") + 1 if "--" in command.args[:-1] else 0
    words = (*command.words[:at], _WRAPPED) if at else command.words

    def follow(words: tuple[str, ...], inner: StepHost, child: Shell) -> None:
        own = Command(words, ((0, 0),) * len(words), script, {}, command.cwd, command.stdin)
        child.script = script
        child.reads.add(ARGUMENTS)
        outcome = _interpret(inner, script, helpers, own, child)
        child.print_one_of((((outcome.output or "").replace(FROM_ARGUMENTS, ""),),))
        child.state.status = outcome.tests

    facts, handovers = len(host.facts), len(host.trace.all("handover"))
    for each in dict.fromkeys((generalised(host, words), words)):
        if call_script(host, script, command._replace(words=each), shell, partial(follow, each)):
            break
    else:  # Its caller is being followed for any arguments, and has passed them on.
        raise NeedsArguments
    if len(host.trace.all("handover")) > handovers:
        settings = (fact for fact in host.facts[facts:] if isinstance(fact, WatchedValue))
        lists = {each.name: derived(each.name, without_taints(each.value)) for each in settings}
        wrapped = command.after(at)._replace(env={**command.env, **lists})
        if len(wrapped.words) == 1:
            shell.spawn(command.script.nested(wrapped.words[0], *wrapped.extents[0]), wrapped)
        else:
            shell.run_command(wrapped)
    return Outcome(output="")


class JobPythonHost(LibraryWatcher):
    """The Python interpreter's host in a job, which forwards each event to the step's host."""

    def __init__(
        self,
        host: StepHost,
        script: Script,
        command: Command,
        shell: Shell,
        helpers: Mapping[str, Source],
    ) -> None:
        super().__init__(helpers)
        self.host = host
        self._texts = (script.text, *(helper.text for helper in helpers.values()))
        self.command = command
        self._is_file = command.script.name.endswith(".py")
        self._lead = () if self._is_file else (*command.calls, command.call("python"))
        self.shell = shell
        self._first_fact = len(host.facts)
        self._lists: dict[str, str] = {}  # the visible lists that it has set
        self._computes = False

    def variable(self, name: str) -> str | None:
        return self.shell.value(name)

    def called(self, run: Run, python: Python) -> Answer | None:
        facts = len(self.host.facts)
        answer = self.host.note_run(run, partial(self._place, python))
        if len(self.host.facts) > facts and any(map(keeps_text, self.host.facts[facts:])):
            refuse_arguments_in(*run.arguments)
        if not answer and self.may_compute(run.program):
            self._compute(python)
        last = run.program.rpartition(".")[2]
        if last in ("open", "read_text") and run.arguments and not answer:
            marks = taints(self.host.contents(joined_to(self.command.cwd, run.arguments[0])))
            return Answer(marks) if marks else None
        return answer

    def _compute(self, python: Python | None) -> None:
        if not self._computes:
            self._computes = True
            command = self._at(python, self.command.words, self._lists) if python else self.command
            name = self.command.program if self._is_file else "python"
            note_program(self.host, command, self.shell, name)

    def started(self, words: Sequence[str], env: Mapping[str, str], python: Python) -> Answer:
        refuse_arguments_in(*deciding_texts(self.host, words, env))
        for name, value in env.items():
            if self._lists.get(name) != value:
                self.assigned(name, value, python)
        if any(_WRAPPED in word for word in words):
            self.host.note("handover", ())
            return Answer(unknown("output"))
        command = self._at(python, tuple(words), env)
        missing = len(self.host.trace.missing)
        answer = self.shell.answer(command, python.context)
        del self.host.trace.missing[missing:]  # the program may have changed its folder
        return answer

    def _at(self, python: Python, words: tuple[str, ...], env: Mapping[str, str]) -> Command:
        here = python.here()
        span = here.span
        return Command(
            words=words,
            extents=((0, 0),) * len(words),
            script=Script(" ".join(words), lambda start, end: span),
            env=env,
            cwd=self.command.cwd,
            calls=(*self._lead, *python.calls),
        )

    def _place(self, python: Python, message: str) -> Chain:
        return self.host.chain((*self._lead, *python.calls), python.here().span, message)

    def assigned(self, name: str, value: str, python: Python) -> None:
        if self.host.is_gpu_list(name):
            self._lists[name] = value
            refuse_arguments_in(value)
            place = self._place(python, PINS)
            self.host.note_gpu_list(name, value, place, python.context)
            self.host.note("program", place)

    def wrote(self, path: str, text: str, python: Python) -> None:
        place, context = partial(self._place, python), python.context
        if path in self.host.written:
            refuse_arguments_in(text)
            self.host.write_runner_file(path, text, context, place, lambda _: bool(context.guards))
        else:
            self.host.write_file(joined_to(self.command.cwd, path), text, True, context, place)

    def may_skip(self, function: ast.AST, source: Source) -> bool:
        """Return whether a function can be skipped. Each is followed until some call computes."""
        may_yet_compute = self.libraries and not self._computes
        return not may_yet_compute and outline_of(self._texts).can_skip(function, source)

    def jumped(self, jump: Jump) -> None:
        self.host.jumped(jump)

    def lost(self, error: InputError, python: Python) -> None:
        """Record a gap, and assume that the code which was not followed computes."""
        why = Why.LIMIT_REACHED if isinstance(error, LimitReached) else Why.FAULT
        lead = self.host.chain(self._lead, error.span, "")
        self.host.trace.gaps.append(gap_at(lead, Reason(why, error.cause, error.span)))
        self._compute(None)

    def end(self) -> None:
        """Release the locks that the process still holds."""
        for fact in self.host.facts[self._first_fact :]:
            if isinstance(fact, Lock) and fact.action == "hold":
                self.host.closed(fact.path, self.shell)
