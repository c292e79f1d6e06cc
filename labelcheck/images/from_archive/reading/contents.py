"""Works out what is kept of a file's content: its ELF facts, its text or its hash."""

import json
import re
from collections import Counter
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from labelcheck import limits
from labelcheck.images.from_archive.model import Elf
from labelcheck.images.from_archive.reading.elf import is_loadable, read_elf
from labelcheck.images.from_archive.reading.keeping import TextRule, keeping
from labelcheck.images.from_archive.reading.streams import Content, pieces_of
from labelcheck.images.from_archive.reading.summary import Details
from labelcheck.masking import mask_data, mask_file

_CACHED_LIBRARY = re.compile(rb"(?<=\0)/[^\0\n]+")
_CONDA_FIELDS = ("name", "version", "build", "channel", "subdir", "depends")


class ContentReader:
    """Reads the files of one layer or folder, and keeps count of its budgets for texts."""

    def __init__(self) -> None:
        self._kept: Counter[int] = Counter()

    def details(self, path: str, size: int, head: bytes, load: Callable[[], Content]) -> Details:
        """Return the fields of `File` that need the content. `load` is called at most once."""
        is_hashed = size <= limits.HASHED_BYTES and keeping().is_hashed(path)
        content = load() if is_hashed else None
        details: Details = {"sha256": _sha256(content)} if content else {}
        if is_loadable(head):
            if size > limits.ELF_BYTES:
                cause = f"larger than the limit of {limits.ELF_BYTES // limits.GB} GB"
                return {"elf": Elf(malformed=cause)}
            details["elf"] = read_elf(content or load())
        elif rule := keeping().text_rule(path, head):
            if size > limits.SCREENED_TEXT_BYTES:
                return details | {"is_text_dropped": True}
            details |= self._text(path, (content or load()).read(0, size), rule)
        return details

    def unread(self, path: str, cause: str) -> Details:
        """Return the fields of a file whose content cannot be had."""
        if ".so" in path.rpartition("/")[2] and not keeping().text_rule(path, b""):
            return {"elf": Elf(malformed=cause)}
        return {"is_text_dropped": True}

    def _text(self, path: str, data: bytes, rule: TextRule) -> Details:
        if rule.contains and not any(word in data for word in rule.contains):
            return {}
        if rule.until:
            data = data.replace(b"\r\n", b"\n").partition(rule.until)[0] + b"\n"
        data = _essence(path, data)
        is_room = self._kept[rule.number] + len(data) <= limits.LAYER_TEXT_BYTES
        if len(data) > limits.KEPT_TEXT_BYTES or not is_room:
            return {"is_text_dropped": True}
        self._kept[rule.number] += len(data)
        return {"text": mask_file(path, data.decode("utf-8-sig", "replace"))}


def _sha256(content: Content) -> str:
    digest = sha256()
    for piece in pieces_of(content):
        digest.update(piece)
    return digest.hexdigest()


def _essence(path: str, data: bytes) -> bytes:
    """Return the part that matters of a long or binary file."""
    if path.endswith("/ld.so.cache"):
        return b"".join(name + b"\n" for name in _CACHED_LIBRARY.findall(data))
    if path.endswith("/RECORD"):
        lines = data.splitlines(keepends=True)
        return b"".join(line for line in lines if b".so" in line or b"/__init__.py," in line)
    if "/conda-meta/" in path and path.endswith(".json"):
        return json.dumps(mask_data(_conda_record(data))).encode()
    return data


def _conda_record(data: bytes) -> dict[str, Any]:
    """Return a conda package's own fields, and the libraries among its files."""

    def without_paths(fields: dict[str, Any]) -> dict[str, Any] | None:
        return None if "_path" in fields else fields  # there is one for each file

    try:
        record = json.loads(data, object_hook=without_paths)
        files = [name for name in record.get("files", ()) if ".so" in name]
        return {key: record[key] for key in _CONDA_FIELDS if key in record} | {"files": files}
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}
