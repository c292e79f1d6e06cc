import pytest

from labelcheck.knowledge.cuda import CudaNeed
from labelcheck.knowledge.releases import import_names, is_listed, resolve


@pytest.mark.parametrize(
    ("request_", "version", "cuda", "cudnn"),
    [
        (("onnxruntime-gpu", "", "3.10"), "1.23.2", (12,), 9),
        (("onnxruntime_GPU", "<1.19"), "1.18.1", (11,), 8),
        (("onnxruntime-gpu", "==1.99.0"), "1.99.0", (13,), 9),
        (("ctranslate2", ">=4.0,<4.5"), "4.4.0", (12,), 8),
        (("ctranslate2", "==3.20.0", "3.13"), "3.20.0", (11,), 8),
        (("tensorflow", "==2.2.3"), "2.2.3", (10, 1), 7),
        (("tensorflow", "", "3.8"), "2.13.1", (11, 8), 8),
        (("tensorflow", "==1.15.5"), "1.15.5", None, None),
        (("torch", "==2.3.*"), "2.3.1", (12, 1), 8),
        (("torch", "", "3.9"), "2.8.0", (12, 8), 9),
        (("torch", "", "", "cu124"), "2.6.0", (12, 4), 9),
        (("torch", "==1.10.0+cu113"), "1.10.0+cu113", (11, 3), 8),
        (("torch", "==2.7.1", "", "cpu"), "2.7.1", None, None),
        (("torchvision", "", "3.10", "cu121"), "0.20.1", None, None),
        (("torchvision", "", "3.8"), "0.19.1", None, None),
        (("jaxlib", "==0.1.71+cuda111"), "0.1.71+cuda111", (11, 1), 8),
        (("jaxlib", "==0.4.29+cuda12.cudnn91"), "0.4.29+cuda12.cudnn91", (12,), 9),
    ],
)
def test_the_newest_release_that_fits_is_picked(request_, version, cuda, cudnn):
    release = resolve(*request_)
    assert str(release.version) == version
    assert (release.cuda and release.cuda.version, release.cudnn) == (cuda, cudnn)


@pytest.mark.parametrize(
    "request_",
    [
        ("flask",),
        ("torch", "==0.4.1"),
        ("torch", "==$VERSION"),
        ("torch", "", "three"),
        ("torch", "==2.8.0", "", "cu118"),
        ("tensorflow", "", "3.14"),
    ],
)
def test_there_is_no_answer_where_nothing_is_known_to_fit(request_):
    assert resolve(*request_) is None


def test_a_release_says_how_it_was_arrived_at():
    newest, later = resolve("torch"), resolve("torch", "==2.99.0")
    assert (newest.is_pinned, newest.is_assumed) == (False, False)
    assert (later.is_pinned, later.is_assumed) == (True, True)


def brought(name, specifier="", extras=()):
    return [str(each) for each in resolve(name, specifier).dependencies(extras)]


def test_extras_come_and_go():
    assert "jaxlib==0.4.25+cuda12.cudnn89" in brought("jax", "==0.4.25", extras=["cuda12_pip"])
    assert brought("jax", extras=["cuda12_pip", "cuda11"]) == ["jaxlib"]
    assert brought("tensorflow", "==2.13.0", extras=["and-cuda"]) == []
    assert brought("cupy-cuda11x", extras=["ctk"]) == []


def test_dependencies_depend_on_the_release():
    assert brought("torchvision", "==0.19.0") == ["torch==2.4.0"]
    assert "ctranslate2<4,>=3.10" in brought("faster-whisper", "==0.5.1")


def test_names():
    assert is_listed("Pyannote.Audio") and not is_listed("flask")
    assert import_names("onnxruntime-gpu") == ("onnxruntime",)
    assert import_names("flask-cors") == ("flask_cors",)


@pytest.mark.parametrize(
    ("need", "supplied", "is_met"),
    [
        (CudaNeed((12, 5)), (12, 1), True),
        (CudaNeed((12,)), (11, 8), False),
        (CudaNeed((10, 1)), (10, 2), False),
        (CudaNeed((10, 1)), (10,), True),
        (CudaNeed((11, 0), exact=True), (11, 2), False),
    ],
)
def test_minor_versions_stand_in_for_each_other_from_cuda_11(need, supplied, is_met):
    assert need.is_met_by(supplied) is is_met
