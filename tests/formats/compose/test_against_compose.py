"""Seeded projects, read by us and by `docker-compose config`: we agree, or say unknown."""

import json
import posixpath
import shutil
from random import Random

import pytest

from labelcheck.analysis.shell.options import Options
from labelcheck.formats.compose.refusals import faults_of
from labelcheck.formats.compose.requests import requests_of
from labelcheck.project import Project
from labelcheck.unknowns import is_known
from tests.comparing import fits, printed, some


@pytest.fixture
def config(project, tool):
    def run(*flags, folder="", environment=()):
        command = [tool("docker-compose"), *flags, "config", "--format", "json"]
        found = printed(command, project.root / folder, environment)
        return found and found["services"]

    return run


def loaded(project, flags=(), folder="", environment=None):
    reader, options = Project.load(project.root).compose, Options(list(flags), [], [])

    def name_of(path):
        return posixpath.normpath(posixpath.join("/", folder, path))[1:]

    return {each.name: each for each in reader.selected(options, [], environment or {}, name_of)}


def flow(fields):
    return "{" + ", ".join(f"{key}: {value}" for key, value in fields.items()) + "}"


def picked(random, fields, most):
    return {key: random.choice(fields[key]) for key in some(random, list(fields), most)}


def agrees(ours, real):
    return fits(ours, real.replace("$$", "$"))


def check_requests(service, real):
    """Assert that the same requests are made, with the same counts."""
    reserved = real.get("deploy", {}).get("resources", {}).get("reservations", {})
    devices = [*reserved.get("devices", ()), *real.get("gpus", ())]
    counts = [len(each.get("device_ids", ())) or each.get("count", 0) for each in devices]
    counts += [-1] * (real.get("runtime") == "nvidia")
    counts += [-1 for each in real.get("devices", ()) if "null" not in each["source"]]
    ours = [each for each in requests_of(service.settings) if "generic" not in each.flag]
    assert len(ours) == len(counts)
    assert all(each.gpus in (None, count) for each, count in zip(ours, counts, strict=True))


RESERVED = "deploy: {resources: {reservations: {%s}}}"
DEVICE = {
    "count": ["1", "2", "all", "ALL", "-1", "'2'", "'+1'", "'${TWO}'", "'${UNSET:-all}'"],
    "device_ids": ["['0']", "['0', '1']", "['${TWO}']", "[GPU-3a23c669]"],
    "driver": ["nvidia", "'${UNSET:-nvidia}'"],
    "capabilities": ["[gpu]", "[gpu, utility]", "[compute, gpu]"],
    "options": ["{a: b}", "[a=b]"],
    "x-note": ["a"],
}
ODD_DEVICE = {
    "count": ["0.5", "1.0", "one", "''", "null", "true", "[1]", "'1 '", "'${UNSET:-}'"],
    "device_ids": ["[0]", "'0'", "0", "['0', '0']", "null", "[[a]]", "[true]", "[null]"],
    "driver": ["1", "[nvidia]", "null", "true"],
    "capabilities": ["gpu", "[[gpu]]", "[gpu, gpu]", "null", "{gpu: true}", "[gpu, 1]"],
    "options": ["a", "null", "[1]", "{a: [b]}"],
    "device_id": ["['0']"],
    "gpus": ["all"],
}
DEVICE_PLACES = [
    *[RESERVED % "devices: [%s]"] * 6,
    *["gpus: [%s]"] * 6,
    RESERVED % "devices: %s",
    RESERVED % "device: [%s]",
    "gpus: %s",
    "devices: [%s]",
    "device_requests: [%s]",
    "deploy: {devices: [%s]}",
    "deploy: {reservations: {devices: [%s]}}",
    "deploy: {resource: {reservations: {devices: [%s]}}}",
    "deploy: {resources: {reservation: {devices: [%s]}}}",
    "deploy: {resources: {reservations: [%s]}}",
    "deploy: {resources: [{reservations: {devices: [%s]}}]}",
    "deploy: {resources: {limits: {devices: [%s]}}}",
    "resources: {reservations: {devices: [%s]}}",
    "x-deploy: {devices: [%s]}",
]
REQUESTS = [
    *(f"gpus: {each}" for each in ("all", "ALL", "1", "'1'", "true", "null", "''", "device=0")),
    *(f"gpus: {each}" for each in ("[]", "[all]", "[0]", "[{}]", "[null]", "{}", "'${ALL}'")),
    *(f"{key}: all" for key in ("gpu", "GPUs", "gpu_count", "x-gpus", "nvidia.com/gpu")),
    *(f"runtime: {each}" for each in ("nvidia", "[nvidia]", "{name: nvidia}", "runc")),
    *("capabilities: [gpu]", "driver: nvidia", "device: [/dev/kfd]", "labels: {gpu: nvidia}"),
    *("devices: [nvidia.com/gpu=all]", "devices: nvidia.com/gpu=all", "devices: /dev/kfd"),
    *("devices: [{nvidia.com/gpu: all}]", "devices: {nvidia.com/gpu: all}", "devices: []"),
    "devices: ['/dev/kfd:/dev/kfd:rw', /dev/dri]",
    "devices: ['/dev/kfd:/dev/kfd:rw:z']",
    "devices: [{/dev/dri: /dev/dri}]",
    "devices: [{source: nvidia.com/gpu=all, target: nvidia.com/gpu=all, permissions: rwm}]",
    "devices: [{source: /dev/kfd}]",
    "devices: [{target: /dev/kfd}]",
    "deploy: {gpus: all}",
    "deploy: {runtime: nvidia}",
    "deploy: {placement: {constraints: [node.labels.gpu == true]}, labels: [gpu=1]}",
    "deploy: {resources: {gpus: 1}}",
    "deploy: {resources: {limits: {nvidia.com/gpu: 1}}}",
    "deploy: {resources: {limits: {memory: '${GPU_MEMORY:-8g}', x-gpus: 1}}}",
    RESERVED % "devices: [{driver: cdi, device_ids: [nvidia.com/gpu=all], capabilities: [gpu]}]",
    RESERVED % "gpus: 1",
    RESERVED % "cpus: '${GPU_CPUS:-2}'",
    RESERVED % "devices: [nvidia.com/gpu=all]",
    RESERVED % "devices: gpu",
    RESERVED % "devices: null, driver: nvidia, capabilities: [gpu]",
    RESERVED % "devices: [{driver: nvidia}, {capabilities: [gpu]}]",
    RESERVED % "generic_resources: [{kind: gpu, value: 1}]",
    RESERVED % "generic_resources: {discrete_resource_spec: {kind: gpu, value: 1}}",
    RESERVED % "generic_resources: [{discrete_resource_spec: {kind: gpu, count: 1}}]",
    RESERVED % "generic_resources: [{discrete_resource_spec: null, kind: gpu, value: 1}]",
]


def device_request(random):
    fields = {"capabilities": "[gpu]"} | picked(random, DEVICE, 3)
    if random.random() < 0.5:
        fields |= picked(random, ODD_DEVICE, 1) or {"driver": "nvidia", "capabilities": None}
    fields = {"driver": "nvidia"} | {key: each for key, each in fields.items() if each}
    return random.choice(DEVICE_PLACES) % flow(fields)


def test_a_request_is_faulty_exactly_where_compose_refuses_it(project, config):
    random, wrong, accepted = Random(0), [], 0
    project.write({".env": "TWO=2\nALL=all\n"})
    for request in [*REQUESTS, *(device_request(random) for _ in range(80))]:
        project.write({"compose.yaml": f"services: {{a: {{image: a, {request}}}}}"})
        real, service = config(), loaded(project)["a"]
        if any(faults_of(service.settings)) != (real is None):
            wrong.append(request)
        elif real:
            accepted += 1
            check_requests(service, real["a"])
    assert wrong == []
    assert accepted > 25


@pytest.mark.parametrize("earlier", ["all", "[{count: 1}]"])
@pytest.mark.parametrize("later", ["all", "!override all", "[{count: 1}]"])
@pytest.mark.parametrize("way", ["override", "extends", "extends a file"])
def test_gpus_that_are_given_twice(project, config, earlier, later, way):
    base, far = f"b: {{image: a, gpus: {earlier}}}", "{file: b.yaml, service: b}"
    files = {
        "override": {
            "compose.yaml": f"services: {{{base}}}",
            "compose.override.yaml": f"services: {{b: {{gpus: {later}}}}}",
        },
        "extends": {"compose.yaml": f"services: {{{base}, a: {{extends: b, gpus: {later}}}}}"},
        "extends a file": {
            "b.yaml": f"services: {{{base}}}",
            "compose.yaml": f"services: {{a: {{extends: {far}, gpus: {later}}}}}",
        },
    }
    found = project.write(files[way]).findings()
    assert any("invalid-gpu-request" in each for each in found) == (config() is None)


PIECES = ["a", "-", "=", ":", "{x}", "$$", "$1", "é", "\\\\", "$SET", "${EMPTY}", "$UNSET"]
OUTER_PIECES = [" ", "#", " #", "\t#", "}", "\\$a", "\\z", "\\n", "\\'", '\\"']  # in no default
MODIFIERS = [":-", "-", ":+", "+"]


def template(random, depth=2):
    def piece():
        if depth and random.random() < 0.4:
            name = random.choice(["SET", "EMPTY", "UNSET"])
            return f"${{{name}{random.choice(MODIFIERS)}{template(random, depth - 1)}}}"
        return random.choice(PIECES + OUTER_PIECES * (depth == 2))

    return "".join(piece() for _ in range(random.randint(0, 3)))


SCALARS = "3.10 12.0 1e3 007 010 0x1F 0o17 1_000 +1 -0 .5 True yes 2024-01-02 1:30 1000000.0"


@pytest.mark.parametrize("seed", range(2))
def test_interpolation_and_env_files(project, config, seed):
    random, lines, values = Random(seed), ["SET=s", "EMPTY=", "# A=b", "BARE"], SCALARS.split()
    for number in range(300):
        values.append(json.dumps(template(random)))
        quote, text = random.choice(["", "", "'", '"']), template(random)
        start = random.choice(["%s=", "export %s=", "%s: ", "  %s = "]) % f"V{number}"
        end = random.choice(["", " ", " # note"])
        more = random.choice(["", "", "\nA: b"]) if quote else ""
        lines.append(f"{start}{quote}{text}{more}{quote}{end}")
        values.append(f"'${{V{number}}}'")
    environment = flow({f"E{number}": each for number, each in enumerate(values)})
    text = f"services: {{a: {{image: a, environment: {environment}}}}}"
    project.write({".env": "\n".join(lines).encode(), "compose.yaml": text.encode()})
    real = config()["a"]["environment"]
    ours = {k: v.text for k, v in loaded(project)["a"].settings.fields_at("environment").items()}
    wrong = {
        values[int(key[1:])]: (ours[key], value)
        for key, value in real.items()
        if not agrees(ours[key], value)
    }
    assert wrong == {}
    assert sum(map(is_known, ours.values())) > 0.7 * len(real)


SETTINGS = {
    "image": ["one", "'two:${TAG:-none}'", "'${TAG}'"],
    "build": [
        *("inner", ".", "!reset null", "!override {context: over}", "{target: gpu}"),
        *("{dockerfile: other}", "{args: [A=list, TAG]}", "{args: {A: 1.10, B: '${TAG-b}'}}"),
        *("{args: {A: null}}", "{args: {A: !reset null}}", "{args: !override {C: c}}"),
    ],
    "environment": [
        "[A=1, TAG]",
        "{A: null, B: b}",
        "!reset {}",
        "!override [C=c]",
        "{B: !reset b}",
    ],
    "command": ["[a, b]", "[c]", "null", "!reset []"],
    "profiles": ["[gpu]", "[other]", "!reset []", "!override [gpu]"],
    "runtime": ["nvidia", "runc", "!reset null"],
    "gpus": ["all", "[{count: 2}]", "!reset []", "!override [{count: 3}]", "!override all"],
    "devices": ["[/dev/kfd]", "['/dev/null:/dev/kfd']", "[nvidia.com/gpu=all]", "!reset []"],
    "deploy": [
        *(
            "null",
            "!reset {}",
            "{replicas: 1}",
            "{resources: {reservations: {devices: !reset []}}}",
        ),
        "{resources: {reservations: {devices: [{capabilities: [gpu], count: 1}]}}}",
        "{resources: {reservations: {devices: !override [{capabilities: [gpu], count: 4}]}}}",
    ],
    "<<": ["*shared"],
}
SHARED = "x-shared: &shared {runtime: nvidia, environment: {S: s}}\n"


def compose_file(random, names, parents=(), head=""):
    services = {}
    for name in names:
        fields = {"image": "base"} | picked(random, SETTINGS, 5)
        if parents and name != "p" and random.random() < 0.4:
            fields["extends"] = random.choice(parents)
        services[name] = flow(fields)
    return f"{SHARED}{head}services: {flow(services)}\n"


def project_files(random):
    far = "{file: lib/common.yaml, service: %s}"
    includes = [
        "part/compose.yaml",
        "{path: [part/compose.yaml, part/more.yaml]}",
        "{path: part/compose.yaml, project_directory: lib}",
        "{path: part/compose.yaml, env_file: ci.env}",
    ]
    head = f"include: [{random.choice(includes)}]\n" if random.random() < 0.5 else ""
    main = compose_file(random, ["a", "b", "p"], ["p", far % "p", far % "q"], head)
    files = {
        random.choice(["compose.yaml", "docker-compose.yml"]): main,
        "lib/common.yaml": compose_file(random, ["p", "q"], ["p"]),
        "part/compose.yaml": compose_file(random, ["i"]),
        "part/more.yaml": compose_file(random, ["i"]),
        "ci.env": "TAG=ci\n",
        "empty/file": "",
    }
    overlays = ["compose.override.yaml", "docker-compose.override.yml", "compose.override.yml"]
    for name in ["extra.yaml", *some(random, overlays, 2)]:
        names = some(random, ["a", "b", "i", "new"], 3)
        files[name] = compose_file(random, names, [far % "q"])
    settings = ["", "", "COMPOSE_PROFILES=gpu", f"COMPOSE_FILE={next(iter(files))}:extra.yaml"]
    for name in some(random, [".env", "part/.env", "lib/.env"], 3):
        files[name] = f"TAG=from{len(name)}\n{random.choice(settings) if name == '.env' else ''}\n"
    return files


def command_line(random, main):
    """The folder that Compose runs in, and its flags."""
    files = [[main], [main, "extra.yaml"], ["part/compose.yaml", "part/more.yaml"], [], [], []]
    flags = [("--file", each) for each in random.choice(files)]
    others = {"--profile": ["gpu", "*"], "--env-file": ["ci.env"]}
    flags += picked(random, others, 2).items()
    return "empty" if not flags and random.random() < 0.5 else "", flags


def paired(ours, real):
    """Each value of ours with the real one. Only an unknown one may have no partner."""
    assert {key for key, text in ours.items() if is_known(text)} <= real.keys() <= ours.keys()
    return [(text, real.get(key) or "") for key, text in ours.items()]


def check_service(service, real, root):
    """Assert that a service agrees with the printed one, and return whether all of it is known."""
    settings, build, real_build = service.settings, service.build, real.get("build")
    environment = {k: v.text for k, v in settings.fields_at("environment").items()}
    pairs = paired(environment, real.get("environment", {}))
    pairs.append((settings.text_at("image"), real.get("image", "")))
    assert [each.text for each in settings.items_at("command")] == (real.get("command") or [])
    assert sorted(service.profiles) == sorted(real.get("profiles", []))
    assert (build is None) == (real_build is None)
    if build:
        context = posixpath.join(real_build["context"], real_build["dockerfile"])
        assert (str(root / build.context), str(root / build.dockerfile)) == (
            real_build["context"],
            context,
        )
        assert build.target == real_build.get("target")
        args = {key: each for key, each in real_build.get("args", {}).items() if each is not None}
        pairs += paired(dict(build.args), args)
    assert all(agrees(*pair) for pair in pairs)
    check_requests(service, real)
    assert not any(faults_of(settings))
    return all(is_known(text) for text, _ in pairs)


def test_projects(project, config):
    total = known = 0
    for seed in range(60):
        random = Random(seed)
        for each in project.root.iterdir():
            shutil.rmtree(each) if each.is_dir() else each.unlink()
        files = project_files(random)
        project.write(files)
        folder, flags = command_line(random, next(iter(files)))
        environment = random.choice([{}, {}, {"TAG": "given"}])
        real = config(*map("=".join, flags), folder=folder, environment=environment)
        if real is None:
            continue
        ours = loaded(project, flags, folder, environment)
        print(seed, files, folder, flags, environment)  # The last of these shows a failure's input.
        assert ours.keys() == real.keys()
        total += len(real)
        known += sum(check_service(ours[name], real[name], project.root) for name in real)
    assert known > 0.7 * total > 70
