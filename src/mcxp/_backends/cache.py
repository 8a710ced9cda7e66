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
lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a compiler that is mid-way
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


def compiled(key: Hashable, build: Callable[[], T]) -> T:
    """The kernel for `key`, built once however many threads ask. The least used are dropped."""
    with lock:
        kernel = _kernels.pop(key, None) or build()
        _kernels[key] = kernel
        if len(_kernels) > CAPACITY:
            _kernels.popitem(last=False)
        return kernel
