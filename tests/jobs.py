from textwrap import dedent, indent

WORKFLOW = ".github/workflows/ci.yml"
SHARED_HOST = {
    "labelcheck.toml": "runners.linux-8gpu = { gpus = 8, slots = 4 }",
    "ci/gpu_task_queue.py": "import fcntl\nfcntl.flock(open('/tmp/gpu.lock'), fcntl.LOCK_EX)\n",
    "ci/acquire_gpus.sh": "flock /tmp/gpu.lock claim $1\n",
}


class OneJob:
    """A project with a queue, a shared host, and one job. Its steps begin on line 6."""

    def __init__(self, project):
        self.project = project.write(SHARED_HOST)
        self.write = project.write

    def steps(self, steps, runner="[self-hosted, linux-8gpu]", on="push", keys=""):
        head = f"on: {on}\njobs:\n  test:\n    runs-on: {runner}\n    steps:\n"
        body = indent(dedent(steps).strip("\n"), " " * 6) + "\n" + indent(dedent(keys), " " * 4)
        self.write({WORKFLOW: (head + body).encode()})
        return self

    def script(self, text, **options):
        """One step, whose script begins on line 7."""
        return self.steps("- run: |\n" + indent(dedent(text).strip("\n"), "    "), **options)

    @property
    def findings(self):
        """Many of these jobs are too small to use their GPU, which is not their point."""
        return [each for each in self.all_findings if each["rule"] != "cpu-job-on-gpu-runner"]

    @property
    def all_findings(self):
        return self.project.json("check")["findings"]

    @property
    def rules(self):
        return sorted({finding["rule"] for finding in self.findings})

    @property
    def hinted(self):
        return sorted({hint["rule"] for hint in self.project.json("check")["hints"]})

    @property
    def listed(self):
        return self.project.json("jobs")["jobs"][0]
