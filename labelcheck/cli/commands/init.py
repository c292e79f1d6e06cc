"""`labelcheck init`."""

import os
from textwrap import indent

from labelcheck.cli import console, options, outputs
from labelcheck.config import CONFIG_NAME, find_config
from labelcheck.errors import LabelcheckError
from labelcheck.files.disk import DiskTree
from labelcheck.fix.starter import starter
from labelcheck.project import find_root
from labelcheck.report import documents
from labelcheck.report.terminal import printable


def init(where: options.ProjectOptions, format: options.Format = "text") -> int:
    """Write a configuration from what the project holds. It never overwrites one."""
    root, config = where.root or find_root(), where.config
    found = find_config(DiskTree(root))
    existing = config if config and os.path.lexists(config) else found and root / found
    if existing:
        raise LabelcheckError(f"{existing} already exists, and init never overwrites")
    file = config or root / CONFIG_NAME
    project = where._replace(root=root, config=None).open()
    output = outputs.claim(file, root, "empty", lambda old: False)
    made = starter(project)
    output.write(made.configuration.encode())
    name = project.tree.name_of(file)
    if format == "json":
        console.emit(documents.dump(path=name, **made._asdict()))
    else:
        console.emit(
            f"Wrote {printable(name)}. {made.next_steps}\n\n"
            "Add to .pre-commit-config.yaml, and run `pre-commit install`:\n\n"
            f"{indent(made.pre_commit, '    ')}\n"
            f"Add to a GitHub workflow, after the checkout:\n\n{indent(made.ci_step, '    ')}"
        )
    return 0
