"""Follows compilers and build tools by their flags alone, which can turn a GPU backend on."""

import posixpath
import re
from collections.abc import Sequence

from labelcheck.data import load_data
from labelcheck.images.facts import Compilation, InstalledPackage
from labelcheck.images.from_dockerfile.environments import Site
from labelcheck.images.from_dockerfile.files.entries import as_folder
from labelcheck.images.from_dockerfile.files.filesystem import absolute
from labelcheck.images.from_dockerfile.installers.invocation import Invocation, follows
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge.gpu_words import backend_switch
from labelcheck.knowledge.releases import listed_name, resolve
from labelcheck.source import Span
from labelcheck.unknowns import is_known

_OUTPUTS = ("-o", "-B", "-C", "--target-dir", "--out", "--root")
_PREFIX = re.compile(r"(?:^| )(?:--prefix[= ]|-D ?CMAKE_INSTALL_PREFIX(?::PATH)?=|PREFIX=)(\S+)")
_STAGING = re.compile(r"\bDESTDIR=(\S+)")


@follows("cmake make ninja meson configure nvcc cargo maturin", is_exact=lambda _: False)
def compiler(call: Invocation) -> None:
    words, program = list(call.command.args), call.command.program
    if program in ("cargo", "maturin"):
        features = call.options("-F", "--features").all("-F", "--features")
        words = [f"{name}=on" for text in features for name in re.split("[ ,]", text)]
    settings = call.build_settings()
    switch = ("nvcc", "CUDA") if program == "nvcc" else backend_switch(settings + words)
    if switch and "--version" not in words and "-V" not in words:
        _compile(call, *switch, " ".join(settings + words))
        if listed := _architectures(call):
            _record(call, Compilation(call.span, "this program", None, None, listed))
    text = " ".join([*settings, *call.command.args])
    if prefix := _PREFIX.search(text):
        call.state.settings.install_prefix = call.path(prefix[1])
    if {"install", "--install", "install/strip"}.intersection(call.words):
        staging = _STAGING.search(text)
        _install(call, call.path(staging[1]) if staging else "/")


def _compile(call: Invocation, flag: str, backend: str, flags: str) -> None:
    linking = load_data("libraries")["linking"]
    loads_cuda = re.search(linking["shared"], flag) and not re.search(linking["static"], flags)
    cuda = compiler_cuda(call.state) if loads_cuda else None
    program = InstalledPackage(
        f"a {backend} program",
        "either" if backend == "GPU" else "gpu",
        call.span,
        f"{flag} compiles a program for {'some GPU' if backend == 'GPU' else backend}",
        manager="compiler",
        cuda=cuda,
        needs=frozenset(["cuda"] if cuda else []),
    ).doubted(unless=call.command.certain)
    program = call.state.announce(program)
    for folder in map(call.path, (".", *call.options(*_OUTPUTS).all(*_OUTPUTS))):
        if folder == "/":
            call.files.put(absolute(folder, program.name), program)
        else:
            call.files.scatter(folder, [program])
    # The build's own rules, which are not read, may write it anywhere else.
    call.files.scatter("/", [program.doubted()])


def _install(call: Invocation, root: str) -> None:
    """Follow `make install` and the like, which copy what was compiled in or near this folder."""
    here = call.command.cwd.rstrip("/") + "/"
    programs = [
        each
        for path, each in call.files.packages("compiler")
        if each not in as_folder(call.files.get("/")).unplaced
        if f"{path}/".startswith(here) or here.startswith(f"{path}/")
    ]
    prefix = call.state.settings.install_prefix
    call.files.scatter(absolute(root, prefix.lstrip("/")), programs)


def note_extensions(call: Invocation, sources: Sequence[tuple[str, Span]], site: Site) -> None:
    """Record which of an install's folders, repositories and packages compile CUDA code."""
    listed = _architectures(call)
    for source, span in sources:
        setup = call.text(f"{source}/setup.py") if source.startswith("/") else ""
        url = call.state.settings.clones.get(source, source)
        name = posixpath.basename(url.partition("#")[0].rstrip("/")).partition("@")[0]
        name = name.removesuffix(".git")
        release = resolve(listed_name(name) or "")
        is_extension = "CUDAExtension" in setup or bool(release and release.compiles)
        is_unseen = not call.files.file(f"{source}/pyproject.toml") and not setup
        is_asked = call.is_on("FORCE_CUDA") or "TORCH_CUDA_ARCH_LIST" in call.command.env
        if is_extension or (listed and (setup or is_unseen)):
            torch = site.packages(call.state).get("torch")
            against = torch if is_extension or is_asked else None
            _record(call, Compilation(span, name or source, _nvcc(call.state), against, listed))


def _record(call: Invocation, compilation: Compilation) -> None:
    call.state.compilations = tuple(dict.fromkeys((*call.state.compilations, compilation)))


def _architectures(call: Invocation) -> tuple[str, str] | None:
    """Return the name and value of the setting that lists the GPUs to compile for."""
    words = " ".join([*call.words, *call.build_settings()])
    given = {**call.env, **dict(re.findall(r"""-D(\w+)=["']?([^\s"']+)""", words))}
    for name in load_data("installers")["architecture_lists"].split():
        if (value := given.get(name)) and is_known(value):
            items = re.findall(r"[^\s;,]+", value)
            ptx = "" if name.startswith("TORCH") else "+PTX"  # what a bare number implies
            return name, " ".join(each + ptx if each.isdecimal() else each for each in items)
    return None


def may_have_nvcc(state: StageState) -> bool:
    """Return False if the stage is known to have no CUDA compiler."""
    supplies = (each.supply for _, each in state.files.packages())
    return state.base.nvcc is not False or any(each and each.nvcc for each in supplies)


def compiler_cuda(state: StageState) -> tuple[int, int] | None:
    found = _nvcc(state)
    return (found[0], found[1]) if found and found[1:] else None


def _nvcc(state: StageState) -> tuple[int, ...] | None:
    """Return the CUDA version of the stage's compiler, if the stage has exactly one."""
    supplies = (each.supply for _, each in state.files.packages())
    found = {each.cuda for each in supplies if each and each.nvcc}
    if state.base.nvcc is not False:
        found.add(state.base.cuda)
    return found.pop() if len(found) == 1 else None
