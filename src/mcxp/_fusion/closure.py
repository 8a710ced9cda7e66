"""What a function refers to: its code, its numbers and its random generators."""

from __future__ import annotations

import dis
import functools
import os
import random
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_MAX_VISITED, _MAX_ITEMS = 2000, 200
_LIBRARIES = (
    os.path.dirname(os.path.dirname(__file__)),
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
)
_PLAIN = (int, float, str, bytes, np.generic, np.ndarray, type(None))


def reachable(function: Any, others: Iterable[Any], deep: bool) -> Iterator[tuple[str, Any]]:
    """Constants, defaults, closures and globals, through the user's own functions, with paths.

    With `deep`, also what lies in lists, attributes, and the user's classes and modules.
    """
    queue = [("", function), *((f"input {k}", x) for k, x in enumerate(others))]
    seen: set[int] = set()
    names: set[str] = set()  # that the user's code has used so far
    for path, x in queue:  # grows as it goes
        if len(seen) > _MAX_VISITED:
            return
        if id(x) in seen and not isinstance(x, int | float | str):
            continue
        seen.add(id(x))
        yield path, x
        if isinstance(x, _PLAIN):
            continue
        if isinstance(x, FunctionType):
            own = x is function or is_users(x)
            found = _of_function(x, names) if own else []
        else:
            found = _of_callable(x) or (_of_object(x, names) if deep else [])
        queue += [(f"{path}.{name}", part) for name, part in found]


def is_users(function: FunctionType) -> bool:
    return not function.__code__.co_filename.startswith(_LIBRARIES)


def _of_function(x: FunctionType, used: set[str]) -> list[tuple[Any, Any]]:
    names = {name for code in codes(x.__code__) for name in code.co_names}
    used |= names
    literals = (c for code in codes(x.__code__) for c in code.co_consts)
    found: list[tuple[Any, Any]] = [(f"{c}", c) for c in literals if isinstance(c, int | float)]
    found += [(name, x.__globals__[name]) for name in sorted(names) if name in x.__globals__]
    found += [("defaults", x.__defaults__), ("keywords", x.__kwdefaults__)]
    found += enumerate(_global_generators()) if "random" in names else []
    for name, cell in zip(x.__code__.co_freevars, x.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            found.append((name, cell.cell_contents))
    return found


def _of_callable(x: Any) -> list[tuple[Any, Any]]:
    if isinstance(x, MethodType):
        return [("function", x.__func__), ("self", x.__self__)]
    if isinstance(x, functools.partial):
        return [("function", x.func), ("arguments", x.args), ("keywords", x.keywords)]
    if isinstance(x, tuple | dict) and len(x) < _MAX_VISITED:
        return list(x.items() if isinstance(x, dict) else enumerate(x))
    if callable(x) and not isinstance(x, type) and isinstance(type(x).__call__, FunctionType):
        return [("call", type(x).__call__), ("attributes", getattr(x, "__dict__", None))]
    return []


def _of_object(x: Any, used: set[str]) -> list[tuple[Any, Any]]:
    if isinstance(x, list):
        return list(enumerate(x[:_MAX_ITEMS]))
    if isinstance(x, staticmethod | classmethod | property):
        return [("function", x.fget if isinstance(x, property) else x.__func__)]
    kind = x if isinstance(x, type | ModuleType) else type(x)
    module = kind if isinstance(kind, ModuleType) else sys.modules.get(kind.__module__)
    file = getattr(module, "__file__", None) or ""
    built_in = getattr(module, "__name__", "") in sys.builtin_module_names
    if isinstance(x, SimpleNamespace) or type(x).__name__ == "Namespace":
        return list(vars(x).items())
    if built_in or file.startswith(_LIBRARIES):
        # A library's object has clocks and counters of its own; its arrays and parts are data.
        third_party = kind is not x and not built_in and "site-packages" in file
        attributes = getattr(x, "__dict__", {}) if third_party else {}
        return [(k, v) for k, v in attributes.items() if not isinstance(v, int | float | str)]
    if isinstance(x, ModuleType):
        return [(name, vars(x)[name]) for name in sorted(used) if name in vars(x)]
    if isinstance(x, type):
        return [*((k, v) for k, v in vars(x).items() if k[:2] != "__"), ("bases", x.__bases__)]
    slots = [name for name in getattr(x, "__slots__", ()) if hasattr(x, name)]
    own = getattr(x, "__dict__", {}) | {name: getattr(x, name) for name in slots}
    return [*own.items(), ("class", type(x))]


def codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from codes(inner)


def may_write_in_place(function: Any) -> bool:
    """Whether the user's code that `function` reaches has an operator such as ``+=``."""
    found = [x for _, x in reachable(function, (), deep=True) if isinstance(x, FunctionType)]
    every = [code for x in found if is_users(x) for code in codes(x.__code__)]
    steps = (step for code in every for step in dis.get_instructions(code))
    return not every or any(s.opname == "BINARY_OP" and s.argrepr.endswith("=") for s in steps)


def _global_generators() -> list[Any]:
    legacy = sys.modules.get("numpy.random.mtrand")
    return [random.random.__self__, *([legacy._rand] if legacy else [])]  # type: ignore[attr-defined]


def generator_states(function: Any, others: Iterable[Any] = ()) -> list[Any]:
    """Something that changes when `function` draws from a generator that it can reach."""
    states: list[Any] = []
    for _, x in reachable(function, others, deep=True):
        if isinstance(x, random.Random) and not isinstance(x, random.SystemRandom):
            states.append(x.getstate())
        elif type(x).__module__.startswith("numpy.random") and hasattr(x, "standard_normal"):
            state = x.get_state(legacy=False) if hasattr(x, "get_state") else x.bit_generator.state
            states.append(repr(state))
    return states
