"""`labelcheck workloads`."""

from labelcheck.cli import console, options
from labelcheck.report import documents, unjudged
from labelcheck.report.workloads import fields, render


def workloads(
    rendered: options.Rendered = None,
    format: options.Format = "text",
    root: options.Root = None,
    config: options.ConfigFile = None,
    manifest: options.ManifestFile = None,
) -> int:
    """List what Compose, Kubernetes, AIR and BPS files ask for."""
    project = options.open_project(root, config, manifest)
    options.add_rendered(project, rendered)
    found = project.workloads
    if format == "json":
        console.emit(documents.dump(workloads=list(map(fields, found.items))))
    else:
        style = console.style()
        gaps = unjudged.render(unjudged.workloads(found.items), style)
        console.emit(render(found.items, style) + gaps)
    faults = project.images.faults if project.images.paths else ()
    for fault in (*faults, *found.blind_spots):
        console.tell(f"warning: {fault}")
    if not found.items:
        console.tell("No workloads. For a Helm chart, pipe `helm template` to `--workloads -`.")
    elif any(not (each.is_judged or each.software.builds) and each.image for each in found.items):
        console.tell("To say what an outside image holds, list it under [bases].")
    return 0
