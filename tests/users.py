"""Users of the command line, each with their own key, memory and working directory."""

import contextlib
import io
import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

from glyphaudit.cli.app import run

PROGRAM = [sys.executable, "-m", "glyphaudit"]
QUICK_CONTRACT = 'figures = ["frechet.pixel_pca", "diversity.ratio"]\nplanted_faults = false\n'
PARTS = {"train": (0, 200), "val": (200, 260), "test": (260, 360), "samples": (360, 440), "other": (440, 520)}


@cache
def _digits():
    from sklearn.datasets import load_digits

    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.images))
    return np.rint(data.images[order] * 255 / 16).astype(np.uint8)[:, None], data.target[order]


def digits(part):
    """8 x 8 digits as uint8 NCHW: a part by its name, or rows (start, stop) of 1,797. No two parts share an image."""
    return _digits()[0][slice(*PARTS.get(part, part))].copy()


def digit_labels(part):
    return _digits()[1][slice(*PARTS.get(part, part))].copy()


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return strict_json(self.out)

    @property
    def codes(self):
        return {finding["code"] for finding in self.json["findings"]}

    @property
    def text(self):
        return self.out + self.err


class User:
    def __init__(self, folder, home):
        self.folder, self.home = Path(folder), Path(home)
        self.folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, command, *more, status=0):
        """Run a command line in this process, and require its exit status unless that is None."""
        out, err = io.StringIO(), io.StringIO()
        with self.acting(), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = run(_arguments(command, more))
        return _checked(Outcome(code, out.getvalue(), err.getvalue()), status)

    def process(self, command, *more, status=0, env=None):
        """The same in a process of its own, for where a wrapped command's output or a signal matters."""
        child = self.start(command, *more, env=env)
        out, err = child.communicate(timeout=240)
        return _checked(Outcome(child.returncode, out, err), status)

    def start(self, command, *more, env=None, program=PROGRAM):
        return subprocess.Popen(
            [*program, *_arguments(command, more)],
            cwd=self.folder,
            env=os.environ | {"GLYPHAUDIT_HOME": str(self.home)} | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    @contextlib.contextmanager
    def acting(self):
        with contextlib.chdir(self.folder), mock.patch.dict(os.environ, GLYPHAUDIT_HOME=str(self.home)):
            yield

    def colleague(self, name, folder=None):
        """Another user, by default in the same folder."""
        return User(folder or self.folder, self.home.with_name(f"{name}-home"))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            np.save(path, content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def with_data(self):
        for part in PARTS:
            self.write(f"{part}.npy", digits(part))
        self.write("quick.toml", QUICK_CONTRACT)
        self("init")
        self("record dataset digits --train train.npy --val val.npy --test test.npy --source UCI --licence CC-BY-4.0")
        self("record contract quick --dataset digits --file quick.toml")
        return self

    def with_project(self):
        self.with_data().write("model.pt", b"opaque weights")
        self("record train m --dataset digits --weights model.pt --architecture tiny --seed 0")
        self("record generate s --model m --samples samples.npy --seed 1")
        return self

    @property
    def ledger(self):
        return self.folder / "ledger"

    @property
    def fingerprint(self):
        return self("key export --json").json["fingerprint"]

    def records(self, kind="*"):
        return sorted((self.ledger / "records").glob(f"*-{kind}-*.json"))

    def shown(self, name):
        return self("show --json", name).json["predicate"]


def _arguments(command, more):
    return [*shlex.split(command), *map(str, more)]


def _checked(outcome, status):
    assert status in (None, outcome.status), f"exit status {outcome.status}, not {status}:\n{outcome.text}"
    return outcome
