"""Finds a project's Celery workers, and joins them with its tasks and its labelled workers."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial

from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.reads import RunUnit
from labelcheck.findings import BlindSpot
from labelcheck.formats.build import Build
from labelcheck.formats.launch import Launch
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.grouping import grouped
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.knowledge.file_names import folder_of
from labelcheck.reasons import Reason, Why
from labelcheck.routing.code import NamedTask, ProjectCode
from labelcheck.routing.decisions import forking_pool, queues_taken
from labelcheck.routing.deliveries import labelled_deliveries, stray_routes, task_deliveries
from labelcheck.routing.deployments import (
    Deployment,
    Member,
    unconsumed_queues,
    with_base_files,
    without_repeats,
)
from labelcheck.routing.mentions import Mentions, find_earlier_files, find_mentions
from labelcheck.routing.model import (
    IMAGE,
    App,
    CeleryWorker,
    Routing,
    Start,
    StrayRoute,
    Unconsumed,
    WorkerCommand,
)
from labelcheck.routing.starts import Container, follow_start, has_unseen_variables
from labelcheck.source import Span
from labelcheck.workers.model import Fleet, WorkerImage
from labelcheck.workloads.model import Software, Workload

_TABLE = load_data("celery")["deployment"]
_AS_BUILT = Launch((), None, None, {}, has_unseen_variables=True)


class RoutingJoin:
    def __init__(
        self,
        files: ProjectFiles,
        run_unit: RunUnit,
        contents: Callable[[Build], ImageContents | None],
    ) -> None:
        self._files = files
        self._run = run_unit
        self._contents = contents
        self._code = ProjectCode(files, run_unit)

    def routing(
        self, workloads: Sequence[Workload], images: Sequence[WorkerImage], fleet: Fleet
    ) -> Routing:
        """Return the routing of these workloads. `images` start Celery by default."""
        placed = [
            (launch.deployment, self._member(each, launch))
            for each in workloads
            if not (each.exemption and each.exemption.why is Why.ONLY_BUILT)
            for launch in each.launches
        ]
        groups = grouped(placed, lambda each: each[0]).items()
        parts = [Deployment(files, [member for _, member in own]) for files, own in groups]
        deployments = [each for each in with_base_files(parts) if each.workers or not each.is_known]
        alone = (self._member(each, _AS_BUILT) for each in _undeployed(images, workloads))
        deployed = [worker for _, member in placed for worker in member.workers]
        workers = (*deployed, *(worker for member in alone for worker in member.workers))
        if not workers:
            return Routing(unjudged=tuple(_unjudged(deployments)))
        known = {span.path for each in deployed for span in (each.workload.span, each.command.span)}
        mention_of = partial(self._mention, known)
        unconsumed, stray = list[tuple[Deployment, Unconsumed]](), list[StrayRoute]()
        for deployment in (each for each in deployments if each.workers):
            deliveries = list(labelled_deliveries(fleet, deployment.workers))
            runs_beat = any(each.runs_beat for each in deployment.members)
            for app, tasks in self._apps(deployment):
                deliveries += task_deliveries(app, tasks, runs_beat, deployment.builds_client)
                stray += stray_routes(app, tasks, deployment.workers)
            found = unconsumed_queues(
                deployment, deployments, deliveries, mention_of, self._code.is_used, self._earlier
            )
            unconsumed += ((deployment, each) for each in found)
        return Routing(
            workers=workers,
            unconsumed=without_repeats(unconsumed),
            stray_routes=tuple({(each.route, each.task): each for each in stray}.values()),
            unjudged=tuple(_unjudged(deployments)),
            blind_spots=tuple(
                BlindSpot(span, f"a Celery worker's code is not followed: {cause}")
                for span, cause in dict.fromkeys(self._code.faults)
            ),
            ignores=tuple(each for module in self._code.modules_read for each in module.ignores),
        )

    def _apps(self, deployment: Deployment) -> Iterator[tuple[App, list[NamedTask]]]:
        """Yield each app of a deployment, with the tasks that any of its workers registers."""
        for app, workers in grouped(deployment.workers, lambda each: each.app).items():
            if app:
                found = (task for each in workers for task in self._code.tasks(each.command, app))
                yield app, list({each.task: each for each in found}.values())

    def _member(self, workload: Workload, launch: Launch) -> Member:
        builds = workload.software.builds[:1]
        start = Start()
        if builds or launch.entrypoint or launch.command:
            settings = launch._replace(deployment=(), variables={})
            key = (builds, *(each for each in settings if each != {}), *launch.variables.items())
            start = self._run("celery start", key, partial(self._start, builds, launch))
        near = (builds[0].context or "") if builds else folder_of(workload.span.path)
        workers = tuple(self._worker(workload, launch, each, near) for each in start.workers)
        reasons = (each.queues for each in workers if isinstance(each.queues, Reason))
        doubt = start.unfollowed or next(reasons, None)
        if not (doubt or start.is_recognised) and _is_named_as_worker(workload):
            doubt = Reason(Why.NAMED_AS_WORKER, workload.name, workload.span)
        is_named = "celery" in f"{workload.name} {doubt and doubt.subject}"
        return Member(workload, workers, start.runs_beat, doubt, is_named or start.suggests_celery)

    def _start(self, builds: Sequence[Build], launch: Launch) -> Start:
        image = None
        with suppress(InputError):  # The fault is reported for the Dockerfile.
            image = self._contents(builds[0]) if builds else None
        tree = self._files.tree
        unseen = self._mentions.variables if has_unseen_variables(launch, tree) else ()
        return follow_start(Container(tree, launch, image, tuple(unseen)))

    def _worker(
        self, workload: Workload, launch: Launch, command: WorkerCommand, near: str
    ) -> CeleryWorker:
        command = command._replace(app=self._code.located(command.app, near))
        app = self._code.app(command.app)
        queues = queues_taken(command, app)
        if changer := self._code.queue_changer:
            queues = Reason(Why.QUEUES_CHANGE, span=changer)
        worker = CeleryWorker(workload, command, app, queues, launch.starts_containers)
        if app and worker.has_gpu and (pool := forking_pool(command, app)):
            start = self._code.cuda_start(command, app)
            if start and (pool.is_doubtful or not command.is_certain):
                start = start._replace(is_doubtful=True)
            return worker._replace(cuda_start=start)
        return worker

    def _mention(self, known: Collection[str], queue: str) -> Span | None:
        """Return where a file other than the `known` ones gives a worker this queue."""
        places = (span for name, span in self._mentions.queues if name == queue)
        return next((each for each in places if each.path not in known), None)

    def _earlier(self, name: str) -> set[str]:
        return self._run("earlier files", name, partial(find_earlier_files, self._files, name))

    @property
    def _mentions(self) -> Mentions:
        return self._run("celery mentions", None, partial(find_mentions, self._files))


def _undeployed(images: Sequence[WorkerImage], workloads: Sequence[Workload]) -> Iterator[Workload]:
    """Yield a workload for each image that is meant for GPUs, and that no workload runs."""
    deployed = {build.dockerfile for each in workloads for build in each.software.builds}
    for each in images:
        is_for_gpus = each.purpose.hardware == "gpu" and not each.purpose.assumption
        if is_for_gpus and each.path not in deployed and (entry := each.facts.entry_point):
            software = Software(
                "cpu" if each.verdict == "cpu" else "gpu", builds=(each.image.build,)
            )
            yield Workload(IMAGE, each.path, entry.span, software=software)


def _is_named_as_worker(workload: Workload) -> bool:
    name = workload.name.lower()
    return bool(re.search(_TABLE["worker_names"], name)) and not re.search(
        _TABLE["other_names"], name
    )


def _unjudged(deployments: Sequence[Deployment]) -> Iterator[tuple[Workload, Reason]]:
    """Yield the containers with unknown queues. Without a worker, only those about Celery."""
    for deployment in deployments:
        for workload, _, _, doubt, suggests_celery in deployment.members:
            if doubt and (deployment.workers or suggests_celery):
                yield workload, doubt
