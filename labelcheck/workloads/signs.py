"""What a container's command, environment and names say of its need for a GPU."""

import re
from collections.abc import Iterable, Sequence

from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.build import Written
from labelcheck.knowledge.hardware_names import hardware_in
from labelcheck.unknowns import show
from labelcheck.workloads.model import Signs

_SHELL = re.compile(r"^(?:\S*/)?(?:ba|z|da)?sh\s+-\w*c\s+[\"']?")


def search(table: str, name: str, text: str) -> re.Match[str] | None:
    """A pattern of `data/workloads.toml`."""
    return re.search(load_data("workloads")[table][name], text, re.IGNORECASE)


def signs_of(
    command: Sequence[Written], environment: Sequence[Written], names: Iterable[Note]
) -> Signs:
    """`environment` holds `NAME=value`. `names` are those of the workload and its file."""
    line = _SHELL.sub("", " ".join(" ".join(word.text for word in command).split()))

    def variable(name: str) -> Note | None:
        found = (each for each in environment if search("environment", name, each.text))
        return next((Note(each.span, f"it sets {show(each.text)}") for each in found), None)

    said = [(hardware_in(name.message), name) for name in names]
    kind, name = next((each for each in said if each[0]), (None, None))
    named = name._replace(message=f"`{name.message}` says that it is for a GPU") if name else None
    flag = search("command", "demands", line)
    is_modest = (
        search("command", "needs_none", line)
        or search("command", "idles", line)
        or any(search("names", "needs_none", name.message) for _, name in said)
    )
    return Signs(
        demand=Note(command[-1].span, f"its command has `{flag[0]}`")
        if flag
        else variable("demands"),
        expectation=named if kind == "gpu" else variable("expects"),
        excuse="it is set up to do without one"
        if kind == "cpu" or (is_modest and not flag) or variable("needs_none")
        else "",
        has_other_use=bool(
            search("command", "adds_to_image", line)
            or search("command", "idles", line)
            or variable("not_for_computing")
        ),
        has_command=bool(line) and not line.startswith("-"),  # flags go to the image's own program
    )


def is_commented_out(system: str, node: Node, key: Node | None = None) -> bool:
    """Whether a comment in a block, or right after it, holds a request for whoever wants one."""
    source, lines = node.source, node.lines(key)
    end = lines.stop
    while end <= len(source.line_starts) and source.line(end).strip()[:1] in ("", "#"):
        end += 1
    return any(search(system, "commented", source.line(at)) for at in range(lines.start, end))


def request_to_paste(system: str, platform: str = "") -> str:
    """Indented, for the end of a cure."""
    requests: dict[str, str] = load_data("workloads")["requests"][system]
    return "".join(f"\n  {line}" for line in requests.get(platform, requests["CUDA"]).split("\n"))
