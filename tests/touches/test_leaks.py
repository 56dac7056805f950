"""`leaks`, `--drop-leaks`, and what a leaked test split does to its touch."""

import csv

import numpy as np
import pytest

from glyphaudit import Ledger
from tests.docs_runner import blocks_of, run_blocks
from tests.pictures import jpeg, moved, noisy, scenes, to_pillow
from tests.touches.scenes import notes, touches, train_command
from tests.users import QUICK_CONTRACT

IMAGES = scenes(400, 32, 0)
TRAIN, VAL, TEST, SAMPLES = np.split(IMAGES, [200, 260, 360])


def with_splits(user, options="", train=TRAIN, val=VAL, test=TEST):
    for name, images in {"train": train, "val": val, "test": test, "samples": SAMPLES}.items():
        user.write(f"{name}.npy", images)
    user.write("quick.toml", QUICK_CONTRACT)
    user("init")
    recorded = user(f"record dataset d --train train.npy --val val.npy --test test.npy {options}")
    user("record contract quick --dataset d --file quick.toml")
    return recorded


def with_samples(user):
    user.write("model.pt", b"weights")
    user("record train m --dataset d --weights model.pt")
    user("record generate s --model m --samples samples.npy")


def leaky(user, options=""):
    """Test rows 0-3 are train's 10-13, its row 4 is val's 9, and val's row 0 is train's 20."""
    altered = [
        TRAIN[10:11],
        TRAIN[11:12, :, :, ::-1],
        jpeg(TRAIN[12:13]),
        moved(TRAIN[13:14], dx=2),
        noisy(VAL[9:10], 9),
    ]
    val = np.concatenate([noisy(TRAIN[20:21], 12), VAL[1:]])
    return with_splits(user, options, val=val, test=np.concatenate([*altered, TEST[5:]]))


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_every_leak_is_listed_and_that_is_no_touch(author):
    leaky(author)
    before = author.records()
    printed = author("leaks -o leaks.csv").out
    rows = rows_of("leaks.csv")
    assert {(r["split"], int(r["row"]), r["source_split"], int(r["source_row"])) for r in rows} == {
        ("val", 0, "train", 20),
        *(("test", row, "train", 10 + row) for row in range(4)),
        ("test", 4, "val", 9),
    }
    assert all((r["file"], r["source_file"]) == (f"{r['split']}.npy", f"{r['source_split']}.npy") for r in rows)
    assert {r["row"]: r["alignment"] for r in rows[1:]}.items() >= {"0": "identical", "1": "flipped"}.items()
    assert "5 of the 100 test images (5.0%) are flagged as leaks from train or val" in printed
    found = Ledger.open().leaks()
    assert [(leak.split, str(leak.row)) for leak in found] == [(r["split"], r["row"]) for r in rows]
    assert found.ok and found.shares == author("leaks d --json").json["shares"] == {"val": 1 / 60, "test": 0.05}
    assert author.records() == before and touches(author, fails="untouched")["touches"] == 0


def test_leaks_among_picture_files_of_two_sizes_are_named_as_text(author):
    large = scenes(30, 64, 1)
    for folder, images in {"train": large, "test": TEST[:20]}.items():
        (author.folder / folder).mkdir()
        for row, image in enumerate(images):
            to_pillow(image).save(f"{folder}/{row:02}.png")
    to_pillow(large[7]).resize((32, 32)).save("test/=1+1, again.png")
    author("init")
    author("record dataset d --train train --test test")
    author("leaks -o leaks.csv")
    [row] = rows_of("leaks.csv")
    assert (row["file"], row["source_file"], row["file_row"]) == ("test/=1+1, again.png", "train/07.png", "")


def test_rows_within_a_shared_file_are_given(author):
    author.write("all.npy", np.concatenate([TRAIN, TEST[:9], noisy(TRAIN[150:151], 5)]))
    author.write("splits.csv", "\n".join(["split", *["test"] * 20, *["train"] * 189, "test"]))
    author("init")
    author("record dataset d --images all.npy --metadata splits.csv")
    [leak] = Ledger.open().leaks("d")
    assert (leak.row, leak.file_row, leak.source_row, leak.source_file_row) == (20, 209, 130, 150)


def test_what_cannot_be_listed_is_refused(author):
    with_splits(author)
    author.write("mine.csv", "keep me")
    assert "is not as glyphaudit wrote it" in author("leaks -o mine.csv", status=2).err
    assert "Name a .csv file" in author("leaks -o leaks.html", status=2).err
    author("record dataset other --train samples.npy --val val.npy")
    assert "Name one of 'd', 'other'" in author("leaks", status=2).err
    author("record dataset whole --train train.npy")
    assert "no val or test split" in author("leaks whole", status=2).err
    assert "needs a val or a test split" in author("record dataset x --train train.npy --drop-leaks", status=2).err
    np.save("test.npy", TEST[::-1])
    assert author("leaks d --json", status=1).codes == {"changed"}


def test_evaluations_and_touches_give_the_leaked_share(author):
    leaky(author)
    with_samples(author)
    assert "1 of the 60 val images (1.7%)" in author("evaluate s").out
    assert author("evaluate s --split test --json").json["leaked_share"] == 0.05
    assert "5.0% of test flagged as leaked" in author("touches").out.splitlines()[0]
    assert touches(author)["leaked_share"] == 0.05
    author("verify --recompute")


@pytest.mark.parametrize(("leaked", "source"), [(25, TRAIN), (26, TRAIN), (26, VAL)])
def test_over_a_quarter_is_found_before_the_touch_is_spent(author, leaked, source):
    with_splits(author, test=np.concatenate([noisy(source[:leaked], 4), TEST[leaked:]]))
    with_samples(author)
    if leaked == 25:
        author("leaks")
        author("evaluate s --split test")
        touches(author)
        return
    assert author("leaks --json", status=1).codes == {"test-leaked"}
    assert author("evaluate s --split test --json", status=1).codes == {"test-leaked"}
    assert not author.records("access")
    author("evaluate s --split test --again 'we know'")
    assert touches(author, fails="test-leaked")["touches"] == 1


def test_drop_leaks_leaves_every_source_out_of_train(author):
    versions = [TRAIN[:1], TRAIN[:1, :, :, ::-1], noisy(TRAIN[:1], 10), moved(TRAIN[:1], dy=2)]
    train, labels = np.concatenate([*versions, TRAIN[1:]]), np.arange(203)
    author.write("labels.npy", labels)
    val, test = np.concatenate([VAL, TRAIN[50:51]]), np.concatenate([jpeg(TRAIN[:1]), TEST])
    recorded = with_splits(author, "--drop-leaks --train-labels labels.npy", train, val, test)
    assert "5 images that val or test copies" in recorded.err and "train: 198 images" in recorded.out
    assert len(Ledger.open().leaks()) == 0
    author("export split d -o rest.npz")
    kept, rest = np.delete(labels, [0, 1, 2, 3, 53]), np.load("rest.npz")
    assert (rest["images"] == train[kept]).all() and (rest["labels"] == kept).all()
    with Ledger.open().train("m", dataset="d") as run:
        assert (run.split("train", dtype="uint8") == train[kept]).all()
        run.save({"weight": np.zeros(1)})
    assert len(run.record.body.run.splits_read) == 1
    author("verify")


@pytest.mark.parametrize("exact", [False, True])
def test_training_on_the_files_that_still_hold_the_leaks_counts(author, exact):
    leaked = TEST[:30] if exact else noisy(TEST[:30], 4)
    with_splits(author, "--drop-leaks", train=np.concatenate([TRAIN, leaked]))
    outcome = author(train_command(author, "").replace("--dataset digits", "--dataset d"))
    assert "count as trained on" in outcome.err
    author("record generate s --model m --samples samples.npy")
    assert author("evaluate s --split test --json", status=1).codes == {"test-leaked"}
    assert author("evaluate s --split test --again 'we know' --json").json["leaked_share"] == 0.3
    assert "--drop-leaks left out" in notes(touches(author, fails="test-leaked"))
    author("verify --recompute")


@pytest.mark.parametrize("resumed", [False, True])
def test_dropping_leaks_after_training_hides_none(author, resumed):
    with_splits(author, train=np.concatenate([TRAIN, TEST[:40, :, :, ::-1]]))
    with_samples(author)
    author("record dataset d --train train.npy --val val.npy --test test.npy --drop-leaks")
    if resumed:
        author.write("tuned.pt", b"tuned")
        author("record train tuned --dataset d --weights tuned.pt --from m")
        author("record generate s --model tuned --samples samples.npy")
    refusal = author("evaluate s --dataset d --split test --json", status=1)
    assert refusal.codes == {"test-leaked"} and "40 of the 100 test images" in refusal.err


def test_a_bundle_leaves_out_the_file_that_still_holds_test_images(author):
    with_splits(author, "--drop-leaks", train=np.concatenate([TRAIN, TEST[:3]]))
    assert "Left out ../train.npy" in author("export bundle --files").out


def test_looking_for_leaks_does_not_lower_the_level(author):
    leaky(author)
    ledger = Ledger.open()
    assert len(ledger.leaks()) == 6
    with ledger.train("m", dataset="d") as run:
        run.split("train")
        run.save({"weight": np.zeros(1)})
    with ledger.generate("s", model="m") as run:
        run.save(SAMPLES)
    ledger.evaluate("s", split="test")
    assert touches(author)["level"] == "watched"


def test_the_manual_runs(author):
    for name, images in {"train": TRAIN, "val": VAL, "test": np.concatenate([TEST, jpeg(TRAIN[:3])])}.items():
        author.write(f"{name}.npy", images)
    run_blocks(author, blocks_of("docs/leaks.md"))
    assert len(rows_of("leaks.csv")) == 3 and (np.load("clean.npy") == TRAIN[3:]).all()
