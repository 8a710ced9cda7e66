"""What a `private` function gets in place of NumPy, SciPy and a few of Python's built-ins."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from .length import Length
from .tables import as_table, indexable
from .traced import Traced, as_operand, holds_traced, on_host
from .tracing import package_of

#: By package and name, as in "numpy.zeros", what to try before a function that does not hand over
#: to traced arrays. Each returns NotImplemented for a call in which nothing is traced.
OVERRIDES: dict[str, Callable[..., Any]] = {}
#: Each gives a stand-in for another library's object, or None.
STAND_INS: list[Callable[[Any], Any]] = []

_FUNCTIONS = (FunctionType, BuiltinFunctionType, type(np.sum))
_CACHED = type(cache(len))
_LISTS = {list, tuple}
#: These take a list of arrays as such. To all others, it is one array.
_TAKE_LISTS = {
    np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.select,
    np.piecewise, np.choose, np.asarray,
}  # fmt: skip


def _name(function: Any) -> str:
    package = package_of(getattr(function, "__module__", None))
    return f"{package}.{getattr(function, '__name__', '')}"


def has_overrides(package: str) -> bool:
    return any(package_of(name) == package for name in OVERRIDES)


class Function:
    """One of NumPy's or SciPy's functions, or another that has an override."""

    __slots__ = ("override", "real")

    def __init__(self, real: Any) -> None:
        self.real = real
        self.override = OVERRIDES.get(_name(real))

    def __call__(self, *args: Any, **options: Any) -> Any:
        listed = not _LISTS.isdisjoint(map(type, args))
        if listed and self.real not in _TAKE_LISTS:
            args = tuple(as_operand(x) if holds_traced(x) else x for x in args)
        if self.override and (result := self.override(*args, **options)) is not NotImplemented:
            return result
        result = self.real(*args, **options)
        return tuple(map(as_table, result)) if type(result) is tuple else as_table(result)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.real, name)
        return Function(value) if name in ("reduce", "accumulate", "outer") else value

    def __eq__(self, other: object) -> bool:
        return self.real == (other.real if isinstance(other, Function) else other)

    def __hash__(self) -> int:
        return hash(self.real)


class Cached(Function):
    """A function under `functools.cache`, which is a common home for a table."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return as_table(self.real(*args, **options))


class Module:
    """A module whose attributes pass through `convert`."""

    __slots__ = ("_convert", "_real")

    def __init__(self, real: ModuleType, convert: Callable[[Any], Any]) -> None:
        object.__setattr__(self, "_real", real)
        object.__setattr__(self, "_convert", convert)

    def __getattr__(self, name: str) -> Any:
        return self._convert(getattr(self._real, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._real, name, value)


class GpuModule(Module):
    """A library that copies NumPy's functions for a GPU. While tracing, they are NumPy's."""

    @staticmethod
    def matches(module: ModuleType) -> bool:
        return hasattr(vars(module).get("ndarray"), "__cuda_array_interface__")

    def __getattr__(self, name: str) -> Any:
        real = getattr(self._real, name)
        ours = vars(np).get("asanyarray" if name == "asarray" else name)
        same = name == "linalg" or (callable(ours) and not isinstance(ours, type))
        return self._convert(ours) if same else real


class _Columns:
    """``np.c_``"""

    def __getitem__(self, key: Any) -> Any:
        return np.column_stack(key) if holds_traced(key) else as_table(np.c_[key])


def stand_in(x: Any) -> Any:
    """The stand-in for a library's function or object, or None."""
    kind: Any = type(x)
    if kind is np.ufunc or (kind in _FUNCTIONS and package_of(x.__module__) in ("numpy", "scipy")):
        return Function(x)
    if kind is FunctionType and _name(x) in OVERRIDES:
        return Function(x)
    if x is np.c_:
        return _Columns()
    if kind.__name__ in ("Series", "DataFrame") and package_of(kind.__module__) == "pandas":
        return indexable(kind)(x, copy=False)
    if kind is _CACHED:  # its results are shared, so its code is not copied
        return Cached(x)
    if hasattr(kind, "__dlpack__") and (host := on_host(x)) is not None:
        return as_table(host)
    return next((found for hook in STAND_INS if (found := hook(x)) is not None), None)


def _len(x: Any) -> Any:
    return x.shape[0] if isinstance(x, Traced) and not x.axis else len(x)


def _isinstance(x: Any, kinds: Any) -> bool:
    """As it would answer for the real thing."""
    if isinstance(x, Traced):
        x = np.empty(0) if x.ndim else x.dtype.type(0)
    return isinstance(1 if type(x) is Length else x.real if isinstance(x, Function) else x, kinds)


def _float(x: Any = 0.0, /) -> Any:
    return x.item().astype(float) if isinstance(x, Traced) else float(x)


def _int(*args: Any, **options: Any) -> Any:
    return args[0] if args and isinstance(args[0], Length) else int(*args, **options)


#: A name with brackets is replaced only where it is called.
BUILTINS = {"len": _len, "isinstance": _isinstance, "float()": _float, "int()": _int}


class Namespace:
    """The array API namespace of traced arrays. NumPy 2 has the standard's names."""

    __name__ = "mcxp.traced"

    def __getattr__(self, name: str) -> Any:
        value = getattr(np, name)
        return Function(value) if type(value) in _FUNCTIONS else value

    @staticmethod
    def asarray(x: Any, dtype: Any = None, device: Any = None, copy: bool | None = None) -> Any:
        return Function(np.array)(x, dtype, copy=copy)
