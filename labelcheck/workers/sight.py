"""Tells a row whose worker is gone from one whose worker is only out of sight."""

import posixpath

from labelcheck.files.tree import Tree
from labelcheck.knowledge import file_names
from labelcheck.knowledge.references import Reference
from labelcheck.reasons import Reason, Why
from labelcheck.workers.manifest.rows import Row


def why_unseen(row: Row, tree: Tree) -> Reason | None:
    """Return where the row's worker lies, if the tree does not list that place."""
    places = [row.path or ""] if row.dockerfile else _hidden_namesakes(row, tree)
    why = tree.why_hidden(min(places)) if places else None
    return Reason(Why.OUT_OF_SIGHT, why, row.span) if why else None


def _hidden_namesakes(row: Row, tree: Tree) -> list[str]:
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
    return places


def why_perhaps_unseen(row: Row, tree: Tree) -> Reason | None:
    """Return an unlisted part of the project that could hold the worker of a row with no path."""
    for part in () if row.dockerfile else tree.unseen:
        describers = (file_names.is_compose_file, file_names.may_be_script, file_names.is_bake_file)
        may_name = row.image and any(is_kind(p) for p in part.files or () for is_kind in describers)
        if part.files is None or may_name:
            return Reason(Why.PERHAPS_OUT_OF_SIGHT, f"{part.path}, {part.cause}")
    return None
