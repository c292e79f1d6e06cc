"""Decides from few bytes whether a project may run Celery. If not, nothing else here is loaded."""

import re
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from labelcheck.formats.project_files import ProjectFiles
from labelcheck.workloads.model import Workload

if TYPE_CHECKING:
    from labelcheck.routing.code import RunUnit

_PROGRAMS = re.compile(r"celery|girder.worker", re.IGNORECASE)
# The files that show whether a project's images hold Celery.
_MANIFEST = re.compile(
    r"(?:requirements(?:/)?[^/]*|pyproject\.toml|pipfile|setup\.py|setup\.cfg"
    r"|environment[^/]*\.ya?ml|dockerfile[^/]*|containerfile[^/]*)$"
)


def may_run_celery(workloads: Iterable[Workload], files: ProjectFiles, run_unit: "RunUnit") -> bool:
    launches = [(each, launch) for each in workloads for launch in each.launches]
    for _, launch in launches:
        words = (*(launch.entrypoint or ()), *(launch.command or ()))
        if any(_PROGRAMS.search(word.text) for word in words):
            return True
    if not any(each.software.builds for each, _ in launches):
        return False
    return run_unit("celery dependency", None, partial(_is_dependency, files))


def _is_dependency(files: ProjectFiles) -> bool:
    paths = files.named(lambda path: bool(_MANIFEST.search(path.lower())))
    return any(b"celery" in files.tree.glance(path).replace(b"\0", b"").lower() for path in paths)
