"""Describes a runner from its entry in `[runners]`, or else from its labels."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import islice, product
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.config import RunnerEntry
from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.expressions.evaluation import Contexts, alternatives
from labelcheck.formats.actions.expressions.values import flattened
from labelcheck.reasons import Assumed, Assumption
from labelcheck.unknowns import as_pattern, is_known


class Runner(NamedTuple):
    """What a `runs-on` selects. Where it has alternatives, only what holds for them all."""

    labels: tuple[str, ...] = ()  # as written, with a group's name among them
    has_gpu: bool | None = None
    gpus: int | None = None
    slots: int | None = None  # from `[runners]`
    shared: bool = False
    owned: bool = False  # the machine is the job's own
    host: str | None = None  # the label that names the host best; its `[runners]` key, if any
    unlisted: tuple[str, ...] = ()  # labels that need an entry in `[runners]`, and have none
    assumption: Assumption | None = None  # why it may have a GPU although `has_gpu` is False
    is_amd: bool = False
    lacks_nvidia: bool = False  # its labels name only another vendor's cards
    is_registered: bool = False  # it has a label that only self-hosted runners get, such as `linux`
    starts_pods: bool = False  # a job's container is a pod, whose GPUs the cluster gives it


class Selector(NamedTuple):
    """One value of `runs-on`."""

    labels: tuple[str, ...]
    group: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.group, *self.labels) if self.group else self.labels

    @property
    def specific(self) -> frozenset[str]:
        """Its names in lower case, without generic ones such as `self-hosted`."""
        return frozenset(map(str.lower, self.names)).difference(load_data("runners")["generic"])

    @property
    def is_hosted(self) -> bool:
        patterns = [as_pattern(name.lower()) for name in self.names]
        return len(patterns) == 1 and bool(_any_of("hosted").fullmatch(patterns[0]))

    @property
    def is_windows(self) -> bool:
        return any(name.lower().startswith("windows") for name in self.names)


def selectors(node: Node | None, contexts: Contexts) -> tuple[Selector, ...]:
    """Return the values that a `runs-on` may have."""
    return tuple(dict.fromkeys(map(_selector, _possible(node, contexts) if node else [None])))


def _possible(node: Node, contexts: Contexts) -> list[Any]:
    if node.kind == "scalar":
        return alternatives(node, contexts)
    children = (node.items or list(node.fields.values()))[: limits.RUNNER_LABELS]
    choices = islice(
        product(*(_possible(each, contexts) for each in children)), limits.ALTERNATIVES
    )
    return [dict(zip(node.fields, c, strict=False)) if node.fields else list(c) for c in choices]


def _selector(value: Any) -> Selector:
    if isinstance(value, dict):
        return Selector(_labels(value.get("labels")), "".join(_labels(value.get("group"))))
    return Selector(_labels(value))


def _labels(value: Any) -> tuple[str, ...]:
    texts = islice(flattened(value), limits.RUNNER_LABELS)
    return tuple(label for text in texts if (label := text.strip()[: limits.LABEL_CHARS]))


class Runners:
    """The project's runners. `contested` are those on which some job acquires GPUs."""

    def __init__(self, entries: Mapping[str, RunnerEntry], contested: Iterable[Selector]) -> None:
        self.entries = entries
        self.contested = [
            selector
            for selector in dict.fromkeys(contested)
            if selector.names and all(map(is_known, selector.names)) and not selector.is_hosted
        ]
        self._describe = cache(self._describe_one)

    def describe(self, possible: tuple[Selector, ...]) -> Runner:
        """Return what is true of every one of the possible runners."""
        runners = [self._describe(selector) for selector in possible]
        if len(runners) == 1:
            return runners[0]
        counts = [runner.gpus for runner in runners if runner.gpus is not None]
        return Runner(
            labels=tuple(dict.fromkeys(label for runner in runners for label in runner.labels)),
            has_gpu=runners[0].has_gpu if len({r.has_gpu for r in runners}) == 1 else None,
            gpus=max(counts) if len(counts) == len(runners) else None,
            shared=all(runner.shared for runner in runners),
            owned=all(runner.owned for runner in runners),
            host=runners[0].host,
            unlisted=tuple(label for runner in runners for label in runner.unlisted),
            assumption=next((runner.assumption for runner in runners if runner.assumption), None),
            is_amd=all(runner.is_amd for runner in runners),
            lacks_nvidia=all(runner.lacks_nvidia for runner in runners),
            is_registered=any(runner.is_registered for runner in runners),
        )

    def are_hosted(self, possible: Iterable[Selector]) -> bool:
        """Return whether all are GitHub's own runners, to which `[runners]` gives no GPUs."""
        return all(each.is_hosted and not self.describe((each,)).has_gpu for each in possible)

    def shared_hosts(self) -> dict[str, int | None]:
        listed = [Selector((label,)) for label in self.entries]
        runners = [self.describe((selector,)) for selector in (*listed, *self.contested)]
        return {runner.host: runner.gpus for runner in runners if runner.shared and runner.host}

    def _key(self, label: str) -> str | None:
        """Return the key under `[runners]` that equals the label, or else matches it."""
        wanted = label.lower()
        exact = (key for key in self.entries if key.lower() == wanted)
        fitting = (
            key for key in self.entries if is_known(label) and fnmatchcase(wanted, key.lower())
        )
        return next(exact, None) or next(fitting, None)

    def _describe_one(self, selector: Selector) -> Runner:
        own = [name for name in selector.names if name.lower() in selector.specific]
        keys = [key for key in map(self._key, own or selector.names) if key]
        entries = [self.entries[key] for key in keys]
        named = _read_labels(selector, own)
        gpus = next((entry.gpus for entry in entries if entry.gpus is not None), named.gpus)
        has_gpu = named.has_gpu if gpus is None else gpus > 0
        slots = next((entry.slots for entry in entries if entry.slots), None)
        declared = next((entry.shared for entry in entries if entry.shared is not None), None)
        is_contested = has_gpu is not False and any(_overlap(selector, c) for c in self.contested)
        shared = (slots or 1) > 1 or (is_contested if declared is None else declared)
        checked = () if selector.group or selector.is_hosted else own
        labels = " ".join(own).lower()
        is_amd = bool(_any_of("amd_words").search(labels))
        is_other_vendor = is_amd or bool(_any_of("intel_words").search(labels))
        return Runner(
            labels=selector.names,
            has_gpu=has_gpu,
            gpus=gpus,
            slots=slots,
            shared=shared,
            owned=not shared and (named.owned or declared is False or slots == 1),
            host=next(iter(keys), None)
            or max(own or selector.names, key=_specificity, default=None),
            unlisted=tuple(name for name in checked if is_known(name) and not self._key(name)),
            assumption=named.assumption if all(entry.gpus is None for entry in entries) else None,
            is_amd=is_amd,
            lacks_nvidia=is_other_vendor and not _any_of("nvidia_words").search(labels),
            is_registered=len(own) < len(selector.names),
            starts_pods=any(_any_of("pod_labels").fullmatch(name.lower()) for name in own),
        )


def _overlap(one: Selector, other: Selector) -> bool:
    """Return whether every host that fits one of the selectors also fits the other."""
    if one.specific and other.specific:
        return one.specific <= other.specific or other.specific <= one.specific
    return {name.lower() for name in one.names} == {name.lower() for name in other.names}


def _specificity(label: str) -> tuple[bool, bool]:
    """Return a key that ranks labels by how well they identify one host."""
    return _read_label(label).gpus is not None, not _any_of("gpu_words").fullmatch(label.lower())


def _read_labels(selector: Selector, specific: list[str]) -> Runner:
    if selector.is_hosted:
        return Runner(has_gpu=False, gpus=0, owned=True)
    readings = list(map(_read_label, specific))
    owned = any(reading.owned for reading in readings)
    if any(reading.has_gpu for reading in readings):
        most = max((reading.gpus for reading in readings if reading.gpus), default=None)
        return Runner(has_gpu=True, gpus=most, owned=owned)
    is_open = any(as_pattern(name).strip("*") == "" for name in selector.names)
    denials = [reading for reading in readings if reading.has_gpu is False]
    if denials and not is_open:
        return min(denials, key=lambda reading: bool(reading.assumption))._replace(owned=owned)
    return Runner(owned=owned)


@lru_cache(maxsize=1024)
def _read_label(label: str) -> Runner:
    table = load_data("runners")
    words = re.findall(r"[a-z0-9]+|\*+", re.sub(r"\*+", "*", as_pattern(label.lower())))
    text = "-".join(words)
    is_service = bool(words) and words[0] in table["services"]
    owned = is_service or any(word in table["per_run"] for word in words)
    counts = [int(match[1]) for each in table["counts"] if (match := re.search(each, text))]
    counts += [count for word, count in table["count_words"].items() if f"-{word}-" in f"-{text}-"]
    is_sized = any(word in text for word in table["instance_words"])
    for instance in table["instances"]:
        if is_sized and (match := re.search(f"(?:^|-){instance['pattern']}(?:-|$)", text)):
            gpus = counts[0] if counts else match.groupdict().get("gpus") or instance.get("gpus")
            if gpus != 0 or not _names_gpu(words):
                return Runner(has_gpu=gpus != 0, gpus=gpus and int(gpus), owned=True)
    if counts:
        return Runner(has_gpu=counts[0] > 0, gpus=counts[0], owned=owned)
    if any(_any_of("other_words").fullmatch(word) for word in words):
        return Runner(owned=owned)
    names_cpu = any(_any_of("cpu_words").fullmatch(word) for word in words)
    if _names_gpu(words):
        # `cuda-build-cpu` names a toolchain. Only a model or the word itself outweighs `cpu`.
        is_sure = not names_cpu or "gpu" in text or any(map(_any_of("models").fullmatch, words))
        return Runner(has_gpu=is_sure or None, owned=owned)
    if is_service:
        return Runner(has_gpu=False, gpus=0, owned=owned)
    if not names_cpu:
        return Runner(owned=owned)
    is_plain = any(word in table["cpu_only_words"] for word in words)
    is_size = not is_plain or _any_of("cpu_sizes").search(label.lower())
    assumption = Assumption(Assumed.RUNNER_SIZE_ONLY, label) if is_size else None
    return Runner(has_gpu=False, gpus=0, owned=owned, assumption=assumption)


@lru_cache(maxsize=1024)
def names_gpu_test(job: str, workflow: str) -> bool:
    """Return whether a job is named as a test, and it or its workflow is named for GPUs."""
    own, outer = (re.findall(r"[a-z0-9]+", name.lower()) for name in (job, workflow))
    denials = ("denying_words", "other_words")
    if not _has_word(own, "testing_words") or _has_word(own, "chore_words", *denials):
        return False
    return _names_gpu(own) or (_names_gpu(outer) and not _has_word(outer, *denials))


def _names_gpu(words: list[str]) -> bool:
    return _has_word(words, "gpu_words", "models")


def _has_word(words: list[str], *kinds: str) -> bool:
    return any(_any_of(kind).fullmatch(word) for kind in kinds for word in words)


@cache
def _any_of(key: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{each})" for each in load_data("runners")[key]))
