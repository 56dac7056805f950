"""Each form of input against its clean twin, from the command line to the figures."""

import gzip

import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image

from tests.data import forms as f
from tests.scripts.programs import body, figures
from tests.users import QUICK_CONTRACT, User, digit_labels, digits

STRAYS = {"Thumbs.db": b"\xd0\xcf", "._0.png": b"\x00\x05\x16\x07", "0.txt": b"a caption"}
PARTS = {"train": (0, 60), "val": (60, 90), "samples": (90, 120)}


def files(suffix, form, convert=f.picture, **options):
    return lambda x: {f"{row}.{suffix}": f.encoded(convert(image), form, **options) for row, image in enumerate(x)}


def ink_on_glass(image):
    return Image.fromarray(np.dstack([np.full_like(image[0], 255), image[0]]))


def on_its_side():
    exif = Image.Exif()
    exif[0x0112] = 6
    return files("png", "PNG", lambda image: f.picture(np.rot90(image, axes=(1, 2)).copy()), exif=exif)


FORMS = {
    "NHW": (lambda x: f.npy(x[:, 0]), ""),
    "ADM npz": (lambda x: f.npz(f.nhwc(x).repeat(3, 3)), ""),
    "npz with a key": (lambda x: f.npz(noise=x[::-1], drawn=x), "--key drawn"),
    "flattened": (lambda x: f.npy(x.reshape(len(x), -1)), "--layout nhw"),
    "IDX gz": (lambda x: gzip.compress(f.idx(x[:, 0])), ""),
    "safetensors": (lambda x: safetensors.numpy.save({"images": x}), ""),
    "pt": (lambda x: f.pt(torch.from_numpy(x) / 255), ""),
    "big-endian uint16": (lambda x: f.npy((x.astype(int) * 257).astype(">u2")), ""),
    "float16": (lambda x: f.npy((x / 255).astype(np.float16)), ""),
    "tanh": (lambda x: f.npy(x / 127.5 - 1), "--range=-1,1"),
    "PNG with strays": (lambda x: f.pngs(x, "a/b/{}.PNG") | STRAYS, ""),
    "WebP": (files("webp", "WEBP", lossless=True), ""),
    "BMP as RGB": (files("BMP", "BMP", lambda image: f.picture(image).convert("RGB")), ""),
    "TIFF": (files("TIF", "TIFF"), ""),
    "palette": (files("png", "PNG", lambda image: f.picture(image).convert("P")), ""),
    "16-bit PNG": (files("png", "PNG", lambda image: Image.fromarray(image[0].astype(np.uint16) * 257)), ""),
    "alpha": (files("png", "PNG", ink_on_glass), "--background 0,0,0"),
    "EXIF rotation": (on_its_side(), ""),
    "zip": (lambda x: f.zipped(f.pngs(x) | STRAYS), ""),
    "tar.gz": (lambda x: f.tarred(f.pngs(x), "w:gz"), ""),
    "parquet": (lambda x: f.parquet(image=f.image_column(x)), ""),
}


def put(user, name, content):
    for path, data in content.items() if isinstance(content, dict) else [("", content)]:
        user.write(f"{name}/{path}".rstrip("/"), data)


def evaluated(user, store, options="", images=digits):
    """The digests of each set, and the figures."""
    for name, rows in PARTS.items():
        put(user, name, store(images(rows)))
    user.write("quick.toml", QUICK_CONTRACT)
    user("init")
    user(f"record dataset d --train train --val val {options}")
    user("record contract c --dataset d --file quick.toml")
    user("record model m --dataset d")
    user(f"record generate s --model m --samples samples {options}")
    found = figures(user("evaluate s --json"))
    assert all(figure["value"] > 0 for figure in found.values())
    sets = [*user.shown("d")["splits"].values(), user.shown("s")["samples"]]
    return [each["manifest"] for each in sets], found


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return evaluated(User(tmp_path_factory.mktemp("clean"), tmp_path_factory.mktemp("home")), f.npy)


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_digests_and_figures_of_its_clean_twin(author, clean, form):
    assert evaluated(author, *FORMS[form]) == clean


def test_bools_are_black_and_white(author, tmp_path):
    twin = evaluated(author.colleague("b", tmp_path / "b"), lambda x: f.npy(np.uint8(255) * (x > 127)))
    assert evaluated(author, lambda x: f.npy(x > 127)) == twin


def test_jpeg_is_read_as_decoded_and_pointed_out(author, tmp_path):
    store = files("JPG", "JPEG")
    found = evaluated(author, store)

    def decoded(rows):
        name = next(name for name in PARTS if PARTS[name] == rows)
        return np.stack([Image.open(author.folder / name / f"{row}.JPG") for row in range(rows[1] - rows[0])])

    assert found == evaluated(author.colleague("b", tmp_path / "b"), f.npy, images=decoded)
    author("report")
    assert "lossy" in (author.folder / "audit.html").read_text()


def test_class_folders_give_labels_and_strays_are_counted(author):
    pairs = zip(digits("train"), digit_labels("train"), strict=True)
    put(author, "train", {f"{label}/{row}.png": f.encoded(image) for row, (image, label) in enumerate(pairs)} | STRAYS)
    author("init")
    assert "3 other files skipped" in author("record dataset d --train train").out
    author("export split d -o out.npz")
    saved = np.load("out.npz")
    order = np.argsort(digit_labels("train"), kind="stable")
    np.testing.assert_array_equal(saved["images"], digits("train")[order])
    np.testing.assert_array_equal(saved["labels"], digit_labels("train")[order])


def test_one_npz_may_hold_every_split(author):
    user = author.with_data()
    arrays = {f"x_{part}": digits(part) for part in ("train", "test")}
    user.write("keras.npz", f.npz(**arrays, y_train=digit_labels("train"), y_test=digit_labels("test")))
    user("record dataset keras --train keras.npz --test keras.npz")
    for name, split in body("keras").splits.items():
        assert (split.manifest, split.labels_from) == (body("digits").splits[name].manifest, "images")


def test_a_spreadsheets_metadata_gives_the_same_splits(author):
    author.write("all.npy", digits("train"))
    rows = [(str(row), f"s{row // 2}", "train" if row < 120 else "val" if row < 160 else "test") for row in range(200)]
    author.write("clean.csv", "index,scene_id,split\n" + "\n".join(map(",".join, rows)))
    lines = [";".join(row).replace("val", "Validation") for row in reversed(rows)]
    author.write("saved.csv", "\r\n".join(["\ufeffMy data;;", ";;", "Index;Scene_ID;SPLIT", *lines, ";;"]))
    author("init")
    for name in ("clean", "saved"):
        author(f"record dataset {name} --images all.npy --metadata {name}.csv")
    assert body("clean").splits == body("saved").splits and body("saved").grouped
    assert [split.found.count for split in body("saved").splits.values()] == [120, 40, 40]
