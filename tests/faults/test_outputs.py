"""No command overwrites a file that it did not make."""

import os
import shutil

import numpy as np
import pytest

from glyphaudit import Ledger
from tests.faults.commands import a_request
from tests.faults.disk import state_of
from tests.users import digits

WRITERS = {
    "report": "mine.html",
    "export card": "mine.md",
    "export bom": "mine.json",
    "export table": "mine.csv",
    "export bundle": "mine.zip",
    "export split digits": "mine.npy",
    "export split digits --split val": "mine",
    "request s": "mine.zip",
    "answer request.zip --participant ada": "mine.json",
    "audit --train train.npy --test test.npy --samples samples.npy": "mine.html",
}
OCCUPANTS = {
    "file": lambda path: path.write_text("mine"),
    "empty file": lambda path: path.touch(),
    "folder": lambda path: (path / "mine").mkdir(parents=True),
    "link": lambda path: path.symlink_to("quick.toml"),
    "broken link": lambda path: path.symlink_to("nowhere"),
    "pipe": os.mkfifo,
}


@pytest.mark.parametrize("occupy", OCCUPANTS.values(), ids=OCCUPANTS)
def test_whatever_is_at_an_output_stays(project, occupy):
    a_request(project)
    project("evaluate s")
    records = project.records()
    for name in set(WRITERS.values()):
        occupy(project.folder / name)
    for line, name in WRITERS.items():
        before = os.lstat(name)
        assert name in project(line, "-o", name, status=2).err
        assert (os.lstat(name).st_ino, os.lstat(name).st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert project.records() == records
    assert not os.path.exists("nowhere")


def test_an_export_replaces_only_its_own_unedited_self(project):
    project("export bom")
    shutil.copy("bom.cdx.json", "submitted.json")
    project("record generate second --model m --samples other.npy")
    project("export bom -o submitted.json", status=2)
    project("export bom")
    assert (project.folder / "bom.cdx.json").read_bytes() != (project.folder / "submitted.json").read_bytes()
    with open("bom.cdx.json", "a") as file:
        file.write("\n")
    project("export bom", status=2)


def test_an_export_does_not_replace_what_a_step_saved(project):
    with Ledger.open().generate("saved", model="m") as run:
        run.save(digits("other"), "saved.npy")
    project("export split digits -o saved.npy", status=2)
    assert np.array_equal(np.load("saved.npy"), digits("other"))


def test_lab_data_and_init_leave_a_users_folder_alone(author):
    for name in ("images.npy", "head.json", ".gitignore"):
        author.write(f"mine/{name}", "mine")
    before = state_of(author.folder / "mine")
    author("lab data -o mine", status=2)
    for line in ("init", "merge", "record note hello"):
        assert author(line, "--ledger", "mine", status=None).status
    assert before.items() <= state_of(author.folder / "mine").items()


@pytest.mark.parametrize("damage", [lambda path: path.write_text("damaged"), lambda path: path.symlink_to("unmounted")])
def test_a_key_that_cannot_be_read_is_never_replaced(author, damage):
    author.home.mkdir()
    damage(author.home / "key.pem")
    before = os.lstat(author.home / "key.pem")
    assert "key.pem" in author("init", status=2).err
    assert os.lstat(author.home / "key.pem").st_ino == before.st_ino


def test_a_link_in_place_of_the_lock_is_not_followed(project):
    (project.ledger / ".lock").unlink()
    (project.ledger / ".lock").symlink_to(project.write("mine.txt", "mine"))
    assert ".lock" in project("record note hello", status=2).err
    assert (project.folder / "mine.txt").read_text() == "mine"


def test_a_terminal_that_lacks_a_character_gets_its_escape(author):
    author("init")
    author("record note ∞")
    assert "\\u221e" in author.process("log", env={"PYTHONIOENCODING": "cp1252"}).out
