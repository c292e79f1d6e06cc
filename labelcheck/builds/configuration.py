"""The builds that the configuration lists under `[[builds]]`."""

from collections.abc import Iterator

from labelcheck.builds.files import BuildFiles
from labelcheck.config import BuildEntry, Config
from labelcheck.files.tree import Tree, join
from labelcheck.formats.build import Build, Written, in_order
from labelcheck.source import Span


def configured_dockerfiles(tree: Tree, config: Config) -> set[str]:
    """They are Dockerfiles whatever their names."""
    paths = (_path(entry.dockerfile) for entry in config.builds)
    return {path for path in paths if path and tree.is_file(path)}


def configured_builds(files: BuildFiles) -> Iterator[Build]:
    for number, entry in enumerate(files.config.builds):
        yield from _build(entry, number, files)


def _build(entry: BuildEntry, number: int, files: BuildFiles) -> Iterator[Build]:
    def locate(*route: str) -> Span:
        return files.config.locate("builds", number, *route)

    dockerfile = _path(entry.dockerfile)
    if dockerfile is None or files.tree.is_folder(dockerfile):
        files.note(locate("dockerfile"), f"{entry.dockerfile} is not a file of the project")
        return
    context = None if entry.context is None else _path(entry.context)
    if entry.context is not None and (context is None or not files.tree.is_folder(context)):
        files.note(locate("context"), f"the context {entry.context} is not a folder of the project")
        context = None
    cards = [entry.gpu] if isinstance(entry.gpu, str) else entry.gpu
    yield Build(
        dockerfile=dockerfile,
        context=context,
        target=entry.target,
        args=in_order({name: _as_text(value) for name, value in entry.args.items()}),
        tags=(Written(entry.image, locate("image")),) if entry.image else (),
        origin=locate("dockerfile"),
        source="configuration",
        hardware=Written(entry.hardware, locate("hardware")) if entry.hardware else None,
        cards=tuple(Written(card, locate("gpu", card)) for card in cards),
    )


def _path(written: str) -> str | None:
    return join("", written.replace("\\", "/"))


def _as_text(value: str | int | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
