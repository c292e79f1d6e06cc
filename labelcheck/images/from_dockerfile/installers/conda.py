"""Follows conda, mamba, micromamba and conda-lock."""

import posixpath
import re
from collections.abc import Mapping

from labelcheck import limits
from labelcheck.analysis.shell.options import Options
from labelcheck.formats.dependencies.conda import (
    Environment,
    parse_specification,
    read_environment,
    read_list,
)
from labelcheck.images.from_dockerfile import environments
from labelcheck.images.from_dockerfile.environments import CONDA
from labelcheck.images.from_dockerfile.files.filesystem import absolute
from labelcheck.images.from_dockerfile.installers import archives, solver
from labelcheck.images.from_dockerfile.installers.invocation import Invocation, follows
from labelcheck.images.from_dockerfile.installers.python import pip
from labelcheck.images.from_dockerfile.installers.python.gathering import Gathering
from labelcheck.images.from_dockerfile.installers.system import names_its_packages
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge import catalogue
from labelcheck.knowledge.pypi import normalise

_CONFIGURATIONS = ("~/.condarc", "/opt/conda/.condarc", "/etc/conda/.condarc")
_PYTHON = re.compile(r"(?<![\w-])python *==? *(3\.\d+)")
_CHANNEL = re.compile(r"conda-forge|defaults|pytorch")
_DISTRIBUTION = re.compile(r"miniconda|anaconda|miniforge|mambaforge", re.IGNORECASE)


def note_download(call: Invocation, url: str) -> None:
    if match := _DISTRIBUTION.search(posixpath.basename(url)):
        call.state.settings.conda_installer = match[0].lower()


def note_installer(call: Invocation) -> None:
    """Record conda's root if a script runs with `-b`, as conda's installers do."""
    note_download(call, call.words[0])
    options, name = call.options("-p"), call.state.settings.conda_installer
    usual = name and ("~/mambaforge" if name == "mambaforge" else f"~/{name}3")
    if options.has("-b") and (folder := options.last("-p") or usual):
        call.state.conda_root = call.path(folder.replace("~", call.state.home))
        environments.create(call.state, call.state.conda_root, CONDA, is_new=True)
        call.state.settings.pythons[call.state.conda_root] = ""


def _prefix_named(state: StageState, env: Mapping[str, str], name: str) -> str:
    """Return the prefix of an environment that is given by name or by prefix."""
    root = env.get("MAMBA_ROOT_PREFIX") or state.conda_root or environments.USUAL_CONDA_ROOT
    return absolute("/", root if name in ("base", "root") else absolute(f"{root}/envs", name))


def activation(state: StageState, env: Mapping[str, str], name: str) -> dict[str, str]:
    return environments.activation(state, env, _prefix_named(state, env, name), CONDA)


def _find_root(call: Invocation, options: Options) -> None:
    """Record conda's root, from an option, a variable or the program's own path."""
    state, program = call.state, call.words[0]
    if root := options.last("-r", "--root-prefix") or call.env.get("MAMBA_ROOT_PREFIX"):
        state.conda_root = call.path(root)
    elif "bin/" in program and call.command.program in ("conda", "mamba"):
        state.conda_root = environments.prefix_of(call.files.resolve(call.path(program)))
    if "/" not in program and (call.command.program != "micromamba" or not state.conda_root):
        # conda is on PATH, so its Python is too.
        state.python = _prefix_named(state, call.env, "base")


@follows(
    "conda mamba micromamba conda-lock conda-pack", is_installer=True, is_exact=names_its_packages
)
def conda(call: Invocation) -> None:
    options = call.options("conda")
    is_env = options.positional[:1] == ["env"]
    if is_env:
        options = options._replace(operands=options.operands[1:])
    verb, *operands = options.positional or [""]
    if options.has("--dry-run", "--help", "-h", "--download-only"):
        return
    _find_root(call, options)
    files, certain = call.files, call.command.certain
    if verb == "pack" or call.command.program == "conda-pack":
        archives.pack_environment(call, _prefix(call, options))
    elif verb == "rename" and operands:
        _clone(call, _prefix(call, options), _prefix_named(call.state, call.env, operands[-1]))
        files.remove(_prefix(call, options), certain)
    elif original := options.last("--clone"):
        _clone(call, _prefix_named(call.state, call.env, original), _prefix(call, options))
    elif verb in ("create", "install", "update"):
        _install(call, options, is_env)
    elif verb in ("remove", "uninstall") and (is_env or options.has("--all")):
        files.remove(_prefix(call, options), certain)
    elif verb in ("remove", "uninstall"):
        entries = ((name, catalogue.find("conda", normalise(name))) for name in operands)
        names = {(entry and entry.alias) or name for name, entry in entries}
        call.site(_prefix(call, options)).uninstall(call.state, names, call.span, certain)
    elif verb == "config" and "channels" in operands and "--remove" not in call.words:
        added, known = operands[-1].split(), call.state.settings.conda_channels
        goes_last = "--append" in call.words or "append" in operands
        call.state.settings.conda_channels = (*known, *added) if goes_last else (*added, *known)


def _clone(call: Invocation, original: str, prefix: str) -> None:
    for path, entry in call.files.take(original, certain=call.command.certain):
        call.files.place(path, call.files.without(entry, ["envs"]), prefix, inside=False)


def _prefix(call: Invocation, options: Options, written: str = "") -> str:
    """Return the environment that the command names, or else its file's, or else the active one."""
    if prefix := options.last("-p", "--prefix"):
        return call.path(prefix)
    if name := options.last("-n", "--name") or written:
        return _prefix_named(call.state, call.env, name)
    active = call.prefix()
    is_conda = call.files.get(f"{active}/{CONDA}") is not None
    return active if is_conda else _prefix_named(call.state, call.env, "base")


def _install(call: Invocation, options: Options, is_env: bool) -> None:
    names, operands = options.all("-f", "--file"), options.operands[1:]
    if is_env or call.command.program == "conda-lock":
        files = [call.words[at] for at in operands if call.words[at].endswith((".yml", ".yaml"))]
        usual = "environment.yml" if is_env else "conda-lock.yml"
        names, operands = names or files or [usual], []
    paths = [call.path(name) for name in names]
    read = [(path, _read(call, path)) for path in paths]
    found = [(path, each) for path, each in read if each is not None]
    prefix = _prefix(call, options, next((each.name for _, each in found if each.name), ""))
    is_new = options.positional[0] == "create"
    environments.create(call.state, prefix, CONDA, is_new)
    named = (parse_specification(call.words[at], call.command.span_of(at)) for at in operands)
    packages = list(filter(None, named))
    for path, each in found:
        packages += [p._replace(certain=not call.is_edited(path)) for p in each.packages]
    texts = " ".join([*call.words, *map(call.text, paths)])
    if python := _PYTHON.search(texts):
        call.note_python(prefix, python[1])
    elif is_new or is_env:
        call.state.settings.pythons.setdefault(prefix, "")
    site = call.site(prefix)
    if not (call.state.conda_root or options.has("-p", "--prefix")):  # the root is only assumed
        site = site._replace(alternatives=("/",))
    if packages:
        channels = options.all("-c", "--channel") + [c for _, e in found for c in e.channels]
        if not options.has("--override-channels"):
            channels += _usual_channels(call)
        resolved = options.has("--no-deps") or any(each.resolved for _, each in found)
        merged = Environment(tuple(packages), channels=tuple(channels), resolved=resolved)
        solver.Solver(call, merged).install(prefix, site)
    for path, each in found:
        if each.pip is not None:  # conda runs `pip install -U` from the file's folder
            folder = posixpath.dirname(path)
            gathering = Gathering(call.inside(folder), "pip").add(each.pip, folder)
            pip.finish(gathering, site, Options([("-U", "")], [], ()))


def _read(call: Invocation, path: str) -> Environment | None:
    if not path.endswith((".yml", ".yaml")):
        return call.read(path, read_list)
    limit = limits.TABLE_BYTES if "lock" in posixpath.basename(path) else limits.SOURCE_BYTES
    return call.read(path, read_environment, limit)


def _usual_channels(call: Invocation) -> list[str]:
    settings = call.state.settings
    channels = list(settings.conda_channels)
    for path in _CONFIGURATIONS:
        channels += _CHANNEL.findall(call.text(call.path(path)))
    is_forge = "mamba" in call.command.program or "forge" in settings.conda_installer
    return [*channels, "conda-forge" if is_forge or call.state.base.forge else "defaults"]
