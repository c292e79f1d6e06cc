"""The cache as the commands use it: the store of units, and the output of a whole run.

Where nothing that a run consulted has changed, its output is replayed without loading any analysis.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, NamedTuple

from labelcheck.cli import console
from labelcheck.files.cache_folder import CacheFolder
from labelcheck.files.disk import DiskTree
from labelcheck.files.reads import digest
from labelcheck.files.tree import PathKind
from labelcheck.masking import holds_secret

if TYPE_CHECKING:
    from labelcheck.engine.store import UnitStore

at_end = ExitStack()  # what is left to do once a command has ended


class Finished(NamedTuple):
    status: int
    is_cacheable: bool = True  # False if the run had files to write


def open_store(folder: CacheFolder | None, tree: DiskTree) -> "UnitStore":
    from labelcheck.engine.store import UnitStore  # A replayed run needs none.

    store = UnitStore(folder, str(tree.root))
    at_end.callback(store.save)
    return store


def replayed(
    folder: CacheFolder | None, tree: DiskTree, options: object, run: Callable[[], Finished]
) -> int:
    """Replay an earlier run or else call `run`, and return the exit status.

    `run` must read only through `tree`, and `options` must hold all else that affects its output.
    """
    if folder is None:
        return run().status
    surroundings = (console.style().colour, "GITHUB_STEP_SUMMARY" in os.environ, *_helm_stamps())
    key = (str(tree.root), tree.place_in_repository, options, surroundings)
    state = digest(repr((tree.files, tree.unseen, sorted(tree.listing.ignored))))
    if (status := _replay(tree, state, folder.load(key))) is not None:
        return status
    with console.recording() as output:
        finished = run()
    if finished.is_cacheable and tree.is_steady and tree.can_be_replayed:
        answers = tree.kinds, tree.resolved, list(tree.digests.items())
        lines = [state, *map(json.dumps, ((finished.status, output), *answers))]
        # A script can put a secret into a path that is then looked for.
        if not any(map(holds_secret, lines)):
            folder.save(key, lines)
    return finished.status


def _replay(tree: DiskTree, state: str, lines: Sequence[str]) -> int | None:
    """Print a stored run's output and return its status, unless the tree has changed."""
    if not (lines and lines[0] == state and _is_unchanged(tree, *map(json.loads, lines[2:]))):
        return None
    status, output = json.loads(lines[1])
    console.replay(output)
    return int(status)


def _is_unchanged(
    tree: DiskTree,
    kinds: Mapping[str, PathKind | None],
    resolved: Mapping[str, str],
    digests: Sequence[tuple[tuple[str, int], str]],
) -> bool:
    """Return whether the tree still gives the answers that a stored run was given.

    A second tree is asked, so that the first remembers only what this run consults.
    """
    probe = DiskTree(tree.root)
    probe.scanned = tree.scanned
    return (
        all(probe.digest_at(*file) == known for file, known in digests)
        and all(probe.real_kind(path) == kind for path, kind in kinds.items())
        and all(probe.resolve(path) == target for path, target in resolved.items())
    )


def _helm_stamps() -> Iterator[object]:
    """Yield what changes when helm is installed, replaced or removed, without starting it."""
    for folder in os.get_exec_path():
        with suppress(OSError):
            status = os.stat(os.path.join(folder, "helm.exe" if os.name == "nt" else "helm"))
            yield folder, status.st_size, status.st_ctime_ns
