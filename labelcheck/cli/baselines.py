"""The file of `--baseline`."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from labelcheck import checker, limits
from labelcheck.cli import console, outputs
from labelcheck.errors import LabelcheckError, count
from labelcheck.files.disk import DiskTree
from labelcheck.formats.baseline import (
    BaselineEntry,
    dump_baseline,
    entry_for,
    parse_baseline,
    subtract,
)
from labelcheck.project import Project
from labelcheck.scope import unneeded_among


def read_baseline(file: Path, tree: DiskTree) -> Counter[BaselineEntry]:
    if not file.exists():
        raise LabelcheckError(f"the baseline {file} does not exist; --update-baseline writes it")
    tree.admit(path := tree.name_of(file))
    return parse_baseline(tree.read(path, limits.TABLE_BYTES, named=True))


def update_baseline(
    project: Project, selected: Collection[str], file: Path
) -> tuple[checker.CheckOutcome, Counter[BaselineEntry]]:
    """Run the rules, write their findings to a baseline, and return the outcome and the entries.

    An old entry stays if it covers a hint, or if this run could not have found its fault.
    """
    root = project.tree.root
    output = outputs.claim_baseline(file, root)
    old = read_baseline(file, DiskTree(root)) if output.old else Counter()
    outcome = checker.run_rules(project, selected)
    entries = Counter(entry_for(each, project.source) for each in outcome.findings)
    _, spare = subtract(outcome.hints, old, project.source)
    unneeded = unneeded_among((each for each in spare if outcome.has_run(each.rule)), project)
    entries |= old - Counter({entry: spare[entry] for entry in unneeded})
    output.write(dump_baseline(entries))
    console.tell(f"Wrote {file}, which now accepts {count(entries.total(), 'finding')}.")
    if not output.old:
        console.tell("Give this --baseline to every later run, and in a pre-commit hook's `args`.")
    return outcome, entries
