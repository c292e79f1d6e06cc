"""Which function follows which program."""

import re
from collections.abc import Callable

from labelcheck.images.from_dockerfile.installers import (
    archives,
    compilers,
    conda,
    file_commands,
    pixi,
    system,
    unfollowed,
)
from labelcheck.images.from_dockerfile.installers.invocation import Invocation
from labelcheck.images.from_dockerfile.installers.python import pip

Tool = Callable[[Invocation], None]
CONDAS = ("conda", "mamba", "micromamba")
_VERSIONED = re.compile(r"(pip|python|pypy|cmake)[\d.]*")


def _project_tool(call: Invocation) -> None:
    from labelcheck.images.from_dockerfile.installers.python import projects

    tool: Tool = getattr(projects, call.command.program)
    tool(call)


TOOLS: dict[str, Tool] = {
    # Installers
    "pip": pip.pip,
    "pipx": pip.pipx,
    "build": pip.build,
    **dict.fromkeys(("venv", "virtualenv"), pip.virtualenv),
    **dict.fromkeys(("uv", "poetry", "pdm", "pipenv", "micropipenv"), _project_tool),
    **dict.fromkeys((*CONDAS, "conda-lock"), conda.conda),
    **dict.fromkeys(system.MANAGERS, system.packages),
    **dict.fromkeys(compilers.PROGRAMS, compilers.compiler),
    **dict.fromkeys(unfollowed.PROGRAMS, unfollowed.installer),
    "pixi": pixi.pixi,
    # Files
    **dict.fromkeys(("git", "curl", "wget"), unfollowed.download),
    **dict.fromkeys(("cp", "mv", "ln", "install", "rsync"), file_commands.copy),
    **dict.fromkeys(("rm", "unlink"), file_commands.remove),
    "mkdir": file_commands.make_folders,
    "sed": file_commands.sed,
    # Archives
    **dict.fromkeys(("tar", "bsdtar"), archives.tar),
    "zip": archives.zip_,
    "unzip": archives.unzip,
    "conda-pack": conda.pack,
    "venv-pack": archives.venv_pack,
    **dict.fromkeys(archives.COMPRESSORS, archives.compress),
    **dict.fromkeys(archives.BUNDLERS, archives.bundle),
}


def plain_name(program: str) -> str:
    """`pip` for `pip3.12`."""
    match = _VERSIONED.fullmatch(program)
    return match[1].replace("pypy", "python") if match else program
