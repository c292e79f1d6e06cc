import pytest
from packaging.version import Version

from labelcheck.knowledge.cards import amd_target, architectures, find_gpu, support


@pytest.mark.parametrize(
    ("text", "capability"),
    [
        ("RTX5090", "12.0"),
        ("NVIDIA GeForce RTX 4070 Ti SUPER", "8.9"),
        ("3080ti", "8.6"),
        ("nvidia-l4", "8.9"),
        ("nvidia-tesla-t4", "7.5"),
        ("NVIDIA-A100-SXM4-80GB", "8.0"),
        ("A6000", "8.6"),
        ("RTX 6000 Ada Generation", "8.9"),
        ("RTX 6000", None),  # three generations have one
        ("", None),
    ],
)
def test_a_card_is_found_however_it_is_written(text, capability):
    gpu = find_gpu(text)
    assert (gpu and gpu.capability) == capability


def test_amd_cards_have_targets():
    assert amd_target("AMD Instinct MI300X") == "gfx942"
    assert amd_target("Radeon RX 7900 XTX") == "gfx1100"
    assert amd_target("T4") == ""


@pytest.mark.parametrize(
    ("compiled", "card", "expected"),
    [
        ("7.5;8.9", "T4", "native"),
        ("86", "L4", "native"),
        ("89", "T4", "none"),
        ("8.6", "A100", "none"),
        ("8.6+PTX", "H100", "ptx"),
        ("sm_120", "RTX 5090", "native"),
        ("10.0a", "B300", "none"),
        ("80-virtual", "A100", "ptx"),
        ("Ampere 7.0", "A10", "unknown"),
        ("", "A10", "unknown"),
    ],
)
def test_compiled_code_runs_on_some_cards(compiled, card, expected):
    assert support(compiled, find_gpu(card)) == expected


@pytest.mark.parametrize(
    ("version", "cuda", "card", "expected"),
    [
        ("2.6.0", (12, 4), "RTX 5090", "none"),
        ("2.7.0", (12, 8), "RTX 5090", "native"),
        ("2.10.0", (12, 8), "V100", "native"),
        ("2.11.0", (12, 8), "V100", "none"),
    ],
)
def test_torchs_builds_hold_some_architectures(version, cuda, card, expected):
    assert support(architectures("torch", Version(version), cuda), find_gpu(card)) == expected
