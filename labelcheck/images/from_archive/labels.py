"""Reads built images' names and labels from `docker image inspect` output or from an archive."""

import json
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from io import BufferedReader
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files.text import decode

_METADATA_BYTES = 8 * limits.MB  # of one member; anything larger is a layer
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_ZSTD = b"\x28\xb5\x2f\xfd"
_NAME_ANNOTATIONS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")
_VALUE_START = re.compile(r"\S")


class BuiltImage(NamedTuple):
    names: tuple[str, ...]
    labels: Mapping[str, str]


class _Damaged(Exception):
    pass


def read_built_images(stream: BufferedReader, name: str) -> list[BuiltImage]:
    """Return the images that a stream describes. Raises LabelcheckError if it is damaged."""
    try:
        head = stream.peek(512)
        if head.startswith(_ZSTD):
            raise _Damaged("it is compressed with zstd; pipe it through `zstd -dc` to `--images -`")
        # A pipe may not have delivered tar's header yet. It begins with a member's name.
        is_early = not stream.seekable() and len(head) < 512 and head[:1].isalnum()
        if head.startswith(_COMPRESSED) or head[257:262] == b"ustar" or is_early:
            return list(_archived(_metadata(stream)))
        data = stream.read(limits.TABLE_BYTES + 1)
        if len(data) > limits.TABLE_BYTES:
            raise _Damaged(f"larger than the limit of {limits.TABLE_BYTES // limits.MB} MB")
        return [_inspected(entry) for entry in _json_values(name, data)]
    except _Damaged as error:
        raise LabelcheckError(f"{name}: {error}") from None
    except OSError as error:
        raise LabelcheckError(f"{name}: cannot be read: {error}") from None
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        is_missing = isinstance(error, KeyError)
        cause = f"the field {error} is missing" if is_missing else "a field is malformed"
        raise LabelcheckError(f"{name}: not the description of an image: {cause}") from None


def _json_values(name: str, data: bytes) -> Iterator[Any]:
    """Yield the items of one array, or several values in a row as `--format '{{json .}}'` gives."""
    source = decode(name, data)
    text, at = source.text.rstrip(), 0
    if not text:
        raise _Damaged("it is empty; expected the output of `docker image inspect`, or an archive")
    while start := _VALUE_START.search(text, at):
        try:
            value, at = json.JSONDecoder().raw_decode(text, start.start())
        except ValueError as error:
            place, cause = getattr(error, "pos", at), getattr(error, "msg", error)
            raise InputError(source.span(place), f"neither an archive nor JSON: {cause}") from None
        yield from value if isinstance(value, list) else [value]


def _inspected(entry: Any) -> BuiltImage:
    if "OCIv1" in entry:  # buildah inspect
        return _image([entry["FromImage"]], entry["OCIv1"].get("config"))
    return _image(entry["RepoTags"] or entry.get("RepoDigests"), entry["Config"])


def _image(names: Any, config: Any) -> BuiltImage:
    labels = (config or {}).get("Labels") or {}
    texts = (*(names or ()), *labels.values())
    if isinstance(names, str) or not all(isinstance(text, str) for text in texts):
        raise TypeError
    return BuiltImage(tuple(names or ()), labels)


def _metadata(stream: BufferedReader) -> dict[str, bytes]:
    """Return the archive's members by name, with the content of only the small JSON ones."""
    import tarfile  # It is slow to load, and few runs are given an archive.

    members: dict[str, bytes] = {}
    room = limits.TABLE_BYTES
    try:
        # In a file that allows seeking, the layers need not even be read.
        with tarfile.open(fileobj=stream, mode="r:*" if stream.seekable() else "r|*") as archive:
            for count, member in enumerate(archive):
                content = archive.extractfile(member) if member.isfile() else None
                first = content.read(1) if content and member.size <= _METADATA_BYTES else b""
                if content and first in (b"{", b"["):
                    members[member.name.removeprefix("./")] = first + content.read()
                    room -= member.size
                members.setdefault(member.name.removeprefix("./"), b"")
                if room < 0 or count > 100_000:
                    raise _Damaged("past the limit of 50 MB of metadata, or of 100,000 members")
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise _Damaged(f"a damaged archive: {str(error).partition(':')[0]}") from None
    return members


def _require(members: Mapping[str, bytes], names: Iterable[str]) -> None:
    for name in names:
        if name not in members:
            raise _Damaged(f"a damaged archive: {name} is missing")


def _member(members: Mapping[str, bytes], name: str) -> Any:
    _require(members, [name])
    digest = re.fullmatch(r"(?:blobs/sha256/)?([0-9a-f]{64})(?:\.json)?", name)
    if digest and sha256(members[name]).hexdigest() != digest[1]:
        raise _Damaged(f"a damaged archive: {name} does not match its digest")
    try:
        return json.loads(members[name])
    except ValueError as error:
        raise _Damaged(f"a damaged archive: {name} is not JSON: {error}") from None


def _archived(members: Mapping[str, bytes]) -> Iterator[BuiltImage]:
    if "manifest.json" in members:
        for entry in _member(members, "manifest.json"):
            _require(members, () if entry.get("LayerSources") else entry.get("Layers") or ())
            yield _image(entry.get("RepoTags"), _member(members, entry["Config"]).get("config"))
    elif "index.json" in members:
        for descriptor in _member(members, "index.json")["manifests"]:
            annotations = descriptor.get("annotations") or {}
            names = [annotations[key] for key in _NAME_ANNOTATIONS if key in annotations][:1]
            yield from (_image(names, config) for config in _configs(members, descriptor, set()))
    else:
        raise _Damaged("not a whole image archive: it has neither manifest.json nor index.json")


def _blob(descriptor: Any) -> str:
    return "blobs/" + str(descriptor["digest"]).replace(":", "/")


def _configs(members: Mapping[str, bytes], descriptor: Any, seen: set[str]) -> Iterator[Any]:
    seen.add(_blob(descriptor))
    manifest = _member(members, _blob(descriptor))
    if "manifests" not in manifest:
        layers = manifest.get("layers") or ()
        _require(members, (_blob(layer) for layer in layers if not layer.get("urls")))
        yield _member(members, _blob(manifest["config"])).get("config")
    for child in manifest.get("manifests", ()):
        # An index also lists platforms that were not saved, and attestations.
        is_image = (child.get("platform") or {}).get("os") != "unknown"
        if is_image and _blob(child) in members and _blob(child) not in seen:
            yield from _configs(members, child, seen)
