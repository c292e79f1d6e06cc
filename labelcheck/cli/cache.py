"""The result cache: a run's output is replayed if all that it consulted is unchanged.

It lies in the repository's git folder, where no pull request can put a file.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

import labelcheck
from labelcheck.cli import console
from labelcheck.errors import InputError
from labelcheck.files.disk import DiskTree
from labelcheck.masking import mask

_MOST_ENTRIES = 16


class Finished(NamedTuple):
    status: int
    is_cacheable: bool = True  # False if the run had files to write


def cached(tree: DiskTree, options: object, run: Callable[[], Finished]) -> int:
    """Replay an earlier run or else call `run`, and return the exit status.

    `run` must read only through `tree`, and `options` must hold all else that affects its output.
    """
    folder = _cache_folder(tree.root)
    if folder is None:
        return run().status
    surroundings = (console.style().colour, "GITHUB_STEP_SUMMARY" in os.environ)
    key = _digest((str(tree.root), tree.place_in_repository, options, surroundings))
    file = folder / f"{_digest(_installation())}-{key}"
    state = _digest((tree.files, tree.unseen, sorted(tree.listing.ignored)))
    entry = _load(file)
    if entry and entry["state"] == state and _is_unchanged(tree, entry):
        console.replay(entry["output"])
        return int(entry["status"])
    with console.recording() as output:
        finished = run()
    # A script can put a secret into a path, and the cache would store that path.
    asked = "\n".join({*tree.kinds, *tree.resolved, *(path for path, _ in tree.digests)})
    if finished.is_cacheable and tree.is_steady and mask(asked) == asked:
        answers = {
            "kinds": tree.kinds,
            "resolved": tree.resolved,
            "digests": [[*question, digest] for question, digest in tree.digests.items()],
        }
        _save(file, {"state": state, "status": finished.status, "output": output, **answers})
    return finished.status


def _is_unchanged(tree: DiskTree, entry: dict[str, Any]) -> bool:
    """Return whether the tree still gives the answers that an entry recorded.

    A second tree is asked, so that the first remembers only what this run consults.
    """
    probe = DiskTree(tree.root)
    probe.scanned = tree.scanned

    def digest(path: str, limit: int) -> str:
        with suppress(InputError):
            probe.bytes_at(path, limit)
        return probe.digests[path, limit]

    return (
        all(probe.real_kind(path) == kind for path, kind in entry["kinds"].items())
        and all(probe.resolve(path) == target for path, target in entry["resolved"].items())
        and all(digest(path, limit) == known for path, limit, known in entry["digests"])
    )


def _installation() -> object:
    """Return a value that changes whenever labelcheck or a library is changed."""

    def stamps(folder: str) -> Iterator[tuple[str, int, int]]:
        for entry in sorted(os.scandir(folder), key=lambda each: each.name):
            if entry.is_file():
                yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.name != "__pycache__":
                yield from stamps(entry.path)

    libraries = [
        os.stat(p).st_mtime_ns for p in sys.path if p.endswith("-packages") and os.path.isdir(p)
    ]
    return labelcheck.__version__, sys.version, libraries, list(stamps(labelcheck.__path__[0]))


def _digest(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=16).hexdigest()


def _cache_folder(root: Path) -> Path | None:
    with suppress(OSError, ValueError):
        for folder in (root, *root.parents):
            git = folder / ".git"
            if git.is_file():  # a worktree or a submodule names its folder here
                git = folder / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
            if git.exists():
                return git / "labelcheck" if (git / "HEAD").is_file() else None
    return None


def _load(file: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError):
        checksum, _, text = file.read_text(encoding="ascii").partition("\n")
        if checksum == _digest(text):
            return dict(json.loads(text))
    return None


def _save(file: Path, entry: dict[str, Any]) -> None:
    """Write an entry with a checksum, and delete old entries and those of other versions."""
    text = json.dumps(entry)
    with suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"{_digest(text)}\n{text}", encoding="ascii")
        entries = sorted(file.parent.iterdir(), key=os.path.getmtime)
        installation = file.name.partition("-")[0]
        usable = [each for each in entries if each.name.startswith(installation)][-_MOST_ENTRIES:]
        for old in set(entries).difference(usable):
            old.unlink()
