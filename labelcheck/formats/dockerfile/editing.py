"""Edits to a Dockerfile's text."""

import re

from labelcheck.findings import Edit
from labelcheck.formats.dockerfile.stages import Stage


def added_label(stage: Stage, key: str, value: str) -> Edit | None:
    """Return an edit that adds a LABEL after the stage's last one, or else at the stage's end.

    Neither place invalidates a cached layer. The result is None if the file ends inside the FROM.
    """
    whole = [each for each in (stage.syntax.start, *stage.syntax.body) if not each.dangles]
    if not whole:
        return None
    anchor = next((each for each in reversed(whole) if each.keyword == "LABEL"), whole[-1])
    text = anchor.source.text
    newline = "\r\n" if "\r\n" in text else "\n"
    written_key = key if re.fullmatch(r"[\w./-]+", key) else f'"{key}"'
    line = f'LABEL {written_key}="{value}"{newline}'
    # Only LF ends a line for Docker.
    end = len(text) - len("".join(text.split("\n", anchor.last_line)[anchor.last_line :]))
    return Edit(anchor.source.path, end, end, line if text[end - 1] == "\n" else newline + line)
