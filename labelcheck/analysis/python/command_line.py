"""Models how argparse reads a script's arguments."""

from collections.abc import Sequence

from labelcheck.analysis.python.process import Arguments
from labelcheck.analysis.python.values import NONE, Value, sequence, string
from labelcheck.unknowns import derived

NAMESPACE = Value(derived("arguments"), name="argparse.Namespace")


class CommandLine:
    def __init__(self, argv: Sequence[str]) -> None:
        self.argv = argv
        self.options: dict[str, Value] = {}
        self.subcommands: set[str] = set()

    def is_called(self, subcommand: str) -> bool | None:
        """Return whether this subcommand is the one given; None if either is not a subcommand."""
        first = "".join(self.argv[1:2])
        return first == subcommand if {first, subcommand} <= self.subcommands else None

    def declare(self, arguments: Arguments) -> None:
        """Model `add_argument`. No value is certain, since an action or a type may change it."""
        flags = [each.text for each in arguments.positional]
        naming = next((flag for flag in flags if flag.startswith("--")), "".join(flags[:1]))
        implied = naming.lstrip("-").replace("-", "_")
        name = arguments.keywords.get("dest", string(implied)).text
        if implied in flags and "nargs" in arguments.keywords and "--" in self.argv:
            self.options[name] = sequence(map(string, self.argv[self.argv.index("--") + 1 :]))
            return
        given = self._given(flags) if "action" not in arguments.keywords else None
        default = arguments.keywords.get("default", NONE)
        if given is not None:
            self.options[name] = Value(given)
        elif default != NONE:
            self.options[name] = Value(default.text + derived(name))
        else:
            self.options[name] = Value(derived(name, *self.argv))

    def _given(self, flags: Sequence[str]) -> str | None:
        """Return the value that the command line gives to one of these flags."""
        for word, following in zip(self.argv, (*self.argv[1:], None), strict=True):
            if word == "--":  # the rest are operands, such as a wrapped command
                break
            flag, equals, value = word.partition("=")
            if flag in flags and flag.startswith("-"):
                return value if equals else following
        return None
