"""`labelcheck images`."""

from labelcheck.cli import console, options
from labelcheck.fix.questions import unknown_bases
from labelcheck.report import documents, unjudged
from labelcheck.report import images as inventory


def images(
    format: options.Format = "text",
    root: options.Root = None,
    config: options.ConfigFile = None,
    manifest: options.ManifestFile = None,
) -> int:
    """List every image: what it holds, what it is meant for, and why."""
    project = options.open_project(root, config, manifest)
    shipment = project.shipment
    if format == "json":
        console.emit(documents.dump(images=list(map(inventory.fields, shipment.images))))
    else:
        style = console.style()
        gaps = unjudged.render(unjudged.images(shipment.others), style)
        console.emit(inventory.render(shipment.images, style) + gaps)
    for fault in (*project.fleet.faults, *shipment.blind_spots):
        console.tell(f"warning: {fault}")
    if not shipment.images:
        console.tell("No images.")
    elif any(not image.purpose.source and image.verdict != "cpu" for image in shipment.others):
        console.tell("To say what an image is meant for, give it `hardware` under [[builds]].")
    if unknown_bases((each.image for each in shipment.images), project.config):
        console.tell("To say what a base holds, list it under [bases].")
    return 0
