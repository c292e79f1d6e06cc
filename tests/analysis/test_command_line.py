"""What a script reads from its arguments, held against argparse itself."""

import argparse

import pytest

from labelcheck.analysis.python.library import CommandLine
from labelcheck.analysis.python.process import Arguments
from labelcheck.analysis.python.values import constant, string
from labelcheck.unknowns import is_known, known_prefix


def declared(words, flags, keywords):
    line = CommandLine(["run.py", *words.split()])
    given = {key: constant(value) for key, value in keywords.items()}
    line.declare(Arguments([string(flag) for flag in flags.split()], given))
    return line.options


def parsed(words, flags, keywords):
    parser = argparse.ArgumentParser()
    parser.add_argument(*flags.split(), **keywords)
    return vars(parser.parse_known_args(words.split())[0])


@pytest.mark.parametrize(
    ("words", "flags", "keywords", "options"),
    [
        ("--gpu 3", "--gpu", {}, {"gpu": "3"}),
        ("--gpu=3", "--gpu", {"default": "0"}, {"gpu": "3"}),
        ("-v --gpu-ids 2,3", "--gpu-ids", {}, {"gpu_ids": "2,3"}),
        ("-g 3", "-g --gpu", {}, {"gpu": "3"}),
        ("-g 3", "-g", {}, {"g": "3"}),
        ("--gpu-id 3", "--gpu --gpu-id", {}, {"gpu": "3"}),
        ("--gpu 3", "--gpu", {"dest": "card"}, {"card": "3"}),
    ],
)
def test_a_given_option(words, flags, keywords, options):
    found = {name: value.text for name, value in declared(words, flags, keywords).items()}
    assert found == options == parsed(words, flags, keywords)


@pytest.mark.parametrize("words", ["", "--other 3", "-- train.py --gpu 3"])
def test_an_absent_option_has_its_default(words):
    call = (words, "--gpu", {"default": "0"})
    assert known_prefix(declared(*call)["gpu"].text) == "0" == parsed(*call)["gpu"]


def test_a_switch_does_not_take_the_next_word():
    value = declared("--wait 3", "--wait", {"action": "store_true"})["wait"]
    assert not is_known(value.text)


def test_a_wrapped_command_is_what_follows_two_dashes():
    call = ("-- pytest -x", "command", {"nargs": "+"})
    words = [item.text for item in declared(*call)["command"].items]
    assert words == ["pytest", "-x"] == parsed(*call)["command"]


@pytest.mark.parametrize(
    ("words", "subcommand", "is_called"),
    [
        ("acquire 2", "acquire", True),
        ("acquire 2", "release", False),
        ("acquire 2", "other", None),
        ("--verbose acquire", "acquire", None),
        ("", "acquire", None),
    ],
)
def test_subcommands(words, subcommand, is_called):
    line = CommandLine(["run.py", *words.split()])
    line.subcommands |= {"acquire", "release"}
    assert line.is_called(subcommand) is is_called
