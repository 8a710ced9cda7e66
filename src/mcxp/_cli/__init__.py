"""The ``mcxp`` command. Readers and Matplotlib are imported only by the work that needs them."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Sequence

from .. import BackendError, McxpWarning, __version__
from . import backends, bootstrap, pi, plan
from .arguments import Parser
from .messages import CommandError, complain, in_flags

# What a shell reports for a process that SIGINT or SIGPIPE ended.
_INTERRUPTED, _CLOSED_PIPE = 130, 141


def _parser() -> Parser:
    parser = Parser(
        prog="mcxp",
        description="Monte Carlo estimates and bootstrap intervals.",
        epilog="examples:\n  mcxp pi --n 1e9 --seed 1\n  mcxp bootstrap --help",
    )
    parser.add_argument("--version", action="version", version=f"mcxp {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (pi, plan, bootstrap, backends):
        command.register(commands)
    return parser


def _run(argv: Sequence[str] | None) -> int:
    try:
        args = _parser().parse_args(argv)
        args.run(args)
    except SystemExit as done:  # after --help or --version
        return int(done.code or 0)
    except CommandError as error:
        complain("error", str(error))
        return error.status
    except BrokenPipeError:
        raise
    except MemoryError:
        complain("error", "there is not enough memory; ask for less, or use a smaller file")
        return 1
    except (ValueError, OSError, ImportError, BackendError) as error:
        complain("error", in_flags(error))
        return 1
    except KeyboardInterrupt:
        complain("interrupted", "the run was not finished")
        return _INTERRUPTED
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    with warnings.catch_warnings(action="ignore"):  # those of libraries mean nothing to its user
        warnings.simplefilter("always", McxpWarning)
        warnings.showwarning = lambda message, *_, **__: complain("warning", in_flags(message))
        try:
            status = _run(argv)
            sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes once more as it exits, and would report that failure.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _CLOSED_PIPE
    return status
