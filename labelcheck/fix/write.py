"""Writes the files that a plan changes."""

from pathlib import Path

from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files.tree import LINK_LEAVES_ROOT
from labelcheck.files.writing import Replacement, replace_together
from labelcheck.fix.model import FixPlan
from labelcheck.source import Span


def write(plan: FixPlan) -> dict[str, str]:
    """Write what can be written, and return the cause for each file that was left unchanged."""
    project = plan.original
    failures: dict[str, str] = {}
    written: set[Path] = set()
    for batch in plan.batches():
        try:
            replacements = {}
            for path in sorted(batch):
                new = plan.sources[path]
                # Links are resolved again, in case one has changed.
                file, old = project.tree.file(path).resolve(), project.source(path)
                is_named = project.named_manifest and path == project.manifest_path
                if not (is_named or file.is_relative_to(project.tree.root)):
                    raise InputError(Span(path), LINK_LEAVES_ROOT)
                assert old is not None
                if file not in written:  # several workers may be links to one file
                    replacements[file] = Replacement(file, new.encode(), old.encode())
            replace_together(project.tree.root, list(replacements.values()))
            written |= replacements.keys()
        except LabelcheckError as error:
            failures |= dict.fromkeys(batch, str(error))
    return failures
