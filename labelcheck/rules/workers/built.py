"""The rule that compares built images with their Dockerfiles."""

from collections.abc import Iterator

from labelcheck.errors import clipped
from labelcheck.findings import Note, Problem
from labelcheck.knowledge.routing import GRANT_LABEL, GRANT_VALUE
from labelcheck.rules.rule import rule
from labelcheck.workers.comparison import BuiltMatch


@rule(
    "error",
    over=lambda project: project.comparisons,
    has_input=lambda project: project.built_images is not None,
)
def stale_image(match: BuiltMatch) -> Iterator[Problem]:
    """A built image's GPU labels differ from its Dockerfile's.

    A label does nothing until the image is rebuilt, which no check of the source can see. Give
    the built images to `labelcheck check --images inspect.json`. The dispatcher remembers a
    recognised label until it restarts.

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
            f'the built image {match.name} lacks {GRANT_LABEL}="{GRANT_VALUE}"',
            (Note(grant.span, "the source sets it here"),),
            "its container will start on a GPU host with no GPU inside",
            "rebuild the image",
        )
