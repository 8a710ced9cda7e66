"""Hashes by which a run is known again. They can speed up a yes, and never decide alone."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from .._backends import Backend
from .._fusion.closure import codes, is_users, reachable
from .calling import call_on_rows
from .graphs import uniform
from .mixing import some_points
from .model import Model
from .recording import Graph
from .trial_inputs import trial_inputs

_IN_INPUT = "an input's function"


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


def leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = sorted(value.items(), key=str)
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [np.asarray(value) if hasattr(value, "__array__") else value]


def of_inputs(model: Model) -> str:
    described = [(name, model.random[name].description()) for name in sorted(model.random)]
    return digest(leaves([described, model.constants]))


def of_graphs(graphs: Sequence[Graph]) -> dict[str, str]:
    steps = (
        f"{step.op} {step.dtype} {step.size} {step.args} {step.attr} {graph.code.outputs}"
        for graph in (graphs[:1] if uniform(graphs) else graphs)
        for step in graph.code.steps
    )
    values = (value for graph in graphs for value in graph.values)
    return {"steps": digest(steps), "numbers": digest(values)}


class Source(NamedTuple):
    """What the user's own code says and refers to, which no change to mcxp alters.

    ``entries`` has a hash for each path from the model, or from a function among its inputs.
    ``numbers`` has the two hashes by which a checkpoint of version 1 may know a function.
    """

    entries: dict[str, str]
    numbers: tuple[str, ...]

    @classmethod
    def of(cls, model: Model) -> Source:
        function = getattr(model.function, "users_function", model.function)
        described = [x for name in sorted(model.random) for x in model.random[name].description()]
        functions = [x for x in leaves(described) if callable(x)]
        constants = [model.constants[name] for name in sorted(model.constants)]
        entries = _entries(function, constants)
        for k, other in enumerate(functions):
            entries |= {f"{_IN_INPUT} {k}{path}": x for path, x in _entries(other, ()).items()}
        numbers = [
            x
            for _, x in reachable(function, (), deep=False)
            if isinstance(x, int | float | np.generic | np.ndarray)
        ]
        hashes = (
            digest(sorted({digest([x]) for x in numbers if np.asarray(x).dtype.kind in kinds}))
            for kinds in ("f", "fiu")
        )
        return cls(entries, tuple(hashes))

    def beside(self, statistic: Any) -> Source:
        """With a function of the model's outputs."""
        own = {f"{_IN_INPUT} statistic{path}": x for path, x in _entries(statistic, ()).items()}
        return self._replace(entries=self.entries | own)

    def probed(self, model: Model, backend: Backend) -> Source:
        """With outputs on draws from the far tails, which show what a file or library holds."""
        entries = dict(self.entries)
        for point in some_points(model):
            with suppress(Exception):  # a model may refuse inputs that the run never meets
                inputs = trial_inputs(model, point, 10)
                outputs = call_on_rows(model, inputs, slice(None), point, backend)[1]
                # Single precision, since backends round differently.
                entries[f"on {digest([point, *inputs.values()])}"] = digest([outputs.astype("f4")])[
                    :12
                ]
        return self._replace(entries=entries)

    def steady(self, later: Source) -> Source:
        """Without what calls of the model have changed by `later`, such as counters and logs."""
        changed = tuple(
            f"{path}." for path, x in self.entries.items() if later.entries.get(path) != x
        )
        return self._replace(
            entries={k: x for k, x in self.entries.items() if not f"{k}.".startswith(changed)}
        )

    def stored(self) -> dict[str, str]:
        """With no name of the user's in it."""
        return {_short(path): x for path, x in self.entries.items()}

    def differences(self, stored: Mapping[str, str], in_inputs: bool) -> list[str]:
        """The paths, in the model or in its inputs, that both have and at which they differ."""
        return [
            path
            for path, x in self.entries.items()
            if stored.get(_short(path), x) != x and path.startswith(_IN_INPUT) == in_inputs
        ]


def _short(text: str) -> str:
    return digest([text])[:12]


def _entries(function: Any, others: Iterable[Any]) -> dict[str, str]:
    entries = {}
    for path, x in reachable(function, others, deep=True):
        if isinstance(x, FunctionType) and is_users(x):
            every = list(codes(x.__code__))
            literals = (c for code in every for c in leaves(code.co_consts) if c is not x.__doc__)
            words = {repr(c) for c in literals if isinstance(c, int | float | str)}
            words |= {name for code in every for name in code.co_names}
            entries[path] = digest(sorted(w for w in words if "<locals>" not in w))[:12]
            instructions = digest(code.co_code.hex() for code in every)
            entries[f"{path} in {sys.implementation.cache_tag}"] = instructions[:12]
        elif isinstance(x, list | tuple | dict | set):
            flat = sorted(map(repr, x)) if isinstance(x, set) else x if isinstance(x, list) else ()
            entries[path] = digest([len(x), *flat])[:12]
        elif isinstance(x, int | float | str | np.generic | np.ndarray):
            entries[path] = digest([x])[:12]
        elif hasattr(x, "to_numpy") and not isinstance(x, type):
            entries[path] = digest([x.to_numpy()])[:12]
        elif isinstance(x, FunctionType | np.ufunc):
            entries[path] = _short(x.__name__.lstrip("_"))
    return entries
