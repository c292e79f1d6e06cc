"""Our search for libraries, against the real loader's and the real ldconfig's."""

import os
import platform
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from labelcheck.images.from_archive.model import Elf
from labelcheck.images.from_archive.reading.sources import read_image
from labelcheck.images.from_archive.stack.search import LoaderSettings, Process
from labelcheck.images.from_archive.stack.system import SystemLibraries
from tests.images.from_archive.building import Link, elf, write_folder

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it needs glibc")

FOLDERS = ("p", "q", "r", "q/deep")
NAMES = ("liba.so.1", "libb.so.1", "libc2.so.1", "libd.so.1")
# The opener calls dlopen from a library, whose run path then applies.
OPENER = "#include <dlfcn.h>\nint opens(const char *name) { return !!dlopen(name, RTLD_NOW); }"
PROGRAM = r"""
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
int opens(const char *);
static int show(struct dl_phdr_info *each, size_t size, void *data) {
  return puts(each->dlpi_name) < 0;
}
int main(int count, char **names) {
  for (int at = 1; at < count; at++) printf("opened %d\n", opens(names[at]));
  return dl_iterate_phdr(show, 0);
}
"""


class Scene:
    """A program and its libraries, each compiled in several ways, and laid out at random."""

    def __init__(self, folder, seed, gcc):
        self.root, self.random, self.gcc = folder / "prefix", random.Random(seed), gcc
        self.stubs = Path(write_folder(folder / "stubs", {".": None}))
        self.output = folder / "output"
        for name in NAMES:
            (self.stubs / name).write_bytes(self.library(name, []))
        self.variants = {
            name: [self.library(name, self.needs(NAMES[at + 1 :])) for _ in range(8)]
            for at, name in enumerate(NAMES)
        }
        opener = ("-shared", "-Wl,-soname,$ORIGIN/libopener.so")
        self.openers = [self.compile(OPENER, *opener) for _ in range(6)]
        (self.stubs / "libopener.so").write_bytes(self.openers[0])
        needs = [["libopener.so", *NAMES[2 : 2 + (at > 3)]] for at in range(6)]
        self.programs = [self.compile(PROGRAM, *(self.stubs / n for n in each)) for each in needs]

    def compile(self, source, *options):
        """Return a binary with a random run path of either kind, or none."""
        command = [self.gcc, "-fPIC", "-o", self.output, "-Wl,--no-as-needed"]
        command += ["-x", "c" if source else "assembler", "-", "-x", "none", *options]
        command += [f"-Wl,-rpath-link,{self.stubs}"] if source else ["-nostdlib"]
        if folders := self.some_folders():
            tags = self.random.choice(["enable", "disable", "disable"])
            command.append(f"-Wl,--{tags}-new-dtags,-rpath,{':'.join(folders)}")
        subprocess.run(command, input=source, text=True, check=True, capture_output=True)
        return self.output.read_bytes()

    def library(self, name, needs):
        return self.compile("", "-shared", f"-Wl,-soname,{name}", *(self.stubs / n for n in needs))

    def needs(self, names):
        return self.random.sample(names, min(len(names), self.random.randint(1, 2)))

    def some_folders(self):
        forms = ("$ORIGIN/../{}", "${{ORIGIN}}/../{}/", f"{self.root}/{{}}", "{}")
        chosen = self.random.sample(FOLDERS, self.random.randint(0, 2))
        folders = [self.random.choice(forms).format(each) for each in chosen]
        return folders + ["$ORIGIN"] * (self.random.random() < 0.4)

    def lay_out(self):
        """Write another layout, with some links and some files for another machine."""
        pick = self.random.choice
        entries = {"pyvenv.cfg": "", **dict.fromkeys(FOLDERS)}
        entries |= {"bin/main": pick(self.programs), "bin/libopener.so": pick(self.openers)}
        for name in NAMES:
            first, *others = self.random.sample(FOLDERS, self.random.randint(1, 4))
            entries[f"{first}/{name}"] = pick(self.variants[name])
            for folder in others:
                link = Link(os.path.relpath(f"{first}/{name}", folder))
                odd = pick([link, link, elf(soname=name, machine="386")])
                entries[f"{folder}/{name}"] = pick([odd, pick(self.variants[name])])
        shutil.rmtree(self.root, ignore_errors=True)
        write_folder(self.root, entries)
        (self.root / "bin/main").chmod(0o755)

    def settings(self):
        preloaded = [str(each) for each in sorted(self.root.glob("*/libd.so.1"))] + [NAMES[3]]
        preload = self.random.choice(preloaded) if self.random.random() < 0.2 else ""
        path = self.random.choice(":;").join(self.some_folders())
        return LoaderSettings(path, preload, str(self.root))

    def real(self, settings, names):
        """Return whether each name opens and the files that are loaded; None if it cannot start."""
        env = {"LD_LIBRARY_PATH": settings.library_path, "LD_PRELOAD": settings.preload}
        command = [self.root / "bin/main", *names]
        done = subprocess.run(command, env=env, cwd=self.root, capture_output=True, text=True)
        if done.returncode:
            assert re.search("cannot open shared object|wrong ELF class", done.stderr)
            return None
        lines = done.stdout.splitlines()
        loaded = {os.path.realpath(self.root / line) for line in lines if line.endswith(NAMES)}
        return [line == "opened 1" for line in lines[: len(names)]], loaded

    def ours(self, files, settings, names):
        main = files.resolve(f"{self.root}/bin/main")
        process = Process(SystemLibraries(files, main.elf), settings)
        if any(each.name in NAMES for each in process.start(main)):
            return None
        opener = process.loaded[f"{self.root}/bin/libopener.so"]
        opened = [process.open_or_fail(name, opener) for name in names]
        return opened, {path for path in process.loaded if path.endswith(NAMES)}


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOADER_SEEDS", "2"))))
def test_the_same_files_are_loaded_as_by_glibc(tmp_path, tool, seed):
    scene, outcomes = Scene(tmp_path.resolve(), seed, tool("gcc")), set()
    for _ in range(50):
        scene.lay_out()
        files = read_image(str(scene.root)).files
        for _ in range(4):
            settings, names = scene.settings(), scene.random.sample(NAMES, 3)
            real = scene.real(settings, names)
            assert scene.ours(files, settings, names) == real, (settings, names)
            outcomes.update(real[0] if real else ())
    assert outcomes == {True, False}


def test_the_same_files_are_listed_as_by_ldconfig(tmp_path, tool):
    gcc, ldconfig = tool("gcc"), tool("ldconfig", "/sbin/ldconfig")
    root = tmp_path / "root"
    settings = {
        "etc/ld.so.conf": "include ld.so.conf.d/*.conf # the rest\n/opt/last/\n",
        "etc/ld.so.conf.d/b.conf": "/opt/second\ninclude /etc/ld.more/*.conf\n",
        "etc/ld.so.conf.d/a.conf": "# /opt/commented\n  /opt/first\n",
        "etc/ld.so.conf.d/c.txt": "/opt/ignored\n",
        "etc/ld.more/d.conf": "/opt/linked\n",
        "opt/linked": Link("real"),
    }
    write_folder(root, settings)
    sonames = {
        "opt/first/liba.so.1": "liba.so.1",
        "opt/second/liba.so.1": "liba.so.1",
        "opt/second/libb.so.2.5": "libb.so.2",
        "opt/last/libb.so.2": "libb.so.2",
        "opt/real/libc2.so.1": "libc2.so.1",
        "opt/last/libd.so.1": "libd.so.1",
        "opt/last/librenamed.so.1": "libe.so.7",
        "opt/ignored/libf.so.1": "libf.so.1",
        "opt/commented/libf.so.1": "libf.so.1",
    }
    for path, soname in sonames.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        options = ["-shared", "-nostdlib", "-x", "assembler", "-", f"-Wl,-soname,{soname}"]
        subprocess.run([gcc, *options, "-o", root / path], input=b"", check=True)
    files = read_image(str(root)).files
    system = SystemLibraries(files, Elf(next(files.binaries()).elf.machine))
    names = [*sonames.values(), "librenamed.so.1"]
    ours = {name: found[0] for name in names if (found := system.find(name))}
    subprocess.run([ldconfig, "-r", root], check=True, capture_output=True)
    listing = subprocess.check_output([ldconfig, "-p", "-C", root / "etc/ld.so.cache"], text=True)
    assert ours == dict(reversed(re.findall(r"\t(\S+) .* => (\S+)", listing)))
    assert len(ours) == 5
