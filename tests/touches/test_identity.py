"""Images are known by their pixels, whatever they are called and whenever they are registered."""

import numpy as np
import pytest

from tests.touches.scenes import finish, notes, other_samples, refused, touches, train_command, write_pngs
from tests.users import digits


def dataset(user, name, **splits):
    options = [f"--{split} {user.write(f'{name}-{split}-{len(user.records())}.npy', x)}" for split, x in splits.items()]
    outcome = user(f"record dataset {name} {' '.join(options)}")
    user(f"record contract quick --dataset {name} --file quick.toml")
    return outcome


def model_on(user, name):
    user(f"record train m --dataset {name} --weights model.pt")
    user("record generate s --model m --samples samples.npy")


def test_shuffled_pngs_under_a_new_name_are_the_same_test_split(project):
    project("evaluate s --split test")
    write_pngs(project, "fresh", np.random.default_rng(0).permutation(digits("test")))
    project("record dataset fresh --train train.npy --test fresh")
    project("record contract quick --dataset fresh --file quick.toml")
    refused(project, "evaluate s --split test --dataset fresh", "second-touch")
    assert touches(project, "fresh")["touches"] == 1
    project("evaluate s --split test --dataset fresh --again why")
    for name in ("", "fresh", "digits"):
        assert touches(project, name, fails="touched-again")["touches"] == 2


def test_the_same_file_read_with_another_range_is_the_same_test_split(project):
    project.write("float-train.npy", digits("train") / np.float32(255))
    project.write("float-test.npy", digits("test") / np.float32(255))
    files = "--train float-train.npy --test float-test.npy"
    project(f"record dataset digits {files} --range=-1,1")
    model_on(project, "digits")
    project("evaluate s --split test")
    project(f"record dataset digits {files} --range=0,1")
    refused(project, "evaluate s --split test --dataset digits", "second-touch")


def test_half_of_test_as_val_is_a_touch(project):
    assert "Any use of it is a touch" in dataset(project, "tuning", train=digits("train"), val=digits("test")[::2]).err
    touches(project, fails="untouched")
    refused(project, "export split tuning --split val -o half.npy", "test-refused")
    assert "so it is a touch" in project("evaluate s --dataset tuning").err
    assert touches(project, fails="test-used-as-val")["touches"] == 1
    refused(project, "evaluate s --split test", "second-touch")


def test_half_of_test_as_val_is_refused_after_the_one_touch(project):
    project("evaluate s --split test")
    dataset(project, "tuning", train=digits("train"), val=digits("test")[::2])
    refused(project, "evaluate s --dataset tuning", "second-touch")


def test_a_val_that_is_registered_as_test_later_was_touched(project):
    project("evaluate s")
    dataset(project, "later", train=digits("train"), test=digits("val")[::-1])
    refused(project, "evaluate s --split test --dataset later", "second-touch")
    touches(project, "later", fails="test-used-as-val")


def test_an_unwatched_training_with_test_as_val_has_to_be_explained(project):
    dataset(project, "digits", train=digits("train"), val=digits("test"), test=digits("test"))
    model_on(project, "digits")
    project("evaluate s --split test")
    touches(project, fails="test-used-as-val")
    project("record note 'it ran a fixed number of epochs' --explains m")
    assert "fixed number of epochs" in notes(touches(project))


@pytest.mark.parametrize("blocked", [False, True])
def test_a_watched_training_touches_test_as_val_only_by_reading_it(author, blocked):
    author.with_data().write("half.npy", digits("test")[:50])
    author("record dataset digits --train train.npy --val half.npy --test test.npy")
    body = "try: open('half.npy')\nexcept PermissionError: pass"
    author(train_command(author, body, "--block-test" * blocked))
    if blocked:
        finish(author)
        assert touches(author)["level"] == "watched"
    else:
        assert touches(author, fails="test-used-as-val test-opened")["touches"] == 1


def test_a_test_split_may_be_divided_anew_before_it_has_a_result(author):
    author.with_data()
    author("record dataset digits --train train.npy --val test.npy --test val.npy")
    author(train_command(author, "open('test.npy')"))
    author("record generate s --model m --samples samples.npy")
    other_samples(author)
    author("evaluate s")
    author("evaluate lucky")
    finish(author)
    assert touches(author)["level"] == "watched"

    author("record dataset back --train train.npy --test test.npy")
    assert touches(author, "back", fails="test-used-as-val touched-again")["touches"] > 1


@pytest.mark.parametrize("order", ["together", "train first", "test first"])
def test_a_tenth_of_test_inside_train_is_a_leak(project, order):
    test = digits((600, 700))
    train = np.concatenate([digits("train"), test[:10]])
    if order == "test first":
        dataset(project, "held", train=digits("train"), test=test)
    dataset(
        project, "held" if order == "together" else "wide", train=train, **{"test": test} if order == "together" else {}
    )
    model_on(project, "held" if order == "together" else "wide")
    if order == "train first":
        assert "over the tolerance" in dataset(project, "held", train=digits("train"), test=test).err
    dataset(project, "wide", train=digits("train"))  # too late: a model has learnt from it
    refused(project, "evaluate s --split test --dataset held", "test-leaked")
    project("evaluate s --split test --dataset held --again 'for the record'")
    assert "10 of the smaller's 100 images" in touches(project, "held", fails="test-leaked")["findings"][0]["message"]


def test_a_leak_is_mended_by_taking_the_images_out_of_test(project):
    train = np.concatenate([digits("train"), digits("test")[:10]])
    dataset(project, "digits", train=train, test=digits("test"))
    model_on(project, "digits")
    refused(project, "evaluate s --split test", "test-leaked")
    touches(project, fails="test-leaked untouched")
    dataset(project, "digits", train=train, test=digits("test")[10:])
    project("evaluate s --split test")
    touches(project)


def test_a_leak_that_no_step_has_used_goes_with_the_record_that_replaces_it(project):
    project("evaluate s --split test")
    assert "over the tolerance" in dataset(project, "more", train=digits((0, 300))).err
    touches(project, fails="test-leaked")
    dataset(project, "more", train=digits((0, 260)))
    touches(project)


def test_a_later_contract_excuses_no_leak(project):
    dataset(project, "digits", train=np.concatenate([digits("train"), digits("test")[:3]]), test=digits("test"))
    model_on(project, "digits")
    project("evaluate s --split test --again 'for the record'")
    project("record contract lax --dataset digits --file", project.write("lax.toml", "overlap_tolerance = 0.05"))
    touches(project, fails="test-leaked")


def test_blank_images_are_ignored_and_a_small_overlap_is_only_reported(project):
    blanks = np.stack([np.full((1, 8, 8), level, np.uint8) for level in (0, 128, 255)])
    splits = {name: np.concatenate([digits(name), blanks]) for name in ("train", "val", "test")}
    splits["train"] = np.concatenate([splits["train"], digits("test")[:1]])
    dataset(project, "digits", **splits)
    model_on(project, "digits")
    project("evaluate s")
    project("evaluate s --split test")
    assert "share 1 of the smaller's 100 images" in notes(touches(project))


@pytest.mark.parametrize("groups_come_later", [False, True])
def test_one_scene_in_two_splits_is_a_leak(project, groups_come_later):
    project.write("pool.npy", np.concatenate([digits("train"), digits("test")]))
    rows = [f"{'train' if row < 200 else 'test'},scene{7 if row == 250 else row}" for row in range(300)]
    project.write("scenes.csv", "\n".join(["split,scene_id", *rows]))
    grouped = "record dataset digits --images pool.npy --metadata scenes.csv"
    if groups_come_later:
        project("evaluate s --split test")
        touches(project)
        project(grouped)
    else:
        project(grouped)
        refused(project, "evaluate s --split test", "test-leaked")
        project("evaluate s --split test --again 'for the record'")
    assert "1 group ('scene7')" in touches(project, fails="test-leaked")["findings"][0]["message"]
