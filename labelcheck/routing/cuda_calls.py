"""Decides which library calls and imports start CUDA."""

import re
from typing import NamedTuple

from labelcheck.analysis.facts import Run
from labelcheck.data import load_data
from labelcheck.images.code.devices import demands_cuda
from labelcheck.routing.model import unmarked
from labelcheck.unknowns import is_known

_TABLE = load_data("celery")["fork"]
_MENTION = re.compile(r"""cuda\b|["']gpu["']|(?:gpu|cuda)\s*+=""")
_KEYWORD = re.compile(r"(\w++)=(.*)", re.DOTALL)
_LIBRARIES = {name.partition(".")[0] for name in (*_TABLE["loaders"], *_TABLE["imports"])}


class CudaCall(NamedTuple):
    name: str
    is_probe: bool  # it may only ask whether there is a GPU
    is_doubtful: bool


def mentions_cuda(text: str, imports: tuple[str, ...]) -> bool:
    """Return whether a module with this text and these imports may start CUDA by itself."""
    if "device_map" in text or not _LIBRARIES.isdisjoint(imports):
        return True
    return ("cuda" in text or "gpu" in text) and bool(_MENTION.search(text))


def cuda_import(dotted: str) -> CudaCall | None:
    """Return how the import of an outside module starts CUDA. That depends on its release."""
    name = next((each for each in _TABLE["imports"] if f"{dotted}.".startswith(f"{each}.")), None)
    return CudaCall(f"import {name}", is_probe=True, is_doubtful=True) if name else None


def cuda_call(run: Run) -> CudaCall | None:
    """Return how a library call starts CUDA on a machine with a GPU, if it does."""
    plain = run._replace(arguments=tuple(map(unmarked, run.arguments)))
    last, is_probe = run.program.rpartition(".")[2], run.program == _TABLE["probe"]
    if is_probe or re.fullmatch(_TABLE["starters"], run.program):
        return CudaCall(f"{run.program}()", is_probe, is_doubtful=False)
    if _is_demand(plain) and not re.fullmatch(_TABLE["deferring"], last):
        return CudaCall(f"{last}()", is_probe=False, is_doubtful=not _is_demand(run))
    loader = _TABLE["loaders"].get(run.program)
    if loader is None:
        return None
    device = _argument(run, loader.get("device"), loader.get("position"))
    stated = unmarked(device)
    if is_known(stated) and not re.fullmatch(_TABLE["devices"], stated):
        return None
    is_settled = is_known(device) and not (loader.get("varies") and not device)
    return CudaCall(f"{run.program}()", is_probe=True, is_doubtful=not is_settled)


def _is_demand(run: Run) -> bool:
    is_spread = run.program.startswith("transformers.") and "device_map=auto" in run.arguments
    return is_spread or demands_cuda(run)


def _argument(run: Run, keyword: str | None, position: int | None) -> str:
    """Return the argument that is given under a keyword or at a position; "" if there is none."""
    for at, text in enumerate(run.arguments):
        named = _KEYWORD.fullmatch(text)
        if named and keyword and named[1] in (keyword, f"{keyword}_map"):
            return named[2]
        if not named and at == position:
            return text
    return ""
