"""No secret leaves the file that holds it."""

import json
from random import Random

import pytest

from labelcheck import masking
from labelcheck.errors import clipped
from labelcheck.masking import mask, mask_data, mask_excerpt, mask_line, remember_secrets
from labelcheck.source import Source


def mask_file(text):
    source = Source("file", text)
    return "\n".join(mask_excerpt(source, n + 1) for n in range(len(source.lines())))


@pytest.fixture(autouse=True)
def nothing_remembered():
    masking.forget_secrets()


@pytest.mark.parametrize(
    "line",
    [
        "pip install -i https://ci:%@example.com/simple",
        "pip install git+https://%@example.com/a.git@main",
        "https://%:x-oauth-basic@example.com",
        "https://ci:a@b%@example.com/",
        "https://ci:a/%@example.com/",
        "https://example.com/a.whl?sig=%&b=1",
        "https://example.com/t/ab-12345678%/channel",
        "ARG HF_TOKEN=%",
        "ENV npm_config__authToken='a %'",
        "ENV DB_PASS %",
        "--build-arg PGPASSWORD=%",
        "tool --api-key %",
        "GITHUB_PAT ?= %",
        "run ${WANDB_KEY:-%}",
        "  AWS_SECRET_ACCESS_KEY: two words%",
        '"clientSecret": "%"',
        "- {name: HF_TOKEN, value: %}",
        "- name: HF_TOKEN\n  value: '%'",
        "- {value: %, name: HF_TOKEN}",
        "- value: '%'\n  name: HF_TOKEN",
        "password: |\n  one\n  %",
        "password: |\n  %",
        'variable "NPM_TOKEN" {\n  type = string\n  default = "%"\n}',
        "token:\n  description: A token.\n  default: %",
        'os.environ["HF_TOKEN"] = "%"',
        'os.getenv("HF_TOKEN", "%")',
        'curl -H "Authorization: Bearer %"',
        "curl -u ci:% https://example.com",
        "docker login -u ci -p % example.com",
        "echo % | docker login --password-stdin",
        "curl -fsSLu ci:% https://example.com",
        'curl -H "authorization: %"',
        "https://me@example.com:a/%@example.com/",
        "https://example.com/simple?key=%",
        "pip install --proxy ci:%@proxy:80 torch",
        "npm config set //example.com/:_authToken %",
        "poetry config http-basic.corp ci %",
        "wandb login %",
        "ENV DB_PASSWORD=a&b;c}%",
        "ENV DB_PASSWORD two words%",
        '--build-arg "DB_PASSWORD=two words%"',
        "DB_PASSWORD: 'it''s %'",
        "DB_PASSWORD:\n  %",
        'CMD ["serve", "--api-key", "%"]',
        "args:\n- --api-key\n- %",
        "tool --api-key \\\n  %",
        'HF_TOKEN = f"%"',
        *(f"ARG {name}=%" for name in ("PAT", "API_KEY_PROD", "SSHPASS", "TS_AUTHKEY", "JWT")),
        *(f"ARG {name}=%" for name in ("CACHE_PASSWORD", "LABEL_STUDIO_API_KEY")),
    ],
)
def test_a_secret_is_known_by_its_place(line):
    text = line.replace("%", "abc")
    assert "abc" not in mask_file(text) + mask_line(text)
    assert len(mask_file(text)) == len(text)
    assert mask_line(mask_line(text)) == mask_line(text)


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@example.com/a.git@v1",
        "https://example.com:8080/a.git@v1",
        "image@sha256:0123",
        "https://${USER}:${TOKEN}@example.com",
        "token: ${{ secrets.TOKEN }}",
        "TOKEN=$(cat file)",
        "TOKENIZER=gpt2 MAX_TOKENS=5 TOKEN_FILE=/run/a PWD=/a",
        "topologyKey: nvidia.com/gpu\nkey: nvidia.com/gpu",
        "persist-credentials: false",
        "docker run -u 1000:1000 -p 80:80 image",
        "if token == 1",
        "FROM corp/auth:1.2-cuda",
        "token-service: {image: nvidia/cuda}",
        "uses: docker://alpine@sha256:0123",
        "docker run -u root:root image",
        "pip install --user git+https://example.com/a.git",
        "docker login --password-stdin ghcr.io",
        "docker build --secret id=pip,src=pip.conf .",
        "include: [{model_key: llama-3-8b}]",
        "TOKEN_SERVICE_IMAGE=corp/tokens",
        "workers/t/ab-cdefghijk/Dockerfile",
    ],
)
def test_other_text_is_left_alone(text):
    assert mask_file(text) == mask(text) == text


def test_a_message_about_a_file_with_a_secret_name_is_left_alone():
    assert mask("workers/auth: not checked") == "workers/auth: not checked"


def test_a_value_is_masked_wherever_it_is_copied_to():
    remember_secrets(".env", "HF_TOKEN=hf_Ab12\n")
    assert mask("from https://example.com/hf_Ab12/simple") == "from https://example.com/***/simple"


def test_a_password_that_is_also_a_name_in_the_project_stays_readable():
    remember_secrets("compose.yaml", "image: open-webui\nDB_PASSWORD: open-webui\nPASS: unknown")
    remember_secrets("my_app/.env", "DB_PASSWORD=my_app")
    assert mask("open-webui in my_app is unknown") == "open-webui in my_app is unknown"


@pytest.mark.parametrize("value", ["two words", "a&b;cdef", "Pa$$w0rd"])
def test_a_value_with_punctuation_is_masked_wherever_it_is_copied_to(value):
    remember_secrets(".env", f"DB_PASSWORD='{value}'\n")
    assert mask(f"note is {value}") == "note is ***"


@pytest.mark.parametrize(
    "value", ["nvidia.com/gpu", "isGPUWorker", "/app/a.json", "stable-diffusion"]
)
def test_a_key_that_names_a_resource_a_label_or_a_path_stays_readable_elsewhere(value):
    remember_secrets("settings.py", f"SOME_KEY = '{value}'\n")
    remember_secrets("workers/stable-diffusion-xl/Dockerfile", "")
    assert mask(f"write {value}") == f"write {value}"


def test_data_is_masked_by_its_keys_too():
    data = {"args": {"HF_TOKEN": "a", "USE_AUTH": "true"}, "list": ("https://a:b@c", 1)}
    expected = {"args": {"HF_TOKEN": "***", "USE_AUTH": "true"}, "list": ["https://***@c", 1]}
    assert mask_data(data) == expected


def test_a_secret_is_masked_before_it_is_cut():
    assert clipped("https://" + "s" * 100 + "@example.com", 20) == "https://***@example."


CUDA = "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\n"
USES = "ARG {name}\nARG INDEX\nLABEL note=${name}\nRUN pip install -i ${{INDEX}} torch\n"
WORKER = CUDA + USES + "RUN curl https://example.com/${name}/cuda.sh | sh\n"
JOB = "on: push\njobs:\n  t:\n    runs-on: [self-hosted, gpu]\n"
INSTALL = "RUN pip install torch\n"
# Each gives a project's files, in which a secret lies on a line that a finding may quote.
PLACES = {
    "argument": {"Dockerfile": WORKER.replace("ARG {name}", "ARG {name}={secret}")},
    "variable": {"Dockerfile": CUDA + "ENV {name} {secret}\nLABEL isGPUWorker=${name}\n"},
    "label": {"Dockerfile": CUDA + "LABEL isGPUWorker=false {name}={secret} home={url}\n"},
    "broken Dockerfile": {"Dockerfile": CUDA + "ENV a=1 {url}\n"},
    "run": {"Dockerfile": CUDA + "RUN {name}={secret} pip install -i {url} torch\n"},
    "requirements": {
        "Dockerfile": CUDA + "COPY . .\nRUN pip install -r r.txt\n",
        "r.txt": "-i {url}\ntorch\nthing @ git+{url}/cuda.git\n",
    },
    "pip.conf": {
        "Dockerfile": CUDA + "COPY pip.conf /etc/pip.conf\n" + INSTALL,
        "pip.conf": "[global]\nindex-url = {url}\n",
    },
    "pyproject": {
        "Dockerfile": CUDA + "COPY . .\nRUN uv pip install torch\n",
        "pyproject.toml": "[tool.uv]\nindex-url = '{url}'\n",
    },
    "conda": {
        "Dockerfile": CUDA + "COPY . .\nRUN conda env update -f e.yml\n",
        "e.yml": "channels: ['{url}']\ndependencies: [{{pip: ['-i {url}', torch]}}]\n",
    },
    "script": {
        "Dockerfile": WORKER,
        "v.env": "{name}={secret}\nINDEX={url}\n",
        "build.sh": "cd $(dirname $0); set -a; . v.env; test -f ${name} && . ./${name}\n"
        "docker build -t a:${name} --build-arg {name} --build-arg INDEX=$INDEX .\n",
    },
    "by way of another name": {
        "Dockerfile": WORKER,
        "build.sh": "T={secret}\ndocker build -t a --build-arg {name}=$T workers/a\n",
    },
    "make": {
        "Dockerfile": WORKER,
        "Makefile": "{name} ?= {secret}\nall:\n"
        "\tdocker build -t a --build-arg {name}=$({name}) --build-arg INDEX={url} .\n",
    },
    "bake": {
        "Dockerfile": WORKER,
        "docker-bake.hcl": 'variable "{name}" {{\n  default = "{secret}"\n}}\n'
        'target "default" {{\n  args = {{ {name} = {name}, INDEX = "{url}" }}\n}}\n',
    },
    "compose": {
        "Dockerfile": WORKER,
        ".env": "{name}={secret}\n",
        "compose.yaml": "services:\n  a: {{build: {{args: {{{name}: '${{{name}}}', "
        "INDEX: '{url}'}}}}}}\n  b:\n    image: vllm/vllm-openai:${{{name}}}\n",
    },
    "kubernetes": {
        "pod.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {{name: gpu}}\nspec:\n  containers:\n"
        "  - {{env: [{{name: {name}, value: {secret}}}], name: a, image: vllm/vllm-openai}}\n"
    },
    "workflow": {
        "/.github/workflows/ci.yml": JOB + "    env:\n      {name}: {secret}\n    steps:\n"
        "      - run: CUDA_VISIBLE_DEVICES=${{{{ env.{name} }}}} torchrun a.py\n"
        "      - run: CUDA_VISIBLE_DEVICES=1 python a.py --{name} {secret} {url}\n",
        "/labelcheck.toml": "[gpu_queue]\n",
    },
    "matrix": {
        "/.github/workflows/ci.yml": JOB + "    strategy: {{matrix: {{index: ['{url}']}}}}\n"
        "    steps: [{{run: torchrun a.py}}]\n"
    },
    "python": {
        "Dockerfile": "FROM python:3.12\nCOPY a.py .\nLABEL isGPUWorker=false\nCMD python a.py\n",
        "a.py": "import torch\ntorch.hub.load('{url}', {name}='{secret}').cuda()\n",
    },
    "manifest": {"/workers.tsv": "name\tqueue\tnotes\na\tcpu\t{url}\nb\t{url}\t{name}={secret}\n"},
    "configuration": {
        "Dockerfile": WORKER,
        "/labelcheck.toml": "[[builds]]\ndockerfile = 'workers/a/Dockerfile'\n"
        "args = {{{name} = '{secret}', INDEX = '{url}'}}\n",
    },
    "broken configuration": {"/labelcheck.toml": "fail_on = '{url}'\n"},
}
COMMANDS = [
    *(f"check --format {each}" for each in ("text", "json", "github", "sarif", "gitlab")),
    *(
        f"{command} --format {each}"
        for command in ("explain a", "images", "workers", "workloads", "jobs", "diff HEAD")
        for each in ("text", "json")
    ),
    "diff HEAD --format markdown",
    "check --baseline ../baseline.json --update-baseline",
    "simulate dispatch --html ../dispatch.html --write-scenario ../dispatch.yaml",
    "simulate queue --html ../queue.html --write-scenario ../queue.yaml",
    "fix --workflows --unsafe",
]


@pytest.mark.parametrize("place", PLACES)
def test_a_planted_secret_is_in_no_output_and_no_cache(project, monkeypatch, place):
    random = Random(place)
    secret = "Zq7" + "".join(random.choices("abcdefXYZ0189_", k=random.choice([5, 30, 250])))
    name = random.choice(["HF_TOKEN", "DB_PASSWORD", "NGC_API_KEY", "clientSecret"])
    user = random.choice(["ci:{}", "{}", "{}:x-oauth-basic"]).format(secret[::-1] + secret)
    values = {"secret": secret, "name": name, "url": f"https://{user}@example.com/whl/cpu"}
    project.write({"workers/a/Dockerfile": CUDA}).commit()
    for path, text in PLACES[place].items():
        path = path[1:] if path.startswith("/") else f"workers/a/{path}"
        project.write({path: text.format(**values).encode()})
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.root.parent / "summary.md"))
    outputs = {command: "".join(project.run(*command.split())[1:]) for command in COMMANDS}
    for file in (*project.root.parent.glob("*.*"), *project.root.glob(".git/labelcheck/*")):
        outputs[file.name] = file.read_text()
    assert [where for where, text in outputs.items() if "Zq7" in text or "7qZ" in text] == []
    assert any("***" in text for text in outputs.values()), "the secret reached no output at all"


@pytest.mark.parametrize("command", ["workers", "images", "workloads", "check"])
def test_no_command_stores_the_secret_of_a_build_that_it_does_not_follow(project, command):
    files = {
        "tests/Dockerfile": CUDA,
        "build.sh": "T=Zq7abcXYZ01\ndocker build -t a --build-arg HF_TOKEN=$T tests\n",
        "compose.yaml": "services: {a: {image: a}}",
    }
    project.write(files).commit()
    project.run(command)
    stored = [file.read_text() for file in project.root.glob(".git/labelcheck/*")]
    assert stored
    assert not any("Zq7" in text for text in stored)


def test_a_build_argument_from_the_environment_is_masked(project, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_Ab12")
    project.write({"Dockerfile": "FROM debian\nARG HF_TOKEN\nLABEL note=$HF_TOKEN\n"})
    shown = project.json("explain", "Dockerfile", "--build-arg", "HF_TOKEN")
    assert (shown["build"]["args"], shown["labels"]) == ({"HF_TOKEN": "***"}, {"note": "***"})


def test_a_patch_keeps_the_secret_so_that_it_applies(project):
    project.write({"workers/a/Dockerfile": CUDA + "ARG HF_TOKEN=hf_Ab12\n"}).commit()
    project.write({"../fix.patch": project.run("fix", "--diff").out.encode()})
    project.git("apply", "../fix.patch")
    assert project.findings() == []


def test_a_baseline_matches_with_its_secret_masked_or_not(project):
    line = "LABEL isGPUWorker=false API_KEY=abc"
    project.write({"workers/a/Dockerfile": f"{CUDA}{line}\n"})
    project.run("check", "--baseline", "b.json", "--update-baseline")
    [entry] = json.loads(project.read("b.json"))["entries"]
    assert entry["text"] == "LABEL isGPUWorker=false API_KEY=***"
    assert project.findings("--baseline", "b.json") == []
    project.write({"b.json": project.read("b.json").replace("***", "abc")})
    assert project.findings("--baseline", "b.json") == []


def test_jobs_that_differ_only_in_a_secret_are_still_simulated(project):
    matrix = "    strategy: {matrix: {include: [{api_key: aaa111bbb}, {api_key: ccc222ddd}]}}\n"
    project.write({".github/workflows/ci.yml": JOB + matrix + "    steps: [run: torchrun a.py]\n"})
    assert "t (***) #2" in project.run("simulate", "queue").out


@pytest.mark.parametrize("text", ["WEB_APP_URL", "os.environ.get(", "Authorization", ".audio"])
def test_a_name_or_a_piece_of_code_is_not_masked_elsewhere(project, text):
    dockerfile = f"FROM debian\nENV API_KEY={text}\nLABEL note=a{text}b\n"
    labels = project.write({"Dockerfile": dockerfile}).json("explain", "Dockerfile")["labels"]
    assert labels == {"note": f"a{text}b"}
