"""Print the names and keywords of the real CuPy that its stand-in may offer. Needs no GPU.

python tests/cupy_interface.py > tests/data/cupy-interface.txt

A line has a name and then "ufunc" with CuPy's own name for it, "other", or "function" with its
parameters ("*" if they cannot be read).
"""

import inspect
import re
from functools import reduce

import cupy
import cupyx.scipy.special
import numpy as np
import scipy.special

_RUNTIME = """
    asnumpy get_array_module get_default_memory_pool RawKernel RawKernel.compile RawKernel.__call__
    ndarray.get ndarray.device ndarray.__cuda_array_interface__ cuda.Device cuda.Device.id
    cuda.Device.compute_capability cuda.is_available cuda.runtime.getDeviceCount
    cuda.driver.CUDADriverError cuda.memory.OutOfMemoryError cuda.MemoryPool.free_all_blocks
    RawKernel.local_size_bytes ndarray.set cuda.Stream cuda.Stream.synchronize
    cuda.get_current_stream
"""


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
        return ["*" if p.kind is p.VAR_KEYWORD else p.name for p in found]
    except (TypeError, ValueError):  # Cython writes the signature into the docstring
        first = re.match(r"[\w.]+\((.*)\)", function.__doc__ or "")
    if not first:
        return ["*"]
    declared = re.sub(r"\(.*?\)|\[.*?\]", "", first[1]).replace("**kwargs", "*=").split(",")
    return [x.split("=")[0].split(":")[0].split()[-1] for x in declared if x.strip(" *")]


def describe(x):
    if isinstance(x, cupy.ufunc):
        return ["ufunc", x.name]
    own_class = isinstance(x, type) and x.__module__.startswith("cupy") and x is not cupy.ndarray
    if inspect.isdatadescriptor(x) or not (inspect.isroutine(x) or own_class):
        return ["other"]
    return ["function", *parameters(x)]


def lines():
    pairs = [
        ("cupy", cupy, np.__all__),
        ("cupy.ndarray", cupy.ndarray, dir(np.ndarray)),
        ("cupy.linalg", cupy.linalg, np.linalg.__all__),
        ("cupy.fft", cupy.fft, np.fft.__all__),
        ("cupyx.scipy.special", cupyx.scipy.special, scipy.special.__all__),
    ]
    for prefix, owner, names in pairs:
        for name in sorted(names):
            if hasattr(owner, name) and not name.startswith("_"):
                yield f"{prefix}.{name}", *describe(getattr(owner, name))
    for name in _RUNTIME.split():
        yield f"cupy.{name}", *describe(reduce(getattr, name.split("."), cupy))


if __name__ == "__main__":
    print("\n".join(dict.fromkeys(map(" ".join, lines()))))
