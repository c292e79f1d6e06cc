"""Gathers the builds that a project describes, from every source."""

from functools import partial

from labelcheck.builds.bake import BakeSource
from labelcheck.builds.compose import ComposeSource
from labelcheck.builds.configuration import ConfigurationSource
from labelcheck.builds.model import BuildFile
from labelcheck.builds.scripts import MakeSource, ScriptSource
from labelcheck.builds.source import BuildFiles
from labelcheck.builds.workflows import WorkflowSource
from labelcheck.files.reads import RunUnit

# The configuration comes first, because it overrides the others.
SOURCES = (ConfigurationSource, ComposeSource, BakeSource, ScriptSource, MakeSource, WorkflowSource)


def read_build_files(files: BuildFiles, run_unit: RunUnit) -> list[BuildFile]:
    """Read each file that describes builds as a unit, unless an earlier file includes it."""
    results, included = [], set[str]()
    for source in SOURCES:
        for path in source.paths(files):
            if path not in included:
                read = partial(source(files).read, path)
                results.append(run_unit("build file", (source.name, path), read))
                included |= results[-1].included
    return results
