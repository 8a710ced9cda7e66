"""From a user's `backend` argument to devices."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .._messages import arg, say
from .base import Backend, BackendError, DeviceBackend, library_of
from .cupy import CupyBackend
from .jax import JaxBackend
from .namespace import NamespaceBackend
from .numpy import NumpyBackend

HOST = NumpyBackend("numpy")
_ON_DEVICES: dict[str, type[DeviceBackend]] = {"cupy": CupyBackend, "jax": JaxBackend}
_default: ContextVar[Any] = ContextVar("backend", default=None)


def _automatic() -> Backend:
    """A working GPU, else NumPy."""
    for name in _ON_DEVICES:
        if importlib.util.find_spec(name) is not None:
            backend = _named(name, "backend")
            try:
                backend.open()
            except BackendError:
                continue
            if not getattr(backend, "on_cpu", False):
                return backend
    return HOST


def imported_device() -> Backend | None:
    """The backend, unopened, of a library that is imported and refuses NumPy's arrays."""
    return CupyBackend("cupy", None) if sys.modules.get("cupy") else None


def _named(request: Any, argument: str) -> Backend:
    if isinstance(request, Backend):
        return request
    if not isinstance(request, str) and hasattr(request, "asarray"):
        library = request.__name__.removeprefix("array_api_compat.").partition(".")[0]
        if library == "torch":
            raise BackendError(
                "PyTorch lacks the unsigned arithmetic that the generator needs; "
                "use backend='numpy' or 'cupy', which both accept tensors as data"
            )
        if library != "numpy" and library not in _ON_DEVICES:
            return NamespaceBackend(request)
        request = library
    name = request.strip().lower() if isinstance(request, str) else ""
    if name in ("numpy", "auto"):
        return HOST if name == "numpy" else _automatic()
    match = re.fullmatch(r"([a-z]+)(?::(\d+))?", name)
    if match is None or match[1] not in _ON_DEVICES:
        raise ValueError(
            say(
                arg(argument, request) if argument == "backend" else str(arg(argument, request)),
                " is unknown; choose 'numpy', 'cupy', 'jax', 'auto', a device such as 'cupy:1', "
                "a list of devices, or an array namespace",
            )
        )
    return _ON_DEVICES[match[1]](name, int(match[2]) if match[2] else None)


def _holder(data: Sequence[Any]) -> Any:
    """The backend whose library holds the data. Host arrays and tensors name none."""
    for x in data:
        library = library_of(x)
        if library == "cupy":
            return f"cupy:{x.device.id}" if x.device.id else "cupy"
        if library == "jax":
            return "jax"
        if library != "numpy" and hasattr(x, "__array_namespace__"):
            import array_api_compat

            return array_api_compat.array_namespace(x)
    return None


def choose(request: Any, data: Sequence[Any] = (), remote: bool = False) -> list[Backend]:
    """The devices for a call, opened. If the work is `remote`, they need not exist here."""
    argument = "backend"
    request = _default.get() if request is None else request
    request = _holder(data) if request is None else request
    if request is None:
        request, argument = os.environ.get("MCXP_BACKEND") or "numpy", "MCXP_BACKEND"
    several = isinstance(request, list | tuple)
    devices = [_named(one, argument) for one in (request if several else [request])]
    if len({type(device) for device in devices}) != 1:
        raise ValueError(
            say(
                arg("backend", request),
                " must list one library's devices, as in ['cupy:0', 'cupy:1']",
            )
        )
    for device in devices:
        try:
            device.open()
        except BackendError:
            if not remote:
                raise
    return devices


@contextmanager
def use_backend(name: Any) -> Iterator[None]:
    """Set the backend for calls in this block (and thread) that do not name one.

    Parameters
    ----------
    name : str, list of str or array namespace
        As for any call's `backend` argument.

    Examples
    --------
    >>> import mcxp
    >>> with mcxp.use_backend("numpy"):
    ...     mcxp.pi(1000, rng=1).backend
    'numpy'
    """
    token = _default.set(choose(name))
    try:
        yield
    finally:
        _default.reset(token)


@dataclass(frozen=True)
class BackendStatus:
    """Whether a backend runs here. ``detail`` is its device, or why it does not run."""

    available: bool
    detail: str

    def __bool__(self) -> bool:
        return self.available


def backends() -> dict[str, BackendStatus]:
    """Report what runs on this machine, and why the rest does not.

    Returns
    -------
    dict
        For each backend's name, a status with ``available`` and ``detail``.

    Examples
    --------
    >>> import mcxp
    >>> mcxp.backends()["numpy"].available
    True
    """
    report = {}
    for name in ("numpy", *_ON_DEVICES):
        try:
            report[name] = BackendStatus(True, _named(name, "backend").open())
        except BackendError as error:
            report[name] = BackendStatus(False, error.args[0])
    return report
