"""Tells a row whose worker is gone from one whose worker is only out of sight."""

import posixpath

from labelcheck.files.tree import Tree
from labelcheck.knowledge import file_names
from labelcheck.knowledge.references import Reference
from labelcheck.workers.manifest.rows import Row


def why_unseen(row: Row, tree: Tree) -> str | None:
    """Where the row's worker lies, if the tree does not list that place. It completes "it is …"."""
    if row.dockerfile:
        return tree.why_hidden(row.path or "")
    name = row.name or Reference.parse(row.image or "").short_name
    hidden = [part.path for part in tree.unseen] + [p.rstrip("/") for p in tree.listing.ignored]
    places = [path for path in hidden if posixpath.basename(path) == name]
    places += (f"{path}/{name}" for path in hidden if tree.is_folder(f"{path}/{name}"))
    places += (
        path
        for part in tree.unseen
        for path in part.files or ()
        if name in (posixpath.basename(file_names.folder_of(path)), file_names.affix(path))
        and file_names.affix(path) is not None
    )
    return tree.why_hidden(min(places)) if places else None


def why_perhaps_unseen(row: Row, tree: Tree) -> str | None:
    """A part of the project that could hold a worker which the row only names."""
    for part in () if row.dockerfile else tree.unseen:
        describers = (file_names.is_compose_file, file_names.may_be_script, file_names.is_bake_file)
        may_name = row.image and any(is_kind(p) for p in part.files or () for is_kind in describers)
        if part.files is None or may_name:
            return f"perhaps in {part.path}, {part.cause}"
    return None
