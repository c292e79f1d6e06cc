"""Finds credentials in text, and masks them before it is printed or stored.

A secret is recognised by its place: the user part of a URL, or the value of a name such as
`HF_TOKEN`. Variables carry values into other places, so the values that are found in each file
that is read are also remembered, and masked wherever they turn up.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MASK = "***"

_SECRET_WORD = re.compile(
    r"token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|secret|private)key"
)
_SECRET_ABBREVIATIONS = {"pass", "pwd", "pw", "pat", "auth", "creds", "key", "sig", "signature"}
# `TOKEN_FILE` and `topologyKey` describe a secret, or are about something else.
_HARMLESS_LAST = {"file", "path", "dir", "url", "name", "ref", "type", "mode", "limit", "enabled"}
_HARMLESS_FIRST = {"topology", "label", "taint", "toleration", "routing", "cache", "public", "max"}
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Each secret name contains one of these. Seeking them is much faster than trying every name.
_FRAGMENTS = ("token", "secret", "pass", "pw", "cred", "key", "auth", "sig", "_pat")

_QUOTED = r""""((?>\\.|[^"\\\n])*+)|'([^'\n]*+)"""
_EXPRESSION = r"\$?\{\{[^{}\n]*+\}\}"  # of a workflow or a template
_WORD = rf"""(?:{_QUOTED}|((?>{_EXPRESSION}|\$\{{[^{{}}\n]*+\}}|[^\s"'`;&}}])++))"""
_LINE = rf"""(?:{_QUOTED}|(?!#)((?>{_EXPRESSION}|[^\r\n}} ]| ++(?![#\r\n]))++))"""
_NAME = re.compile(r"[\w.-]{0,100}+")
_ASSIGNED = re.compile(rf"""["']?\]?(?:[ \t]*+[:?+]?=(?!=)[ \t]*+|:-){_WORD}""")
# These would misread a message such as "workers/auth: not checked", so they apply only to files.
_DECLARED = [
    re.compile(rf"""["']?(?:\s*+,)?\s*+["']?value["']?:[ \t]*+{_LINE}"""),  # a pod's variable
    re.compile(rf"""["']?\s*+[{{:]\s*+(?:\w++[ \t]*+[:=][^\n]*+\s*+){{0,4}}?"""
               rf"""default[ \t]*+[:=][ \t]*+{_LINE}"""),  # a bake variable, or an action's input
    re.compile(rf"""["']?[ \t]*+:[ \t]*+(?:[|>][-+]?\r?\n[ \t]++)?{_LINE}"""),
    re.compile(rf"""["'],[ \t]*+(?=["']){_WORD}(?=["']\))"""),  # `getenv(NAME, default)`
]  # fmt: skip
_SPACED = re.compile(rf"[ \t]++(?![-\\]){_WORD}")
# Each has a literal start, for speed, and the secret as its group.
_CREDENTIALS = [
    re.compile(rf"""://?(?!git@)((?:{_EXPRESSION}|[^\s/"'`<>]){{1,2000}})@"""),
    re.compile(r"""://([\w.%-]++:(?!\d++/|\$)[^\s"'@]{1,200}+)@"""),  # a password with a slash
    re.compile(r"/t/(\w\w-[\w-]{8,}+)/"),  # the token of a conda channel
    re.compile(r"""uthorization: \w++ ([^\s"']++)"""),
    re.compile(r""" (?:-u|--user)[ =]["']?[^\s"':]++:(?!\d++\s)([^\s"']++)"""),
    re.compile(r""" login [^\n;&|]{0,200}?(?<= )-p[ =]["']?([^\s"']++)"""),
]
# Few messages have any of these, and the patterns above match in no others.
_MAY_HOLD_SECRET = re.compile(r"[=@]|[-: ]-|/t/|uthorization|[eE][nN][vV]")
_REFERENCE = rf"{_EXPRESSION}|\$\{{\w*+\}}?|\$\w++|\$\(.*|\$?\{{\{{.*|\ue000\w*+\ue001"
_HOLDS_NO_SECRET = re.compile(
    rf"(?>{_REFERENCE}|[\s*:\\])*+|true|false|yes|no|none|null|0|1|gpu|cpu|read|write", re.I
)
# Too short or too ordinary to be sought elsewhere: it could be a word of our own output.
_ORDINARY = re.compile(r".{0,5}|[a-z]{1,11}|[\d.]{1,11}|.*[\s$].*|.{2000,}", re.DOTALL)
_PUBLIC_WORD = re.compile(r"(?<![\w-])[\w-]{6,15}+(?![\w-])")  # a longer one is no coincidence
_HEAD_CHARS = 6  # of the shortest value that is not ordinary

_remembered: set[str] = set()
_lengths: dict[str, set[int]] = defaultdict(set)  # of the remembered values, by their heads
_names: set[str] = set()  # the words in the paths of the files that were read


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Return whether a variable, option or key of this name holds a secret."""
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    if not words or words[-1] in _HARMLESS_LAST or words[0] in _HARMLESS_FIRST:
        return False
    if name in ("key", "PWD"):
        return False
    return words[-1] in _SECRET_ABBREVIATIONS or any(
        match.end() == len(word) for word in words for match in _SECRET_WORD.finditer(word)
    )


def remember_secrets(path: str, text: str) -> None:
    """Note the secrets in a file, so that `mask` finds them wherever they are copied to."""
    _names.update(_PUBLIC_WORD.findall(path))
    places = _places(text, is_file=True)
    if path.endswith(".py"):  # an unquoted value is code
        places = [(start, end) for start, end in places if text[start - 1] in "\"'/"]
    values = {part for start, end in places for part in re.split(r":|\$\{\w+:?-", text[start:end])}
    values = {value for value in values if not _ORDINARY.fullmatch(value)}
    if values:  # with `POSTGRES_PASSWORD=open-webui`, the image of that name stays readable
        values -= set(_PUBLIC_WORD.findall(_replaced(text, places, keeps_width=False)))
    _remembered.update(values)
    for value in values:
        _lengths[value[:_HEAD_CHARS]].add(len(value))


def forget_secrets() -> None:
    """Start afresh, so that one run's files do not affect the next run's output."""
    for collection in (_remembered, _lengths, _names):
        collection.clear()


def mask(text: str) -> str:
    """Return a message or a value with each secret replaced by `***`."""
    places = _places(text, is_file=False) if _MAY_HOLD_SECRET.search(text) else []
    places += _copies(text)
    return _replaced(text, places, keeps_width=False) if places else text


def mask_data(data: Any) -> Any:
    """Return a copy of JSON-like data with its secrets masked."""
    if isinstance(data, str):
        return mask(data)
    if isinstance(data, dict):
        return {
            mask_data(key): MASK if _is_secret_item(key, value) else mask_data(value)
            for key, value in data.items()
        }
    return [mask_data(item) for item in data] if isinstance(data, list | tuple) else data


def mask_line(line: str) -> str:
    """Return a file's line with `***` for each secret, whatever other files have been read."""
    return _replaced(line, _places(line, is_file=True), keeps_width=False)


def mask_file(text: str) -> str:
    """Return a file's text with a `*` for each character of a secret, so that positions hold."""
    return _replaced(text, [*_places(text, is_file=True), *_copies(text)], keeps_width=True)


def _is_secret_item(key: object, value: object) -> bool:
    is_text = isinstance(key, str) and isinstance(value, str)
    return is_text and is_secret_name(str(key)) and not _HOLDS_NO_SECRET.fullmatch(str(value))


def _replaced(text: str, places: list[tuple[int, int]], keeps_width: bool) -> str:
    pieces, done = [], 0
    for start, end in sorted(places, key=lambda place: (place[0], -place[1])):
        if start >= done:
            pieces += [text[done:start], "*" * (end - start) if keeps_width else MASK]
        elif keeps_width:
            pieces.append("*" * (end - done))
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _places(text: str, is_file: bool) -> list[tuple[int, int]]:
    """Return the start and end of each secret that can be recognised by its place."""
    matches = [match for pattern in _CREDENTIALS for match in pattern.finditer(text)]
    matches += _named_values(text, is_file)
    places = (match.span(match.lastindex or 0) for match in matches)
    return [
        (start, end) for start, end in places if not _HOLDS_NO_SECRET.fullmatch(text, start, end)
    ]


def _named_values(text: str, is_file: bool) -> Iterator[re.Match[str]]:
    lowered = text.encode("ascii", "replace").lower().decode()  # `str.lower` may change the length
    for fragment in _FRAGMENTS:
        at = lowered.find(fragment)
        while at >= 0:
            end = at + _name_length(text[at : at + 100])
            if text[end : end + 1] not in "(),/\r" or is_file:
                start = at - _name_length(text[max(0, at - 100) : at][::-1])
                if is_secret_name(text[start:end]):
                    match = _value_after(text, start, end, is_file)
                    if match:
                        yield match
                        end = match.end()
            at = lowered.find(fragment, end)


def _name_length(text: str) -> int:
    match = _NAME.match(text)
    return match.end() if match else 0


def _value_after(text: str, start: int, end: int, is_file: bool) -> re.Match[str] | None:
    patterns = [_ASSIGNED, *_DECLARED] if is_file else [_ASSIGNED]
    before = text[max(0, start - 40) : start].rpartition("\n")[2]
    if text.startswith("--", start) or before.lower().split() == ["env"]:
        patterns.append(_SPACED)
    return next(filter(None, (pattern.match(text, end) for pattern in patterns)), None)


def _copies(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each remembered secret."""
    if not _remembered:
        return
    for at in range(len(text)):
        for length in _lengths.get(text[at : at + _HEAD_CHARS], ()):
            value = text[at : at + length]
            if value in _remembered and value not in _names:
                yield at, at + len(value)
