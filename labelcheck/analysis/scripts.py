"""Program text in any language, and positions in it."""

from collections.abc import Callable
from typing import NamedTuple

from labelcheck.source import Source, Span


class Script(NamedTuple):
    """Program text, with a function that maps its offsets back to a file."""

    text: str
    locate: Callable[[int, int], Span]
    name: str = "bash"  # its `$0`

    @classmethod
    def of_file(cls, source: Source, name: str) -> "Script":
        text = source.text.replace("\r", "\n") if source.newline == "\r" else source.text
        return cls(text, source.span, name)

    def nested(self, text: str, start: int, end: int) -> "Script":
        """Return a script for `text`, which came from between two offsets, as in `bash -c text`."""

        def locate(inner_start: int, inner_end: int) -> Span:
            # Expansion has moved everything, so search the outer text for the same words.
            line = text[inner_start:inner_end].partition("\n")[0]
            for needle in (line, line.partition(" ")[0]):
                found = self.text.find(needle, start, end) if needle else -1
                if found >= 0:
                    return self.locate(found, found + len(needle))
            return self.locate(start, end)

        return Script(text, locate, self.name)


class Call(NamedTuple):
    """A link in the chain that leads to a command: a script, function or nested shell."""

    script: Script
    start: int
    end: int
    callee: str

    @property
    def span(self) -> Span:
        return self.script.locate(self.start, self.end)
