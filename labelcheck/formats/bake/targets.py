"""The builds of a set of bake files: their targets, through `inherits`, matrices and groups."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from typing import Any

from labelcheck import limits
from labelcheck.formats.bake import fields
from labelcheck.formats.bake.evaluation import BakeEvaluator
from labelcheck.formats.bake.fields import Target
from labelcheck.formats.bake.hcl import Block, read_blocks
from labelcheck.formats.bake.values import holes, is_hole, text_or_unknown
from labelcheck.formats.build import Build, NamedContext, Written, exports_files, local_path, pushes
from labelcheck.formats.compose.loading import Service
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Source, Span
from labelcheck.unknowns import is_known, unknown

_FIELDS = (*fields.TABLES, *fields.LISTS, *fields.TEXTS)
_MERGE_STEPS = 10
_LOCAL = "cwd://"  # before a path that starts from the folder where bake runs
# A parent that these files do not declare may set anything.
_UNKNOWN_PARENT = fields.of_values(
    {field: unknown("inherits") for field in _FIELDS if field != "dockerfile-inline"}, {}
)


class Bake:
    """A set of bake files, over the services of the Compose files that are read with them.

    The services' paths start from `folder`. Raises InputError.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        services: Iterable[Service],
        folder: str,
        environment: Mapping[str, str],
        within: Budget | None,
    ) -> None:
        blocks = [block for source in sources for block in read_blocks(source)]
        budget = Budget(limits.BAKE_STEPS, "one bake file", within)
        self._spend = partial(budget.spend, path=sources[0].path if sources else "")
        self._evaluator = BakeEvaluator(blocks, environment, self._spend)
        self._environment = environment
        self._folder = folder
        self._overrides: Sequence[str] = ()
        self._targets = {
            fields.target_name(service.name): fields.of_service(service, folder)
            for service in services
            if service.settings.fields_at("build")
        }
        self._groups = {"default": list(self._targets)} if self._targets else {}
        self._declared: dict[str, list[str]] = defaultdict(list)  # the names from each label
        self.undecided: dict[str, Span] = {}  # the targets that `builds` could not work out
        for block in blocks:
            if block.kind == "target":
                self._add(block)
            elif block.kind == "group":
                self._groups[block.label] = fields.texts(self._value(block, "targets", {}))
        for label, names in self._declared.items():
            if set(names) != {label}:
                self._groups.setdefault(label, names)

    def _value(self, block: Block, key: str, scope: Mapping[str, Any]) -> Any:
        attribute = block.attributes.get(key)
        return self._evaluator.value(attribute.expression, scope) if attribute else None

    def _add(self, block: Block) -> None:
        spans = {"": block.span, **{key: each.span for key, each in block.attributes.items()}}
        for scope in _rows(self._value(block, "matrix", {})):
            name = text_or_unknown(self._value(block, "name", scope) or block.label)
            if not is_known(name):  # It must not merge with another name that is just as unknown.
                name += unknown(str(len(self._targets)))
            own = fields.of_values({key: self._value(block, key, scope) for key in _FIELDS}, spans)
            earlier = self._targets.get(name, Target({}, {}))
            parents = [*earlier.values.get("inherits", ()), *own.values.get("inherits", ())]
            own = own._replace(values={**own.values, "inherits": parents})
            self._targets[name] = self._merged(earlier, own)
            self._declared[block.label].append(name)

    def _merged(self, base: Target, over: Target) -> Target:
        """Return `over` merged into `base`. The work on targets is counted here."""
        merged = base.merged(over)
        size = sum(len(each) for each in merged.values.values() if isinstance(each, list | dict))
        self._spend(_MERGE_STEPS + (size + len(self._overrides)) // 10)
        return merged

    @property
    def concrete_targets(self) -> list[str]:
        """The targets that blocks declare, except for those that exist only to be inherited."""
        parents = {n for each in self._targets.values() for n in each.values.get("inherits", ())}
        listed = {name for names in self._groups.values() for name in names}
        return [
            name
            for name in dict.fromkeys(name for names in self._declared.values() for name in names)
            if name in listed or name not in parents or self._targets[name].values.get("tags")
        ]

    def names_its_file(self, name: str) -> bool:
        """Return whether a target, or one that it inherits, gives a context or a Dockerfile."""
        return not self._resolved(name, ()).values.keys().isdisjoint(fields.TEXTS[:3])

    def selected(self, words: Sequence[str]) -> list[str]:
        """Return the targets that the names, groups and patterns on a command line stand for."""
        names = [*self._groups, *self._targets]
        self._spend(len(words) * len(names) // 10)
        patterns = list(map(fields.target_name, words))
        wanted = [name for each in patterns for name in names if fnmatchcase(name, each)]
        found, seen = [], set(wanted)
        for name in wanted:
            members = dict.fromkeys(self._groups.get(name, ()))
            if name in self._targets and (name in members or name not in self._groups):
                found.append(name)
            wanted += [member for member in members if member not in seen]
            seen.update(members)
        return list(dict.fromkeys(found))

    def builds(
        self, names: Sequence[str], folder: str, overrides: Sequence[str] = ()
    ) -> dict[str, Build]:
        """Return the build of each of these targets, as run in `folder` with `--set`."""
        self._folder, self._overrides = folder, overrides
        return {name: build for name in names if (build := self._build(name, ()))}

    def _resolved(self, name: str, heirs: tuple[str, ...]) -> Target:
        own, merged = self._targets[name], Target({}, {})
        if len(heirs) > limits.CALL_DEPTH:
            cause = f"`inherits` goes deeper than the limit of {limits.CALL_DEPTH}"
            raise LimitReached(own.spans[""], cause)
        for parent in own.values.get("inherits", ()):
            if parent not in self._targets or parent in (*heirs, name):
                merged = self._merged(merged, _UNKNOWN_PARENT)
            else:
                merged = self._merged(merged, self._resolved(parent, (*heirs, name)))
        merged = self._merged(merged, own)
        for override in fields.of_overrides(name, merged, self._overrides, self._environment):
            merged = self._merged(merged, override)
        contexts = {key: text for key, text in merged.values["contexts"].items() if text}
        return merged._replace(values={**merged.values, "contexts": contexts})

    def _build(self, name: str, users: tuple[str, ...]) -> Build | None:
        target = self._resolved(name, ())
        values, origin = target.values, target.spans[""]
        place, file = values.get("context", "."), values.get("dockerfile") or "Dockerfile"
        stage, outputs = values.get("target", ""), values.get("output", ())
        if values.get("dockerfile-inline") or (exports_files(outputs) and not users):
            return None
        if any(holes([place, file, stage, *values["contexts"]])):
            self.undecided[name] = origin
            return None
        context = local_path(self._folder, place.removeprefix(_LOCAL))
        start = self._folder if file.startswith(_LOCAL) else context
        if not (dockerfile := local_path(start, file.removeprefix(_LOCAL))):
            return None

        def named_context(text: str) -> NamedContext:
            other = text.removeprefix("target:")
            if other == text:
                return NamedContext.parse(text.removeprefix(_LOCAL), self._folder)
            is_open = other not in self._targets or other in users or len(users) > limits.CALL_DEPTH
            return NamedContext(build=None if is_open else self._build(other, (*users, name)))

        span = target.spans.get("tags", origin)
        tags = tuple(Written(tag, span) for tag in dict.fromkeys(values.get("tags", ())))
        build = Build(dockerfile, context, stage or None, tags=tags, origin=origin)
        contexts = {key: named_context(text) for key, text in values["contexts"].items()}
        build = build.with_settings(values["labels"], values.get("platforms", ()), contexts)
        return build.with_args(values["args"])._replace(is_pushed=pushes(outputs))


def _rows(matrix: Any) -> Iterator[dict[str, Any]]:
    """Yield the variables of each of a matrix's targets. An unknown axis has one unknown value."""
    axes = {
        name: [axis] if is_hole(axis) else axis.values() if isinstance(axis, dict) else axis
        for name, axis in (matrix.items() if isinstance(matrix, dict) else ())
        if is_hole(axis) or isinstance(axis, list | dict)
    }
    return (dict(zip(axes, row, strict=True)) for row in product(*axes.values()))
