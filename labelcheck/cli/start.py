"""The process's entry point, which skips work that a short run does not need.

Each figure below is a share of a whole `check`'s CPU time, on projects of 1 to 1,000 workers.
"""

import gc
import os
import sys
import warnings
from contextlib import suppress
from typing import Any, NoReturn


def run() -> NoReturn:
    # Almost all that a run allocates lives to its end, yet looking for garbage takes 3 to 6%.
    gc.set_threshold(2_000_000, 20, 100)
    # Beautiful Soup only decodes text for us. Loading its optional libraries takes 5 to 20%.
    unused: dict[str, Any] = dict.fromkeys(("soupsieve", "charset_normalizer", "chardet", "lxml"))
    sys.modules.update(unused)
    warnings.filterwarnings("ignore", module="bs4")
    try:
        from labelcheck.cli import processes  # here, so that Ctrl-C while they load is caught
        from labelcheck.cli.app import main

        processes.owns_process = True
        # CPython keeps frames in 16 kB chunks, and maps and unmaps one whenever a call crosses a
        # boundary. That takes up to 30% in our deep interpreters. One oversized frame at the bottom
        # makes it allocate a 2 MB chunk, whose free half then holds all the others.
        main.__code__ = main.__code__.replace(co_stacksize=2**17)
        status = main()
    except KeyboardInterrupt:
        status = 130
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    if sys.gettrace() or sys.getprofile():  # such tools report as the interpreter shuts down
        sys.exit(status)
    os._exit(status)  # freeing every model and module one by one takes 6 to 13%
