"""What `docker compose build` builds, with the files and the environment that it is given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from labelcheck.analysis.shell.options import Options
from labelcheck.builds.docker_cli import key_values
from labelcheck.errors import InputError
from labelcheck.formats.build import Build
from labelcheck.formats.compose.reader import ComposeReader


def builds_of_command(
    reader: ComposeReader,
    options: Options,
    services: Sequence[str],
    environment: Mapping[str, str],
    name_of: Callable[[str], str | None],
) -> Iterator[Build]:
    """`name_of` gives the project's name for a path on the command line."""
    directory = options.last("--project-directory")
    folder = name_of(directory or ".")
    named = options.all("-f", "--file") or environment.get("COMPOSE_FILE", "").split(":")
    given = [name_of(each) for each in named if each]
    paths = list(filter(None, given)) or reader.default_paths(folder or "")
    if folder is None or not paths or None in given:
        return
    env_files = list(filter(None, map(name_of, options.all("--env-file"))))
    profiles = {*options.all("--profile"), *environment.get("COMPOSE_PROFILES", "").split(",")}
    args = key_values(options.all("--build-arg"))
    args = {key: environment.get(key) if value is None else value for key, value in args.items()}
    with suppress(InputError):  # a file's faults are reported where it is read for itself
        project = reader.load(paths, environment, folder if directory else None, env_files)
        for name, service in project.services.items():
            is_active = not service.profiles or not profiles.isdisjoint((*service.profiles, "*"))
            if (name in services if services else is_active) and (
                build := project.build_of(service)
            ):
                yield build.with_args(args)._replace(is_pushed=options.has("--push"))
