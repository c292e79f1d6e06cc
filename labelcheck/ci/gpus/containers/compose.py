"""Turns `docker compose run`, `up` and `exec` into the docker commands that they stand for."""

import posixpath
from collections.abc import Sequence

from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import Options, read_options
from labelcheck.analysis.shell.process import Shell
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.ci.gpus.containers.services import RunnableService
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.knowledge.tools import names


def as_docker_commands(host: StepHost, command: Command, shell: Shell) -> list[Command]:
    """Empty unless it is such a command, for services that can be read."""
    start = 1 if command.program.endswith("-compose") else 2
    if start == 2 and command.args[:1] != ("compose",):
        return []
    valued = names("containers", "compose_valued")
    outer = read_options(command.words, valued, start, stop_at_operand=True)
    verb = "".join(outer.positional[:1])
    if verb not in ("run", "up", "exec"):
        return []
    options = read_options(command.words, valued, outer.operands[0] + 1, verb != "up")
    environment = shell.environment(command)
    named = outer.all("-f", "--file") or environment.get("COMPOSE_FILE", "").split(":")
    paths = [host.name_of(command.path(each)) for each in named if each]
    folder = host.name_of(command.cwd)
    if None in paths or (folder is None and not paths):
        return []
    services = host.project.services(list(filter(None, paths)), folder or "", environment)
    if verb == "up":
        started = options.positional or [name for name, s in services.items() if not s.has_profile]
        detach = ("-d",) * options.has("-d", "--detach", "--wait")
        return [
            _command(
                command, _run(name, services[name], detach), len(command.words), services[name]
            )
            for name in started
            if name in services
        ]
    name = "".join(options.positional[:1])
    if name not in services:
        return []
    rest, flags = options.operands[0] + 1, _docker_flags(options)
    if verb == "exec":
        return [_command(command, ("docker", "exec", *flags, name), rest)]
    service = services[name]
    if options.has("--entrypoint"):
        service = service._replace(entrypoint=(), command=())
    return [_command(command, _run(name, service, flags), rest, service)]


def _docker_flags(options: Options) -> list[str]:
    shared = ("-e", "--env", "-v", "--volume", "-w", "--workdir", "--entrypoint")
    flags = [word for flag in options.flags if flag[0] in shared for word in flag]
    return flags + ["-d"] * options.has("-d", "--detach")


def _run(name: str, service: RunnableService, flags: Sequence[str]) -> tuple[str, ...]:
    mounts = (f"--volume={posixpath.join(WORKSPACE, ours)}:{to}" for ours, to in service.mounts)
    options = (f"--name={name}", *service.flags, *mounts, *flags)
    return ("docker", "run", *options, service.image, *service.entrypoint)


def _command(
    written: Command, head: tuple[str, ...], rest: int, service: RunnableService | None = None
) -> Command:
    """The words that come from the Compose file take the place of those before `rest`."""
    if service and rest == len(written.words):
        head += service.command
    extent = (written.extents[0][0], written.extents[rest - 1][1])
    return written._replace(
        words=(*head, *written.words[rest:]),
        extents=(*[extent] * len(head), *written.extents[rest:]),
    )
