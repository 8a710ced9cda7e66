"""Call a user's function on the arrays that suit it: a device's, or the host's."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._fusion import Array
from .._fusion.closure import may_write_in_place
from .base import Backend, library_of, to_host, unmasked
from .choice import HOST, imported_device

#: A user's function, adapted to take a list of arrays and then any fixed values.
Function = Callable[..., Any]


class Caller:
    """Calls ``function(arrays, *fixed)`` so that it means on `backend` what it means on NumPy.

    The function is tried on `probe` (NumPy arrays that are the same on every worker) and `fixed`.
    It gets the device's arrays only if it gives the same values on them, or needs them. With no
    probe, host arrays come first. A call that fails one way is made again the next way, since a
    probe misses rare branches. Pass ``jit=False`` if the arrays' shapes or the fixed values will
    vary much, as each variant is compiled. `source` is the user's own function, whose code may
    show that it cannot depend on what ``+=`` means.

    Attributes
    ----------
    backend : Backend
        Where it is cheapest to make the arrays. Any library's are accepted.
    note : str or None
        What was done other than a plain call on the backend's arrays. A later call may set it.
    """

    def __init__(
        self,
        backend: Backend,
        function: Function,
        probe: Sequence[Array] | None = None,
        fixed: Sequence[Hashable] = (),
        jit: bool = True,
        source: Any = None,
    ) -> None:
        self.function, self.device = function, backend
        self.backend: Backend = HOST
        self.note: str | None = None
        self.ways: list[Function] = [self._on_host, self._on_device]
        if backend.xp is np:
            self.ways = [self._on_host_or_imported if imported_device() else function]
        elif probe is not None:
            with backend.scope(), np.errstate(all="ignore"):
                self._choose(probe, fixed, jit, source)

    def __call__(self, arrays: Sequence[Array], *fixed: Hashable) -> Any:
        """What the function returns. Only on NumPy can it overwrite `arrays`."""
        with self.device.scope():
            return self._first_that_works(self.ways, arrays, fixed)

    def explained(self, why_not_fused: str) -> str:
        return f"{why_not_fused}; {self.note}" if self.note else why_not_fused

    def _first_that_works(
        self, ways: list[Function], arrays: Sequence[Array], fixed: Sequence[Hashable]
    ) -> Any:
        way, *others = ways
        try:
            return way(arrays, *fixed)
        except Exception as error:
            if not others or self.device.is_out_of_memory(error):
                raise
            if way == self._on_host:  # its error is the one to show, unless the device will do
                if isinstance(found := _attempt(others[0], arrays, fixed), Exception):
                    if str(found) != str(error):
                        error.add_note(f"On {self.device.name}'s arrays it raised {found!r}.")
                    raise
                return found
            found = self._first_that_works(others, arrays, fixed)
            if way == self._on_device:
                self._note_host(self._refused(error))
            return found

    def _on_host(self, arrays: Sequence[Array], *fixed: Hashable) -> Any:
        return self.function([np.array(to_host(x)) for x in arrays], *fixed)

    def _on_device(self, arrays: Sequence[Array], *fixed: Hashable) -> Any:
        return self.function([self.device.copy(x) for x in arrays], *fixed)

    def _on_host_or_imported(self, arrays: Sequence[Array], *fixed: Hashable) -> Any:
        """A function that holds a device's arrays can be called only on that device.

        No other function may start its driver, which is slow and does not survive a fork.
        """
        try:
            return self._on_host(arrays, *fixed)
        except TypeError:
            with suppress(Exception):
                if device := imported_device():
                    with device.scope():
                        return self.function([device.copy(x) for x in arrays], *fixed)
            raise

    def _refused(self, error: Exception) -> str:
        return f"it raised {type(error).__name__} on {self.device.name}'s"

    def _note_host(self, reason: str) -> None:
        self.note = f"it is called on host arrays, since {reason}"

    def _choose(
        self, probe: Sequence[Array], fixed: Sequence[Hashable], jit: bool, source: Any
    ) -> None:
        device, on_host = self.device, _attempt(self._on_host, probe, fixed)
        needs_device = isinstance(on_host, Exception)
        alike = device.acts_as_numpy or not may_write_in_place(source)
        if not (needs_device or alike or _holds(device, on_host)):
            return self._note_host("it is written for NumPy")
        on_device = _attempt(self._on_device, probe, fixed)
        if isinstance(on_device, Exception):
            return self._note_host(self._refused(on_device))
        if not needs_device and not _holds(device, on_device):
            return self._note_host("it computes on the host anyway")
        if not needs_device and not _same(on_host, on_device):
            return self._note_host(f"it gives other values on {device.name}'s")
        self.backend = device
        self.ways = [self._on_device] if needs_device else [self._on_device, self._on_host]
        compiled = device.compile_call(self.function, probe, fixed) if jit else None
        if compiled and _same(on_device, _attempt(compiled, probe, fixed)):
            self.ways = [compiled, *self.ways]
            self.note = f"it runs under {device.name}'s jit"


def _attempt(way: Function, arrays: Sequence[Array], fixed: Sequence[Hashable]) -> Any:
    try:
        return way(arrays, *fixed)
    except Exception as error:
        return error


def _leaves(result: Any) -> Iterator[Any]:
    if isinstance(result, Mapping | tuple | list):
        for part in result.values() if isinstance(result, Mapping) else result:
            yield from _leaves(part)
    else:
        yield result


def _holds(backend: Backend, result: Any) -> bool:
    """Whether any of a result's arrays is the backend's."""
    return any(library_of(x) == backend.library for x in _leaves(result))


def _same(first: Any, second: Any) -> bool:
    """Whether two results are real numbers that are equal but for rounding."""
    ours, theirs = ([to_host(unmasked(x)) for x in _leaves(each)] for each in (first, second))
    return len(ours) == len(theirs) and all(map(_close, ours, theirs))


def _close(a: Array, b: Array) -> bool:
    if a.shape != b.shape or a.dtype.kind != b.dtype.kind or a.dtype.kind not in "biuf":
        return False
    if a.dtype.kind != "f":
        return np.array_equal(a, b)
    tolerance = np.finfo(a.dtype).eps ** 0.5
    typical = np.median(abs(a[np.isfinite(a)])) if np.isfinite(a).any() else 0
    return np.allclose(b, a, tolerance, tolerance * typical, equal_nan=True)
