"""Rules that compare the workers with the manifest, and with their built images."""

import shlex
from collections.abc import Iterator

from labelcheck.errors import clipped, nearest
from labelcheck.findings import Note, Problem
from labelcheck.knowledge.routing import GRANT, GRANT_LABEL, GRANT_VALUE
from labelcheck.project import Project
from labelcheck.rules.rule import manifest_rows, rule, whole_project, worker_images
from labelcheck.rules.workers.labels import STARTS_WITHOUT_GPU
from labelcheck.workers.comparison import BuiltMatch
from labelcheck.workers.model import WorkerImage

_SUGGESTIONS = 20  # only this many rows get one, since each is compared with every name


def _has_manifest(project: Project) -> bool:
    return not project.lacks_optional_manifest


@rule("error", over=worker_images, has_input=_has_manifest)
def manifest_mismatch(image: WorkerImage) -> Iterator[Problem]:
    """The label and the manifest name different queues.

    The dispatcher follows the label, while deployment scripts follow the manifest.

    It must know the label and the row.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false"
    ```

    ```text title="workers.tsv"
    name  queue
    crop  gpu
    ```

    Good:

    ```text title="workers.tsv"
    name  queue
    crop  cpu
    ```
    """
    if image.row and image.listed and image.labelled and image.labelled != image.listed:
        # The other queue would not suit an image whose verdict is known.
        queues = [image.listed, image.labelled] if image.verdict == "unknown" else [image.verdict]
        row = Note(image.row.places["queue"], f"the manifest says {image.listed}")
        yield Problem(
            image.span,
            f"the label says {image.labelled}, but the manifest says {image.listed}",
            (row, *image.facts.reasons, *image.provenance),
            f"jobs will run on the {image.labelled} queue",
            ", or ".join(image.steps_to(queue) for queue in queues),
        )


@rule("warning", over=whole_project, has_input=_has_manifest)
def unlisted_worker(project: Project) -> Iterator[Problem]:
    """A worker has no row in the manifest.

    Variants and `templates` need none. Turn this rule off if the manifest lists only production
    workers.

    It must know the manifest's rows.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false"
    ```

    ```text title="workers.tsv"
    name  queue
    ```

    Good:

    ```text title="workers.tsv"
    name  queue
    crop  cpu
    ```
    """
    for worker in project.fleet.workers:
        if project.manifest and worker.kind == "worker" and worker.images and not worker.rows:
            cure = f"run `labelcheck manifest sync {shlex.quote(worker.path)}`"
            if not (worker.images[0].labelled or worker.is_judged):
                cure += ", once it has a label"
            if project.fleet.stale_rows:
                cure = f"if it was renamed, correct its old row; if it is new, {cure}"
            yield Problem(
                worker.images[0].span,
                f"`{worker.name}` has no row in {project.manifest.path}",
                (Note(project.manifest.heading, "the manifest"),),
                "whatever is deployed from the manifest will leave it out",
                cure,
            )


@rule("error", over=whole_project, has_input=_has_manifest)
def stale_manifest_row(project: Project) -> Iterator[Problem]:
    """A manifest row matches no Dockerfile.

    If the worker was renamed, its label is no longer compared with the row.

    It must know that the worker is not merely unavailable.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false"
    ```

    ```text title="workers.tsv"
    name  queue
    crop  cpu
    trim  cpu
    ```

    Good:

    ```text title="workers.tsv"
    name  queue
    crop  cpu
    ```
    """
    rowless = [worker for worker in project.fleet.workers if not worker.rows]
    likeliest = [worker for worker in rowless if worker.kind == "worker"] or rowless
    for number, (row, note) in enumerate(project.fleet.stale_rows):
        cure = "correct the row, or remove it with `labelcheck manifest sync --prune`"
        if rowless:
            known = [worker.path if row.dockerfile else worker.name for worker in likeliest]
            alike = number < _SUGGESTIONS and nearest(row.dockerfile or row.title, known, 0)
            cure = (
                f"if the worker was renamed, perhaps to `{alike or known[0]}`, correct "
                "this row, as `labelcheck manifest sync` does where git shows the rename; "
                "if the worker is gone, delete the row"
            )
        yield Problem(
            note.span,
            note.message,
            consequence="the manifest lists a worker that nothing builds",
            cure=cure,
        )


@rule("error", over=whole_project)
def invalid_manifest_row(project: Project) -> Iterator[Problem]:
    """A manifest row has an invalid cell, is a duplicate, or matches several workers.

    The row still lists its worker, and its valid cells are still checked.

    It must know only the manifest and the workers' names.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false"
    ```

    ```text title="workers.tsv"
    name  queue
    crop  cup
    ```

    Good:

    ```text title="workers.tsv"
    name  queue
    crop  cpu
    ```
    """
    for row in manifest_rows(project):
        for fault in row.faults:
            yield Problem(fault.span, fault.message, (), "this cell is not checked", "correct it")
    for fault, related in project.fleet.faulty_rows:
        cure = "remove one of them" if related else "give its path in a `dockerfile` column"
        yield Problem(
            fault.span, fault.message, related, "this row is not compared with any label", cure
        )


@rule(
    "error",
    over=lambda project: project.comparisons,
    has_input=lambda project: project.built_images is not None,
)
def stale_image(match: BuiltMatch) -> Iterator[Problem]:
    """A built image's GPU labels differ from its Dockerfile's.

    A changed label has no effect until the image is rebuilt and the dispatcher restarts. Check with
    `labelcheck check --images inspect.json`.

    It must know the image's Dockerfile, from its name.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false"
    ```

    ```json title="inspect.json"
    [{"RepoTags": ["acme/crop:latest"], "Config": {"Labels": null}}]
    ```

    Good:

    ```json title="inspect.json"
    [{"RepoTags": ["acme/crop:latest"], "Config": {"Labels": {"isGPUWorker": "false"}}}]
    ```
    """
    sources = [image for _, image in match.sources]
    value = match.built.labels.get(sources[0].key)
    queue = sources[0].vocabulary.route(value)
    if all(source.is_settled and source.queue != queue for source in sources):
        has = "has no label" if value is None else f'has {sources[0].key}="{clipped(value)}"'
        yield Problem(
            sources[0].span,
            f"the built image {match.name} {has}, but this file routes to {sources[0].queue}",
            consequence=f"jobs will run on the {queue} queue",
            cure="rebuild the image, and restart the dispatcher",
        )
        return
    # A grant that only the built image has may come from its outside base, so it proves nothing.
    grant = sources[0].grant if all(source.grant for source in sources) else None
    if queue == "gpu" and grant and match.built.labels.get(GRANT_LABEL) != GRANT_VALUE:
        yield Problem(
            sources[0].span,
            f"the built image {match.name} lacks {GRANT}",
            (Note(grant.span, "the source sets it here"),),
            STARTS_WITHOUT_GPU,
            "rebuild the image",
        )
