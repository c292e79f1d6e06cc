"""The builds of a set of bake files: their targets, through `inherits`, matrices and groups."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.formats.actions.expressions.values import as_text
from labelcheck.formats.bake.evaluation import BakeEvaluator
from labelcheck.formats.bake.hcl import Block, read_blocks
from labelcheck.formats.build import Build, NamedContext, Written, exports_files, local_path, pushes
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Source, Span
from labelcheck.unknowns import is_known

_TABLES = ("args", "labels", "contexts")  # These merge by key; other fields are replaced.
_LISTS = ("tags", "platforms", "output", "inherits")
_FIELDS = (*_TABLES, *_LISTS, "context", "dockerfile", "dockerfile-inline", "target")
_MERGE_STEPS = 10


class Target(NamedTuple):
    values: Mapping[str, Any]
    spans: Mapping[str, Span]  # of each field, and of the block under ""


class Bake:
    """A set of bake files. Raises InputError."""

    def __init__(
        self, sources: Sequence[Source], environment: Mapping[str, str], within: Budget | None
    ) -> None:
        blocks = [block for source in sources for block in read_blocks(source)]
        budget = Budget(limits.BAKE_STEPS, "one bake file", within)
        self._spend = partial(budget.spend, path=sources[0].path)
        self._evaluator = BakeEvaluator(blocks, environment, self._spend)
        self._folder = ""
        self._overrides: Sequence[str] = ()
        self._targets: dict[str, Target] = {}
        self._groups: dict[str, list[str]] = {}
        for block in blocks:
            if block.kind == "target":
                self._add(block)
            elif block.kind == "group" and (listed := block.attributes.get("targets")):
                self._groups[block.label] = _texts(self._evaluator.value(listed.expression, {}))

    def _add(self, block: Block) -> None:
        def value(key: str, scope: Mapping[str, Any]) -> Any:
            attribute = block.attributes.get(key)
            return self._evaluator.value(attribute.expression, scope) if attribute else None

        axes = {
            k: v if isinstance(v, list) else [v] for k, v in _table(value("matrix", {})).items()
        }
        for row in product(*axes.values()):
            scope = dict(zip(axes, row, strict=True))
            name = as_text(value("name", scope)) or block.label
            given = {key: value(key, scope) for key in _FIELDS}
            values = {key: each for key, each in given.items() if each is not None}
            spans = {"": block.span, **{key: block.attributes[key].span for key in values}}
            earlier = self._targets.get(name, Target({}, {}))
            self._targets[name] = self._merged(earlier, Target(values, spans))
            if name != block.label:
                self._groups.setdefault(block.label, []).append(name)

    def _merged(self, base: Target, over: Target) -> Target:
        """Return `over` merged into `base`. The work on targets is counted here."""
        values = {**base.values, **over.values}
        for key in _TABLES:
            values[key] = _table(base.values.get(key)) | _table(over.values.get(key))
        size = sum(len(each) for each in values.values() if isinstance(each, list | dict))
        self._spend(_MERGE_STEPS + (size + len(self._overrides)) // 10)
        return Target(values, {**base.spans, **over.spans})

    @property
    def concrete_targets(self) -> list[str]:
        """The names of all targets, except for those that exist only to be inherited."""
        parents = {
            n for each in self._targets.values() for n in _texts(each.values.get("inherits"))
        }
        listed = {name for names in self._groups.values() for name in names}
        return [
            name
            for name, target in self._targets.items()
            if name in listed or name not in parents or target.values.get("tags")
        ]

    def builds(
        self, names: Sequence[str], folder: str, overrides: Sequence[str] = ()
    ) -> list[Build]:
        """Return the builds of these targets and groups, as run in `folder` with `--set`."""
        self._folder, self._overrides = folder, overrides
        wanted, seen = list(names), set(names)
        for name in wanted:
            members = dict.fromkeys(self._groups.get(name, ()))
            wanted += [member for member in members if member not in seen]
            seen.update(members)
        builds = (self._build(name, ()) for name in wanted if name in self._targets)
        return list(filter(None, builds))

    def _resolved(self, name: str, heirs: tuple[str, ...]) -> Target:
        own, merged = self._targets[name], Target({}, {})
        if len(heirs) > limits.CALL_DEPTH:
            cause = f"`inherits` goes deeper than the limit of {limits.CALL_DEPTH}"
            raise LimitReached(own.spans[""], cause)
        for parent in _texts(own.values.get("inherits")):
            if parent in self._targets and parent not in (*heirs, name):
                merged = self._merged(merged, self._resolved(parent, (*heirs, name)))
        merged = self._merged(merged, own)
        for override in self._overrides:
            key, _, text = override.partition("=")
            pattern, field, entry = [*key.split(".", 2), "", ""][:3]
            if fnmatchcase(name, pattern):
                field = {"platform": "platforms"}.get(field, field)
                merged = self._merged(merged, Target({field: {entry: text} if entry else text}, {}))
        return merged

    def _build(self, name: str, users: tuple[str, ...]) -> Build | None:
        target = self._resolved(name, ())
        values, origin = target.values, target.spans[""]
        context = local_path(self._folder, as_text(values.get("context", ".")))
        dockerfile = local_path(context, as_text(values.get("dockerfile", "Dockerfile")))
        stage, outputs = as_text(values.get("target")), _texts(values.get("output"))
        if not dockerfile or not is_known(stage) or "dockerfile-inline" in values:
            return None
        if exports_files(outputs) and not users:
            return None

        def named_context(text: str) -> NamedContext:
            other = text.removeprefix("target:")
            if other == text:
                return NamedContext.parse(text, self._folder)
            is_open = other not in self._targets or other in users or len(users) > limits.CALL_DEPTH
            return NamedContext(build=None if is_open else self._build(other, (*users, name)))

        place = target.spans.get("tags", origin)
        tags = tuple(Written(tag, place) for tag in _texts(values.get("tags")))
        build = Build(dockerfile, context, stage or None, tags=tags, origin=origin)
        contexts = {key: named_context(text) for key, text in _settings(values["contexts"]).items()}
        platforms = _texts(values.get("platforms"))
        build = build.with_settings(_settings(values["labels"]), platforms, contexts)
        return build.with_args(_settings(values["args"]))._replace(is_pushed=pushes(outputs))


def _table(value: Any) -> dict[str, Any]:
    """Return a table. One that could not be evaluated has a single unknown key."""
    if isinstance(value, str) and not is_known(value):
        return {value: value}
    return value if isinstance(value, dict) else {}


def _settings(value: Any) -> dict[str, str]:
    return {key: as_text(each) for key, each in _table(value).items() if each is not None}


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [as_text(item) for item in items if item and not isinstance(item, dict | list)]
