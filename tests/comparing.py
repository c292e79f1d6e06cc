"""What the tests that compare labelcheck with a real program share."""

import json
import subprocess

from labelcheck.unknowns import split_at_holes


def printed(command, folder, environment=()):
    """A program's JSON output, or None if it refuses its input. It sees no other variable."""
    variables = {"HOME": str(folder), **dict(environment)}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    print(done.stderr[-300:])  # shown if the test fails
    return None if done.returncode else json.loads(done.stdout)


def fits(ours, real):
    """Whether our text is the real one, but for what its holes stand for."""
    first, *rest = split_at_holes(ours)
    if not rest or not real.startswith(first):
        return ours == real
    real = real.removeprefix(first)
    for part in rest[:-1]:
        if part not in real:
            return False
        real = real[real.index(part) + len(part) :]
    return real.endswith(rest[-1])


def some(random, choices, most):
    return random.sample(choices, random.randint(0, min(most, len(choices))))
