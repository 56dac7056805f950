from functools import partial

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_sample_image

from glyphaudit.errors import InputError
from glyphaudit.metrics.kernel import Points
from glyphaudit.metrics.kernel.arithmetic import Arithmetic
from glyphaudit.metrics.neighbours import nearest_neighbours, self_neighbours
from glyphaudit.metrics.resources import using

QUERIES, REFERENCES = 520, 2100  # enough for the search to consider an index


def assert_exact(queries, references, k):
    squared = cdist(queries.reshape(len(queries), -1), references.reshape(len(references), -1), "sqeuclidean")
    order = np.argsort(squared, axis=1, kind="stable")[:, :k]
    distances, indices = nearest_neighbours(queries, references, k)
    np.testing.assert_array_equal(indices, order)
    np.testing.assert_allclose(distances, np.sqrt(np.take_along_axis(squared, order, 1)), rtol=1e-13, atol=0)


@pytest.fixture(scope="module")
def crops():
    windows = np.lib.stride_tricks.sliding_window_view(load_sample_image("china.jpg"), (5, 5), axis=(0, 1))
    rng = np.random.default_rng(0)
    chosen = windows[rng.integers(0, 420, QUERIES + REFERENCES), rng.integers(0, 630, QUERIES + REFERENCES)]
    return chosen[:QUERIES], chosen[QUERIES:]


@pytest.fixture
def work(monkeypatch):
    """Counts the pairs that are multiplied out, and those that are settled one by one."""
    counts = {"multiplied": 0, "settled": 0}

    def count(owner, name, key, size):
        original = getattr(owner, name)

        def counted(self, *arguments):
            counts[key] += size(*arguments)
            return original(self, *arguments)

        monkeypatch.setattr(owner, name, counted)

    count(
        Arithmetic, "scores", "multiplied", lambda a, b, offsets, only=None: len(only[0]) if only else len(a) * len(b)
    )
    count(Arithmetic, "exact", "settled", lambda left, i, right, j: len(i))
    return counts


@pytest.mark.parametrize("k", [1, 5, 64, 300])
def test_photographs_are_searched_exactly(crops, k):
    assert_exact(*crops, k)


def test_most_pairs_of_photographs_are_ruled_out(crops, work):
    with using(device="cpu"):
        nearest_neighbours(*crops)
    assert work["multiplied"] < 0.4 * QUERIES * REFERENCES


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [(np.float32, 1, 0), (np.float64, 1, 1e6), (np.float64, 1e-25, 0), (np.float64, 1e25, 0), (np.float32, 1e-20, 0)],
)
def test_floats_are_searched_exactly_at_any_scale_and_offset(crops, dtype, scale, offset):
    rng = np.random.default_rng(1)
    queries, references = (((x + rng.random(x.shape)) / 255 * scale + offset).astype(dtype) for x in crops)
    queries[:50] = references[100:150]
    assert_exact(queries, references, 3)


@pytest.mark.parametrize("rank", [1, 3, 12])
def test_pruning_keeps_ties_where_its_bounds_are_tight(rank):
    """Whole numbers in a thin subspace: the bound equals the distance, and many distances are equal."""
    rng = np.random.default_rng(rank)
    points = rng.integers(-900 // rank**2, 900 // rank**2, (QUERIES + REFERENCES, rank)) @ rng.integers(
        -3, 4, (rank, 60)
    )
    assert_exact(points[:QUERIES], points[QUERIES:], 4)


def test_flat_features_take_the_dense_pass(work):
    points = np.random.default_rng(0).standard_normal((QUERIES + REFERENCES, 64), np.float32)
    assert_exact(points[:QUERIES], points[QUERIES:], 5)
    assert work["multiplied"] == QUERIES * REFERENCES


@pytest.mark.parametrize("floats", [False, True])
def test_pruning_with_rows_longer_than_one_exact_product(floats):
    windows = np.lib.stride_tricks.sliding_window_view(load_sample_image("china.jpg")[..., 1], (33, 33))
    rng = np.random.default_rng(0)
    points = windows[rng.integers(0, 390, 2600), rng.integers(0, 600, 2600)].reshape(2600, -1)
    points = points + rng.random(points.shape, np.float32) if floats else points
    distances, indices = nearest_neighbours(points[:520], points[520:], 2)
    expected = cdist(points[:60], points[520:])
    assert np.array_equal(indices[:60], np.argsort(expected, axis=1, kind="stable")[:, :2])
    np.testing.assert_allclose(distances[:60], np.sort(expected)[:, :2], rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("side", [30, 50])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_long_rows_in_any_layout(dtype, side, axes):
    points = (np.random.default_rng(0).random((50, side, side, 3)) * 255).astype(dtype).transpose(axes)
    assert_exact(points[:25], points[20:], 2)


@pytest.mark.parametrize("noise", [0, 1e-5])
def test_collapsed_references_are_not_settled_pair_by_pair(noise, work):
    rng = np.random.default_rng(0)
    references = rng.normal(size=(2, 40))[rng.integers(0, 2, 900)] + noise * rng.normal(size=(900, 40))
    assert_exact(np.vstack([references[:100], rng.normal(size=(100, 40))]), references, 3)
    assert work["settled"] < 0.02 * 200 * 900


def test_nothing_depends_on_the_budget_the_threads_or_the_order(crops, request):
    rng = np.random.default_rng(2)
    queries, references = (x + rng.random(x.shape, np.float32) for x in crops)
    distances, indices = nearest_neighbours(queries, references, 4)
    order = rng.permutation(REFERENCES)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    for threads, memory in ((1, 1 << 20), (3, 8 << 20), (2, None)):
        torch.set_num_threads(threads)
        with using(memory=memory):
            other_distances, other_indices = nearest_neighbours(queries[::-1], references[order], 4)
        assert torch.get_num_threads() == threads
        assert np.array_equal(other_distances[::-1], distances)
        assert np.array_equal(order[other_indices[::-1]], indices)


def test_a_float_copy_of_an_8_bit_image_is_at_distance_zero(crops):
    queries, train = crops
    samples = (queries + np.float32(0.25)) / np.float32(256)
    samples[:20] = train[:20] / np.float32(255)
    distances, _ = nearest_neighbours(Points.of_images(samples), Points.of_images(train))
    expected = cdist(samples.reshape(QUERIES, -1)[20:], train.reshape(REFERENCES, -1) / 255).min(1)
    assert not distances[:20].any()
    np.testing.assert_allclose(distances[20:, 0], expected, rtol=1e-6)


def test_self_neighbours_leave_out_the_point_but_not_its_duplicates():
    digits = load_digits().data[:300]
    digits = np.vstack([digits, np.tile(digits[7], (9, 1))])
    squared = cdist(digits, digits, "sqeuclidean") + np.diag(np.full(len(digits), np.inf))
    distances, indices = self_neighbours(digits, 3)
    assert np.array_equal(indices, np.argsort(squared, axis=1, kind="stable")[:, :3])
    assert np.array_equal(distances, np.sqrt(np.sort(squared)[:, :3]))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float32])
def test_tensors_are_points(dtype):
    references = torch.tensor([[0.0, 0], [3, 4], [3, 4]], requires_grad=True).to(dtype)
    distances, indices = nearest_neighbours([[6, 8.0]], references, 3)
    assert (distances.tolist(), indices.tolist()) == ([[5, 5, 10]], [[1, 2, 0]])


@pytest.mark.parametrize(
    ("queries", "references", "k", "cause"),
    [
        ([[np.nan]], [[0.0]], 1, "NaN"),
        ([[0.0]], [[0.0], [-np.inf]], 1, "infinity"),
        ([[1e200]], [[0.0]], 1, "rescale"),
        (np.zeros((0, 3)), np.zeros((2, 3)), 1, "no points"),
        (np.zeros((2, 3)), np.zeros((2, 4)), 1, "one shape"),
        (np.zeros((2, 3, 8, 8)), np.zeros((2, 8, 8, 3)), 1, "one shape"),
        ([[1], [1, 2]], [[1]], 1, "one shape"),
        ([["a"]], [[1]], 1, "real numbers"),
        ([[0]], [[1], [2]], 3, "3 neighbours among 2"),
        ([[0]], [[1], [2]], 0, "0 neighbours"),
        ([[0]], [[1], [2]], 1.5, "whole k"),
    ],
)
def test_bad_input_is_refused(queries, references, k, cause):
    with pytest.raises(InputError, match=cause):
        nearest_neighbours(queries, references, k)
