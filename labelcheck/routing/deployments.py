"""Decides whether a queue that one deployment does not take is left without a worker."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from labelcheck.data import load_data
from labelcheck.grouping import grouped
from labelcheck.knowledge.gpu_words import hardware_in
from labelcheck.reasons import Assumed, Assumption, Reason
from labelcheck.routing.model import CeleryWorker, Delivery, Task, Unconsumed
from labelcheck.source import Span
from labelcheck.unknowns import is_known
from labelcheck.workloads.model import Workload


class Member(NamedTuple):
    """A container of a deployment."""

    workload: Workload
    workers: tuple[CeleryWorker, ...]
    runs_beat: bool
    doubt: Reason | None  # why it may take queues that are not known
    suggests_celery: bool


class Deployment(NamedTuple):
    files: tuple[str, ...]  # as in `Launch.deployment`
    members: list[Member]

    @property
    def workers(self) -> list[CeleryWorker]:
        return [worker for each in self.members for worker in each.workers]

    @property
    def queues(self) -> set[str]:
        return {name for each in self.workers for name in each.names}

    @property
    def is_known(self) -> bool:
        return not any(each.doubt for each in self.members)

    @property
    def is_compose(self) -> bool:
        return self.members[0].workload.kind.runs_on_docker

    @property
    def has_broker(self) -> bool:
        images = (each.workload.image for each in self.members)
        brokers = load_data("celery")["deployment"]["brokers"]
        return any(re.search(brokers, each.text) for each in images if each)

    @property
    def builds_client(self) -> bool:
        """Whether a worker's Dockerfile also builds a container that may send it work."""

        def dockerfiles(members: Iterable[Member]) -> set[str]:
            return {build.dockerfile for each in members for build in each.workload.software.builds}

        workers = (each for each in self.members if each.workers)
        others = (e for e in self.members if not (e.workers or e.runs_beat or e.suggests_celery))
        return bool(dockerfiles(workers) & dockerfiles(others))

    def extends(self, other: "Deployment") -> bool:
        """Return whether this is a Compose project with more files than `other`."""
        count = len(other.files)
        return self.is_compose and self.files[:count] == other.files and bool(self.files[count:])


def with_base_files(deployments: Sequence[Deployment]) -> Iterator[Deployment]:
    """Yield the deployments, each with the services of its base files that it leaves alone."""
    for each in deployments:
        bases = sorted(filter(each.extends, deployments), key=lambda base: len(base.files))
        members = [member for part in (*bases, each) for member in part.members]
        latest = {member.workload.name: member for member in members}
        yield each._replace(members=list(latest.values())) if bases else each


def unconsumed_queues(
    deployment: Deployment,
    deployments: Sequence[Deployment],
    deliveries: Sequence[Delivery],
    mention_of: Callable[[str], Span | None],
    is_used: Callable[[Task], bool],
    earlier_files: Callable[[str], set[str]],
) -> Iterator[Unconsumed]:
    """Yield the queues with work that no worker takes, here or in what may run beside this.

    `mention_of` gives the place where a file that is no workload starts a worker for a queue.
    `is_used` says whether any code refers to a task. `earlier_files` gives the names of the files
    over which some command lays a Compose file of a given name.
    """
    taken = deployment.queues
    others = [each for each in deployments if each is not deployment]
    if not deployment.is_known or any(deployment.extends(e) and e.queues == taken for e in others):
        return  # An overlay that changes no queue is judged as its base.
    missing = (e for e in deliveries if is_known(e.queue.text) and e.queue.text not in taken)
    beside = [each for each in others if not _is_alternative(each, deployment)]
    for queue, own in grouped(missing, lambda each: each.queue.text).items():
        if any(queue in each.queues for each in beside):
            continue
        used = [each for each in own if not each.unsent or is_used(each.unsent)]
        own = sorted(dict.fromkeys(used or own), key=lambda each: each.queue.is_doubtful)
        assumption = _doubt(deployment, own[0])
        if not used and (task := own[0].unsent):
            assumption = Assumption(Assumed.TASK_IS_SENT, task.function, task.span)
        unknown = (member for each in beside for member in each.members if member.doubt)
        elsewhere = next((member.workload.span for member in unknown), None)
        if not elsewhere and not any(queue in each.queues for each in others):
            elsewhere = mention_of(queue)
        elsewhere = elsewhere or _taker_in_base(deployment, others, queue, earlier_files)
        if elsewhere:
            assumption = Assumption(Assumed.NO_OTHER_CONSUMER, str(elsewhere), elsewhere)
        workers = sorted(deployment.workers, key=lambda each: _rank_for_queue(each, queue, others))
        yield Unconsumed(tuple(own), tuple(workers), assumption)


def without_repeats(found: Sequence[tuple[Deployment, Unconsumed]]) -> tuple[Unconsumed, ...]:
    """Return the faults, except those that fixing a simpler deployment would also fix."""

    def rank(pair: tuple[Deployment, Unconsumed]) -> tuple[int, ...]:
        files = pair[0].files
        return bool(pair[1].assumption), len(files), not pair[0].has_broker, len("".join(files))

    def also_fixes(other: Deployment, first: Unconsumed) -> bool:
        keeps_worker = first.workers[0].workload.span in {e.workload.span for e in fault.workers}
        shares_broker = not (deployment.extends(other) or _is_alternative(other, deployment))
        return first.queue == fault.queue and (keeps_worker or shares_broker)

    kept: list[tuple[Deployment, Unconsumed]] = []
    for deployment, fault in sorted(found, key=rank):
        if not any(also_fixes(*each) for each in kept):
            kept.append((deployment, fault))
    return tuple(fault for _, fault in kept)


def _taker_in_base(
    deployment: Deployment,
    others: Sequence[Deployment],
    queue: str,
    earlier_files: Callable[[str], set[str]],
) -> Span | None:
    """Return a worker that takes a queue when a file that can run alone is used as an overlay."""
    replaced = {each.workload.name for each in deployment.members}
    for other in (each for each in others if each.is_compose and deployment.is_compose):
        base, overlay = (posixpath.basename(each.files[0]) for each in (other, deployment))
        for worker in other.workers:
            is_kept = queue in worker.names and worker.workload.name not in replaced
            if is_kept and base in earlier_files(overlay):
                return worker.workload.span
    return None


def _doubt(deployment: Deployment, delivery: Delivery) -> Assumption | None:
    taken = (e for w in deployment.workers if not isinstance(w.queues, Reason) for e in w.queues)
    doubtful = next((each for each in (delivery.queue, *taken) if each.is_doubtful), None)
    return doubtful and Assumption(Assumed.CELERY_AS_WRITTEN, str(doubtful.span), doubtful.span)


def _is_alternative(other: Deployment, deployment: Deployment) -> bool:
    """Return whether `other` runs in place of a deployment, and never shares its broker."""
    if other.extends(deployment):
        return False
    is_apart = other.files[0] != deployment.files[0] or not other.is_compose
    is_whole = deployment.has_broker or deployment.is_compose != other.is_compose
    if is_apart and other.has_broker and is_whole:
        return True
    # The same workers with more queues replace this deployment, and do not run beside it.
    names = [{each.workload.name for each in side.workers} for side in (deployment, other)]
    return names[0] == names[1] and (not is_apart or deployment.queues <= other.queues)


def _rank_for_queue(
    worker: CeleryWorker, queue: str, others: Sequence[Deployment]
) -> tuple[bool, ...]:
    """Return a key that puts first the worker which is likeliest to be meant for a queue."""
    name = worker.workload.name
    takers = (
        each.workload.name for other in others for each in other.workers if queue in each.names
    )
    is_near = any(queue == each.strip() for each in worker.names) or queue in name
    return name not in takers, not is_near, worker.has_gpu != (hardware_in(queue) == "gpu")
