"""Follows the package managers of Linux distributions."""

import re
from fnmatch import fnmatchcase
from typing import cast

from labelcheck.analysis.shell.commands import Command
from labelcheck.images.facts import InstalledPackage
from labelcheck.images.from_dockerfile import environments
from labelcheck.images.from_dockerfile.installers.invocation import Invocation, follows
from labelcheck.knowledge import catalogue
from labelcheck.knowledge.cuda import supplied_by
from labelcheck.knowledge.gpu_words import Kind
from labelcheck.knowledge.pypi import normalise
from labelcheck.unknowns import is_known

_PACKAGE_FILE = re.compile(r"\.(?:deb|rpm|apk|conda|tar\.bz2)$")
_PYTHON = re.compile(r"python(3\.\d+)(?![\d.])")
_CUDA_VERSION = re.compile(r"cuda.*(?<!\d)(\d\d?)-(\d)")


def names_its_packages(command: Command) -> bool:
    """Return whether every word is known, and none is a package file with unseen contents."""
    return all(is_known(word) and not _PACKAGE_FILE.search(word) for word in command.args)


@follows("apt apt-get aptitude dnf microdnf tdnf yum zypper apk", True, names_its_packages)
def system_manager(call: Invocation) -> None:
    options = call.options("system")
    verb, *operands = options.positional or [""]
    if verb in ("remove", "purge", "autoremove", "erase", "del", "rm"):
        unwanted = [
            each
            for _, each in call.files.packages("system")
            if any(fnmatchcase(each.name, word.replace(".", "-")) for word in operands)
        ]
        call.state.uninstall(unwanted, ["/usr", "/opt/rocm*"], call.span, call.command.certain)
    elif verb in ("install", "add", "in") and not options.has("--download-only", "--simulate"):
        for at in options.operands[1:]:
            _install(call, at)


def _install(call: Invocation, index: int) -> None:
    word = call.words[index]
    written, _, version = word.partition("=")
    name = normalise(written.partition(":")[0].rstrip("*"))
    if python := _PYTHON.match(word):
        call.state.settings.system_python = python[1]
    if (entry := catalogue.find("system", name)) and entry.build:
        cuda = _CUDA_VERSION.fullmatch(name)
        package = InstalledPackage(
            name,
            cast(Kind, entry.build),
            call.command.span_of(index),
            f"{name} {'holds GPU libraries' if entry.library else 'may serve a GPU, or not'}",
            cuda=(int(cuda[1]), int(cuda[2])) if cuda else None,
            supplies=frozenset(entry.supplies.split()),
            manager="system",
            supply=supplied_by("system", name, version),
        ).doubted(unless=call.command.certain)
        environments.add_library(call.state, call.state.announce(package))
