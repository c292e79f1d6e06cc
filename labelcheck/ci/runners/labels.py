"""Reads what a runner's label, or a job's name, says about GPUs, by `data/runners.toml`."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from labelcheck.data import load_data


class Reading(NamedTuple):
    """What labels say about a machine."""

    has_gpu: bool | None = None
    gpus: int | None = None
    owned: bool = False  # it is started for the job
    is_size_only: bool = False  # only a size suggests that it has no GPU


@cache
def any_of(key: str) -> re.Pattern[str]:
    """Return a pattern that matches any entry of one of the table's lists."""
    return re.compile("|".join(f"(?:{each})" for each in load_data("runners")[key]))


def read_labels(labels: Sequence[str], is_complete: bool) -> Reading:
    """Return what a runner's labels say together. Only a complete list can rule a GPU out."""
    readings = list(map(_read_label, labels))
    owned = any(reading.owned for reading in readings)
    if any(reading.has_gpu for reading in readings):
        most = max((reading.gpus for reading in readings if reading.gpus), default=None)
        return Reading(True, most, owned)
    denials = [reading for reading in readings if reading.has_gpu is False]
    if denials and is_complete:
        return Reading(False, 0, owned, all(reading.is_size_only for reading in denials))
    return Reading(owned=owned)


def specificity(label: str) -> tuple[bool, bool]:
    """Return a key that ranks labels by how well they identify one host."""
    return _read_label(label).gpus is not None, not any_of("gpu_words").fullmatch(label.lower())


@lru_cache(maxsize=1024)
def _read_label(label: str) -> Reading:
    table = load_data("runners")
    words = re.findall(r"[a-z0-9]+|\*+", label.lower())
    text = "-".join(words)
    is_service = bool(any_of("services").fullmatch(text))
    owned = is_service or any(word in table["per_run"] for word in words)
    counts = [int(match[1]) for each in table["counts"] if (match := re.search(each, text))]
    counts += [count for word, count in table["count_words"].items() if f"-{word}-" in f"-{text}-"]
    is_sized = any(word in text for word in table["instance_words"])
    for instance in table["instances"]:
        if is_sized and (match := re.search(f"(?:^|-){instance['pattern']}(?:-|$)", text)):
            gpus = counts[0] if counts else match.groupdict().get("gpus") or instance.get("gpus")
            if gpus != 0 or not _names_gpu(words):
                return Reading(gpus != 0, gpus and int(gpus), owned=True)
    if counts:
        return Reading(counts[0] > 0, counts[0], owned)
    if _has_word(words, "other_words"):
        return Reading(owned=owned)
    names_cpu = _has_word(words, "cpu_words")
    if _names_gpu(words):
        # `cuda-builder` names a toolchain. Only a model or the word itself outweighs that.
        may_be_toolchain = names_cpu or _has_word(words, "building_words")
        is_sure = not may_be_toolchain or "gpu" in text or _has_word(words, "models")
        return Reading(is_sure or None, owned=owned)
    if is_service and "*" not in text:
        return Reading(False, 0, owned)
    if not names_cpu:
        return Reading(owned=owned)
    is_plain = any(word in table["cpu_only_words"] for word in words)
    return Reading(False, 0, owned, not is_plain or bool(any_of("cpu_sizes").search(label.lower())))


@lru_cache(maxsize=1024)
def names_gpu_test(job: str, workflow: str) -> bool:
    """Return whether a job is named as a test, and it or its workflow is named for GPUs."""
    own, outer = _words(job), _words(workflow)
    denials = ("denying_words", "other_words")
    chores = ("chore_words", "closing_words")
    if not _has_word(own, "testing_words") or _has_word(own, *chores, *denials):
        return False
    return _names_gpu(own) or (_names_gpu(outer) and not _has_word(outer, *denials))


def names_closing_job(job: str) -> bool:
    """Return whether a job is named for what must be done after the others, however they end."""
    return _has_word(_words(job), "closing_words")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _names_gpu(words: list[str]) -> bool:
    return _has_word(words, "gpu_words", "models")


def _has_word(words: list[str], *kinds: str) -> bool:
    return any(any_of(kind).fullmatch(word) for kind in kinds for word in words)
