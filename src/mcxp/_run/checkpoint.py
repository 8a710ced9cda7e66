"""Checkpoint files: a ZIP of JSON and raw little-endian numbers, so that reading runs no code.

It holds ``header.json``, with ``format``, ``version``, ``seed``, ``counts``, ``identity`` and each
array's shape, and a float64 member for each array: the sums, and their accumulator's state.
"""

from __future__ import annotations

import glob
import json
import os
import time
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._checks import McxpWarning, show, warn
from .._fusion import Host
from .._messages import arg, say
from .tally import Tally

_FORMAT, _VERSION = "mcxp checkpoint", 2
_INTERVAL, _PATIENCE = 1.0, 100  # seconds between saves; at least so many times one save's


class CheckpointError(ValueError):
    """A checkpoint is damaged or belongs to another run. The file is left as it is."""


class Saved(NamedTuple):
    """``identity`` describes the run, and ``state`` its accumulator."""

    seed: int
    identity: dict[str, Any]
    state: dict[str, Host]
    tally: Tally


def _decoded(header: dict[str, Any], archive: zipfile.ZipFile) -> Saved:
    arrays = {
        name: np.frombuffer(archive.read(name), "<f8").reshape(shape)
        for name, shape in header["shapes"].items()
    }
    tally = Tally(tuple(map(int, header["counts"])), tuple(arrays.pop("sums")))
    if len(tally.counts) != len(tally.sums) or list(tally.counts) != sorted(set(tally.counts)):
        raise ValueError("its counts do not match its sums")
    identity = dict(header["identity"])
    if header["version"] == 1:  # it had one sampler and one accumulator
        identity |= {"method": "mc", "layout": "moments"}
        del arrays["probe"]
    return Saved(int(header["seed"]), identity, arrays, tally)


class Checkpoint:
    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint={show(path)} must be a file's path")
        self.path = Path(path).expanduser().resolve()
        self.named = arg("checkpoint", shown=f"'{self.path}'")
        self.due, self.failing = 0.0, False

    def refusal(self, problem: str) -> CheckpointError:
        return CheckpointError(
            say(
                self.named,
                " ",
                problem,
                "; it was left untouched, so give another path or delete it",
            )
        )

    def read(self) -> Saved | None:
        if not self.path.exists():
            return None
        if not self.path.is_file():
            raise self.refusal("is not a file")
        with self.path.open("rb") as file:
            try:
                archive = zipfile.ZipFile(file)
                header = json.loads(archive.read("header.json"))
                if header["format"] == _FORMAT and header["version"] in range(1, _VERSION + 1):
                    return _decoded(header, archive)
                newer = header["format"] == _FORMAT and header["version"] > _VERSION
            except Exception as error:  # damage can fail in any way
                raise self.refusal(f"is damaged or is no mcxp checkpoint ({error})") from error
        raise self.refusal(
            "comes from a newer mcxp, so upgrade to use it" if newer else "is no mcxp checkpoint"
        )

    def write(self, saved: Saved) -> None:
        """Replace the file in one step, so that a crash leaves the old one or the new."""
        start = time.perf_counter()
        arrays = {"sums": np.stack(saved.tally.sums), **saved.state}
        header = {
            "format": _FORMAT, "version": _VERSION, "seed": saved.seed, "identity": saved.identity,
            "counts": saved.tally.counts, "shapes": {name: x.shape for name, x in arrays.items()},
        }  # fmt: skip
        draft = self.path.with_name(f".{self.path.name}.{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                with zipfile.ZipFile(file, "w") as archive:
                    archive.writestr("header.json", json.dumps(header))
                    for name, x in arrays.items():
                        archive.writestr(name, x.astype("<f8").tobytes())
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, self.path)
        except OSError as error:
            problem = say("cannot write ", self.named, f": {error.strerror}")
            raise OSError(error.errno, problem) from error
        finally:
            with suppress(OSError):
                draft.unlink()
            now = time.perf_counter()
            self.due = now + max(_INTERVAL, _PATIENCE * (now - start))

    def tidy(self) -> None:
        """Remove the drafts of runs that were killed while they wrote."""
        for draft in self.path.parent.glob(f".{glob.escape(self.path.name)}.{'[0-9a-f]' * 32}.tmp"):
            with suppress(OSError):
                draft.unlink()

    def update(self, saved: Saved) -> None:
        """Write, but let a run that is under way go on if the disk fails."""
        try:
            self.write(saved)
            self.failing = False
        except OSError as error:
            if not self.failing:
                self.failing = True
                rest = "; the run goes on, and the last good one is kept"
                warn(say(error.strerror or "", rest), McxpWarning)
