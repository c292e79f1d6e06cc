"""Names the files that ask for GPUs in a format for which there is no reader."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.errors import count
from labelcheck.findings import BlindSpot
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.source import Span

_SHOWN_PATHS = 3


def unread_formats(files: ProjectFiles) -> list[BlindSpot]:
    """Return one blind spot for each format, with a count of its files and the first of them."""
    spots = []
    for name, entry in load_data("unread")["formats"].items():
        if found := sorted(path for path in _candidates(files, entry) if _asks(files, path, entry)):
            shown = ", ".join(found[:_SHOWN_PATHS]) + (", …" if found[_SHOWN_PATHS:] else "")
            asking = f"{count(len(found), 'file')} {'ask' if found[1:] else 'asks'} for GPUs"
            message = f"the {name} format is not checked, and {asking}: {shown}"
            spots.append(BlindSpot(Span(found[0]), message))
    return spots


def _candidates(files: ProjectFiles, entry: Mapping[str, Any]) -> Iterator[str]:
    """Yield the files that are worth opening. A large project has too many scripts to open all."""
    suffixes = tuple(entry["suffixes"])
    paths = [path for path in files.tree.files if path.endswith(suffixes)]
    if not paths:
        return
    likely = list(filter(re.compile(entry["paths"]).search, paths))
    groups = [likely]
    if entry.get("may_be_anywhere"):
        groups.append(sorted(set(paths).difference(likely), key=lambda p: (p.count("/"), p)))
    for group, most in zip(groups, (limits.LIKELY_FILES, limits.UNLIKELY_FILES), strict=False):
        wanted = (path for path in group if not files.is_excluded(path))
        yield from islice(wanted, most)


def _asks(files: ProjectFiles, path: str, entry: Mapping[str, Any]) -> bool:
    data = files.tree.glance(path)[: limits.SOURCE_BYTES].replace(b"\0", b"")  # UTF-16 has zeros.
    if entry.get("word", "").encode() not in data:
        return False
    text = data.decode("ascii", "ignore").replace("\r", "\n")
    code = re.sub(f"(?m){entry['comment']}", "", text)
    return all(re.search(pattern, code, re.MULTILINE) for pattern in entry["patterns"])
