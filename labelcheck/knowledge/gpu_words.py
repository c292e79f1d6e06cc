"""Recognises the words in a name, a URL, a version or a flag that refer to hardware."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from labelcheck.data import load_data
from labelcheck.knowledge.cuda import cuda_in
from labelcheck.knowledge.references import Reference
from labelcheck.knowledge.routing import QUEUES, Queue
from labelcheck.unknowns import as_pattern

Kind = Literal["gpu", "cpu", "either"]

_GPU_WORDS = r"gpus?|cuda|cudnn|cublas|nvcc|rocm|nvidia|tensorrt|vulkan|sycl|xpu|cu\d{2,3}"
_GPU_WORD = re.compile(rf"(?<![a-z])(?:lib)?(?:{_GPU_WORDS}|amdgpu)(?![a-z])")
_FRAMEWORK_WORD = re.compile(r"(?<![a-z])(?:(?:py)?torch|tensorflow|cupy)(?![a-z])")
_NEGATION = re.compile(
    r"(?<![a-z])d?(?:no|non|without|disable|skip)[-_]|=(?:0|off|false|no|none)?$"
)
_MONITOR = re.compile(r"nvidia[-_](?:ml|smi)")
_FLAVOUR = re.compile(
    r"(?<![a-z])(?:(cpu)(?![a-z])|(rocm|hip(?![a-z]))|(xpu|sycl)|(vulkan)"
    r"|(cuda(?!_?none)|cu(?=\d\d)|gpu(?![a-z])|jetson|nv(?=\d\d)))"
)
_PLATFORMS = ("CPU", "ROCm", "Intel GPU", "Vulkan", "CUDA")
PLATFORMS = {"nvidia": "CUDA", "amd": "ROCm", "intel": "Intel GPU"}  # by vendor
_SWITCH = re.compile(r"(?:-D|--)?([\w-]{1,80}+)(?::BOOL)?(?:=(?:on|1|true|yes|y))?", re.IGNORECASE)
_BACKENDS = {
    **dict.fromkeys(("cuda", "cublas", "cudnn", "tensorrt"), "CUDA"),
    **dict.fromkeys(("hip", "hipblas", "rocm"), "ROCm"),
    "sycl": "SYCL",
    "vulkan": "Vulkan",
    "musa": "MUSA",
    "clblast": "OpenCL",
    "gpu": "GPU",
}


class Flavour(NamedTuple):
    platform: str
    cuda: tuple[int, int] | None = None

    @property
    def kind(self) -> Kind:
        return "cpu" if self.platform == "CPU" else "gpu"

    def __str__(self) -> str:
        version = " {}.{}".format(*self.cuda) if self.cuda else ""
        return f"{'an' if self.platform[0] == 'I' else 'a'} {self.platform}{version} build"


def flavour_of(text: str) -> Flavour | None:
    """Return the platform that a local version, a conda build string or an index's path names."""
    text = text.lower()
    if "://" in text:
        text = text.partition("://")[2].partition("/")[2]
    match = _FLAVOUR.search(text)
    if match is None:
        return None
    platform = _PLATFORMS[(match.lastindex or 1) - 1]
    return Flavour(platform, cuda_in(text) if platform == "CUDA" else None)


def mentions_gpus(text: str) -> bool:
    """Return whether text names a GPU, apart from negations such as `NO_CUDA=1`."""
    text = text.lower()
    return bool(_GPU_WORD.search(text)) and any(
        _GPU_WORD.search(word) and not _NEGATION.search(word) and not _MONITOR.search(word)
        for word in text.split()
    )


@lru_cache(maxsize=8)  # one long script may be searched for each of its faults
def file_mentions_gpus(text: str) -> bool:
    """Return whether a file's text names a GPU or a framework outside its comments."""
    code = "\n".join(line.partition("#")[0] for line in text.splitlines())
    return mentions_gpus(code) or bool(_FRAMEWORK_WORD.search(code.lower()))


def asks_for_gpus(setting: str) -> bool:
    """Return whether a setting turns GPUs on, as `USE_GPU=1` and `DEVICE=cuda` do."""
    return mentions_gpus(setting) and (
        setting.partition("=")[2].lower() in _BACKENDS or backend_switch([setting]) is not None
    )


def backend_switch(words: Iterable[str]) -> tuple[str, str] | None:
    """Return a flag that turns a GPU backend on, such as `-DGGML_CUDA=ON`, and that backend."""
    found: dict[str, tuple[str, str]] = {}
    for word in words:
        for flag in re.split(r"""[\s;"']+|(?<=args)=""", word, flags=re.IGNORECASE):
            name = flag.partition("=")[0].removesuffix(":BOOL")
            found.pop(name, None)  # the last setting counts
            match = _SWITCH.fullmatch(flag)
            if match and ("=" in flag or flag.startswith("--")):
                parts = re.split("[-_]", match[1].lower())
                backend = _BACKENDS.get(parts[-1]) or (
                    parts[-1] in ("enable", "enabled", "support") and _BACKENDS.get(parts[-2:][0])
                )
                if backend and not _NEGATION.search(match[1].lower()):
                    found[name] = (flag, backend)
    return min(found.values(), key=lambda each: each[1] == "GPU", default=None)


@lru_cache(maxsize=1024)
def hardware_in(name: str, suffix_only: bool = False) -> Queue | None:
    """Return the kind of hardware that a name states, or None for neither or both.

    Use `suffix_only` for a product's name, where a word such as `gpu` in `gpu-monitor` is its
    topic.
    """
    table = load_data("names")
    words = re.findall(r"[a-z][a-z0-9]*", as_pattern(name).lower())
    named = [
        "cpu" if kind == "gpu" and before in table["negations"] else kind
        for at, (before, word) in enumerate(zip(["", *words], words, strict=False), 1)
        for kind in QUEUES
        if re.fullmatch("|".join(table[kind]), word) and (at == len(words) or not suffix_only)
    ]
    return named[0] if len(set(named)) == 1 else None


def is_ambiguous(name: str) -> bool:
    """Return whether a name states its hardware only by a word that has several meanings."""
    words = "|".join(load_data("names")["ambiguous"])
    rest, found = re.subn(rf"(?<![a-z])(?:{words})(?![a-z])", "", name.lower())
    return found > 0 and hardware_in(rest) is None


def hardware_in_image_name(name: str) -> Queue | None:
    reference = Reference.parse(name)
    return hardware_in(reference.tag) or hardware_in(reference.short_name, suffix_only=True)


def vendor_in(name: str) -> str:
    """Return the GPU vendor that a name states, or "" unless it states exactly one."""
    words = re.findall(r"[a-z][a-z0-9]*", as_pattern(name).lower())
    vendors: dict[str, str] = load_data("names")["vendors"]
    named = [
        each for each, pattern in vendors.items() if any(re.fullmatch(pattern, w) for w in words)
    ]
    return named[0] if len(named) == 1 else ""


def is_for_arm(name: str) -> bool:
    return bool(re.search(load_data("names")["arm"], name.lower()))
