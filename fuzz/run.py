"""Fuzzes one of labelcheck's own readers with atheris, outside CI.

    .venv/bin/pip install atheris
    .venv/bin/python fuzz/run.py dockerfile -max_total_time=180

A reader may refuse its input with InputError. Any other exception is a fault: make it a test in
tests/test_hostile.py.
"""

# ruff: noqa: E501 (the seeds)

import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import atheris

sys.path.append(str(Path(__file__).parent.parent))
from tests.images.from_archive.building import HardLink, Link, bundle, elf, fatbin, tar

with atheris.instrument_imports(include=["labelcheck"]):
    import labelcheck

    # A reader is imported where it is first used, which would be too late to instrument it.
    for module in walk_packages(labelcheck.__path__, "labelcheck."):
        if not module.name.endswith("__main__"):
            import_module(module.name)

    from labelcheck import limits
    from labelcheck.analysis.scripts import Script
    from labelcheck.analysis.shell.interpreter import ShellInterpreter
    from labelcheck.analysis.shell.process import ShellHost
    from labelcheck.builds.bake import baked
    from labelcheck.checker import check
    from labelcheck.errors import InputError, LabelcheckError
    from labelcheck.files.disk import DiskTree
    from labelcheck.files.text import decode
    from labelcheck.files.tree import OverlayTree
    from labelcheck.files.yamlfile import Node
    from labelcheck.formats.actions.expressions.evaluation import alternatives, holds
    from labelcheck.formats.actions.expressions.values import PartlyKnown
    from labelcheck.formats.build import Build
    from labelcheck.formats.dockerfile.parser import parse_dockerfile
    from labelcheck.formats.dockerfile.stages import BuildStages
    from labelcheck.images.from_archive.reading.device_code import DeviceCodeReader
    from labelcheck.images.from_archive.reading.elf import read_elf
    from labelcheck.images.from_archive.reading.layers import summarise_layer
    from labelcheck.images.from_archive.reading.meter import Meter
    from labelcheck.images.from_archive.reading.stacking import StackedFiles
    from labelcheck.images.from_archive.reading.streams import Damaged, InMemory
    from labelcheck.limits import Budget
    from labelcheck.project import Project
    from labelcheck.simulate.records.figures import measure
    from labelcheck.simulate.records.joining import join
    from labelcheck.simulate.records.reader import read_history
    from labelcheck.source import Source
    from labelcheck.workers.manifest.layout import Clues
    from labelcheck.workers.manifest.rows import parse_manifest


def dockerfile(source):
    parsed = parse_dockerfile(source)
    parsed.ignores()
    BuildStages(parsed, Build(source.path), lambda name: ()).shipped()


def manifest(source):
    parse_manifest(source, Clues(is_known=lambda path: False, queues={}))


def expression(source):
    node = Node("scalar", source, 0, len(source.text))
    node.text = source.text
    matrix = {"n": 2, "os": "linux", "list": [1, "a", {"b": None}], "on": True}
    contexts = {"matrix": matrix, "inputs": PartlyKnown("inputs", {"s": '["x"]'})}
    alternatives(node, contexts)
    holds(node, contexts, "failure")


class Locating(ShellHost):
    def run(self, command, shell):
        assert command.span.line >= 1


def shell(source):
    ShellInterpreter(Locating(), {}, "/").run(Script.of_file(source, "script"), None)


EMPTY = DiskTree(Path(tempfile.mkdtemp(prefix="fuzz-root-")))
IMAGE = {
    "Dockerfile": "FROM nvidia/cuda:12.4.1-base\nRUN pip install torch\nCOPY . /\nCMD python /a.py"
}
# The same code in an image for each kind of hardware, since each has a rule of its own.
SHIPPING = {
    "Dockerfile.cpu": "FROM python:3.12\nCOPY . /\nCMD python /a.py",
    "Dockerfile.gpu": "FROM pytorch/pytorch:2.4.0-cuda12.4-cudnn9-runtime\nCOPY . /\nCMD python /a.py",
    "b.py": "import torch\nclass B: pass\ndef g(device):\n    return torch.ones(1, device=device)\n",
}
POD = (
    "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n"
    "  - {name: a, image: vllm/vllm-openai, resources: {limits: {nvidia.com/gpu: 1}}}\n"
)


def project_file(path, others=IMAGE):
    """A whole check of a project that holds the input under this name."""

    def read(source):
        texts = {**others, path: source.text}
        tree = OverlayTree(EMPTY, {name: Source(name, text) for name, text in texts.items()})
        with suppress(LabelcheckError):
            project = Project.of_tree(tree)
            check(project)
            project.blind_spots()
            assert all(each.attempts_mb != [] for each in project.workloads.items)

    return read


def hcl(source):
    """One of bake's expressions. Few changes to a whole file leave it valid."""
    text = f'target "default" {{\nargs = {{ A = {source.text} }}\n}}'
    baked(
        OverlayTree(EMPTY, {"a.hcl": Source("a.hcl", text)}),
        ["a.hcl"],
        "",
        [],
        [],
        {},
        Budget(limits.BAKE_CALL_STEPS, "bake"),
    )


def records(source):
    with suppress(LabelcheckError):
        history = read_history([source])
        measure(join(history, []), history.logs)


# Each reader, with inputs to start from and words to splice in.
READERS = {
    "dockerfile": (
        dockerfile,
        [
            "# escape=\\\nARG B=x\nFROM $B AS a\nENV V=a.b\n"
            "RUN <<E\nx\nE\nFROM a\nLABEL k=\"${V%.*}\" \\\n j='2'\n"
        ],
        "FROM |ARG |ENV |LABEL |ONBUILD |WORKDIR |COPY --from=a |<<-|"
        "${V:-|${V//|##|\\\n|# labelcheck: ignore[",
    ),
    "manifest": (
        manifest,
        [
            "name\tqueue\tmemory_mb\na\tcpu\t4,000\n",
            '# path;queue\n"a/b";gpu\n',
            "a  cpu\nb  gpu\n",
        ],
        "name|queue|image|dockerfile|gpus|retries|env_version|memory_multiplier|cpu|gpu|1,5|1e9|\t\t|\r\n",
    ),
    "expression": (
        expression,
        [
            "${{ matrix.n > 1 && format('{0}-gpu', matrix.os) || fromJSON(inputs.s)[0] }}",
            "a ${{ !contains(matrix.list.*.b, null) }} ${{ join(matrix.list, '-') == 1e3 }}",
        ],
        "${{|}}|toJSON(|fromJSON('|startsWith(|case(|always()|matrix.list|github.event|0x1|<=|['",
    ),
    "bake": (
        project_file("docker-bake.hcl"),
        [
            'variable "V" { default = "a" }\ntarget "b" { args = { A = V } }\ntarget "a" {\n'
            'inherits = ["b"]\nname = "a-${x}"\nmatrix = { x = [1, 2] }\ntags = ["t:${x}"]\n}\n',
            'function "f" {\nparams = [a]\nresult = a == "" ? 1 : !a ? -2 : {b = [a]}.b[0]\n}\n'
            'L = [for k, v in {a = 1} : "${k}\\u00e9" if v > 0]\ntarget "a" {\n'
            'args = {for x in L : x => f(x)}\ntags = concat([L, formatlist("%s", L)]...)\n}\n',
            'group "default" { targets = ["a"] }\ntarget "b" { output = ["type=local"] }\ntarget "a" {\n'
            'contexts = { c = "target:b" }\ncontext = <<E\n.\nE\nplatforms = [substr("ab", 0, 1)]\n}\n',
        ],
        'group |function |contexts = |"target:b"|[for x in | ? |join(|format(|split(|null|%{if |<<E|'
        "/* c */|# c\n|...|[*]|.0|replace(|element(|slice(|lookup(|merge(|1e999|[]|{}",
    ),
    "hcl": (
        hcl,
        ['a ? "${1}b" : !c', "[for k, v in {a = [1]} : v[0] if k]", 'join("", [-1.5].0...)', "1"],
        '{for x in [1] : x => x}|/**/|#\n|...|[*]|.*|.a|[0]|(1)|"%{if a}b%{endif}"|<<E\na\nE\n|null|'
        '[]|{}|""|1e999|==|&&|?1:|\\u00e9|replace|format|formatlist|substr|element|merge|keys|flatten',
    ),
    "bake-json": (
        project_file("docker-bake.json"),
        [
            '{"variable": {"V": {"default": "a"}}, "group": {"default": {"targets": ["a"]}}, "target":'
            ' {"a": {"matrix": {"x": [1]}, "name": "a${x}", "args": {"A": "${upper(\\"b\\")}${V}"}}}}'
        ],
        '"function":|"params":|"result":|"inherits":|"tags":|"contexts":|null|[]|{}|${|\\u|1e999',
    ),
    "compose": (
        project_file("compose.yaml"),
        [
            "services:\n  a:\n    build: .\n    gpus: [{count: 1}]\n  b:\n    extends: a\n"
            "    deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}\n"
        ],
        "include: |!reset |${A:-|device_ids: |runtime: |command: |environment: |&a |*a|<<: |image: ",
    ),
    "kubernetes": (
        project_file("kustomization.yaml", {"a.yaml": POD}),
        [
            POD,
            "resources: [a.yaml]\nimages: [{name: a, newTag: b}]\npatches:\n- target: {name: a}\n"
            "  patch: |\n    - {op: add, path: /spec/containers/0/resources/requests, value: {gpu: 1}}\n",
        ],
        "components: |op: remove|/-|$patch: delete|null|initContainers: |items: |kind: List|---\n|0.5",
    ),
    "air": (
        project_file("run.yaml"),
        [
            "compute: {accelerator_type: GPU_8xB300, num_accelerators: 8}\n"
            "environment: {version: 6, dependencies: [torch==2.3.0, -r a.txt]}\n",
            "resources: {jobs: {a: {tasks: [{ai_runtime_task: {deployments: "
            "[{compute: {accelerator_type: GPU_1xA10, accelerator_count: 1}}]}}]}}}\n",
        ],
        "${var.a}|variables: |targets: |docker_image: |--index-url |+cpu|environments: |[cuda12]|null",
    ),
    "bps": (
        project_file("a.yaml", {"b.yaml": "memoryLimit: 9000\nincludeConfigs: a.yaml"}),
        ["includeConfigs: [b.yaml]\npipetask:\n  a: {requestMemory: 4000, numberOfRetries: 2}\n"],
        "cluster: |site: |finalJob: |pipetasks: |memoryMultiplier: |wmsServiceClass: panda|0|1e9|null",
    ),
    "ruleset": (
        project_file("r.json", {**IMAGE, "labelcheck.toml": "required_checks = 'r.json'"}),
        [
            '{"rules": [{"parameters": {"required_status_checks": [{"context": "a", "app_id": 1}]}}]}'
        ],
        '"checks":|"contexts":|"enforcement":"evaluate"|"integration_id":|null|[]|{}',
    ),
    "python": (
        project_file("a.py", SHIPPING),
        [
            "import torch\ndef f(d='cuda'):\n    return torch.ones(1).to(d)\nif __name__: f()\n",
            "import torch\nfrom b import (g as h,)\nD = torch.device('cpu')\nh(device=D).to(D)\n",
            "import os, b\nclass A(b.B):\n    def __init__(s, *a, **k):\n        s.d = {'a': [1, 'cuda'][1:]}\n"
            "for i, x in enumerate(A().d['a']):\n    b.g(f'{x}:{i + 1:d}' % ())\n",
            "import torch\nwith open('a') as f:\n    while not torch.cuda.is_available:\n"
            "        x, *y = [z.cuda() for z in f if z] or os.environ.get('D', 'cuda').split(',')\n",
        ],
        "class A:|try:|except:|lambda |with |for x in |.cuda()|type A = |f'{x}'|*a|await |match |"
        "from . import |global |del |yield |return |@|:=|**|.format(|.join(|range(|int(|None|\n    ",
    ),
    "records": (
        records,
        [
            '{"id":1,"created_at":"2026-03-02T09:00:00Z","started_at":"2026-03-02T09:01:00Z",'
            '"completed_at":"2026-03-02T09:09:00Z","labels":["a"],"steps":[{"name":"Acquire GPUs",'
            '"started_at":"2026-03-02T09:02:00Z","completed_at":"2026-03-02T09:03:00Z"}]}',
            "2026-03-02T09:02:00Z [GPU-QUEUE] start a on GPUs 0,1 (waited 12s)\n| a | 2 | 1s | 2s | ok |",
        ],
        '"conclusion":|"status":|"run_attempt":|"runner_name":|"cancelled"|null|[]|{}|0001|9999',
    ),
    "shell": (
        shell,
        [
            'a=(1 2); f() { local x=${1:-d}; echo "${a[@]}" $((x+1)); }; '
            'for i in $(f); do bash -c "x $i"; done',
            "if [[ $a == b* ]]; then cat <<E | sh\n$b\nE\nfi; "
            "case $1 in a|b) shift;; esac; while read x; do :; done",
        ],
        "printf %s |eval |export |source |set -- |shift |test |cd |env |"
        "${a/|${a:|${#|$'|>>|<<<|&&|((|))|=~|return",
    ),
}


def binary(data):
    facts = read_elf(InMemory(data))
    assert bool(facts.malformed) != bool(facts.machine)


def device_code(data):
    for is_section in (True, False):
        reader = DeviceCodeReader(InMemory(data))
        reader.read_nvidia(0, len(data), is_section)
        reader.read_amd(0, len(data), is_section)


def layer(data):
    with suppress(Damaged):
        summary, _ = summarise_layer([data], len(data), Meter())
        files = StackedFiles([summary, summary])
        for each in [*files.find("*"), *(removal.file for removal in files.removals("*"))]:
            assert ".." not in each.path.split("/")
            files.resolve(each.path)


def headers(data):
    """A layer whose headers are given right checksums, which few changes would keep."""
    blocks = [data[at : at + 512] for at in range(0, len(data), 512)]
    for number, block in enumerate(blocks):
        if block[257:262] == b"ustar":
            total = sum(block[:148]) + 256 + sum(block[156:])
            blocks[number] = block[:148] + b"%06o\0 " % total + block[156:]
    layer(b"".join(blocks))


CODE = {".nv_fatbin": fatbin("sm_80", "compute_90a"), ".hip_fatbin": bundle("gfx90a", version=2)}
ENTRIES = {"a/b.sh": "", "c": Link("a"), "c/.wh.b.sh": "", "d": HardLink("c"), "é/.wh..wh..opq": ""}
# These readers take bytes, and may refuse nothing.
BINARY_READERS = {
    "elf": (
        binary,
        [
            elf("liba.so", soname="b", rpath="c", strings=["libcuda.so.1"], sections=CODE),
            elf("liba.so", interpreter="/ld", sections=CODE, has_section_headers=False),
            elf("liba.so", runpath="c", machine="386"),
            elf("liba.so", machine="s390x"),
        ],
        ".nv_fatbin|__nv_relfatbin|.hip_fatbin|.rodata",
    ),
    "device-code": (
        device_code,
        [*CODE.values(), bundle("gfx90a")[:300], bundle("gfx906", version=1, method="zlib")],
        "CCOB|__CLANG_OFFLOAD_BUNDLE__|-gfx|\x7fELF|Cuda compilation tools, release 1.1",
    ),
    "layer": (
        headers,
        [
            tar(ENTRIES).rstrip(b"\0") + bytes(512),
            tar({"conda-meta/a.json": '{"files": []}'})[:1024],
        ],
        "../|.wh.|.wh..wh..opq| size=| path=| linkpath=| GNU.sparse.size=|#!",
    ),
}


def main():
    name, *flags = sys.argv[1:]
    read, seeds, words = (READERS | BINARY_READERS)[name]

    def attempt(data):
        if name in BINARY_READERS:
            read(data)
        else:
            with suppress(InputError):
                read(decode("input", data))

    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
    (folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        data = seed if name in BINARY_READERS else seed.encode()
        (folder / "corpus" / str(number)).write_bytes(data)
    spelt = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words.split("|"))
    (folder / "words").write_text("".join(f'"{word}"\n' for word in spelt))
    defaults = [
        f"-dict={folder}/words",
        f"-artifact_prefix={folder}/",
        f"-max_len={6000 if name in BINARY_READERS else 600}",
        "-timeout=10",
    ]
    atheris.Setup([sys.argv[0], str(folder / "corpus"), *defaults, *flags], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
