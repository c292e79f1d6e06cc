from labelcheck.formats.ignores import find_ignores
from labelcheck.source import Source


def test_an_ignore_finds_the_extent_around_it_past_many_nested_ones():
    source = Source("a.yml", "job:\n" + "  step\n" * 600 + "  # labelcheck: ignore[a]\n  end\nnext")
    extents = [range(1, 604), *(range(line, line + 1) for line in range(2, 602)), range(604, 605)]
    [ignore] = find_ignores(source, lambda: extents)
    assert ignore.lines == range(1, 604)
