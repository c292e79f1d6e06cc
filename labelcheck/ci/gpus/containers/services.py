"""What the analysis of jobs needs to know of Compose's services."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class RunnableService(NamedTuple):
    """A service, as the `docker run` that would start it."""

    flags: tuple[str, ...]
    mounts: tuple[tuple[str, str], ...]  # a path of the project, and the one inside
    image: str
    entrypoint: tuple[str, ...]
    command: tuple[str, ...]
    has_profile: bool


# It takes the files of `-f`, the current folder and the environment. Empty if they cannot be read.
ServiceReader = Callable[[Sequence[str], str, Mapping[str, str]], Mapping[str, RunnableService]]
