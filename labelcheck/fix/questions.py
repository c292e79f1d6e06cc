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
        (Reference.parse(base).name, image.build.dockerfile)
        for image in images
        for base in _deciding_bases(image)
        if is_known(base) and not classify(base, config.bases).recognised
    }
    return Counter(name for name, _ in uses)


def _deciding_bases(image: Image) -> list[str]:
    """Return an image's base and, if it has no verdict, those of the stages that it copies from."""
    stages = image.logs if image.facts.verdict == "unknown" else ()
    return [image.base, *(stage.base for stage in stages if stage.base)]


def unknown_runners(workflows: Workflows) -> Counter[str]:
    """Count the jobs on each runner label that does not show whether the runner has GPUs."""
    uses = {
        (leg.runner.host, job.span)
        for job in workflows.jobs
        for leg in job.legs
        if leg.gpu is None and leg.runner.host and leg.runner.is_fixed and not job.calls
    }
    return Counter(host for host, _ in uses)


def runners_of_gpu_jobs(workflows: Workflows) -> set[str]:
    """Return the labels of the runners on which some job is known to use GPUs."""
    legs = (leg for job in workflows.jobs for leg in job.legs)
    return {leg.runner.host for leg in legs if leg.gpu and leg.runner.host}
