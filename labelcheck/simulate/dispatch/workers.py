"""The project's workers, under the names by which a scenario may call them."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelcheck.knowledge.routing import STANDARD
from labelcheck.simulate.dispatch.model import Deployed
from labelcheck.workers.manifest.memory import MemoryPlan
from labelcheck.workers.model import Fleet, Worker, WorkerImage
from labelcheck.workloads.model import Workload


class WorkerDirectory(NamedTuple):
    deployed: dict[str, Deployed]  # by each image's own name
    aliases: dict[str, list[str]]  # the names that a path, image or manifest name may mean
    redundant: set[str]  # templates, unknown labels, and builds that behave like an earlier one

    def meanings(self, name: str) -> list[str]:
        return self.aliases.get(_comparable(name), [])


def _comparable(name: str) -> str:
    """Normalise a name, since macOS decomposes accents and Windows writes backslashes."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").rstrip("/")


def list_workers(fleet: Fleet, workloads: Sequence[Workload] = ()) -> WorkerDirectory:
    """Return the workers by name. A worker's second build is called `name#2`, and so on.

    A BPS task gives its memory plan to the worker of its name, or else is a CPU worker itself.
    """
    directory = WorkerDirectory(deployed={}, aliases=defaultdict(list), redundant=set())
    namesakes = Counter(worker.name for worker in fleet.workers)
    # Where no image has the label, the project hands out GPUs by some other means.
    grants_by_label = any(image.grant for image in fleet.images())
    for worker in fleet.workers:
        name = worker.name if namesakes[worker.name] == 1 else worker.path
        seen: set[Deployed] = set()
        builds: list[WorkerImage | None] = [*worker.images] or [None]
        for number, image in enumerate(builds, 1):
            own_name = name if number == 1 else f"{name}#{number}"
            deployed = directory.deployed[own_name] = _deploy(worker, image, grants_by_label)
            if worker.kind == "template" or deployed in seen or (image and not image.is_settled):
                directory.redundant.add(own_name)
            seen.add(deployed)
            for alias in dict.fromkeys(_aliases(worker, image, is_first=number == 1)):
                directory.aliases[alias].append(own_name)
    for task in workloads:
        if task.memory:
            _add_task(directory, task, task.memory)
    return directory


def _add_task(directory: WorkerDirectory, task: Workload, plan: MemoryPlan) -> None:
    namesakes = directory.meanings(task.name)
    for name in namesakes:
        if (worker := directory.deployed[name]).memory == MemoryPlan():
            directory.deployed[name] = worker._replace(memory=plan, retry=task.policy)
    own_name = f"{task.span.path}:{task.name}" if namesakes else task.name
    if not directory.meanings(own_name):
        directory.deployed[own_name] = Deployed(
            label="false", evidence="cpu", is_granted_gpu=True, memory=plan, retry=task.policy
        )
        directory.aliases[_comparable(own_name)].append(own_name)
        if namesakes:
            directory.redundant.add(own_name)


def doubts(fleet: Fleet) -> Iterator[str]:
    """Yield a warning for each fact that the simulation needs and the project does not settle."""
    yield from map(str, fleet.faults)
    for worker in fleet.workers:
        yield from (f"{note.span}: {note.message}" for row in worker.rows for note in row.faults)
        for image in worker.images:
            if not image.is_settled:
                yield f"{image.span}: the files do not settle the label, so its route is unknown"


def _deploy(worker: Worker, image: WorkerImage | None, grants_by_label: bool) -> Deployed:
    if image is None:  # the dispatcher finds no label on a worker that cannot be built
        memory = worker.rows[0].memory if worker.rows else MemoryPlan()
        return Deployed(label=None, evidence="unknown", is_granted_gpu=True, memory=memory)
    evidence = image.facts
    return Deployed(
        label=_in_standard_words(image),
        evidence=image.verdict,
        is_granted_gpu=bool(image.grant) or not grants_by_label,
        memory=image.row.memory if image.row else MemoryPlan(),
        falls_back_to_cpu=bool(evidence.cpu_builds or evidence.shortfalls),
    )


def _in_standard_words(image: WorkerImage) -> str | None:
    """Return the label as `true` or `false`, the words that a scenario's `changes` also use."""
    if image.vocabulary == STANDARD:
        return image.value
    return image.labelled and STANDARD.word_for(image.labelled)


def _aliases(worker: Worker, image: WorkerImage | None, is_first: bool) -> list[str]:
    names: list[str | None] = [worker.path] if is_first else []
    if is_first and worker.kind != "variant":
        names += [worker.name, worker.path.rpartition("/")[0]]
    if image:
        names += image.image.build.images
        names += [image.row.name, image.row.image] if image.row else []
    return [_comparable(name) for name in names if name]
