"""Gathers what is known about the builds of one Dockerfile, for `explain` and the hover."""

from collections.abc import Sequence

from labelcheck.errors import InputError
from labelcheck.formats.build import Build
from labelcheck.project import Project
from labelcheck.workers.discovery import describe
from labelcheck.workers.model import WorkerImage


def explained(project: Project, builds: Sequence[Build]) -> list[WorkerImage]:
    """Return each build's image, with its row and its purpose. Raises InputError."""
    subjects = describe(project.images, builds, project.fleet.workers)
    for subject in subjects:
        if fault := subject.image.missing_argument:
            raise InputError(fault.span, f"{fault.message}; give it with --build-arg")
    return [_with_purpose(project, each) for each in subjects]


def _with_purpose(project: Project, subject: WorkerImage) -> WorkerImage:
    """Add an image's purpose. As in `check`, a sibling Dockerfile may outrank its installs."""
    purpose = project.purpose_of(subject)
    if purpose.source in (None, "install"):
        same = (e.purpose for e in project.shipment.images if e.image.build == subject.image.build)
        purpose = next(same, purpose)
    is_worker = any(worker.path == subject.path for worker in project.fleet.workers)
    return subject._replace(purpose=purpose, is_worker=is_worker)
