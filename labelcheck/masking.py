"""Finds credentials in text, and masks them before it is printed or stored.

A secret is recognised by its place: the user part of a URL, or the value of a name such as
`HF_TOKEN`. Variables carry values into other places, so the values that are found in each file
that is read are also remembered, and masked wherever they turn up.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import filterfalse
from typing import Any

from labelcheck.source import Source

MASK = "***"

# These are matched against a name's words, in lower case and joined by `_`.
_SECRET_NAME = re.compile(
    r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|authorization|(?:db|ssh|_)pass"
    r"|(?:api|access|secret|private|auth|license)_?keys?)(?:_|$)"
    r"|(?:^|_)(?:pass|pwd|pw|pat|auth|auth_header|bearer|jwt|creds|key|sig|signature)$"
)
# `TOKEN_FILE` and `topologyKey` describe a secret, or are about something else.
_HARMLESS_NAME = re.compile(
    r"_(?:file|path|dir|url|name|ref|type|mode|limit|enabled|stdin|image|tag|version|host)$"
    r"|(?:^|_)(?:topology|label|taint|toleration|routing|cache|public|model|resource|selector"
    r"|queue|config|concurrency|sort|primary|dataset|gpu|image|job|task)_key$|^no_|^max_.*token"
)
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Each secret name contains one of these. Seeking them is much faster than trying every name.
_FRAGMENTS = "token(?!iz) secret pass(?!ed) pw cred key auth sig(?![hm]) pat(?![ceht]) jwt bearer"

_QUOTED = r"""[$bfr]?(?:"(?>"")?+((?>\\.|[^"\\\n])*+)|'((?>''|[^'\n])*+))"""
_EXPRESSION = r"\$?\{\{[^{}\n]*+\}\}"  # of a workflow or a template
_PUNCTUATION = r"\\.|[;&}](?=[\w!#%*+@^])"  # inside a password, and not after it
_BARE = rf"""{_EXPRESSION}|\$\{{[^{{}}\n]*+\}}|{_PUNCTUATION}|[^\s"'`;&}}]"""
_WORD = rf"""(?:\\?{_QUOTED}|((?>{_BARE})++))"""
_PHRASE = rf"{_EXPRESSION}|{_PUNCTUATION}|[^\r\n}} ]| ++(?![#\r\n])"
_LINE = rf"(?:{_QUOTED}|(?![#{{])((?>{_PHRASE})++))"
_NAME = re.compile(r"[\w.-]{0,100}+")
_ASSIGNED = re.compile(
    rf"""["']?\]?(?:[ \t]*+[:?+]{{0,2}}=(?!=)[ \t]*+|:-)(?:\\\r?\n\s*+)?{_WORD}"""
)
_IN_QUOTES = re.compile(r"""=([^"'\n]++)(?=["'](?![\w$]))""")  # `"NAME=two words"`
# These would misread a message such as "workers/auth: not checked", so they apply only to files.
_DECLARED = [
    re.compile(rf"""["']?(?:\s*+,)?\s*+["']?value["']?:[ \t]*+{_LINE}"""),  # a pod's variable
    re.compile(rf"""["']?\s*+[{{:]\s*+(?:\w++[ \t]*+[:=][^\n]*+\s*+){{0,4}}?"""
               rf"""default[ \t]*+[:=][ \t]*+{_LINE}"""),  # a bake variable, or an action's input
    re.compile(r""": [|>][-+]?\r?\n([ \t]++)([^\n]*+(?>\n\1[^\n]*+)*+)"""),  # a block of lines
    re.compile(rf"""(?:["'][ \t]*+:|[ \t]*+:(?=\s))[ \t]*+{_LINE}"""),
    re.compile(r""":\r?\n[ \t]++["']?([^\s:#"']++)["']?\r?$""", re.M),  # on the next line
    re.compile(rf"""["'],[ \t]*+(?:default=)?(?=["']){_WORD}(?=["']\))"""),  # of `getenv`
]  # fmt: skip
_VALUE_THEN_NAME = re.compile(  # a pod's variable, in the other order
    r"""value: (?=[^\n,]{1,2000}+(?:,\s*+|\s++)name: ["']?([\w.-]++))["']?([^\r\n,"']++)"""
)
_SPACED = re.compile(rf"[ \t]++(?:\\\r?\n\s*+)?(?![-\\]){_WORD}")
_REST_OF_LINE = re.compile(rf"[ \t]++(?!\\){_LINE}")  # `ENV NAME two words`
_NEXT_ITEM = re.compile(rf"""["']?(?:,\s*+|\r?\n[ \t]*+- )(?!["']?-)(?:{_QUOTED}|([^\s,\]}}]++))""")
_ARGUMENTS = r"(?:\\\r?\n|[^\n;&|]){0,300}?(?<=\s)"  # of the same command
# Each has a literal start, for speed, and the secret as its group.
_CREDENTIALS = [
    re.compile(rf"""://?(?!git@)((?:{_EXPRESSION}|[^\s/"'`<>]){{1,2000}})@(?!sha256:)"""),
    # A password with a slash or a quote.
    re.compile(r"""://([\w.%@${}-]++:(?!\d++/|\$)[^\s"@]{1,200}+)@(?!sha256:)"""),
    re.compile(r"""://[^\s/]{1,200}+/t/(\w\w-[\w-]{8,}+)/"""),  # the token of a conda channel
    re.compile(r"""\?key=([^\s"'&]++)"""),
    re.compile(r"""proxy[ =]["']?([^\s"'/=]{1,2000})@"""),
    re.compile(r"""uthorization: (?:\w++ )?([^\s"']++)"""),
    re.compile(rf"""curl{_ARGUMENTS}(?:-[a-zA-Z]*?u|--user)[ =]?["']?[^\s"':]++:([^\s"']++)"""),
    re.compile(rf""" login{_ARGUMENTS}-p[ =]?["']?([^\s"']++)"""),
    re.compile(r"""echo (?:-n )?["']?([^\s"'|]++)["']? *+\|[^\n]{0,200}?--password-stdin"""),
    re.compile(r"""wandb login ["']?(?!-)([^\s"';&]++)"""),
    re.compile(r"""config http-basic\.\S++ \S++ ["']?(?!-)([^\s"';&]++)"""),
]
# Few messages have any of these, and the patterns above match in no others.
_MAY_HOLD_SECRET = re.compile(r"[=@]|[-: ]-|/t/|uthorization|[eE][nN][vV]|login|config")
_REFERENCE = rf"{_EXPRESSION}|\$\{{\w*+\}}?|\$\w++|\$\(.*|\$?\{{\{{.*|\ue000\w*+\ue001"
_HOLDS_NO_SECRET = re.compile(
    rf"(?>{_REFERENCE}|[\s*:\\])*+|true|false|yes|no|none|null|0|1|gpu|cpu|read|write"
    r"|(?:id|type)=.*",  # the value of `docker build --secret`
    re.I,
)
# Too short or too ordinary to be sought elsewhere: it could be a word of our own output, a path,
# a piece of code, or a name such as `isGPUWorker` or `API_KEY`.
_ORDINARY = re.compile(
    r".{0,5}|[a-z]{1,11}|[\d.]{1,11}|\s.*|\$.*|.{2000,}|(?=/|.*\.)[a-z\d_.~-]*+/[a-z\d_./-]++"
    r"|\D{0,12}(?:gpu|GPU|cuda)\D{0,12}|[A-Z]++(?>_[A-Z]++)++|[a-z_.]++[(,]|\.[a-z_.]++"
    r"|Authorization|Bearer",
    re.DOTALL,
)
_PUBLIC_WORD = re.compile(r"(?<![\w-])[\w-]{6,15}+(?![\w-])")  # a longer one is no coincidence
_HEAD_CHARS = 6  # of the shortest value that is not ordinary
_SHORTEST_WITHHELD = 4
_PLACEHOLDER = "\x01{}\x02"  # JSON holds no control character, so these cannot be mistaken.

_remembered: set[str] = set()
_lengths: dict[str, set[int]] = defaultdict(set)  # of the remembered values, by their heads
_paths: set[str] = set()  # of the files that were read


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Return whether a variable, option or key of this name holds a secret."""
    words = "_".join(_NAME_WORD.findall(name)).lower()
    is_harmless = name in ("key", "PWD") or _HARMLESS_NAME.search(words)
    return not is_harmless and bool(_SECRET_NAME.search(words))


def remember_secrets(path: str, text: str) -> tuple[str, ...]:
    """Return the secrets in a file, and let `mask` find them wherever they are copied to."""
    remember_path(path)
    places = _places_in_file(path, text)
    values = {text[start:end] for start, end in places}
    values |= {part for value in values for part in re.split(r"[:;&}]|\r?\n\s*|\$\{\w+:?-", value)}
    unusual = set(filterfalse(_ORDINARY.fullmatch, values))
    if any(map(_PUBLIC_WORD.fullmatch, unusual)):
        # With `POSTGRES_PASSWORD=open-webui`, the image of that name stays readable.
        unusual -= {*_PUBLIC_WORD.findall(_replaced(text, places, keeps_width=False))}
    _remember(unusual)
    return tuple(value for value in values if len(value) >= _SHORTEST_WITHHELD)


def remember_path(path: str) -> None:
    """Note that a file has been read. A part of its path is no secret."""
    _paths.add(path)


def remember_arguments(arguments: Iterable[tuple[str, str]]) -> None:
    """Remember the secrets among a build's arguments, whichever way their values came."""
    _remember(value for name, value in arguments if _is_secret_item(name, value))


def _remember(values: Iterable[str]) -> None:
    for value in filterfalse(_ORDINARY.fullmatch, values):
        _remembered.add(value)
        _lengths[value[:_HEAD_CHARS]].add(len(value))


def forget_secrets() -> None:
    """Forget all secrets, so that one run's files do not affect the next run's output."""
    for collection in (_remembered, _lengths, _paths):
        collection.clear()


def mask(text: str) -> str:
    """Return a message or a value with each secret replaced by `***`."""
    places = _places(text, is_file=False) if _MAY_HOLD_SECRET.search(text) else []
    places += _copies(text)
    return _replaced(text, places, keeps_width=False) if places else text


def holds_secret(document: str) -> bool:
    """Return whether a JSON text contains any secret that has been remembered."""
    return any(_as_in_json(value) in document and not _is_in_path(value) for value in _remembered)


def withhold_secrets(document: str, secrets: Sequence[str]) -> str:
    """Return a JSON text with a numbered placeholder for each of these secrets."""
    numbers = {_as_in_json(secret): number for number, secret in enumerate(secrets)}
    present = sorted(filter(document.__contains__, numbers), key=len, reverse=True)
    if not present:
        return document
    pattern = "|".join(map(re.escape, present))
    return re.sub(pattern, lambda match: _PLACEHOLDER.format(numbers[match[0]]), document)


def restore_secrets(document: str, secrets: Sequence[str]) -> str:
    """Undo `withhold_secrets`."""
    for number, secret in enumerate(secrets):
        document = document.replace(_PLACEHOLDER.format(number), _as_in_json(secret))
    return document


def _as_in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def mask_data(data: Any) -> Any:
    """Return a copy of JSON-like data with its secrets masked."""
    mask_once = cache(mask)  # A long document repeats most of its keys and texts.

    def masked(data: Any) -> Any:
        if isinstance(data, str):
            return mask_once(data)
        if isinstance(data, dict):
            return {
                masked(key): MASK if _is_secret_item(key, value) else masked(value)
                for key, value in data.items()
            }
        return [masked(item) for item in data] if isinstance(data, (list, tuple)) else data

    return masked(data)


def mask_line(line: str) -> str:
    """Return a file's line with `***` for each secret, whatever other files have been read."""
    return _replaced(line, _places(line, is_file=True), keeps_width=False)


def mask_file(path: str, text: str) -> str:
    """Return a file's text with `***` for each secret, whatever other files have been read."""
    return _replaced(text, _places_in_file(path, text), keeps_width=False)


def mask_excerpt(source: Source, number: int) -> str:
    """Return a file's line with a `*` for each character of a secret, so that columns hold."""
    line = _starred(source).line(number)
    return _replaced(line, list(_copies(line)), keeps_width=True)


@lru_cache(maxsize=16)
def _starred(source: Source) -> Source:
    places = _places(source.text, is_file=True)
    return source.with_text(_replaced(source.text, places, keeps_width=True))


def _is_secret_item(key: object, value: object) -> bool:
    is_text = isinstance(key, str) and isinstance(value, str)
    return is_text and is_secret_name(str(key)) and not _HOLDS_NO_SECRET.fullmatch(str(value))


def _replaced(text: str, places: list[tuple[int, int]], keeps_width: bool) -> str:
    pieces, done = [], 0
    for start, end in sorted(places, key=lambda place: (place[0], -place[1])):
        if start >= done:
            pieces += [text[done:start], _stars(text[start:end]) if keeps_width else MASK]
        elif keeps_width:
            pieces.append(_stars(text[done:end]))
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _stars(secret: str) -> str:
    return re.sub(r"[^\r\n]", "*", secret)


def _places(text: str, is_file: bool) -> list[tuple[int, int]]:
    """Return the start and end of each secret that can be recognised by its place."""
    matches = [match for pattern in _CREDENTIALS for match in pattern.finditer(text)]
    matches += _named_values(text, is_file)
    matches += (match for match in _VALUE_THEN_NAME.finditer(text) if is_secret_name(match[1]))
    places = (match.span(match.lastindex or 0) for match in matches)
    return [
        (start, end) for start, end in places if not _HOLDS_NO_SECRET.fullmatch(text, start, end)
    ]


def _places_in_file(path: str, text: str) -> list[tuple[int, int]]:
    places = _places(text, is_file=True)
    if path.endswith(".py"):  # an unquoted value is code
        return [(start, end) for start, end in places if text[start - 1] in "\"'/"]
    return places


def _named_values(text: str, is_file: bool) -> Iterator[re.Match[str]]:
    lowered = text.encode("ascii", "replace").lower().decode()  # `str.lower` may change the length
    for fragment in map(re.compile, _FRAGMENTS.split()):
        end = 0
        while found := fragment.search(lowered, end):
            at = found.start()
            end = at + _name_length(text[at : at + 100])
            if text[end : end + 1] not in "(),/\r" or is_file:
                start = at - _name_length(text[max(0, at - 100) : at][::-1])
                if is_secret_name(text[start:end]):
                    match = _value_after(text, start, end, is_file)
                    if match:
                        yield match
                        end = match.end()


def _name_length(text: str) -> int:
    match = _NAME.match(text)
    return match.end() if match else 0


def _value_after(text: str, start: int, end: int, is_file: bool) -> re.Match[str] | None:
    patterns = [_ASSIGNED, *_DECLARED] if is_file else [_ASSIGNED]
    before = text[max(0, start - 40) : start].rpartition("\n")[2]
    if before.endswith((' "', " '")):
        patterns.insert(0, _IN_QUOTES)
    if text.startswith("--", start):
        patterns += [_SPACED, _NEXT_ITEM]
    elif before.lower().split() in (["env"], ["onbuild", "env"]):
        patterns.append(_REST_OF_LINE)
    elif re.search(r"(?:config|configure) set \S*$|poetry config $", before):
        patterns.append(_SPACED)
    return next(filter(None, (pattern.match(text, end) for pattern in patterns)), None)


def _is_in_path(value: str) -> bool:
    return any(value in path for path in _paths)


def _copies(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each remembered secret."""
    if not _remembered:
        return
    for at in range(len(text)):
        for length in _lengths.get(text[at : at + _HEAD_CHARS], ()):
            value = text[at : at + length]
            if value in _remembered and not _is_in_path(value):
                yield at, at + len(value)
