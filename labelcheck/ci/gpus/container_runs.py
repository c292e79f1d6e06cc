"""Follows a command into the container that runs it."""

from collections.abc import Sequence
from functools import partial

from labelcheck.analysis.facts import Chain, Context, Kill
from labelcheck.analysis.shell.commands import Command, Outcome
from labelcheck.analysis.shell.options import read_options
from labelcheck.analysis.shell.process import Shell
from labelcheck.ci.gpus.allocation.recognition import EVERY_CONTAINER
from labelcheck.ci.gpus.containers.compose import as_docker_commands
from labelcheck.ci.gpus.containers.flags import Caller, ContainerCommand, read_container_command
from labelcheck.ci.gpus.programs import is_unset, note_program
from labelcheck.ci.gpus.scripts import STARTED
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.ci.gpus.visibility import Container, falls_back, fixed_indices, visibility
from labelcheck.findings import Note
from labelcheck.knowledge.tools import names, visible_variables
from labelcheck.unknowns import is_known, taints, unknown


def run_container(
    host: StepHost, command: Command, shell: Shell, requests: Sequence[Note] | None = None
) -> Outcome | None:
    """Follow a command of docker, Compose or the like; return None for any other.

    If the command stands for a Compose service, `requests` are the lines that ask for GPUs.
    """
    program = command.program
    is_compose = program.endswith("-compose")
    is_engine = program in names("containers", "engines")
    if is_engine or is_compose:
        started, lines = as_docker_commands(command, shell, host.name_of, host.workflow.compose)
        if outcomes := [run_container(host, each, shell, lines) for each in started]:
            return outcomes[-1]
    may_be_engine = not is_known(program) and command.args[:1] in (("run",), ("exec",))
    is_sandbox = program in names("containers", "sandboxes")
    if is_compose or not (is_engine or may_be_engine or is_sandbox):
        return None
    host.needs_host = True
    if _is_remote(command, shell):
        return Outcome()
    caller = Caller(
        start=Note(command.span, "starts the container"),
        variable=lambda name: shell.exported_value(name, command),
        environment=partial(shell.environment, command),
        path=command.path,
        grant_variable=host.workflow.queue.devices,
    )
    invocation = read_container_command(command.words, caller)
    if invocation is None:
        return _list_or_stop(host, command, shell)
    if requests is not None:
        container = invocation.container._replace(service=invocation.name)
        invocation = invocation._replace(container=container)
    return _enter(host, command, shell, invocation, requests or ())


def _list_or_stop(host: StepHost, command: Command, shell: Shell) -> Outcome:
    """Follow a command that lists or stops containers."""
    verb, *words = command.args[command.args[:1] == ("container",) :] or ("",)
    options = read_options(words, () if verb == "rm" else ("-f", "--filter", "--format"), start=0)
    if verb in ("ps", "ls") and not options.has("-f", "--filter"):
        return Outcome(output=unknown(command.program) + EVERY_CONTAINER)
    if verb in ("stop", "kill") or (verb == "rm" and options.has("-f", "--force")):
        host.add_fact(Kill(host.chain_to(command, "stops them"), shell.context, " ".join(words)))
    return Outcome()


def _enter(
    host: StepHost,
    command: Command,
    shell: Shell,
    invocation: ContainerCommand,
    requests: Sequence[Note],
) -> Outcome:
    container = flags = invocation.container
    is_exec, at = invocation.action == "exec", invocation.command
    if is_exec:
        shell.reads.add(STARTED)
        container = _exec_target(host, invocation.name, flags)
    chain = host.chain_to(command, "starts the container")
    outer = (shell.exported_value(name, command) for name in sorted(visible_variables()))
    forwarded = list(filter(None, outer))
    if is_exec:  # its own lists were recorded when it was started
        forwarded += [value for name, value in container.env if (name, value) not in flags.env]
    note_selections(host, container, (*chain, *requests), shell.context, not is_exec, forwarded)
    container = _without_unset_lists(host, container, shell)
    fails_without_gpu = container.has_gpus and not (container.if_amd or container.is_sandbox)
    if fails_without_gpu and shell.certain and not (shell.guarded or shell.in_condition):
        host.note("needs-gpu", chain)
    if not container.has_gpus:
        host.trace.bare_containers.add(container.start)
    if not is_exec:
        host.update(started=(*host.state.started, (invocation.name, container)))

    inner = command.after(at)
    if invocation.entrypoint:
        words = (invocation.entrypoint, *inner.words)
        inner = inner._replace(words=words, extents=command.extents[at - 1 :])
    outcome = Outcome()
    with host.inside(container):
        is_mounted = container.workdir and host.name_of(container.workdir) is not None
        cwd = container.workdir if is_mounted else command.cwd
        inner = inner._replace(env={}, cwd=cwd, calls=(*command.calls, command.call("a container")))
        with shell.process(inner, dict(container.env)):
            if inner.words and not inner.words[0].startswith("-"):
                outcome = shell.run_command(inner)
            elif invocation.action == "run":
                note_program(host, command._replace(env={}), shell, "the image's own command")
    # Anything else that it prints depends on the image.
    output = outcome.output if taints(outcome.output or "") else None
    return Outcome(output=output, tests=outcome.tests)


def _without_unset_lists(host: StepHost, container: Container, shell: Shell) -> Container:
    if host.state.grant is None:
        return container
    own = host.workflow.queue.devices
    lists = visible_variables() | {own}
    env = tuple(e for e in container.env if e[0] not in lists or not is_unset(host, e[1], shell))
    devices = tuple(each for each in container.devices if not is_unset(host, each[1], shell))
    return container._replace(
        env=env, devices=devices, passes_grant=container.passes_grant and own in dict(env)
    )


def _is_remote(command: Command, shell: Shell) -> bool:
    """Return whether the daemon may be on another machine than the runner."""
    if command.program in names("containers", "sandboxes"):
        return False
    flags = read_options(command.words, names("containers", "engine_valued"), stop_at_operand=True)
    daemons = flags.all(*names("containers", "daemon_flags")) or [
        command.env.get(name) or shell.value(name) or ""
        for name in names("containers", "daemon_variables")
    ]
    local = tuple(names("containers", "local_daemons"))
    return any(daemon and not daemon.startswith(local) for daemon in daemons)


def _exec_target(host: StepHost, name: str, flags: Container) -> Container:
    """Return the container that a `docker exec` enters, with the variables that it adds."""
    named = [each for known, each in host.state.started if known == name]
    guessed = [
        each for known, each in host.state.started if not is_known(known + name) or not known
    ]
    if not named and not guessed:
        return flags._replace(is_opaque=True)
    found = (named or guessed)[-1]
    readings = [each for each in named or guessed if each.start == found.start]
    views = (visibility(each, dict(each.selections)) for each in readings[:-1])
    may_get_grant = any(view.keeps_to_grant is not False for view in views)
    return found._replace(
        env=tuple((dict(found.env) | dict(flags.env)).items()),
        workdir=flags.workdir or found.workdir,
        is_opaque=found.is_opaque or flags.is_opaque or may_get_grant,
        passes_grant=found.passes_grant or flags.passes_grant,
    )


def note_selections(
    host: StepHost,
    container: Container,
    chain: Chain,
    context: Context,
    is_new: bool = True,
    forwarded: Sequence[str] = (),
) -> None:
    """Record how a container's GPUs are chosen. The `forwarded` lists are recorded already."""
    hiding = names("variables", "isolating")
    for name, value in container.selections:
        if is_new and falls_back(value):
            host.note("fallback", chain)
        if value in forwarded and fixed_indices(value):
            continue
        is_outermost = name.startswith("-") or name in hiding
        with host.inside(None if is_outermost else container):
            if is_new or not is_outermost:
                host.note_gpu_list(name, value, chain, context)
