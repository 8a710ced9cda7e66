"""The CuPy backend without a GPU: its own launch code, on a stand-in for the `cupy` module.

Arrays are NumPy's. A kernel's source is built by g++ and run over the launch's grid, one thread
after another. The stand-in refuses what CuPy would pass on unchecked: a wrong argument, an array
of another device, an index out of bounds.

NVRTC also compiles each kernel, for every one of `ARCHITECTURES`, if `backend` is asked to or
MCXP_NVRTC_ALL is set. That takes several times as long as g++ does.
"""

import ctypes
import functools
import math
import os
import re
import shutil
import subprocess
import tempfile
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from mcxp._backends import BackendError
from mcxp._backends.cupy import CupyBackend
from mcxp._fusion.replay import host_special

ARCHITECTURES = ("sm_80", "sm_90")
CUPY_OPTIONS = ("--std=c++17", "-ftz=true")  # what CuPy adds to the caller's

_INTEGERS = {"char": 1, "short": 2, "int": 4, "long long": 8}
_DTYPES = {
    "double": "f8", "float": "f4", "bool": "?", "long long": "i8", "int": "i4", "unsigned": "u4",
    **{f"signed {name}": f"i{size}" for name, size in _INTEGERS.items()},
    **{f"unsigned {name}": f"u{size}" for name, size in _INTEGERS.items()},
}  # fmt: skip

_UNARY = (
    "fabs sqrt floor ceil trunc rint exp expm1 exp2 log log1p log2 log10 cbrt sin cos tan "
    "asin acos atan sinh cosh tanh asinh acosh atanh erf erfc lgamma"
)
_BINARY = "copysign fmod pow hypot atan2 nextafter"
# Declared here because including <math.h> would double the time of a build.
_MATH = "".join(
    f'extern "C" {real} {name}{suffix}({", ".join([real] * arity)});\n'
    for arity, names in enumerate([_UNARY, _BINARY, "fma"], 1)
    for name in names.split()
    for real, suffix in [("double", ""), ("float", "f")]
)
_SHIMS = """
#define __global__
#define __launch_bounds__(...)
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
static thread_local struct { unsigned x; } gridDim, blockDim, blockIdx, threadIdx;
static thread_local int fault;

template <class T> struct Pointer {
  T* start;
  long long size, offset;
  Pointer operator+(long long k) const { return {start, size, offset + k}; }
  T& operator[](long long k) const {
    if (offset + k >= 0 && offset + k < size) return start[offset + k];
    fault = 1;
    return *start;
  }
};
"""
# Backwards, since no result may depend on the order in which threads run.
_LAUNCH = """
extern "C" int launch(unsigned blocks, unsigned threads, const long long* words) {{
  gridDim.x = blocks, blockDim.x = threads, fault = 0;
  for (blockIdx.x = blocks; blockIdx.x--;)
    for (threadIdx.x = threads; threadIdx.x--;) {name}({arguments});
  return fault;
}}
"""


class Parameter(NamedTuple):
    name: str
    ctype: str
    pointer: bool

    @property
    def dtype(self):
        return np.dtype(_DTYPES[self.ctype.removeprefix("const ")])


class Compiled(NamedTuple):
    ptx: str
    cubin: bytes
    registers: int
    spilled: int  # bytes, stored and loaded


def missing(nvrtc):
    """Why kernels cannot be checked here, or None."""
    if not shutil.which("g++"):
        return "g++ is not installed"
    if nvrtc:
        try:
            from cuda.bindings import nvrtc

            nvrtc.nvrtcVersion()
        except (ImportError, RuntimeError, OSError) as error:
            return f"NVRTC is missing ({error}); install nvidia-cuda-nvrtc and cuda-bindings"
    return None


@functools.cache
def nvrtc_compile(source, architecture, options):
    from cuda.bindings import nvrtc

    def fetch(what):
        data = b" " * getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1]
        getattr(nvrtc, f"nvrtcGet{what}")(program, data)
        return data

    flags = [*options, *CUPY_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v"]
    if nvrtc.nvrtcVersion()[1:] >= (12, 9):
        flags.append("--no-cache")  # a kernel from the driver's cache comes with no report
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [x.encode() for x in flags])
        log = fetch("ProgramLog").decode()
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log
        spills = re.findall(r"(\d+) bytes spill", log)
        assert spills, f"NVRTC did not report spills: {log}"
        registers = int(re.search(r"Used (\d+) registers", log)[1])
        return Compiled(fetch("PTX").decode(), fetch("CUBIN"), registers, sum(map(int, spills)))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _signature(source, name):
    """The text of a kernel's parameters, and the parameters."""
    text = re.search(rf"__global__ void .*\b{name}\(([^)]*)\)", source)[1]
    parameters = []
    for declaration in text.replace("__restrict__", "").split(","):
        *words, own_name = declaration.replace("*", " ").split()
        parameters.append(Parameter(own_name, " ".join(words), "*" in declaration))
    return text, parameters


@functools.cache
def _build(source, name):
    """The function that runs a grid. Only the pointers change, into ones that know their bounds."""
    text, parameters = _signature(source, name)
    declared, passed = [], []
    for k, (own_name, ctype, pointer) in enumerate(parameters):
        word, size = f"words[{2 * k}]", f"words[{2 * k + 1}]"
        declared.append(f"Pointer<{ctype}> {own_name}" if pointer else f"{ctype} {own_name}")
        passed.append(f"{{({ctype}*){word}, {size}, 0}}" if pointer else f"({ctype}){word}")
    program = _MATH + _SHIMS + source.replace(text, ", ".join(declared), 1)
    program += _LAUNCH.format(name=name, arguments=", ".join(passed))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library = Path(folder, "kernel.so")
        flags = [
            "-O1",
            "-ffp-contract=off",
            "-fno-semantic-interposition",
            "-shared",
            "-fPIC",
            "-w",
        ]
        built = subprocess.run(
            ["g++", *flags, "-x", "c++", "-", "-o", library],
            input=program,
            capture_output=True,
            text=True,
        )
        assert built.returncode == 0, built.stderr
        launch = ctypes.CDLL(str(library)).launch
    launch.argtypes = [ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p]
    return launch


class RawKernel:
    def __init__(self, cupy, code, name, options=()):
        assert isinstance(options, tuple)
        self.cupy, self.code, self.name, self.options = cupy, code, name, options
        self.parameters = _signature(code, name)[1]

    def compile(self):
        for architecture in ARCHITECTURES if self.cupy.nvrtc else ():
            compiled = nvrtc_compile(self.code, architecture, self.options)
            assert not compiled.spilled, f"{compiled.spilled} bytes spill on {architecture}"
            entry = re.search(rf"\.entry {self.name}\(([^)]*)\)", compiled.ptx)[1]
            bits = [64 if p.pointer else 8 * p.dtype.itemsize for p in self.parameters]
            assert [int(x) for x in re.findall(r"\.param \.[a-z](\d+)", entry)] == bits
        _build(self.code, self.name)

    def _words(self, parameter, value):
        name = parameter.name
        kind = np.ndarray if parameter.pointer else np.integer
        assert isinstance(value, kind), f"{name} got a {type(value).__name__}"
        assert value.dtype == parameter.dtype, f"{name} got {value.dtype}"
        if not parameter.pointer:
            return int(value), 0
        assert value.flags.c_contiguous and value.size, f"{name} is strided or empty"
        assert self.cupy.device_of(value) in (None, self.cupy.current), f"{name} is elsewhere"
        return value.ctypes.data, value.size

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        assert 0 < blocks < 2**31 and 0 < threads <= 1024
        assert len(args) == len(self.parameters), f"{self.name} got {len(args)} arguments"
        words = np.array(list(map(self._words, self.parameters, args)), np.int64)
        self.cupy.on_launch(Launch(self.name, self.cupy.current, blocks, threads, args, self.code))
        fault = _build(self.code, self.name)(blocks, threads, words.ctypes.data)
        assert not fault, f"{self.name} used an index out of bounds"


class Launch(NamedTuple):
    name: str
    device: int
    blocks: int
    threads: int
    args: tuple
    code: str


class Device:
    """Like CuPy's, it sets the device of one thread."""

    compute_capability = "90"

    def __init__(self, cupy, device=None):
        self.cupy, self.id, self.earlier = cupy, cupy.current if device is None else device, []

    def __enter__(self):
        self.earlier.append(self.cupy.current)
        self.cupy.thread.device = self.id
        return self

    def __exit__(self, *error):
        self.cupy.thread.device = self.earlier.pop()


class Cupy:
    """The part of `cupy` that the backend uses. No array may be larger than `memory` bytes."""

    __version__ = "(stand-in)"

    def __init__(self, nvrtc, devices=2):
        self.nvrtc, self.memory, self.thread = nvrtc, math.inf, threading.local()
        self.on_launch = lambda launch: None
        self.RawKernel = functools.partial(RawKernel, self)
        self.cuda = SimpleNamespace(
            Device=functools.partial(Device, self),
            runtime=SimpleNamespace(getDeviceCount=lambda: devices),
        )
        self._devices = {}

    @property
    def current(self):
        return getattr(self.thread, "device", 0)

    def device_of(self, x):
        """None for an array that `xp` made, as that is NumPy itself."""
        return self._devices.get(id(x if x.base is None else x.base))

    def _allocated(self, x):
        if x.nbytes > self.memory:
            raise MemoryError(f"Out of memory allocating {x.nbytes:,} bytes")
        self._devices[id(x)] = self.current
        weakref.finalize(x, self._devices.pop, id(x))
        return x

    def empty(self, shape, dtype):
        x = np.empty(shape, dtype)
        x.view(np.uint8).fill(0xFF)  # NaN or -1, so that reading it shows
        return self._allocated(x)

    def zeros(self, shape, dtype):
        return self._allocated(np.zeros(shape, dtype))

    def asarray(self, x, blocking=False):
        here = isinstance(x, np.ndarray) and self.device_of(x) == self.current
        return x if here else self._allocated(np.array(x))

    def ascontiguousarray(self, x):
        assert isinstance(x, np.ndarray)
        return x if x.flags.c_contiguous else self._allocated(x.copy())

    def asnumpy(self, x):
        assert self.device_of(x) is not None
        return x.copy()


@functools.cache
def stand_in(nvrtc):
    """One for each process, since kernels are cached by module."""
    return Cupy(nvrtc)


class HostBackend(CupyBackend):
    xp = np

    def __init__(self, name, index, nvrtc):
        super().__init__(name, index)
        self.cupy = stand_in(nvrtc)

    def __reduce__(self):
        return type(self), (self.name, self.index, self.cupy.nvrtc)

    def special(self, name):
        return host_special(name)


def backend(index=None, nvrtc=False):
    """The `backend` argument for one of the stand-in's two devices."""
    nvrtc = nvrtc or bool(os.environ.get("MCXP_NVRTC_ALL"))
    if reason := missing(nvrtc):
        raise BackendError(reason)
    return HostBackend("cupy" if index is None else f"cupy:{index}", index, nvrtc)
