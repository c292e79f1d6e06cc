"""The flags of `docker build` and its kin, as a Build."""

import re
from collections.abc import Callable, Iterable

from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import Options
from labelcheck.formats.build import Build, NamedContext, Written, in_order, platform_of, pushes
from labelcheck.source import Span
from labelcheck.unknowns import origins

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


def described_build(
    command: Command,
    options: Options,
    dockerfile: str,
    variable: Callable[[str], str | None],
    folder: str | None,
) -> Build:
    """All but the context. `variable` reads the environment, and `folder` is the current one."""
    args = build_args(options.all("--build-arg"), variable)
    labels = key_values(options.all("--label"))
    contexts = key_values(options.all("--build-context"))
    has_list = any(_HOLDS_BUILD_ARGS.search(o) for w in options.positional for o in origins(w))
    tags = options.all("-t", "--tag")
    # Following both sides of undecided branches can pair a tag with the wrong file or argument.
    flags = ("-f", "--file", "--target", "--build-arg")
    is_mixed = not command.varying.isdisjoint((*flags, *options.all(*flags)))
    return Build(
        dockerfile=dockerfile,
        target=options.last("--target") or None,
        labels=in_order({key: value or "" for key, value in labels.items()}),
        platform=platform_of(options.all("--platform")),
        named_contexts=in_order(
            {name: NamedContext.parse(text or "", folder) for name, text in contexts.items()}
        ),
        tags=tuple(
            Written(tag, _place_of(tag, command), is_mixed and tag in command.varying)
            for tag in tags
        ),
        origin=command.span,
        is_pushed=options.has("--push") or pushes(options.all("-o", "--output")),
        has_unknown_args=has_list or options.has("--build-arg-file"),
    ).with_args(args)


def build_args(
    words: Iterable[str], variable: Callable[[str], str | None]
) -> dict[str, str | None]:
    """Return build arguments by name. One with no value takes that of the variable."""
    pairs = key_values(words).items()
    return {key: variable(key) if value is None else value for key, value in pairs}


def key_values(words: Iterable[str]) -> dict[str, str | None]:
    """Of words like `KEY=value`. A bare `KEY` has None."""
    pairs = (word.partition("=") for word in words)
    return {key: value if equals else None for key, equals, value in pairs}


def _place_of(value: str, command: Command) -> Span:
    index = next(at for at, word in enumerate(command.words) if word.endswith(value))
    return command.span_of(index)
