"""Reads the flags of `docker build`, and of the programs that imitate it, into a Build."""

import re
from collections.abc import Callable, Iterable, Iterator

from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import Options
from labelcheck.formats.build import (
    Build,
    NamedContext,
    Written,
    exports_files,
    in_order,
    platform_of,
    pushes,
)
from labelcheck.unknowns import is_known, origins

# The flags that take a value, of `build`, `bake` and `compose` alike.
VALUED = frozenset(
    {"-f", "--file", "-t", "--tag", "--target", "--build-arg", "--label", "--platform", "-o"}
    | {"--output", "--cache-from", "--cache-to", "--secret", "--ssh", "--network", "--progress"}
    | {"--add-host", "--build-context", "--builder", "--iidfile", "--metadata-file", "--shm-size"}
    | {"--ulimit", "-m", "--memory", "--allow", "--annotation", "--attest", "--format", "-H"}
    | {"--host", "--config", "--context", "--isolation", "--no-cache-filter", "--storage-driver"}
    | {"--set", "--var", "--env-file", "--project-directory", "-p", "--project-name", "--profile"}
    | {"--build-arg-file", "--call", "--manifest", "--arch"}
)
_HOLDS_BUILD_ARGS = re.compile(r"build_?args?$", re.IGNORECASE)


def with_flags(
    build: Build, options: Options, variable: Callable[[str], str | None], folder: str | None
) -> list[Build]:
    """Return the build with what its flags add, or [] if it exports files and not an image.

    `variable` reads the environment, and `folder` is the current folder.
    """
    outputs = options.all("-o", "--output")
    if exports_files(outputs):
        return []
    labels = _key_values(options.all("--label")).items()
    contexts = _key_values(options.all("--build-context")).items()
    has_list = any(_HOLDS_BUILD_ARGS.search(o) for w in options.positional for o in origins(w))
    build = build._replace(
        target=options.last("--target") or None,
        labels=in_order({key: value or "" for key, value in labels if is_known(key)}),
        platform=platform_of(options.all("--platform")),
        named_contexts=in_order({k: NamedContext.parse(v or "", folder) for k, v in contexts}),
        is_pushed=options.has("--push") or pushes(outputs),
        has_unknown_args=has_list or options.has("--build-arg-file"),
    )
    return [build.with_args(build_args(options, variable))]


def build_args(options: Options, variable: Callable[[str], str | None]) -> dict[str, str | None]:
    """Return the build arguments by name. One with no value takes that of the variable."""
    pairs = _key_values(options.all("--build-arg")).items()
    return {key: variable(key) if value is None else value for key, value in pairs}


def tags_of(command: Command, options: Options) -> Iterator[Written]:
    # Following both sides of undecided branches can pair a tag with the wrong file or argument.
    flags = ("-f", "--file", "--target", "--build-arg")
    is_mixed = not command.varying.isdisjoint((*flags, *options.all(*flags)))
    for tag in options.all("-t", "--tag"):
        index = next(at for at, word in enumerate(command.words) if word.endswith(tag))
        yield Written(tag, command.span_of(index), is_mixed and tag in command.varying)


def _key_values(words: Iterable[str]) -> dict[str, str | None]:
    """Parse words like `KEY=value`. A bare `KEY` has the value None."""
    pairs = (word.partition("=") for word in words)
    return {key: value if equals else None for key, equals, value in pairs}
