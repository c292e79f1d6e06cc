"""`fix --workflows` moves a job to the queue. Its steps are run before and after the move."""

import re
import subprocess
from textwrap import indent

import pytest

from tests.fix.job_runner import QUEUE, run_job
from tests.jobs import WORKFLOW

ALLOCATOR = 'echo "GPU_DEVICES=cards-$1" >> "$GITHUB_ENV"\n'
VALUES = {
    "matrix.n": "2",
    "matrix.args": "-m 'not slow'",
    "inputs.filter": "a  b *",
    "secrets.TOKEN": "s e",
    "github.sha": "abc",
}
HEAD = """\
on: {workflow_dispatch: {inputs: {filter: {type: string}, home: {default: $HOME, type: string}}}}
jobs:
  test:
    runs-on: [self-hosted]  # the big host
    strategy: {matrix: {n: [1, 2]}}
    steps:
"""
ACQUIRE = "- run: bash ci/acquire_gpus.sh ${{ matrix.n }}\n"
WORK = "- run: work a\n"
RELEASE = "- run: bash ci/release_gpus.sh\n"
UPLOAD = "- uses: actions/upload-artifact@v4\n  with: {path: results/}\n"
CHECKOUT = "- uses: actions/checkout@v4\n"

MOVED = {
    "one line": ACQUIRE + "# Keep me.\n- run: work a ${{ matrix.n }}  # and me\n",
    "results": CHECKOUT + "  with: {lfs: true}\n" + ACQUIRE + WORK + UPLOAD + RELEASE,
    "results of a failure": ACQUIRE + WORK + RELEASE + UPLOAD + "  if: always()\n",
    "two commands": ACQUIRE + "- run: |\n    work a\n    work b\n" + UPLOAD + "  if: failure()\n",
    "a list": ACQUIRE + "- run: work a; work b\n",
    "a trap": ACQUIRE + "- run: |\n    trap 'work b' EXIT\n    work a\n",
    "quotes": ACQUIRE + """- run: work a 'a $b' "c'd" \\$e\n""",
    "inputs": ACQUIRE + """- run: work a "${{ inputs.filter }}" '-${{ inputs.filter }}'\n""",
    "a secret beside other variables": ACQUIRE
    + '- env:\n    A: a\n  run: work $A "${{ secrets.TOKEN }}" ${{ github.sha }}\n',
    "the grant": ACQUIRE + '- run: work a "${{ env.GPU_DEVICES }}" $GPU_DEVICES\n',
    "files of earlier and later steps": "- run: work early\n"
    + ACQUIRE
    + "- run: work a $(cat results/early); rm results/early\n- run: cp -r results kept\n",
    "outputs": ACQUIRE
    + '- id: w\n  run: |\n    echo "at=$PWD" | tee -a "$GITHUB_ENV" >> "$GITHUB_OUTPUT"\n'
    + "    work a\n- run: echo $at ${{ steps.w.outputs.at }} > seen\n",
    "working directory": ACQUIRE + WORK + "  working-directory: sub\n- run: cat sub/results/a\n",
    "a pipe": ACQUIRE + "- run: work a | cat\n",
    "a pipe that can fail": ACQUIRE + "- shell: bash\n  run: work a | cat\n",
    "folded": ACQUIRE + "- name: Test\n  run: >-\n    work a\n    b\n",
    "a here-document": ACQUIRE
    + "- run: |\n    cat > out <<'GPU_TASK'\n    $x\n    GPU_TASK\n    work a\n",
}


@pytest.fixture
def legacy(job):
    job.write(
        {
            "ci/gpu_task_queue.py": QUEUE,
            "ci/acquire_gpus.sh": ALLOCATOR,
            "ci/release_gpus.sh": 'echo >> "$RELEASES"',
            "sub/file": "",
        }
    )
    return lambda steps, head=HEAD: job.write({WORKFLOW: (head + indent(steps, " " * 6)).encode()})


def assert_moved_and_the_same(project, folder):
    def outcomes():
        return [run_job(project, folder, VALUES, failing) for failing in ("nothing", "a")]

    before = outcomes()
    assert before[0].passes and before[0].calls
    done = project.json("fix", "--workflows")
    assert [fix["withheld"] for fix in done["fixes"]] == [None]
    assert done["findings"] == []
    assert outcomes() == [each._replace(releases=1) for each in before]


@pytest.mark.parametrize("name", MOVED)
def test_the_moved_job_does_the_same(legacy, tmp_path_factory, tool, name):
    project = legacy(MOVED[name])
    assert_moved_and_the_same(project, tmp_path_factory.mktemp("run"))
    assert all(each in project.read(WORKFLOW) for each in re.findall("#.*", HEAD + MOVED[name]))
    subprocess.run([tool("actionlint"), "-shellcheck=", WORKFLOW], check=True)


def test_a_matrix_value_keeps_its_own_quotes(legacy, tmp_path_factory):
    head = HEAD.replace("[1, 2]", f'[2], args: ["{VALUES["matrix.args"]}"]')
    project = legacy(ACQUIRE + "- run: work a ${{ matrix.args }}\n", head)
    assert_moved_and_the_same(project, tmp_path_factory.mktemp("run"))


def test_the_default_folder_and_shell_are_kept(legacy, tmp_path_factory):
    defaults = "defaults: {run: {shell: bash, working-directory: sub}}\n    steps:"
    steps = ACQUIRE.replace("ci/", "../ci/") + "- run: work a | cat\n"
    project = legacy(steps, HEAD.replace("steps:", defaults))
    assert_moved_and_the_same(project, tmp_path_factory.mktemp("run"))


def test_a_visible_list_that_the_allocator_sets_is_kept(legacy, tmp_path_factory):
    allocator = ALLOCATOR + ALLOCATOR.replace("GPU_", "HIP_VISIBLE_")
    project = legacy(ACQUIRE + WORK).write({"ci/acquire_gpus.sh": allocator})
    assert_moved_and_the_same(project, tmp_path_factory.mktemp("run"))


def assert_withheld(project, reason):
    before = project.read(WORKFLOW)
    done = project.json("fix", "--workflows")
    withheld = done["fixes"][0]["withheld"]
    assert reason in withheld
    assert project.read(WORKFLOW) == before
    assert any(withheld in finding["cure"] for finding in done["findings"])


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (ACQUIRE + "  if: matrix.n > 1\n" + WORK, "has `if`"),
        (ACQUIRE + "  id: gpus\n" + WORK, "has `id`"),
        (ACQUIRE + "  timeout-minutes: 180\n" + WORK, "has `timeout-minutes`"),
        (ACQUIRE + WORK + "  timeout-minutes: 10\n", "has `timeout-minutes`"),
        (ACQUIRE + WORK + "  continue-on-error: true\n", "has `continue-on-error`"),
        (ACQUIRE + WORK + "  if: env.GPU_DEVICES != ''\n", "has `if`"),
        (ACQUIRE + WORK + "  env:\n    A: ${{ env.gpu_devices }}\n", "reads the granted"),
        (ACQUIRE + WORK + "  env:\n    A: ${{ toJSON(env) }}\n", "reads the granted"),
        (ACQUIRE + WORK + RELEASE + "- run: echo $GPU_DEVICES\n", "reads the granted"),
        (CHECKOUT + "  with: {ref: v1}\n" + ACQUIRE + WORK, "has `ref`"),
        (CHECKOUT + "  with: {path: a}\n" + ACQUIRE.replace("ci/", "a/ci/") + WORK, "has `path`"),
        (ACQUIRE.replace("ci/", "/opt/") + WORK, "by its path"),
        (ACQUIRE + WORK + ACQUIRE + WORK, "more than once"),
        (ACQUIRE + WORK + WORK, "line 9 may need the GPUs"),
        (ACQUIRE + WORK + "- run: echo $(work b)\n", "line 9 may need the GPUs"),
        (ACQUIRE + WORK + "- uses: acme/test@v1\n", "line 9 may need the GPUs"),
        (ACQUIRE + WORK + "- run: bash ci/release_gpus.sh && git push\n", "line 9 may need"),
        (ACQUIRE + "- run: work a; bash ci/release_gpus.sh\n", "also releases"),
        (ACQUIRE + WORK + RELEASE + "  if: always() && matrix.n > 1\n", "is conditional"),
        (ACQUIRE + "- {run: work}\n", "flow style"),
        (ACQUIRE + "- run: work &\n", "may outlive"),
        (ACQUIRE + WORK + "  shell: sh\n", "shell or"),
        (ACQUIRE + WORK + "  working-directory: ${{ matrix.n }}\n", "working directory"),
        (ACQUIRE + "- run: work ${{ inputs.filter }}\n", "one quoted value"),
        (ACQUIRE + '- run: work "$(cat ${{ inputs.filter }})"\n', "one quoted value"),
        (ACQUIRE + '- run: work "${{ inputs.home }}"\n', "one quoted value"),
        (ACQUIRE + "- run: work \"${{ inputs.filter || '$A' }}\"\n", "one quoted value"),
        (ACQUIRE + "- run: |\n    work <<'E'\n    ${{ inputs.filter }}\n    E\n", "one quoted"),
        ("- run: |\n    . ci/acquire_gpus.sh 1\n    work\n", "a step of its own"),
        ("- run: bash ci/acquire_gpus.sh 1 --exclusive\n" + WORK, "a step of its own"),
        (ACQUIRE + RELEASE + WORK, "no later step"),
    ],
)
def test_any_other_job_is_withheld(legacy, steps, reason):
    assert_withheld(legacy(steps), reason)


def test_a_job_in_a_container_is_withheld(legacy):
    head = HEAD.replace("steps:", "container: acme/dev\n    steps:")
    assert_withheld(legacy(ACQUIRE + WORK, head), "has `container`")


@pytest.mark.parametrize(
    "line",
    [
        'echo "MASTER_PORT=29500" >> "$GITHUB_ENV"',
        'echo "CUDA_VISIBLE_DEVICES=0" >> "$GITHUB_ENV"',
        'cat more >> "$GITHUB_ENV"',
        'echo /opt/bin >> "$GITHUB_PATH"',
    ],
)
def test_an_allocator_that_sets_more_is_withheld(legacy, line):
    project = legacy(ACQUIRE + WORK).write({"ci/acquire_gpus.sh": ALLOCATOR + line})
    assert_withheld(project, "more than the list of GPUs")


def test_the_help_is_the_edit(legacy):
    project = legacy(MOVED["one line"])
    cure = project.json("check")["findings"][0]["cure"]
    assert project.run("fix", "--workflows", "--diff").status == 1
    assert "acquire" in project.read(WORKFLOW)
    project.run("fix", "--workflows")
    assert "${{ matrix.n }}" in cure and cure.split("\n")[-1] in project.read(WORKFLOW)


def test_line_ends_and_encoding_stay(legacy):
    project = legacy(MOVED["results"])
    saved = "\ufeff" + project.read(WORKFLOW).replace("\n", "\r\n")
    project.write({WORKFLOW: saved.encode()}).run("fix", "--workflows")
    text = project.read(WORKFLOW)
    assert text[0] == "\ufeff" and "--task" in text and "\n" not in text.replace("\r\n", "")


@pytest.mark.parametrize(
    "queue", [{"labelcheck.toml": "runners.a100.shared = true"}, {"ci/gpu_task_queue.py": ""}]
)
def test_it_says_why_a_job_with_no_allocator_script_stays(project, queue):
    job = "on: push\njobs:\n  t:\n    runs-on: a100\n    steps:\n      - run: "
    project.write({WORKFLOW: job + "CUDA_VISIBLE_DEVICES=6,7 pytest\n", **queue})
    assert project.json("fix")["fixes"] == []
    assert "calls an allocator script" in project.run("fix", "--workflows", "--diff").err
