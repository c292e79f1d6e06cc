import pytest

from labelcheck.knowledge.gpu_words import hardware_in, hardware_in_image_name

CUDA, PLAIN = "FROM nvidia/cuda:12.4.1-base-ubuntu22.04", "FROM debian:12"


def listed(project):
    images = project.json("images")["images"]
    return [f"{each['path']} {each['meant_for']} {each['meant_by']}" for each in images]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("1.2-cuda12.4", "gpu"),
        ("onnx.gpu", "gpu"),
        ("cu124", "gpu"),
        ("CPU_only", "cpu"),
        ("no-gpu", "cpu"),
        ("cpu-gpu", None),
        ("barracuda", None),
        ("cpulimit", None),
    ],
)
def test_words(name, expected):
    assert hardware_in(name) == expected


def test_a_product_about_gpus_is_not_meant_for_one():
    names = ["nvidia/gpu-monitor:1", "acme/serve-gpu", "acme/serve-gpu:cpu"]
    assert list(map(hardware_in_image_name, names)) == [None, "gpu", "cpu"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a/Dockerfile.gpu": f"{CUDA}\nLABEL isGPUWorker=no"}, "a/Dockerfile.gpu cpu label"),
        ({"a/Dockerfile": CUDA, "workers.tsv": "name\tqueue\na\tcpu"}, "a/Dockerfile cpu manifest"),
        (
            {"Dockerfile.gpu": PLAIN, "b.sh": "docker build -f Dockerfile.gpu -t a:cpu ."},
            "Dockerfile.gpu cpu name",
        ),
        ({"Dockerfile.gpu": f"{PLAIN} AS cpu"}, "Dockerfile.gpu cpu name"),
        ({"cpu/Dockerfile": CUDA}, "cpu/Dockerfile cpu name"),
        ({"Dockerfile": CUDA}, "Dockerfile gpu base"),
        ({"gpu-stats/Dockerfile": PLAIN}, "gpu-stats/Dockerfile unknown None"),
    ],
)
def test_the_first_witness_decides(project, files, expected):
    assert listed(project.write(files)) == [expected]


def test_every_dockerfile_but_tests_and_exclusions_is_checked(project):
    project.write({"Dockerfile": PLAIN, "tests/Dockerfile": PLAIN, "old/Dockerfile": PLAIN})
    project.write({"labelcheck.toml": "exclude = ['old']", "broken/Dockerfile": "FORM debian"})
    done = project.run("check")
    assert done.status == 0 and done.out.startswith("Checked 1 image (")
    assert done.err.startswith("warning: broken/Dockerfile") and "unknown instruction" in done.err
    assert project.run("check", "Dockerfile").status == 0


@pytest.mark.parametrize(
    "files", [{"labelcheck.toml": "workers = ['x']"}, {"workers.tsv": "name,queue"}]
)
def test_other_images_do_not_stand_in_for_missing_workers(project, files):
    assert project.write({"Dockerfile": PLAIN, **files}).run("check").status == 2


def test_explain_takes_a_workers_name(project):
    project.write({"workers/deep/crop/Dockerfile": f"{PLAIN}\nLABEL isGPUWorker=false"})
    assert project.json("explain", "crop")["path"] == "workers/deep/crop/Dockerfile"
    assert "did you mean `crop`" in project.run("explain", "corp").err


def test_a_scripts_branches_do_not_lend_a_tag_to_the_wrong_build(project):
    script = """
        case "$1" in
          small) tag=latest ;;
          fast) tag=cuda; extra="--build-arg BASE=nvidia/cuda:12.4.1-base-ubuntu22.04" ;;
        esac
        if [ -n "$2" ] && [ "$tag" = latest ]; then extra="--build-arg BASE=debian:13"; fi
        docker build -t "acme/app:$tag" $extra .
    """
    project.write({"Dockerfile": "ARG BASE=debian:12\nFROM $BASE\n", "build.sh": script})
    assert project.findings() == []
    project.write({"build.sh": script.replace("$extra .", ".")})
    assert project.findings() == ["tag-contradicts-image build.sh:6"]


@pytest.mark.parametrize(
    ("step", "is_known"),
    [
        ("apt-get install -y imagemagick libgl1-mesa-glx", True),
        ("apt-get install -y libgl1-mesa-dri", False),
        ("apt-get install -y ffmpeg intel-media-va-driver", False),
        ("cargo install renderer", False),
        ("apt-get install -y libgl1-mesa-dri && pip install tensorflow-cpu", True),
    ],
)
def test_an_image_with_no_framework_may_use_its_gpu_in_another_way(project, step, is_known):
    project.write({"Dockerfile": f"{PLAIN}\nRUN {step}\n", "build.sh": "docker build -t a:gpu ."})
    contradiction = "tag-contradicts-image build.sh:1"
    findings, hints = project.findings(), project.hints()
    assert (contradiction in findings, contradiction in hints) == (is_known, not is_known)


def test_tags_keep_their_words_beside_undecided_expressions(project):
    workflow = """
        on: [push, release]
        jobs:
          publish:
            runs-on: ubuntu-latest
            steps:
              - id: meta
                uses: docker/metadata-action@v5
                with:
                  images: acme/app
                  tags: type=semver,pattern={{version}}-gpu,enable=${{ inputs.tag != '' }}
              - uses: docker/build-push-action@v6
                with: {tags: "${{ steps.meta.outputs.tags }}"}
    """
    project.write({"Dockerfile": PLAIN, ".github/workflows/images.yml": workflow})
    assert [each.split()[0] for each in project.findings()] == ["tag-contradicts-image"]


@pytest.mark.parametrize(("first", "masks"), [("onnxruntime-gpu==1.20.1", True), ("numpy", False)])
def test_beside_code_that_may_pick_the_cpu_only_a_masking_build_is_certain(project, first, masks):
    dockerfile = f"""
        FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04
        RUN pip install torch {first} && pip install onnxruntime
        COPY run.py /
        CMD ["python3", "/run.py"]
    """
    code = """
        import onnxruntime, torch
        providers = ["CUDAExecutionProvider"]
        if not torch.cuda.is_available():
            providers = ["CPUExecutionProvider"]
    """
    project.write({"Dockerfile": dockerfile, "run.py": code})
    assert (len(project.findings()), len(project.hints())) == (masks, not masks)


def test_a_cpu_build_by_name_may_be_a_helper_of_an_install_that_was_not_read(project):
    text = f"{CUDA}\nRUN pip install tensorflow-cpu"
    assert len(project.write({"Dockerfile": text}).findings()) == 1
    project.write({"Dockerfile": f"{text} git+https://example.com/solver.git"})
    assert (project.findings(), len(project.hints())) == ([], 1)


@pytest.mark.parametrize(("program", "count"), [("sys.executable, 'serve.py'", 1), ("'ls'", 0)])
def test_a_launcher_does_not_show_that_a_framework_is_unused(project, program, count):
    dockerfile = f'{CUDA}\nRUN pip install jax\nCOPY run.py /\nCMD ["python3", "/run.py"]\n'
    code = f"import subprocess, sys\nsubprocess.run([{program}])\n"
    assert len(project.write({"Dockerfile": dockerfile, "run.py": code}).findings()) == count


@pytest.mark.parametrize(
    ("last", "count"), [("COPY weights /", 0), ('CMD ["sleep", "1d"]', 0), ('CMD ["/serve"]', 1)]
)
def test_an_image_of_data_may_be_tagged_for_gpus(project, last, count):
    files = {"Dockerfile": f"FROM busybox\n{last}\n", "weights": ""}
    project.write({**files, "build.sh": "docker build -t acme/models:tensorrt .\n"})
    assert len(project.findings()) == count


@pytest.mark.parametrize(
    ("base", "expected"), [("ultralytics/ultralytics", "unknown None"), ("nvidia/cuda", "gpu base")]
)
def test_a_digest_says_nothing_of_the_tag(project, base, expected):
    dockerfile = f"FROM {base}@sha256:{'0' * 64}\nRUN pip install onnxruntime-gpu\n"
    assert listed(project.write({"Dockerfile": dockerfile})) == [f"Dockerfile {expected}"]
    assert project.findings() == []


def test_a_script_that_computes_its_dockerfiles_path_replaces_the_default_build(project):
    script = """
        HERE=$(dirname "$(readlink -f "$0")")
        HERE=$(echo "$HERE" | sed "s|$(realpath "$HERE/..")|.|")
        docker build --file "$HERE/Dockerfile" --build-arg BASE=python:3.12 -t chat .
    """
    dockerfile = "ARG BASE=nvidia/cuda:12.4.1-devel-ubuntu22.04\nFROM $BASE\nRUN pip install jax\n"
    assert project.write({"chat/Dockerfile": dockerfile}).findings()
    assert project.write({"chat/build.sh": script}).findings() == []


@pytest.mark.parametrize(
    ("options", "is_reported"),
    [
        ("--platform linux/arm64 -t acme/app:spark --push", False),
        ("--platform linux/arm64 -t acme/app:spark", True),
        ("--platform linux/arm64 -t acme/app:other --push", True),
        ("--platform linux/arm64,linux/amd64 -t acme/app:spark --push", True),
    ],
)
def test_an_image_that_is_pushed_only_for_arm_is_not_read_as_amd64(project, options, is_reported):
    files = {
        "Dockerfile": "FROM nvidia/cuda:12.8.1-devel-ubuntu24.04\nRUN pip install onnxruntime\n",
        "compose.yaml": "services:\n  app: {build: ., image: 'acme/app:spark', gpus: all}\n",
        "push.sh": f"docker buildx build {options} .\n",
    }
    assert len(project.write(files).findings()) == is_reported


@pytest.mark.parametrize(
    ("path", "is_reported"),
    [
        ("train/rocm/Dockerfile", True),
        ("train-rocm/Dockerfile", True),
        ("rocm-monitor/Dockerfile.gpu", False),
        ("rocm/Dockerfile.cuda", False),
    ],
)
def test_a_folders_last_word_names_the_vendor(project, path, is_reported):
    project.write({path: "FROM python:3.11\nRUN pip install torch==2.4.1\n"})
    assert any("wrong-vendor-build" in each for each in project.hints()) == is_reported


WHEELS = "FROM python:3.12-slim\nRUN pip install torch==2.5.1\n"
CPU_JAX = "FROM python:3.12-slim\nRUN pip install jax\n"
RUNS_IT = "services: {a: {build: .}}\n"


@pytest.mark.parametrize(
    ("files", "level"),
    [
        ({"Dockerfile.cpu": WHEELS}, "finding"),
        ({"cpu/Dockerfile": WHEELS}, "hint"),
        ({"Dockerfile": WHEELS, "Dockerfile.gpu": "FROM nvidia/cuda:12.4.1-base\n"}, "hint"),
        ({"Dockerfile": WHEELS, "compose.cpu.yaml": RUNS_IT}, "finding"),
        ({"Dockerfile": WHEELS, "compose.cpu.yaml": RUNS_IT, "compose.yaml": RUNS_IT}, None),
        ({"Dockerfile.cuda": CPU_JAX}, "finding"),
        ({"Dockerfile.xpu": CPU_JAX}, "hint"),
        ({"Dockerfile.xpu-gpu": CPU_JAX}, "finding"),
        ({"gpu/Dockerfile": CPU_JAX}, "hint"),
        ({"gpu/Dockerfile": "FROM nvidia/cuda:12.4.1-base\nRUN pip install jax\n"}, "finding"),
    ],
)
def test_which_sources_settle_a_purpose(project, files, level):
    project.write(files)
    assert (len(project.findings()), len(project.hints())) == (level == "finding", level == "hint")
