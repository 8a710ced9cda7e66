"""What a function that has no graph refers to: its numbers, and its random generators."""

from __future__ import annotations

import functools
import hashlib
import os
import random
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

_MAX_VISITED = 2000
_LIBRARIES = (
    os.path.dirname(os.path.dirname(__file__)),
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
)


def _reachable(function: Any, others: Iterable[Any]) -> Iterator[Any]:
    """Constants, defaults, closures, globals and attributes, through the user's own functions."""
    queue = [function, *others]
    seen: set[int] = set()
    for x in queue:  # grows as it goes
        if len(seen) > _MAX_VISITED:
            return
        if id(x) in seen and not isinstance(x, int | float | str):
            continue
        seen.add(id(x))
        yield x
        if isinstance(x, FunctionType):
            if x is function or not x.__code__.co_filename.startswith(_LIBRARIES):
                names = {name for code in _codes(x.__code__) for name in code.co_names}
                queue += [
                    c
                    for code in _codes(x.__code__)
                    for c in code.co_consts
                    if isinstance(c, int | float)
                ]
                queue += [x.__globals__[name] for name in sorted(names) if name in x.__globals__]
                queue += [x.__defaults__, x.__kwdefaults__]
                queue += _global_generators() if "random" in names else []
                for cell in x.__closure__ or ():
                    with suppress(ValueError):  # not yet assigned
                        queue.append(cell.cell_contents)
        elif isinstance(x, MethodType):
            queue += [x.__func__, x.__self__]
        elif isinstance(x, functools.partial):
            queue += [x.func, x.args, x.keywords]
        elif isinstance(x, tuple | dict) and len(x) < _MAX_VISITED:
            queue += x.values() if isinstance(x, dict) else x
        elif callable(x) and not isinstance(x, type) and isinstance(type(x).__call__, FunctionType):
            queue += [type(x).__call__, getattr(x, "__dict__", None)]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


def _global_generators() -> list[Any]:
    legacy = sys.modules.get("numpy.random.mtrand")
    return [random.random.__self__, *([legacy._rand] if legacy else [])]  # type: ignore[attr-defined]


def generator_states(function: Any, others: Iterable[Any] = ()) -> list[Any]:
    """Something that changes when `function` draws from a generator that it can reach."""
    states: list[Any] = []
    for x in _reachable(function, others):
        if isinstance(x, random.Random) and not isinstance(x, random.SystemRandom):
            states.append(x.getstate())
        elif type(x).__module__.startswith("numpy.random") and hasattr(x, "standard_normal"):
            state = x.get_state(legacy=False) if hasattr(x, "get_state") else x.bit_generator.state
            states.append(repr(state))
    return states


def digest(values: Iterable[Any]) -> str:
    """A hash of numbers, arrays and strings, to 36 bits of each number, as machines agree on."""
    hashed = hashlib.sha256()
    for x in values:
        if isinstance(x, str):
            hashed.update(x.encode())
        elif (
            isinstance(x, int | float | np.generic | np.ndarray)
            and np.asarray(x).dtype.kind in "biuf"
        ):
            fraction, exponent = np.frexp(np.asarray(x, float))
            hashed.update(
                np.ldexp(np.rint(fraction * 2.0**36), exponent - 36).astype("<f8").tobytes()
            )
        hashed.update(b",")
    return hashed.hexdigest()


def numbers_of(function: Any, others: Iterable[Any] = ()) -> list[Any]:
    """The numbers and arrays that `function` refers to."""
    return [
        x
        for x in _reachable(function, others)
        if isinstance(x, int | float | np.generic | np.ndarray)
    ]
