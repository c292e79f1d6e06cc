"""The builds that the configuration lists under `[[builds]]`."""

from collections.abc import Iterator
from functools import partial

from labelcheck.builds.source import BuildFiles, BuildSource
from labelcheck.config import Config
from labelcheck.files.tree import Tree, join
from labelcheck.formats.actions.expressions.values import as_text
from labelcheck.formats.build import Build, Written


def configured_dockerfiles(tree: Tree, config: Config) -> set[str]:
    """Return the files that `[[builds]]` names, which are Dockerfiles whatever they are called."""
    paths = (_path(entry.dockerfile) for entry in config.builds)
    return {path for path in paths if path and tree.is_file(path)}


class ConfigurationSource(BuildSource):
    name = "configuration"

    @staticmethod
    def paths(files: BuildFiles) -> list[str]:
        return [files.config.locate("builds").path] if files.config.builds else []

    def builds(self, path: str) -> Iterator[Build]:
        for number, entry in enumerate(self.files.config.builds):
            locate = partial(self.files.config.locate, "builds", number)
            dockerfile = _path(entry.dockerfile)
            if dockerfile is None or self.tree.is_folder(dockerfile):
                self.note(locate("dockerfile"), f"{entry.dockerfile} is not a file of the project")
                continue
            context = None if entry.context is None else _path(entry.context)
            if entry.context is not None and (context is None or not self.tree.is_folder(context)):
                message = f"the context {entry.context} is not a folder of the project"
                self.note(locate("context"), message)
                context = None
            cards = [entry.gpu] if isinstance(entry.gpu, str) else entry.gpu
            yield Build(
                dockerfile=dockerfile,
                context=context,
                target=entry.target,
                tags=(Written(entry.image, locate("image")),) if entry.image else (),
                origin=locate("dockerfile"),
                hardware=Written(entry.hardware, locate("hardware")) if entry.hardware else None,
                cards=tuple(Written(card, locate("gpu", card)) for card in cards),
            ).with_args({name: as_text(value) for name, value in entry.args.items()})


def _path(written: str) -> str | None:
    return join("", written.replace("\\", "/"))
