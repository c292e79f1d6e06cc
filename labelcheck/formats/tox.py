"""Reads tox's configuration, for what each environment runs and which variables reach it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import islice, product
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.files.tomlfile import locate_key, parse_toml
from labelcheck.formats.dependencies.tables import ini_values, strings, table
from labelcheck.source import Source, Span

FILE_NAMES = ("tox.ini", "setup.cfg", "pyproject.toml", "tox.toml")  # in the order of the search
_BASE = "testenv"
_UNSETTLED = "*"  # stands for a value that is not worked out; as a pattern, it passes everything
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")
_OUTER_COMMA = re.compile(r",(?![^{}]{0,200}\})")
_CONDITION = re.compile(r"([\w!{},.-]++):\s++(.*)")
_REFERENCE = re.compile(r"\{\[([^\[\]{}]++)\]([\w-]++)\}")


class ToxSetting(NamedTuple):
    span: Span
    lines: list[str]


Section = dict[str, ToxSetting]  # by `_key`


class ToxEnvironment(NamedTuple):
    name: str
    commands: list[str]
    passed: list[str]  # patterns
    disallowed: list[str]  # patterns that outrank those
    settings: list[str]  # the lines of `set_env`
    span: Span  # of the list that decides what is passed, or else of the commands

    def drops(self, variable: str) -> bool:
        """Return whether the commands are certain to run without this variable."""
        lines = (*self.settings, *self.commands)
        if any(variable in line or line.startswith(("file|", _UNSETTLED)) for line in lines):
            return False
        is_passed, is_disallowed = (
            any(fnmatchcase(variable.upper(), each.upper()) for each in patterns)
            for patterns in (self.passed, self.disallowed)
        )
        return not is_passed or (is_disallowed and _UNSETTLED not in self.disallowed)


class ToxConfig:
    """The sections of a configuration, under their names in INI. TOML is converted to those."""

    def __init__(self, sections: Mapping[str, Section]) -> None:
        self._sections = sections
        self._own = {
            name: section
            for header, section in sections.items()
            if header.startswith(f"{_BASE}:")
            for name in environment_names(header.partition(":")[2])
        }

    @property
    def default_names(self) -> list[str]:
        """The environments that run when none is named."""
        core = self._sections.get("tox") or self._sections.get("tox:tox", {})
        listed = core["envlist"].lines if "envlist" in core else ["py"]
        return environment_names(",".join(listed))

    @property
    def all_names(self) -> list[str]:
        return list(dict.fromkeys([*self.default_names, *self._own]))

    def environment(self, name: str) -> ToxEnvironment | None:
        """Return an environment's settings; None if it has no commands."""
        own = self._own.get(name, {})
        bases = re.split(r"[\s,]+", " ".join(own["base"].lines)) if "base" in own else [_BASE]
        settings = own
        for base in bases:
            settings = self._sections.get(base, self._own.get(base, {})) | settings
        if "commands" not in settings:
            return None

        def lines(key: str) -> list[str]:
            found = self._lines(settings[key], name, set()) if key in settings else ()
            return list(found)

        def patterns(key: str) -> list[str]:
            words = (word for line in lines(key) for word in re.findall(r"[^\s,]+", line))
            return [_UNSETTLED if "{" in word else word for word in words]

        deciding = settings.get("disallowpassenv") or settings.get("passenv")
        return ToxEnvironment(
            name,
            lines("commands"),
            patterns("passenv"),
            patterns("disallowpassenv"),
            lines("setenv"),
            (deciding or settings["commands"]).span,
        )

    def _lines(self, setting: ToxSetting, name: str, seen: set[tuple[str, str]]) -> Iterator[str]:
        """Yield the lines that apply to an environment, with those of the settings referred to."""
        for line in setting.lines:
            if condition := _CONDITION.fullmatch(line):
                if not _applies(condition[1], name):
                    continue
                line = condition[2]
            for header, key in _REFERENCE.findall(line):
                other = self._sections.get(header, {}).get(_key(key))
                if other is None or len(seen) >= limits.CALL_DEPTH:
                    yield _UNSETTLED
                elif (header, key) not in seen:
                    seen.add((header, key))
                    yield from self._lines(other, name, seen)
            if rest := _REFERENCE.sub("", line).strip():
                yield rest


def environment_names(listed: str) -> list[str]:
    """Expand a list such as `lint, py{311,312}-cuda`."""

    def expanded(item: str) -> Iterator[str]:
        parts = (part.split(",") for part in _ALTERNATIVES.split(item))
        return ("".join(map(str.strip, each)) for each in product(*parts))

    names = (name for item in _OUTER_COMMA.split(listed) for name in expanded(item))
    return list(filter(None, islice(names, limits.TOX_ENVIRONMENTS)))


def _applies(condition: str, name: str) -> bool:
    """Return whether a condition such as `py312-!cpu,cuda` holds for an environment."""
    factors = name.split("-")
    return any(
        all((each.lstrip("!") in factors) != each.startswith("!") for each in option.split("-"))
        for option in environment_names(condition)
    )


def find_config(paths: Iterable[str], read: Callable[[str], Source | None]) -> ToxConfig | None:
    """Return the first of these files that configures tox, if any does. Raises InputError."""
    for source in filter(None, map(read, paths)):
        sections = _from_toml(source) if source.path.endswith(".toml") else _from_ini(source)
        if "tox:tox" in sections if source.path.endswith("setup.cfg") else sections:
            return ToxConfig(sections)
    return None


def _key(written: str) -> str:
    """Return a key's one spelling: tox takes `passenv` for `pass_env`, and ignores case."""
    return written.lower().replace("_", "")


def _from_ini(source: Source, lines_before: int = 0) -> dict[str, Section]:
    sections: dict[str, Section] = {}
    for header, key, text, span in ini_values(source):
        empty = ToxSetting(span._replace(line=span.line + lines_before), [])
        sections.setdefault(header, {}).setdefault(_key(key), empty).lines.append(text)
    return sections


def _from_toml(source: Source) -> dict[str, Section]:
    route = ("tool", "tox") if source.path.endswith("pyproject.toml") else ()
    root = table(parse_toml(source), *route)
    for text in strings(root.get("legacy_tox_ini"))[:1]:
        first = locate_key(source, ["legacy_tox_ini"]).line
        return _from_ini(Source(source.path, text), first)

    def section(*names: str) -> Section:
        return {
            _key(key): ToxSetting(locate_key(source, [*names, key]), _as_lines(value))
            for key, value in table(root, *names).items()
            if key in ("env_list", "base", "commands", "pass_env", "disallow_pass_env", "set_env")
        }

    names = islice(table(root, "env"), limits.TOX_ENVIRONMENTS)
    own = {f"{_BASE}:{name}": section("env", name) for name in names}
    base = section("env_run_base")
    return {"tox": section(), _BASE: base, "env_run_base": base, **own} if root else {}


def _as_lines(value: Any) -> list[str]:
    """Return a TOML value as INI would have it. A table with `replace` is a substitution."""
    if isinstance(value, dict):
        is_plain = value.keys().isdisjoint(("replace", "file", "product"))
        return [f"{name}=" for name in value] if is_plain else [_UNSETTLED]
    items = value if isinstance(value, list) else [value]
    return [_UNSETTLED if isinstance(each, dict) else " ".join(strings(each)) for each in items]
