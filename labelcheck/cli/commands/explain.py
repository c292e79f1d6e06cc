"""`labelcheck explain`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from labelcheck.cli import console, options
from labelcheck.errors import LabelcheckError, did_you_mean
from labelcheck.explainer import explained
from labelcheck.formats.build import Build
from labelcheck.project import Project
from labelcheck.report import documents, explanation
from labelcheck.scope import is_under


def explain(
    where: options.ProjectOptions,
    dockerfile: Annotated[
        Path,
        typer.Argument(metavar="DOCKERFILE", help="A Dockerfile, its folder, or a worker's name."),
    ],
    context: Annotated[Path | None, typer.Option(metavar="DIR", help="The build context.")] = None,
    target: Annotated[str | None, typer.Option(metavar="STAGE", help="The stage to build.")] = None,
    build_arg: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="A build argument; repeatable.")
    ] = None,
    format: options.Format = "text",
) -> int:
    """Show how one Dockerfile was judged, and why.

    It is built as the project builds it, unless --context, --target or --build-arg is given.
    """
    is_path = any(os.path.lexists(place / dockerfile) for place in (Path(), where.root or Path()))
    project = where.open([dockerfile] if is_path else [])
    path = _named_by_path(project, dockerfile) if is_path else _worker_called(project, dockerfile)
    folder = options.scopes(project, [context])[0] if context else None
    for name in (path, folder or ""):
        if name.split("/")[0] == "..":
            raise LabelcheckError(f"{name} lies outside the root, {project.tree.root}; see --root")
    if context or target or build_arg:
        builds = [Build(path, folder, target, tuple(_build_args(build_arg or []).items()))]
    else:
        builds = project.images.builds(path)
    subjects = explained(project, builds)
    if format == "json":
        first, *others = map(explanation.fields, subjects)
        console.emit(documents.dump(**first, other_builds=others))
    else:
        console.emit("\n".join(explanation.render(each, console.style()) for each in subjects))
    return 0


def _named_by_path(project: Project, file: Path) -> str:
    [path] = options.scopes(project, [file])
    project.tree.admit(path)
    if path.endswith((".yml", ".yaml")):
        command = "jobs" if path.startswith(".github/") else "workloads"
        raise LabelcheckError(f"{path} is not a Dockerfile; see `labelcheck {command}`")
    if project.tree.is_folder(path):
        return _dockerfile_in(project, path)
    return path


def _dockerfile_in(project: Project, folder: str) -> str:
    """Return a folder's own Dockerfile, or else the only one under it."""
    usual = project.images.plain_dockerfiles.get(folder, f"{folder}/Dockerfile".lstrip("/"))
    project.tree.admit(usual)  # git may ignore it
    if project.tree.exists(usual):
        return usual
    paths = [path for path in project.images.paths if is_under(path, [folder])]
    if not paths:
        raise LabelcheckError(f"there is no Dockerfile in {folder or '.'}")
    if len(paths) > 1:
        examples = ", ".join(paths[:5])
        raise LabelcheckError(
            f"{folder or '.'} has several Dockerfiles; name one, as in {examples}"
        )
    return paths[0]


def _worker_called(project: Project, argument: Path) -> str:
    """Return the Dockerfile of the worker with this name, or else with a row of this name."""
    name, workers = argument.as_posix(), project.fleet.workers
    paths = [worker.path for worker in workers if worker.name == name] or [
        worker.path for worker in workers if any(row.name == name for row in worker.rows)
    ]
    if not paths:
        names = [worker.name for worker in workers]
        hint = did_you_mean(next((each for each in names if name in each), name), names)
        if not workers:
            raise LabelcheckError(f"{name} does not exist; `labelcheck images` lists the paths")
        raise LabelcheckError(f"{name} does not exist, and no worker has that name{hint}")
    if len(paths) > 1:
        raise LabelcheckError(f"several workers are called {name}: {', '.join(paths)}")
    return paths[0]


def _build_args(pairs: list[str]) -> dict[str, str]:
    """Parse `--build-arg` options. As in Docker, a bare name takes the environment's value."""
    split = [pair.partition("=") for pair in pairs]
    return {
        key: value if equals else os.environ[key]
        for key, equals, value in split
        if equals or key in os.environ
    }
