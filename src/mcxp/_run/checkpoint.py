"""Checkpoint files: a ZIP of JSON and raw little-endian numbers, so that reading runs no code.

Version 1 holds ``header.json``, with ``format``, ``version``, ``seed``, ``counts``, ``identity``
and each array's shape, and a float64 member for each array.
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
from .._fusion import Array
from .tally import Tally

_FORMAT, _VERSION, _ARRAYS = "mcxp checkpoint", 1, ("sums", "shift", "scale", "probe")
_INTERVAL, _PATIENCE = 1.0, 100  # seconds between saves; at least so many times one save's


class CheckpointError(ValueError):
    """A checkpoint is damaged or belongs to another run. The file is left as it is."""


class Saved(NamedTuple):
    """``identity`` describes the run, and ``probe`` has the model's outputs on fixed inputs."""

    seed: int
    identity: dict[str, Any]
    probe: Array
    shift: Array
    scale: Array
    tally: Tally


class Checkpoint:
    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint={show(path)} must be a file's path")
        self.path = Path(path).expanduser().resolve()
        self.due, self.failing = 0.0, False

    def refusal(self, problem: str) -> CheckpointError:
        return CheckpointError(
            f"checkpoint='{self.path}' {problem}; it was left untouched, so give another path or "
            "delete it"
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
                if header["format"] == _FORMAT and header["version"] == _VERSION:
                    sums, shift, scale, probe = (
                        np.frombuffer(archive.read(name), "<f8").reshape(header["shapes"][name])
                        for name in _ARRAYS
                    )
                    tally = Tally(tuple(map(int, header["counts"])), tuple(sums))
                    return Saved(
                        int(header["seed"]), dict(header["identity"]), probe, shift, scale, tally
                    )
                newer = header["format"] == _FORMAT and header["version"] > _VERSION
            except Exception as error:  # damage can fail in any way
                raise self.refusal(f"is damaged or is no mcxp checkpoint ({error})") from error
        raise self.refusal(
            "comes from a newer mcxp, so upgrade to use it" if newer else "is no mcxp checkpoint"
        )

    def write(self, saved: Saved) -> None:
        """Replace the file in one step, so that a crash leaves the old one or the new."""
        start = time.perf_counter()
        values = (np.stack(saved.tally.sums), saved.shift, saved.scale, saved.probe)
        arrays = dict(zip(_ARRAYS, values, strict=True))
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
            raise OSError(
                error.errno, f"cannot write checkpoint='{self.path}': {error.strerror}"
            ) from error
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
                warn(
                    f"{error.strerror}; the run goes on, and the last good one is kept", McxpWarning
                )
