"""Rollbacks, branches and other ledgers."""

import shutil

import pytest

from tests.touches.scenes import add_key, clone, commit, git, notes, other_samples, refused, touches
from tests.users import User


def roll_back_with_git(user):
    git(user, "checkout", "ledger")
    git(user, "clean", "-f", "ledger")


def test_a_rollback_is_noticed_at_the_authors_and_merge_restores_it(project):
    other_samples(project)
    commit(project)
    project("evaluate s --split test")
    lost = project.records()[-2:]
    roll_back_with_git(project)
    assert not any(path.exists() for path in lost)

    touches(project, fails="rolled-back untouched")
    for samples in ("s", "lucky"):
        refused(project, f"evaluate {samples} --split test", "rolled-back")
    project("evaluate lucky")
    project("merge")
    assert all(path.exists() for path in lost)
    project("verify")
    assert touches(project)["touches"] == 1
    refused(project, "evaluate lucky --split test", "second-touch")
    assert project("merge --json").json["record"] is None


@pytest.mark.parametrize("deleted", [["evaluate"], ["access", "evaluate"], ["train", "access"]])
def test_merge_restores_deleted_files(project, deleted):
    project("evaluate s --split test")
    for kind in deleted:
        project.records(kind)[0].unlink()
    assert "missing-record" in project("touches --json", status=1).codes
    project("merge")
    assert touches(project)["datasets"][0]["timeline"][0]["results"]


def test_a_reviewer_with_the_published_id_notices_a_rollback(project):
    other_samples(project)
    commit(project)
    published = project("evaluate s --split test --json").json["record"]
    reviewer = project.colleague("reviewer")
    touches(reviewer, f"--trust {published}")
    roll_back_with_git(project)
    touches(reviewer, f"--trust {published}", fails="missing-record")

    shutil.rmtree(project.home / "accesses")
    project("evaluate lucky --split test")
    touches(reviewer, f"--trust {published}", fails="missing-record")
    assert "no memory" in notes(touches(reviewer, f"--trust {project.fingerprint}"))


@pytest.fixture
def teammate(project):
    other_samples(project)
    add_key(project, project.colleague("teammate"))
    commit(project)
    return clone(project, "teammate")


def pull(user, other):
    commit(other)
    commit(user)
    git(user, "pull", "--no-rebase", "--no-edit", other.folder, "main")


def test_two_branches_that_each_touch_test_add_up(project, teammate):
    project("evaluate s --split test")
    teammate("evaluate lucky --split test")
    pull(project, teammate)
    touches(project, fails="fork")
    project("merge")
    project("verify")
    answer = touches(project, fails="touched-again")
    assert {each["signer"] for each in answer["datasets"][0]["timeline"]} == {project.fingerprint, teammate.fingerprint}


def test_training_on_two_branches_then_merge(project, teammate):
    for user, name in ((project, "ours"), (teammate, "theirs")):
        user.write(f"{name}.pt", name)
        user(f"record train {name} --dataset digits --weights {name}.pt")
    pull(teammate, project)
    refused(teammate, "record note early", "fork")
    teammate("merge")
    other_samples(teammate, model="ours")
    teammate("evaluate lucky --split test")
    commit(teammate)
    git(project, "pull", teammate.folder, "main")
    project("verify")
    assert touches(project)["touches"] == 1


def test_an_access_on_another_git_branch_is_remembered(project):
    other_samples(project)
    commit(project)
    git(project, "checkout", "-b", "experiment")
    project("evaluate s --split test")
    commit(project)
    git(project, "checkout", "main")
    refused(project, "evaluate lucky --split test", "rolled-back")
    project("merge")
    commit(project)
    git(project, "merge", "--no-edit", "experiment")
    project("verify")
    assert touches(project)["touches"] == 1


@pytest.mark.parametrize("how", ["moved", "cloned with autocrlf"])
def test_a_ledger_holds_in_another_place(project, how):
    published = project("evaluate s --split test --json").json["record"]
    if how == "moved":
        reviewer = project.colleague("reviewer", project.folder.rename(project.folder.with_name("moved")))
    else:
        commit(project)
        reviewer = clone(project, "reviewer", "--config", "core.autocrlf=true")
        assert b"\r\n" in (reviewer.folder / "quick.toml").read_bytes()
    reviewer(f"verify --trust {published}")
    assert touches(reviewer, f"--trust {published}")["touches"] == 1


@pytest.fixture
def second(project):
    """The same user, with the same files, in a new ledger."""
    return User(project.folder.with_name("second"), project.home).with_project()


def test_a_touch_in_another_ledger_is_disclosed(project, second):
    project("evaluate s --split test")
    project("evaluate s --split test")
    assert not touches(project)["used_elsewhere"]
    first = project("init --json").json["record"]
    shutil.rmtree(project.ledger)
    assert "Disclosed" in second("evaluate s --split test").err
    reviewer = second.colleague("reviewer")
    answer = touches(reviewer, f"--trust {second.fingerprint}")
    assert answer["used_elsewhere"]
    assert f"on 100 of these images 1 time in ledger {first[:8]}" in notes(answer)
    assert "no memory" not in notes(answer)
    assert "other use is disclosed" in second("touches").out.splitlines()[0]


def test_use_as_val_in_another_ledger_is_disclosed(project, second):
    project("record dataset digits --train train.npy --val test.npy")
    project("evaluate s")
    second("evaluate s --split test")
    assert "on 100 of these images as val in ledger" in notes(touches(second))


def test_a_shared_val_is_no_use_of_test(project, second):
    project("record dataset digits --train train.npy --val val.npy --test other.npy")
    project("evaluate s --split test")
    second("evaluate s --split test")
    assert not touches(second)["used_elsewhere"]


def test_prior_use_is_recorded_with_the_access_and_never_dropped(project):
    assert "--prior-use" in project("evaluate s --prior-use 'a pilot study'", status=2).err
    project("evaluate s --split test --prior-use 'a pilot study'")
    answer = touches(project)
    assert answer["used_elsewhere"]
    assert "a pilot study" in notes(answer)
