"""The members of an archive or a layout by name: small JSON documents, and layers."""

import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import clipped
from labelcheck.images.from_archive.reading import tar
from labelcheck.images.from_archive.reading.cache import LayerCache
from labelcheck.images.from_archive.reading.checksums import checksum_of, samples
from labelcheck.images.from_archive.reading.compressed import compression
from labelcheck.images.from_archive.reading.layers import NOT_A_LAYER, summarise_layer
from labelcheck.images.from_archive.reading.meter import Meter, PastLimit
from labelcheck.images.from_archive.reading.streams import (
    Damaged,
    Extent,
    Piece,
    Stream,
    open_extent,
    pieces_of,
    watched,
)
from labelcheck.images.from_archive.reading.summary import Fingerprint, Summary
from labelcheck.images.from_archive.reading.threads import in_parallel

_NAMED_BY_DIGEST = re.compile(r"(?:^|/|sha256:)([0-9a-f]{64})(?:\.json|\.tar(?:\.\w+)?)?$")
_NOT_AN_IMAGE = "not an image archive, or past the limit of"
_STAMPED_BYTES = 8 * limits.MB  # a smaller layer is checked on every run

Summarised = tuple[Summary, Fingerprint]


class LayerBlob(NamedTuple):
    """A layer as a manifest and a configuration describe it."""

    name: str
    diff_id: str
    digest: str = ""
    size: int | None = None


def digest_in(name: str) -> str:
    """Return the digest that a member's name states, or an empty string."""
    match = _NAMED_BY_DIGEST.search(name)
    return f"sha256:{match[1]}" if match else ""


class Blobs(ABC):
    def __init__(self, cache: LayerCache, meter: Meter) -> None:
        self._cache = cache
        self._meter = meter
        self._links: dict[str, str] = {}
        self._member_count = 0

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def _document(self, name: str) -> bytes | None: ...

    @abstractmethod
    def _summarise(self, layers: Sequence[LayerBlob]) -> list[Summarised]: ...

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if not self.has(name):
                raise Damaged(f"a damaged archive: {clipped(name, 100)} is missing")

    def document(self, name: str) -> bytes:
        """Return the bytes of an index, a manifest or a configuration."""
        self.require([name])
        data = self._document(self._real(name))
        if data is None:
            size = limits.MANIFEST_JSON_BYTES // limits.MB
            raise Damaged(f"a damaged archive: {name} is not JSON of at most {size} MB")
        return data

    def summaries(self, layers: Sequence[LayerBlob]) -> dict[LayerBlob, Summary]:
        """Return each layer's summary, once its digests are found to be the stated ones."""
        self.require(layer.name for layer in layers)
        distinct = {self._real(each.name): each for each in layers}
        named = [layer._replace(name=name) for name, layer in distinct.items()]
        read = dict(zip(distinct, self._summarise(named), strict=True))
        for layer in layers:
            _verify(layer, read[self._real(layer.name)][1])
        return {layer: read[self._real(layer.name)][0] for layer in layers}

    def _note(self, member: tar.Member) -> None:
        """Count an archive's member, and remember where it leads if it is a link."""
        self._member_count += 1
        if self._member_count > limits.ARCHIVE_MEMBERS:
            raise PastLimit(f"{_NOT_AN_IMAGE} {limits.ARCHIVE_MEMBERS:,} members")
        if len(member.path) + len(member.target) > limits.MEMBER_NAME_CHARS:
            raise PastLimit(f"{_NOT_AN_IMAGE} {limits.MEMBER_NAME_CHARS} characters for a name")
        if "link" in member.kind:
            base = posixpath.dirname(member.path) if member.kind == "link" else "/"
            self._links[member.path] = tar.inside(posixpath.join(base, member.target))

    def _real(self, name: str) -> str:
        """Return a member's path past any links. `docker save` links one layer to its twin."""
        path = tar.inside(name)
        for _ in range(limits.LINK_HOPS):
            path = self._links.get(path, path)
        return path

    def _read_afresh(
        self, pieces: Iterable[Piece], size: int, digests: Iterable[str], extent: Extent | None
    ) -> Summarised:
        """Summarise a layer, and cache it if its digest is one of those stated for it."""
        summary, fingerprint = summarise_layer(pieces, size, self._meter, extent)
        if {fingerprint.digest, fingerprint.diff_id} & set(digests):
            self._cache.store(summary, fingerprint)
        return summary, fingerprint


def _layer_subject(name: str) -> str:
    return f"the layer {clipped(name.lstrip('/'), 100)} is damaged"


def _bad_layer(name: str, cause: object) -> Damaged:
    return Damaged(f"{_layer_subject(name)}: {cause}")


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    """Put a subject before the cause of any damage."""
    try:
        yield
    except PastLimit:
        raise
    except Damaged as error:
        raise Damaged(f"{subject}: {error}") from None


def _verify_size(layer: LayerBlob, size: int) -> None:
    if layer.size not in (None, size):
        raise _bad_layer(layer.name, f"it has {size:,} bytes, and not {layer.size:,}")


def _verify(layer: LayerBlob, found: Fingerprint) -> None:
    _verify_size(layer, found.size)
    if layer.digest not in ("", found.digest):
        raise _bad_layer(layer.name, "it does not match its digest")
    if layer.diff_id != found.diff_id:
        raise _bad_layer(layer.name, "its content does not match the digest in the configuration")


class _RandomBlobs(Blobs):
    """Members that can be read in any order. Only the needed layers are read, in parallel."""

    @abstractmethod
    def _open(self, name: str) -> Extent:
        """Return a member's bytes, through a descriptor that the caller closes."""

    def _document(self, name: str) -> bytes | None:
        extent = self._open(name)
        try:
            return (
                extent.read(0, extent.size) if extent.size <= limits.MANIFEST_JSON_BYTES else None
            )
        finally:
            os.close(extent.descriptor)

    def _size(self, name: str) -> int:
        extent = self._open(name)
        os.close(extent.descriptor)
        return extent.size

    def _summarise(self, layers: Sequence[LayerBlob]) -> list[Summarised]:
        sizes = {layer: self._size(layer.name) for layer in layers}
        self._meter.total = sum(sizes.values())
        by_size = sorted(layers, key=sizes.__getitem__)
        totals = accumulate(map(sizes.__getitem__, by_size))
        tasks = [
            partial(self._layer, layer, is_sampled=total > limits.RECHECKED_BYTES)
            for layer, total in zip(by_size, totals, strict=True)
        ]
        results = in_parallel(tasks[::-1], self._meter.stop)  # the largest starts first
        by_layer = dict(zip(by_size[::-1], results, strict=True))
        return [by_layer[layer] for layer in layers]

    def _layer(self, layer: LayerBlob, is_sampled: bool) -> Summarised:
        extent = self._open(layer.name)
        try:
            _verify_size(layer, extent.size)
            digest = layer.digest or digest_in(layer.name) or layer.diff_id
            stamp = _stamp(extent, digest) if extent.size > _STAMPED_BYTES else ""
            found = self._cache.load(digest)
            if found and stamp and self._is_trusted(extent, found[1], stamp, is_sampled):
                self._meter.advance(extent.size)
                return found
            pieces = partial(self._pieces, extent)
            if not found or not _is_same(found[1], extent.size, pieces()):
                with _blaming(_layer_subject(layer.name)):
                    found = self._read_afresh(
                        pieces(), extent.size, [digest, layer.diff_id], extent
                    )
        finally:
            os.close(extent.descriptor)
        _verify(layer, found[1])
        if stamp and found[1].digest == digest:
            self._cache.note_seen(stamp)
        return found

    def _pieces(self, extent: Extent) -> Iterator[Piece]:
        return watched(pieces_of(extent), self._meter.read)

    def _is_trusted(
        self, extent: Extent, cached: Fingerprint, stamp: str, is_sampled: bool
    ) -> bool:
        """Return whether a cached layer need not be read whole again."""
        if self._cache.has_seen(stamp):
            return True
        pieces = (extent.read(each.start, len(each)) for each in samples(extent.size))
        is_comparable = is_sampled and extent.size == cached.size
        return is_comparable and checksum_of(pieces) == cached.sample_checksum


def _is_same(cached: Fingerprint, size: int, pieces: Iterable[Piece]) -> bool:
    return size == cached.size and checksum_of(pieces) == cached.checksum


def _stamp(extent: Extent, digest: str) -> str:
    """Return a text that changes whenever the file that holds a layer is written or replaced."""
    status = os.fstat(extent.descriptor)
    times = status.st_mtime_ns, status.st_ctime_ns
    return repr((digest, status.st_dev, status.st_ino, times, extent.start, extent.size))


class FolderBlobs(_RandomBlobs):
    """An OCI layout, or an unpacked `docker save`."""

    def __init__(self, folder: str, cache: LayerCache, meter: Meter) -> None:
        super().__init__(cache, meter)
        self._folder = os.path.realpath(folder)

    def _on_disk(self, name: str) -> str | None:
        with suppress(OSError, ValueError):
            path = os.path.realpath(self._folder + tar.inside(name))
            if path.startswith(self._folder + os.sep) and stat.S_ISREG(os.stat(path).st_mode):
                return path
        return None

    def has(self, name: str) -> bool:
        return self._on_disk(name) is not None

    def _open(self, name: str) -> Extent:
        return open_extent(self._on_disk(name) or "")


class ArchiveBlobs(_RandomBlobs):
    """An uncompressed archive in a regular file."""

    def __init__(self, whole: Extent, cache: LayerCache, meter: Meter) -> None:
        super().__init__(cache, meter)
        self._extents: dict[str, Extent] = {}
        reader = tar.Seeker(whole)
        with _blaming("a damaged archive"):
            for member in tar.members(reader):
                self._note(member)
                if member.kind == "file":
                    self._extents[member.path] = whole.part(reader.position, member.size)

    def has(self, name: str) -> bool:
        return self._real(name) in self._extents

    def _open(self, name: str) -> Extent:
        extent = self._extents[name]
        return extent._replace(descriptor=os.dup(extent.descriptor))


class StreamedBlobs(Blobs):
    """A pipe or a compressed archive. The manifest may come last, so every layer is summarised."""

    def __init__(self, stream: Stream, cache: LayerCache, meter: Meter) -> None:
        super().__init__(cache, meter)
        self._documents: dict[str, bytes] = {}
        self._room = limits.ARCHIVE_JSON_BYTES
        # A fault matters only if the layer is needed, and a member may be no layer at all.
        self._layers: dict[str, Summarised | Damaged] = {}
        self._layer_count = 0
        with _blaming("a damaged archive"):
            for member in tar.members(stream):
                self._note(member)
                if member.kind == "file":
                    self._take(member, stream)
            stream.drain()

    def has(self, name: str) -> bool:
        return self._real(name) in self._layers

    def _document(self, name: str) -> bytes | None:
        return self._documents.get(name)

    def _summarise(self, layers: Sequence[LayerBlob]) -> list[Summarised]:
        results = []
        for layer in layers:
            found = self._layers[layer.name]
            if isinstance(found, Damaged):
                raise _bad_layer(layer.name, found)
            if not digest_in(layer.name) and found[1].diff_id == layer.diff_id:
                self._cache.store(*found)  # only now is its digest known to be the stated one
            results.append(found)
        return results

    def _take(self, member: tar.Member, stream: Stream) -> None:
        head = stream.peek(min(member.size, tar.BLOCK))
        self._layers[member.path] = Damaged(NOT_A_LAYER)
        if not head or compression(head) or tar.is_tar(head):
            self._layer_count += 1
            if self._layer_count > limits.IMAGE_LAYERS:
                raise PastLimit(f"{_NOT_AN_IMAGE} {limits.IMAGE_LAYERS:,} layers")
            try:
                self._layers[member.path] = self._layer(member, stream)
            except PastLimit:
                raise
            except Damaged as error:
                self._layers[member.path] = Damaged(str(error))
        elif head.lstrip()[:1] in (b"{", b"[") and member.size <= limits.MANIFEST_JSON_BYTES:
            self._room -= member.size
            if self._room < 0:
                size = limits.ARCHIVE_JSON_BYTES // limits.MB
                raise PastLimit(f"past the limit of {size} MB of JSON")
            self._documents[member.path] = stream.read(member.size)

    def _layer(self, member: tar.Member, stream: Stream) -> Summarised:
        digest = digest_in(member.path)
        found = self._cache.load(digest) if digest else None
        if found is None:
            return self._read_afresh(stream.take(member.size), member.size, [digest], None)
        if not _is_same(found[1], member.size, stream.take(member.size)):
            raise Damaged("it does not match its digest")
        return found
