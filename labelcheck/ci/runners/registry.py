"""Describes a runner from its entry in `[runners]`, or else from its labels."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from labelcheck.ci.runners.labels import Reading, any_of, read_labels, specificity
from labelcheck.ci.runners.selectors import VARIABLE, Selector
from labelcheck.config import RunnerEntry
from labelcheck.formats.actions.expressions.values import PartlyKnown
from labelcheck.reasons import Assumed, Assumption
from labelcheck.unknowns import NOT_EMPTY, unknown


class Runner(NamedTuple):
    """What a `runs-on` selects. Where it has alternatives, only what holds for them all."""

    labels: tuple[str, ...] = ()  # the selector's names, with a group's among them
    has_gpu: bool | None = None
    gpus: int | None = None
    slots: int | None = None  # from `[runners]`
    shared: bool = False  # as declared, or because some job acquires GPUs on it
    owned: bool = False  # the machine is the job's own
    host: str | None = None  # the label that names the host best; its `[runners]` key, if any
    unlisted: tuple[str, ...] = ()  # labels that need an entry in `[runners]`, and have none
    is_fixed: bool = False  # its labels mean the same runners in every job
    is_amd: bool = False
    lacks_nvidia: bool = False  # its labels name only another vendor's cards
    is_registered: bool = False  # it has a label that only self-hosted runners get, such as `linux`
    gpus_by_default: bool = False  # a container that asks for no GPUs gets them all the same
    starts_pods: bool = False  # a job's container is a pod, whose GPUs the cluster gives it
    # What a rule assumes if it takes the runner to have no GPU, to be shared, or to give a
    # container only what it asks for. Each is None where the files settle the matter.
    if_no_gpu: Assumption | None = None
    if_shared: Assumption | None = None
    if_plain_runtime: Assumption | None = None


class Runners:
    """The project's runners. `contested` are those on which some job acquires GPUs."""

    def __init__(self, entries: Mapping[str, RunnerEntry], contested: Iterable[Selector]) -> None:
        self.entries = entries
        self.contested = [
            each for each in dict.fromkeys(contested) if each.is_fixed and not each.is_hosted
        ]
        self._describe = cache(self._describe_one)
        # The `vars` context. A variable that has an entry is set, so that `||` stops at it.
        keys = (key.lower() for key in entries if key.lower().startswith(VARIABLE))
        self.variables = PartlyKnown(
            "vars", {key.removeprefix(VARIABLE): unknown(key) + NOT_EMPTY for key in keys}
        )

    def describe(self, possible: tuple[Selector, ...]) -> Runner:
        """Return what is true of every one of the possible runners."""
        runners = [self._describe(selector) for selector in possible]
        if len(runners) == 1:
            return runners[0]
        counts = [runner.gpus for runner in runners if runner.gpus is not None]
        # A machine without GPUs has none to share.
        with_gpus = [runner for runner in runners if runner.has_gpu is not False] or runners
        return Runner(
            labels=tuple(dict.fromkeys(label for runner in runners for label in runner.labels)),
            has_gpu=runners[0].has_gpu if len({r.has_gpu for r in runners}) == 1 else None,
            gpus=max(counts) if len(counts) == len(runners) else None,
            shared=all(runner.shared for runner in with_gpus),
            owned=all(runner.owned for runner in runners),
            host=min(with_gpus, key=lambda runner: runner.has_gpu is not None).host,
            unlisted=tuple(label for runner in runners for label in runner.unlisted),
            is_fixed=all(runner.is_fixed for runner in runners),
            is_amd=all(runner.is_amd for runner in runners),
            lacks_nvidia=all(runner.lacks_nvidia for runner in runners),
            is_registered=any(runner.is_registered for runner in runners),
            gpus_by_default=any(runner.gpus_by_default for runner in runners),
            starts_pods=any(runner.starts_pods for runner in runners),
            if_no_gpu=_first(runner.if_no_gpu for runner in runners),
            if_shared=_first(runner.if_shared for runner in with_gpus),
            if_plain_runtime=_first(runner.if_plain_runtime for runner in runners),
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
        fitting = (key for key in self.entries if fnmatchcase(wanted, key.lower()))
        return next(exact, None) or next(fitting, None)

    def _describe_one(self, selector: Selector) -> Runner:
        own = [name for name in selector.names if name.lower() in selector.specific]
        keys = [key for key in map(self._key, own or selector.names) if key]
        entry = _merged([self.entries[key] for key in keys])
        readable = [name for name in own if name not in selector.unknown]
        named = read_labels(readable, is_complete=not selector.unknown)
        if selector.is_hosted:
            named = Reading(False, 0, owned=True)
        gpus = named.gpus if entry.gpus is None else entry.gpus
        has_gpu = named.has_gpu if gpus is None else gpus > 0
        declared = True if (entry.slots or 1) > 1 else entry.shared
        is_contested = has_gpu is not False and any(_overlap(selector, c) for c in self.contested)
        shared = is_contested if declared is None else declared
        is_alone = not shared and (declared is False or entry.slots == 1)
        host = (
            keys[0] if keys else max(readable or own or selector.names, key=specificity, default="")
        )
        checked = () if selector.group or selector.is_hosted else own
        labels = " ".join(readable).lower()
        is_amd = bool(any_of("amd_words").search(labels))
        is_other_vendor = is_amd or bool(any_of("intel_words").search(labels))
        starts_pods = any(any_of("pod_labels").fullmatch(name.lower()) for name in readable)

        def assumed(kind: Assumed, is_open: bool) -> Assumption | None:
            return Assumption(kind, host, setting=host) if is_open else None

        return Runner(
            labels=selector.names,
            has_gpu=has_gpu,
            gpus=gpus,
            slots=entry.slots,
            shared=shared,
            owned=is_alone or (named.owned and not shared),
            host=host or None,
            unlisted=tuple(n for n in checked if n in selector.literals and not self._key(n)),
            is_fixed=selector.is_fixed,
            is_amd=is_amd,
            lacks_nvidia=is_other_vendor and not any_of("nvidia_words").search(labels),
            is_registered=len(own) < len(selector.names),
            gpus_by_default=bool(entry.gpus_by_default),
            starts_pods=starts_pods,
            if_no_gpu=assumed(Assumed.RUNNER_SIZE_ONLY, named.is_size_only and entry.gpus is None),
            if_shared=assumed(Assumed.HOST_SHARED, not (declared or is_alone)),
            if_plain_runtime=assumed(Assumed.PLAIN_RUNTIME, entry.gpus_by_default is None),
        )


def _merged(entries: list[RunnerEntry]) -> RunnerEntry:
    """Return an entry that has, for each key, the first value that any of the entries gives."""
    columns = zip(*entries, strict=True)
    return RunnerEntry(*(next((v for v in values if v is not None), None) for values in columns))


def _first(assumptions: Iterable[Assumption | None]) -> Assumption | None:
    return next(filter(None, assumptions), None)


def _overlap(one: Selector, other: Selector) -> bool:
    """Return whether every host that fits one of the selectors also fits the other."""
    if one.specific and other.specific:
        return one.specific <= other.specific or other.specific <= one.specific
    return {name.lower() for name in one.names} == {name.lower() for name in other.names}
