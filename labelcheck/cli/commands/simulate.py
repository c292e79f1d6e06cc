"""`labelcheck simulate queue` and `labelcheck simulate dispatch`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os.path import realpath
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from labelcheck import limits
from labelcheck.cli import console, options
from labelcheck.cli.outputs import Output, claim_page, write_scenario
from labelcheck.cli.queue_loads import load_of
from labelcheck.errors import LabelcheckError
from labelcheck.files.disk import read_source
from labelcheck.project import Project, find_root
from labelcheck.report.simulation import document, page, text
from labelcheck.simulate.dispatch.assumed import draft_scenario
from labelcheck.simulate.dispatch.workers import doubts, list_workers
from labelcheck.simulate.experiment import Experiment, Variant, conduct
from labelcheck.simulate.sweep import Sweep, cheapest, parse_sweep
from labelcheck.simulate.variants import dispatch_variants, queue_sides, queue_variants
from labelcheck.source import Source

app = typer.Typer(
    help="Run the GPU queue, or the dispatcher, in virtual time.", no_args_is_help=True
)


Scenarios = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[SCENARIO]...",
        help="What to run; several with --compare. Default: a scenario made from the project.",
    ),
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", help="The seed of every random draw.")]
Runs = Annotated[
    int,
    typer.Option(
        "--runs", metavar="N", min=1, max=limits.SEEDS, help="Run N seeds, and give the spread."
    ),
]
Html = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Write a page with the timeline.")
]
WriteScenario = Annotated[
    Path | None,
    typer.Option(
        "--write-scenario",
        metavar="FILE",
        help="Save the scenario made from the project, or fitted to the records.",
    ),
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=V[,V]...",
        help="Change runners, slots, gpus or a queue setting. Several values make a sweep.",
    ),
]
Pool = Annotated[
    list[str] | None,
    typer.Option("--pool", metavar="LABEL", help="The pools that --set and --target are about."),
]
WaitTarget = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="wait_p90=SECONDS",
        help="Name the least set-up that meets it; exit 1 if none does. Or wait_mean, wait_median.",
    ),
]


class Options(NamedTuple):
    scenarios: Sequence[Path]
    compare: bool
    seeds: range
    html: Path | None
    write_scenario: Path | None
    format: str
    sweep: "Sweep"
    show_all: bool


@app.command()
def queue(
    scenarios: Scenarios = None,
    compare: Annotated[
        bool,
        typer.Option(
            "--compare", help="Compare the scenarios; or one, with every job on the queue."
        ),
    ] = False,
    history: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Replay these job records, and logs. Repeatable."),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="REVISION", help="Compare its workflows with today's, under one load."
        ),
    ] = None,
    hours: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            min=0.01,
            max=100_000,
            help="Run N hours of pushes and schedules, not one push.",
        ),
    ] = None,
    settings: Set = None,
    pool: Pool = None,
    target: WaitTarget = None,
    seed: Seed = 0,
    runs: Runs = 1,
    html: Html = None,
    write_scenario: WriteScenario = None,
    show_all: options.ShowAll = False,
    format: options.Format = "text",
    root: options.Root = None,
    config: options.ConfigFile = None,
    manifest: options.ManifestFile = None,
) -> int:
    """Run CI jobs on shared GPU hosts. Exits 1 on a violation."""
    chosen = Options(
        scenarios=scenarios or (),
        compare=compare,
        seeds=range(seed, seed + runs),
        html=html,
        write_scenario=write_scenario,
        format=format,
        sweep=parse_sweep(settings or (), pool or (), target, has_queue=True),
        show_all=show_all,
    )
    if scenarios and (history or against or hours):
        raise LabelcheckError(
            "a SCENARIO is the whole load; --history, --against and --hours make one"
        )
    if history and hours:
        raise LabelcheckError("--history is the whole load; give no --hours")
    page = _claim_page(chosen, root)
    if sources := _read_scenarios(chosen, root):
        variants = queue_variants(queue_sides(sources), compare, chosen.sweep)
        return _report("GPU queue", chosen, page, _conduct(variants, chosen))
    project = options.open_project(root, config, manifest)
    load = load_of(project, history or (), against, hours, root)
    if write_scenario:
        _save(load.draft().source(str(write_scenario)), write_scenario, project)
    experiment = _conduct(queue_variants(load.sides, compare, chosen.sweep), chosen)
    experiment = experiment._replace(assumptions=load.assumptions, recorded=load.recorded)
    return _report("GPU queue", chosen, page, experiment)


@app.command()
def dispatch(
    scenarios: Scenarios = None,
    compare: Annotated[
        bool,
        typer.Option(
            "--compare",
            help="Compare the scenarios; or one, with the labels fixed and with one GPU queue.",
        ),
    ] = False,
    settings: Set = None,
    pool: Pool = None,
    target: WaitTarget = None,
    seed: Seed = 0,
    runs: Runs = 1,
    html: Html = None,
    write_scenario: WriteScenario = None,
    show_all: options.ShowAll = False,
    format: options.Format = "text",
    root: options.Root = None,
    config: options.ConfigFile = None,
    manifest: options.ManifestFile = None,
) -> int:
    """Route requests to pools by the workers' labels. Exits 1 on a violation."""
    project = options.open_project(root, config, manifest)
    for doubt in dict.fromkeys(doubts(project.fleet)):
        console.tell(f"warning: {doubt}")
    chosen = Options(
        scenarios=scenarios or (),
        compare=compare,
        seeds=range(seed, seed + runs),
        html=html,
        write_scenario=write_scenario,
        format=format,
        sweep=parse_sweep(settings or (), pool or (), target, has_queue=False),
        show_all=show_all,
    )
    page = _claim_page(chosen, root)
    sources, assumptions = _read_scenarios(chosen, root), list[str]()
    if not sources:
        draft = draft_scenario(list_workers(project.fleet, project.workloads.items))
        sources = [draft.source(str(write_scenario or "the project's scenario"))]
        assumptions += draft.assumptions
        if write_scenario:
            _save(sources[0], write_scenario, project)
    experiment = _conduct(dispatch_variants(project, sources, compare, chosen.sweep), chosen)
    return _report("Dispatcher", chosen, page, experiment._replace(assumptions=assumptions))


def _conduct(variants: "list[Variant]", chosen: Options) -> "Experiment":
    with _progress_bar() as progress:
        return conduct(variants, chosen.seeds, progress)._replace(pool_labels=chosen.sweep.labels)


def _report(
    title: str, chosen: Options, page_file: "Output | None", experiment: "Experiment"
) -> int:
    target = chosen.sweep.target
    if page_file:
        subject = ", ".join(path.name for path in chosen.scenarios) or "this project"
        subject = "recorded jobs" if experiment.recorded else subject
        page_file.write(page.render(experiment, target, f"{title}: {subject}").encode())
    if chosen.format == "json":
        for piece in document.dump(experiment, target):
            console.emit(piece)
    else:
        console.emit(text.render(experiment, target, chosen.show_all, console.style()))
    return int(cheapest(experiment, target) is None if target else experiment.violation_count > 0)


def _claim_page(chosen: Options, root: Path | None) -> "Output | None":
    """Claim the file of `--html` before the simulation, which may be long."""
    if not chosen.html:
        return None
    if chosen.write_scenario and realpath(chosen.html) == realpath(chosen.write_scenario):
        raise LabelcheckError(f"--html and --write-scenario both name {chosen.html}")
    return claim_page(chosen.html, root or find_root())


def _save(scenario: "Source", file: Path, project: "Project") -> None:
    write_scenario(file, project.tree.root, scenario.encode())


def _read_scenarios(chosen: Options, root: Path | None) -> "list[Source]":
    if len(chosen.scenarios) > 1 and not chosen.compare:
        raise LabelcheckError("several scenarios need --compare")
    if len(chosen.scenarios) > limits.SCENARIOS:
        raise LabelcheckError(f"more than the limit of {limits.SCENARIOS} scenarios")
    if chosen.scenarios and chosen.write_scenario:
        raise LabelcheckError("--write-scenario saves the project's scenario; give no SCENARIO")
    sources = []
    for path in chosen.scenarios:
        file = root / path if root and not path.exists() else path
        if not file.exists():
            raise LabelcheckError(f"{path} does not exist")
        sources.append(read_source(file, path.as_posix(), limits.TABLE_BYTES))
    return sources


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done. Only a terminal shows the bar."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Simulating", total=1)
        yield lambda share: bar.update(task, completed=share)
