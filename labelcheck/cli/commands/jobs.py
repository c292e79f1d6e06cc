"""`labelcheck jobs`."""

from labelcheck.cli import console, options
from labelcheck.fix.questions import unknown_runners
from labelcheck.report import documents, unjudged
from labelcheck.report.jobs import job_fields, render


def jobs(
    format: options.Format = "text",
    root: options.Root = None,
    config: options.ConfigFile = None,
    manifest: options.ManifestFile = None,
) -> int:
    """List the workflow jobs, and how each gets its GPUs."""
    workflows = options.open_project(root, config, manifest).workflows
    if format == "json":
        console.emit(documents.dump(jobs=[job_fields(job) for job in workflows.jobs]))
    else:
        style = console.style()
        gaps = unjudged.render(unjudged.jobs(workflows.jobs), style)
        console.emit(render(workflows.jobs, style) + gaps)
    for fault in workflows.faults:
        console.tell(f"warning: {fault}")
    if not workflows.jobs:
        console.tell("No jobs. Workflows are read from .github/workflows/.")
    elif unknown_runners(workflows):
        console.tell("To say what a runner has, give it `gpus` under [runners]; 0 means none.")
    return 0
