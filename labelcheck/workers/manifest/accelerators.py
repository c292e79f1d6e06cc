"""The catalogue of accelerator types, from `data/accelerators.toml` and the configuration."""

import re
from typing import NamedTuple

from labelcheck.config import Config
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.knowledge.cards import Gpu, amd_target, find_gpu

_ENV_VERSION = re.compile(r"(?:databricks_ai_)?v?([0-9]{1,9})(?:[.,]0+)?", re.IGNORECASE)


class Accelerator(NamedTuple):
    name: str
    gpus_per_node: int
    min_env_version: int | None
    gpu: Gpu | None


def catalogue(config: Config) -> dict[str, Accelerator]:
    """Return the types by name. Raises InputError for an unknown GPU model in the configuration."""
    data = load_data("accelerators")
    types = {}
    for name in {**data["types"], **config.accelerators}:
        entry = {**data["types"].get(name, {}), **config.accelerators.get(name, {})}
        model = entry.get("gpu", re.sub(r"^GPU_\d+x", "", name))
        gpu = find_gpu(model)
        if "gpu" in entry and not (gpu or amd_target(model)):
            cause = f"unknown GPU `{model}`; leave it out, or name a model such as L4 or RTX 4090"
            raise InputError(config.locate("accelerators", name, "gpu"), cause)
        types[name] = Accelerator(name, entry["gpus_per_node"], entry.get("min_env_version"), gpu)
    return types


def environment_version(text: str) -> int | None:
    """Return the number in `6` or `databricks_ai_v6`, or None for any other text."""
    match = _ENV_VERSION.fullmatch(text)
    return int(match[1]) if match else None
