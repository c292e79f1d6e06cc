"""Finds what only a project's owner knows, and could state in the configuration."""

from collections import Counter
from collections.abc import Iterable

from labelcheck.ci.model import Workflows
from labelcheck.config import Config
from labelcheck.images.model import Image
from labelcheck.knowledge.bases import classify
from labelcheck.knowledge.references import Reference
from labelcheck.unknowns import is_known

HOW_TO_ADD_WORKERS = "name their folders under `workers` in the configuration"


def unknown_bases(images: Iterable[Image], config: Config) -> Counter[str]:
    """Count the Dockerfiles that are built on each base which is not recognised."""
    uses = {
        (Reference.parse(image.base).name, image.build.dockerfile)
        for image in images
        if is_known(image.base) and not classify(image.base, config.bases).recognised
    }
    return Counter(name for name, _ in uses)


def unknown_runners(workflows: Workflows) -> Counter[str]:
    """Count the jobs on each runner label that does not show whether the runner has GPUs."""
    uses = {
        (leg.runner.host, job.span)
        for job in workflows.jobs
        for leg in job.legs
        if leg.gpu is None and leg.runner.host and leg.runner.is_fixed and not job.calls
    }
    return Counter(host for host, _ in uses)
