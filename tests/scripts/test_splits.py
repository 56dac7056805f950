from pathlib import Path

import numpy as np
import pytest

from glyphaudit import Ledger
from tests.scripts.programs import body
from tests.users import QUICK_CONTRACT, digit_labels, digits


@pytest.fixture
def user(author):
    author.with_data().write("labels.npy", digit_labels("train"))
    return author


def test_val_indices_take_the_users_own_rows(user):
    rows = np.arange(3, 200, 5)
    user.write("rows.txt", "\n".join(map(str, rows)))
    user("record dataset d --train train.npy --train-labels labels.npy --val-indices rows.txt --test test.npy")
    user("export split d -o kept.npy")
    user("export split d --split val -o held.npy")
    np.testing.assert_array_equal(np.load("held.npy"), digits("train")[rows])
    np.testing.assert_array_equal(np.load("kept.npy"), np.delete(digits("train"), rows, 0))
    np.testing.assert_array_equal(np.load("kept-labels.npy"), np.delete(digit_labels("train"), rows))
    from_python = Ledger.open().dataset("e", train="train.npy", val_indices=rows.tolist())
    assert from_python.body.splits["val"].manifest == body("d").splits["val"].manifest


def test_holdout_keeps_groups_whole(user):
    user.write("scenes.csv", "scene_id\n" + "\n".join(f"s{row // 4}" for row in range(200)))
    assert "`split` column" in user("record dataset d --images train.npy --metadata scenes.csv", status=2).err
    user("record dataset d --images train.npy --metadata scenes.csv --holdout val=40,test=20")
    rows = [Ledger.open().images.manifest(split.manifest).rows for split in body("d").splits.values()]
    assert list(map(len, rows)) == [140, 40, 20]
    assert sum(len({row // 4 for row in each}) for each in rows) == 50


def test_an_exported_folder_is_the_same_images_and_test_is_never_exported(user):
    user("export split digits -o pictures")
    user("record dataset again --train pictures")
    assert body("again").splits["train"].manifest == body("digits").splits["train"].manifest
    user("export split digits --split test -o t.npy", status=1)
    user.write("album/0.png", "mine")
    for taken in ("album", "other.npy"):
        user(f"export split digits -o {taken}", status=2)
    assert not Path("t.npy").exists() and np.array_equal(np.load("other.npy"), digits("other"))


def test_sample_labels_are_checked_against_the_classifier(user):
    user.write("classes.toml", 'figures = ["diversity.class_tv", "quality.inception_score"]\nplanted_faults = false')
    user("record dataset digits --train train.npy --train-labels labels.npy --val val.npy")
    user("record contract classes --dataset digits --file classes.toml")
    user("record model m --dataset digits")
    for name, shift in (("right", 0), ("wrong", 1)):
        user.write(f"{name}.npy", (digit_labels("samples") + shift) % 10)
        user(f"record generate {name} --model m --samples samples.npy --sample-labels {name}.npy")
    results = Ledger.open().evaluate("right", "wrong").results
    right, wrong = (
        next(
            f.details["sample_label_agreement"] for f in each.figures.values() if "sample_label_agreement" in f.details
        )
        for each in results
    )
    assert right > 0.7 and wrong < 0.1


def test_several_sets_share_one_touch_if_they_share_a_model(project):
    project("record generate t --model m --samples other.npy --seed 2")
    project("record model rival --dataset digits --weights quick.toml")
    project("record generate r --model rival --samples other.npy")
    assert project("evaluate s r --split test --json", status=1).codes == {"too-many-models"}
    results = project("evaluate s t --split test --json").json["results"]
    assert [result["samples"] for result in results] == ["s", "t"] and results[0]["figures"] != results[1]["figures"]
    assert project("touches --json").json["touches"] == 1


def test_check_fails_on_a_broken_limit(project):
    project.write("limits.toml", QUICK_CONTRACT + '[limits]\n"diversity.ratio" = {min = 0.9}')
    project.write("collapsed.npy", digits("other")[:2].repeat(40, 0))
    project("record contract limits --dataset digits --file limits.toml")
    project("record generate collapsed --model m --samples collapsed.npy")
    project("evaluate s --check")
    project("evaluate collapsed")
    assert (
        "diversity.ratio"
        in project("evaluate collapsed --check --json", status=1).json["results"][0]["broken_limits"][0]
    )
