"""The CuPy backend without a GPU: its own launch code, on a stand-in for the `cupy` module.

Arrays come from `cupy_arrays`. A kernel is built by g++ and run over the launch's grid, one thread
after another. The stand-in refuses what CuPy would pass on unchecked: a wrong argument, an array
of another device, an index out of bounds.

NVRTC also compiles each kernel, for every one of `ARCHITECTURES`, if `backend` is asked to or
MCXP_NVRTC_ALL is set. That takes several times as long as g++ does.
"""

import contextlib
import ctypes
import functools
import hashlib
import importlib
import os
import re
import shutil
import subprocess
import sys
import uuid
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import array_api_compat
import cupy_arrays
import numpy as np
import scipy.special

from mcxp._backends import BackendError
from mcxp._backends.cupy import CupyBackend

ARCHITECTURES = ("sm_80", "sm_90")
CUPY_OPTIONS = ("--std=c++17", "-ftz=true")  # what CuPy adds to the caller's

_BUILDS = Path(__file__).parent / "__pycache__" / "kernels"
_FLAGS = "-O1 -ffp-contract=off -fno-semantic-interposition -shared -fPIC -w -pipe -nostdlib"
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
#define __device__
#define __launch_bounds__(...)
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static int __popcll(unsigned long long x) { return x ? 1 + __popcll(x & (x - 1)) : 0; }
static unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int k = 0; k < 32; ++k) reversed |= (x >> k & 1) << (31 - k);
  return reversed;
}
static void atomicAdd(unsigned long long* p, unsigned long long x) { *p += x; }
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
    local: int  # bytes of local memory for each thread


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
        local = max(map(int, re.findall(r"(\d+) bytes (?:cumulative )?stack", log)))
        spilled = sum(map(int, spills))
        return Compiled(fetch("PTX").decode(), fetch("CUBIN"), registers, spilled, local)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@functools.cache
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
        passed.append(f"{{({ctype}*){word}, {size}, 0}}" if pointer else f"*({ctype}*)&{word}")
    program = _MATH + _SHIMS + source.replace(text, ", ".join(declared), 1)
    program += _LAUNCH.format(name=name, arguments=", ".join(passed))
    # Test workers and later runs share the builds.
    library = _BUILDS / f"{hashlib.sha256(f'{_FLAGS}{program}'.encode()).hexdigest()}.so"
    if not library.exists():
        _BUILDS.mkdir(parents=True, exist_ok=True)
        unfinished = library.with_suffix(f".{uuid.uuid4().hex}")
        command = ["g++", *_FLAGS.split(), "-x", "c++", "-", "-o", unfinished, "-lm"]
        built = subprocess.run(command, input=program, capture_output=True, text=True)
        assert built.returncode == 0, built.stderr
        unfinished.replace(library)
    launch = ctypes.CDLL(str(library)).launch
    launch.argtypes = [ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p]
    return launch


class Launch(NamedTuple):
    """``args`` has NumPy's arrays in place of the device's."""

    name: str
    device: int
    blocks: int
    threads: int
    args: tuple
    code: str
    options: tuple

    def argument(self, name):
        return self.args[[p.name for p in _signature(self.code, self.name)[1]].index(name)]


class RawKernel:
    local_size_bytes = 0  # until `check` has asked NVRTC

    def __init__(self, code, name, options=()):
        assert isinstance(options, tuple)
        self.code, self.name, self.options = code, name, options
        self.parameters = _signature(code, name)[1]

    def compile(self):
        pass  # a launch does it

    def check(self):
        for architecture in ARCHITECTURES:
            compiled = nvrtc_compile(self.code, architecture, self.options)
            self.local_size_bytes = compiled.local
            assert not compiled.spilled, f"{compiled.spilled} bytes spill on {architecture}"
            entry = re.search(rf"\.entry {self.name}\(([^)]*)\)", compiled.ptx)[1]
            bits = [64 if p.pointer else 8 * p.dtype.itemsize for p in self.parameters]
            assert [int(x) for x in re.findall(r"\.param \.[a-z](\d+)", entry)] == bits

    def _words(self, parameter, value):
        name = parameter.name
        kind = cupy.ndarray if parameter.pointer else np.generic
        assert isinstance(value, kind), f"{name} got a {type(value).__name__}"
        assert value.dtype == parameter.dtype, f"{name} got {value.dtype}"
        if not parameter.pointer:
            return int.from_bytes(value.tobytes(), sys.byteorder, signed=True), 0
        assert value.flags.c_contiguous and value.size, f"{name} is strided or empty"
        assert value.device.id == cupy_arrays.current(), f"{name} is elsewhere"
        return value.values.ctypes.data, value.size

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        assert 0 < blocks < 2**31 and 0 < threads <= 1024
        assert len(args) == len(self.parameters), f"{self.name} got {len(args)} arguments"
        words = np.array(list(map(self._words, self.parameters, args)), np.int64)
        device, held = cupy_arrays.current(), cupy_arrays.operand(args)
        launch = Launch(self.name, device, blocks, threads, held, self.code, self.options)
        if cupy.on_launch(launch) is not SKIP:
            fault = _build(self.code, self.name)(blocks, threads, words.ctypes.data)
            assert not fault, f"{self.name} used an index out of bounds"


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.is_non_blocking = non_blocking

    def synchronize(self):
        pass  # every launch has ended when it returns


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        self.status = status
        super().__init__("CUDA_ERROR_OUT_OF_MEMORY: out of memory" if status == 2 else status)


def _modules():
    """The stand-in for `cupy` and its submodules, by name."""
    names = [
        "cupy",
        "cupy.linalg",
        "cupy.fft",
        "cupy.cuda",
        "cupy.cuda.device",
        "cupyx",
        "cupyx.scipy",
    ]
    modules = {name: ModuleType(name) for name in [*names, "cupyx.scipy.special"]}
    sources = {"cupy": np, "cupy.linalg": np.linalg, "cupy.fft": np.fft}
    sources["cupyx.scipy.special"] = scipy.special
    own = ["array", "asarray", "asnumpy", "empty", "get_array_module", "ndarray", "ufunc"]
    for name, (kind, *rest) in cupy_arrays.INTERFACE.items():
        owner, _, short = name.rpartition(".")
        x = getattr(sources.get(owner), short, None)
        if owner == "cupy" and short in own:
            x = getattr(cupy_arrays, short)
        elif isinstance(x, np.ufunc):
            x = cupy_arrays.ufunc(rest[0] if kind == "ufunc" else f"cupy_{short}", x)
        elif callable(x) and kind != "other":
            x = cupy_arrays.function(name, x)
        elif not isinstance(x, type | float):
            continue
        setattr(modules[owner], short, x)
        cupy_arrays.functions[name] = x
    for name, module in modules.items():
        module.__spec__, module.__path__ = ModuleSpec(name, None, is_package=True), []
        if "." in name:
            setattr(modules[name.rpartition(".")[0]], name.rpartition(".")[2], module)
    pool = SimpleNamespace(free_all_blocks=lambda stream=None: None)
    vars(modules["cupy"]).update(
        __version__="(stand-in)", newaxis=None, RawKernel=RawKernel, on_launch=lambda launch: None,
        get_default_memory_pool=lambda: pool,
    )  # fmt: skip
    vars(modules["cupy.cuda"]).update(
        Device=cupy_arrays.Device,
        Stream=Stream,
        get_current_stream=lambda device_id=-1: Stream(),
        is_available=lambda: True,
        runtime=SimpleNamespace(getDeviceCount=lambda: 2),
        driver=SimpleNamespace(CUDADriverError=CUDADriverError),
        memory=SimpleNamespace(OutOfMemoryError=cupy_arrays.OutOfMemoryError),
    )
    modules["cupy.cuda.device"].Device = cupy_arrays.Device
    return modules


_MODULES = _modules()
#: `cupy.on_launch` is called with each `Launch`. If it returns SKIP, the kernel is not run.
cupy, SKIP = _MODULES["cupy"], object()


@contextlib.contextmanager
def installed():
    """Let ``import cupy`` find the stand-in, and array-api-compat wrap it."""

    def taken():
        prefixes = ("cupy.", "cupyx.", "array_api_compat.cupy.")
        return {x: sys.modules.pop(x) for x in list(sys.modules) if f"{x}.".startswith(prefixes)}

    real = taken()
    sys.modules.update(_MODULES)
    try:
        array_api_compat.cupy = importlib.import_module("array_api_compat.cupy")
        yield cupy
    finally:
        _MODULES.update(taken())
        sys.modules.update(real)
        array_api_compat.cupy = real.get("array_api_compat.cupy")


class HostBackend(CupyBackend):
    """It needs no `installed`, so it works in other processes and beside the real CuPy."""

    cupy = cupy

    def __init__(self, name, index, nvrtc):
        super().__init__(name, index)
        self.nvrtc = nvrtc
        if "array_api_compat.cupy" not in _MODULES and sys.modules.get("cupy") is not cupy:
            with installed():
                pass
        self.xp = _MODULES.get("array_api_compat.cupy") or sys.modules["array_api_compat.cupy"]

    def __reduce__(self):
        return type(self), (self.name, self.index, self.nvrtc)

    def special(self, name):
        return getattr(_MODULES["cupyx.scipy.special"], name)

    def function(self, *args):
        function = super().function(*args)
        if self.nvrtc:
            function.check()
        return function


def backend(index=None, nvrtc=False):
    """The `backend` argument for one of the stand-in's two devices."""
    nvrtc = nvrtc or bool(os.environ.get("MCXP_NVRTC_ALL"))
    if reason := missing(nvrtc):
        raise BackendError(reason)
    return HostBackend("cupy" if index is None else f"cupy:{index}", index, nvrtc)
