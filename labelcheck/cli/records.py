"""Reads the job records that `history` and `simulate queue --history` are given."""

from collections.abc import Sequence
from pathlib import Path

from labelcheck import limits
from labelcheck.cli import options
from labelcheck.simulate.records.model import History
from labelcheck.simulate.records.reader import read_history


def read_records(names: Sequence[str], root: Path | None) -> History:
    paths = (name if name == "-" else str(options.located(Path(name), root)) for name in names)
    return read_history(options.read_input(path, limits.RECORDS_BYTES) for path in paths)
