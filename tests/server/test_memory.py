"""What a long session keeps. Objects are counted, because a process's size is noisy."""

import gc
import sys

from pygls.workspace import TextDocument

from labelcheck.server.buffers import Buffer
from labelcheck.server.checking import LiveProject, Settings
from labelcheck.server.memory import Housekeeper
from tests.server.samples import ON_CPU, SLIM, WORKER


def test_edits_leave_nothing_behind(project):
    file = project.write({WORKER: SLIM + ON_CPU}).root / WORKER
    live, housekeeper, blocks = LiveProject(project.root, Settings()), Housekeeper(), []
    try:
        for number in range(401):
            commands = " && ".join(f"pip install torch==2.{number}.{n}" for n in range(10))
            document = TextDocument(file.as_uri(), f"{SLIM}RUN {commands}\n{ON_CPU}")
            live.look_at_disk()
            assert live.update([Buffer(document, file, file, file, project.root)])
            assert live.check.summary.startswith("Checked 1 worker")
            housekeeper.tidy()
            blocks.append(sys.getallocatedblocks())
    finally:
        gc.unfreeze()
    # Caches that are never cleared would keep nearly 400 blocks for each of these 300 edits.
    assert blocks[400] - blocks[100] < 30 * 300
