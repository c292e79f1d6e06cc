"""`labelcheck inspect`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import typer

from labelcheck.cli import console, options
from labelcheck.cli.progress import progress_of
from labelcheck.cli.reporting import deliver
from labelcheck.config import Config, load_config, marked_root
from labelcheck.errors import LabelcheckError, clipped
from labelcheck.files.disk import DiskTree
from labelcheck.images.from_archive.reading.sources import read_image
from labelcheck.inspector import RULES, Wishes, inspect_image
from labelcheck.knowledge.cards import CARD_ADVICE, find_any_gpu, nearest_card
from labelcheck.knowledge.drivers import driver_advice, parse_driver
from labelcheck.report import inspection as report


class InspectOptions(NamedTuple):
    hardware: Annotated[
        Literal["gpu", "cpu"] | None,
        typer.Option(
            help="The hardware that the images are meant for. Default: inferred from their "
            "label, tag and contents."
        ),
    ] = None
    gpu: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CARD", help="A GPU model that the images must run on, such as L4. Repeatable."
        ),
    ] = None
    driver: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION", help="The oldest NVIDIA driver on your hosts, such as 550.54."
        ),
    ] = None
    platform: Annotated[
        str | None,
        typer.Option(
            metavar="OS/ARCH",
            help="The platform to read from a multi-platform image. Default: linux/amd64.",
        ),
    ] = None
    format: options.ReportFormat = "text"
    output: options.Output = None
    select: options.Select = None
    hints: options.Hints = False
    fail_on: options.FailOn = None
    no_cache: options.NoCache = False
    root: options.Root = None
    config: options.ConfigFile = None


def inspect(
    chosen: InspectOptions,
    images: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGE...",
            help="A `docker save` or OCI archive (- is standard input), an OCI layout (DIR or "
            "DIR:TAG), a root file system, a virtual environment or a conda prefix.",
        ),
    ],
) -> int:
    """Check that a built image can use its GPU."""
    wishes = _wishes(chosen)
    root = chosen.root or marked_root([]) or Path.cwd()
    if not root.is_dir():
        raise LabelcheckError(f"the root {root} is not a folder")
    tree = DiskTree(root)
    config = load_config(tree, chosen.config)
    selected = _selected(chosen.select or (), config)
    report_file = None
    if chosen.output:
        from labelcheck.cli.outputs import claim_report  # most runs write no file

        report_file = claim_report(chosen.output, tree.root)
    inspected = []
    for source in dict.fromkeys(images):
        with progress_of(source) as progress:
            image = read_image(source, chosen.platform, not chosen.no_cache, progress)
        name = "<stdin>" if source == "-" else source
        inspected.append(inspect_image(name, image, wishes, config, selected))
    result = report.Inspection(inspected, tree, config, chosen.hints)
    deliver(result, chosen.format, report_file, report.render_text, report.render_json)
    for spot in result.blind_spots:
        console.tell(f"warning: {spot}")
    return int(result.fails(chosen.fail_on or config.fail_on))


def _wishes(chosen: InspectOptions) -> Wishes:
    cards = [name.strip() for each in chosen.gpu or () for name in each.split(",")]
    for card in cards:
        if not find_any_gpu(card):
            near = nearest_card(card)
            advice = f"did you mean `{near}`?" if near else CARD_ADVICE
            raise LabelcheckError(f"--gpu: unknown GPU `{clipped(card)}`; {advice}")
    if chosen.driver is not None and not parse_driver(chosen.driver):
        cause = (
            f"`{clipped(chosen.driver)}` is not a driver's version; {driver_advice(chosen.driver)}"
        )
        raise LabelcheckError(f"--driver: {cause}")
    return Wishes(chosen.hardware, cards, chosen.driver or "")


def _selected(lists: Sequence[str], config: Config) -> frozenset[str]:
    """Return the rules that `--select` names, and check the names in the configuration."""
    own = [rule.name for rule in RULES]
    configured = (*config.rules, *(name for names in config.ignore.values() for name in names))
    if not lists and set(configured) <= set(own):
        return frozenset()
    from labelcheck import checker  # it loads every rule, and the readers of a project

    checker.validate_rule_names(config)
    selected = checker.selected_rules(lists)
    if selected and selected.isdisjoint(own):
        raise LabelcheckError(f"--select: `inspect` runs only {', '.join(own)}")
    return selected
