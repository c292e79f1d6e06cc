"""Finds the changes that loosen the check itself, and the findings that they hide."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from labelcheck import checker, limits
from labelcheck.changes.sides import Change, Sides
from labelcheck.config import CONFIG_NAME
from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files import globs
from labelcheck.findings import Finding
from labelcheck.formats.baseline import BaselineEntry, entry_for, parse_baseline
from labelcheck.formats.ignores import Ignore
from labelcheck.project import Project
from labelcheck.rules.catalogue import all_rules

_STRICTNESS = {"off": 0, "warning": 1, "error": 2}
# A change to one of these loosens the gate only if it hides a finding.
_DESCRIPTIVE_KEYS = (
    *("workers", "templates", "bases", "runners", "runners_complete", "gpu_queue"),
    *("label", "manifest_optional", "required_checks", "accelerators", "hosts", "builds"),
)


def loosenings(
    sides: Sides, outcome: checker.CheckOutcome, baseline: str | None
) -> Iterator[Change]:
    """Yield each change that loosens the gate, given the outcome of checking the head."""
    yield from _settings(sides, outcome)
    yield from _inline_ignores(sides, outcome.silenced)
    yield from _baselines(sides, outcome.findings, baseline)
    if sides.old.manifest and not sides.new.manifest:
        yield Change("gate-loosened", sides.old.manifest.path, "the manifest is no longer checked")


def _settings(sides: Sides, outcome: checker.CheckOutcome) -> Iterator[Change]:
    old, new = sides.old.config, sides.new.config
    source = new.source or old.source
    change = partial(Change, "gate-loosened", source.path if source else CONFIG_NAME)
    hidden_by = cache(partial(_hidden_by, sides, outcome.findings))
    for pattern in (pattern for pattern in new.exclude if pattern not in old.exclude):
        hidden = hidden_by("exclude")
        found = [f for f in hidden if any(globs.matches(p.path, pattern) for p in f.places)]
        yield change(f"`{pattern}` is excluded", None, pattern, found)
    for pattern, names in new.ignore.items():
        silenced = [each for each in outcome.silenced if globs.matches(each.span.path, pattern)]
        for name in (name for name in names if name not in old.ignore.get(pattern, ())):
            found = [each for each in silenced if each.rule == name]
            yield change(f"{name} is ignored in `{pattern}`", None, pattern, found)
    for name, rule in all_rules().items():
        before, after = (each.rules.get(name, rule.severity) for each in (old, new))
        if _STRICTNESS[after] < _STRICTNESS[before]:
            found = [each for each in hidden_by("rules") if each.rule == name]
            yield change(f"{name} goes from {before} to {after}", before, after, found)
    if (old.fail_on, new.fail_on) == ("warning", "error"):
        warnings = [each for each in outcome.findings if each.severity == "warning"]
        yield change("warnings no longer fail", "warning", "error", warnings)
    for key in _DESCRIPTIVE_KEYS:
        if getattr(old, key) != getattr(new, key) and hidden_by(key):
            yield change(f"`{key}` has changed", None, None, hidden_by(key))


def _hidden_by(sides: Sides, findings: Sequence[Finding], key: str) -> list[Finding]:
    """Return the further findings that the head would have with one setting as it was."""
    config = sides.new.config._replace(**{key: getattr(sides.old.config, key)})
    shown = {(each.rule, each.severity, each.span) for each in findings}
    with suppress(LabelcheckError):  # the old setting no longer fits the files
        strict = checker.check(Project(sides.new.tree, config, sides.new.named_manifest))
        return [each for each in strict if (each.rule, each.severity, each.span) not in shown]
    return []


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
    # An ignore that still stands above the same line is an old one, so those are paired first.
    new.sort(key=lambda each: has_moved(*each))
    for ignore, name in new:
        if earlier := old.get((ignore.span.path, name)):
            earlier.pop()
        else:
            hidden = tuple(f for f in silenced if f.rule == name and ignore.covers(f.span))
            what = f"line {ignore.span.line} ignores {name}"
            yield Change("gate-loosened", ignore.span.path, what, None, name, hidden)


def _baselines(sides: Sides, findings: Sequence[Finding], named: str | None) -> Iterator[Change]:
    """Yield the baselines that have grown. A file is recognised as a baseline by its content."""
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


def _entries(project: Project, path: str) -> Counter[BaselineEntry]:
    with suppress(InputError):
        return parse_baseline(project.tree.read(path, limits.TABLE_BYTES))
    return Counter()
