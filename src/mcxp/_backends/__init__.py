"""Where work runs. This is the only part of mcxp that knows a backend's name."""

from .base import Backend, BackendError, Kernel, to_host, unmasked
from .calling import Caller
from .choice import HOST, backends, choose, use_backend

__all__ = [
    "HOST",
    "Backend",
    "BackendError",
    "Caller",
    "Kernel",
    "backends",
    "choose",
    "to_host",
    "unmasked",
    "use_backend",
]
