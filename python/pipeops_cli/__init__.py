"""The ``pipeops`` command: arguments and printing only.

It stands outside the ``pipeops`` package so that ``--help`` need not wait for torch.
"""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from pipeops_cli.arguments import parser
from pipeops_cli.printing import print_error


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    # At exit, Python would spend half a second searching torch's objects for garbage.
    atexit.register(gc.freeze)
    arguments = vars(parser().parse_args(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal's encoding lacks is then escaped, as it is on stderr.
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("pipeops"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        command = getattr(import_module(f"{__name__}.commands"), arguments.pop("command"))
        status = command(**arguments)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        # The reader has gone, as `| head` does. Python would fail to flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        print_error(error)
        return 1
    except KeyboardInterrupt:
        print("pipeops: interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
