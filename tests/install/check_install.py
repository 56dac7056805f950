"""Installs the committed tree as users do, from a wheel and from git, each in a new venv, and runs the demo there."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, **options)


def check_contents(wheel, source):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    expected = {
        f"{'' if folder == 'glyphaudit' else 'glyphaudit/'}{path.relative_to(source).as_posix()}"
        for folder in ("glyphaudit", "templates", "schemas")
        for path in (source / folder).rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
    assert "glyphaudit/py.typed" in expected
    assert names == expected, f"lacking: {sorted(expected - names)}; extra: {sorted(names - expected)}"


def check_demo(requirement, folder):
    run(sys.executable, "-m", "venv", folder / "venv")
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "pip", "install", "--quiet", "--constraint", PROJECT / "constraints.txt", requirement)
    options = {"cwd": folder, "env": os.environ | {"GLYPHAUDIT_HOME": str(folder / "home")}}
    run(programs / "glyphaudit", "demo", stdout=subprocess.DEVNULL, **options)
    run(programs / "glyphaudit", "verify", "--ledger", "demo", "--report", "demo/audit.html", **options)


with tempfile.TemporaryDirectory() as scratch:
    source = Path(scratch, "source")
    run("git", "clone", "--quiet", PROJECT, source)
    run(sys.executable, "-m", "build", "--outdir", scratch, source, stdout=subprocess.DEVNULL)
    [wheel] = Path(scratch).glob("*.whl")
    check_contents(wheel, source)
    for requirement in (wheel, f"git+{PROJECT.as_uri()}"):
        with tempfile.TemporaryDirectory() as folder:
            check_demo(requirement, Path(folder))
