"""Ledgers that a release wrote. They are never made again: if one of these tests fails, the code is wrong."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest

from tests import forging
from tests.docs_runner import ROOT, blocks_of, run_blocks

FORMAT_1 = Path(__file__).with_name("format-1")
HEAD = "dbb9759bd2639b48e11d19be11ecbf15153765f51ba83c7e76dc2a0462d1841b"
KINDS = "init key dataset contract model start train generate access evaluate merge retire note"


@pytest.fixture
def reviewer(author):
    shutil.copytree(FORMAT_1, author.folder, dirs_exist_ok=True)
    return author


def test_it_holds_every_kind_of_record_and_verifies_and_recomputes(reviewer):
    assert {record["kind"] for record in reviewer("log --json").json["records"]} == set(KINDS.split())
    result = reviewer("verify --recompute --json --trust", HEAD).json
    assert (result["head"], result["records"]) == (HEAD, len(reviewer.records()))
    assert {file["status"] for file in result["files"]} == {"matches", "retired"}
    assert [len(figures) for figures in result["recomputed"].values()] == [20, 20]
    older = [line for line in result["unchecked"] if "glyphaudit 0.1.0 can recompute them" in line]
    assert len(older) == 2 and all("memorization.rate" in line and "planted faults" in line for line in older)
    assert any("give these samples" in note for note in result["notes"])


def test_its_flags_are_exported_and_shown_as_they_were_signed(reviewer):
    [on_test] = reviewer.records("evaluate")[1:2]
    signed = forging.statement(on_test)["predicate"]["results"][0]["figures"]["memorization.rate"]
    for output in ("copies.csv", "copies.html"):
        exported = reviewer("export copies --trust author.pem -o", output, forging.record_id(on_test))
        assert f"{signed['details']['flagged']:.0f} flagged sample" in exported.out


def test_an_older_evaluations_other_figures_are_still_checked(project):
    def as_if_older(predicate):
        predicate["plan"]["metric_versions"]["memorization.rate"] = 1
        predicate["results"][0]["figures"]["diversity.ratio"]["value"] = 2.0

    project("evaluate s")
    content = forging.statement(last := project.records()[-1])
    as_if_older(content["predicate"])
    last.unlink()
    forging.write_record(project, content)
    assert "diversity.ratio is recorded as 2.0" in project("verify --recompute", status=1).out


def test_its_touches_are_as_they_were(reviewer):
    options = "--json --trust author.pem"
    assert reviewer("touches glyphs", *options.split()).json["touches"] == 1
    answered = reviewer("touches held --custodian custodian.pem", *options.split()).json
    assert (answered["touches"], answered["level"]) == (1, "custodian")


def test_it_renders(reviewer):
    on_test = forging.record_id(reviewer.records("evaluate")[1])
    reviewer("report --trust author.pem", on_test)
    page = (reviewer.folder / "audit.html").read_text(encoding="utf-8")
    assert HEAD in page
    assert "FID-pixel-PCA proxy" in page
    reviewer("verify --trust author.pem --report audit.html")


@pytest.mark.parametrize("ledger", [FORMAT_1 / "ledger", ROOT / "ledger"], ids=["format 1", "example"])
def test_the_schemas_describe_it(ledger):
    def validator(name):
        return jsonschema.Draft202012Validator(json.loads((ROOT / f"schemas/{name}.json").read_bytes()))

    envelope, record = validator("envelope"), validator("record")
    for path in (*ledger.glob("records/*.json"), ledger / "head.json"):
        envelope.validate(json.loads(path.read_bytes()))
        (validator("head") if path.name == "head.json" else record).validate(forging.statement(path))
    assert not record.is_valid(forging.statement(path))
    for manifest in (json.loads(path.read_bytes()) for path in ledger.glob("manifests/*.json")):
        validator(manifest["format"].removeprefix("glyphaudit-").partition("/")[0] + "-manifest").validate(manifest)


def test_the_readme_checks_the_example(author):
    shutil.copytree(ROOT / "ledger", author.ledger)
    commands = run_blocks(author, blocks_of("README.md", "Check a ledger")).commands
    assert [outcome.out.split(":")[0] for _, outcome in commands[:2]] == ["Verified", "Holds"]
    assert "40 figures of 2 evaluations agree" in commands[0][1].out
