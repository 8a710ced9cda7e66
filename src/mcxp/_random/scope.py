"""The names that an input may refer to, and the users' functions of them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._checks import ModelError, show
from .._fusion import Array, Traced
from .._fusion.storage import vector
from .recording import Recording, Unsound, leaves


class Guard(NamedTuple):
    """``violated`` holds on a sample that cannot be drawn, and ``problem`` then says why.

    It is given that sample's values of ``shown``.
    """

    violated: Traced
    shown: tuple[Traced, ...]
    problem: Callable[..., str]


def is_reference(value: Any) -> bool:
    """Whether `value` is a name or a function. A number in quotes is a slip, and no name."""
    if isinstance(value, str):
        return not re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?%?", value.strip())
    return callable(value)


def names_of(function: Callable[..., Any]) -> dict[str, bool]:
    """A function's parameters, and whether each has no default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return {}
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return {p.name: p.default is p.empty for p in named}


def names_in(values: Iterable[Any]) -> dict[str, bool]:
    """The names in references, and in dicts such as this one."""
    found: dict[str, bool] = {}
    for x in values:
        if isinstance(x, dict) or is_reference(x):
            names = x if isinstance(x, dict) else {x: True} if isinstance(x, str) else names_of(x)
            found |= {name: needed or found.get(name, False) for name, needed in names.items()}
    return found


def spelled(value: Any) -> str:
    if isinstance(value, Traced):
        return "..."
    if callable(value):
        return f"<function of {', '.join(names_of(value)) or 'nothing'}>"
    return show(value.tolist() if isinstance(value, np.ndarray) else value)


def traced(value: Any) -> Array:
    """A number or array as a traced value, which every sample shares."""
    if isinstance(value, Traced):
        return value
    array = np.asarray(value)
    return Traced(vector(array.ravel()), array.shape)


@dataclass(frozen=True)
class Scope:
    """Constants, sweep values and traced draws by name, as the input `owner` sees them."""

    values: dict[str, Any]
    owner: str = ""
    guards: list[Guard] = field(default_factory=list)
    #: What several inputs draw together, such as a copula's scores.
    shared: dict[Any, Any] = field(default_factory=dict)
    recorded: dict[Any, Recording] = field(default_factory=dict)
    #: The names of draws that are the integer 0 or 1.
    binary: set[str] = field(default_factory=set)
    #: Where loops are cut short, in draws that only try a model.
    longest: int | None = None

    def inside(self, values: Mapping[str, Any]) -> Scope:
        """The scope of one pass of a loop, which has its own guards."""
        binary = self.binary - values.keys()
        return replace(self, values=self.values | dict(values), guards=[], shared={}, binary=binary)

    def of(self, owner: str) -> Scope:
        return replace(self, owner=owner)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the input in errors about its parameters."""
        try:
            yield
        except (TypeError, ValueError) as error:
            raise type(error)(f"in the input {self.owner!r}, {error}") from None

    def require(self, holds: Array, family: str, parameters: Mapping[str, Any], rule: str) -> None:
        """Stop the run at a sample on which `holds` is false, and show its parameters."""
        shown = tuple(x for x in parameters.values() if isinstance(x, Traced))
        fixed = {k: None if isinstance(x, Traced) else spelled(x) for k, x in parameters.items()}
        self.guards.append(Guard(~holds, shown, partial(_problem, self.owner, family, fixed, rule)))

    def resolve(self, role: str, value: Any) -> Any:
        """The value of a parameter, which may be a reference."""
        if not is_reference(value):
            return value
        found = self.values[value] if isinstance(value, str) else self.call(role, value)
        if isinstance(found, str | dict) or callable(found):
            keys = f"; pick one of {list(found)} with a function" if isinstance(found, dict) else ""
            kind = "a dict" if keys else spelled(found)
            raise TypeError(
                f"in the input {self.owner!r}, {role}={spelled(value)} is {kind}, "
                f"not a number{keys}"
            )
        return found

    def call(self, role: str, function: Callable[..., Any], *first: Any) -> Any:
        """A user's function of `first` and of the names that it takes, which it sees as batches."""
        names = list(names_of(function))[len(first) :]
        if _takes_any(function):
            own = names_of(function)
            names += [name for name in self.values if name not in own and name[:1] != "/"]
        named = {name: self.values[name] for name in names if name in self.values}
        given = [*first, named]
        draws = [x for x in leaves(given) if isinstance(x, Traced)]
        # A loop's body is built several times, and the function is recorded for the first only.
        form = [(x.dtype, x.dims) if isinstance(x, Traced) else id(x) for x in leaves(given)]
        key = (id(function), *named, *form)
        if key not in self.recorded:
            try:
                self.recorded[key] = Recording.of(function, given)
            except Unsound as error:
                raise ModelError(
                    f"in the input {self.owner!r}, the function for {role} {error}"
                ) from None
        recording = self.recorded[key]
        for name in self.binary & named.keys():
            if any(draws[k] is named[name] for k in recording.inverted):
                raise ModelError(
                    f"in the input {self.owner!r}, the function for {role} applies ~ to "
                    f"{name!r}, which is the integer 0 or 1; write ({name} == 0)"
                )
        result, ranges = recording.on(draws)
        for x, low, high, what in ranges:
            problem = partial(_outside, self.owner, role, what, low, high)
            self.guards.append(Guard((x < low) | (x > high), (x,), problem))
        return result


def _outside(owner: str, role: str, what: str, low: int, high: int, value: Any) -> str:
    return (
        f"in the input {owner!r}, the function for {role} has the {what} {spelled(value)}, "
        f"outside {low} to {high}; bound it with np.clip"
    )


def _problem(owner: str, family: str, fixed: dict[str, Any], rule: str, *shown: Any) -> str:
    values = iter(shown)
    parts = [f"{name}={text or spelled(next(values))}" for name, text in fixed.items()]
    return (
        f"the input {owner!r} is {family}({', '.join(parts)}): {rule}. Keep the parameter in "
        "range, by the distributions that it depends on or with np.clip"
    )


def _takes_any(function: Callable[..., Any]) -> bool:
    try:
        return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())
    except ValueError:
        return False
