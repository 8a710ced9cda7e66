"""What `by` and `compare` ask: the rows split into questions, which are each one bootstrap."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as check
from .._fusion import Array
from .._messages import arg, say, show
from .._statistic.contrast import Contrast
from .data import Sample, Table
from .options import Options

_MOST_CELLS = 100_000
_ARMS_AT_ONCE = 15  # since leaving a unit out of one arm evaluates them all
_MOST_NAMED = 5

Label = tuple[Any, ...]  # with an entry for each column


class Question(NamedTuple):
    """The samples of a group. With a contrast, ``arms`` are those after the baseline."""

    group: Label
    samples: list[Sample]
    arms: Sequence[Label] = ()
    contrast: Contrast | None = None


def key(label: Label) -> Any:
    return label[0] if len(label) == 1 else label


@contextmanager
def naming(group: Label) -> Iterator[None]:
    """Say in which group an error arose."""
    try:
        yield
    except Exception as error:
        if group and type(error) is ValueError and error.args and isinstance(error.args[0], str):
            error.args = (say(f"in the group {show(key(group))}, ", error.args[0]),)
        elif group:
            error.add_note(f"This happened in the group {show(key(group))}.")
        raise


class Groups:
    """``titles`` name the entries of a result's key."""

    def __init__(self, tables: Sequence[Table], options: Options) -> None:
        self.tables, self.options, first = tables, options, tables[0]
        if any(bool(table.by) != bool(first.by) for table in tables):
            raise ValueError(say(arg("by"), " must have labels for every sample"))
        if len(tables) > 1 and any(table.compare for table in tables):
            raise ValueError(
                say(arg("compare"), " splits one sample into arms; join the unpaired samples")
            )
        self.titles = [
            default if title is None else title
            for default, labels in (("group", first.by), ("arm", first.compare))
            for title in (labels.titles if labels else ())
        ]
        self.rows = [
            table.by.split(np.arange(table.rows)) if table.by else {(): np.arange(table.rows)}
            for table in tables
        ]
        arms = (
            list(first.compare.split(first.usable(np.arange(first.rows)))) if first.compare else []
        )
        self.baseline = _baseline(arms, options.baseline) if first.compare else None
        if (cells := max(len(self.rows[0]), len(arms))) > _MOST_CELLS:
            raise ValueError(
                say(
                    arg("compare" if cells == len(arms) else "by"),
                    f" has {cells:,} labels, and the most is {_MOST_CELLS:,}; give coarser ones",
                )
            )

    def questions(self) -> Iterator[Question]:
        """A group or an arm that is too small is left out, with a warning."""
        faults: list[str] = []
        asked = False
        for group in {label: None for own in self.rows for label in own}:
            rows = [own.get(group, np.zeros(0, int)) for own in self.rows]
            with naming(group):
                found = (
                    self._contrasts(group, rows[0], faults)
                    if self.baseline
                    else self._whole(group, rows, faults)
                )
            asked = asked or bool(found)
            yield from found
        listed = ", ".join(faults[:_MOST_NAMED]) + ", ..." * (len(faults) > _MOST_NAMED)
        if not asked:
            raise ValueError(f"{listed or 'no group has two arms'}; a bootstrap needs at least 2")
        if faults:
            check.warn(
                f"some results are left out, since a bootstrap needs at least 2 units: {listed}",
                check.DegenerateDataWarning,
            )

    def _whole(self, group: Label, rows: list[Array], faults: list[str]) -> list[Question]:
        pairs = list(zip(self.tables, rows, strict=True))
        if all(_is_enough(*pair, f"group {show(key(group))}", faults) for pair in pairs):
            return [Question(group, [table.sample(own) for table, own in pairs])]
        return []

    def _contrasts(self, group: Label, rows: Array, faults: list[str]) -> list[Question]:
        (table,), where = self.tables, f" of group {show(key(group))}" if group else ""
        assert table.compare is not None and self.baseline is not None
        rows_of = table.compare.split(rows)
        first = rows_of.pop(self.baseline, rows[:0])
        if not _is_enough(table, first, f"arm {show(key(self.baseline))}{where}", faults):
            return []
        if not rows_of:
            faults.append(f"group {show(key(group))} has only the baseline")
        arms = [
            arm
            for arm, own in rows_of.items()
            if _is_enough(table, own, f"arm {show(key(arm))}{where}", faults)
        ]
        questions = []
        for start in range(0, len(arms), _ARMS_AT_ONCE):
            some = arms[start : start + _ARMS_AT_ONCE]
            parts = [first, *(rows_of[arm] for arm in some)]
            shared = _share_clusters(table, parts)
            samples = [_joined(table, parts)] if shared else [table.sample(x) for x in parts]
            contrast = Contrast(len(parts), self.options.relative, shared)
            questions.append(Question(group, samples, some, contrast))
        return questions


def _baseline(arms: list[Label], asked: Any) -> Label:
    labels = [key(arm) for arm in arms]
    if len(arms) < 2:
        raise ValueError(
            say(arg("compare"), f" needs at least 2 labels, but has only {show(labels)}")
        )
    if asked is None:
        return arms[0]
    if asked not in labels:
        raise ValueError(
            say(arg("baseline", asked), f" is not an arm; choose one of {show(labels)}")
        )
    return arms[labels.index(asked)]


def _is_enough(table: Table, rows: Array, what: str, faults: list[str]) -> bool:
    if (units := table.units(rows)) < 2:
        unit = "value" if table.clusters is None else "cluster"
        faults.append(f"{what} has {units} {unit}{'s' * (not units)}")
    return units >= 2


def _share_clusters(table: Table, parts: list[Array]) -> bool:
    """Whether a cluster has rows in several arms, which are then not independent."""
    if table.clusters is None:
        return False
    return table.units(np.concatenate(parts)) < sum(map(table.units, parts))


def _joined(table: Table, parts: list[Array]) -> Sample:
    """One sample, with each row's arm as a last column."""
    sample = table.sample(np.concatenate(parts))
    arm = np.repeat(np.arange(len(parts)), [len(table.usable(rows)) for rows in parts])
    return sample._replace(columns=[*sample.columns, arm])
