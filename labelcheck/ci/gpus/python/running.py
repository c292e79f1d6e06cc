"""Follows a command into the Python that it runs."""

import posixpath
from collections.abc import Mapping

from labelcheck.analysis.facts import WatchedValue
from labelcheck.analysis.python.interpreter import PythonInterpreter
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.commands import Command, Outcome
from labelcheck.analysis.shell.process import Shell
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.ci.gpus import file_commands, programs
from labelcheck.ci.gpus.device_lists import UNREAD
from labelcheck.ci.gpus.python.computing import computes, is_self_contained
from labelcheck.ci.gpus.python.host import WRAPPED, JobPythonHost
from labelcheck.ci.gpus.python.modules import find_helpers, may_affect_gpus
from labelcheck.ci.gpus.queue.running import run_known_script
from labelcheck.ci.gpus.scripts import call_script
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.ci.gpus.work import note_device_options, note_program
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.source import Source
from labelcheck.unknowns import derived, without_taints


def run_python(host: StepHost, command: Command, shell: Shell) -> Outcome:
    call = programs.read_python(command.words)
    if call is None:
        return Outcome()
    inner = command.after(call.at) if call.kind == "code" else command.script_at(call.at)
    if call.kind == "script":
        return run_known_script(host, inner, shell) or run_python_file(host, inner, shell)
    if call.kind == "module":
        return _python_module(host, inner, shell)
    if call.kind == "code":
        script = command.script.nested(inner.words[0], *inner.extents[0])
    else:
        start, end = command.extents[-1][1], len(command.script.text)
        script = command.script.nested(command.stdin or "", start, end)
        inner = command.after(command.words.index("-")) if "-" in command.words else command
    return run_python_text(host, script, inner._replace(extents=command.extents), shell)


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
    if container and container.has_gpus:
        is_program = computes(script.text, tuple(roots), tuple(helpers.items()))
    else:
        is_program = not is_self_contained(script.text)
    host.needs_host |= not is_self_contained(script.text)
    if is_program:
        name = command.program if script.name.endswith(".py") else "python"
        note_program(host, command, shell, name)
    return None


def _interpret(
    host: StepHost, script: Script, helpers: Mapping[str, Source], command: Command, shell: Shell
) -> Outcome:
    host.needs_host = True
    with shell.process(command):
        python, roots = JobPythonHost(host, command, shell, helpers), _roots(script, command)
        interpreter = PythonInterpreter(python, roots, command.words, shell.budget, shell.context)
        try:
            answer = interpreter.run(script)
        except InputError as error:
            python.lost(error, interpreter)
            return _unread(command)
        finally:
            python.end()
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
    is_unread = is_wanted and not programs.is_inert(module, command.args)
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
    if programs.is_inert(command.program if is_named else "", command.args):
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
    words = (*command.words[:at], WRAPPED) if at else command.words

    def follow(inner: StepHost, child: Shell) -> None:
        own = Command(words, ((0, 0),) * len(words), script, {}, command.cwd, command.stdin)
        child.script = script
        outcome = _interpret(inner, script, helpers, own, child)
        child.print_one_of(((outcome.output or "",),))
        child.state.status = outcome.tests

    facts, handovers = len(host.facts), len(host.trace.all("handover"))
    call_script(host, script, command._replace(words=words), shell, follow)
    if len(host.trace.all("handover")) > handovers:
        settings = (fact for fact in host.facts[facts:] if isinstance(fact, WatchedValue))
        lists = {each.name: derived(each.name, without_taints(each.value)) for each in settings}
        wrapped = command.after(at)._replace(env={**command.env, **lists})
        if len(wrapped.words) == 1:
            shell.spawn(command.script.nested(wrapped.words[0], *wrapped.extents[0]), wrapped)
        else:
            shell.run_command(wrapped)
    return Outcome(output="")
