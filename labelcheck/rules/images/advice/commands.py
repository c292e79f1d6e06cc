"""Writes commands for the installer that an image already uses."""

import re
from collections.abc import Iterable, Sequence

from labelcheck.images.facts import ImageFacts, InstalledPackage, Installer
from labelcheck.unknowns import is_known

_PLACING = ("-t", "--target", "--prefix", "--root")  # pip cannot uninstall from these folders


def installer_of(package: InstalledPackage, facts: ImageFacts) -> Installer:
    """Return a package's installer, without the environment if the image activates that itself."""
    installer = package.installer
    if installer.program == "uv pip":
        is_active = facts.value_of("VIRTUAL_ENV") == installer.prefix
    else:
        is_active = facts.value_of("PATH").startswith(f"{installer.prefix}/bin:")
    return installer._replace(prefix="") if is_active else installer


def can_write_command(installer: Installer) -> bool:
    """Return whether a command can be written that installs in the same place."""
    words = (installer.program, installer.prefix, *(value for _, value in installer.options))
    return bool(installer.program) and not installer.reads_project and all(map(is_known, words))


def install(installer: Installer, arguments: Iterable[str]) -> str:
    return _command(installer, "install", installer.options, arguments)


def reinstall(installer: Installer, arguments: Iterable[str], uses_cache: bool = True) -> str:
    """Return an install that replaces a package which has the same name."""
    flags = ["--force-reinstall"]
    if not uses_cache:
        flags.append("--no-cache" if installer.program == "uv pip" else "--no-cache-dir")
    return install(installer, [*flags, *arguments])


def after_uninstalling(installer: Installer, names: Sequence[str], command: str) -> str:
    """Return a command, preceded by one that removes these packages."""
    is_uv = installer.program == "uv pip"
    if not names or (not is_uv and any(flag in _PLACING for flag, _ in installer.options)):
        return command
    options = [each for each in installer.options if each[0] != "--user"]
    removal = _command(installer, "uninstall" if is_uv else "uninstall -y", options, names)
    return f"{removal} && {command}"


def _command(
    installer: Installer, verb: str, options: Iterable[tuple[str, str]], arguments: Iterable[str]
) -> str:
    program = installer.program
    words: list[str] = []
    for flag, value in options:
        if flag == "--python" and program != "uv pip":  # pip takes it only before the verb
            program += f" {flag} {_quoted(value)}"
        else:
            words += filter(None, (flag, value))
    if installer.prefix and program == "uv pip":
        words += ["--python", installer.prefix]
    elif installer.prefix:
        program = f"{installer.prefix}/bin/{program}"
    return " ".join([program, verb, *map(_quoted, (*words, *arguments))])


def _quoted(word: str) -> str:
    return word if re.fullmatch(r"[\w./:=+@~-]+", word) else f'"{word}"'
