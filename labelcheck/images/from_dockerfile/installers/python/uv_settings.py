"""Reads uv's settings from its flags, its variables and its configuration files."""

from typing import Any

from labelcheck.analysis.shell.options import Options
from labelcheck.files.tomlfile import parse_toml
from labelcheck.formats.dependencies.tables import string, strings, table, tables
from labelcheck.images.from_dockerfile.installers.invocation import Invocation
from labelcheck.unknowns import unknown

_KEYS = ("index-strategy", "torch-backend")


def uv_settings(call: Invocation, options: Options) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Return uv's settings by their names in `uv.toml`, and that file's index options."""
    is_declined = options.has("--no-config") or call.is_on("UV_NO_CONFIG")
    written = {} if is_declined else _nearest_file(call)
    written = written | table(written, "pip") if "pip" in call.words else written
    settings = {
        key: options.last(f"--{key}")
        or call.env.get("UV_" + key.upper().replace("-", "_"))
        or string(written, key)
        for key in _KEYS
    }
    indexes = [
        ("--index-url" if each.get("default") else "--extra-index-url", string(each, "url"))
        for each in tables(written.get("index"))
        if not each.get("explicit")
    ]
    keys = ("index-url", "extra-index-url", "find-links")
    return settings, indexes + [(f"--{k}", url) for k in keys for url in strings(written.get(k))]


def _nearest_file(call: Invocation) -> dict[str, Any]:
    """Return the nearest `uv.toml` or `[tool.uv]` table, from the current folder upward."""
    for path in call.paths_upward("uv.toml", "pyproject.toml"):
        route = () if path.endswith("/uv.toml") else ("tool", "uv")
        if not route and call.is_unreadable(path):
            return {"index-url": unknown("index")}
        if call.files.file(path) and (not route or "tool.uv" in call.text(path)):
            return table(call.read(path, parse_toml), *route)
    return {}
