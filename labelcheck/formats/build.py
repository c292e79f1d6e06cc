"""One way of building a Dockerfile."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeVar

from labelcheck.files.tree import join
from labelcheck.knowledge.references import Reference
from labelcheck.source import Span
from labelcheck.unknowns import is_known

SourceName = Literal["compose", "bake", "script", "make", "workflow", "configuration"]
T = TypeVar("T")


class Written(NamedTuple):
    """A value, and the place that gives it."""

    text: str
    span: Span
    is_doubtful: bool = False  # a script's undecided branches may have paired it wrongly


class NamedContext(NamedTuple):
    """What a name after `FROM` or `--from` stands for. With no field set, that is unknown."""

    image: str = ""
    build: "Build | None" = None
    folder: str | None = None

    @classmethod
    def parse(cls, text: str, folder: str | None) -> "NamedContext":
        """Parse a context that names an image, or a path relative to `folder`."""
        if text.startswith("docker-image://"):
            return cls(image=text.removeprefix("docker-image://"))
        return cls(folder=local_path(folder, text))


class Build(NamedTuple):
    """A build's inputs. Values that are left to the environment hold `unknowns` markers."""

    dockerfile: str
    context: str | None = None  # "" is the root; None if nothing names it
    target: str | None = None
    args: tuple[tuple[str, str], ...] = ()
    passed: tuple[str, ...] = ()  # arguments that the environment sets, if it has them
    has_unknown_args: bool = False  # it is given more, under names that only a run would show
    labels: tuple[tuple[str, str], ...] = ()  # from `--label`, which outranks the file
    platform: str = ""  # empty for linux/amd64
    named_contexts: tuple[tuple[str, NamedContext], ...] = ()
    # The rest has no bearing on what the image holds.
    tags: tuple[Written, ...] = ()  # the names that the result is given
    origin: Span | None = None  # None for a plain `docker build`, assumed where none is found
    source: SourceName | None = None
    is_pushed: bool = False  # some run sends it to a registry
    hardware: Written | None = None  # gpu or cpu, if the configuration says what it is meant for
    cards: tuple[Written, ...] = ()  # the configuration's `gpu`

    @property
    def images(self) -> tuple[str, ...]:
        return tuple(tag.text for tag in self.tags)

    @property
    def recipe(self) -> "Build":
        """The build with only those fields that decide what the image holds."""
        return self._replace(
            tags=(), origin=None, source=None, is_pushed=False, hardware=None, cards=()
        )

    def with_settings(
        self,
        labels: Mapping[str, str | None],
        platforms: Iterable[str],
        contexts: Mapping[str, NamedContext],
    ) -> "Build":
        """Return the build with these settings. Of several platforms, amd64 or the first counts."""
        listed = (each.strip() for text in platforms for each in text.split(","))
        named = [each for each in listed if "/" in each and is_known(each)]
        return self._replace(
            labels=_in_order({key: text or "" for key, text in labels.items() if is_known(key)}),
            platform="" if not named or any("/amd64" in each for each in named) else named[0],
            named_contexts=_in_order(contexts),
        )

    def with_args(self, given: Mapping[str, str | None]) -> "Build":
        """Return the build with more arguments. One with no value is left to the environment."""
        named = {name: value for name, value in given.items() if is_known(name)}
        args = {**dict.fromkeys(self.passed), **dict(self.args), **named}
        return self._replace(
            args=_in_order(args),
            passed=tuple(sorted(name for name, value in args.items() if value is None)),
            has_unknown_args=self.has_unknown_args or len(named) < len(given),
        )

    def named_context(self, name: str) -> NamedContext | None:
        """Return the context of this name. As in BuildKit, `alpine` matches `alpine:latest`."""
        for key, context in self.named_contexts:
            if is_known(key + name) and Reference.parse(key).is_same_image(Reference.parse(name)):
                return context
        return None


def _in_order(values: Mapping[str, T | None]) -> tuple[tuple[str, T], ...]:
    """Return the entries that have a value, sorted by key, as a Build holds them."""
    return tuple((key, value) for key in sorted(values) if (value := values[key]) is not None)


def local_path(folder: str | None, text: str) -> str | None:
    """Return the project's name for a path; None if it is unknown, remote or outside the root."""
    is_remote = "://" in text or text.startswith(("git@", "github.com/", "~"))
    return None if folder is None or is_remote or not is_known(text) else join(folder, text)


def exports_files(outputs: Iterable[str]) -> bool:
    """Return whether `--output` asks for a stage's files, or for nothing, in place of an image."""
    kinds = {comma_fields(each).get("type", "local") for each in outputs if is_known(each[:1])}
    return bool(kinds) and kinds <= {"local", "tar", "cacheonly"}


def pushes(outputs: Iterable[str]) -> bool:
    return any(
        fields.get("type") == "registry" or fields.get("push", "false") != "false"
        for fields in map(comma_fields, outputs)
    )


def comma_fields(text: str) -> dict[str, str]:
    """Parse the value of a flag such as `--output` or `--mount`: `key=value,key=value`."""
    pairs = (field.strip(' "').partition("=") for field in text.split(","))
    return {key: value for key, _, value in pairs}
