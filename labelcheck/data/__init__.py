"""Knowledge of images, packages, runners and tools. The head of each table explains its fields."""

from functools import cache
from pathlib import Path
from typing import Any

import tomli


@cache
def load_data(name: str) -> dict[str, Any]:
    """The table in `NAME.toml`."""
    return tomli.loads((Path(__file__).parent / f"{name}.toml").read_text(encoding="utf-8"))
