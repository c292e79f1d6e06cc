"""What a container's command, environment and names say about its need for a GPU."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache

from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.build import Written
from labelcheck.knowledge.gpu_words import hardware_in, is_ambiguous
from labelcheck.knowledge.workloads import search
from labelcheck.reasons import Reason, Why
from labelcheck.source import Source, Span
from labelcheck.unknowns import show
from labelcheck.workloads.model import Signs, Workload

_SHELL = re.compile(r"^(?:\S*/)?(?:ba|z|da)?sh\s+-\w*c\s+(?:--\s+)?[\"']?")


def name_of_file(path: str) -> Written:
    return Written(posixpath.basename(path), Span.of_file(path))


def with_signs(
    workload: Workload,
    command: Sequence[Node],
    environment: Sequence[Written],
    names: Sequence[Written],
) -> Workload:
    """Return the workload with its signs, and with any exemption that they give.

    `environment` holds `NAME=value`. `names` are those of the workload, and last that of its file.
    """
    line = _SHELL.sub("", " ".join(" ".join(word.text for word in command).split()))

    def variable(pattern: str) -> Note | None:
        found = (each for each in environment if search("environment", pattern, each.text))
        return next((Note(each.span, f"it sets {show(each.text)}") for each in found), None)

    flag = search("command", "demands", line)
    demand = Note(command[-1].span, f"its command has `{flag[0]}`") if flag else variable("demands")
    name = next((each for each in names if hardware_in(each.text)), None)
    selection = variable("selects")
    expectation = selection
    if name and hardware_in(name.text) == "gpu":
        expectation = Note(name.span, f"`{name.text}` says that it is for a GPU")
    server = search("command", "servers", line)
    signs = Signs(
        demand,
        expectation,
        statement=_statement(names),
        selection=selection,
        server=Note(command[-1].span, f"it runs `{server[0]}`") if server else None,
        has_arguments=bool(search("command", "arguments", line)),
        is_in_cpu_file=hardware_in(names[-1].text) == "cpu",
        has_command=bool(line) and not line.startswith("-"),  # Flags go to the image's program.
    )
    workload = workload._replace(signs=signs)
    is_idle = search("command", "idles", line)
    if workload.request and (workload.request.use != "compute" or variable("not_for_computing")):
        return workload._replace(exemption=Reason(Why.GPU_NOT_FOR_COMPUTING))
    if workload.request and (is_idle or search("command", "adds_to_image", line)):
        return workload._replace(exemption=Reason(Why.RUNS_MORE_THAN_IMAGE))
    if (name and hardware_in(name.text) == "cpu") or variable("needs_none"):
        return workload.exempted(Why.SET_UP_WITHOUT_GPU)
    is_chore = (is_idle or search("command", "needs_none", line)) and not flag
    is_named_for_chore = any(search("names", "needs_none", each.text) for each in names)
    does_not_compute = is_chore or (is_named_for_chore and not demand)
    return workload.exempted(Why.DOES_NOT_COMPUTE if does_not_compute else None)


def _statement(names: Sequence[Written]) -> Note | None:
    """Return the name that states a GPU. In a workload's own name, only the last word counts."""
    for name in names:
        is_stated = hardware_in(name.text, suffix_only=name is not names[-1]) == "gpu"
        if is_stated and not is_ambiguous(name.text):
            return Note(name.span, f"`{name.text}` says that it is for a GPU")
    return None


@lru_cache(maxsize=1)  # The items of a list may share one long line.
def has_commented_request(kind: str, source: Source, lines: range) -> bool:
    """Return whether a comment in these lines, or right after them, holds a request."""
    end = lines.stop
    while end <= len(source.line_starts) and source.line(end).strip()[:1] in ("", "#"):
        end += 1
    return any(search(kind, "commented", source.line(at)) for at in range(lines.start, end))
