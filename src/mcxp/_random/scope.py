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
from .._fusion import Array, Code, Node, Traced, Untraceable, freeze, private, record
from .._fusion.bounds import Bounds
from .._fusion.closure import generator_states
from .._fusion.length import SymbolicBatch
from .._fusion.storage import vector
from .._fusion.tracing import Raised

_LENGTHS = (61, 67)  # of the traced batches; a sound function's graph is the same for both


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


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    """`function` of a value, or of each value in dicts of them."""
    if type(value) is dict:
        return {key: _each(function, x) for key, x in value.items()}
    return function(value)


@dataclass(frozen=True)
class Scope:
    """Constants, sweep values and traced draws by name, as the input `owner` sees them."""

    values: dict[str, Any]
    owner: str = ""
    guards: list[Guard] = field(default_factory=list)
    #: What several inputs draw together, such as a copula's scores.
    shared: dict[Any, Any] = field(default_factory=dict)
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
        states, batches = generator_states(function), [_Samples(length) for length in _LENGTHS]
        try:
            results = [_on_batch(function, first, named, batch) for batch in batches]
        except Untraceable as error:
            raise ModelError(
                f"in the input {self.owner!r}, the function for {role} cannot be traced: {error}. "
                "Inputs are drawn inside the kernel, so their functions must fuse"
            ) from None
        inputs: list[Node] = []
        _each(lambda x: inputs.append(x.node) if isinstance(x, Traced) else None, named)
        inputs += [x.node for x in first if isinstance(x, Traced)]
        graphs = [_graph(result, inputs) for result in results]
        if graphs[0] != graphs[1] or states != generator_states(function):
            raise ModelError(
                f"in the input {self.owner!r}, the function for {role} draws its own random "
                "numbers, or changes between calls or with the batch's length; make each random "
                "quantity an input, or one of a Process's draws"
            )
        binary = {named[name].node: name for name in self.binary & named.keys()}
        for node in _inverted(graphs[0][0], inputs) & binary.keys():
            raise ModelError(
                f"in the input {self.owner!r}, the function for {role} applies ~ to "
                f"{binary[node]!r}, which is the integer 0 or 1; write ({binary[node]} == 0)"
            )
        for x, low, high, what in batches[0].ranges:
            problem = partial(_outside, self.owner, role, what, low, high)
            self.guards.append(Guard((x < low) | (x > high), (x,), problem))
        return results[0]


class _Samples(SymbolicBatch):
    """Notes the values that NumPy would refuse outside a range, such as indices."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.ranges: list[tuple[Traced, int, int, str]] = []

    def require(self, x: Traced, low: int, high: int, what: str) -> None:
        if x.mask is not None:
            super().require(x, low, high, what)
        elif not Bounds().within(x.node, low, high):
            self.ranges.append(
                (Traced(x.node, (x.node.size,) * (x.node.size > 1)), low, high, what)
            )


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


def _on_batch(
    function: Callable[..., Any], first: tuple[Any, ...], named: dict[str, Any], batch: _Samples
) -> Any:
    """The function's result for one sample."""

    def batched(x: Any) -> Any:
        if type(x) is np.ndarray:
            x = x.copy()  # the function may write into it
        return Traced(x.node, (1, *x.dims), batch) if isinstance(x, Traced) else private(x)

    def one_sample(y: Any) -> Any:
        if not isinstance(y, Traced):
            return np.asarray(y) if isinstance(y, np.ndarray) else y
        if y.batch is None:
            return y
        if y.batch is not batch or y.axis or y.mask is not None:
            raise Untraceable("its result does not have a row for each sample")
        return Traced(y.node, y.dims[1:])

    def run(copy: Callable[[Any], Any]) -> Any:
        result = copy(function)(*map(batched, first), **_each(batched, named))
        if batch.measured or batch.turning_points:
            raise Untraceable("it uses the number of samples", "make arrays with np.zeros_like(x)")
        return _each(one_sample, dict(result) if isinstance(result, Mapping) else result)

    try:
        return record(lambda: run(private))
    except Raised:  # it may have tripped over a stand-in
        return record(lambda: run(lambda function: function))


def _inverted(code: Code, inputs: list[Node]) -> set[Node]:
    """The inputs to which `code` applies ``~``."""
    operands = (code.steps[step.args[0]] for step in code.steps if step.op == "invert")
    return {inputs[step.attr] for step in operands if step.op == "input"}


def _graph(result: Any, inputs: list[Node]) -> Any:
    """Something that is equal for two results if they are the same function of `inputs`."""
    flat: list[Any] = []
    _each(flat.append, result)
    roots = [y.node for y in flat if isinstance(y, Traced)]
    code, values = freeze(roots, {node: k for k, node in enumerate(inputs)})
    fixed = [np.asarray(y) for y in flat if not isinstance(y, Traced)]
    return code, [x.tobytes() for x in (*values, *fixed) if x.dtype != object]
