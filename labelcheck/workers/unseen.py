"""Finds the manifest rows whose workers may be out of sight, as in a sparse checkout."""

import posixpath
from collections.abc import Callable

from labelcheck.files.tree import Listing
from labelcheck.knowledge import file_names
from labelcheck.knowledge.references import Reference
from labelcheck.reasons import Reason, Why
from labelcheck.workers.manifest.rows import Row


def why_unseen(listing: Listing, is_folder: Callable[[str], bool], row: Row) -> Reason | None:
    """Return why a row's worker is out of sight, if its path or its name is in a hidden place."""
    if row.dockerfile:
        places = [row.path or ""]
    else:
        name = row.name or Reference.parse(row.image or "").short_name
        hidden = [part.path for part in listing.unseen] + [p.rstrip("/") for p in listing.ignored]
        places = [path for path in hidden if posixpath.basename(path) == name]
        folders = [path for path in hidden if path not in listing.ignored]
        places += filter(is_folder, (f"{folder}/{name}" for folder in folders))
        files = (path for part in listing.unseen for path in part.files or ())
        places += (path for path in files if name in _names(path))
    why = listing.why_hidden(min(places)) if places else None
    return Reason(Why.OUT_OF_SIGHT, why, row.span) if why else None


def _names(path: str) -> tuple[str, ...]:
    affix = file_names.affix(path)
    return () if affix is None else (file_names.folder_name(path), affix)


def why_perhaps_unseen(listing: Listing, row: Row) -> Reason | None:
    """Return an unlisted part of the project that could hold the worker of a row with no path."""
    describers = (file_names.is_compose_file, file_names.may_be_script, file_names.is_bake_file)
    for part in listing.unseen:
        may_name = row.image and any(is_kind(p) for p in part.files or () for is_kind in describers)
        if not row.dockerfile and (part.files is None or may_name):
            return Reason(Why.PERHAPS_OUT_OF_SIGHT, f"{part.path}, {part.cause}")
    return None
