"""The names under which GitHub reports jobs: as checks, and in its job records.

A name keeps a hole wherever the files do not settle it.
"""

import re
from fnmatch import fnmatchcase
from glob import escape
from typing import Any

from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.expressions.evaluation import Contexts, resolve_text
from labelcheck.formats.actions.expressions.values import flattened
from labelcheck.unknowns import is_known, split_at_holes, unknown

SEPARATOR = " / "  # between a caller's name, and that of a job in the workflow that it calls
ANY_JOB = unknown("job")  # of a called workflow that cannot be read

_MAX_NAME_CHARS = 100
_VARIES_BY_LEG = re.compile(
    r"\$\{\{(?:(?!\}\}).)*?\b(matrix|strategy)\b", re.IGNORECASE | re.DOTALL
)


def check_name(key: str, job: Node, contexts: Contexts, matrix_values: Any) -> str:
    """Return the name of one leg's check, without its callers. `key` is the job's key."""
    node = job.get("name")
    name = resolve_text(node, contexts).strip() or key
    if node and _VARIES_BY_LEG.search(node.text):
        return name
    if values := list(flattened(matrix_values)):
        name = f"{name} ({', '.join(values)})"
        if len(name) > _MAX_NAME_CHARS and is_known(name):
            return name[: _MAX_NAME_CHARS - 3] + "..."
    return name


def skipped_name(key: str, job: Node, contexts: Contexts) -> str:
    """Return the one name under which a skipped job reports, with its matrix unexpanded."""
    node = job.get("name")
    if node and _VARIES_BY_LEG.search(node.text):
        return node.text.strip()
    return resolve_text(node, contexts).strip() or key


def could_be(name: str, reported: str) -> bool:
    """Return whether GitHub could report a job or a step called `name` as `reported`."""
    if is_known(name):
        return name == reported
    parts = split_at_holes(name)
    if len(reported) >= _MAX_NAME_CHARS and reported.endswith("..."):
        parts = [parts[0], ""]  # what follows the first hole may have been cut off
    pattern = "*".join(map(escape, parts))
    return fnmatchcase(reported, pattern)
