"""Compiled kernels, by graph."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

CAPACITY = 128

_kernels: OrderedDict[Hashable, Any] = OrderedDict()
# Builds take turns, as the compilers would make them do anyway. A hit waits only for the table.
_table, _building = threading.RLock(), threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a compiler that is mid-way
    for _lock in (_table, _building):  # a fork takes them in reverse, which is a build's order
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


def _find(key: Hashable) -> Any:
    with _table:
        if (kernel := _kernels.pop(key, None)) is not None:
            _kernels[key] = kernel
        return kernel


def compiled(key: Hashable, build: Callable[[], T]) -> T:
    """The kernel for `key`, built once however many threads ask. The least used are dropped."""
    if (kernel := _find(key)) is not None:
        return kernel
    with _building:
        if (kernel := _find(key)) is None:
            kernel = build()
            with _table:
                _kernels[key] = kernel
                dropped = [_kernels.popitem(last=False) for _ in range(len(_kernels) - CAPACITY)]
            del dropped  # freeing machine code may wait for the compiler, so not under `_table`
        return kernel
