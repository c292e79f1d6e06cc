"""The cache as the commands use it: the store of units, and the output of a whole run.

Where nothing that a run consulted has changed, its output is replayed without loading any analysis.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from labelcheck.cli import console
from labelcheck.files.cache_folder import CacheFolder
from labelcheck.files.disk import DiskTree
from labelcheck.files.reads import digest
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
    entry = next(map(json.loads, folder.load(key)), None)
    if entry and entry["state"] == state and _is_unchanged(tree, entry):
        console.replay(entry["output"])
        return int(entry["status"])
    with console.recording() as output:
        finished = run()
    entry = {
        "state": state,
        "status": finished.status,
        "output": output,
        "kinds": tree.kinds,
        "resolved": tree.resolved,
        "digests": [[*question, answer] for question, answer in tree.digests.items()],
    }
    is_repeatable = finished.is_cacheable and tree.is_steady and tree.can_be_replayed
    # A script can put a secret into a path that is then looked for.
    if is_repeatable and not holds_secret(text := json.dumps(entry)):
        folder.save(key, [text])
    return finished.status


def _is_unchanged(tree: DiskTree, entry: dict[str, Any]) -> bool:
    """Return whether the tree still gives the answers that an entry recorded.

    A second tree is asked, so that the first remembers only what this run consults.
    """
    probe = DiskTree(tree.root)
    probe.scanned = tree.scanned
    return (
        all(probe.real_kind(path) == kind for path, kind in entry["kinds"].items())
        and all(probe.resolve(path) == target for path, target in entry["resolved"].items())
        and all(probe.digest_at(path, limit) == known for path, limit, known in entry["digests"])
    )


def _helm_stamps() -> Iterator[object]:
    """Yield what changes when helm is installed, replaced or removed, without starting it."""
    for folder in os.get_exec_path():
        with suppress(OSError):
            status = os.stat(os.path.join(folder, "helm.exe" if os.name == "nt" else "helm"))
            yield folder, status.st_size, status.st_ctime_ns
