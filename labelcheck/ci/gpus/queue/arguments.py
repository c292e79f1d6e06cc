"""Parses the arguments of a call of the queue, where their syntax is known."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from labelcheck.analysis.shell.wrappers import Wrapper, unwrap
from labelcheck.knowledge.tools import names, whole_number
from labelcheck.unknowns import as_pattern, is_known, show

INSTALL_METHODS = ("git", "editable", "install")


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


def is_named(path: str, name: str) -> bool:
    """Return whether a script's path ends with the name that the configuration gives."""
    return f"/{path}".endswith("/" + name.removeprefix("./").lstrip("/"))


def read_arguments(
    words: Sequence[str], has_task_syntax: bool, own_words: int = 1
) -> QueueArguments:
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
    """`--install METHOD DIR:RANKS...` and `--task RANKS NAME COMMAND`, in any mixture."""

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
            return (
                self.found if requests else QueueArguments([TaskWords("task", None, 0)], mistakes)
            )
        if self.folders and not self.installs:
            word = show(self.words[self.folders[0]])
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
            if is_known(method) and method not in INSTALL_METHODS:
                cause = f"--install takes git, editable or install, not `{method}`"
                self.found.mistakes.append((cause, at))
            return 1 if "=" in word else 2
        if word.startswith("-"):  # a flag of a later version, with its value
            following = "".join(self.words[at + 1 : at + 2])
            return 1 + ("=" not in word and not re.search("^-|:", following))
        folder, colon, ranks = word.rpartition(":")
        if colon:
            self.folders.append(at)
            self.found.requests.append(TaskWords(show(folder), self._ranks(ranks, at), at))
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
            self.found.requests.append(TaskWords(show(given[1]), ranks, at, command, is_shell=True))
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
