"""The files that an option tells a command to write. Each replaces only an earlier output."""

import json
import os
import re
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files.text import decode
from labelcheck.files.writing import Replacement, content_of, replace_together
from labelcheck.formats.baseline import parse_baseline
from labelcheck.rules.catalogue import all_rules

# The text and github formats: findings and their excerpts, and then the summary.
_FINDING_LINE = re.compile(
    rb"(?:error|warning|hint)\[|::(?:error|warning|notice) | *+\d*+ ?(?:-->|\.{3}|[|=])|$"
)
_SUMMARY_LINE = re.compile(rb"Checked \d.* could not be judged.*\.")
_INSPECTION_LINE = re.compile(rb"Inspected \d+ images? \(\d+ could not be judged\): .*\.")
_GITLAB_KEYS = {"description", "check_name", "fingerprint", "severity", "location"}
_PAGE_START = re.compile(
    rb'<!doctype html>\s(?s:.{0,300})"default-src \'none\';[^<>]*+>\s++'
    rb"<title>(?:GPU queue|Dispatcher): "
)
_CHECKSUM_LINE = b"# labelcheck replaces this file only while it is unedited. Checksum: %s\n"


class Output(NamedTuple):
    file: Path
    old: bytes | None  # what it held when it was claimed
    root: Path

    def write(self, data: bytes) -> None:
        """Replace the file. Raises LabelcheckError if it has changed since it was claimed."""
        replace_together(self.root, [Replacement(self.file, data, self.old)])


def claim(file: Path, root: Path, kind: str, is_of_kind: Callable[[bytes], bool]) -> Output:
    """Return the output for a file that is absent, empty or `kind`. Raises LabelcheckError."""
    root = Path(os.path.realpath(root))
    if _escapes_by_link(file, root):
        raise LabelcheckError(f"cannot write {file}: a link points outside the project's root")
    old = content_of(file)
    if old and not is_of_kind(old):
        raise LabelcheckError(
            f"will not overwrite {file}, which is not {kind}; name another file, or delete it"
        )
    return Output(file, old, root)


def claim_report(file: Path, root: Path) -> Output:
    return claim(file, root, "a report of `labelcheck check`", _is_report)


def claim_page(file: Path, root: Path) -> Output:
    kind = "a page of `labelcheck simulate`"
    return claim(file, root, kind, lambda old: bool(_PAGE_START.match(old)))


def claim_baseline(file: Path, root: Path) -> Output:
    def is_baseline(old: bytes) -> bool:
        try:
            parse_baseline(decode(str(file), old))
        except InputError as error:
            raise LabelcheckError(f"will not overwrite what is not a baseline: {error}") from None
        return True

    return claim(file, root, "a baseline", is_baseline)


def write_scenario(file: Path, root: Path, scenario: bytes) -> None:
    """Write a scenario with a checksum, by which the next run can tell that nobody edited it."""

    def is_unedited(old: bytes) -> bool:
        return old in (scenario, _with_checksum(b"".join(old.splitlines(keepends=True)[:-1])))

    kind = "an unedited scenario of `--write-scenario`"
    claim(file, root, kind, is_unedited).write(_with_checksum(scenario))


def _with_checksum(scenario: bytes) -> bytes:
    return scenario + _CHECKSUM_LINE % sha256(scenario).hexdigest()[:16].encode()


def _is_report(data: bytes) -> bool:
    """Return whether `check` or `inspect` wrote this data, in any of its formats."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        *findings, summary = data.splitlines()
        if _INSPECTION_LINE.fullmatch(summary):
            return True
        return bool(_SUMMARY_LINE.fullmatch(summary)) and all(map(_FINDING_LINE.match, findings))
    match document:
        case {"version": int(), "findings": _, "summary": _, "blind_spots": _, "unneeded": _}:
            return True
        case {"version": int(), "images": _, "findings": _, "hints": _}:
            return True
        case {"runs": [{"tool": {"driver": {"name": "labelcheck"}}}]}:
            return True
        case [*issues]:
            names = list(all_rules())
            return all(
                isinstance(each, dict)
                and each.keys() == _GITLAB_KEYS
                and each["check_name"] in names
                for each in issues
            )
    return False


def _escapes_by_link(file: Path, root: Path) -> bool:
    """Return whether a link inside the root leads the file out of it.

    A pull request can plant a link where CI writes. Links above the root are the user's own.
    """

    def is_inside(path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(root)

    folders = file.absolute().parents
    is_linked = os.path.islink(file) or any(
        os.path.islink(folder) and is_inside(folder.parent) for folder in folders
    )
    return is_linked and not is_inside(file)
