"""The stand-in for CuPy is as strict as CuPy, and offers nothing that CuPy lacks."""

import importlib.util
import inspect
import os
from functools import reduce

import numpy as np
import pytest
from cupy_arrays import INTERFACE
from scipy import stats
from support import output_of

REFUSED = {
    "conversion": np.asarray,
    "SciPy": stats.norm.cdf,
    "a host operand": lambda x: x + np.ones(3),
    "a host operand first": lambda x: np.ones(3) * x,
    "a list as an operand": lambda x: x + [1, 2, 3],  # noqa: RUF005
    "a host output": lambda x: np.exp(x, out=np.ones(3)),
    "a host argument": lambda x: np.where(x > 1, x, np.ones(3)),
    "indexing a host array": lambda x: np.ones(3)[x.astype(int)],
    "assigning a host array": lambda x: x.__setitem__(slice(None), np.ones(3)),
    "a function that it lacks": lambda x: np.nanquantile(x, 0.5),
    "a keyword that it lacks": lambda x: np.sum(x, initial=1),
    "a reduction as an integer": lambda x: range(x.argmax()),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_refuses(cupy, name):
    REFUSED[name](np.arange(3.0))
    with pytest.raises((TypeError, IndexError)):
        REFUSED[name](cupy.arange(3.0))


def test_its_arrays_are_not_numpys(cupy):
    total = np.sum(cupy.arange(3.0))
    assert type(total) is cupy.ndarray and total.shape == () and float(total) == 3
    assert not isinstance(total, np.ndarray) and not hasattr(total, "__array_namespace__")


def test_its_names_and_keywords_are_those_of_the_real_package():
    if not importlib.util.find_spec("cupy"):
        (pytest.fail if os.environ.get("MCXP_REQUIRE_CUDA_CHECK") else pytest.skip)("no CuPy")
    lines = output_of(
        "import cupy_interface; print(*map(' '.join, cupy_interface.lines()), sep=';')"
    )
    real = {name: rest for name, *rest in map(str.split, lines.split(";"))}
    assert [name for name, rest in INTERFACE.items() if {*rest} - {*real.get(name, ())}] == []


def test_its_own_functions_take_cupys_parameters(cupy):
    own = "array asarray asnumpy empty ndarray.get RawKernel RawKernel.compile RawKernel.__call__"
    for name in [
        *own.split(),
        "ndarray.set",
        "cuda.Device",
        "cuda.Stream",
        "cuda.driver.CUDADriverError",
    ]:
        taken = list(inspect.signature(reduce(getattr, name.split("."), cupy)).parameters)
        assert taken == INTERFACE[f"cupy.{name}"][1 : 1 + len(taken)], name
