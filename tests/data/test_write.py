import io
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

from glyphaudit.data.images import ImageSet
from glyphaudit.data.write import png_files, write_npy
from glyphaudit.errors import InputError
from tests.data.forms import assert_twin, colour, grey, nhwc, picture, read

LABELS = [row % 3 for row in range(24)]


class Items(Dataset):
    """Like many data sets, it never raises IndexError."""

    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        return self.items[row % len(self.items)]


class Stream(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


def tensors(x):
    return TensorDataset(torch.tensor(x) / 255, torch.tensor(LABELS))


def dicts(x, convert):
    return [{"image": convert(image), "label": label} for image, label in zip(x, LABELS, strict=True)]


UNLABELLED = {
    "array": lambda x: x,
    "channels last": nhwc,
    "tensor with a gradient": lambda x: (torch.tensor(x) / 255).requires_grad_() * 1,
    "generator of batches": lambda x: (torch.tensor(x[i : i + 23]) for i in (0, 23)),
    "list of images": list,
    "list of two batches": lambda x: [x[:12], x[12:]],
    "list of pictures": lambda x: [picture(image) for image in x],
    "lists of pictures": lambda x: ([picture(image) for image in part] for part in (x[:2], x[2:23], x[23:])),
    "loader of one tensor": lambda x: DataLoader(TensorDataset(torch.tensor(x)), batch_size=5),
    "loader of pairs of images": lambda x: DataLoader(
        TensorDataset(torch.tensor(x), torch.tensor(x) * 0), batch_size=5
    ),
    "loader without batches": lambda x: DataLoader(Items(list(torch.tensor(x))), batch_size=None),
    "targets that are not classes": lambda x: Items([(image, np.ones(40)) for image in x]),
}
LABELLED = {
    "pair": lambda x: (x, LABELS),
    "dict": lambda x: {"images": x, "labels": LABELS},
    "tensor dataset": tensors,
    "loader": lambda x: DataLoader(tensors(x), batch_size=23),
    "loader of single images": lambda x: DataLoader(tensors(x)),
    "dataset of pictures": lambda x: Items([(picture(i), label) for i, label in zip(x, LABELS, strict=True)]),
    "dataset of dicts": lambda x: Items(dicts(x, picture)),
    "loader of dicts": lambda x: DataLoader(dicts(x, torch.tensor), batch_size=7),
    "stream": lambda x: Stream(dicts(x, picture)),
}


def saved(source):
    file = io.BytesIO()
    labels = write_npy(source, file)
    return file.getvalue(), labels if labels is None else labels.tolist()


@pytest.mark.parametrize("form", UNLABELLED | LABELLED)
@pytest.mark.parametrize("images", [grey, colour])
def test_each_source_reads_back_as_its_clean_twin(form, images):
    content, labels = saved((UNLABELLED | LABELLED)[form](images()))
    assert_twin(content, images())
    assert labels == ([str(label) for label in LABELS] if form in LABELLED else None)


def test_batches_without_a_channel_axis_may_end_in_three_images():
    assert_twin(saved(iter([grey()[:21, 0], grey()[21:, 0]]))[0], grey())
    assert_twin(saved(DataLoader(TensorDataset(torch.tensor(grey()[:, 0])), batch_size=3))[0], grey())
    assert_twin(saved(DataLoader(TensorDataset(*[torch.tensor(grey()[:, 0])] * 2), batch_size=3))[0], grey())


def test_values_stay_as_they_are_and_numpy_reads_them():
    tensor = torch.tensor(nhwc(colour())) / 100 - 1.2
    for source, expected in (
        (tensor, tensor),
        (tensor.half(), tensor.half()),
        (tensor.bfloat16(), tensor.bfloat16().float()),
    ):
        np.testing.assert_array_equal(np.load(io.BytesIO(saved(source)[0])), expected.numpy(), strict=True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (lambda: iter([]), "there are none"),
        (lambda: "samples.npy", "a str is not"),
        (lambda: 3, "is not an array"),
        (lambda: ["a.png"], "not an image"),
        (lambda: [{"text": "a"}], "under `image`"),
        (lambda: [grey(), colour()], "Image 24"),
        (lambda: [grey(), grey() / 255], "mixed"),
        (lambda: [[picture(grey()[0]), picture(colour()[0])]], "mixed"),
    ],
)
def test_what_is_not_images_is_refused(source, words):
    with pytest.raises(InputError, match=words):
        saved(source())


@pytest.mark.parametrize("images", [grey, colour, lambda: (colour() / 256).astype(np.float32)])
def test_png_files_keep_digests_and_classes(images):
    original = ImageSet.from_pixels(images(), LABELS)
    back = read(dict(png_files(original))).images
    assert dict(zip(back.digests, back.labels, strict=True)) == dict(
        zip(original.digests, original.labels, strict=True)
    )


def test_a_label_cannot_climb_out_of_the_folder():
    labels = ["..", "../up", "/root", "C:\\x", ".hidden", "", "T-shirt/top"]
    paths = [PurePosixPath(name) for name, _ in png_files(ImageSet.from_pixels(grey()[:7], labels))]
    assert all(len(path.parts) == 2 and path.parts[0][0] not in "./" and "\\" not in str(path) for path in paths)
    assert len({path.parent for path in paths}) == 7
