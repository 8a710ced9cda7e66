"""Where work runs. This is the only part of mcxp that knows a backend's name."""

from .base import Backend, BackendError, Kernel, to_host
from .choice import HOST, backends, choose, use_backend

__all__ = [
    "HOST",
    "Backend",
    "BackendError",
    "Kernel",
    "backends",
    "choose",
    "to_host",
    "use_backend",
]
