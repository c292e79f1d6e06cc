"""`labelcheck rules`."""

import re
from typing import Annotated

import typer

from labelcheck.cli import console, options
from labelcheck.errors import LabelcheckError, did_you_mean
from labelcheck.report import documents
from labelcheck.rules.catalogue import all_rules

_LINK = re.compile(r"\[([^\]]+)\]\([^)]+\)")  # in Markdown


def _rule_names(incomplete: str) -> list[str]:
    return [name for name in all_rules() if name.startswith(incomplete)]


def rules(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="The rule to explain.", autocompletion=_rule_names),
    ] = None,
    format: options.Format = "text",
) -> int:
    """List the rules, or explain one."""
    known, style = all_rules(), console.style()
    if name is not None and name not in known:
        raise LabelcheckError(f"there is no rule `{name}`{did_you_mean(name, known)}")
    chosen = [known[name]] if name else list(known.values())
    if format == "json":
        fields = ("name", "severity", "summary", "documentation")
        listed = [{field: getattr(rule, field) for field in fields} for rule in chosen]
        console.emit(documents.dump(rules=listed))
    elif name:
        rule = chosen[0]
        console.emit(f"{style(rule.name, 'bold')} ({rule.severity})\n\n{rule.documentation}\n")
    else:
        rows = ((rule.name, rule.severity, _LINK.sub(r"\1", rule.summary)) for rule in chosen)
        console.emit(style.table(("RULE", "SEVERITY", "WHEN"), rows))
    return 0
