"""The host of a RUN line's shell: it answers from the stage, and applies commands to the stage."""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from itertools import takewhile

from labelcheck.analysis.make import running as make
from labelcheck.analysis.shell.builtins import SHELLS, is_shell_script
from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.filters import FILTERS, filtered
from labelcheck.analysis.shell.options import read_options
from labelcheck.analysis.shell.process import Shell, ShellHost
from labelcheck.analysis.shell.wrappers import Wrapper
from labelcheck.data import load_data
from labelcheck.findings import Note
from labelcheck.images.from_dockerfile import environments
from labelcheck.images.from_dockerfile.files.entries import Folder, Opaque
from labelcheck.images.from_dockerfile.files.filesystem import ANY_PATH, absolute
from labelcheck.images.from_dockerfile.files.reader import FileReader
from labelcheck.images.from_dockerfile.installers import archives, conda, file_commands, unfollowed
from labelcheck.images.from_dockerfile.installers.invocation import (
    Invocation,
    KnownProgram,
    installer_pattern,
    known_programs,
    plain_name,
)
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge.gpu_words import file_mentions_gpus
from labelcheck.knowledge.tools import CONDA_ENVIRONMENT_FLAGS, CONDAS
from labelcheck.source import Source, Span
from labelcheck.unknowns import is_known, show

_INSTALLER = re.compile(r"install|setup|build")
_ACTIVATION = re.compile(r"(?:conda|mamba|source) activate ([\w./-]+)")
_REPLACERS = ("ln", "cp", "mv", "install", "dpkg-reconfigure", "dpkg-divert", "update-alternatives")
_NAMES_SH = re.compile(r"(?:^|/)(?:da)?sh$")
_ODD_SPACE = re.compile(r"[^\S\x00-\x7f]")
_INERT = frozenset(load_data("signs")["inert_programs"].split())
_COMMAND_STEPS = 20  # besides one for each word and variable, and for each 20 characters


class RunHost(ShellHost):
    """Hands each command to the function that is registered for its program."""

    inherits_environment = False

    def __init__(self, state: StageState, reader: FileReader) -> None:
        self.state = state
        self.reader = reader
        self._tested: set[str] = set()
        self._last: Command | None = None

    def run(self, command: Command, shell: Shell) -> Outcome | None:
        self._last, program = command, plain_name(command.program)
        answer = _answer(program, command)
        known = None if _is_own_script(command) else known_programs().get(program)
        if not (answer or self._is_followed(command, program, known)):
            self.state.gap(command.span, f"labelcheck cannot follow `{show(command.program)}`")
        self._check_spaces(command)
        if program in _REPLACERS and any(map(_NAMES_SH.search, command.args)):
            self.state.may_have_new_sh = True
        if program == "pyenv":
            self.state.settings.system_python = ""
        if answer:
            return Outcome(Status.TRUE, answer + "\n")
        if program == "mktemp":
            return Outcome(Status.TRUE, f"/tmp/tmp-{command.span.line}-{command.span.column}\n")
        if program == "nvidia-smi":  # a build has no driver
            return Outcome(Status.FALSE, "")
        if program in ("source", ".", *CONDAS) and self._activates(command, shell):
            return Outcome(Status.TRUE, "")
        if program in make.PROGRAMS:
            self._make(command, shell)
        if program in FILTERS and (output := filtered(command)) is not None:
            return Outcome(output=output)
        if known:
            self._apply(known.follow, command, shell)
            return Outcome()
        own = {"python": self._python, "find": self._find, "cat": self._cat}
        if program in own:
            return own[program](command, shell)
        if "/" not in command.words[0] and (program.endswith(".sh") or _INSTALLER.search(program)):
            return self._from_path(command, shell)
        if not is_known(program) and "install" in command.args:
            return shell.run_command(_as_installer(command))
        return None

    def wrapped(self, command: Command, wrapper: Wrapper, shell: Shell) -> Outcome | None:
        self._last, inner = command, wrapper.inner(command)
        if wrapper.program == "xargs":
            if inner is None:
                return Outcome(output=command.stdin)
            return _run_all(wrapper.with_input(inner, _input_words(command)), shell)
        if wrapper.program not in known_programs():
            return None
        self.run(command, shell)  # `uv run` and `pixi run` install the project first
        if inner is None:
            return Outcome()
        call, activated = self._call(command, shell), {}
        if wrapper.program not in CONDAS:
            if environments.exists(self.state, own := inner.path(".venv")):
                activated = environments.activation(self.state, call.env, own, environments.VENV)
        elif name := wrapper.options.last(*CONDA_ENVIRONMENT_FLAGS):
            activated = conda.activation(self.state, call.env, name)
        return shell.run_command(inner._replace(env={**inner.env, **activated}))

    def _check_spaces(self, command: Command) -> None:
        """Record a command as unread if a word contains what only looks like a space."""
        text = " ".join(command.words)
        space = None if text.isascii() else _ODD_SPACE.search(text)
        if space and command.program not in _INERT:
            what = f"the space U+{ord(space[0]):04X} does not separate this command's words"
            self.state.unread(command.span, what, file_mentions_gpus(text))

    def _is_followed(self, command: Command, program: str, known: KnownProgram | None) -> bool:
        """Return whether everything that a command can install is seen."""
        if command.args in (("--version",), ("-V",)):
            return True
        if program in ("python", *SHELLS, "eval"):
            return _has_known_code(command, program)
        if known:
            return known.is_exact(command)
        if program in _INERT:
            return True
        if "/" in command.words[0] or program.endswith(".sh"):
            script = self.read(path := command.path(command.words[0]))
            return script is not None and is_shell_script(path, script.text)
        return bool(re.fullmatch(load_data("signs")["named_install"], " ".join(command.words)))

    def charge(self, texts: Collection[str]) -> None:
        """Count one command or RUN line, with these words and values, against the limit."""
        self.state.files.budget.spend(_COMMAND_STEPS + len(texts) + sum(map(len, texts)) // 20)

    def _call(self, command: Command, shell: Shell | None) -> Invocation:
        env = shell.environment(command) if shell else command.env
        self.charge((*command.words, *env.values()))
        return Invocation(command, env, self.state, self.reader, self._tested)

    def _apply(
        self, follow: Callable[[Invocation], None], command: Command, shell: Shell | None
    ) -> None:
        call, before = self._call(command, shell), self.state.unread_installs
        follow(call)
        if self.state.unread_installs > before and self.state.has_gpu_stack:
            note = Note(call.span, "an install that was not read had GPU libraries at hand")
            built = Opaque(note, latent=True)
            for folder in {command.cwd, environments.site_packages(call.prefix())} - {"/"}:
                self.state.files.scatter(folder, [built])

    def _make(self, command: Command, shell: Shell) -> None:
        """Follow the recipes that install. What the others compile is judged by flags alone."""
        call = self._call(command, shell)
        wanted = re.compile(rf"\b(?:{installer_pattern()}|nvcc|c?make|install)\b|\.sh\b")
        if not make.follow_make(command, shell, lambda text: bool(wanted.search(text))):
            call.unread("what make builds is not followed")

    def _activates(self, command: Command, shell: Shell) -> bool:
        """Activate an environment if the command does so, and return whether it does."""
        script, *names = [word for word in command.args if not word.startswith("-")] or [""]
        if posixpath.basename(script) != "activate":
            return False
        call = self._call(command, shell)
        prefix = environments.prefix_of(call.path(script))
        if names or "/" not in script:
            if "/" in script:
                self.state.conda_root = self.state.conda_root or prefix
            variables = conda.activation(self.state, call.env, names[0] if names else "base")
        else:
            variables = environments.activation(self.state, call.env, prefix, environments.VENV)
        for name, value in variables.items():
            shell.state.set(name, value)
            shell.state.exported |= {name}
        return True

    def _python(self, command: Command, shell: Shell) -> Outcome:
        options = read_options(command.words, ("-m", "-c", "-W", "-X"), stop_at_operand=True)
        words = command.words
        if options.has("-m"):
            at = next((i for i, word in enumerate(words) if word.startswith("-m")), len(words))
            at += words[at : at + 1] == ("-m",)
            if at < len(words):
                # The module runs in this Python's environment, as a program beside it would.
                name = options.all("-m")[0]
                if name == "pip" and command.program.startswith("python3"):
                    name += command.program.removeprefix("python")
                module = posixpath.join(posixpath.dirname(words[0]), name)
                inner = command.after(at)._replace(words=(module, *words[at + 1 :]))
                if plain_name(inner.program) in known_programs():
                    return shell.run_command(inner)
        elif options.operands and _INSTALLER.search(posixpath.basename(options.positional[0])):
            self._apply(unfollowed.python_script, command.after(options.operands[0]), shell)
        return Outcome()

    def _find(self, command: Command, shell: Shell) -> Outcome:
        paths = file_commands.found_paths(self._call(command, shell))
        for at, word in enumerate(command.words[:-1]):
            if paths and word in ("-exec", "-execdir"):
                words = takewhile(lambda each: each not in (";", "+"), command.words[at + 1 :])
                inner = command.after(at + 1)._replace(words=tuple(words))
                _run_all(inner.applied_to(paths, "{}"), shell)
        if "-delete" in command.args:
            _run_all(command._replace(words=("rm", "-r")).applied_to(paths), shell)
        return Outcome(output="".join(f"{path}\n" for path in paths))

    def _cat(self, command: Command, shell: Shell) -> Outcome | None:
        if not command.args:
            return None
        call = self._call(command, shell)
        archives.compress(call)
        paths = [call.path(name) for name in command.args]
        texts = [source.text for source in map(self.read, paths) if source]
        return Outcome(output="".join(texts) if len(texts) == len(paths) else None)

    def _from_path(self, command: Command, shell: Shell) -> Outcome | None:
        for folder in self._call(command, shell).search_path:
            if self.state.files.file(path := absolute(folder, command.program)):
                return shell.run_command(command._replace(words=(path, *command.args)))
        return None

    def _path(self, path: str) -> str:
        """Return a path with `~` expanded, which the shell interpreter leaves as a folder name."""
        _, tilde, rest = path.partition("/~/")
        return absolute("/", f"{self.state.home}/{rest}" if tilde else path)

    def read(self, path: str) -> Source | None:
        return self.reader.source(self.state.files, self._path(path))

    def exists(self, path: str) -> bool | None:
        # The base or an earlier command may have made a file that was not copied in.
        self._tested.add(path := self._path(path))
        entry = self.state.files.get(path)
        if isinstance(entry, Folder):
            return environments.exists(self.state, path) or None
        return bool(self.state.files.file(path)) or None

    def wrote(self, path: str, text: str, appends: bool, shell: Shell) -> None:
        if self._last is None or path.startswith("/dev/"):
            return
        if not path.endswith(("bashrc", "profile")):
            file_commands.write(self._call(self._last, None), self._path(path), text, appends)
        elif match := _ACTIVATION.search(text):
            self.state.settings.login_environment = match[1]

    def missing(self, command: Command, path: str) -> None:
        # Programs are called by path too, and profiles are sourced; neither installs anything.
        is_script = path.endswith((".sh", ".run")) or _INSTALLER.search(posixpath.basename(path))
        if is_script and "/profile.d/" not in path:
            self._apply(unfollowed.missing_script, command, None)
        elif "/etc/" not in path and not path.endswith(("bashrc", "profile")):
            self.state.gap(command.span, f"{show(path)} is not in the project")

    def refused(self, construct: str) -> None:
        self.state.refused_test = construct

    def lost(self, span: Span, cause: str, shell: Shell) -> None:
        self.state.unread(span, cause, file_mentions_gpus(shell.script.text))


def _answer(program: str, command: Command) -> str:
    """Return what a question about the machine prints, or "" for any other command."""
    return str(load_data("installers")["answers"].get(" ".join((program, *command.args)), ""))


def _has_known_code(command: Command, program: str) -> bool:
    """Return whether an interpreter is given known shell code, or a known Python module."""
    if program == "python":
        module = "".join(command.args[1:2])
        return command.args[:1] == ("-m",) and (module in known_programs() or module in _INERT)
    operands = read_options(command.words, ("-o", "-O"), stop_at_operand=True).positional
    reads_input = operands[:1] in ([], ["-"], ["/dev/stdin"]) or "-s" in command.args
    code = command.stdin if reads_input else operands[0]
    return code is not None and is_known(code)


def _is_own_script(command: Command) -> bool:
    """Return whether a command such as `./build` is the project's script, and not the tool."""
    if "/" not in command.words[0]:
        return False
    folder = posixpath.dirname(command.words[0])
    if command.program in ("build", "install"):
        return not folder.endswith("bin")
    return folder == "." and command.program != "configure"


def _input_words(command: Command) -> list[str]:
    """Return the words that `xargs` reads. An unknown word may be any path."""
    lines = (ANY_PATH if command.stdin is None else command.stdin).splitlines()
    words = [word for line in lines for word in line.partition("#")[0].split()]
    return [word if is_known(word) or ANY_PATH in word else word + ANY_PATH for word in words]


def _run_all(commands: Sequence[Command], shell: Shell) -> Outcome:
    for command in commands:
        shell.run_command(command)
    return Outcome()


def _as_installer(command: Command) -> Command:
    """Guess the program in `$PYTHON -m pip install` or `$PIP install`, if it is unknown."""
    program = "python" if "-m" in command.args[:1] else "pip"
    return command._replace(words=(program, *command.args), certain=False)
