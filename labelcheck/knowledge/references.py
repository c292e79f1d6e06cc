"""Parses and compares image names."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from labelcheck.unknowns import as_pattern, is_known

_DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")


class Reference(NamedTuple):
    registry: str  # empty for Docker Hub
    repository: str
    tag: str  # empty if none is written

    @classmethod
    def parse(cls, name: str) -> "Reference":
        head, slash, last = name.strip().partition("@")[0].rpartition("/")
        last, _, tag = last.partition(":")
        registry, slash, repository = f"{head}{slash}{last}".partition("/")
        if not slash or not ("." in registry or ":" in registry or registry == "localhost"):
            registry, repository = "", registry + slash + repository
        # Podman calls whatever it builds `localhost/…`.
        if registry in (*_DOCKER_HUB, "localhost", ""):
            registry, repository = "", repository.removeprefix("library/")
        return cls(registry, repository, tag)

    @property
    def name(self) -> str:
        return f"{self.registry}/{self.repository}" if self.registry else self.repository

    @property
    def short_name(self) -> str:
        return self.repository.rpartition("/")[2]

    def is_same_image(self, other: "Reference") -> bool:
        """Return whether two names may mean one image. An unknown part matches anything."""
        return _fits(self.name, other.name) and _fits(self.tag or "latest", other.tag or "latest")


def _fits(ours: str, theirs: str) -> bool:
    if is_known(ours + theirs):
        return ours == theirs
    return fnmatchcase(ours, as_pattern(theirs)) or fnmatchcase(theirs, as_pattern(ours))
