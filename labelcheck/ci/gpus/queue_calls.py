"""Follows calls of the queue, of allocator scripts and of the release script."""

import posixpath
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from labelcheck.analysis.facts import Chain
from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.process import Shell
from labelcheck.analysis.shell.workspace import in_project
from labelcheck.analysis.shell.wrappers import Wrapper, unwrap
from labelcheck.ci.gpus.checkout import TASK_COPY
from labelcheck.ci.gpus.state import ENV_FILE
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.ci.gpus.trace import Claim, Grant, QueueCall, Task
from labelcheck.ci.gpus.visibility import GRANTED
from labelcheck.knowledge.tools import names, pattern, visible_variables, whole_number
from labelcheck.unknowns import NOT_EMPTY, as_pattern, elided, is_known, unknown

_INSTALL_METHODS = ("git", "editable", "install")


class TaskWords(NamedTuple):
    """A task, with the indices of its words."""

    name: str
    ranks: int | None
    at: int
    command: range = range(0)
    is_shell: bool = False  # its command is one word, which a shell reads


class QueueArguments(NamedTuple):
    requests: list[TaskWords]
    mistakes: list[tuple[str, int]]
    remote: bool = False


def run_known_script(host: StepHost, command: Command, shell: Shell) -> Outcome | None:
    """Follow a call of the queue, an allocator or the release script, but not their code."""
    if command.program not in host.workflow.screen.queue_scripts:
        return None
    queue, word = host.workflow.queue, command.words[0]
    path = command.path(word)
    name, *subcommand = queue.command.split() or [""]

    def is_script(wanted: str) -> bool:
        ending = "/" + wanted.removeprefix("./").lstrip("/")
        return f"/{path}".endswith(ending) or word == posixpath.basename(wanted)

    if is_script(name) and list(command.args[: len(subcommand)]) == subcommand:
        outcome = _queue(host, command, shell)
    elif any(map(is_script, queue.allocators)):
        outcome = _allocator(host, command, shell)
    elif is_script(queue.release):
        host.note("release", host.chain_to(command, "releases the GPUs"))
        outcome = Outcome()
    else:
        return None
    host.needs_host = True
    if ".github/" in path and host.read(path) is None:
        host.missing(command, path)
    return outcome


def _granted(variable: str) -> str:
    return unknown(variable) + GRANTED + NOT_EMPTY


def _allocator(host: StepHost, command: Command, shell: Shell) -> Outcome:
    gpus = _number_of_gpus(command.words)
    chain = host.chain_to(command, "takes GPUs")
    host.update(grant=Grant(gpus, chain))
    source = host.read(command.path(command.words[0]))
    path, text = (source.path, source.text) if source else ("", "")
    also = [name for name in sorted(visible_variables()) if f"{name}=" in text]
    claim = Claim("allocator", chain, command.program, gpus, script_path=path)
    host.trace.claims.append(claim)
    for name in (host.workflow.queue.devices, *also):
        host.written[ENV_FILE][name] = _granted(name)
        shell.assign(name, _granted(name))
        shell.state.exported |= {name}
    return Outcome(Status.LIKELY, _granted(host.workflow.queue.devices))


def _number_of_gpus(words: Sequence[str]) -> int | None:
    """Return an allocator's first number that is not the value of some other flag."""
    for before, word in pairwise(words):
        flag, equals, value = word.rpartition("=")
        if not equals:
            flag = before if before.startswith("-") and "=" not in before else ""
        if whole_number(value) and (
            not flag or pattern("programs", "count_options").fullmatch(flag)
        ):
            return whole_number(value)
    return None


def _queue(host: StepHost, command: Command, shell: Shell) -> Outcome:
    if command.args[:1] in (("--help",), ("-h",), ("--version",)):
        return Outcome()
    has_task_syntax = host.workflow.queue.has_task_syntax
    own_words = len(host.workflow.queue.command.split())
    arguments = _read_arguments(command.words, has_task_syntax, own_words)
    source = host.read(command.path(command.words[0])) if has_task_syntax else None
    sets_one_variable = has_task_syntax and not (
        source and any(name in source.text for name in visible_variables())
    )

    def chain_at(index: int, message: str) -> Chain:
        return host.chain(command.calls, command.span_of(index), message)

    tasks = []
    for request in arguments.requests:
        shell.budget.spend(10)  # one command may queue any number of tasks
        text = " ".join(command.words[index] for index in request.command)
        chain = chain_at(request.at, "queues the task")
        tasks.append(Task(request.name, request.ranks, chain, command=text))
        if request.command:
            grant = Grant(request.ranks, chain, arguments.remote, sets_one_variable)
            _task(host, command, shell, request, grant)
    mistakes = tuple((cause, chain_at(at, "here")) for cause, at in arguments.mistakes)
    chain = host.chain_to(command, "calls the queue")
    host.trace.queue_calls.append(QueueCall(chain, tuple(tasks), mistakes, arguments.remote))
    return Outcome()


def _task(host: StepHost, command: Command, shell: Shell, request: TaskWords, grant: Grant) -> None:
    env = {**command.env, host.workflow.queue.devices: _granted(host.workflow.queue.devices)}
    if grant.remote:  # a scheduler sets the visible list itself
        env["CUDA_VISIBLE_DEVICES"] = _granted("CUDA_VISIBLE_DEVICES")
    inner = command.after(request.command[0])._replace(env=env)
    if host.workflow.queue.has_task_syntax and (folder := in_project(command.cwd)) is not None:
        inner = inner._replace(cwd=posixpath.normpath(f"{TASK_COPY}/{folder}"))
    outer = host.state
    host.update(grant=grant)
    with host.inside(outer.container and outer.container._replace(passes_grant=True)):
        if request.is_shell:
            script = command.script.nested(inner.words[0], *inner.extents[0])
            shell.spawn(script, inner._replace(extents=inner.extents[:1]))
        else:
            with shell.process(inner):
                shell.run_command(inner)
    host.update(grant=outer.grant)


def _read_arguments(words: Sequence[str], has_task_syntax: bool, own_words: int) -> QueueArguments:
    if has_task_syntax:
        return _TaskSyntax(words).read()
    if (wrapper := unwrap(words)) and wrapper.is_remote:
        return _slurm(wrapper)
    start = words.index("--") + 1 if "--" in words else _command_start(words, own_words)
    is_shell = start == len(words) - 1 and " " in words[start]
    request = TaskWords("task", None, 0, range(start, len(words)), is_shell)
    return QueueArguments([request], [], remote=True)


def _command_start(words: Sequence[str], first: int) -> int:
    """Return the index of a well-known program, or else of the first plain operand."""
    places = range(first, len(words))
    starters = names("programs", "starters")
    known = (at for at in places if words[at] in starters or unwrap(words[at : at + 2]))
    plain = (
        at
        for at in places
        if as_pattern(words[at]).strip("*0123456789")[:1] not in ("", "-")
        and (not words[at - 1].startswith("-") or "=" in words[at - 1] or " " in words[at])
    )
    return next(known, None) or next(plain, len(words))


def _slurm(wrapper: Wrapper) -> QueueArguments:
    options = wrapper.options
    resources = (options.last("--gres") or "").split(",")
    direct = options.last(*names("slurm", "gpus"))
    asked = direct.split(",") if direct else [r for r in resources if r.startswith("gpu:")]
    counts = [whole_number(each.rpartition(":")[2]) or 0 for each in asked]
    ranks = sum(counts) if counts and all(counts) else None
    name = options.last("-J", "--job-name") or "task"
    command = range(wrapper.start, len(options.words))
    return QueueArguments([TaskWords(name, ranks, 0, command)], [], remote=True)


class _TaskSyntax:
    """Parses any mixture of `--install METHOD DIR:RANKS...` and `--task RANKS NAME COMMAND`."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = words
        self.found = QueueArguments([], [])
        self.folders: list[int] = []
        self.installs = False
        self.has_unknown_words = False  # some word may hold any arguments at all

    def read(self) -> QueueArguments:
        at = 1
        while at < len(self.words):
            at += self._take(at)
        requests, mistakes = self.found.requests, self.found.mistakes
        if self.has_unknown_words:
            return self.found._replace(requests=requests or [TaskWords("task", None, 0)])
        if self.folders and not self.installs:
            word = elided(self.words[self.folders[0]])
            mistakes.append((f"the task `{word}` needs --install", self.folders[0]))
        if not requests and not mistakes:
            mistakes.append(("the queue is given no task", 0))
        return self.found

    def _take(self, at: int) -> int:
        """Read one argument, and return how many words it has."""
        word = self.words[at]
        if word == "--task":
            return self._task(at)
        if word.partition("=")[0] == "--install":
            self.installs = True
            method = word.partition("=")[2] if "=" in word else "".join(self.words[at + 1 : at + 2])
            if is_known(method) and method not in _INSTALL_METHODS:
                cause = f"--install takes git, editable or install, not `{method}`"
                self.found.mistakes.append((cause, at))
            return 1 if "=" in word else 2
        if word.startswith("-"):  # a flag of a later version, with its value
            following = "".join(self.words[at + 1 : at + 2])
            return 1 + ("=" not in word and not re.search("^-|:", following))
        folder, colon, ranks = word.rpartition(":")
        if colon:
            self.folders.append(at)
            self.found.requests.append(TaskWords(elided(folder), self._ranks(ranks, at), at))
        elif not is_known(word):
            self.has_unknown_words = True
        elif not self.has_unknown_words:
            self.found.mistakes.append((f"`{word}` is neither DIR:RANKS nor part of a --task", at))
        return 1

    def _task(self, at: int) -> int:
        given = list(self.words[at + 1 : at + 4])
        for index, word in enumerate(given):
            if word in ("--task", "--install"):
                del given[index:]
                break
        if len(given) == 3 and given[2].strip():
            ranks = self._ranks(given[0], at + 1)
            command = range(at + 3, at + 4)
            self.found.requests.append(
                TaskWords(elided(given[1]), ranks, at, command, is_shell=True)
            )
        elif any(word and not as_pattern(word).strip("*") for word in given):
            self.has_unknown_words = True
        else:
            self.found.mistakes.append(("--task needs ranks, a name and a command", at))
        return 1 + len(given)

    def _ranks(self, text: str, at: int) -> int | None:
        ranks = whole_number(text)
        if not ranks and is_known(text):
            self.found.mistakes.append((f"ranks must be a positive integer, not `{text}`", at))
        return ranks or None
