"""A private copy of a user's function, in which more of what it does reaches the tracer.

NumPy hands a call to a traced array only when that array is itself an argument. So
``np.zeros((len(x), 3))``, ``np.max([a, b], axis=0)`` and ``table[k]`` never arrive. The copy runs
the same bytecode, but its globals, closure and defaults lead to stand-ins: for NumPy, for arrays,
and for the user's other functions and objects. Nothing outside the copy is patched. Code that the
copy does not reach meets plain traced arrays, which refuse what they cannot follow.
"""

from __future__ import annotations

import abc
import builtins
import dis
import functools
import typing
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .stand_ins import BUILTINS, Function, GpuModule, Module, has_overrides, stand_in
from .tables import Table
from .traced import Traced
from .tracing import Raised, Tracing, current, package_of

T = TypeVar("T")

_PLAIN = {int, float, bool, str, bytes, type(None), np.float64, np.int64, type, Traced}
_MAX_ITEMS = 10**4  # in one container, and in all; what lies beyond is left as it is
_NEVER_THE_USERS = {"numpy", "scipy", "builtins", __name__.partition(".")[0]}
_HARMLESS_BASES = (object, abc.ABC, typing.Generic, SimpleNamespace)
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_WRITES_GLOBALS = {dis.opmap["STORE_GLOBAL"], dis.opmap["DELETE_GLOBAL"]}


def private(x: T) -> T:
    """`x`, a user's function or constant, as it should be used inside the current `record`."""
    tracing = current.get()
    if tracing is None or type(x) in _PLAIN:
        return x
    if tracing.copies is None:
        tracing.copies = _Copies(tracing)
    return tracing.copies.entry(x)


@functools.lru_cache(maxsize=512)
def _adapted(code: CodeType, _: str, __: int) -> CodeType | None:
    """`code` with its calls of `float` and `int` renamed, or None if it assigns to a global.

    Elsewhere, as in ``dtype=float``, those names must stay the types. Equal code from two files
    compares equal, hence the other arguments.
    """
    raw, names = bytearray(code.co_code), list(code.co_names)
    if not _WRITES_GLOBALS.isdisjoint(raw[::2]):
        return None
    for place in range(0, len(raw), 2):
        # The argument is twice the name's index, plus 1 for a call. It must fit in one byte.
        if raw[place] == _LOAD_GLOBAL and raw[place + 1] & 1 and len(names) < 128:
            name = f"{names[raw[place + 1] >> 1]}()"
            if name in BUILTINS:
                names += [name] * (name not in names)
                raw[place + 1] = 2 * names.index(name) + 1
    constants = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and (constant := _adapt(constant)) is None:
            return None
        constants.append(constant)
    return code.replace(co_code=bytes(raw), co_names=tuple(names), co_consts=tuple(constants))


def _adapt(code: CodeType) -> CodeType | None:
    return _adapted(code, code.co_filename, id(code))


def _import(name: str, scope: Any = None, *args: Any, **options: Any) -> Any:
    if isinstance(scope, _Globals):
        return scope.copies.of(builtins.__import__(name, scope.real, *args, **options))
    return builtins.__import__(name, scope, *args, **options)


_BUILTINS = {**vars(builtins), "__import__": _import}


class _Globals(dict[str, Any]):
    """Reads a function's real globals whenever it is asked, so that it is never out of date."""

    def __init__(self, real: dict[str, Any], copies: _Copies) -> None:
        super().__init__(__builtins__=_BUILTINS, __name__=real.get("__name__"))
        self.real, self.copies = real, copies

    def __missing__(self, key: str) -> Any:
        name = key.removesuffix("()")
        if name in self.real:
            return self.copies.of(self.real[name])
        return BUILTINS[key] if key in BUILTINS else vars(builtins)[name]

    def get(self, key: str, default: Any = None) -> Any:
        return self.copies.of(self.real.get(key, default))

    def __contains__(self, key: object) -> bool:
        return key in self.real


def _contents(x: Any) -> list[Any]:
    if isinstance(x, CellType):
        try:
            return [x.cell_contents]
        except ValueError:  # not yet assigned
            return []
    return [*x, *x.values()] if isinstance(x, dict) else list(x)


def _fill(x: Any, contents: list[Any]) -> None:
    if isinstance(x, CellType):
        for value in contents:
            x.cell_contents = value
    elif isinstance(x, list):
        x[:] = contents
    else:
        half = len(contents) // 2
        x.clear()
        x.update(
            zip(contents[:half], contents[half:], strict=True) if type(x) is dict else contents
        )


def _unchanged(x: Any, before: list[Any]) -> bool:
    return list(map(id, _contents(x))) == list(map(id, before))


class _State(NamedTuple):
    """A container and its copy, with what each held at first."""

    real: Any
    real_contents: list[Any]
    copy: Any
    copy_contents: list[Any]
    inherited: dict[str, Any]  # what the copy of an object's attributes has from its class


class _Copies:
    """One trace's copies. Each object gets one, so that sharing and identity are kept."""

    def __init__(self, tracing: Tracing) -> None:
        self.tracing = tracing
        self.made: dict[int, tuple[Any, Any]] = {}
        self.scopes: dict[int, _Globals] = {}
        self.states: list[_State] = []

    def entry(self, x: Any) -> Any:
        """The copy of something that mcxp itself will call."""
        module = getattr(x, "__module__", None) if callable(x) else "builtins"
        if package_of(module) not in _NEVER_THE_USERS and not isinstance(x, functools.partial):
            self.tracing.packages.add(package_of(module))
        copy = self.of(x)
        call = getattr(type(x), "__call__", None)  # noqa: B004
        if copy is not x and type(copy) is type(x) and isinstance(call, FunctionType):
            return MethodType(self.of(call), copy)
        return copy

    def of(self, x: Any) -> Any:
        if type(x) in _PLAIN:
            return x
        if id(x) not in self.made:
            if len(self.made) > _MAX_ITEMS:
                return x
            self._keep(x, x)  # in case it contains itself
            self._keep(x, self._copy(x))
        return self.made[id(x)][1]

    def _keep(self, x: Any, copy: T) -> T:
        self.made[id(x)] = x, copy
        return copy

    def _copy(self, x: Any) -> Any:
        kind = type(x)
        if kind is np.ndarray:
            return x.view(Table)
        if isinstance(x, ModuleType):
            if GpuModule.matches(x):
                return GpuModule(x, self.of)
            ours = has_overrides(package_of(x.__name__)) or self.tracing.is_users(x.__name__)
            return Module(x, self.of) if ours else x
        if (other := stand_in(x)) is not None:
            return other
        if kind is FunctionType:
            return self._function(x)
        if kind is MethodType:
            return self._method(x)
        if kind is functools.partial:
            return kind(self.entry(x.func), *map(self.of, x.args), **self._each(x.keywords))
        if kind in (list, dict, set, CellType):
            return self._container(x)
        if kind in (tuple, frozenset) or (isinstance(x, tuple) and hasattr(kind, "_make")):
            return getattr(kind, "_make", kind)(map(self.of, x)) if _is_worth_copying(x) else x
        return self._object(x)

    def _each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.of(value) for name, value in values.items()}

    def _function(self, f: FunctionType) -> FunctionType:
        code, scope = _adapt(f.__code__), f.__globals__
        module = scope.get("__name__")
        if code is not None and self.tracing.is_users(module):
            if id(scope) not in self.scopes:
                self.scopes[id(scope)] = _Globals(scope, self)
            scope = self.scopes[id(scope)]
        elif f.__closure__ and (_is_mcxps(module) or hasattr(f, "__wrapped__")):
            code = f.__code__  # a wrapper, through which we only pass
        else:
            return f
        # The cells are filled last, since a function may refer to itself.
        cells = f.__closure__ or ()
        fresh = [c for c in cells if id(c) not in self.made and _is_worth_copying(c)]
        for cell in fresh:
            self._keep(cell, CellType())
        closure = tuple(self.made.get(id(cell), (cell, cell))[1] for cell in cells)
        copy = self._keep(f, FunctionType(code, scope, f.__name__, None, closure))
        copy.__defaults__ = f.__defaults__ and tuple(map(self.of, f.__defaults__))
        copy.__kwdefaults__ = f.__kwdefaults__ and self._each(f.__kwdefaults__)
        copy.__dict__, copy.__annotations__ = f.__dict__, f.__annotations__
        for cell in fresh:
            self._follow(cell, self.made[id(cell)][1], self.entry if _is_mcxps(module) else self.of)
        return copy

    def _method(self, method: MethodType) -> Any:
        owner = self.of(method.__self__)
        if type(owner) is not type(method.__self__):  # a stand-in, with its own methods
            return getattr(owner, method.__name__)
        return MethodType(self.of(method.__func__), owner)

    def _container(self, x: Any) -> Any:
        if not _is_worth_copying(x):
            return x
        return self._follow(x, self._keep(x, type(x)()), self.of)

    def _follow(
        self, real: Any, copy: T, convert: Callable[[Any], Any], inherited: Any = None
    ) -> T:
        contents = _contents(real)
        _fill(copy, [convert(value) for value in contents])
        if inherited:
            typing.cast(dict[str, Any], copy).update(inherited)
        self.states.append(_State(real, contents, copy, _contents(copy), inherited or {}))
        return copy

    def _object(self, x: Any) -> Any:
        """An instance of a plain class of the user's, or mcxp's wrapper of the user's function."""
        kind: Any = type(x)
        classes = [base for base in kind.__mro__ if base not in _HARMLESS_BASES]
        wrapper = callable(x) and _is_mcxps(kind.__module__)
        if (
            type(getattr(x, "__dict__", None) if classes or kind is SimpleNamespace else 0)
            is not dict
        ):
            return x
        if hasattr(kind, "__del__") or any(vars(base).get("__slots__") for base in classes):
            return x
        if not wrapper and not all(self.tracing.is_users(base.__module__) for base in classes):
            return x
        members = {name: value for base in reversed(classes) for name, value in vars(base).items()}
        members = {
            name: value
            for name, value in members.items()
            if type(value) in (FunctionType, staticmethod, np.ndarray)
            and not (name.startswith("__") or name in vars(x) or wrapper)
        }
        if not (members or callable(x) or _is_worth_copying(vars(x))):
            return x
        copy = self._keep(x, kind() if kind is SimpleNamespace else object.__new__(kind))
        inherited = {
            name: MethodType(self.of(value), copy)
            if type(value) is FunctionType
            else self.of(getattr(kind, name))
            for name, value in members.items()
        }
        self._follow(vars(x), vars(copy), self.entry if wrapper else self.of, inherited)
        return copy

    def write_back(self) -> None:
        """Give the real containers the changes that the function made to their copies."""
        for real, real_contents, copy, copy_contents, inherited in self.states:
            if not _unchanged(real, real_contents):
                self.tracing.errors.insert(0, Raised("it changes objects that it shares"))
            elif not _unchanged(copy, copy_contents):
                if inherited:
                    copy = {k: v for k, v in copy.items() if inherited.get(k, copy) is not v}
                originals = {id(made): x for x, made in self.made.values()}
                _fill(real, [_real(originals.get(id(x), x)) for x in _contents(copy)])


def _real(x: Any) -> Any:
    return np.asarray(x) if type(x) is Table else x.real if isinstance(x, Function) else x


def _is_mcxps(module: Any) -> bool:
    return package_of(module) == package_of(__name__)


def _is_worth_copying(container: Any) -> bool:
    if not isinstance(container, CellType) and len(container) > _MAX_ITEMS:
        return False
    return not _PLAIN.issuperset(map(type, _contents(container)))
