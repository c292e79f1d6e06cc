"""Tells a Dockerfile that is gone from one that the project makes, or fetches, before it builds."""

import posixpath
import re

from labelcheck.builds.files import BuildFiles
from labelcheck.knowledge import file_names

_MAKES_FILES = re.compile(r"\b(?:clone|cp|mv|ln|mkdir|tar|unzip|rsync|curl|wget|tee)\b|>|\bpath:")
_LISTS_ABSENT_FILES = (".gitignore", ".gitmodules")


def may_be_made(path: str, files: BuildFiles) -> bool:
    """Whether a sound project may lack this path."""
    tree = files.tree
    if tree.why_hidden(path) or files.is_excluded(path):
        return True
    if files.named(lambda other: other.startswith(f"{path}.") and file_names.affix(other) is None):
        return True  # a template, such as Dockerfile.j2
    while not tree.exists(file_names.folder_of(path)):
        path = file_names.folder_of(path)
    mention = re.compile(rf"(?<![\w.-]){re.escape(posixpath.basename(path))}(?:\.git)?(?![\w.-])")
    listings = files.named(lambda other: other.endswith(_LISTS_ABSENT_FILES))
    if any(mention.search(files.text(each)) for each in listings):
        return True
    texts = filter(
        mention.search, map(files.text, files.scripts + files.named(file_names.is_workflow))
    )
    lines = (line for text in texts for line in text.splitlines())
    return any(mention.search(line) and _MAKES_FILES.search(line) for line in lines)
