"""How far a job is followed, and what happens where it cannot be."""

import os

import pytest

CI = ".github/workflows/ci.yml"
TAKE = "bash ci/acquire_gpus.sh 2"


def test_env_at_each_level_and_github_env(job):
    job.write(
        {
            CI: """
            on: push
            env: {A: 1, B: 1, C: 1}
            defaults: {run: {working-directory: ci}}
            jobs:
              test:
                runs-on: linux-8gpu
                env: {B: 2, C: 2}
                steps:
                  - run: echo "D=4" >> "$GITHUB_ENV"
                  - run: ./gpu_task_queue.py --install git a:$A b:$B c:$C d:${{ env.D }}
                    env: {C: 3}
            """
        }
    )
    assert [task["ranks"] for task in job.listed["legs"][0]["tasks"]] == [1, 2, 3, 4]


def test_a_reusable_workflow_is_read_as_its_caller_uses_it(job):
    job.write(
        {
            CI: """
            on: push
            jobs:
              call: {uses: ./.github/workflows/gpu.yml, with: {runner: '["linux-8gpu"]', ranks: 9}}
              far: {uses: acme/ci/.github/workflows/gpu.yml@v1}
            """,
            ".github/workflows/gpu.yml": """
            on: {workflow_call: {inputs: {runner: {}, ranks: {default: 1}, suite: {default: a}}}}
            jobs:
              test:
                runs-on: ${{ fromJSON(inputs.runner) }}
                steps:
                  - run: ci/gpu_task_queue.py --task ${{ inputs.ranks }} t "run ${{ inputs.suite }}"
            """,
        }
    )
    (finding,) = job.findings
    assert (finding["rule"], finding["path"]) == ("too-many-gpus", ".github/workflows/gpu.yml")
    assert finding["related"][-1]["path"] == CI
    listed = [(each["gpu"], each["allocation"]) for each in job.project.json("jobs")["jobs"]]
    assert listed == [(True, "queue"), (None, "unknown"), (True, "queue")]


def test_a_script_is_found_through_a_containers_mount(job):
    job.write({"ci/inside.sh": "export HIP_VISIBLE_DEVICES=3; pytest"})
    assert job.script("docker run -v $PWD:/src -w /src/ci img ./inside.sh").rules == [
        "adhoc-allocator"
    ]


@pytest.mark.parametrize(
    ("steps", "is_missing"),
    [
        ("- run: .github/a.sh", True),
        ("- run: python .github/a.py", True),
        ("- run: source .github/a.sh", True),
        ("- {run: bash .github/real.sh, working-directory: ci}", True),
        ("- run: bash build/generated.sh", False),
        ("- run: '[ -f .github/a.sh ] && bash .github/a.sh'", False),
        ("- run: curl -o .github/a.sh $URL\n- run: bash .github/a.sh", False),
        ("- run: echo true > .github/a.sh; bash .github/a.sh", False),
        ("- run: git clone $URL other; cd other; bash .github/a.sh", False),
        ("- run: bash .github/${{ vars.NAME }}.sh", False),
        ("- {uses: actions/checkout@v4, with: {repository: a/b}}\n- run: bash .github/a.sh", False),
        (
            "- {uses: actions/checkout@v4, with: {path: src}}\n- run: bash src/.github/real.sh",
            False,
        ),
        ("- {uses: actions/checkout@v4, with: {path: src}}\n- run: bash src/.github/a.sh", True),
    ],
)
def test_missing_scripts(job, steps, is_missing):
    job.write({".github/real.sh": "true"})
    assert job.steps(steps).rules == ["missing-script"] * is_missing


@pytest.mark.parametrize(
    "step",
    [
        "run: bash loop.sh",
        "run: ./binary",
        "run: if then fi (",
        "uses: ./loop",
        "run: python bad.py",
        "run: bash ${{ vars.SCRIPT }}",
        "{run: ls, shell: pwsh}",
    ],
)
def test_what_cannot_be_followed_is_unknown_and_raises_nothing(job, step):
    job.write(
        {
            "loop.sh": "bash loop.sh",
            "binary": b"\x7fELF\2\1\1" + bytes(9),
            "bad.py": "def (: CUDA_VISIBLE_DEVICES",
            "loop/action.yml": "runs: {steps: [uses: ./loop]}",
        }
    )
    assert job.steps(f"- {step}\n- run: torchrun t.py").rules == []
    assert job.listed["allocation"] == "unknown"
    job.write({"labelcheck.toml": "rules.unverified = 'error'"})
    assert job.rules == ["unverified"]


AXIS = list(range(20))
HOSTILE = {
    "256 legs": {"keys": f"strategy: {{matrix: {{a: {AXIS}, b: {AXIS}}}}}", "text": "true"},
    "limit of 256": {
        "keys": f"strategy: {{matrix: {dict.fromkeys('abcdefghijkl', AXIS)}}}",
        "text": "true",
    },
    "1 MB": {"text": "a=xx\n" + "a=$a$a\n" * 30},
    "limit of 1 MB": {
        "text": "echo ${{ " + "format('{0}{0}{0}{0}', " * 15 + "'x'" + ")" * 15 + " }}"
    },
    "limit of 32": {"text": "".join(f"f{n}() {{ f{n + 1}; }}\n" for n in range(40)) + "f0"},
    "duplicate key": {"keys": "runs-on: again", "text": "true"},
    "2 MB": {"text": "bash large.sh"},
    "not a regular file": {"text": "bash pipe.sh"},
}


@pytest.mark.parametrize("cause", HOSTILE)
def test_past_a_limit_the_file_is_unreadable(job, cause):
    job.write({"large.sh": b"#" * 2_200_000})
    os.mkfifo("pipe.sh")
    (finding,) = job.script(**HOSTILE[cause]).findings
    assert finding["rule"] == "unreadable-file"
    assert cause in finding["message"]


def test_actions_that_multiply_are_refused(job, monkeypatch):
    monkeypatch.setattr("labelcheck.limits.WORKFLOW_STEPS", 2000)
    steps = "runs: {steps: [uses: ./a%d, uses: ./a%d]}"
    job.write({f"a{n}/action.yml": steps % (n + 1, n + 1) for n in range(30)})
    assert job.steps("- uses: ./a0").rules == ["unreadable-file"]


@pytest.mark.parametrize(
    "text", ["on: push", "jobs: [a]", "jobs: {a: b}", "jobs: {a: {steps: [b]}}"]
)
def test_yaml_that_is_not_a_workflow(job, text):
    job.write({CI: text})
    assert job.rules == ["unreadable-file"]


@pytest.mark.parametrize(
    ("step", "line", "column"),
    [
        (f"- run: {TAKE}", 6, 14),
        (f'- run: "echo \\"é\\"\\n{TAKE}"', 6, 27),
        (f"- run: >\n    echo ${{{{ github.sha }}}} &&\n    {TAKE}", 8, 11),
        (f"- run: &shared |  # bash\n\n    # {TAKE}\n    {TAKE}", 9, 11),
    ],
)
def test_positions_in_each_style_of_scalar(job, step, line, column):
    (finding,) = job.steps(step).findings
    assert (finding["line"], finding["column"]) == (line, column)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(job, encoding):
    job.write({"a.sh": f"true\r\n{TAKE} \\\r\n --wait\r\n".encode(encoding)})
    before = job.script("echo é\nbash a.sh").findings
    job.write({CI: job.project.read(CI).replace("\n", "\r\n").encode(encoding)})
    assert job.findings == before != []


@pytest.mark.parametrize(
    "steps",
    [
        f"# labelcheck: ignore[adhoc-allocator] moving\n- name: take\n  run: {TAKE}",
        f"- name: take\n  # labelcheck: ignore[adhoc-allocator] moving\n  run: {TAKE}",
        f"- run: |\n    true\n    # labelcheck: ignore[adhoc-allocator] moving\n    {TAKE}",
    ],
)
def test_an_ignore_covers_the_step_below_it_and_no_other(job, steps):
    assert job.steps(steps).rules == []
    assert job.steps(f"{steps}\n- run: {TAKE}").rules == ["adhoc-allocator"]


def test_what_is_switched_off_is_not_checked(job):
    assert job.steps(f"- {{run: {TAKE}, if: false}}").rules == []
    assert job.script(TAKE, keys="if: ${{ 1 == 2 }}").rules == []


def test_an_empty_action_is_not_passed_in_silence(job):
    job.write({"act/action.yml": ""})
    assert job.steps("- uses: ./act").rules == ["unreadable-file"]


def test_a_workflow_with_much_shell_is_unknown_and_no_error(job, monkeypatch):
    monkeypatch.setattr("labelcheck.limits.WORKFLOW_SCRIPT_STEPS", 100)
    job.steps("- run: for i in 1 2 3 4; do " + "ls; " * 50 + "done\n- run: torchrun t.py")
    assert (job.rules, job.listed["allocation"]) == ([], "unknown")


@pytest.mark.parametrize(
    "script",
    [
        """echo 'runners=["a100-2gpu"]' >> $GITHUB_OUTPUT""",
        'echo "runners=$(jq -c .gpu matrix.json)" >> $GITHUB_OUTPUT',
        'echo "runners=$(cat matrix.json | jq -c .gpu)" >> $GITHUB_OUTPUT',
    ],
)
def test_a_matrix_that_an_earlier_job_prints(project, script):
    workflow = f"""
        on: push
        jobs:
          test:
            needs: plan
            strategy: {{matrix: {{on: "${{{{ fromJSON(needs.plan.outputs.runners) }}}}"}}}}
            runs-on: ${{{{ matrix.on }}}}
            steps: [run: torchrun --nproc_per_node 4 t.py]
          plan:
            runs-on: ubuntu-latest
            outputs: {{runners: "${{{{ steps.p.outputs.runners }}}}"}}
            steps:
              - id: p
                run: {script}
    """
    project.write({".github/workflows/a.yml": workflow, "matrix.json": '{"gpu": [\n"a100-2gpu"]}'})
    assert project.findings() == ["too-many-gpus .github/workflows/a.yml:7"]


def test_a_makefile_target(job):
    job.write({"Makefile": "N = 4\ndocs:\n\tCUDA_VISIBLE_DEVICES=$(N) pytest\ne2e:\n\techo soon\n"})
    assert job.script("make docs").rules == ["adhoc-allocator"]
    assert job.script("docker run --gpus all i make e2e").rules == []


def test_the_runner_and_script_of_a_remote_workflow(project):
    workflow = """
        on: push
        jobs:
          test:
            uses: acme/infra/.github/workflows/job.yml@main
            with:
              runner: a100-2gpu
              script: torchrun --nproc_per_node 4 t.py
    """
    project.write({".github/workflows/a.yml": workflow})
    assert project.findings() == ["too-many-gpus .github/workflows/a.yml:7"]


def test_an_unsettled_runner_is_shown_as_it_was_written(job):
    job.script("pytest", runner="[linux, '${{ vars.POOL }}-gpu']")
    assert job.listed["legs"][0]["runner"]["labels"] == ["linux", "${{ vars.POOL }}-gpu"]


def test_the_rows_with_a_question_mark_are_those_that_the_summary_counts(project):
    jobs = {
        "a": ("box", "ls"),
        "b": ("gpu", "bash $X"),
        "c": ("gpu", "pytest"),
        "d": ("ubuntu-latest", "bash $X"),
    }
    text = "".join(
        f"  {n}: {{runs-on: {on}, steps: [run: {run}]}}\n" for n, (on, run) in jobs.items()
    )
    project.write({".github/workflows/a.yml": "on: push\njobs:\n" + text})
    marked = [line.split()[1] for line in project.run("jobs").out.splitlines() if "?" in line]
    assert marked == ["a", "b"]
    assert "2 could not be judged" in project.run("check").out


def test_each_task_counts_against_the_limit(job, monkeypatch):
    monkeypatch.setattr("labelcheck.limits.SHELL_STEPS", 1000)
    job.script("ci/gpu_task_queue.py --install git " + "a:1 " * 300)
    assert job.listed["allocation"] == "unknown"
