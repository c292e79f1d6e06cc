"""What a change does to the check itself, and the findings that it hides by that."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from labelcheck import checker, limits
from labelcheck.changes.model import Change
from labelcheck.changes.sides import Sides
from labelcheck.config import CONFIG_NAME
from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files import globs
from labelcheck.findings import Finding
from labelcheck.formats.baseline import Entry, entry_for, parse_baseline
from labelcheck.formats.ignores import Ignore
from labelcheck.project import Project
from labelcheck.rules.catalogue import all_rules

_STRICTNESS = {"off": 0, "warning": 1, "error": 2}
# A change to one of these loosens the gate only if it hides a finding.
_DESCRIPTIVE_KEYS = (
    *("workers", "templates", "bases", "runners", "runners_complete", "gpu_queue"),
    *("label", "manifest_optional", "required_checks", "accelerators"),
)


def loosenings(sides: Sides, outcome: checker.Outcome, baseline: str | None) -> Iterator[Change]:
    """`outcome` is the head's."""
    yield from _Settings(sides, outcome).changes()
    yield from _inline_ignores(sides, outcome.silenced)
    yield from _baselines(sides, outcome.findings, baseline)
    old, new = sides.old.manifest, sides.new.manifest
    if old and not new and not sides.files.is_unseen(old.path):
        yield Change("gate-loosened", old.path, "the manifest is no longer checked")


class _Settings:
    def __init__(self, sides: Sides, outcome: checker.Outcome) -> None:
        self.sides = sides
        self.outcome = outcome
        self.old, self.new = sides.old.config, sides.new.config
        source = self.new.source or self.old.source
        self.path = source.path if source else CONFIG_NAME

    def changes(self) -> Iterator[Change]:
        old, new = self.old, self.new
        if excluded := [pattern for pattern in new.exclude if pattern not in old.exclude]:
            hidden = self._hidden_by("exclude")
            for pattern in excluded:
                found = [f for f in hidden if any(globs.matches(p.path, pattern) for p in f.places)]
                yield self._change(f"`{pattern}` is excluded", None, pattern, found)
        for pattern, names in new.ignore.items():
            for name in (name for name in names if name not in old.ignore.get(pattern, ())):
                found = [
                    each
                    for each in self.outcome.silenced
                    if each.rule == name and globs.matches(each.span.path, pattern)
                ]
                yield self._change(f"{name} is ignored in `{pattern}`", None, pattern, found)
        yield from self._lowered_rules()
        if (old.fail_on, new.fail_on) == ("warning", "error"):
            warnings = [each for each in self.outcome.findings if each.severity == "warning"]
            yield self._change("warnings no longer fail", "warning", "error", warnings)
        for key in _DESCRIPTIVE_KEYS:
            if getattr(old, key) != getattr(new, key) and (found := self._hidden_by(key)):
                yield self._change(f"`{key}` has changed", None, None, found)

    def _lowered_rules(self) -> Iterator[Change]:
        lowered = {}
        for name, rule in all_rules().items():
            before, after = (each.rules.get(name, rule.severity) for each in (self.old, self.new))
            if _STRICTNESS[after] < _STRICTNESS[before]:
                lowered[name] = before, after
        hidden = self._hidden_by("rules") if lowered else []
        for name, (before, after) in lowered.items():
            found = [each for each in hidden if each.rule == name]
            yield self._change(f"{name} goes from {before} to {after}", before, after, found)

    def _hidden_by(self, key: str) -> list[Finding]:
        """What the head would show with this one setting as it was."""
        head = self.sides.new
        config = self.new._replace(**{key: getattr(self.old, key)})
        shown = {(each.rule, each.severity, each.span) for each in self.outcome.findings}
        with suppress(LabelcheckError):  # the old setting no longer fits the files
            strict = checker.check(Project(head.tree, config, head.named_manifest))
            return [each for each in strict if (each.rule, each.severity, each.span) not in shown]
        return []

    def _change(
        self, what: str, before: str | None, after: str | None, hidden: Sequence[Finding]
    ) -> Change:
        return Change("gate-loosened", self.path, what, before, after, tuple(hidden))


def _inline_ignores(sides: Sides, silenced: Sequence[Finding]) -> Iterator[Change]:
    def line_below(project: Project, ignore: Ignore) -> str:
        source = project.source(ignore.span.path)
        return source.line(ignore.lines.start).strip() if source else ""

    old: dict[tuple[str, str], list[str]] = {}
    for ignore in sides.old.ignores():
        for name in ignore.rules:
            key = (sides.moved(ignore.span.path), name)
            old.setdefault(key, []).append(line_below(sides.old, ignore))

    def has_moved(ignore: Ignore, name: str) -> bool:
        return line_below(sides.new, ignore) not in old.get((ignore.span.path, name), ())

    new = [(ignore, name) for ignore in sides.new.ignores() for name in ignore.rules]
    # One that still stands above the same line is surely an old one, so those are paired first.
    new.sort(key=lambda each: has_moved(*each))
    for ignore, name in new:
        if earlier := old.get((ignore.span.path, name)):
            earlier.pop()
        elif not sides.files.is_unseen(ignore.span.path):
            hidden = tuple(f for f in silenced if f.rule == name and ignore.covers(f.span))
            what = f"line {ignore.span.line} ignores {name}"
            yield Change("gate-loosened", ignore.span.path, what, None, name, hidden)


def _baselines(sides: Sides, findings: Sequence[Finding], named: str | None) -> Iterator[Change]:
    """A baseline is known by its content, among the files that may be one."""
    likely = (
        path
        for path in sides.new.tree.files
        if path.endswith(".json") and (path.count("/") <= 1 or "baseline" in path.lower())
    )
    for path in dict.fromkeys(filter(None, (named, *likely))):
        if sides.files.is_same(path, path) or not (new := _entries(sides.new, path)):
            continue
        entries = _entries(sides.old, path).items()
        old = Counter({each._replace(path=sides.moved(each.path)): n for each, n in entries})
        if added := new - old:
            hidden = tuple(each for each in findings if entry_for(each, sides.new.source) in added)
            what = f"the baseline accepts {added.total():,} more"
            yield Change("gate-loosened", path, what, None, str(added.total()), hidden)


def _entries(project: Project, path: str) -> Counter[Entry]:
    with suppress(InputError):
        return parse_baseline(project.tree.read(path, limits.TABLE_BYTES))
    return Counter()
