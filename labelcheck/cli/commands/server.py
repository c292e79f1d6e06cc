"""`labelcheck server`."""

import sys
from typing import Annotated

import typer

from labelcheck.cli import options
from labelcheck.errors import LabelcheckError


def server(
    where: options.ProjectOptions,
    baseline: options.Baseline = None,
    # VS Code's client library adds this option, and standard input is the only transport.
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = False,
) -> int:
    """Run the language server, which shows findings in an editor.

    It speaks the Language Server Protocol on standard input and output, and writes no file.
    A relative FILE starts at the project's root.
    """
    if sys.stdin is None or sys.stdout is None or sys.stdin.isatty():
        raise LabelcheckError(
            "the server must be started by an editor; in a terminal, run `labelcheck check`"
        )
    if where.root and not where.root.is_dir():
        raise LabelcheckError(f"the root {where.root} is not a folder")
    # No other command loads pygls, not even --help.
    from labelcheck.server.checking import Settings
    from labelcheck.server.protocol import serve

    return serve(Settings(where.root, where.config, where.manifest, baseline))
