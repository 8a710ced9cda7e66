"""Arrays that compute with NumPy but refuse what CuPy's refuse.

They do not convert to NumPy's, take none as an operand, and reduce to 0-d arrays. Only the names
and keywords in data/cupy-interface.txt exist, which is written from the real package. Where CuPy
would wrap an index that is out of range, or reach into another device, they raise.
"""

import functools
import math
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np

#: Each name's kind, and then its parameters or a ufunc's own name.
INTERFACE = {
    name: rest
    for line in (Path(__file__).parent / "data" / "cupy-interface.txt").read_text().splitlines()
    for name, *rest in [line.split()]
}
#: No array may be larger than `memory`. `copies` collects the bytes that cross, if it is a list.
#: If it `poisons`, new arrays are filled so that reading them shows.
card = SimpleNamespace(memory=math.inf, copies=None, poisons=True, thread=threading.local())
#: The stand-in's functions by their full names, for NumPy to hand over to.
functions = {}

_SCALARS = bool | int | float | complex | np.generic
_TAKE_HOST_ARRAYS = {"take", "quantile", "percentile", "repeat", "split", "array_split"}


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(f"Out of memory allocating {size:,} bytes")


def current():
    return getattr(card.thread, "device", 0)


class Device:
    """Like CuPy's, it sets the device of one thread."""

    compute_capability = "90"

    def __init__(self, device=None):
        self.id, self.earlier = current() if device is None else int(device), []

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return self.id == getattr(other, "id", None)

    def __enter__(self):
        self.earlier.append(current())
        card.thread.device = self.id
        return self

    def __exit__(self, *error):
        card.thread.device = self.earlier.pop()


def _crossed(direction, x):
    if card.copies is not None:
        card.copies.append((direction, x.nbytes))


def on_device(x, device=None):
    """NumPy's result as CuPy would return it."""
    if isinstance(x, tuple | list):
        return (list if isinstance(x, list) else tuple)(on_device(part, device) for part in x)
    if not isinstance(x, np.ndarray | np.generic):
        return x
    if x.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {x.dtype}")
    if x.base is None and x.nbytes > card.memory:
        raise OutOfMemoryError(x.nbytes, 0)
    result = object.__new__(ndarray)
    result.values, result.device = np.asarray(x), Device(device)
    return result


def operand(x, host_too=False, anywhere=False):
    """The NumPy array behind an argument, which must be on the current device."""
    if isinstance(x, ndarray):
        if not anywhere and x.device.id != current():
            raise ValueError(f"the array is on device {x.device.id}, not {current()}")
        return x.values
    if type(x) in (tuple, list):
        return type(x)(operand(part, host_too, anywhere) for part in x)
    if isinstance(x, slice):
        return slice(*operand((x.start, x.stop, x.step)))
    allowed = isinstance(x, type | np.generic | np.dtype) or (
        host_too and isinstance(x, np.ndarray)
    )
    if hasattr(x, "shape") and not allowed:
        raise TypeError(f"Unsupported type {type(x)}")
    return x


def function(name, compute):
    """NumPy's `compute` as CuPy's function or method `name`."""
    parameters, short = INTERFACE[name][1:], name.rpartition(".")[2]
    host_too, views = short in _TAKE_HOST_ARRAYS, short in ("reshape", "transpose", "view")
    plain = short in ("shape", "ndim", "size", "result_type", "item", "tolist", "tobytes")

    def call(*args, **options):
        if "*" not in parameters and (unknown := options.keys() - set(parameters)):
            raise TypeError(f"{short}() got an unexpected keyword argument {min(unknown)!r}")
        if args and isinstance(args[0], np.ndarray) and not plain:
            raise TypeError(f"Unsupported type {type(args[0])}")
        named = {key: operand(x, host_too) for key, x in options.items()}
        with np.errstate(all="ignore"):
            result = compute(*operand(args, host_too or plain, views or plain), **named)
        if args and isinstance(args[0], ndarray) and result is args[0].values:
            return args[0]
        return result if plain else on_device(result, args[0].device.id if views else None)

    call.__name__, call.__module__ = short, name.rpartition(".")[0]
    return call


class ufunc:
    __module__ = "cupy._core._kernel"

    def __init__(self, name, compute):
        self.name = self.__name__ = name
        self.compute, self.nin, self.nout = compute, compute.nin, compute.nout

    def __call__(self, *args, **options):
        for x in args:
            if hasattr(x, "__cupy_override_elementwise_kernel__"):
                return x.__cupy_override_elementwise_kernel__(self, *args, **options)
        if unknown := options.keys() - {"out", "dtype", "casting"}:
            raise TypeError(f"Wrong arguments {unknown}")
        for x in args:
            if not isinstance(x, ndarray | _SCALARS):
                raise TypeError(f"Unsupported type {type(x)}")
        result = self._apply(self.compute, args, options)
        return result if options.get("out") is None else options["out"]

    def _apply(self, compute, args, options):
        with np.errstate(all="ignore"):
            named = {key: operand(x) for key, x in options.items()}
            return on_device(compute(*operand(args), **named))

    def __getattr__(self, method):
        if method not in ("outer", "at", "reduce", "accumulate", "reduceat"):
            raise AttributeError(method)
        supported = {
            "reduce": ("add", "multiply", "maximum", "minimum"),
            "accumulate": ("add", "multiply"),
            "reduceat": ("add",),
        }
        if self.compute.__name__ not in supported.get(method, [self.compute.__name__]):
            raise NotImplementedError(f"`{self.name}.{method}` is not supported yet")
        return lambda *args, **options: self._apply(getattr(self.compute, method), args, options)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __module__, __array_priority__, __hash__ = "cupy", 100, None
    __slots__ = ("__weakref__", "device", "values")

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        names = (f"{module}.{ufunc.__name__}" for module in ("cupy", "cupyx.scipy.special"))
        own = next((functions[name] for name in names if name in functions), None)
        every = (*inputs, *options.get("out", ()))
        if own is None or not all(isinstance(x, ndarray | np.ndarray | _SCALARS) for x in every):
            return NotImplemented
        if "out" in options:
            (options["out"],) = options["out"]
        if ufunc.__name__.startswith(("less", "greater", "equal", "not_equal")):
            inputs = [x[()] if isinstance(x, np.ndarray) else x for x in inputs]
        return (own if method == "__call__" else getattr(own, method))(*inputs, **options)

    def __array_function__(self, func, types, args, options):
        own = functions.get(f"{func.__module__}.{func.__name__}".replace("numpy", "cupy", 1))
        if own is None or not all(issubclass(t, ndarray | np.ndarray) for t in types):
            return NotImplemented
        return own(*args, **options)

    @property
    def __cuda_array_interface__(self):
        return self.values.__array_interface__ | {"version": 3}

    def __dlpack__(self, **options):
        raise BufferError("Unsupported device in DLTensor.")  # as NumPy says of a GPU's

    def __dlpack_device__(self):
        return 2, self.device.id

    def get(self, stream=None, order="C", out=None, blocking=True):
        _crossed("to host", self.values)
        return self.values.copy(order)

    def set(self, arr, stream=None):
        assert isinstance(arr, np.ndarray) and (arr.shape, arr.dtype) == (self.shape, self.dtype)
        _crossed("to device", arr)
        self.values[...] = arr

    def __getitem__(self, key):
        gathers = any(hasattr(x, "__len__") for x in (key if type(key) is tuple else [key]))
        found = operand(self, anywhere=not gathers)[operand(key, host_too=True)]
        return on_device(found, self.device.id)

    def __setitem__(self, key, value):
        operand(self)[operand(key, host_too=True)] = operand(value)

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    def __reduce__(self):
        return array, (self.get(),)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return repr(self.values)

    def __format__(self, spec):
        return format(self.values, spec)


def _member(short, x):
    found = getattr(x.values, short)
    return on_device(found, x.device.id) if isinstance(found, np.ndarray) else found


for _name, (_kind, *_) in INTERFACE.items():
    _owner, _, _short = _name.rpartition(".")
    if _owner == "cupy.ndarray" and not hasattr(ndarray, _short) and _short not in ("data", "flat"):
        if _kind == "function":
            setattr(ndarray, _short, function(_name, getattr(np.ndarray, _short)))
        else:
            setattr(ndarray, _short, property(functools.partial(_member, _short)))


def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    here = isinstance(obj, ndarray) and obj.device.id == current()
    values = operand(obj, anywhere=True) if isinstance(obj, ndarray) else obj
    if type(obj) in (list, tuple) and obj and all(isinstance(x, ndarray) for x in obj):
        values, here = operand(obj), True
    copy = None if here and not copy else True
    found = np.array(values, dtype, copy=copy, order=order, ndmin=ndmin)
    if here and found is values:
        return obj
    if not here:
        _crossed("to device", found)
    return on_device(found)


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order or "K")


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def empty(shape, dtype=float, order="C"):
    if (size := int(np.prod(shape)) * np.dtype(dtype).itemsize) > card.memory:
        raise OutOfMemoryError(size, 0)
    x = np.empty(shape, dtype, order)
    if card.poisons and size < 2**26:  # with NaN or -1
        x.ravel("K").view(np.uint8).fill(0xFF)
    return on_device(x)


def get_array_module(*args):
    return sys.modules["cupy"] if any(isinstance(x, ndarray) for x in args) else np
