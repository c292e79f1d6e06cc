"""The `labelcheck` command, and its one error boundary."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from inspect import Signature, signature
from typing import Annotated

import typer

from labelcheck import __version__
from labelcheck.cli import cache, console
from labelcheck.errors import LabelcheckError
from labelcheck.masking import forget_secrets

CANNOT_RUN, INTERRUPTED, OUTPUT_CLOSED = 2, 130, 141
# Each is a module in `commands/`: a command or a subcommand is the function of its name.
_COMMANDS = (
    *("check", "inspect", "diff", "fix", "explain", "workers", "images", "workloads", "jobs"),
    *("move", "history", "rules", "init", "server"),
)
_GROUPS = {"manifest": ["sync"], "simulate": ["queue", "dispatch"]}


def _exit_with(status: int, **options: object) -> None:
    raise typer.Exit(status)


def _show_version(wanted: bool) -> None:
    if wanted:
        console.emit(f"labelcheck {__version__}\n")
        raise typer.Exit


def _labelcheck(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find CPU and GPU work that would run on the wrong hardware.

    Start with `labelcheck check`, in your project.

    Exit status: 0 if there are no errors, 1 if there are, and 2 if labelcheck could not run.
    """


def _application(first_argument: str) -> typer.Typer:
    """Build the command line. For a quick start, only the command that is called is loaded."""
    app = typer.Typer(
        name="labelcheck",
        callback=_labelcheck,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        result_callback=_exit_with,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    names = (*_COMMANDS, *_GROUPS)
    is_chosen = first_argument in (*names, "--version")
    for name in (name for name in names if name == first_argument or not is_chosen):
        module = import_module(f"labelcheck.cli.commands.{name}")
        parent = app
        if name in _GROUPS:
            parent = typer.Typer(help=module.HELP, no_args_is_help=True)
            app.add_typer(parent, name=name)
        for function in _GROUPS.get(name, [name]):
            parent.command()(_with_option_tuples(getattr(module, function)))
    return app


def _with_option_tuples(command: Callable[..., int]) -> Callable[..., int]:
    """Let a command take NamedTuples of options, whose fields Typer sees as parameters."""
    own = signature(command).parameters.values()
    groups = {each.name: each.annotation for each in own if hasattr(each.annotation, "_fields")}

    @wraps(command)
    def run(**values: object) -> int:
        filled = {name: group(*map(values.pop, group._fields)) for name, group in groups.items()}
        return command(**filled, **values)

    parameters = [each for each in own if each.name not in groups]
    for group in groups.values():
        parameters += signature(group).parameters.values()
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return run


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. By default the arguments are the process's."""
    forget_secrets()
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        application = _application(arguments[0] if arguments else "")
        with cache.at_end:
            typer.main.get_command(application).main(arguments, prog_name="labelcheck")
    except SystemExit as done:
        return done.code if isinstance(done.code, int) else CANNOT_RUN
    except KeyboardInterrupt:
        return INTERRUPTED
    except console.OutputClosed:
        return OUTPUT_CLOSED
    except LabelcheckError as error:
        console.tell(f"labelcheck: error: {error}")
    except Exception as error:
        if os.environ.get("LABELCHECK_DEBUG"):
            raise
        console.tell(f"labelcheck: internal error: {error!r}")
        console.tell("This is a bug in labelcheck. Set LABELCHECK_DEBUG=1 to see the traceback.")
    return CANNOT_RUN
