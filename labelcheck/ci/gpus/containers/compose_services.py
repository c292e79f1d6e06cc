"""A Compose project's services, each as the `docker run` that would start it."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from labelcheck.ci.gpus.containers.services import RunnableService
from labelcheck.errors import InputError
from labelcheck.formats.build import local_path
from labelcheck.formats.compose.reader import ComposeReader
from labelcheck.formats.compose.values import Value
from labelcheck.unknowns import unknown


def runnable_services(
    reader: ComposeReader, paths: Sequence[str], folder: str, environment: Mapping[str, str]
) -> dict[str, RunnableService]:
    paths = paths or reader.default_paths(folder)
    try:
        services = reader.load(paths, environment).services if paths else {}
        return {name: _runnable(each.settings, each.profiles) for name, each in services.items()}
    except (InputError, ValueError):  # a file's faults are reported where it is read for itself
        return {}


def _runnable(service: Value, profiles: Sequence[str]) -> RunnableService:
    return RunnableService(
        flags=tuple(_flags(service)),
        mounts=tuple(_mounts(service)),
        image=service.text_at("image") or f"compose/{unknown('IMAGE')}",
        entrypoint=_words(service.get("entrypoint")),
        command=_words(service.get("command")),
        has_profile=bool(profiles),
    )


def _words(value: Value | None) -> tuple[str, ...]:
    """Raises ValueError for a quote that is not closed."""
    if value is None:
        return ()
    return tuple(item.text for item in value.items) or tuple(shlex.split(value.text))


def _flags(service: Value) -> Iterator[str]:
    reserved = service.items_at("deploy", "resources", "reservations", "devices")
    for device in (*reserved, *service.items_at("gpus")):
        ids = ",".join(each.text for each in device.items_at("device_ids"))
        count = device.text_at("count")
        yield f"--gpus=device={ids}" if ids else f"--gpus={re.sub('^(-1)?$', 'all', count)}"
    for key in ("gpus", "runtime", "privileged", "working_dir"):
        if text := service.text_at(key):
            yield f"--{key.replace('working_dir', 'workdir')}={text}"
    for device in service.items_at("devices"):
        yield f"--device={device.text or device.text_at('source')}"
    for name, value in service.fields_at("environment").items():
        yield f"--env={name}" + f"={value.text}" * (value.kind != "null")
    if service.get("env_file"):
        yield "--env-file=.env"


def _mounts(service: Value) -> Iterator[tuple[str, str]]:
    for volume in service.items_at("volumes"):
        source, target = [*volume.text.split(":"), ""][:2]
        source, target = source or volume.text_at("source"), target or volume.text_at("target")
        if source.startswith(".") and (path := local_path(volume.folder, source)) is not None:
            yield path, target
