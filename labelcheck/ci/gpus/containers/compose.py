"""Turns `docker compose run`, `up` and `exec` into the docker commands that they stand for."""

import posixpath
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import read_options
from labelcheck.analysis.shell.process import Shell
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.findings import Note
from labelcheck.formats.build import local_path
from labelcheck.formats.compose.loading import Service
from labelcheck.formats.compose.reader import ComposeReader
from labelcheck.formats.compose.requests import requests_of
from labelcheck.formats.compose.values import Setting
from labelcheck.knowledge.tools import names
from labelcheck.unknowns import is_known, unknown

_SHARED_FLAGS = ("-e", "--env", "-v", "--volume", "-w", "--workdir", "--entrypoint")


class DockerCommands(NamedTuple):
    """What one Compose command stands for."""

    commands: Sequence[Command] = ()
    requests: Sequence[Note] = ()  # where the services that it starts ask for GPUs


def as_docker_commands(
    command: Command,
    shell: Shell,
    name_of: Callable[[str], str | None],
    reader: ComposeReader,
) -> DockerCommands:
    """Return the docker commands for a Compose command; none if its services cannot be read."""
    start = 1 if command.program.endswith("-compose") else 2
    if start == 2 and command.args[:1] != ("compose",):
        return DockerCommands()
    valued = names("containers", "compose_valued")
    outer = read_options(command.words, valued, start, stop_at_operand=True)
    verb = "".join(outer.positional[:1])
    if verb not in ("run", "up", "exec"):
        return DockerCommands()
    options = read_options(command.words, valued, outer.operands[0] + 1, verb != "up")
    services = reader.selected(
        outer,
        options.positional if verb == "up" else options.positional[:1],
        shell.environment(command),
        lambda word: name_of(command.path(word)),
    )
    flags = [word for flag in options.flags if flag[0] in _SHARED_FLAGS for word in flag]
    if options.has("-d", "--detach", "--wait"):
        flags.append("-d")
    if verb == "up":
        end = len(command.words)
        runs = [_replacing(command, end, _run(service, flags, ())) for service in services]
        return DockerCommands(runs, _requests(services))
    if not (services and options.operands):
        return DockerCommands()
    if verb == "exec":
        words, started = ["docker", "exec", *flags, services[0].name], []
    else:
        words, started = _run(services[0], flags, options.positional[1:]), [services[0]]
    return DockerCommands([_replacing(command, options.operands[0] + 1, words)], _requests(started))


def _requests(services: Iterable[Service]) -> list[Note]:
    """Return a note at each request for GPUs, with the flag by which findings refer to it."""
    return [
        Note(request.span, f"for service `{service.name}`, this means `{request.flag}`")
        for service in services
        for request in requests_of(service.settings)
        if is_known(request.flag)
    ]


def _run(service: Service, flags: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """Return the words of the `docker run` that starts a service, up to the given `arguments`."""
    settings = service.settings
    image = settings.text_at("image") or f"compose/{unknown('IMAGE')}"
    words = ["docker", "run", f"--name={service.name}", *_flags(settings), *flags, image]
    if "--entrypoint" not in flags:
        words += _words(settings.get("entrypoint"))
        if not arguments:
            words += _words(settings.get("command"))
    return words


def _flags(service: Setting) -> Iterator[str]:
    yield from (request.flag for request in requests_of(service))
    for key, flag in (("privileged", "--privileged"), ("working_dir", "--workdir")):
        if text := service.text_at(key):
            yield f"{flag}={text}"
    for device in service.items_at("devices"):
        if not is_known(device.text[:1]):  # It may be a GPU.
            yield f"--device={device.text}"
    for name, value in service.fields_at("environment").items():
        yield f"--env={name}" if value.kind == "null" else f"--env={name}={value.text}"
    if service.get("env_file"):
        yield "--env-file=.env"
    for volume in service.items_at("volumes"):
        source, target = [*volume.text.split(":"), ""][:2]
        source, target = source or volume.text_at("source"), target or volume.text_at("target")
        if source.startswith(".") and (path := local_path(volume.folder, source)) is not None:
            yield f"--volume={posixpath.join(WORKSPACE, path)}:{target}"


def _words(value: Setting | None) -> list[str]:
    if value is None:
        return []
    try:
        return [item.text for item in value.items] or shlex.split(value.text)
    except ValueError:  # A quote is not closed.
        return [unknown("COMMAND")]


def _replacing(command: Command, count: int, words: Sequence[str]) -> Command:
    """Return the command with `words` in place of its first `count` words."""
    extent = (command.extents[0][0], command.extents[count - 1][1])
    return command._replace(
        words=(*words, *command.words[count:]),
        extents=(*[extent] * len(words), *command.extents[count:]),
    )
