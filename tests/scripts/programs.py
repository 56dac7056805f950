"""Users' commands in plain Python, which starts quickly, and ways to read what was recorded of them."""

import sys

from glyphaudit import Ledger

TRAIN = "record train m --dataset digits --architecture tiny --seed 0"
PRELUDE = """\
import os, shutil, signal, sys, time
from pathlib import Path

def write(path, content=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(Path(content).read_bytes() if content else os.urandom(16))

"""


def script(user, code, name="script.py"):
    """The arguments that wrap the code. Its `write(path)` makes new weights, and `write(path, other)` copies."""
    user.write(name, PRELUDE + code)
    return "--", sys.executable, name


def body(name):
    return Ledger.open().show(name).body


def members(file):
    return sorted(Ledger.open().folder.manifests.members(file))


def figures(outcome):
    return outcome.json["results"][0]["figures"]
