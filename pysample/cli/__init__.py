"""The `pysample` command."""

import io
import os
import sys
from collections.abc import Sequence

from pysample.cli.arguments import parse_arguments
from pysample.cli.flags import in_flag_terms
from pysample.reports.tables import printable


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A mistake is one line on standard error, and status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # token text need not fit the terminal's encoding
    try:
        if sys.stdout is None:
            raise ValueError("standard output is closed")
        args = parse_arguments(sys.argv[1:] if argv is None else argv)
        args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python's own flush at exit must not fail on the pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, TypeError, OSError, ImportError, RuntimeError, OverflowError, MemoryError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        one_line = " ".join(in_flag_terms(message).splitlines()) or repr(error)
        print(f"pysample: {printable(one_line)}", file=sys.stderr)
        return 2
    return 0
