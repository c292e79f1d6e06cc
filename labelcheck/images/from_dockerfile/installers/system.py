"""The distribution's package managers."""

import re
from fnmatch import fnmatchcase
from typing import cast

from labelcheck.analysis.shell.options import read_options
from labelcheck.images.from_dockerfile import environments
from labelcheck.images.from_dockerfile.installers.invocation import Invocation
from labelcheck.images.from_dockerfile.model import InstalledPackage
from labelcheck.knowledge import catalogue
from labelcheck.knowledge.gpu_words import Kind
from labelcheck.knowledge.libraries import supplied_by

MANAGERS = ("apt", "apt-get", "aptitude", "dnf", "microdnf", "tdnf", "yum", "zypper", "apk")
_VALUED = ("-o", "-t", "-c", "--option", "--virtual", "--repository", "-X", "--enablerepo", "-x")
_PYTHON = re.compile(r"python(3\.\d+)(?![\d.])")
_CUDA_VERSION = re.compile(r"cuda.*(?<!\d)(\d\d?)-(\d)")


def package_name(word: str) -> str:
    return catalogue.normalise(word.partition("=")[0].partition(":")[0].rstrip("*"))


def packages(call: Invocation) -> None:
    options = read_options(call.words, _VALUED)
    verb, *operands = options.positional or [""]
    if verb in ("remove", "purge", "autoremove", "erase", "del", "rm"):
        unwanted = [
            each
            for _, each in call.files.contents()
            if isinstance(each, InstalledPackage) and each.manager == "system"
            if any(fnmatchcase(each.name, word.replace(".", "-")) for word in operands)
        ]
        call.state.uninstall(unwanted, ["/usr", "/opt/rocm*"], call.span, call.command.certain)
    elif verb in ("install", "add", "in") and not options.has("--download-only", "--simulate"):
        for at in options.operands[1:]:
            name = package_name(call.words[at])
            if python := _PYTHON.match(call.words[at]):
                call.state.settings["python"] = python[1]
            if (entry := catalogue.find("system", name)) and entry.build:
                version = _CUDA_VERSION.fullmatch(name)
                meaning = "holds GPU libraries" if entry.library else "may serve a GPU, or not"
                package = InstalledPackage(
                    name,
                    cast(Kind, entry.build),
                    call.command.span_of(at),
                    f"{name} {meaning}",
                    cuda=(int(version[1]), int(version[2])) if version else None,
                    supplies=frozenset(entry.supplies.split()),
                    certain=call.command.certain,
                    manager="system",
                    supply=supplied_by("system", name, call.words[at].partition("=")[2]),
                )
                environments.add_library(call.state, call.state.announce(package))
