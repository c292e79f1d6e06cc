"""Finds what the files that are not followed, such as documents, say of Celery workers."""

import re
from typing import NamedTuple

from labelcheck.data import load_data
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.source import Span

_TABLE = load_data("celery")["deployment"]
_FLAGS = ("-Q", "--queues", "_QUEUES")
_QUEUE_FLAG = re.compile(rf"""(?:{"|".join(_FLAGS)})[\s"',=:]*+([\w.,${{}}:-]++)""")
_FILE_FLAG = re.compile(r"""(?:-f|--file)[ ="']++(?>[^\s"'/]*+/)*+([\w.-]++)""")


class Mentions(NamedTuple):
    queues: list[tuple[str, Span]]  # that some worker is told to take
    variables: set[str]  # that change a worker


def find_mentions(files: ProjectFiles) -> Mentions:
    found = Mentions([], set())
    for path in files.named(_may_hold_commands):
        if _may_tell_of_workers(files, path) and (source := files.tree.try_read(path)):
            found.variables.update(name for name in _TABLE["variables"] if name in source.text)
            for match in _QUEUE_FLAG.finditer(source.text):
                names = filter(None, re.split(r"[,{}]|:-", match[1]))
                found.queues.extend((name, source.span(match.start())) for name in names)
    return found


def find_earlier_files(files: ProjectFiles, name: str) -> set[str]:
    """Return the names of the Compose files that some command gives with `-f` before this one."""
    found = set[str]()
    for path in files.named(_may_hold_commands):
        if files.mentions(path, name.lower()):
            for line in files.text(path).replace("\\\n", " ").splitlines():
                given = _FILE_FLAG.findall(line) if name in line else []
                found.update(given[: given.index(name)] if name in given else ())
    return found


def _may_tell_of_workers(files: ProjectFiles, path: str) -> bool:
    """Return whether a file is worth decoding. Many name Celery, and few a flag or a variable."""
    data = files.glance(path)
    has_word = any(word.encode() in data for word in (*_FLAGS, *_TABLE["variables"]))
    return has_word and files.mentions(path, "celery", "nvml")


def _may_hold_commands(path: str) -> bool:
    return bool(re.search(_TABLE["instructions"], path))
