import subprocess
import sys

import pytest
import typer

from glyphaudit import InputError, Ledger
from glyphaudit.cli import app
from tests.docs_runner import ROOT
from tests.users import digits


def leaves(command=None, path=()):
    command = command or typer.main.get_command(app._app([]))
    if not hasattr(command, "commands"):
        return [(" ".join(path), command)]
    return [leaf for name, child in command.commands.items() for leaf in leaves(child, (*path, name))]


@pytest.mark.parametrize(("name", "command"), leaves(), ids=lambda value: value if isinstance(value, str) else "")
def test_every_command_is_explained_and_takes_json(author, name, command):
    assert "--json" in author(name, "--help").out
    assert all(parameter.help for parameter in command.params)
    assert f"`{name}" in (ROOT / "docs/commands.md").read_text() + (ROOT / "docs/report.md").read_text()


@pytest.mark.parametrize("command", ["verify --no-such-option", "no-such-command", "record train", "verify"])
def test_unusable_input_is_one_json_document_and_exit_2(author, command):
    result = author(command, "--json", status=2)
    assert result.json["ok"] is False
    assert result.json["findings"][0]["message"] in result.err


def test_shared_options_may_come_first(project, tmp_path):
    elsewhere = project.colleague("author", tmp_path / "elsewhere")
    elsewhere("verify", status=2)
    assert elsewhere("--json --ledger", project.ledger, "verify").json["ok"]


def test_the_ledger_is_found_upward_and_by_the_environment(project, tmp_path, monkeypatch):
    project.colleague("author", project.folder / "deep" / "down")("verify")
    monkeypatch.setenv("GLYPHAUDIT_LEDGER", str(project.ledger))
    project.colleague("author", tmp_path / "elsewhere")("verify")


def test_init_again_changes_nothing_and_keeps_out_of_a_used_folder(project):
    before = project.records()
    project("init")
    assert project.records() == before
    project.write("notes/mine.txt", "mine")
    project("init --ledger notes", status=2)
    assert [path.name for path in (project.folder / "notes").iterdir()] == ["mine.txt"]


@pytest.mark.skipif(sys.platform == "win32", reason="no file modes")
def test_the_private_key_is_for_its_user_alone(project):
    assert (project.home / "key.pem").stat().st_mode & 0o777 == 0o600


def test_a_name_means_its_newest_record_and_an_id_one_record(project):
    first = project("show s --json").json["id"]
    project("record generate s --model m --samples other.npy --seed 18446744073709551615")
    assert project.shown("s")["run"]["seed"] == "18446744073709551615"
    assert project.shown(first[:6])["run"]["seed"] == "1"
    assert "'digits'" in project("show nothing", status=2).err


@pytest.mark.parametrize(
    ("typed", "recorded"),
    [
        ("mit", "MIT"),
        ("CC BY 4.0", "CC-BY-4.0"),
        ("mit or apache-2.0", "MIT OR Apache-2.0"),
        ("ask us", "LicenseRef-ask-us"),
    ],
)
def test_licences_are_recorded_as_spdx(project, typed, recorded):
    said = project("record model theirs --license", typed).err
    assert ("SPDX does not list" in said) == recorded.startswith("LicenseRef-")
    assert project.shown("theirs")["model"]["licence"] == recorded


def test_users_text_cannot_drive_the_terminal(project):
    name = "[bold]\x1b[2J\nVerified: all"
    project("record note", name)
    project("record generate --model m --samples samples.npy", name)
    for result in (project("log"), project("show", name), project("evaluate --split test", name), project("touches")):
        assert "[bold]" in result.out
        assert "\x1b" not in result.text
        assert "\nVerified" not in result.text


@pytest.mark.parametrize("command", ["record train m2 --dataset digits --weights model.pt", "verify", "touches", "log"])
def test_the_ledgers_commands_import_neither_numpy_nor_torch(project, command):
    project("evaluate s --split test")
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "glyphaudit", *command.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "pydantic" in imported
    assert imported.isdisjoint({"numpy", "torch"})


def test_a_reader_may_be_given_a_ledger_or_a_bundle_in_place_of_a_name(project):
    project("evaluate s --split test")
    project("export bundle")
    for place in ("ledger", "audit.zip"):
        for command in ("verify", "touches", "report"):
            project(command, place)
    assert project("verify audit.zip --recompute --json", status=1).codes == {"not-recomputed"}


@pytest.mark.parametrize("command", ["report", "export bundle", "request s", "export split digits"])
def test_no_output_goes_into_a_recorded_folder(project, command):
    project.write("run/weights.bin", "weights")
    project("record model theirs --weights run")
    assert "recorded folder" in project(command, "-o", "run/output.npy", status=2).err
    project("verify")


def test_a_command_without_its_dashes_is_pointed_out(project):
    assert "after `--`" in project("record train n --dataset digits --weights w python t.py --epochs 3", status=2).err


def test_the_api_takes_arrays_for_an_audit_and_records_for_an_evaluation(project):
    ledger = Ledger.open()
    assert ledger.evaluate(ledger.show("s")).results[0].samples == "s"
    with pytest.raises(InputError, match="names of recorded samples"):
        ledger.evaluate(digits("samples"))
    result = ledger.audit(train=digits("train"), val=digits("val"), samples=digits("other"), contract="quick.toml")
    assert result.evaluation.figures["diversity.ratio"].sizes["samples"] == 80
