"""A Compose project, once its files are merged."""

from collections.abc import Mapping
from typing import NamedTuple

from labelcheck import limits
from labelcheck.findings import BlindSpot
from labelcheck.formats.build import Build, NamedContext, Written, in_order, local_path, platform_of
from labelcheck.formats.compose.values import Setting
from labelcheck.source import Span
from labelcheck.unknowns import is_known


class Service(NamedTuple):
    name: str
    settings: Setting  # `environment` and similar tables are always mappings
    folder: str  # its project's folder; an included project has its own
    path: str  # the last of the project's own files that declares it, or includes it
    build: Build | None = None  # `DeclaredBuilds.like` adds the other names that it is given

    @property
    def span(self) -> Span:
        return self.settings.own_key.span

    @property
    def profiles(self) -> tuple[str, ...]:
        """The profiles that enable the service. A service with none always runs."""
        return tuple(item.text for item in self.settings.items_at("profiles"))


class ComposeProject(NamedTuple):
    paths: tuple[str, ...]  # as `-f` would give them
    services: Mapping[str, Service]  # of every profile
    borrowed: frozenset[tuple[str, str]]  # the path and name of each service included or extended
    blind_spots: tuple[BlindSpot, ...]


class ServiceBuilder:
    """Works out one service's build, with the builds of the services that it uses as contexts."""

    def __init__(self, services: Mapping[str, Service], project_name: str) -> None:
        self._services = services
        self._project_name = project_name  # empty if only the checkout's folder would give one
        self._contexts_followed = 0

    def build(self, service: Service, users: tuple[str, ...] = ()) -> Build | None:
        """Return the service's build, or None unless it builds a file of the project."""
        build = service.settings.get("build")
        if build is None or not build.fields or "dockerfile_inline" in build.fields:
            return None
        written = build.get("context")
        context = local_path(written.folder, written.text) if written else service.folder
        dockerfile = local_path(context, build.text_at("dockerfile") or "Dockerfile")
        if not dockerfile or not is_known(build.text_at("target")):
            return None

        def named_context(value: Setting) -> NamedContext:
            kind, _, name = value.text.partition(":")
            if kind != "service":
                return NamedContext.parse(value.text, value.folder)
            self._contexts_followed += 1
            is_followed = name not in users and self._contexts_followed <= limits.CALL_DEPTH
            if name not in self._services or not is_followed:
                return NamedContext()
            return NamedContext(build=self.build(self._services[name], (*users, service.name)))

        contexts = build.fields_at("additional_contexts")
        platforms = [each.text for each in build.items_at("platforms")]
        args = build.fields_at("args")
        return Build(
            dockerfile=dockerfile,
            context=context,
            target=build.text_at("target") or None,
            labels=in_order({key: each.text for key, each in build.fields_at("labels").items()}),
            platform=platform_of(platforms or [service.settings.text_at("platform")]),
            named_contexts=in_order({name: named_context(each) for name, each in contexts.items()}),
            tags=self._tags(service),
            origin=build.own_key.span,
            source="compose",
        ).with_args({name: None if v.kind == "null" else v.text for name, v in args.items()})

    def _tags(self, service: Service) -> tuple[Written, ...]:
        image = service.settings.get("image")
        tags = [
            Written(each.text, each.span) for each in service.settings.items_at("build", "tags")
        ]
        if image and image.text:
            return (Written(image.text, image.span), *tags)
        if self._project_name:
            return (Written(f"{self._project_name}-{service.name}", service.span), *tags)
        return tuple(tags)
