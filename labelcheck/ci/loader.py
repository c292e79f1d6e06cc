"""Finds the project's workflows, and its queue."""

import posixpath

from labelcheck.ci.gpus.containers.services import ServiceReader
from labelcheck.ci.model import Workflows
from labelcheck.config import Config, GpuQueue
from labelcheck.files import globs
from labelcheck.files.tree import Tree

__all__ = ["Workflows", "load_workflows"]


def load_workflows(
    tree: Tree, config: Config, services: ServiceReader = lambda *_: {}
) -> Workflows:
    files = [path for path in tree.files if path.startswith(".github/workflows/")]
    files = [path for path in files if path.count("/") == 2 and path.endswith((".yml", ".yaml"))]
    paths = [path for path in files if not globs.matches_any(path, config.exclude)]
    queue = _find_script(tree, config, config.gpu_queue.command.partition(" ")[0])
    workflows = Workflows(
        paths,
        jobs=[],
        faults=[],
        ignores=[],
        has_queue=config.queue_configured or queue is not None,
        queue_script=queue,
        has_task_syntax=posixpath.basename(config.gpu_queue.command) == GpuQueue().command,
        release_script=_find_script(tree, config, config.gpu_queue.release),
        shared_hosts={},
        cancels_by_action=False,
        by_path={},
        excluded=[path for path in files if path not in paths],
    )
    if not paths:
        return workflows
    # A project with no workflows does not pay for loading what reads them.
    from labelcheck.ci.survey import survey

    return survey(tree, config, workflows, services)


def _find_script(tree: Tree, config: Config, name: str) -> str | None:
    """The nearest file of that name. A project inside this one keeps its scripts to itself."""
    wanted = "/" + posixpath.normpath(name)
    found = [
        path
        for path in tree.files
        if f"/{path}".endswith(wanted)
        and "/.github/" not in path
        and not globs.matches_any(path, config.exclude)
    ]
    return min(found, key=lambda path: (path.count("/"), path), default=None)
