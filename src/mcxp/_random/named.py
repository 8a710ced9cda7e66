"""A set of named distributions that may refer to each other."""

from __future__ import annotations

import difflib
import graphlib
from collections.abc import Collection, Mapping
from typing import Any

from .base import Distribution
from .scope import Scope
from .stream import Stream


def in_drawing_order(random: Mapping[str, Distribution]) -> list[str]:
    """The names, each after those that it refers to."""
    needs = {name: [k for k in d.needs() if k in random] for name, d in random.items()}
    if not any(needs.values()):
        return list(random)
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        cycle = " needs ".join(map(repr, reversed(error.args[1])))
        raise ValueError(
            f"the inputs refer to each other in a cycle: {cycle}; give one of them a parameter "
            "that does not depend on the others"
        ) from None


def check_names(random: Mapping[str, Distribution], known: Collection[str]) -> None:
    for name, distribution in random.items():
        for other, needed in distribution.needs().items():
            if needed and other not in known:
                close = difflib.get_close_matches(other, known, 1)
                raise ValueError(
                    f"the input {name!r} refers to {other!r}, which is no input, constant or "
                    f"sweep key; those are {list(known)}"
                    + (f". Did you mean {close[0]!r}?" if close else "")
                )


def draw_all(
    random: Mapping[str, Distribution], scope: Scope, stream: Stream, prefix: str = ""
) -> dict[str, Any]:
    """Draw each on the stream of its name, and add it to `scope`."""
    for name in in_drawing_order(random):
        own = prefix + name
        scope.values[name] = random[name].draw_in(scope.of(own), stream.named(own))
        scope.binary.discard(name)
        scope.binary.update([name] * random[name].binary)
    return {name: scope.values[name] for name in random}
