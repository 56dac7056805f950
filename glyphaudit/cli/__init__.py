"""The command line: parse, call the API, print."""

import sys


def main() -> None:
    from glyphaudit.cli.app import run

    sys.exit(run(sys.argv[1:]))
