from fractions import Fraction

import numpy as np
import pytest

from glyphaudit.data.holdout import holdout, parse_sizes
from glyphaudit.data.images import ImageSet
from glyphaudit.errors import InputError


def numbered(numbers, groups=None):
    return ImageSet.from_pixels(np.array(numbers, ">u2").view(np.uint8).reshape(-1, 1, 1, 2), groups=groups)


def contents(images, splits):
    return {split: sorted(images.digests[row] for row in rows) for split, rows in splits.items()}


def test_sizes_are_counts_or_shares():
    assert parse_sizes("val=60,test=1") == {"val": 60, "test": 1}
    assert parse_sizes(" Validation = 12.5% , test=.1") == {"val": Fraction(1, 8), "test": Fraction(1, 10)}
    assert parse_sizes("val=0,test=0.2") == {"test": Fraction(1, 5)}


@pytest.mark.parametrize(
    "text", ["", "60", "val", "val=-1", "val=1,val=2", "train=5", "tset=5", "val=1,000", "val=1.0", "val=100%", "val=0"]
)
def test_other_sizes_are_refused(text):
    with pytest.raises(InputError, match="--holdout"):
        parse_sizes(text)


def test_splits_have_their_sizes_and_share_out_every_row():
    splits = holdout(numbered(range(360), np.arange(360) // 2), parse_sizes("val=60,test=10%"), 0)
    assert {split: len(rows) for split, rows in splits.items()} == {"train": 264, "val": 60, "test": 36}
    assert sorted(np.concatenate(list(splits.values()))) == list(range(360))


@pytest.mark.parametrize("seed", range(5))
def test_groups_and_twins_stay_together_in_any_order(seed):
    random = np.random.default_rng(seed)
    images = numbered(random.integers(0, 900, 300), random.integers(0, 400, 300))
    splits = holdout(images, {"val": 40, "test": 40}, seed)
    for keys in (images.groups, np.array(images.digests)):
        assert sum(len(set(keys[rows])) for rows in splits.values()) == len(set(keys))
    shuffled = images.take(random.permutation(300))
    assert contents(shuffled, holdout(shuffled, {"test": 40, "val": 40}, str(seed))) == contents(images, splits)


def test_the_seed_chooses_test_and_the_size_of_val_does_not():
    images = numbered(range(200))
    test = holdout(images, {"test": 20}, 1)["test"].tolist()
    assert holdout(images, {"val": 50, "test": 20}, 1)["test"].tolist() == test
    assert holdout(images, {"test": 20}, 2)["test"].tolist() != test


def test_impossible_sizes_are_refused():
    with pytest.raises(InputError, match="none to train on"):
        holdout(numbered(range(10)), {"val": 5, "test": 5}, 0)
    with pytest.raises(InputError, match="only 0 of 3"):
        holdout(numbered(range(10), np.arange(10) // 5), {"val": 3}, 0)
