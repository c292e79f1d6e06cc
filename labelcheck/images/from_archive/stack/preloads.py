"""Follows the Python that a container starts, to find the libraries that it loads by itself."""

import posixpath
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from labelcheck.analysis.facts import Answer, Run
from labelcheck.analysis.python.interpreter import PythonInterpreter
from labelcheck.analysis.python.modules import find_module, imported_names
from labelcheck.analysis.python.process import Python, PythonHost
from labelcheck.analysis.scripts import Script
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.images.from_archive.model import ImageFiles
from labelcheck.images.from_archive.stack.entry import PYTHON, StartedCommand
from labelcheck.images.from_archive.stack.environments import PythonEnvironment
from labelcheck.knowledge.binaries import frameworks
from labelcheck.source import Source
from labelcheck.unknowns import is_known, unknown

_OPENS_LIBRARY = re.compile(r"ctypes\.(CDLL|cdll\.LoadLibrary)")
_LOADS_FOR_GPUS = re.compile(r"\bpreload_dlls\(|(?:CDLL|LoadLibrary)\(")
_NAMES_GPU_LIBRARY = re.compile(r"preload_dlls|nvidia|libcu(?:blas|dnn|dart)")
_APPLICATION = re.compile(r"([A-Za-z_][\w.]*)(?::[A-Za-z_].*)?")  # as in `uvicorn app.main:app`
_SYSTEM_FOLDERS = re.compile(r"/(usr/(lib|share|bin|sbin|local/cuda)|etc|var)|.*(-packages|/pkgs)/")


class CodeAction(NamedTuple):
    """Something that the code does, and that may load libraries."""

    kind: Literal["import", "open", "call"]
    name: str  # of a top-level module, a library or a function
    arguments: tuple[str, ...] = ()


class Code(NamedTuple):
    steps: tuple[CodeAction, ...]
    imports: frozenset[str] | None  # all that it may import from outside; None if not known
    may_load_more: bool  # it may load libraries in a way that was not followed
    text: str  # of all the modules that were read
    required: frozenset[str] = frozenset()  # the modules that it imports under no condition


NONE = Code((), frozenset(), may_load_more=False, text="")


def follow_code(files: ImageFiles, environment: PythonEnvironment) -> Code:
    """Return what the programs that an environment's Python runs do about libraries."""
    host = _CodeHost(files, environment.sites)
    launches = environment.launches if environment.is_started else ()
    programs = [each for launch in launches for each in host.programs(launch)]
    for script, roots in (*host.start_up_programs(), *programs):
        host.follow(script, roots)
    texts = [*host.sources.values(), *(script.text for script, _ in programs)]
    imports = {name for text in texts for name in imported_names(text) if "." not in name}
    imports = (imports | host.outside) - host.own_modules - sys.stdlib_module_names - {""}
    text = "\n".join(texts)
    is_whole = bool(programs) and not re.search(load_data("code")["delegating"], text)
    # Code that the entry point does not reach may still be started by another command.
    unfollowed = host.package_texts(imports) if is_whole else _all_own_texts(files)
    has_unreached = len(_LOADS_FOR_GPUS.findall(text)) > len(host.loading_lines) and _loads(text)
    may_load_more = host.is_lost or has_unreached or any(map(_loads, unfollowed))
    known = frozenset(imports) if is_whole else None
    return Code(tuple(host.steps), known, may_load_more, text, frozenset(host.required))


def _loads(text: str) -> bool:
    restarts = "LD_LIBRARY_PATH" in text and re.search(r"exec|subprocess", text)
    return bool(restarts or (_LOADS_FOR_GPUS.search(text) and _NAMES_GPU_LIBRARY.search(text)))


def _all_own_texts(files: ImageFiles) -> Iterator[str]:
    return (e.text for e in files.find("*.py") if e.text and not _SYSTEM_FOLDERS.match(e.path))


class _CodeHost(PythonHost):
    def __init__(self, files: ImageFiles, sites: Sequence[str]) -> None:
        self.files = files
        self.sites = [each for each in sites if each.endswith("-packages")]
        self.folders = [each for each in sites if each not in self.sites]
        self.steps: list[CodeAction] = []
        self.sources: dict[str, str] = {}
        self.own_modules: set[str] = set()
        self.outside: set[str] = set()
        self.required: set[str] = set()
        self.loading_lines: set[tuple[str, int]] = set()
        self.is_lost = False
        self._preloaders = {e.get("preloader") for each in frameworks() for e in each.variants}

    def programs(self, launch: StartedCommand) -> Iterator[tuple[Script, list[str]]]:
        """Yield the scripts and modules among a command's words, each with its import roots."""
        roots = [launch.cwd, *self.folders]
        words = (
            launch.words
            if PYTHON.fullmatch(launch.words[0].rpartition("/")[2])
            else ("", launch.path, *launch.words[1:])
        )
        for before, word in pairwise(words):
            path, module = posixpath.join(launch.cwd, word), _APPLICATION.fullmatch(word)
            if before == "-c":
                yield Script.of_file(Source("-c", word), "-c"), roots
            elif (word.endswith(".py") or word == launch.path) and (source := self.read(path)):
                yield Script.of_file(source, path), [posixpath.dirname(path), *roots]
            elif module and (":" in word or before in ("-m", "-A", "--app")):
                names = (f"{module[1]}.__main__", module[1])
                found = next(filter(None, (find_module(n, roots, self.read) for n in names)), None)
                text = f"import {module[1]}"
                script = Script.of_file(found[1], found[0]) if found else None
                yield script or Script.of_file(Source("-m", text), "-m"), roots

    def start_up_programs(self) -> Iterator[tuple[Script, list[str]]]:
        """Yield the code that Python runs as it starts, if that may load libraries."""
        for site in (*self.folders, *self.sites):
            for file in (
                *self.files.children(site, "*.pth"),
                *self.files.children(site, "*customize.py"),
            ):
                lines = (file.text or "").splitlines()
                code = [e for e in lines if file.name.endswith(".py") or e.startswith("import")]
                if re.search(r"CDLL|LoadLibrary|preload|\btorch\b", text := "\n".join(code)):
                    yield Script.of_file(Source(file.path, text), file.path), [site]

    def follow(self, script: Script, roots: Sequence[str]) -> None:
        python = PythonInterpreter(self, roots, [script.name, unknown("ARGUMENTS")])
        python.runs_handlers = True
        self.sources.pop(script.name, None)
        try:
            python.run(script)
        except InputError:
            self.is_lost |= any(map(_loads, (script.text, *self.sources.values())))

    def package_texts(self, modules: set[str]) -> Iterator[str]:
        """Yield the kept texts of imported packages, except those of the frameworks."""
        names = modules - {each.module for each in frameworks()}
        tops = tuple(f"{site}/{n}{end}" for site in self.sites for n in names for end in "/.")
        found = self.files.find("*.py") if tops else ()
        return (each.text for each in found if each.text and each.path.startswith(tops))

    def read(self, path: str) -> Source | None:
        file = self.files.resolve(path) if is_known(path) else None
        if file is None or file.text is None or "-packages/" in file.path:
            self.is_lost |= bool(file and file.is_text_dropped)
            return None
        self.sources[file.path] = file.text
        self.own_modules.update(path.removesuffix(".py").split("/"))
        return Source(path, file.text)

    def imported(self, dotted: str, python: Python) -> None:
        name = dotted.partition(".")[0]
        self.outside.add(name)
        if not (python.context.guards or python.context.is_tested):
            self.required.add(name)
        self.steps.append(CodeAction("import", name))

    def called(self, run: Run, python: Python) -> Answer | None:
        is_open = _OPENS_LIBRARY.fullmatch(run.program) and run.arguments
        if is_open or run.program in self._preloaders:
            self.loading_lines.add((python.scope.script.name, python.line))
            if not is_open:
                self.steps.append(CodeAction("call", run.program, run.arguments))
            elif is_known(run.arguments[0]):
                self.steps.append(CodeAction("open", run.arguments[0]))
            else:
                self.is_lost = True
        return None

    def assigned(self, name: str, value: str, python: Python) -> None:
        # The loader has already read the variable, so only a new process would see the change.
        if name in ("LD_LIBRARY_PATH", "LD_PRELOAD"):
            self.is_lost |= bool(re.search(r"exec|subprocess|spawn", python.scope.script.text))

    def started(self, words: Sequence[str], env: Mapping[str, str], python: Python) -> Answer:
        self.is_lost |= "ldconfig" in " ".join(words) or any("LD_" in name for name in env)
        return super().started(words, env, python)

    def lost(self, error: InputError, python: Python) -> None:
        self.is_lost |= any(map(_loads, self.sources.values()))
