"""What a Kubernetes container is told to run."""

import re

from labelcheck import limits
from labelcheck.files.yamlfile import Node
from labelcheck.formats.build import Written
from labelcheck.formats.launch import Launch
from labelcheck.unknowns import unknown

_REFERENCE = re.compile(r"\$\$|\$\(([A-Za-z_][\w.-]*+)\)")


def launch_of(container: Node, deployment: tuple[str, ...]) -> Launch:
    variables: dict[str, str] = {}
    has_unseen_variables = bool(container.items_at("envFrom"))

    def referred(match: re.Match[str]) -> str:
        if not match[1]:
            return "$"
        value = variables.get(match[1], unknown(match[1]) if has_unseen_variables else match[0])
        return value if len(value) <= limits.QUOTED_CHARS else unknown(match[1])

    def words(key: str) -> tuple[Written, ...] | None:
        items = container.items_at(key)
        return tuple(Written(_REFERENCE.sub(referred, e.text), e.span) for e in items) or None

    for each in container.items_at("env"):
        name, value = each.text_at("name"), _REFERENCE.sub(referred, each.text_at("value"))
        variables[name] = unknown(name) if each.get("valueFrom") else value
    return Launch(
        deployment=deployment,
        entrypoint=words("command"),
        command=words("args"),
        variables=variables,
        has_unseen_variables=has_unseen_variables,
        workdir=container.text_at("workingDir"),
        mounts=tuple((e.text_at("mountPath"), None) for e in container.items_at("volumeMounts")),
    )
