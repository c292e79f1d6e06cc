"""Follows pip, pipx and `uv pip`, and finishes the installs of the other Python tools."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from labelcheck.analysis.shell.options import Options, read_options
from labelcheck.data import load_data
from labelcheck.files.tomlfile import parse_toml
from labelcheck.formats.dependencies.requirements import (
    INDEX_OPTIONS,
    Include,
    Item,
    Requirement,
    editable_path,
    parse_requirement,
    read_pip_conf,
)
from labelcheck.formats.dependencies.tables import string, strings, table, tables
from labelcheck.images.facts import InstalledPackage, Installer
from labelcheck.images.from_dockerfile import environments
from labelcheck.images.from_dockerfile.environments import Site, site_packages
from labelcheck.images.from_dockerfile.files.entries import Folder, ProjectWheel, as_folder
from labelcheck.images.from_dockerfile.files.filesystem import ANY_PATH
from labelcheck.images.from_dockerfile.installers.compilers import note_extensions
from labelcheck.images.from_dockerfile.installers.invocation import (
    Invocation,
    follows,
    valued_flags,
)
from labelcheck.images.from_dockerfile.installers.python import wheels
from labelcheck.images.from_dockerfile.installers.python.gathering import Gathering
from labelcheck.images.from_dockerfile.installers.python.indexes import Sources
from labelcheck.images.from_dockerfile.installers.python.resolution import Install
from labelcheck.knowledge.gpu_words import mentions_gpus
from labelcheck.knowledge.pypi import normalise
from labelcheck.unknowns import as_pattern, is_known, unknown

_REINSTALLS = ("--force-reinstall", "--force", "--reinstall", "-I", "--ignore-installed")
_OUTPUTS = ("-o", "--outdir", "--out-dir", "--output")
_CONFIGURATIONS = ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
_NAMING_ENVIRONMENT = (
    "--system",
    "--user",
    "-t",
    "--target",
    "--prefix",
    "--root",
    "-p",
    "--python",
)
_VERSIONED_PIP = re.compile(r"pip(3\.\d+)")
_NO_OPTIONS = Options([], [], ())


@follows("venv virtualenv")
def virtualenv(call: Invocation, start: int = 1, usual: str = "") -> None:
    """Create a virtual environment, in the folder `usual` if the command names none."""
    options = call.options("pip", "--prompt", start=start)
    if folder := next(iter(options.positional), usual):
        prefix = call.path(folder)
        if options.has("--clear") and call.command.certain:
            call.files.put(prefix, None)
        environments.create(call.state, prefix, environments.VENV, is_new=True)
        call.note_python(prefix, options.last("-p", "--python"), call.command.program == "uv")
        if options.has("--system-site-packages"):
            call.state.settings.seeing_system |= {prefix}


@follows("pip", is_installer=True)
def pip(call: Invocation) -> None:
    options = call.options("pip")
    run_verb(call, options, "pip", call.prefix(options.last("--python") or call.words[0]))


@follows("pipx", is_installer=True)
def pipx(call: Invocation) -> None:
    options = call.options("pip", "--pip-args")
    # pipx takes pip's own options as one word.
    words = ["pip", *" ".join(options.all("--pip-args")).split()]
    flags = [*options.flags, *read_options(words, valued_flags("pip")).flags]
    home = call.path(call.env.get("PIPX_HOME", "~/.local/share/pipx"))
    run_verb(call, options._replace(flags=flags), "pip", f"{home}/venvs/tool")


def run_verb(call: Invocation, options: Options, manager: str, prefix: str) -> None:
    """Follow the pip subcommand that the first operand names."""
    verb, *operands = options.positional or [""]
    if options.has("--dry-run", "--help", "-h"):
        return
    if verb in ("install", "sync"):
        install(call, options, manager, prefix)
    elif verb in ("wheel", "download"):
        folder = call.path(options.last("-w", "--wheel-dir", "-d", "--dest") or ".")
        call.files.graft(folder, Folder({"*.whl": ProjectWheel(Folder())}, is_new=True))
        site = Site(folder, holds_wheels=True, python=call.state.python_version(prefix))
        finish(_gather(call, options, manager), site, options)
    elif verb == "compile":
        export(_gather(call, options, manager), options)
    elif verb == "uninstall":
        names = {normalise(re.split(r"[\[=<>]", each)[0]) for each in operands}
        site = call.site(prefix)
        names |= {name for name in site.packages(call.state) if name.partition("[")[0] in names}
        wheels.uninstall(call.state, site, names, call.span, call.command.certain)
        if not all(map(is_known, operands)):  # as from `pip freeze | grep nvidia`
            libraries = {name for name, each in site.packages(call.state).items() if each.supply}
            site.uninstall(call.state, libraries, None, certain=False)
    elif verb == "config" and len(operands) == 3 and operands[0] == "set":
        call.state.settings.pip["--" + operands[1].rpartition(".")[2]] = operands[2]


def install(call: Invocation, options: Options, manager: str, prefix: str) -> None:
    """Install the operands that follow the verb."""
    site = _site(call, options, prefix)
    _install_wheels(call, options, site)
    finish(_gather(call, options, manager), site, options, exact=options.positional[0] == "sync")


def _site(call: Invocation, options: Options, prefix: str) -> Site:
    if options.has("--user") or call.is_on("PIP_USER"):
        prefix = call.path(call.env.get("PYTHONUSERBASE", "~/.local"))
    target = options.last("-t", "--target") or call.env.get("PIP_TARGET")
    other = options.last("--prefix") or call.env.get("PIP_PREFIX")
    root = options.last("--root")
    if not (folder := target or root or other):
        return call.site(prefix)
    if not is_known(folder):
        return call.site(prefix)._replace(alternatives=("/",))
    if target is None:
        target = site_packages(call.path(other) if other else prefix)
        target = call.path(root) + target if root else target
    if call.path(folder) not in environments.SYSTEM_PREFIXES:
        call.files.graft(call.path(folder), Folder(is_new=True))
    return Site(call.path(target), python=call.state.python_version(prefix))


def export(gathering: Gathering, options: Options) -> None:
    """Store what was gathered where the command writes its requirements file."""
    call = gathering.call
    redirected = [name for sign, name in call.command.redirections if sign in (">", "1>")]
    if name := options.last("-o", "--output", "--output-file") or "".join(redirected[-1:]):
        call.files.put(call.path(name), gathering.listing(), follow=True)


def _gather(call: Invocation, options: Options, manager: str) -> Gathering:
    no_deps = options.has("--no-deps", "--no-dependencies") or call.is_on("PIP_NO_DEPS")
    gathering = Gathering(call, manager, dependencies=not no_deps).ask(asked(call, options))
    for group in options.all("--group"):
        if project := gathering.open_project(call.command.cwd):
            wanted = [("group", normalise(group.rpartition(":")[2]))]
            gathering.add_project(project, call.command.cwd, wanted)
    return gathering


def asked(call: Invocation, options: Options) -> Iterator[Item]:
    """Yield the packages, projects and files that a command names after its verb."""
    span, files = call.span, options.all("-r", "--requirement", "--requirements")
    operands = options.operands[1:]
    if options.positional[0] in ("sync", "compile"):  # their operands are files
        files, operands = files + options.positional[1:], []
    named = tuple(map(normalise, options.all("--extra")))
    extras = ("*",) if options.has("--all-extras") else named
    yield from (Include("requirements", name, span, extras) for name in files)
    constraints = options.all("-c", "--constraint", "--constraints", "--override", "--overrides")
    for name in constraints + call.env.get("PIP_CONSTRAINT", "").split():
        yield Include("constraints", name, span)
    words = [(call.words[at], call.command.span_of(at)) for at in operands]
    words += [(editable_path(word), span) for word in options.all("-e", "--editable")]
    for word, place in words:
        # Poetry writes versions as `name@^1.2` or `name@latest`.
        item = parse_requirement(word.replace("@^", ">=").removesuffix("@latest"), place)
        if item is None or not is_known(getattr(item, "name", "")):
            call.state.unread(place, f"`{word}` cannot be followed", mentions_gpus(word))
        else:
            yield from _unless_built(call, item)


def _unless_built(call: Invocation, item: Item) -> Iterator[Item]:
    """Yield an item or, if it names a wheel that the build has made, that wheel's project."""
    written = item.url if isinstance(item, Requirement) else item.path
    paths = call.files.glob(call.path(written)) if written and "://" not in written else []
    wheel = call.files.get(paths[0]) if paths else None
    if not isinstance(wheel, ProjectWheel | InstalledPackage):
        yield item
    elif isinstance(wheel, ProjectWheel) and wheel.source.project:
        yield Include("project", paths[0], item.span, item.extras)


@follows("build")
def build(call: Invocation) -> None:
    """Record the wheel of `python -m build` and the like. Its folder is known, but not its name."""
    folder = call.options(*_OUTPUTS).last(*_OUTPUTS) or "dist"
    source = as_folder(call.files.get(call.command.cwd))
    call.files.put(call.path(f"{folder}/*.whl"), ProjectWheel(source))


def _install_wheels(call: Invocation, options: Options, site: Site) -> None:
    """Install the wheels of an earlier command, which keep the builds chosen there."""
    folders = [*options.all("-f", "--find-links"), *call.env.get("PIP_FIND_LINKS", "").split()]
    folders += [posixpath.dirname(word) for word in options.positional[1:] if "/" in word]
    for folder in dict.fromkeys(call.path(each.removeprefix("file://")) for each in folders):
        for wheel in Site(folder, holds_wheels=True).packages(call.state).values():
            site.add(call.state, wheel)


def finish(
    gathering: Gathering, site: Site, options: Options = _NO_OPTIONS, exact: bool = False
) -> None:
    """Install what was gathered. With `exact`, first remove the environment's other packages."""
    call, state = gathering.call, gathering.call.state
    installer = _installer(call, gathering.manager, site, options)
    site = site._replace(python=installer.python)
    if exact or options.has("--exact"):
        wanted = {each.name for each in gathering.requirements}
        present = site.packages(state)
        replaced = {name for name, each in present.items() if name in wanted or each.indirect}
        site.uninstall(state, replaced, None)
        site.uninstall(state, present, call.span, call.command.certain)
    if gathering.dependencies:
        wheels.doubt_missing_dependencies(state, site)
    sources = _sources(call, options, gathering)
    has_indexes = gathering.options or options.has(*INDEX_OPTIONS)
    if gathering.requirements or sources.build_flags or has_indexes:
        is_selective = options.has("-P", "--upgrade-package", "--reinstall-package")
        run = Install(
            site=site,
            span=call.span,
            manager=gathering.manager,
            sources=sources,
            constraints=gathering.constraints,
            installer=installer,
            upgrades=options.has("-U", "--upgrade") or is_selective,
            forces=gathering.resolved or options.has(*_REINSTALLS),
            follows_dependencies=gathering.dependencies and not gathering.resolved,
            resolved=gathering.resolved,
            certain=call.command.certain,
        )
        wheels.install(state, gathering.requirements, run)
    note_extensions(call, gathering.built_here, site)


def _installer(call: Invocation, manager: str, site: Site, options: Options) -> Installer:
    """Return how to install more where this command does."""
    known = Installer(python=site.python)
    program = call.command.program
    if manager != "pip" and (program != "uv" or "pip" not in call.words):
        return known._replace(program=program, reads_project=True)
    if versioned := _VERSIONED_PIP.fullmatch(program):
        known = known._replace(program=f"python{versioned[1]} -m pip", python=versioned[1])
    elif program in ("uv", "pip3"):
        known = known._replace(program="uv pip" if program == "uv" else program)
    kept = (*_NAMING_ENVIRONMENT, "--break-system-packages")
    known = known._replace(options=tuple(each for each in options.flags if each[0] in kept))
    if options.has(*_NAMING_ENVIRONMENT) or site.folder == site_packages(call.state.python):
        return known
    return known._replace(prefix=site.folder.rpartition("/lib/python3*/")[0])


def unknown_words(options: Options) -> list[str]:
    """Return the operands that are wholly unknown, and so may also be options."""
    unknown = (word for word in options.positional if not is_known(word) and ANY_PATH not in word)
    return [word for word in unknown if not as_pattern(word).strip("*")]


def _sources(call: Invocation, options: Options, gathering: Gathering) -> Sources:
    manager = gathering.manager
    # To pip, `--index` is short for `--index-url`. To uv, it adds an index.
    spellings = INDEX_OPTIONS | ({"--index": "--index-url"} if manager == "pip" else {})
    given = [(spellings[name], url) for name, url in options.flags if name in spellings]
    if "run" not in call.words:  # the operands of `run` belong to another program
        given += [("--extra-index-url", word) for word in unknown_words(options)]
    written = _uv_configuration(call, options) if manager == "uv" else {}
    configured, in_file = list(_configured(call, manager)), list(_uv_indexes(written))
    # The last main index is the one in force, but the first extra one is asked first.
    outer = [
        *(each for each in in_file + configured if each[0] == "--index-url"),
        *(gathering.options if manager != "pip" else ()),
        *given,
        *(each for each in configured + in_file if each[0] != "--index-url"),
    ]
    if manager == "pip":
        for option in gathering.options:
            if option[0] == "--index-url":  # in a file, this option resets the list of indexes
                outer = [each for each in outer if each[0] != "--extra-index-url"]
            outer.append(option)

    def uv_setting(key: str) -> str:
        variable = "UV_" + key.upper().replace("-", "_")
        value = options.last(f"--{key}") or call.env.get(variable) or string(written, key)
        return value if manager == "uv" else ""

    backend = options.all("-C", "--config-settings", "--config-setting")
    return Sources(
        options=outer,
        in_order=manager != "pip" and uv_setting("index-strategy") != "unsafe-best-match",
        backend=uv_setting("torch-backend") if "pip" in call.words else "",
        has_driver=bool(call.env.get("UV_CUDA_DRIVER_VERSION")),
        build_flags=call.build_settings() + [s.replace("cmake.define.", "-D") for s in backend],
    )


def _configured(call: Invocation, manager: str) -> Iterator[tuple[str, str]]:
    """Yield the index options that are set outside the command. uv ignores pip's settings."""
    if manager == "pip":
        named = call.env.get("PIP_CONFIG_FILE", "").split()
        for word in (*_CONFIGURATIONS, *named):
            path = call.path(word)
            is_there = call.files.get(path) is not None
            if is_there and (source := call.reader.source(call.files, path)):
                yield from read_pip_conf(source)
            elif is_there or (word in named and call.files.expected_source(path)):
                yield "--index-url", unknown("index")
        for option, urls in call.state.settings.pip.items():
            if option in INDEX_OPTIONS:
                yield from ((option, url) for url in urls.split())
    for variable, name in load_data("installers")["index_variables"].get(manager, {}).items():
        yield from ((name, url) for url in call.env.get(variable, "").split())


def _uv_configuration(call: Invocation, options: Options) -> dict[str, Any]:
    """Return the nearest `uv.toml` or `[tool.uv]` table, from the current folder upward."""
    if options.has("--no-config") or call.is_on("UV_NO_CONFIG"):
        return {}
    for path in call.paths_upward("uv.toml", "pyproject.toml"):
        route = () if path.endswith("/uv.toml") else ("tool", "uv")
        if not route and call.is_unreadable(path):
            return {"index-url": unknown("index")}
        if call.files.file(path) and (not route or "tool.uv" in call.text(path)):
            written = table(call.read(path, parse_toml), *route)
            return written | table(written, "pip") if "pip" in call.words else written
    return {}


def _uv_indexes(written: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for each in tables(written.get("index")):
        if not each.get("explicit"):
            yield "--index-url" if each.get("default") else "--extra-index-url", string(each, "url")
    for key in ("index-url", "extra-index-url", "find-links"):
        yield from ((f"--{key}", url) for url in strings(written.get(key)))
