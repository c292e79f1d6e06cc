"""Finds what the files that are not followed, such as documents, say of Celery workers."""

import re
from typing import NamedTuple

from labelcheck.data import load_data
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.source import Span

_TABLE = load_data("celery")["deployment"]
_QUEUE_FLAG = re.compile(r"""(?:-Q|--queues|_QUEUES)[\s"',=:]*+([\w.,${}:-]++)""")


class Mentions(NamedTuple):
    queues: list[tuple[str, Span]]  # that some worker is told to take
    variables: set[str]  # that change a worker


def find_mentions(files: ProjectFiles) -> Mentions:
    found = Mentions([], set())
    for path in files.named(_may_hold_commands):
        if files.mentions(path, "celery", "nvml") and (source := files.tree.try_read(path)):
            found.variables.update(name for name in _TABLE["variables"] if name in source.text)
            for match in _QUEUE_FLAG.finditer(source.text):
                names = filter(None, re.split(r"[,{}]|:-", match[1]))
                found.queues.extend((name, source.span(match.start())) for name in names)
    return found


def _may_hold_commands(path: str) -> bool:
    return bool(re.search(_TABLE["instructions"], path))
