"""Commands that pack a subtree into one file, or unpack it."""

import posixpath
from collections.abc import Sequence

from labelcheck.analysis.shell.options import read_options
from labelcheck.images.from_dockerfile.files.entries import (
    Archive,
    Folder,
    as_folder,
    doubted,
    merge,
)
from labelcheck.images.from_dockerfile.files.filesystem import (
    ANY_PATH,
    absolute,
)
from labelcheck.images.from_dockerfile.installers.invocation import Invocation

# Each with the suffix that it adds or takes off.
COMPRESSORS = {
    **dict.fromkeys(("gzip", "pigz", "gunzip", "zcat"), ".gz"),
    **dict.fromkeys(("xz", "unxz", "xzcat"), ".xz"),
    **dict.fromkeys(("bzip2", "bunzip2", "bzcat"), ".bz2"),
    **dict.fromkeys(("zstd", "unzstd", "zstdcat"), ".zst"),
}
BUNDLERS = (
    *("pyinstaller", "PyInstaller", "nuitka", "pex", "shiv", "zipapp", "virtualenv-clone"),
    *("7z", "7za", "cpio", "mksquashfs", "tarfile", "zipfile"),
)
_TAR_VALUED = (
    *("-f", "--file", "-C", "--directory", "-T", "--files-from", "-X", "--exclude-from", "-I"),
    *("--exclude", "--strip-components", "--strip", "--owner", "--group", "--transform"),
)


def pack(call: Invocation, words: Sequence[str], excluded: Sequence[str] = ()) -> Archive:
    """Members keep the paths by which they are named."""
    members = call.files.view()
    for word in words:
        start = "/" if word.startswith(("/", "~")) else call.command.cwd
        for path, entry in call.files.take(call.path(word), True, call.command.certain):
            name = absolute("/", posixpath.relpath(path, start))
            entry = members.without(entry, excluded)
            members.place(path, entry, posixpath.dirname(name), inside=name != "/")
    return Archive(members.root)


def _unpack(call: Invocation, name: str, folder: str, depth: int, is_whole: bool) -> None:
    """`name` is `-` for standard input, and `depth` the number of leading folders to drop."""
    files, state = call.files, call.state
    if name == "-":
        name = next((file for sign, file in call.command.redirections if sign == "<"), name)
    found = [state.piped] if name == "-" else [e for _, e in files.take(call.path(name))]
    state.piped = None
    for archive in found or [None]:
        if not isinstance(archive, Archive):
            unplaced = archive.unplaced if isinstance(archive, Folder) else ()
            files.graft(folder, Folder(unplaced=unplaced, has_download=True))
            continue
        members, certain = files.view(archive.members), call.command.certain
        for path, entry in members.take("/" + "*/" * depth, True, certain and is_whole):
            if isinstance(entry, Folder):
                files.place(path, entry, folder, inside=False)


def tar(call: Invocation) -> None:
    options = read_options(_with_dashes(call.words), _TAR_VALUED)
    name, members = options.last("-f", "--file") or "-", options.positional
    folder = call.path(options.last("-C", "--directory") or ".")
    if options.has("-x", "--extract", "--get"):
        strip = options.last("--strip-components", "--strip") or ""
        depth = int(strip) if strip.isdecimal() and len(strip) < 3 else 0
        _unpack(call, name, folder, depth, not (members or options.has("--exclude")))
    elif options.has("-c", "--create", "-r", "--append"):
        members += [ANY_PATH] * options.has("-T", "--files-from")
        archive = pack(call.inside(folder), members, options.all("--exclude"))
        old = call.files.get(call.path(name))
        if options.has("-r", "--append") and isinstance(old, Archive):
            archive = Archive(as_folder(merge(old.members, archive.members)))
        if name == "-":
            call.state.piped = archive
        else:
            call.files.put(call.path(name), archive)


def _with_dashes(words: Sequence[str]) -> list[str]:
    """`tar -x -f a -z` for `tar xfz a`."""
    program, *rest = words
    if not rest or rest[0].startswith("-"):
        return list(words)
    spelt = [program]
    for letter in rest.pop(0):
        spelt += [f"-{letter}", *([rest.pop(0)] if rest and f"-{letter}" in _TAR_VALUED else [])]
    return spelt + rest


def zip_(call: Invocation) -> None:
    end = call.words.index("-x") if "-x" in call.words else len(call.words)
    name, *members = read_options(call.words[:end], ()).positional or [""]
    if members:
        path = call.path(name if "." in posixpath.basename(name) else f"{name}.zip")
        call.files.put(path, pack(call, members, call.words[end + 1 :]))


def unzip(call: Invocation) -> None:
    options = read_options(call.words, ("-d", "-P"))
    if options.positional and not options.has("-l", "-t", "-p"):
        name, *members = options.positional
        _unpack(call, name, call.path(options.last("-d") or "."), 0, not members)


def compress(call: Invocation) -> None:
    """A compressed archive is the same archive, under another name."""
    program, options = call.command.program, read_options(call.words, ("-o", "-T", "-p"))
    suffix = COMPRESSORS[program]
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


def venv_pack(call: Invocation) -> None:
    options = read_options(call.words, ("-p", "--prefix", "-o", "--output"))
    prefix = call.path(options.last("-p", "--prefix") or call.prefix())
    pack_environment(call, prefix, options.last("-o", "--output"))


def pack_environment(call: Invocation, prefix: str, output: str | None) -> None:
    path = call.path(output or f"{posixpath.basename(prefix)}.tar.gz")
    call.files.put(path, pack(call.inside(prefix), ["."]))


def bundle(call: Invocation) -> None:
    """A tool that may put a copy of any package anywhere."""
    call.files.scatter("/", [doubted(each) for _, each in call.files.contents()])
