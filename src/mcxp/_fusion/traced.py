"""The recording array. Operations on it build a graph; anything it cannot record abandons it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, ClassVar, NoReturn, Protocol

import numpy as np

from .batch import Batch, refuse_samples_axis
from .graph import BOOL, F32, F64, I64, DType, Host, Node, cast, const
from .length import Length
from .ops import ALIASES, ON_BOOLEANS, OPS
from .storage import Storage, gather, same_expression, vector
from .tracing import Untraceable, current

MAX_ELEMENTS = 2**22  # in one sample's value
_KEEPS_FLOATS = {
    np.add,
    np.subtract,
    np.multiply,
    np.divide,
    np.sqrt,
    np.exp,
    np.log,
    np.sin,
    np.cos,
}
_REMEDIES = {
    **dict.fromkeys(["nonzero", "flatnonzero", "argwhere", "extract"], "use np.where(c, a, b)"),
    **dict.fromkeys(["apply_along_axis", "apply_over_axes"], "pass axis=1 to the function itself"),
    **dict.fromkeys(["partition", "argpartition"], "use np.sort or np.argsort"),
    "tensordot": "use np.einsum",
}


def _operator(ufunc: np.ufunc) -> Callable[[Traced, Any], Traced]:
    return lambda x, other: x.__array_ufunc__(ufunc, "__call__", x, other)


def _operators(ufunc: np.ufunc) -> tuple[Callable[[Traced, Any], Traced], ...]:
    """An operator, and its reflected and in-place forms."""
    return (
        _operator(ufunc),
        lambda x, other: x.__array_ufunc__(ufunc, "__call__", other, x),
        lambda x, other: x.__array_ufunc__(ufunc, "__call__", x, other, out=(x,)),
    )


def _unary(ufunc: np.ufunc) -> Callable[[Traced], Traced]:
    return lambda x: _apply(ufunc, (x,))


def _method(function: Any) -> Callable[..., Traced]:
    return lambda x, *args, **options: x.handlers[function](x, *args, **options)


class Traced:
    """An array that stands for every sample at once.

    ``dims`` is its shape with 1 in place of the samples' axis, which is at position ``axis``. An
    array without a ``batch`` has no such axis. ``mask`` is the condition by which samples were
    selected, as in ``x[x > 0]``.
    """

    __slots__ = ("_index", "_storage", "axis", "batch", "dims", "mask")
    device = None
    __pandas_priority__ = 5000  # a Series leaves its operators to us
    #: NumPy's functions, and the parts of the protocol that `functions` fills in.
    handlers: ClassVar[dict[Any, Callable[..., Any]]] = {}

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __divmod__, __rdivmod__, _ = _operators(np.divmod)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    all, any, argmax, argmin = map(_method, (np.all, np.any, np.argmax, np.argmin))
    sum, prod, cumsum, cumprod = map(_method, (np.sum, np.prod, np.cumsum, np.cumprod))
    max, min, mean, std, var = map(_method, (np.max, np.min, np.mean, np.std, np.var))
    clip, copy, dot, round, take = map(_method, (np.clip, np.copy, np.dot, np.round, np.take))
    ravel, squeeze, swapaxes = map(_method, (np.ravel, np.squeeze, np.swapaxes))
    argsort, repeat, choose = map(_method, (np.argsort, np.repeat, np.choose))
    diagonal, trace = map(_method, (np.diagonal, np.trace))

    def __init__(
        self,
        node: Node,
        dims: tuple[int, ...] = (),
        batch: Batch | None = None,
        axis: int = 0,
        mask: Node | None = None,
    ) -> None:
        self._storage = Storage(node)
        self._index: Host | None = None
        self.dims, self.batch, self.axis, self.mask = dims, batch, axis, mask

    @classmethod
    def filled(cls, node: Node, dims: tuple[int, ...], batch: Batch | None, axis: int) -> Traced:
        """An array whose elements are all the scalar `node`."""
        result = cls(node, dims, batch, axis)
        result._storage = Storage(node, _checked_size(math.prod(dims)))
        return result

    @property
    def node(self) -> Node:
        return self._storage.read(self._index)

    @property
    def index(self) -> Host:
        """Where each element lies in the storage."""
        if self._index is None:
            return self._storage.positions.reshape(self.dims)
        return self._index

    def like(self, node: Node, dims: tuple[int, ...] | None = None, axis: int = -1) -> Traced:
        """Another array of the same samples."""
        dims, axis = self.dims if dims is None else dims, self.axis if axis < 0 else axis
        return Traced(node, dims, self.batch, axis, self.mask)

    def at(self, index: Host, axis: int) -> Traced:
        """A view: the array at other positions of the same storage."""
        _checked_size(index.size)
        result = self.like(self._storage.parts[0], index.shape, axis)
        result._storage, result._index = self._storage, index
        return result

    def may_share(self, other: Traced) -> Traced:
        """This new array, of which NumPy does not promise whether it is a view of `other`."""
        self._storage.may_be(other._storage)
        return self

    def assign(self, value: Any) -> Traced:
        (old, node), like = align([self, value], [self.dtype] * 2)
        result = like(node)
        if (result.dims, result.batch) != (self.dims, self.batch):
            raise Untraceable("it assigns a value of another shape")
        if self.mask is not None and self._index is not None:  # a view of some of the samples
            node = Node("where", self.dtype, (self.mask, node, old))
        self._storage.write(self._index, node)
        return self

    def op(
        self, name: str, *others: Any, dtype: Any = None, attr: Any = None, promote: bool = True
    ) -> Traced:
        """An operation of the table, with the other operands in this array's dtype."""
        operands = (self, *others)
        nodes, like = align(operands, [(self if promote else x).dtype for x in operands])
        return like(Node(name, dtype or self.dtype, nodes, attr))

    @property
    def dtype(self) -> DType:
        return self._storage.parts[0].dtype

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def shape(self) -> tuple[Any, ...]:
        if self.batch is None:
            return self.dims
        if self.mask is not None:
            raise Untraceable("it reads the length of a selection of samples", "use np.where")
        return (*self.dims[: self.axis], self.batch.measure(), *self.dims[self.axis + 1 :])

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def T(self) -> Traced:
        return self.handlers[np.transpose](self)

    @property
    def mT(self) -> Traced:
        return self.handlers[np.swapaxes](self, -1, -2)

    @property
    def real(self) -> Traced:
        return self

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        if not copy and dtype == self.dtype:
            return self
        return self.like(_converted(self.node, checked(np.dtype(dtype))))

    def reshape(self, *shape: Any) -> Traced:
        return self.handlers[np.reshape](self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Traced:
        return self.handlers[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Traced:
        return self.reshape(-1).copy()

    def fill(self, value: Any) -> None:
        self.assign(value)

    def sort(self, *args: Any, **options: Any) -> None:
        self.assign(self.handlers[np.sort](self, *args, **options))

    def item(self) -> Traced:
        """A total as a Python number, which stays traced."""
        if self.batch is not None or self.node.size > 1:
            self.__float__()
        return Traced(cast(self.node, {"f": F64, "b": BOOL}.get(self.dtype.kind, I64)))

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise Untraceable(f"it uses the array's .{name}")
        raise AttributeError(name)

    def __len__(self) -> int:
        size = self.dims[0] if self.axis else self.shape[0]
        return size if self.batch is None or self.axis else self.batch.reveal()

    def __iter__(self) -> Iterator[Traced]:
        if self.batch is not None and not self.axis:
            refuse_samples_axis()
        return (self[i] for i in range(self.dims[0]))

    def __getitem__(self, key: Any) -> Traced:
        return self.handlers["getitem"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.handlers["setitem"](self, key, value)

    def __copy__(self, memo: Any = None) -> Traced:
        return self.astype(self.dtype)

    __deepcopy__ = __copy__

    def __format__(self, form: str) -> str:
        return "<traced>"

    def __bool__(self) -> bool:
        tracing = current.get()
        if tracing and tracing.decide and self.batch is None and self.node.size == 1:
            return tracing.decide(self.astype(BOOL))
        raise Untraceable(
            "it branches on an array's value (if, and, or, max, min)",
            "use np.where, &, |, np.maximum or np.minimum",
        )

    def __float__(self) -> NoReturn:
        raise Untraceable(
            "it turns an array into a Python number (float, int, the math module)",
            "use NumPy's functions and .astype",
        )

    __int__ = __complex__ = __float__

    def __index__(self) -> NoReturn:
        raise Untraceable(
            "it needs an array's real values as an index or a count",
            "write np.take(table, k), or loop a fixed number of times with np.where",
        )

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Untraceable(
            "it passes an array to code that needs its real values",
            "use NumPy's own functions on the model's inputs",
        )

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return self.handlers["namespace"]()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in self.handlers:
            name = function.__name__
            raise Untraceable(f"it calls {function.__module__}.{name}", _REMEDIES.get(name, ""))
        if (out := kwargs.pop("out", None)) is not None:
            return _write(out, self.handlers[function](*args, **kwargs))
        return self.handlers[function](*args, **kwargs)

    def __cupy_override_elementwise_kernel__(self, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        """CuPy's ufuncs hand over through this. They have NumPy's and SciPy's names."""
        return self.handlers["foreign ufunc"](kernel.name, *args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if (
            method == "__call__"
            and not kwargs
            and (alike := _of_alike(self, ufunc, args)) is not None
        ):
            return alike
        (out,) = kwargs.pop("out", (None,))
        chosen = kwargs.pop("where", None) if method == "__call__" and out is not None else None
        if method != "__call__":
            result = self.handlers["ufunc method"](ufunc, method, *args, **kwargs)
        elif ufunc in self.handlers:
            result = self.handlers[ufunc](*args, **kwargs)
        elif ufunc.__name__ in self.handlers:
            result = self.handlers[ufunc.__name__](*args, **kwargs)
        elif kwargs:
            raise Untraceable(f"it passes {next(iter(kwargs))}= to {ufunc.__name__}")
        else:
            result = _apply(ufunc, args)
        if chosen is not None:
            result = np.where(chosen, result.astype(_written(result, out)), out)
        return result if out is None else _write(out, result)


class _TracedNumPy(Protocol):
    def __getattr__(self, name: str) -> Callable[..., Traced]: ...


#: NumPy, typed for calls on traced arrays: ``tnp.where(x > 0, x, 0)`` is `Traced` to mypy.
tnp: _TracedNumPy = np


def _written(result: Traced, out: Any) -> DType:
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise Untraceable(f"it writes {result.dtype} into an array of {out.dtype}")
    return out.dtype


def _write(out: Any, result: Traced) -> Traced:
    if not isinstance(out, Traced):  # other names may hold the same array, and would miss this
        raise Untraceable(
            "it writes samples into a NumPy array from outside",
            "make that array with np.zeros_like(x), or write t = t + x",
        )
    if not out.dims:
        return result  # a reduction's result is a NumPy scalar, which nothing changes in place
    _written(result, out)
    return out.assign(result)


def _checked_size(size: int) -> int:
    if not 0 < size <= MAX_ELEMENTS:
        raise Untraceable(f"it makes an array of {size} values for each sample")
    return size


def _converted(node: Node, dtype: DType) -> Node:
    if node.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
        node = cast(node, I64)  # as NumPy's do, these wrap
    return cast(node, dtype)


def checked(dtype: DType) -> DType:
    if dtype.kind not in "iub" and dtype not in (F32, F64):
        raise Untraceable(f"it uses values of type {dtype}")
    return dtype


def holds_traced(x: Any) -> bool:
    """Whether `x` is a list or tuple with a traced array in it, at any depth."""
    if not isinstance(x, list | tuple):
        return False
    kinds = set(map(type, x))
    return Traced in kinds or (not kinds.isdisjoint((list, tuple)) and any(map(holds_traced, x)))


def on_host(x: Any) -> Host | None:
    """Another library's array or Series as NumPy's, or None if `x` is no such thing."""
    kind = type(x)
    if isinstance(x, np.ndarray) or not hasattr(kind, "shape") or kind is Traced:
        return None
    if hasattr(kind, "__cuda_array_interface__") and hasattr(kind, "get"):
        return x.get()
    return np.asarray(x) if hasattr(kind, "__dlpack__") or kind.__name__ == "Series" else None


def as_operand(x: Any) -> Any:
    """A traced array, a Python number (whose type yields to an array's) or a NumPy array."""
    if isinstance(x, Traced) or type(x) in (int, float, np.ndarray):
        return x
    if isinstance(x, Length):
        return int(x)
    if holds_traced(x):
        return Traced.handlers[np.stack]([as_operand(part) for part in x])
    if (
        isinstance(x, np.generic | bool | list | tuple | range)
        or getattr(x, "means_ndarray", False) is True
    ):
        return np.asarray(x)
    if (host := on_host(x)) is None:
        raise Untraceable(f"it combines an array with a {type(x).__name__}", "np.asarray it first")
    return host


def align(
    operands: Sequence[Any], dtypes: Sequence[DType]
) -> tuple[list[Node], Callable[[Node], Traced]]:
    """Broadcast and cast operands. Returns their nodes, and a function that wraps a result."""
    operands = [as_operand(x) for x in operands]
    batch, back, mask = None, 0, None  # `back` counts the samples' axis from the end
    for x in operands:
        if isinstance(x, Traced) and x.batch is not None:
            if batch is not None and (
                (x.batch, x.axis - x.ndim) != (batch, back) or not same_expression(x.mask, mask)
            ):
                raise Untraceable("it combines arrays whose samples do not line up")
            batch, back, mask = x.batch, x.axis - x.ndim, x.mask
    if batch is not None:
        operands = [_per_sample(x, batch, back) if type(x) is np.ndarray else x for x in operands]
    shapes = [x.dims if isinstance(x, Traced) else getattr(x, "shape", ()) for x in operands]
    distinct = {shape for shape in shapes if shape} or {()}
    dims = distinct.pop() if len(distinct) == 1 else np.broadcast_shapes(*distinct)
    size = math.prod(dims)
    if (
        batch is not None and (dims[back] != 1 or (batch.flat and len(dims) > 1))
    ) or not 0 < size <= MAX_ELEMENTS:
        raise Untraceable(f"it broadcasts arrays to the shape {dims}")
    nodes = []
    for x, shape, dtype in zip(operands, shapes, dtypes, strict=True):
        if isinstance(x, Traced):
            node = _converted(x.node, dtype)
            if 1 < node.size < size:
                spread = np.broadcast_to(np.arange(node.size).reshape(shape), dims)
                node = gather(node, spread.ravel())
        elif math.prod(shape) == 1:
            node = Node("param", dtype, value=dtype.type(x.flat[0] if shape else x))
        else:
            node = vector(np.broadcast_to(x, dims).astype(dtype))
        nodes.append(node)
    axis = len(dims) + back if batch else 0
    return nodes, lambda node: Traced(node, dims, batch, axis, mask)


def _per_sample(x: Host, batch: Batch, back: int) -> Host:
    """A real array as one sample sees it, for the likes of ``np.zeros(len(x))``."""
    if x.ndim < -back or x.shape[back] != batch.length:
        return x
    first = np.take(x, [0], back)
    if not np.array_equal(x, np.broadcast_to(first, x.shape), equal_nan=x.dtype.kind == "f"):
        batch.meet_outside_values()
    return first


@cache
def _signature(ufunc: Any, given: tuple[Any, ...]) -> tuple[str, tuple[DType, ...]]:
    name = ALIASES.get(ufunc.__name__, ufunc.__name__)
    if name not in OPS:
        return "", ()
    dtypes = ufunc.resolve_dtypes((*given, None))
    if len(set(dtypes[:-1])) > 1:
        return "", ()
    if dtypes[0] == BOOL and name.startswith(
        ("less", "greater")
    ):  # the standard orders no Booleans
        return name, (I64, I64, BOOL)
    return ON_BOOLEANS.get(name, name) if dtypes[0] == BOOL else name, dtypes


def _of_alike(x: Traced, ufunc: Any, args: Sequence[Any]) -> Traced | None:
    """A quick way for most steps of a long loop: arithmetic that needs no cast or broadcast."""
    dtype = x.dtype
    if ufunc not in _KEEPS_FLOATS or dtype.kind != "f" or x.mask is not None:
        return None
    nodes = []
    for arg in args:
        kind = type(arg)
        if kind is Traced:
            same = arg.batch is x.batch and arg.dims == x.dims and arg.axis == x.axis
            if not same or arg.mask is not None or arg.dtype != dtype:
                return None
            nodes.append(arg.node)
        elif kind is float or kind is int or kind is dtype.type:
            nodes.append(Node("param", dtype, (), None, 1, dtype.type(arg)))
        else:
            return None
    size = nodes[0].size if nodes[0].size > 1 else nodes[-1].size
    return Traced(Node(ufunc.__name__, dtype, nodes, None, size), x.dims, x.batch, x.axis)


def _apply(ufunc: Any, args: Sequence[Any]) -> Traced:
    args = [as_operand(x) for x in args]
    given: tuple[Any, ...] = tuple([getattr(x, "dtype", type(x)) for x in args])
    name, dtypes = _signature(ufunc, given)
    if not name:
        raise Untraceable(f"it calls {ufunc.__name__}")
    *inputs, result = map(checked, dtypes)
    if name in ("maximum", "minimum"):
        args = sorted(args, key=lambda x: not isinstance(x, Traced))
    known = None if isinstance(args[-1], Traced) or np.ndim(args[-1]) else args[-1]
    if name == "power" and (short := _simple_power(args[0], known, result)) is not None:
        return short
    if name == "power" and result.kind != "f":
        return Traced.handlers["whole power"](*args, result)
    nodes, like = align(args, inputs)
    if known is not None:
        if name in ("maximum", "minimum") and known == known:
            name = "at_least" if name == "maximum" else "at_most"
        elif name.endswith("_shift") and 0 <= known < 8 * result.itemsize:
            name, nodes[1] = "shl" if name == "left_shift" else "shr", const(known, result)
    return like(Node(name, result, nodes))


def _simple_power(x: Traced, exponent: Any, dtype: DType) -> Traced | None:
    """Small whole powers as products, which are faster and stay within a few ULP."""
    if exponent is not None and exponent == 0.5:
        return x.astype(dtype).op("sqrt")
    low, high = (-1, 4) if dtype.kind == "f" else (1, 64)
    if exponent is None or not low <= exponent <= high or exponent % 1 or exponent == 0:
        return None
    base = result = x.astype(dtype)
    for bit in bin(abs(int(exponent)))[3:]:
        result = result * result * base if bit == "1" else result * result
    return result if exponent > 0 else 1 / result
