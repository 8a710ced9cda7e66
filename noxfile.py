"""Checks and benchmarks. Plain `nox` runs all that needs no GPU and no quiet machine."""

import os

import nox

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "uv|virtualenv"

PROJECT = nox.project.load_toml()
PYTEST = ("pytest", "-q", "-n", "auto", "--maxprocesses", "8")
CUDA_TESTS = ("tests/test_cuda.py", "tests/test_stand_in.py")
CORE_TESTS = ("estimators", "stopping", "checkpoints", "bootstrap", "distributions", "cli")


def install(session, package, *groups):
    session.install("-e", package, *nox.project.dependency_groups(PROJECT, *groups))


@nox.session
def lint(session):
    """Style, and that imports only point down the layers."""
    install(session, ".", "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")


@nox.session
def types(session):
    session.install("-e", ".[files,plot]", "mypy")
    session.run("mypy")


@nox.session
@nox.parametrize("backend", ["numpy", "strict", "jax"], ids=["numpy", "strict", "jax"])
def tests(session, backend):
    """One backend's tests. NumPy's run has those that need no backend, and the docs' code."""
    install(session, ".[jax,dask,files,plot]", "test")
    arguments = ["--backend", backend, *(f"--ignore={x}" for x in CUDA_TESTS), *session.posargs]
    session.run(*PYTEST, *arguments, env={"JAX_PLATFORMS": "cpu"})


@nox.session
def minimal(session):
    """A wheel with no extras works outside the checkout, and so it does without llvmlite."""
    session.install(".", "pytest")
    check = session.invoked_from + "/tests/test_minimal.py"
    session.chdir(session.create_tmp())
    session.run("mcxp", "pi", "--n", "1e6", "--seed", "1")
    session.run("pytest", "-q", "--noconftest", "-c", os.devnull, "--rootdir", ".", check)


@nox.session(name="cuda-check")
def cuda_check(session):
    """Compile every kind of CUDA kernel with NVRTC, and run it on the host. Needs g++."""
    install(session, ".[jax,dask,files,plot]", "test", "cuda-check")
    env = {"MCXP_REQUIRE_CUDA_CHECK": "1", "JAX_PLATFORMS": "cpu"}
    session.run(*PYTEST, *CUDA_TESTS, env=env)
    session.run(*PYTEST, "--backend", "cuda-host", env=env)


@nox.session
def oldest(session):
    """The core's tests on the oldest versions that pyproject.toml allows."""
    session.install("--resolution", "lowest-direct", "-e", ".[files,plot]")
    session.install("pytest", "pytest-xdist", "hypothesis")
    session.run(*PYTEST, "--backend", "numpy", *(f"tests/test_{name}.py" for name in CORE_TESTS))


@nox.session
def torch(session):
    """PyTorch's tensors as data. A build for the CPU is used if pip's settings point to one."""
    links = os.environ.get("PIP_FIND_LINKS")
    session.install("-e", ".", "pytest", "torch==2.13.0", *(["-f", links] if links else []))
    session.run("pytest", "-q", "--backend", "numpy", "-k", "torch", "tests/test_bootstrap_data.py")


@nox.session(default=False)
def gpu(session):
    """The tests and benchmarks on an NVIDIA GPU. For a CUDA 12 driver, add `-- 12`."""
    (version,) = session.posargs or ["13"]
    install(session, f".[cuda{version}]", "test", "cuda-check")
    session.install(f"jax[cuda{version}]")
    session.run("python", "bench/gpu.py")


@nox.session(default=False)
def bench(session):
    """The CPU suite, which writes docs/benchmarks.md. Words after `--` pick rows to print."""
    install(session, ".[jax,dask,files,plot]", "bench")
    session.run("python", "bench/run.py", *session.posargs)
