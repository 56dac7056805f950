"""The command line: parse, call the API, print."""

import gc
import io
import sys


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows, or an old locale, lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Modules and records live to the end, so the collector's passes over them are wasted, the last one too.
        gc.disable()
        from glyphaudit.cli.app import run

        gc.freeze()
        gc.set_threshold(10_000)
        gc.enable()
        status = run(sys.argv[1:])
        gc.freeze()
        sys.exit(status)
    except KeyboardInterrupt:  # while starting up; after that, typer gives the same status
        sys.exit(130)
