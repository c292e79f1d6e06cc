"""Records the downloads, scripts and installers that are not followed, and looks for GPU words."""

import posixpath

from labelcheck.formats.dependencies.requirements import Include
from labelcheck.images.from_dockerfile.files.entries import Folder, UnseenFile
from labelcheck.images.from_dockerfile.installers import conda
from labelcheck.images.from_dockerfile.installers.compilers import compiler
from labelcheck.images.from_dockerfile.installers.invocation import Invocation, follows
from labelcheck.images.from_dockerfile.installers.python import pip
from labelcheck.images.from_dockerfile.installers.python.gathering import Gathering
from labelcheck.knowledge.gpu_words import backend_switch

_QUERIES = frozenset({"-l", "-L", "--list", "-q", "-qa", "-Q", "-r", "--remove", "--purge", "-R"})
_OUTPUTS = {"curl": ("-o", "--output"), "wget": ("-O", "--output-document")}


def python_script(call: Invocation) -> None:
    """Handle a Python script whose name says that it installs or builds something."""
    script = call.path(call.words[0])
    if backend_switch([*call.build_settings(), *call.command.args]):
        compiler(call)
    elif script.endswith("/setup.py") and {"install", "develop"} & set(call.words):
        project = Include("project", f"{script}/..", call.span)
        pip.finish(Gathering(call, "pip").ask([project]), call.site(call.prefix()))
    else:
        text = call.text(script)
        call.unread(f"{call.words[0]} is not followed", text if "pip" in text else "")


def missing_script(call: Invocation) -> None:
    conda.note_installer(call)
    if backend_switch(call.command.args):
        compiler(call)
    else:
        call.unread(f"{call.words[0]} is not in the project", call.command.program)


@follows("dpkg rpm pacman amdgpu-install spack", is_exact=lambda _: False)
@follows("bazel go hatch julia R Rscript", is_exact=lambda _: False)
def installer(call: Invocation) -> None:
    if _QUERIES.isdisjoint(call.words) and call.mentions_gpus:
        call.unread(f"what {call.command.program} installs is not followed")


@follows("git curl wget")
def download(call: Invocation) -> None:
    program = call.command.program
    url = next((word for word in call.words if "://" in word or word.startswith("git@")), "")
    name = posixpath.basename(url.partition("?")[0].rstrip("/"))
    if program != "git":
        options = call.options(*_OUTPUTS[program], "-P")
        keeps_name = program == "wget" or options.has("-O", "--remote-name")
        usual = f"{options.last('-P') or '.'}/{name}" if keeps_name else "-"
        path = call.path(output := options.last(*_OUTPUTS[program]) or usual)
        if output != "-" and not call.files.is_folder(path):
            call.files.put(path, UnseenFile())
    elif "clone" in call.words:
        operands = call.options("clone", start=call.words.index("clone") + 1).positional
        folder = operands[-1] if len(operands) > 1 else name.removesuffix(".git")
        call.files.graft(call.path(folder), Folder(has_download=True))
        call.state.settings.clones[call.path(folder)] = url
    else:
        if not {"fetch", "pull", "submodule"}.isdisjoint(call.words):
            call.state.gap(call.span, "what git fetches is not known")
        return
    conda.note_download(call, url)
    # Keys, lists of packages and models hold no code.
    if not url:
        call.state.gap(call.span, f"what {program} fetches is not known")
    elif not url.endswith((".pub", ".gpg", ".asc", ".key", ".pin", ".pt", ".pth", ".onnx")):
        call.state.download(call.span, url)
