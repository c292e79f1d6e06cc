"""Follows the commands that pack, unpack, compress or bundle files."""

import posixpath
from collections.abc import Sequence

from labelcheck.analysis.shell.options import read_options
from labelcheck.data import load_data
from labelcheck.images.from_dockerfile.files.entries import (
    Archive,
    Folder,
    as_folder,
    merge,
)
from labelcheck.images.from_dockerfile.files.filesystem import ANY_PATH, absolute
from labelcheck.images.from_dockerfile.installers.invocation import (
    Invocation,
    follows,
    valued_flags,
)


def _pack(call: Invocation, words: Sequence[str], excluded: Sequence[str] = ()) -> Archive:
    """Return an archive of what `words` name. Members keep the paths by which they are named."""
    members = call.files.view()
    for word in words:
        start = "/" if word.startswith(("/", "~")) else call.command.cwd
        for path, entry in call.files.take(call.path(word), True, call.command.certain):
            name = absolute("/", posixpath.relpath(path, start))
            entry = members.without(entry, excluded)
            members.place(path, entry, posixpath.dirname(name), inside=name != "/")
    return Archive(members.root)


def _unpack(call: Invocation, name: str, folder: str, depth: int, is_whole: bool) -> None:
    """Unpack an archive, or `-` for standard input, without its first `depth` folders."""
    files = call.files
    if name == "-":
        name = next((file for sign, file in call.command.redirections if sign == "<"), name)
    found = [call.state.piped] if name == "-" else [e for _, e in files.take(call.path(name))]
    call.state.piped = None
    for archive in found or [None]:
        if not isinstance(archive, Archive):
            files.graft(folder, Folder(unplaced=as_folder(archive).unplaced, has_download=True))
            continue
        members, certain = files.view(archive.members), call.command.certain
        for path, entry in members.take("/" + "*/" * depth, True, certain and is_whole):
            if isinstance(entry, Folder):
                files.place(path, entry, folder, inside=False)


@follows("tar bsdtar")
def tar(call: Invocation) -> None:
    options = read_options(_with_dashes(call.words), valued_flags("tar"))
    name, members = options.last("-f", "--file") or "-", options.positional
    folder = call.path(options.last("-C", "--directory") or ".")
    if options.has("-x", "--extract", "--get"):
        strip = options.last("--strip-components", "--strip") or ""
        depth = int(strip) if strip.isdecimal() and len(strip) < 3 else 0
        _unpack(call, name, folder, depth, not (members or options.has("--exclude")))
    elif options.has("-c", "--create", "-r", "--append"):
        if options.has("-T", "--files-from"):
            members.append(ANY_PATH)
        archive = _pack(call.inside(folder), members, options.all("--exclude"))
        old = call.files.get(call.path(name))
        if options.has("-r", "--append") and isinstance(old, Archive):
            archive = Archive(as_folder(merge(old.members, archive.members)))
        if name == "-":
            call.state.piped = archive
        else:
            call.files.put(call.path(name), archive)


def _with_dashes(words: Sequence[str]) -> list[str]:
    """Rewrite tar's old option style: `tar xfz a` becomes `tar -x -f a -z`."""
    program, *rest = words
    if not rest or rest[0].startswith("-"):
        return list(words)
    spelt = [program]
    for letter in rest.pop(0):
        spelt.append(f"-{letter}")
        if rest and spelt[-1] in valued_flags("tar"):
            spelt.append(rest.pop(0))
    return spelt + rest


@follows("zip")
def zip_(call: Invocation) -> None:
    end = call.words.index("-x") if "-x" in call.words else len(call.words)
    name, *members = read_options(call.words[:end], ()).positional or [""]
    if members:
        path = call.path(name if "." in posixpath.basename(name) else f"{name}.zip")
        call.files.put(path, _pack(call, members, call.words[end + 1 :]))


@follows("unzip")
def unzip(call: Invocation) -> None:
    options = call.options("-d", "-P")
    if options.positional and not options.has("-l", "-t", "-p"):
        name, *members = options.positional
        _unpack(call, name, call.path(options.last("-d") or "."), 0, not members)


@follows(" ".join(load_data("installers")["compressors"]))
def compress(call: Invocation) -> None:
    """Rename an archive, since compression changes nothing that matters here."""
    program, options = call.command.program, call.options("-o", "-T", "-p")
    suffix = load_data("installers")["compressors"].get(program, "")
    expands = "un" in program or options.has("-d", "--decompress")
    for path in (path for word in options.positional for path in call.files.glob(call.path(word))):
        if not isinstance(archive := call.files.get(path), Archive):
            continue
        if program.endswith("cat") or options.has("-c", "--stdout"):
            call.state.piped = archive
            continue
        if options.has("--rm") or not (suffix == ".zst" or options.has("-k", "--keep")):
            call.files.put(path, None)
        renamed = path.removesuffix(suffix).replace(".tgz", ".tar") if expands else path + suffix
        call.files.put(call.path(options.last("-o") or renamed), archive)


@follows("venv-pack")
def pack_environment(call: Invocation, prefix: str = "") -> None:
    """Pack the environment at `prefix`, or else the one that `-p` names, or the active one."""
    options = call.options("conda")
    prefix = prefix or call.path(options.last("-p", "--prefix") or call.prefix())
    name = options.last("-o", "--output") or f"{posixpath.basename(prefix)}.tar.gz"
    call.files.put(call.path(name), _pack(call.inside(prefix), ["."]))


@follows("pyinstaller PyInstaller nuitka pex shiv zipapp virtualenv-clone")
@follows("7z 7za cpio mksquashfs tarfile zipfile")
def bundle(call: Invocation) -> None:
    """Assume that the tool may put a copy of any package anywhere."""
    call.files.spread(call.files.root)
