"""Whose ledger it is, and who may write to it."""

import sys

import pytest

from tests import forging
from tests.touches.scenes import add_key, clone, commit, git, notes, other_samples, refused, touches


@pytest.mark.parametrize("adds_verifiers_key", [False, True])
def test_a_ledger_signed_again_with_another_key_is_untrusted(project, adds_verifiers_key):
    published = project("evaluate s --split test --json").json["record"]
    forger, reviewer = project.colleague("forger"), project.colleague("reviewer")
    pem = project.write("author.pem", project("key export").out)
    forging.rewrite(forger)
    if adds_verifiers_key:
        add_key(forger, reviewer)
        add_key(forger, project)
    touches(forger)
    for command in ("verify", "touches", "report"):
        assert project(command, "--json", status=1).codes == {"untrusted-signer"}
    for trusted in ("", f"--trust {project.fingerprint}", f"--trust {pem}"):
        assert touches(reviewer, trusted, fails="untrusted-signer")["level"] == "declared"
    touches(reviewer, f"--trust {published}", fails="missing-record")


def test_a_teammate_writes_between_add_and_revoke(project):
    teammate = project.colleague("teammate")
    step = f"record train t --dataset digits --weights t.pt -- {sys.executable} -c \"open('ran', 'w')\""
    assert "[unauthorised-key]" in teammate(step, status=1).err
    assert not (project.folder / "ran").exists()
    add_key(project, teammate)
    teammate("evaluate s --split test")
    refused(teammate, f"key revoke {project.fingerprint}", "unauthorised-key")
    project("key revoke", teammate.fingerprint)
    refused(teammate, "record note late", "unauthorised-key")
    assert touches(project)["datasets"][0]["timeline"][0]["signer"] == teammate.fingerprint
    assert [key["role"] for key in project("key show --json").json["ledger_keys"]] == ["owner", "revoked"]


def test_a_record_from_a_revoked_key_fails_whatever_time_it_claims(project):
    teammate = project.colleague("teammate")
    add_key(project, teammate)
    project("key revoke", teammate.fingerprint)
    project("record note template")
    content = forging.statement(last := project.records()[-1])
    content["predicate"]["time"] = "2001-01-01T00:00:00Z"
    last.unlink()
    forging.write_record(teammate, content)
    for command in ("verify", "touches"):
        assert project(command, "--json", status=1).codes == {"revoked-key"}


def test_only_the_owner_takes_in_a_revoked_keys_branch(project):
    add_key(project, project.colleague("teammate"))
    commit(project)
    teammate = clone(project, "teammate")
    teammate("evaluate s --split test")
    project("key revoke", teammate.fingerprint)
    commit(project)
    commit(teammate)
    git(project, "pull", "--no-rebase", "--no-edit", teammate.folder, "main")
    refused(project, "merge", "revoked-key")
    refused(project.colleague("teammate"), "merge --accept-revoked", "unauthorised-key")
    project("merge --accept-revoked")
    assert touches(project)["touches"] == 1


def test_records_past_the_trusted_one_count_against_the_author_and_never_for_them(project):
    reviewer = project.colleague("reviewer")
    before = forging.record_id(project.records()[-1])
    published = project("evaluate s --split test --json").json["record"]
    assert "2 records after that" in notes(touches(reviewer, f"--trust {before}", fails="untouched"))
    other_samples(project)
    assert touches(reviewer, f"--trust {published}")["head"] == published
    project("evaluate lucky --split test --again why")
    assert touches(reviewer, f"--trust {published}", fails="touched-again")["touches"] == 2
    assert "short record id" in reviewer(f"touches --trust {published[:12]}", status=2).err
