"""Small stand-ins for a system, frameworks and NVIDIA's wheels, laid out as the real ones are."""

import base64
from hashlib import sha256

from tests.images.from_archive.building import Image, Link, elf, fatbin, saved, tar

SITE = "usr/local/lib/python3.12/site-packages"
LIB = "usr/lib/x86_64-linux-gnu"
GPU, CPU = {"isGPUWorker": "true"}, {"isGPUWorker": "false"}


def program(*needed, interpreter="/lib64/ld-linux-x86-64.so.2", **more):
    return elf("libc.so.6", *needed, interpreter=interpreter, **more)


def kernels(*codes, ptx=(8, 4)):
    return {".nv_fatbin": fatbin(*codes or ("sm_75", "sm_80", "sm_90"), ptx=ptx)}


def libraries(folder, *sonames, **more):
    return {f"{folder}/{name}": elf(soname=name, **more) for name in sonames}


SYSTEM = {
    **libraries(LIB, "libc.so.6"),
    **{f"usr/bin/{name}": program() for name in ("sh", "bash", "find", "ldconfig", "sleep")},
    "usr/local/bin/python3.12": program(),
    "usr/local/bin/python3": Link("python3.12"),
    "usr/local/bin/python": Link("python3.12"),
    f"{SITE}/pip/__init__.py": "",
    "etc/ld.so.conf": "include /etc/ld.so.conf.d/*.conf\n",
    "etc/ld.so.conf.d/libc.conf": "# the default\n/usr/local/lib\n",
}


def wheel(name, version, files, site=SITE, requires=()):
    """Return a package's files as pip installs them."""
    record = ""
    for path, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        digest = base64.urlsafe_b64encode(sha256(data).digest()).decode().rstrip("=")
        record += f"{path},sha256={digest},{len(data)}\n"
    folder = f"{name.replace('-', '_')}-{version}.dist-info"
    metadata = f"Name: {name}\n" + "".join(f"Requires-Dist: {each}\n" for each in requires)
    own = {f"{folder}/RECORD": record, f"{folder}/METADATA": metadata}
    return {f"{site}/{path}": content for path, content in (files | own).items()}


def cudnn_front(major, soname=""):
    parts = ["ops_infer.so.8", "adv_train.so.8"] if major == 8 else ["ops.so", "adv.so"]
    strings = [f"libcudnn_{each}" for each in parts]
    return elf(soname=soname or f"libcudnn.so.{major}", runpath="$ORIGIN", strings=strings)


def cudnn(major, folder="nvidia/cudnn/lib"):
    part = "libcudnn_ops_infer.so.8" if major == 8 else "libcudnn_ops.so.9"
    return {f"{folder}/libcudnn.so.{major}": cudnn_front(major), **libraries(folder, part)}


_WHEELS = {
    "cuda-runtime": ["libcudart.so.{}"],
    "cublas": ["libcublas.so.{}", "libcublasLt.so.{}"],
    "cuda-nvrtc": ["libnvrtc.so.{}"],
    "cufft": ["libcufft.so.11"],
    "curand": ["libcurand.so.10"],
    "cusolver": ["libcusolver.so.11"],
    "cusparse": ["libcusparse.so.12"],
    "cuda-cupti": ["libcupti.so.{}"],
}
PARTS = (*_WHEELS, "cudnn")


def nvidia(*parts, cuda=12, cudnn_major=9, site=SITE):
    """Return NVIDIA's wheels of these names, or all of them."""
    files = {}
    for part in parts or PARTS:
        names = [name.format(cuda) for name in _WHEELS.get(part, ())]
        own = libraries(f"nvidia/{part.replace('-', '_')}/lib", *names) or cudnn(cudnn_major)
        files |= wheel(f"nvidia-{part}-cu{cuda}", "1.0", own, site)
    return files


def folders(*parts, site=SITE):
    return ":".join(f"/{site}/nvidia/{part.replace('-', '_')}/lib" for part in parts or PARTS)


ON_PATH = [f"LD_LIBRARY_PATH={folders()}"]


def onnxruntime(is_gpu=True, site=SITE):
    module = "onnxruntime/capi/onnxruntime_pybind11_state.cpython-312-x86_64-linux-gnu.so"
    files = {
        module: elf("libc.so.6", strings=["gpu" if is_gpu else "cpu"]),
        "onnxruntime/__init__.py": "def preload_dlls(): pass\n",
    }
    if is_gpu:
        needs = ("libcublas.so.12", "libcudart.so.12", "libcudnn.so.9")
        files["onnxruntime/capi/libonnxruntime_providers_cuda.so"] = elf(*needs, sections=kernels())
        files["onnxruntime/capi/libonnxruntime_providers_tensorrt.so"] = elf("libnvinfer.so.10")
    return wheel("onnxruntime-gpu" if is_gpu else "onnxruntime", "1.22.0", files, site)


def torch(*needs, site=SITE, sections=None):
    """Return PyPI's torch; with `needs`, another build that links those instead."""
    needs = needs or ("libcudart.so.12", "libcublas.so.12", "libcudnn.so.9")
    is_cuda = "libcudart.so.12" in needs
    rpath = ":".join(["$ORIGIN", *(f"$ORIGIN/../..{each}" for each in folders(site="").split(":"))])
    code = sections or (kernels() if is_cuda else None)
    files = {
        "torch/_C.cpython-312-x86_64-linux-gnu.so": elf("libtorch.so", rpath="$ORIGIN/lib"),
        "torch/lib/libtorch.so": elf(*needs, soname="libtorch.so", rpath=rpath, sections=code),
        "torch/__init__.py": "def _preload_cuda_deps(): CDLL()\n",
        "torch/version.py": f"cuda: Optional[str] = {'12.8' if is_cuda else None!r}\n",
    }
    return wheel("torch", "2.8.0", files, site, ["nvidia-cublas-cu12"] * is_cuda)


def tensorflow(runpath=True):
    path = ":".join(f"$ORIGIN/..{each}" for each in folders(site="").split(":")) if runpath else ""
    name = "libtensorflow_framework.so.2"
    stated = "build_info = [('cuda_version', '12.5.1'), ('cudnn_version', '9')]\n"
    files = {
        "tensorflow/python/_pywrap_tensorflow_internal.so": elf(name, runpath="$ORIGIN/.."),
        f"tensorflow/{name}": elf(soname=name, runpath=path, sections=kernels()),
        "tensorflow/python/platform/build_info.py": stated,
    }
    return wheel("tensorflow", "2.19.0", files)


def jax(has_plugin=True):
    plugin = {
        "jax_plugins/xla_cuda12/xla_cuda_plugin.so": elf(sections=kernels()),
        "jax_plugins/xla_cuda12/__init__.py": "cdll.LoadLibrary(folder / 'libcudnn.so.9')\n",
    }
    core = wheel("jaxlib", "0.6.2", {"jaxlib/_jax.so": elf()})
    return core | (wheel("jax-cuda12-pjrt", "0.6.2", plugin) if has_plugin else {})


def cupy(finds_wheels=False, site=SITE):
    loading = "load_nvidia_dynamic_lib(name)" if finds_wheels else "pass"
    files = {
        "cupy_backends/cuda/api/runtime.cpython-312-x86_64-linux-gnu.so": elf(),
        "cupy_backends/cuda/libs/cudnn.cpython-312-x86_64-linux-gnu.so": elf("libcudnn.so.8"),
        "cupy/cuda/cub.cpython-312-x86_64-linux-gnu.so": elf(sections=kernels()),
        "cupy/_environment.py": f"CDLL(path)\n{loading}\n",
    }
    return wheel("cupy-cuda12x", "13.6.0", files, site)


def ctranslate2():
    front, core = "libcudnn-463fd6d5.so.8.9.7", "libctranslate2-d3638643.so.4.4.0"
    opened = ["libcublas.so.12", "libnccl.so.2"]
    module = elf(core, rpath="$ORIGIN/../ctranslate2.libs")
    files = {
        "ctranslate2/_ext.cpython-312-x86_64-linux-gnu.so": module,
        f"ctranslate2.libs/{core}": elf(front, soname=core, strings=opened, sections=kernels()),
        f"ctranslate2.libs/{front}": cudnn_front(8, front),
    }
    return wheel("ctranslate2", "4.4.0", files)


def paddle():
    files = {
        "paddle/base/libpaddle.so": elf("libphi.so", runpath="$ORIGIN/../libs"),
        "paddle/libs/libphi.so": elf(soname="libphi.so", sections=kernels()),
        "paddle/version/__init__.py": "cuda_version = '12.0'\n",
    }
    return wheel("paddlepaddle-gpu", "2.6.2", files)


def save(project, *layers, file="image.tar", **fields):
    """Write an archive of the system with these layers, labelled for the gpu queue by default."""
    project.write({file: tar(saved(Image(SYSTEM, *layers, **{"Labels": GPU, **fields})))})
    return file


class Inspected:
    """What `inspect` says of one image."""

    def __init__(self, document):
        self.findings, self.hints = document["findings"], document["hints"]
        (self.image,) = document["images"]
        self.rules = [each["rule"] for each in self.findings]
        self.hinted = [each["rule"] for each in self.hints]
        self.loads = {each["name"]: each["loads"] for each in self.image["frameworks"]}
        self.missing = {name for each in self.image["frameworks"] for name in each["missing"]}

    @property
    def is_sound(self):
        is_quiet = not (self.findings or self.hints or self.image["not_judged"])
        return is_quiet and all(self.loads.values())


def inspect(project, *layers, options=(), **fields):
    return Inspected(project.json("inspect", save(project, *layers, **fields), *options))
