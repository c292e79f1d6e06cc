"""The file of `--baseline`."""

from collections import Counter
from pathlib import Path

from labelcheck import checker, limits
from labelcheck.cli import console, outputs
from labelcheck.errors import LabelcheckError
from labelcheck.files.disk import DiskTree
from labelcheck.formats.baseline import BaselineEntry, dump_baseline, entry_for, parse_baseline
from labelcheck.project import Project
from labelcheck.scope import unneeded_among


def read_baseline(file: Path, tree: DiskTree) -> Counter[BaselineEntry]:
    if not file.exists():
        raise LabelcheckError(f"the baseline {file} does not exist; --update-baseline writes it")
    tree.admit(path := tree.name_of(file))
    return parse_baseline(tree.read(path, limits.TABLE_BYTES, named=True))


def updated_baseline(project: Project, file: Path) -> Counter[BaselineEntry]:
    root = project.tree.root
    output = outputs.claim_baseline(file, root)
    old = read_baseline(file, DiskTree(root)) if output.old else Counter()
    entries = Counter(entry_for(each, project.source) for each in checker.check(project))
    unneeded = set(unneeded_among(old, project))
    entries |= Counter({entry: count for entry, count in old.items() if entry not in unneeded})
    output.write(dump_baseline(entries))
    console.tell(f"Wrote {file}, which now accepts {entries.total():,} of the findings.")
    return entries
