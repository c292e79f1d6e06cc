"""Compilers and build tools. Only their flags are read: one can turn a GPU backend on."""

import posixpath
import re
from collections.abc import Sequence

from labelcheck.analysis.shell.options import read_options
from labelcheck.data import load_data
from labelcheck.images.from_dockerfile.environments import Site
from labelcheck.images.from_dockerfile.files.entries import as_folder
from labelcheck.images.from_dockerfile.files.filesystem import absolute
from labelcheck.images.from_dockerfile.installers.invocation import Invocation
from labelcheck.images.from_dockerfile.model import Compilation, InstalledPackage
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge.gpu_words import backend_switch
from labelcheck.knowledge.releases import listed_name, resolve
from labelcheck.source import Span
from labelcheck.unknowns import is_known

PROGRAMS = ("cmake", "make", "ninja", "meson", "configure", "nvcc", "cargo", "maturin")
_OUTPUTS = ("-o", "-B", "-C", "--target-dir", "--out", "--root")
_PREFIX = re.compile(r"(?:^| )(?:--prefix[= ]|-D ?CMAKE_INSTALL_PREFIX(?::PATH)?=|PREFIX=)(\S+)")
_STAGING = re.compile(r"\bDESTDIR=(\S+)")
_ARCHITECTURE_LISTS = (
    *("TORCH_CUDA_ARCH_LIST", "TCNN_CUDA_ARCHITECTURES"),
    *("CMAKE_CUDA_ARCHITECTURES", "CUDAARCHS", "CUDA_COMPUTE_CAP"),
)


def compiler(call: Invocation) -> None:
    words, program = list(call.command.args), call.command.program
    if program in ("cargo", "maturin"):
        features = read_options(call.words, ("-F", "--features")).all("-F", "--features")
        words = [f"{name}=on" for text in features for name in re.split("[ ,]", text)]
    settings = call.build_settings()
    switch = ("nvcc", "CUDA") if program == "nvcc" else backend_switch(settings + words)
    if switch and "--version" not in words and "-V" not in words:
        _compile(call, *switch, " ".join(settings + words))
        if listed := _architectures(call):
            _note(call, Compilation(call.span, "this program", None, None, listed))
    text = " ".join([*settings, *call.command.args])
    if prefix := _PREFIX.search(text):
        call.state.settings["install prefix"] = call.path(prefix[1])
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
        certain=call.command.certain,
        manager="compiler",
        cuda=cuda,
        needs=frozenset(["cuda"] if cuda else []),
    )
    program = call.state.announce(program)
    for folder in map(call.path, (".", *read_options(call.words, _OUTPUTS).all(*_OUTPUTS))):
        if folder == "/":
            call.files.put(absolute(folder, program.name), program)
        else:
            call.files.scatter(folder, [program])
    # The build's own rules, which are not read, may write it anywhere else.
    call.files.scatter("/", [program._replace(certain=False)])


def _install(call: Invocation, root: str) -> None:
    """`make install` and its like copy what was compiled in or near this folder."""
    here = call.command.cwd.rstrip("/") + "/"
    programs = [
        each
        for path, each in call.files.contents()
        if isinstance(each, InstalledPackage) and each.manager == "compiler"
        if each not in as_folder(call.files.get("/")).unplaced
        if f"{path}/".startswith(here) or here.startswith(f"{path}/")
    ]
    prefix = call.state.settings.get("install prefix", "/usr/local")
    call.files.scatter(absolute(root, prefix.lstrip("/")), programs)


def note_extensions(call: Invocation, sources: Sequence[tuple[str, Span]], site: Site) -> None:
    """Those of an install's folders, repositories and names that compile CUDA code."""
    listed = _architectures(call)
    for source, span in sources:
        setup = call.text(f"{source}/setup.py") if source.startswith("/") else ""
        url = call.state.settings.get(f"clone {source}", source)
        name = posixpath.basename(url.partition("#")[0].rstrip("/")).partition("@")[0]
        name = name.removesuffix(".git")
        release = resolve(listed_name(name) or "")
        is_extension = "CUDAExtension" in setup or bool(release and release.compiles)
        is_unseen = not call.files.file(f"{source}/pyproject.toml") and not setup
        is_asked = call.is_on("FORCE_CUDA") or "TORCH_CUDA_ARCH_LIST" in call.command.env
        if is_extension or (listed and (setup or is_unseen)):
            torch = site.packages(call.state).get("torch")
            against = torch if is_extension or is_asked else None
            _note(call, Compilation(span, name or source, _nvcc(call.state), against, listed))


def _note(call: Invocation, compilation: Compilation) -> None:
    call.state.compilations = tuple(dict.fromkeys((*call.state.compilations, compilation)))


def _architectures(call: Invocation) -> tuple[str, str] | None:
    """The setting that lists the GPUs to compile for. Only PyTorch's leaves PTX out by default."""
    words = " ".join([*call.words, *call.build_settings()])
    given = {**call.env, **dict(re.findall(r"""-D(\w+)=["']?([^\s"']+)""", words))}
    for name in _ARCHITECTURE_LISTS:
        if (value := given.get(name)) and is_known(value):
            items = re.findall(r"[^\s;,]+", value)
            has_ptx = not name.startswith("TORCH")
            return name, " ".join(each + "+PTX" * (has_ptx and each.isdecimal()) for each in items)
    return None


def compiler_cuda(state: StageState) -> tuple[int, int] | None:
    found = _nvcc(state)
    return (found[0], found[1]) if found and found[1:] else None


def _nvcc(state: StageState) -> tuple[int, ...] | None:
    """The CUDA of the stage's one compiler."""
    base = state.base
    supplies = (e.supply for _, e in state.files.contents() if isinstance(e, InstalledPackage))
    found = {each.cuda for each in supplies if each and each.nvcc}
    found |= {base.cuda} if base.nvcc is not False else set()
    return found.pop() if len(found) == 1 else None
