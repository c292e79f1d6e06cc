"""Follows calls of the queue, of allocator scripts and of the release script."""

import posixpath

from labelcheck.analysis.facts import Chain
from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.process import Shell
from labelcheck.analysis.shell.workspace import in_project
from labelcheck.ci.gpus.checkout import TASK_COPY
from labelcheck.ci.gpus.device_lists import GRANTED
from labelcheck.ci.gpus.queue.arguments import TaskWords, is_named, read_arguments
from labelcheck.ci.gpus.state import ENV_FILE
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.ci.gpus.trace import Claim, Grant, QueueCall, Task
from labelcheck.knowledge.tools import visible_variables, whole_number
from labelcheck.unknowns import NOT_EMPTY, unknown


def run_known_script(host: StepHost, command: Command, shell: Shell) -> Outcome | None:
    """Follow a call of the queue, an allocator or the release script, but not their code."""
    if command.program not in host.workflow.screen.queue_scripts:
        return None
    queue, word = host.workflow.queue, command.words[0]
    path = command.path(word)
    name, *subcommand = queue.command.split() or [""]

    def is_script(wanted: str) -> bool:
        return is_named(path, wanted) or word == posixpath.basename(wanted)

    if is_script(name) and list(command.args[: len(subcommand)]) == subcommand:
        outcome = _queue(host, command, shell)
    elif any(map(is_script, queue.allocators)):
        outcome = _allocator(host, command, shell)
    elif is_script(queue.release):
        host.note("release", host.chain_to(command, "releases the GPUs"))
        outcome = Outcome()
    else:
        return None
    host.needs_host = True
    if ".github/" in path and host.read(path) is None:
        host.missing(command, path)
    return outcome


def _granted(variable: str) -> str:
    return unknown(variable) + GRANTED + NOT_EMPTY


def _allocator(host: StepHost, command: Command, shell: Shell) -> Outcome:
    gpus = next(filter(None, (whole_number(w.rpartition("=")[2]) for w in command.args)), None)
    chain = host.chain_to(command, "takes GPUs")
    host.update(grant=Grant(gpus, chain))
    source = host.read(command.path(command.words[0]))
    path, text = (source.path, source.text) if source else ("", "")
    also = [name for name in sorted(visible_variables()) if f"{name}=" in text]
    claim = Claim("allocator", chain, command.program, gpus, script_path=path)
    host.trace.claims.append(claim)
    for name in (host.workflow.queue.devices, *also):
        host.written[ENV_FILE][name] = _granted(name)
        shell.state.set(name, _granted(name))
        shell.state.exported |= {name}
    return Outcome(Status.LIKELY, _granted(host.workflow.queue.devices))


def _queue(host: StepHost, command: Command, shell: Shell) -> Outcome:
    if command.args[:1] in (("--help",), ("-h",), ("--version",)):
        return Outcome()
    has_task_syntax = host.workflow.queue.has_task_syntax
    own_words = len(host.workflow.queue.command.split())
    arguments = read_arguments(command.words, has_task_syntax, own_words)
    source = host.read(command.path(command.words[0])) if has_task_syntax else None
    sets_one_variable = has_task_syntax and not (
        source and any(name in source.text for name in visible_variables())
    )

    def chain_at(index: int, message: str) -> Chain:
        return host.chain(command.calls, command.span_of(index), message)

    tasks = []
    for request in arguments.requests:
        shell.budget.spend(10)  # one command may queue any number of tasks
        text = " ".join(command.words[index] for index in request.command)
        chain = chain_at(request.at, "queues the task")
        tasks.append(Task(request.name, request.ranks, chain, command=text))
        if request.command:
            grant = Grant(request.ranks, chain, arguments.remote, sets_one_variable)
            _task(host, command, shell, request, grant)
    mistakes = tuple((cause, chain_at(at, "here")) for cause, at in arguments.mistakes)
    chain = host.chain_to(command, "calls the queue")
    host.trace.queue_calls.append(QueueCall(chain, tuple(tasks), mistakes, arguments.remote))
    return Outcome()


def _task(host: StepHost, command: Command, shell: Shell, request: TaskWords, grant: Grant) -> None:
    env = {**command.env, host.workflow.queue.devices: _granted(host.workflow.queue.devices)}
    if grant.remote:  # a scheduler sets the visible list itself
        env["CUDA_VISIBLE_DEVICES"] = _granted("CUDA_VISIBLE_DEVICES")
    inner = command.after(request.command[0])._replace(env=env)
    if host.workflow.queue.has_task_syntax and (folder := in_project(command.cwd)) is not None:
        inner = inner._replace(cwd=posixpath.normpath(f"{TASK_COPY}/{folder}"))
    outer = host.state
    host.update(grant=grant)
    with host.inside(outer.container and outer.container._replace(passes_grant=True)):
        if request.is_shell:
            script = command.script.nested(inner.words[0], *inner.extents[0])
            shell.spawn(script, inner._replace(extents=inner.extents[:1]))
        else:
            with shell.process(inner):
                shell.run_command(inner)
    host.update(grant=outer.grant)
