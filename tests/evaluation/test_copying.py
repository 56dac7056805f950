"""The verdict on memorization: what makes it `differs`, and what must not change it."""

import numpy as np
import pytest

from tests.pictures import near_blank, noisy, scenes, textures

RATE = ["memorization.rate"]


@pytest.fixture(scope="module")
def photos():
    train, test, new = np.split(scenes(1100, 32, 0), [400, 600])
    return {"train": train, "val": None, "test": test, "samples": new}


def found(result):
    return result.verdicts["memorization"], result.figures["memorization.rate"]


@pytest.mark.parametrize(("copies", "outcome"), [(0, "consistent"), (5, "differs")])
def test_five_noisy_copies_among_ten_thousand_samples_differ(audit, copies, outcome):
    train, new = np.split(textures(10_300, (1, 12, 12), 0), [300])
    samples = np.concatenate([noisy(train[:copies], 6), new[copies:]])
    verdict, rate = found(audit(split="train", train=train, val=None, samples=samples, figures=RATE))
    assert (verdict.outcome, rate.details["beyond_doubt"]) == (outcome, copies)


@pytest.mark.parametrize(("noise", "outcome"), [(0, "differs"), (3, "consistent")])
def test_a_single_copy_among_many_samples_decides_only_if_identical(audit, photos, noise, outcome):
    samples = np.concatenate([noisy(photos["train"][:1], noise), photos["samples"]])
    verdict, _ = found(audit(**photos | {"samples": samples}, figures=RATE))
    assert verdict.outcome == outcome and "(1 beyond doubt" in verdict.reason


def test_the_copies_and_their_different_sources_are_counted(audit, photos):
    samples = np.concatenate([photos["train"][[0, 0, 0, 1]], noisy(photos["train"][[1, 2]], 8), photos["samples"][:94]])
    verdict, rate = found(audit(**photos | {"samples": samples}, figures=RATE))
    assert (verdict.outcome, rate.value) == ("differs", 0.06)
    assert verdict.reason == "6 of 100 samples are flagged as copies of 3 train images (6 beyond doubt, 4 identical)."


@pytest.mark.parametrize("leaked", [10, 190])
def test_leaks_excuse_no_copier(run, photos, leaked):
    train, keys = photos["train"], [*RATE, "memorization.protocol_rate", "memorization.data_copying"]
    clean = photos | {"samples": noisy(train[200:], 3), "test": photos["test"][leaked:]}
    outcome = run(**clean | {"test": np.concatenate([train[:leaked, :, :, ::-1], clean["test"]])}, figures=keys)
    assert [(each.of, each.count, each.total) for each in outcome.near_duplicates] == [("train", leaked, 200)]
    verdict, rate = found(outcome.results[0])
    assert (verdict.outcome, rate.value) == ("differs", 1)
    for key, without_leaks in run(**clean, figures=keys).results[0].figures.items():
        figure = outcome.results[0].figures[key]
        assert (figure.value, figure.real) == (without_leaks.value, without_leaks.real), key


def test_leaks_are_counted_in_the_earliest_split_that_holds_them(run, photos):
    train, val = photos["train"], np.concatenate([photos["samples"][:50], photos["train"][:2]])
    test = np.concatenate([photos["test"], noisy(np.concatenate([train[:7], val[:3]]), 5)])
    leaks = run(**photos | {"val": val, "test": test}, figures=["diversity.ratio"]).near_duplicates
    assert [(each.split, each.of, each.count, each.total) for each in leaks] == [
        ("test", "train", 7, 210),
        ("test", "val", 3, 210),
    ]


def test_a_transform_hides_no_leak(run, photos):
    test = np.concatenate([photos["test"], photos["train"][:4, :, :, ::-1]])
    small = {"test": test, "samples": photos["samples"][:, :, :4, :4], "transform": {"crop": (4, 4)}}
    assert run(**photos | small, figures=["diversity.ratio"]).near_duplicates[0].count == 4


def test_the_seed_changes_no_flag(run, sets):
    samples = np.concatenate([noisy(sets["train"].pixels[:100], 30), sets["samples"].pixels])
    one, other = (run(samples=samples, figures=RATE, seed=seed).copies[0] for seed in (1, 2))
    assert one == other and 10 < sum(one.flagged) < 90


@pytest.mark.parametrize(("copies", "outcome"), [(4, "differs"), (1, "differs"), (0, "consistent")])
@pytest.mark.parametrize("trained_on", [5, 30])
def test_a_fine_tune_needs_no_held_out_images(audit, photos, trained_on, copies, outcome):
    train = photos["train"][:trained_on]
    samples = np.concatenate([noisy(train[:copies], 3), photos["samples"][copies:40]])
    verdict, rate = found(audit(split="train", train=train, val=None, samples=samples, figures=RATE))
    assert (verdict.outcome, rate.value) == (outcome, copies / 40)


@pytest.mark.parametrize(("copies", "outcome"), [(1, "differs"), (0, "inconclusive")])
def test_a_handful_of_samples_can_show_copying_and_not_its_absence(audit, photos, copies, outcome):
    samples = np.concatenate([photos["train"][:copies], photos["samples"][:4]])
    assert found(audit(**photos | {"samples": samples}, figures=RATE))[0].outcome == outcome


@pytest.mark.parametrize(("noise", "outcome"), [(0, "differs"), (2, "inconclusive")])
def test_images_too_small_to_compare_are_not_cleared(audit, noise, outcome):
    train = textures(50, (1, 5, 6), 0)
    result = audit(split="train", train=train, val=None, samples=noisy(train, noise), figures=RATE)
    assert found(result)[0].outcome == outcome


def test_blank_samples_are_not_copies_of_blank_train_images(audit, photos):
    blank = np.concatenate([np.zeros((30, 3, 32, 32), np.uint8), near_blank(30, (3, 32, 32), 0)])
    train = np.concatenate([photos["train"], blank[:1], near_blank(30, (3, 32, 32), 1)])
    verdict, rate = found(audit(**photos | {"train": train, "samples": blank}, figures=RATE))
    assert (verdict.outcome, rate.value) == ("consistent", 0)


@pytest.mark.parametrize("side", [16, 64])
def test_training_at_another_resolution_is_searched_too(run, photos, side):
    earlier = scenes(40, side, 1)
    # Nearest-pixel enlargement, or the mean of each 2 x 2 block: neither is the search's own filter.
    copies = earlier.repeat(2, 2).repeat(2, 3) if side == 16 else earlier.reshape(40, 3, 32, 2, 32, 2).mean((3, 5))
    outcome = run(**photos | {"samples": copies.astype(np.uint8)}, earlier=[earlier], figures=RATE)
    assert found(outcome.results[0])[0].outcome == "differs"
    table = outcome.copies[0]
    assert all(table.flagged) and (table.source, table.source_set) == (list(range(40)), [1] * 40)


def test_trains_own_duplicates_are_no_false_alarm_among_the_planted_faults(engine, photos):
    train = np.concatenate([photos["train"], noisy(photos["train"][:80], 4)])
    verdicts = {
        f.name: f.verdicts["memorization"]
        for f in engine(**photos | {"train": train}, figures=RATE).planted_faults().faults
    }
    assert (verdicts["unseen real"], verdicts["copier"], verdicts["shifted copier"]) == (
        "consistent",
        "differs",
        "differs",
    )
