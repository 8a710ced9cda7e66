"""The backend fixture. `--backend NAME` picks backends, and makes a missing one an error."""

import functools
import importlib
import os
import sys
from pathlib import Path

import pytest

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "3")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave CuPy some of the GPU
os.environ.setdefault("MPLBACKEND", "agg")
os.environ.pop("MCXP_BACKEND", None)
sys.path.append(str(Path(__file__).parents[1] / "bench"))  # for the GPU's list of works

import mcxp

collect_ignore = ["cupy_interface.py"]  # it imports the real CuPy

BACKENDS = ("numpy", "strict", "jax", "cupy", "jax-gpu")
ON_REQUEST = ("cuda-host",)  # CuPy's backend with its kernels built for the host


def pytest_addoption(parser):
    parser.addoption("--backend", action="append", choices=BACKENDS + ON_REQUEST)


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", metafunc.config.option.backend or BACKENDS, indirect=True)


def pytest_collection_modifyitems(config, items):
    """Tests that use no backend belong to NumPy's run."""
    if config.option.backend and "numpy" not in config.option.backend:
        items[:] = [item for item in items if "backend" in getattr(item, "fixturenames", ())]


@functools.cache
def _resolve(name):
    """The `backend` argument for a name, or the error that says why there is none."""
    try:
        if name == "strict":
            return importlib.import_module("array_api_strict")
        if name == "cuda-host":
            return importlib.import_module("cuda_host").backend()
        library = name.removesuffix("-gpu")
        with mcxp.use_backend(library):
            pass
        if library == "jax":
            on_gpu = importlib.import_module("jax").default_backend() != "cpu"
            if on_gpu != (name == "jax-gpu"):
                raise mcxp.BackendError(
                    "JAX runs on a GPU here; set JAX_PLATFORMS=cpu" if on_gpu else "JAX has no GPU"
                )
        return library
    except (ImportError, mcxp.BackendError) as error:
        return error


@pytest.fixture
def backend(request):
    found = _resolve(request.param)
    if isinstance(found, Exception):
        (pytest.fail if request.config.option.backend else pytest.skip)(str(found))
    if request.param == "cuda-host":
        request.getfixturevalue("cupy")
    return found


@pytest.fixture
def cupy():
    """The stand-in for CuPy, which ``import cupy``, backend="cupy" and "auto" then find."""
    cuda_host = importlib.import_module("cuda_host")
    if reason := cuda_host.missing(nvrtc=False):
        pytest.skip(reason)
    with cuda_host.installed() as module:
        yield module
