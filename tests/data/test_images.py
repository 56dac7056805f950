import hashlib

import numpy as np
import pytest

from glyphaudit.data.images import ImageSet, constant_rows, pixel_digests
from glyphaudit.errors import InputError
from tests.data.forms import colour, grey


def test_the_digest_is_as_documented():
    pixels = np.array([0, 0.5, 1, 0.2, 0.001, 0.999], np.float32).reshape(1, 1, 2, 3)
    spelt_out = bytes.fromhex("00000001 00000002 00000003  00 80 ff 33 00 ff")
    assert pixel_digests(pixels) == [hashlib.sha256(spelt_out).hexdigest()]
    rgb = np.arange(6, dtype=np.uint8).reshape(1, 3, 1, 2)
    assert pixel_digests(rgb) == [hashlib.sha256(bytes.fromhex("00000003 00000001 00000002 000102030405")).hexdigest()]


def test_the_digest_sees_shape_and_content_but_not_storage():
    digests = pixel_digests(grey())
    assert len(set(digests)) == 24
    assert pixel_digests(grey().repeat(3, axis=1)) == pixel_digests(np.asfortranarray(grey())) == digests
    assert not set(pixel_digests(grey().reshape(24, 1, 7, 8))) & set(digests)


def test_constant_images_are_one_flat_colour():
    pixels = colour()[:4].copy()
    pixels[0], pixels[1], pixels[2] = 0, np.array([9, 80, 200])[:, None, None], 7
    pixels[2, 2, -1, -1] = 8
    assert constant_rows(pixels).tolist() == [True, True, False, False]


@pytest.mark.parametrize("rows", [[5, 2, 2], [3, 4, 5], [], [-1, 0], slice(2, 9, 3), np.arange(24) % 2 == 0])
def test_take_keeps_everything_aligned(rows):
    images = ImageSet.from_pixels(grey(), np.arange(24), np.arange(24) // 2)
    taken, expected = images.take(rows), np.arange(24)[rows]
    np.testing.assert_array_equal(taken.pixels, grey()[expected])
    assert taken.digests == [images.digests[row] for row in expected]
    assert taken.labels.tolist() == [str(row) for row in expected]
    assert taken.groups.tolist() == [str(row // 2) for row in expected]


def test_from_pixels_refuses_misfits():
    with pytest.raises(InputError, match="N x C x H x W"):
        ImageSet.from_pixels(grey()[:, 0])
    with pytest.raises(InputError, match="24 labels"):
        ImageSet.from_pixels(grey(), [1, 2])
