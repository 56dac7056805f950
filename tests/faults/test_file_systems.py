"""Disks that really are read-only, or really are full."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.faults.disk import state_of
from tests.users import PROGRAM, User

PAGE = 4096


def as_mortal(user, line):
    """Root writes to anything until it gives up the right to."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root cannot be held to permissions without setpriv")
    mortal = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    child = user.start(line, program=[*mortal, *PROGRAM])
    out, error = child.communicate(timeout=240)
    return child.returncode, out + error


def test_a_read_only_ledger_and_home_verify_and_report(project, tmp_path):
    project("evaluate s --split test")
    before = state_of(project.folder), state_of(project.home)
    subprocess.run(["chmod", "-R", "a-w", project.folder, project.home], check=True)
    status, said = as_mortal(project, "record note refused")
    assert (status, "Permission denied" in said, "Traceback" in said) == (2, True, False)
    for line in ("verify", "touches", f"report -o {tmp_path}/audit.html"):
        status, said = as_mortal(project, line)
        assert status == 0, said
    assert "Touched once" in (tmp_path / "audit.html").read_text()
    assert (state_of(project.folder), state_of(project.home)) == before


def test_a_reviewer_needs_no_home(project, tmp_path):
    (tmp_path / "closed").mkdir(mode=0)
    reviewer = User(project.folder, tmp_path / "closed" / "home")
    status, said = as_mortal(reviewer, f"verify --trust {project.fingerprint}")
    assert status == 0, said


@pytest.fixture
def small_disk(tmp_path):
    (place := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", place]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    yield place
    subprocess.run(["umount", "--lazy", place], check=True)


def test_a_full_disk_costs_no_touch_and_needs_no_repair(small_disk):
    user = User(small_disk / "project", small_disk / "home").with_project()
    filler, failures = small_disk / "filler", 0
    filler.write_bytes(bytes(shutil.disk_usage(small_disk).free))
    while (outcome := user("evaluate s --split test", status=None)).status:
        assert outcome.status == 2 and "Free some space" in outcome.err and str(small_disk) in outcome.err
        user("verify")
        failures += 1
        with filler.open("ab") as file:  # each try gets further, and uses some up
            file.truncate(file.tell() + shutil.disk_usage(small_disk).free - 3 * failures * PAGE)
    assert failures > 3
    assert user("touches --json").json["touches"] == 1
