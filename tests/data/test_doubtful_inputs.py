"""Inputs with a tempting wrong reading: each is read rightly, or refused with a step that works."""

import numpy as np
import pytest

from glyphaudit.data.read import read_images
from tests.data.forms import colour, grey, nhwc, npy, pngs, read, refusal, snapshot, tarred, zipped
from tests.users import QUICK_CONTRACT, digits

CLASSES = ["test", "train", "ant", "bee", "cat", "dog", "eel", "fox"]


def divided(pattern):
    return pngs(digits((0, 30)), pattern.replace("@", "train")) | pngs(digits((30, 50)), pattern.replace("@", "test"))


def write_folder(user, files):
    for path, content in files.items():
        user.write(f"data/{path}", content)


@pytest.mark.parametrize("pattern", ["@/{}.png", "set/@/cat/{}.png", "cat/@/{}.png", "seg_@2017/{}.png", "@_{}.png"])
@pytest.mark.parametrize("pack", [None, zipped, tarred])
def test_split_folders_are_not_one_split(author, pattern, pack):
    author.write("data", pack(divided(pattern))) if pack else write_folder(author, divided(pattern))
    author("init")
    message = author("record dataset d --train data", status=2).text
    assert "--train data/" in message and "--test data/" in message


def test_only_metadata_with_splits_divides_split_folders(author):
    files = divided("@/{}.png")
    write_folder(author, files)
    author.write("samples.npy", digits("samples"))
    author.write("quick.toml", QUICK_CONTRACT)
    author.write("m.csv", "file_name,split\n" + "".join(f"{path},{path.split('/')[0]}\n" for path in files))
    author.write("labels.csv", "file_name,label\n" + "".join(f"{path},a\n" for path in files))
    author("init")
    for options in (
        "--images data --holdout val=5",
        "--train data --metadata labels.csv",
        "--train samples.npy --val data",
    ):
        assert "train/ and test/" in author(f"record dataset d {options}", status=2).text
    author("audit --images data --metadata m.csv --samples samples.npy --contract quick.toml")
    author("verify --recompute")


@pytest.mark.parametrize("classes", [CLASSES, ["test", "ant", "bee"], ["bullet_train", "test_tube"]])
def test_a_class_may_be_named_like_a_split(author, classes):
    files = {}
    for number, name in enumerate(classes):
        files |= pngs(digits((2 * number, 2 * number + 2)), name + "/{}.png")
    write_folder(author, files)
    author("init")
    author("record dataset d --train data")
    assert read(files).images.labels.tolist() == sorted(classes * 2)


def spanning(low, high):
    return npy(grey() / 255 * (high - low) + low)


@pytest.mark.parametrize(("low", "high"), [(-0.078, 1.057), (-0.078, 0.9), (0, 1.2), (-0.1, 0.5), (-0.3, 1.3)])
def test_a_small_overshoot_is_only_told_to_clamp(low, high):
    assert "--range" not in str(refusal(spanning(low, high), "clamp them to [0, 1]"))


@pytest.mark.parametrize(
    ("low", "high", "advice"),
    [
        (-3, 260, "clamp them to [0, 255] before saving, and pass --range=0,255"),
        (-1.1, 1.1, "clamp them to [-1, 1] before saving, and pass --range=-1,1"),
        (-2.1, 2.6, "--range=LO,HI"),
        (0, 2, "--range=LO,HI"),
        (0, 600, "--range=LO,HI"),
    ],
)
def test_no_range_far_wider_than_the_values_is_suggested(low, high, advice):
    refusal(spanning(low, high), advice)


def one_file_each(images):
    return {f"{'ab'[row >= 12]}/{row}.npy": npy(image) for row, image in enumerate(images)}


@pytest.mark.parametrize(
    ("images", "store", "layout"),
    [
        (digits((0, 24)), lambda x: x[:, 0], None),
        (grey(), nhwc, None),
        (colour(), nhwc, None),
        (grey(), lambda x: x[:, 0], "NHW"),
        (colour(), lambda x: x, "NCHW"),
    ],
)
def test_files_of_one_image_each_are_stacked(images, store, layout):
    files = one_file_each(store(images))
    if layout:
        refusal(files, f"--layout {layout}")
    decoded = read(files, layout=layout)
    np.testing.assert_array_equal(decoded.images.pixels, images)
    assert decoded.images.labels.tolist() == ["a"] * 12 + ["b"] * 12
    assert read_images(snapshot(files), decoded.reading).images.digests == decoded.images.digests


def test_files_that_may_be_flattened_batches_are_not_stacked():
    files = one_file_each(digits((0, 128)).reshape(2, 64, 64))
    refusal(files, "np.stack", "flattened grey squares, pass --layout NHW")
    np.testing.assert_array_equal(read(files, layout="NHW").images.pixels, digits((0, 128)))
    assert "--layout" not in str(refusal(npy(digits((0, 1))[0, 0]), "one image"))
    refusal(one_file_each([nhwc(colour())[0], nhwc(colour())[1, :8]]), "mixed")
