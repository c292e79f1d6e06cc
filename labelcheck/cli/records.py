"""Reads the job records that `history` and `simulate queue --history` are given."""

from collections.abc import Sequence
from pathlib import Path

from labelcheck import limits
from labelcheck.cli import options
from labelcheck.simulate.records.model import History
from labelcheck.simulate.records.reader import read_history


def read_records(names: Sequence[str], root: Path | None) -> History:
    def located(name: str) -> str:
        is_in_root = root and name != "-" and not Path(name).exists() and (root / name).exists()
        return str(root / name) if root and is_in_root else name

    return read_history(options.read_input(located(name), limits.RECORDS_BYTES) for name in names)
