"""The file that --plot names."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .._plot.drawing import require_matplotlib
from .messages import CommandError

_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")


def _same(path: Path, other: str) -> bool:
    with suppress(OSError):  # links and a redirected standard input have no name in common
        if os.path.samestat(path.stat(), os.fstat(0) if other == "-" else os.stat(other)):
            return True
    return path.resolve() == Path(other).expanduser().resolve()


def check(name: str, precious: str | None) -> None:
    """Refuse, before any work, a picture that cannot be saved or would replace `precious`."""
    path = Path(name)
    if precious is not None and _same(path, precious):
        problem = "would overwrite a file that this run reads; give another name"
    elif path.is_dir():
        problem = "is a folder; give a file's name, such as plot.png"
    elif path.suffix.lower() not in _FORMATS:
        problem = f"must end in one of {', '.join(_FORMATS)}"
    elif not path.parent.is_dir():
        problem = "is in a folder that does not exist; create it first"
    elif not os.access(path if path.exists() else path.parent, os.W_OK):
        problem = "cannot be written; choose another place"
    else:
        return require_matplotlib()
    raise CommandError(f"--plot {name!r} {problem}")


@contextmanager
def panels(name: str, *widths: float, height: float = 4) -> Iterator[Any]:
    """Axes side by side, of these widths in inches, saved as the block ends."""
    from matplotlib.figure import Figure  # not pyplot, which may look for a display

    figure = Figure(figsize=(sum(widths), height), layout="constrained")
    yield figure.subplots(1, len(widths), width_ratios=widths)
    try:
        figure.savefig(name, dpi=120)
    except OSError as error:
        raise CommandError(f"--plot {name!r} cannot be written: {error.strerror}") from None
