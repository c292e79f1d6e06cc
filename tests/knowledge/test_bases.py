"""What the table says of a base does not depend on the words that describe it."""

import pytest

from labelcheck.knowledge.bases import classify


@pytest.mark.parametrize(
    ("name", "has_conda"),
    [("continuumio/miniconda3", True), ("conda/miniconda3", True), ("python:3.12", False)],
)
def test_which_bases_have_conda(name, has_conda):
    assert classify(name, {}).has_conda == has_conda


def test_a_configured_base_keeps_its_vendor():
    assert classify("rocm/pytorch:latest", {"rocm/*": "gpu"}).vendor == "amd"
