"""Follows the commands that make, copy, move, link, edit or delete files."""

import posixpath
from itertools import pairwise, takewhile

from labelcheck import limits
from labelcheck.analysis.shell.options import Options
from labelcheck.formats.dependencies.requirements import RequirementList
from labelcheck.images.facts import InstalledPackage
from labelcheck.images.from_dockerfile.files.entries import (
    Entry,
    Folder,
    Link,
    ProjectFile,
    UnseenFile,
    WrittenFile,
    is_glob,
)
from labelcheck.images.from_dockerfile.files.filesystem import ANY_PATH, absolute
from labelcheck.images.from_dockerfile.installers.invocation import (
    Invocation,
    follows,
)
from labelcheck.knowledge.gpu_words import mentions_gpus
from labelcheck.unknowns import is_known

_DEPENDENCY_FILES = (".txt", ".in", ".yml", ".yaml", ".toml")
_RECURSIVE = ("-r", "-R", "--recursive", "-a", "--archive")
_NAME_TESTS = ("-name", "-iname", "-path", "-ipath", "-wholename")


@follows("mkdir")
def make_folders(call: Invocation) -> None:
    for word in call.options("install").positional:
        call.files.graft(call.path(word), Folder())


def _operands(call: Invocation, options: Options) -> tuple[list[str], str, bool]:
    """Return the sources, the target, and whether the sources go inside the target."""
    words = options.positional
    folder = options.last("-t", "--target-directory")  # rsync's `-t` takes no value
    if folder or len(words) < 2:
        return words, call.path(folder or "."), True
    *sources, written = words
    is_folder = call.files.is_folder(call.path(written)) or len(sources) > 1 or is_glob(sources[0])
    # With a closing slash, a folder that is moved or copied still takes the new name.
    is_folder |= written.endswith("/") and not call.files.is_folder(call.path(sources[0]))
    return sources, call.path(written), is_folder and not options.has("-T", "--no-target-directory")


@follows("cp mv ln install rsync")
def copy(call: Invocation) -> None:
    program, files, certain = call.command.program, call.files, call.command.certain
    options = call.options(program if program in ("install", "rsync") else "cp")
    if program == "install" and options.has("-d", "--directory"):
        return make_folders(call)
    if program in ("ln", "cp") and options.has("-s", "--symbolic", "--symbolic-link"):
        return _link(call, options)
    sources, target, inside = _operands(call, options)
    moves = program == "mv" or options.has("--remove-source-files")
    is_recursive = moves or options.has(*_RECURSIVE)
    if not _may_hold_code(sources, is_recursive):
        return None
    for word in sources:
        source, means_contents = call.path(word), posixpath.basename(word) == "."
        means_contents |= program == "rsync" and word.endswith("/")
        follows_links = not is_recursive or word.endswith(("/", ".")) or options.has("-L", "-H")
        taken = files.take(source, follows_links, certain)
        if moves:
            files.remove(source, certain)
        if means_contents and options.has("--delete"):
            files.remove(absolute(target, "*"), certain)
        if not (taken or is_glob(source) or files.expected_source(source)):
            # The source belongs to the base, or was downloaded.
            is_file = "." in posixpath.basename(source)[1:]
            taken = [(source, UnseenFile() if is_file else Folder(has_download=True))]
        for path, entry in taken:
            if not is_recursive and _is_folder(path, files.get(path)):
                continue
            entry = files.without(entry, options.all("--exclude"))
            folder = target
            if options.has("--parents"):
                folder = absolute(target, posixpath.dirname(word).lstrip("/"))
            is_inside = inside or (program == "rsync" and isinstance(entry, Folder))
            files.place(path, entry, folder, is_inside and not means_contents)
    return None


def _is_folder(path: str, entry: "Entry | None") -> bool:
    """Return whether an entry is a folder, as an installed Python package is."""
    is_python_package = isinstance(entry, InstalledPackage) and not entry.is_wheel
    return isinstance(entry, Folder) or (is_python_package and "-packages/" in path)


def _may_hold_code(words: list[str], is_recursive: bool) -> bool:
    """Return whether the words may name a package. One unknown file, as `$(which tool)`, cannot."""
    return is_recursive or any(is_known(w) or ANY_PATH in w or ".so" in w for w in words)


def _link(call: Invocation, options: Options) -> None:
    sources, target, inside = _operands(call, options)
    if options.has("-n", "--no-dereference") and isinstance(call.files.get(target, False), Link):
        inside = False
    for word in sources:
        is_relative = not (word.startswith("~") or options.has("-r", "--relative"))
        written = word if is_relative else call.path(word)
        named = call.files.glob(call.path(word)) if is_glob(word) else [written]
        for source in named:
            name = posixpath.basename(source.rstrip("/"))
            call.files.put(absolute(target, name) if inside else target, Link(source))


@follows("rm unlink")
def remove(call: Invocation) -> None:
    options = call.options()
    is_recursive = options.has(*_RECURSIVE)
    for word in options.positional:
        path = call.path(word)
        if word.endswith("/") and isinstance(call.files.get(path, follow=False), Link):
            path += "/*"
        if word and _may_hold_code([word], is_recursive):
            call.files.remove(path, call.command.certain, is_recursive)


def found_paths(call: Invocation) -> list[str]:
    """Return what `find` may find, as partly unknown paths. Only its name tests are applied."""
    words = [word for word in call.command.args if word not in ("-L", "-H", "-P")]
    starts = list(takewhile(lambda word: word[:1] not in "-(!\\", words)) or ["."]
    tests = list(pairwise(words))
    negated = {at + 1 for at, (word, _) in enumerate(tests) if word in ("!", "-not")}
    names = [
        name.removeprefix("./").lstrip("/")
        for at, (test, name) in enumerate(tests)
        if test in _NAME_TESTS and at not in negated and "-prune" not in words[at + 2 : at + 3]
    ]
    if "-empty" in words or {("-type", "l"), ("-xtype", "l")}.intersection(tests):
        return []
    return [absolute(call.path(at), ANY_PATH + name) for at in starts for name in names or [""]]


@follows("sed")
def sed(call: Invocation) -> None:
    """Mark the packages of a dependency file as uncertain once it is edited in place."""
    if not any(word.startswith(("-i", "--in-place", "-Ei", "-ri")) for word in call.words):
        return
    names = [word for word in call.command.args if word.endswith(_DEPENDENCY_FILES)]
    for path in (path for name in names for path in call.files.glob(call.path(name))):
        if isinstance(file := call.files.file(path), ProjectFile):
            call.files.put(path, file._replace(edited=True), follow=True)
    scripts = [word for word in call.command.args if word[:1] == "s" and word not in names]
    # In `s/old/new/`, only the replacement can bring a GPU package.
    added = " ".join("".join(each.split(each[1:2] or "/")[2:3]) for each in scripts)
    if names and mentions_gpus(added):
        call.state.unread(call.span, f"an edit of {names[0]} is not followed", True)


def write(call: Invocation, path: str, text: str, appends: bool) -> None:
    """Record standard output that is redirected to a file."""
    files, before = call.files, call.files.file(path)
    if not is_known(text):
        is_exported = isinstance(before, RequirementList)
        if not (is_exported or (appends and isinstance(before, ProjectFile))):
            files.put(path, call.state.piped or UnseenFile(), follow=True)
            call.state.piped = None
        return
    earlier = call.text(path) if appends else ""
    text = (earlier.rstrip("\n") + "\n" if earlier else "") + text
    if call.command.certain and len(text) <= limits.VALUE_CHARS:
        files.put(path, WrittenFile(text, call.span), follow=True)
        return
    edited = before._replace(edited=True) if appends and isinstance(before, ProjectFile) else None
    files.put(path, edited or UnseenFile(), follow=True)
    if path.endswith(_DEPENDENCY_FILES) and mentions_gpus(text):
        call.state.unread(call.span, f"what {path} holds cannot be known", True)
