"""Builds small ELF files, layers and images for tests, with no compiler and no container tool."""

import gzip
import io
import json
import struct
import sys
import tarfile
import zlib
from hashlib import sha256
from typing import NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MEDIA = "application/vnd.oci.image"
COMPRESSORS = {
    "plain": bytes,
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "zstd": zstd.compress,
}
MACHINES = {"386": 3, "s390x": 22, "amd64": 62, "arm64": 183}


def fatbin(*codes, ptx=(8, 4), payload=bytes(8)):
    """Return one of NVIDIA's containers, with an entry for each of `sm_80`, `compute_90a`..."""
    entries = b""
    for code in codes:
        kind, architecture = code.split("_")
        flags = 0x11 | {"a": 0x100000, "f": 0x200000}.get(architecture[-1], 0)
        major, minor = ptx if kind == "compute" else (1, 7)
        sizes = 1 if kind == "compute" else 2, 0x101, 64, len(payload)
        number = int(architecture.rstrip("af"))
        entries += struct.pack("<HHIQ8xHHI8xQ16x", *sizes, minor, major, number, flags) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def bundle(*targets, version=None, method="zstd"):
    """Return one of AMD's offload bundles. With a `version`, it is compressed."""
    names = [b"host-x86_64-unknown-linux-gnu-"]
    names += [f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in targets]
    data = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names))
    for number, name in enumerate(names):
        data += struct.pack("<QQQ", 4096, 64 if number else 0, len(name)) + name
    data = data.ljust(4096 + 64, b"\0")
    if version is None:
        return data
    packed = zstd.compress(data) if method == "zstd" else zlib.compress(data)
    sizes = {
        1: struct.pack("<I", len(data)),
        2: struct.pack("<II", 24 + len(packed), len(data)),
        3: struct.pack("<QQ", 32 + len(packed), len(data)),
    }
    return (
        b"CCOB" + struct.pack("<HH", version, method == "zstd") + sizes[version] + bytes(8) + packed
    )


def elf(
    *needed,
    soname="",
    rpath="",
    runpath="",
    strings=(),
    sections=None,
    interpreter="",
    machine="amd64",
    has_section_headers=True,
):
    """Return a library, or with an interpreter a program. `sections` maps names to contents."""
    is_wide, order = machine != "386", ">" if machine == "s390x" else "<"
    word, base = "Q" if is_wide else "I", 0x10000
    header_size, segment_size, section_size = (64, 56, 64) if is_wide else (52, 32, 40)
    names, tags = b"\0", []
    for tag, name in [*((1, each) for each in needed), (14, soname), (15, rpath), (29, runpath)]:
        if name:
            tags.append((tag, len(names)))
            names += name.encode() + b"\0"
    start = header_size + 3 * segment_size
    tags += [(5, base + start), (10, len(names)), (0, 0)]
    contents = {
        ".dynstr": names,
        ".dynamic": b"".join(struct.pack(order + 2 * word, *tag) for tag in tags),
        ".interp": interpreter.encode() + b"\0",
        ".rodata": b"".join(text.encode() + b"\0" for text in strings),
        **(sections or {}),
    }
    contents[".shstrtab"] = titles = "\0".join(["", *contents, ".shstrtab", ""]).encode()
    body, places, table = b"", {}, bytes(section_size)
    for name, data in contents.items():
        at = start + len(body)
        places[name] = at, len(data)
        kind = {".dynstr": 3, ".shstrtab": 3, ".dynamic": 6}.get(name, 1)
        fields = titles.index(f"\0{name}\0".encode()) + 1, kind, 2, base + at, at, len(data)
        table += struct.pack(f"{order}II4{word}II2{word}", *fields, kind == 6, 0, 1, 0)
        body += data + bytes(-len(data) % 8)
    end = start + len(body)

    def segment(kind, at, size):
        fields = (kind, 6, at, base + at, 0, size, size, 1)
        narrow = (kind, *fields[2:7], 6, 1)
        return (
            struct.pack(order + "II6Q", *fields) if is_wide else struct.pack(order + "8I", *narrow)
        )

    segments = segment(3 if interpreter else 0, *places[".interp"])
    segments += segment(1, 0, end) + segment(2, *places[".dynamic"])
    identity = b"\x7fELF" + bytes([1 + is_wide, 1 + (order == ">"), 1])
    listed = (len(contents) + 1, len(contents)) if has_section_headers else (0, 0)
    fields = identity, 3, MACHINES[machine], 1, 0, header_size, end * has_section_headers, 0
    sizes = header_size, segment_size, 3, section_size, *listed
    header = struct.pack(f"{order}16sHHI3{word}I6H", *fields, *sizes)
    return header + segments + body + table * has_section_headers


class Link(NamedTuple):
    target: str


class HardLink(NamedTuple):
    target: str


def tar(entries, format=tarfile.PAX_FORMAT):
    """Return an archive of names with their bytes, text or link. None makes a folder."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=format) as archive:
        for name, content in entries.items() if isinstance(entries, dict) else entries:
            member, data = tarfile.TarInfo(name), b""
            if content is None:
                member.type = tarfile.DIRTYPE
            elif isinstance(content, Link | HardLink):
                member.type = tarfile.SYMTYPE if isinstance(content, Link) else tarfile.LNKTYPE
                member.linkname = content.target
            else:
                data = content.encode() if isinstance(content, str) else content
            member.size = len(data)
            member.mode = (
                0o755 if content is None or data.startswith((b"#!", b"\x7fELF")) else 0o644
            )
            archive.addfile(member, io.BytesIO(data))
    return output.getvalue()


def digest(data):
    return f"sha256:{sha256(data).hexdigest()}"


def blob_name(data):
    return f"blobs/sha256/{sha256(data).hexdigest()}"


class Image:
    """Layers, each a tar or its entries, with fields of the configuration such as `Env`."""

    def __init__(self, *layers, name="acme/app:latest", platform="linux/amd64", steps=(), **fields):
        self.layers = [each if isinstance(each, bytes) else tar(each) for each in layers]
        self.name = name
        self.platform = dict(
            zip(("os", "architecture", "variant"), platform.split("/"), strict=False)
        )
        steps = steps or [f"RUN step {number}" for number in range(len(layers))]
        history = [{"created_by": each, "empty_layer": each.startswith("ENV")} for each in steps]
        rootfs = {"type": "layers", "diff_ids": [digest(each) for each in self.layers]}
        document = {**self.platform, "config": fields, "rootfs": rootfs, "history": history}
        self.config = json.dumps(document).encode()

    def describe(self, members, compression="plain"):
        """Add the image's blobs to `members`, and return its manifest's descriptor."""
        packed = map(COMPRESSORS[compression], self.layers)
        kind = "layer.v1.tar" + f"+{compression}" * (compression != "plain")
        manifest = {
            "schemaVersion": 2,
            "config": add_blob(members, self.config, "config.v1+json"),
            "layers": [add_blob(members, each, kind) for each in packed],
        }
        return add_blob(members, manifest, "manifest.v1+json") | {"platform": self.platform}


def add_blob(members, content, kind):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    members[blob_name(data)] = data
    return {"mediaType": f"{MEDIA}.{kind}", "digest": digest(data), "size": len(data)}


def with_index(members, *named):
    """Return the members of a layout that lists these pairs of a name and a descriptor."""
    manifests = [
        descriptor | {"annotations": {"org.opencontainers.image.ref.name": name} if name else {}}
        for name, descriptor in named
    ]
    index = json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
    return members | {"index.json": index, "oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}


def oci(*images, compression="gzip"):
    """Return the members of an OCI layout."""
    members = {}
    return with_index(
        members, *[(each.name, each.describe(members, compression)) for each in images]
    )


def saved(*images):
    """Return the members that Docker 25 and later save."""
    entries = [
        {
            "Config": blob_name(each.config),
            "RepoTags": [each.name],
            "Layers": list(map(blob_name, each.layers)),
        }
        for each in images
    ]
    return oci(*images, compression="plain") | {"manifest.json": json.dumps(entries).encode()}


def saved_by_old_docker(*images):
    """Return the members that Docker saved before 25. A repeated layer is a link to the first."""
    members, entries, first = {}, [], {}
    for image in images:
        names = []
        for layer in image.layers:
            name = f"{sha256(str(len(members)).encode()).hexdigest()}/layer.tar"
            members[name] = Link(f"../{first[layer]}") if layer in first else layer
            first.setdefault(layer, name)
            names.append(name)
        config = f"{sha256(image.config).hexdigest()}.json"
        members[config] = image.config
        entries.append({"Config": config, "RepoTags": [image.name], "Layers": names})
    return members | {"manifest.json": json.dumps(entries).encode(), "repositories": b"{}"}


def write_folder(folder, entries):
    """Write entries like those of `tar` to disk, and return the folder's path as text."""
    for name, content in entries.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        elif isinstance(content, Link):
            path.symlink_to(content.target)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(folder)
