"""A Compose project, once its files are merged."""

from collections.abc import Mapping
from typing import NamedTuple

from labelcheck import limits
from labelcheck.formats.build import Build, NamedContext, Written, in_order, local_path, platform_of
from labelcheck.formats.compose.values import Value
from labelcheck.limits import Budget
from labelcheck.source import Span
from labelcheck.unknowns import is_known


class Service(NamedTuple):
    name: str
    settings: Value  # the whole service. `environment` and its like are always mappings
    folder: str  # that of the project which holds it; an included project has its own
    path: str  # the last of the project's own files that declares it, or includes it

    @property
    def span(self) -> Span:
        return self.settings.key_span

    @property
    def profiles(self) -> tuple[str, ...]:
        """With none, it always runs."""
        return tuple(item.text for item in self.settings.items_at("profiles"))


class ComposeProject(NamedTuple):
    paths: tuple[str, ...]  # as `-f` would give them
    name: str  # empty where only the checkout's folder would give one
    services: Mapping[str, Service]  # of every profile
    borrowed: frozenset[tuple[str, str]]  # the path and name of each service included or extended

    def build_of(self, service: Service) -> Build | None:
        """None unless it builds a file of the project. `DeclaredBuilds.like` adds other names."""
        return self._build(service, (), Budget(limits.COMPOSE_STEPS, "one Compose project"))

    def _build(self, service: Service, users: tuple[str, ...], budget: Budget) -> Build | None:
        build = service.settings.get("build")
        if build is None or not build.fields or "dockerfile_inline" in build.fields:
            return None
        budget.spend(limits.CALL_DEPTH, service.path)
        written = build.get("context")
        context = local_path(written.folder, written.text) if written else service.folder
        dockerfile = local_path(context, build.text_at("dockerfile") or "Dockerfile")
        if not dockerfile or not is_known(build.text_at("target")):
            return None

        def named_context(value: Value) -> NamedContext:
            kind, _, name = value.text.partition(":")
            if kind != "service":
                return NamedContext.parse(value.text, value.folder)
            if name not in self.services or name in users or len(users) >= limits.CALL_DEPTH:
                return NamedContext()
            base = self._build(self.services[name], (*users, service.name), budget)
            return NamedContext(build=base)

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
            origin=build.key_span,
            source="compose",
        ).with_args({name: None if v.kind == "null" else v.text for name, v in args.items()})

    def _tags(self, service: Service) -> tuple[Written, ...]:
        image = service.settings.get("image")
        tags = [
            Written(each.text, each.span) for each in service.settings.items_at("build", "tags")
        ]
        if image and image.text:
            return (Written(image.text, image.span), *tags)
        if self.name:
            return (Written(f"{self.name}-{service.name}", service.span), *tags)
        return tuple(tags)
