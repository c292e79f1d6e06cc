"""Works out the tags of docker/metadata-action, with a hole for what the run decides."""

import re
from collections.abc import Iterator, Mapping

from labelcheck.unknowns import derived

_USUAL_RULES = "type=schedule\ntype=ref,event=branch\ntype=ref,event=tag\ntype=ref,event=pr"
_RELEASES = ("semver", "pep440", "match")  # these add `latest`, as a tag's own name does
_TEMPLATE_KEYS = {"raw": "value", "semver": "pattern", "pep440": "pattern", "schedule": "pattern"}


def metadata_outputs(inputs: Mapping[str, str]) -> dict[str, str]:
    images = [_fields(line, "name") for line in _lines(inputs.get("images", ""), by_comma=True)]
    names = [each["name"] for each in images if "name" in each and each.get("enable") != "false"]
    tags = list(dict.fromkeys(_tags(inputs)))
    return {"tags": "\n".join(f"{name}:{tag}" for name in names for tag in tags)}


def _tags(inputs: Mapping[str, str]) -> Iterator[str]:
    flavour: dict[str, str] = {}
    for line in _lines(inputs.get("flavor", "")):
        flavour |= _fields(line, "")
    has_latest = flavour.get("latest") == "true"
    for line in _lines(inputs.get("tags") or _USUAL_RULES):
        rule = flavour | _fields(line, "value")
        kind = rule.get("type", "raw")
        if rule.get("enable") != "false":
            is_release = kind in _RELEASES or rule.get("event") == "tag"
            has_latest |= is_release and flavour.get("latest", "auto") == "auto"
            text = rule.get(_TEMPLATE_KEYS.get(kind, ""), derived(kind))
            whole = rule.get("prefix", "") + text + rule.get("suffix", "")
            yield re.sub(r"\{\{.*?\}\}", derived("value"), whole)
    if has_latest and flavour.get("onlatest") == "true":
        yield f"{flavour.get('prefix', '')}latest{flavour.get('suffix', '')}"
    elif has_latest:
        yield "latest"


def _lines(text: str, by_comma: bool = False) -> list[str]:
    parts = re.split("[\n,]" if by_comma and "=" not in text else "\n", text)
    return [line.strip() for line in parts if line.strip()[:1] not in ("", "#")]


def _fields(line: str, bare: str) -> dict[str, str]:
    """Parse `a=b,c=d`. A word with no `=` becomes the value of the key `bare`."""
    pairs = (field.strip().partition("=") for field in line.split(","))
    return {key if equals else bare: value if equals else key for key, equals, value in pairs}
