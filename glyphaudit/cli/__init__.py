"""The command line: parse, call the API, print."""

import gc
import io
import sys


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows, or an old locale, lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # What is imported at start-up lives to the end, so the collector need never look at it.
        gc.disable()
        from glyphaudit.cli.app import run

        gc.freeze()
        gc.enable()
        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:  # while starting up; after that, typer gives the same status
        sys.exit(130)
