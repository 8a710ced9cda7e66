"""Attributes that are worked out on first use."""

import sys
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property:
        """Python 3.11's holds one lock for all instances.

        Threads would wait for each other's compilations, and a forked child could find it held.
        """

        def __init__(self, function: Any) -> None:
            self.function, self.__doc__ = function, function.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = self.function(instance)
            return vars(instance).setdefault(self.function.__name__, value)
