"""Follows the tools that install a project from its own files: uv, Poetry, PDM and Pipenv."""

import posixpath
import re
from collections.abc import Iterator

from labelcheck import limits
from labelcheck.analysis.shell.options import Options, read_options
from labelcheck.data import load_data
from labelcheck.formats.dependencies import pyproject
from labelcheck.formats.dependencies.locks import LockFile, read_lock
from labelcheck.formats.dependencies.pyproject import DEV, MAIN, PythonProject, Section
from labelcheck.formats.dependencies.requirements import (
    INDEX_OPTIONS,
    Include,
    Requirement,
    listing_of,
)
from labelcheck.formats.dependencies.tables import strings, table
from labelcheck.formats.dependencies.versions import allows, pinned
from labelcheck.images.from_dockerfile import environments
from labelcheck.images.from_dockerfile.environments import Site
from labelcheck.images.from_dockerfile.files.filesystem import absolute
from labelcheck.images.from_dockerfile.installers.invocation import (
    Invocation,
    follows,
    valued_flags,
)
from labelcheck.images.from_dockerfile.installers.python import pip
from labelcheck.images.from_dockerfile.installers.python.gathering import Gathering
from labelcheck.knowledge.pypi import normalise
from labelcheck.unknowns import is_known, show

# What each of micropipenv's methods reads, in the order in which it tries them.
_METHODS = {"pipenv": "Pipfile.lock", "poetry": "poetry.lock", "requirements": "requirements.txt"}


@follows("uv", is_installer=True)
def uv(call: Invocation) -> None:
    options = call.options("pip", "uv")
    verb, *operands = options.positional or [""]
    if verb == "run":  # the words after the program's name belong to that program
        options = call.options("pip", "uv", start=options.operands[0] + 1, stop_at_operand=True)
    if folder := options.last("--directory"):
        call = call.inside(call.path(folder))
    rest = options._replace(operands=options.operands[1:])
    if verb == "pip":
        pip.run_verb(call, rest, "uv", _uv_pip_prefix(call, options))
    elif verb == "tool" and operands[:1] == ["install"]:
        tools = call.path(call.env.get("UV_TOOL_DIR", "~/.local/share/uv/tools"))
        pip.run_verb(call, rest, "uv", f"{tools}/tool")
    elif verb == "build":
        pip.build(call)
    elif verb == "venv":
        usual = call.env.get("UV_PROJECT_ENVIRONMENT", ".venv")
        pip.virtualenv(call, options.operands[0] + 1, usual)
    elif verb in ("sync", "export", "add") or (verb == "run" and _syncs_first(call, options)):
        _uv_project(call, options, verb)


def _syncs_first(call: Invocation, options: Options) -> bool:
    declined = options.has("--no-sync", "--no-project", "--script") or call.is_on("UV_NO_SYNC")
    return not declined and bool(call.files.file(absolute(_root(call, options), "pyproject.toml")))


def _uv_pip_prefix(call: Invocation, options: Options) -> str:
    python = options.last("-p", "--python") or call.env.get("UV_PYTHON", "")
    if "/" in python:
        return call.prefix(python) if "/bin/" in python else call.path(python)
    if options.has("--system") or call.is_on("UV_SYSTEM_PYTHON"):
        return call.system_prefix()
    if active := call.env.get("VIRTUAL_ENV"):
        return call.path(active)
    if environments.exists(call.state, call.path(".venv")):
        return call.path(".venv")
    return call.prefix()


def _root(call: Invocation, options: Options) -> str:
    """Return the nearest folder with a `pyproject.toml`, searching upward."""
    paths = call.paths_upward("pyproject.toml", start=options.last("--project") or ".")
    return posixpath.dirname(next(filter(call.files.file, paths), paths[0]))


def _uv_project(call: Invocation, options: Options, verb: str) -> None:
    root, gathering = _root(call, options), Gathering(call, "uv")
    if project := gathering.open_project(root):
        wanted = _uv_sections(call, options, project)
        # An index given to the command makes uv resolve afresh, unless the lock is frozen.
        overrides = options.has(*INDEX_OPTIONS, "--no-sources")
        is_fixed = options.has("--frozen", "--locked") or not overrides
        path = absolute(root, "uv.lock")
        if not (is_fixed and call.files.file(path)):
            gathering.add_project(project, root, wanted)
        elif lock := call.read(path, read_lock, limits.TABLE_BYTES):
            _add_uv_lock(gathering, options, project.name, lock, wanted)
        # The operands of `run` belong to the program that it runs.
        own = options._replace(operands=[]) if verb == "run" else options
        _doubt_unknown_words(gathering, own, project)
    if verb == "add":
        gathering.ask(pip.asked(call, options))
    left_out = set(map(normalise, options.all("--no-install-package", "--no-emit-package")))
    gathering.requirements = [each for each in gathering.requirements if each.name not in left_out]
    if verb == "export":
        pip.export(gathering, options)
        return
    active = call.env.get("VIRTUAL_ENV") if options.has("--active") else None
    prefix = absolute(root, active or call.env.get("UV_PROJECT_ENVIRONMENT") or ".venv")
    call = gathering.call = call.inside(root)
    call.note_python(prefix, options.last("-p", "--python"), is_uv=True)
    environments.create(call.state, prefix, environments.VENV, is_new=True)
    is_exact = verb == "sync" and project is not None and not options.has("--inexact")
    options.flags.append(("--reinstall", ""))  # uv resolves without regard to what is installed
    pip.finish(gathering, call.site(prefix), options, exact=is_exact)


def _doubt_unknown_words(gathering: Gathering, options: Options, project: PythonProject) -> None:
    """Make every requirement uncertain if an unknown word may name extras, groups or indexes."""
    optional = [each for key, items in project.sections.items() if key != MAIN for each in items]
    words = pip.unknown_words(options)
    if optional:
        chosen = options.all(*load_data("installers")["selecting_flags"].split())
        words += [name for name in chosen if not is_known(name)]
    if words:
        call = gathering.call
        gathering.requirements = [each._replace(certain=False) for each in gathering.requirements]
        what = f"`{show(words[0])}` may choose extras, groups or indexes"
        call.state.unread(call.span, what, False)
        if listing_of(optional).requirements:
            call.state.doubt(call.span, what)


def _project_site(call: Invocation, root: str, in_project: bool, elsewhere: str) -> Site:
    """Return the active environment's site, or the project's, or else one the tool may make."""
    own = absolute(root, ".venv")
    if active := call.env.get("VIRTUAL_ENV"):
        return call.site(call.path(active))
    if in_project or environments.exists(call.state, own):
        environments.create(call.state, own, environments.VENV, is_new=True)
        return call.site(own)
    site = call.site(call.prefix())
    return site._replace(alternatives=(*site.alternatives, own, call.path(elsewhere)))


def _names(options: Options, *flags: str) -> list[str]:
    return [
        normalise(name) for text in options.all(*flags) for name in text.replace(",", " ").split()
    ]


def _uv_sections(call: Invocation, options: Options, project: PythonProject) -> list[Section]:
    if only := _names(options, "--only-group") + (["dev"] if options.has("--only-dev") else []):
        return [("group", name) for name in only]
    default = table(project.tool, "uv").get("default-groups", ["dev"])
    groups = [] if options.has("--no-default-groups") else list(map(normalise, strings(default)))
    if options.has("--all-groups") or (default == "all" and groups):
        groups = project.names("group")
    dropped = _names(options, "--no-group")
    if options.has("--no-dev") or call.is_on("UV_NO_DEV"):
        dropped.append("dev")
    extras = project.names("extra") if options.has("--all-extras") else _names(options, "--extra")
    declined = _names(options, "--no-extra")
    return [
        MAIN,
        *(("extra", name) for name in extras if name not in declined),
        *(("group", name) for name in groups + _names(options, "--group") if name not in dropped),
    ]


def _add_uv_lock(
    gathering: Gathering, options: Options, name: str, lock: LockFile, wanted: list[Section]
) -> None:
    """Add what the lock holds for the project `name`, or for the members that the options pick."""
    names = _names(options, "--package") or [name]
    members = [each for each in lock.packages if each.folder]
    if not options.has("--all-packages"):
        members = [each for each in members if each.requirement.name in names] or members
    roots = [edge for each in members for section in wanted for edge in each.edges.get(section, [])]
    # This is how a lock's markers spell the extras and groups that conflict with each other.
    switches = {
        f"{kind}-{len(each.requirement.name)}-{each.requirement.name}-{title}"
        for each in members
        for kind, title in wanted
    }
    gathering.add_locked(lock, roots, switches)


@follows("poetry", is_installer=True)
def poetry(call: Invocation) -> None:
    options = call.options("poetry")
    verb, *operands = options.positional or [""]
    if verb == "config" and len(operands) == 2:
        call.state.settings.poetry[operands[0]] = operands[1]
    elif verb == "build":
        pip.build(call)
    if verb not in ("install", "sync", "update", "export", "add") or options.has("--dry-run"):
        return
    root = call.path(options.last("-C", "--directory", "-P", "--project") or ".")
    gathering = Gathering(call, "poetry")
    if project := gathering.open_project(root):
        wanted = list(_poetry_sections(options, project, verb))
        _add_locked(gathering, project, absolute(root, "poetry.lock"), wanted)
        _doubt_unknown_words(gathering, options, project)
    if verb == "add":
        gathering.ask(pip.asked(call, options))
    if verb == "export":
        pip.export(gathering, options)
    else:
        pip.finish(gathering, _poetry_site(call, root), exact=verb == "sync")


def _poetry_sections(options: Options, project: PythonProject, verb: str) -> Iterator[Section]:
    declared = {normalise(k): v for k, v in table(project.tool, "poetry", "group").items()}
    usual = [name for name in project.names("group") if not table(declared, name).get("optional")]
    usual = [] if verb == "export" else usual
    groups = project.names("group") if options.has("--all-groups") else usual
    groups = _names(options, "--only") or ["main", *groups, *_names(options, "--with")]
    dropped = _names(options, "--without") + (["dev"] if options.has("--no-dev") else [])
    if not options.has("--only-root"):
        yield from (MAIN if n == "main" else ("group", n) for n in groups if n not in dropped)
    extras = _names(options, "-E", "--extras")
    if options.has("--all-extras"):
        extras = project.names("extra")
    for name in extras:
        yield "extra", name


def _poetry_site(call: Invocation, root: str) -> Site:
    def setting(name: str) -> str:
        variable = "POETRY_VIRTUALENVS_" + name.upper().replace("-", "_")
        written = re.search(rf"\b{name} *= *(\w+)", call.text(absolute(root, "poetry.toml")))
        configured = call.state.settings.poetry.get(f"virtualenvs.{name}", "")
        return call.env.get(variable, written[1] if written else configured)

    if setting("create").lower() in ("0", "false"):
        return call.site(call.prefix())
    in_project = setting("in-project").lower() in ("1", "true")
    cache = call.env.get("POETRY_CACHE_DIR", "~/.cache/pypoetry")
    return _project_site(call, root, in_project, setting("path") or cache)


def _add_locked(
    gathering: Gathering, project: PythonProject, path: str, wanted: list[Section]
) -> None:
    """Add a project's dependencies, as the lock at `path` resolves them if there is one."""
    call, root = gathering.call, posixpath.dirname(path)
    if not call.files.file(path):
        gathering.add_project(project, root, wanted)
    elif lock := call.read(path, read_lock, limits.TABLE_BYTES):
        items = list(gathering.declared(project, root, wanted))
        # `==2.5.1` also allows `2.5.1+cpu`, so only a pin with a suffix picks one locked package.
        roots = [
            each._replace(specifier=f"=={pin}" if "+" in (pin := pinned(each.specifier)) else "")
            for each in items
            if isinstance(each, Requirement)
        ]
        folders = {each.path for each in items if isinstance(each, Include)}
        local = [p for p in lock.packages if p.folder and absolute(root, p.folder) in folders]
        roots += [Requirement(each.requirement.name, call.span) for each in local]
        gathering.add_locked(lock, roots, [name for _, name in wanted])


@follows("pdm", is_installer=True)
def pdm(call: Invocation) -> None:
    options = call.options("-G", "--group", "--with", "-o", "--output", "-f", "-p")
    verb, root = "".join(options.positional[:1]), call.command.cwd
    if verb not in ("install", "sync", "export"):
        return
    gathering = Gathering(call, "pdm")
    if project := gathering.open_project(root):
        names = _names(options, "-G", "--group", "--with")
        wanted = [s for s in project.sections if s == MAIN or s[1] in names or ":all" in names]
        _add_locked(gathering, project, absolute(root, "pdm.lock"), wanted)
        _doubt_unknown_words(gathering, options, project)
    if verb == "export":
        pip.export(gathering, options)
    else:
        pip.finish(gathering, _project_site(call, root, True, ""))


@follows("pipenv", is_installer=True)
def pipenv(call: Invocation) -> None:
    options = call.options("--python", "--categories", "-r", "--requirements")
    verb, root = "".join(options.positional[:1]), call.command.cwd
    if verb not in ("install", "sync", "requirements"):
        return
    gathering = Gathering(call, "pipenv").ask(pip.asked(call, options))
    wanted, path = _pipenv_sections(options), absolute(root, "Pipfile")
    adds = len(options.positional) > 1 or options.has("-r", "--requirements")
    has_lock = call.files.file(f"{path}.lock") and not (adds or options.has("--skip-lock"))
    needs_pipfile = call.files.file(path) or not adds
    if has_lock and (verb != "install" or _keeps_lock(call, options, path, wanted)):
        _add_pipfile_lock(gathering, options, root)
    elif needs_pipfile and (project := call.read(path, pyproject.read_pipfile)):
        gathering.add_project(project, root, wanted)
        _doubt_unknown_words(gathering, options, project)
    if verb == "requirements":
        pip.export(gathering, options)
    elif options.has("--system"):
        pip.finish(gathering, call.site(call.prefix()))
    else:
        elsewhere = call.env.get("WORKON_HOME", "~/.local/share/virtualenvs")
        site = _project_site(call, root, call.is_on("PIPENV_VENV_IN_PROJECT"), elsewhere)
        pip.finish(gathering, site)


def _pipenv_sections(options: Options) -> list[Section]:
    named = [pyproject.pipenv_section(name) for name in _names(options, "--categories")]
    return named or ([MAIN, DEV] if options.has("-d", "--dev") else [MAIN])


def _keeps_lock(call: Invocation, options: Options, pipfile: str, wanted: list[Section]) -> bool:
    """Return whether `pipenv install` uses the lock, which it replaces if the Pipfile differs."""
    if options.has("--deploy", "--ignore-pipfile") or not call.files.file(pipfile):
        return True
    project = call.read(pipfile, pyproject.read_pipfile)
    lock = call.read(f"{pipfile}.lock", pyproject.read_pipfile_lock, limits.LOCK_CHARS)
    if not (project and lock):
        return False
    declared, locked = (
        listing_of([item for items in each.select(wanted).values() for item in items]).requirements
        for each in (project, lock)
    )
    by_name = {each.name: each for each in locked}
    return all(
        (found := by_name.get(each.name))
        and each.registry in ("", found.registry)
        and (not each.specifier or allows(each.specifier, pinned(found.specifier)))
        for each in declared
    )


def _add_pipfile_lock(gathering: Gathering, options: Options, root: str) -> None:
    call, path = gathering.call, absolute(root, "Pipfile.lock")
    if lock := call.read(path, pyproject.read_pipfile_lock, limits.LOCK_CHARS):
        gathering.ask(gathering.declared(lock, root, _pipenv_sections(options)), resolved=True)
        _doubt_unknown_words(gathering, options, lock)


@follows("micropipenv", is_installer=True)
def micropipenv(call: Invocation) -> None:
    """Hand the nearest lock or requirements file to pip, with the words after `--`."""
    options = call.options("--method")
    verb = "".join(options.positional[:1])
    if verb not in ("install", "requirements", "req"):
        return
    method = options.last("--method") or call.env.get("MICROPIPENV_METHOD", "")
    names = [_METHODS[method]] if method in _METHODS else list(_METHODS.values())
    paths = call.paths_upward(*names)
    path = next(filter(call.files.file, paths), paths[0])
    gathering, (root, name) = Gathering(call, "pipenv"), posixpath.split(path)
    if name == "Pipfile.lock":
        _add_pipfile_lock(gathering, options, root)
    elif name == "requirements.txt":
        gathering = Gathering(call, "pip").ask([Include("requirements", path, call.span)])
    elif project := (gathering := Gathering(call, "poetry")).open_project(root):
        _add_locked(gathering, project, path, _pipenv_sections(options))
    for_pip = read_options(options.positional, valued_flags("pip"))
    if verb == "install":
        pip.finish(gathering, call.site(call.prefix()), for_pip)
    else:
        pip.export(gathering, for_pip)
