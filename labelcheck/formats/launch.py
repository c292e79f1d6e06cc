"""What a container is told to run, on any platform."""

from collections.abc import Mapping
from typing import NamedTuple

from labelcheck.formats.build import Written


class Launch(NamedTuple):
    """A container's command and surroundings in one deployment. Texts may hold unknowns."""

    # What is started together: a Compose project's files in the order of `-f`, a kustomization,
    # a chart with its values, or a folder of plain manifests.
    deployment: tuple[str, ...]
    entrypoint: tuple[Written, ...] | None  # replaces the image's ENTRYPOINT, and drops its CMD
    command: tuple[Written, ...] | None  # replaces the image's CMD
    variables: Mapping[str, str]
    env_files: tuple[str, ...] = ()  # paths in the project; `variables` outrank them
    has_unseen_variables: bool = False  # more come from a source that is not in the project
    workdir: str = ""
    # Each path in the container, with the project's path that is mounted there, if it is one.
    mounts: tuple[tuple[str, str | None], ...] = ()

    @property
    def starts_containers(self) -> bool:
        """Whether it is given the socket of the host's container engine."""
        return any(path.endswith(("/docker.sock", "/podman.sock")) for path, _ in self.mounts)
