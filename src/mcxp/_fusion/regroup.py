"""Put independent parts of a graph that are alike next to each other, so that they repeat.

A model's inputs are drawn in the order in which they are named, whatever their families.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

from .graph import OUTPUTS, Code
from .repeats import in_sequence

_LONGEST_PART = 1500  # steps
_LEAST_PARTS = 8


def like_together(code: Code) -> Code:
    """`code` in another order, in which every step still follows its operands."""
    steps = code.steps
    sequence = [k for k in code.order if in_sequence(steps[k])]
    longest = min(_LONGEST_PART, len(sequence) // _LEAST_PARTS)
    common = _common(code, sequence, longest)
    sequence = [k for k in sequence if k not in common]
    place = {k: p for p, k in enumerate(sequence)}
    ordered: list[int] = []
    starts: list[int] = []  # of parts that need nothing of each other, since the last that did

    def close(stop: int) -> None:
        parts = [sequence[a:b] for a, b in zip(starts, [*starts[1:], stop], strict=False)]
        if len(parts) >= _LEAST_PARTS:
            kinds: dict[Any, int] = {}
            parts.sort(key=lambda part: kinds.setdefault(_kind(code, part), len(kinds)))
        ordered.extend(k for part in parts for k in part)
        starts.clear()

    for p, k in enumerate(sequence):
        earliest = min([place.get(i, p) for i in steps[k].args], default=p)
        if earliest == p:
            starts.append(p)
        elif starts and max(starts[0], p - longest) <= earliest:
            while starts[-1] > earliest:
                starts.pop()
        else:
            close(p)
            ordered.append(k)
    close(len(sequence))
    if ordered == sequence:
        return code
    first = [k for k in code.order if k not in place and steps[k].op not in OUTPUTS]
    last = [k for k in code.order if steps[k].op in OUTPUTS]
    return replace(code, order=(*first, *ordered, *last))


def _kind(code: Code, part: list[int]) -> tuple[Any, ...]:
    steps = (code.steps[k] for k in part)
    return tuple((*step[:3], None if step.op == "loop" else step.attr) for step in steps)


def _common(code: Code, sequence: list[int], longest: int) -> set[int]:
    """The steps that many parts far apart use, such as the row's counter, and all they need."""
    users: dict[int, list[int]] = {}
    for p, k in enumerate(sequence):
        for i in code.steps[k].args:
            users.setdefault(i, []).append(p)
    waiting = [
        k
        for k, places in users.items()
        if sum(b - a > 4 for a, b in itertools.pairwise(places)) >= _LEAST_PARTS
        and places[-1] - places[0] > longest
    ]
    common: set[int] = set()
    while waiting:
        if (k := waiting.pop()) not in common:
            common.add(k)
            waiting += code.steps[k].args
    return common
