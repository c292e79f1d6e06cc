"""Follows pixi."""

from labelcheck import limits
from labelcheck.formats.dependencies.conda import (
    Environment,
    PixiManifest,
    read_pixi_lock,
)
from labelcheck.images.from_dockerfile import environments
from labelcheck.images.from_dockerfile.installers import solver
from labelcheck.images.from_dockerfile.installers.invocation import Invocation, follows
from labelcheck.images.from_dockerfile.installers.python import pip
from labelcheck.images.from_dockerfile.installers.python.gathering import Gathering


@follows("pixi", is_installer=True)
def pixi(call: Invocation) -> None:
    """Install an environment from `pixi.lock`, or else from the manifest."""
    options = call.options("pixi")
    verb = "".join(options.positional[:1])
    if verb == "add" or options.positional[:2] == ["global", "install"]:
        call.unread(f"`pixi {verb}` is not followed")
    if verb not in ("install", "run", "shell-hook"):
        return
    # The words after a task's name belong to the task.
    options = call.options("pixi", start=options.operands[0] + 1, stop_at_operand=True)
    root = call.path(options.last("--manifest-path") or ".")
    root = root.rpartition("/")[0] if root.endswith(".toml") else root.rstrip("/")
    names = options.all("-e", "--environment") or ["default"]
    if options.has("-a", "--all") and (manifest := _manifest(call, root)):
        names += manifest.environments
    for name in names:
        prefix = f"{root}/.pixi/envs/{name}"
        if environments.exists(call.state, prefix):
            continue
        if found := _environment(call, root, name):
            environments.create(call.state, prefix, environments.CONDA, is_new=True)
            call.state.settings.pythons[prefix] = ""
            solver.Solver(call, found).install(prefix, site := call.site(prefix))
            if found.pip is not None:
                pip.finish(Gathering(call, "uv").add(found.pip, root), site)


def _manifest(call: Invocation, root: str) -> PixiManifest | None:
    name = "pixi.toml" if call.files.file(f"{root}/pixi.toml") else "pyproject.toml"
    return call.read(f"{root}/{name}", PixiManifest)


def _environment(call: Invocation, root: str, name: str) -> Environment | None:
    if call.files.file(path := f"{root}/pixi.lock"):
        locked = call.read(path, read_pixi_lock, limits.TABLE_BYTES)
        return None if locked is None else locked.get(name, Environment((), resolved=True))
    manifest = _manifest(call, root)
    return manifest.environment(name) if manifest else None
