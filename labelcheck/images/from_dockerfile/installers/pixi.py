"""pixi: an environment from `pixi.lock`, or else from the manifest."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from labelcheck import limits
from labelcheck.analysis.shell.options import Options, read_options
from labelcheck.files.tomlfile import parse_toml
from labelcheck.formats.dependencies.conda import Environment, parse_specification
from labelcheck.formats.dependencies.listing import RequirementList, line_of
from labelcheck.formats.dependencies.requirements import read_lines
from labelcheck.formats.dependencies.tables import string, strings, table
from labelcheck.images.from_dockerfile import environments
from labelcheck.images.from_dockerfile.environments import CONDA, Site
from labelcheck.images.from_dockerfile.installers import solver
from labelcheck.images.from_dockerfile.installers.invocation import Invocation
from labelcheck.images.from_dockerfile.installers.python import pip
from labelcheck.images.from_dockerfile.installers.python.gathering import Gathering
from labelcheck.source import Source, Span

_VALUED = ("-e", "--environment", "--manifest-path", "-s", "--shell")
_LOCKED = re.compile(r" +- (conda|pypi): (\S+://\S+)")


def pixi(call: Invocation) -> None:
    options = read_options(call.words, _VALUED)
    verb = "".join(options.positional[:1])
    if verb == "add" or options.positional[:2] == ["global", "install"]:
        call.unread(f"`pixi {verb}` is not followed")
    if verb not in ("install", "run", "shell-hook"):
        return
    # What follows the task's name is the task's own.
    options = read_options(call.words, _VALUED, options.operands[0] + 1, stop_at_operand=True)
    root = call.path(options.last("--manifest-path") or ".")
    root = root.rpartition("/")[0] if root.endswith(".toml") else root.rstrip("/")
    names = options.all("-e", "--environment") or ["default"]
    if options.has("-a", "--all"):
        names += call.read(_manifest_in(call, root), _environment_names, call.span) or ()
    for name in names:
        _install(call, root, name)


def _manifest_in(call: Invocation, root: str) -> str:
    path = f"{root}/pixi.toml"
    return path if call.files.file(path) else f"{root}/pyproject.toml"


def _install(call: Invocation, root: str, name: str) -> None:
    prefix, driver = f"{root}/.pixi/envs/{name}", call.env.get("CONDA_OVERRIDE_CUDA", "")
    if environments.exists(call.state, prefix):
        return
    if call.files.file(path := f"{root}/pixi.lock"):
        found = call.read(path, partial(_read_lock, name), call.span, limits.TABLE_BYTES)
    else:
        read = call.read(_manifest_in(call, root), partial(_read_manifest, name), call.span)
        found, driver = (read[0], read[1] or driver) if read else (None, driver)
    if found:
        environments.create_empty(call.state, prefix, CONDA)
        call.state.settings[f"python {prefix}"] = ""
        site = call.site(prefix)
        libraries, certain = Site(f"{prefix}/lib"), call.command.certain
        run = solver.Solve(
            site, libraries, call.span, found.channels, driver, not found.resolved, certain
        )
        solver.install(call.state, found.packages, run)
        gathering = Gathering(call, "uv")
        gathering.add(found.pip or RequirementList(), root)
        pip.finish(call, Options([], [], ()), gathering, site)


def _read_lock(name: str, source: Source) -> Environment:
    """The URLs under `environments.NAME.packages.linux-64`. The rest of a lock is large."""
    environment = platform = ""
    urls: dict[str, list[tuple[str, Span]]] = {"conda": [], "pypi": []}
    for number, line in enumerate(map(str.rstrip, source.lines()), 1):
        if line == "packages:":
            break
        if heading := re.fullmatch(r"(  |      )([\w-]+):", line):
            environment = heading[2] if heading[1] == "  " else environment
            platform = heading[2]
        elif (environment, platform) == (name, "linux-64") and (match := _LOCKED.match(line)):
            urls[match[1]].append((match[2], line_of(source, number)))
    packages = (parse_specification(url, span) for url, span in urls["conda"])
    wheels = read_lines(urls["pypi"])._replace(resolved=True)
    return Environment(tuple(filter(None, packages)), pip=wheels, resolved=True)


def _pixi_table(source: Source) -> dict[str, Any]:
    document = parse_toml(source)
    return table(document, "tool", "pixi") or document


def _environment_names(source: Source) -> list[str]:
    return list(table(_pixi_table(source), "environments"))


def _read_manifest(name: str, source: Source) -> tuple[Environment, str]:
    """The environment, and the CUDA that its system requirements promise."""
    manifest = _pixi_table(source)
    chosen = table(manifest, "environments").get(name, [])
    features = strings(chosen.get("features") if isinstance(chosen, dict) else chosen)
    default = {} if isinstance(chosen, dict) and chosen.get("no-default-feature") else manifest
    parts = [default, *(table(manifest, "feature", feature) for feature in features)]
    parts += [table(part, "target", "linux-64") for part in parts]

    def place(key: str) -> Span:
        found = re.search(rf"""^["']?{re.escape(key)}["']? *=""", source.text, re.MULTILINE)
        return source.span(found.start() if found else 0)

    conda = (
        parse_specification(f"{key} {version or '*'} {string(more, 'build')}", place(key))
        for key, version, more in _entries(parts, "dependencies")
    )
    wheels = tuple(
        each._replace(extras=tuple(strings(more.get("extras"))), registry=string(more, "index"))
        for key, version, more in _entries(parts, "pypi-dependencies")
        for each in read_lines([(key + version.strip("*"), place(key))]).requirements
    )
    heads = [table(manifest, "workspace"), table(manifest, "project"), *parts[1:]]
    channels = tuple(channel for head in heads for channel in strings(head.get("channels")))
    promised = (table(part, "system-requirements").get("cuda") for part in parts)
    environment = Environment(
        tuple(filter(None, conda)), channels=channels, pip=RequirementList(wheels)
    )
    return environment, str(next(filter(None, promised), ""))


def _entries(parts: list[dict[str, Any]], key: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    merged = {name: value for part in parts for name, value in table(part, key).items()}
    for name, value in merged.items():
        more = value if isinstance(value, dict) else {"version": value}
        yield name, string(more, "version"), more
