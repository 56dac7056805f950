import numpy as np
import pytest
from vendi_score import vendi

from glyphaudit.errors import InputError
from glyphaudit.metrics import vendi_from_kernel, vendi_score


def test_worked_value():
    assert vendi_from_kernel([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]]) == pytest.approx(2.1573, abs=5e-5)


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_agrees_with_vendi_score_in_any_order(monkeypatch, shape):
    monkeypatch.setattr("glyphaudit.metrics.rows.BLOCK_VALUES", 1000)
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert vendi_score(generated=images[::-1]) == pytest.approx(vendi.score_dual(images / 255), rel=1e-9)


@pytest.mark.parametrize(
    ("rows", "expected"), [(np.eye(7), 7), (np.ones((9, 4)), 1), (np.zeros((9, 4)), 1), ([[0, 0], [3, 4]], 2)]
)
def test_counts_directions_and_black_as_one_more(rows, expected):
    assert vendi_score(generated=rows) == pytest.approx(expected)


def test_unusable_input_is_refused():
    with pytest.raises(InputError, match="ones on its diagonal"):
        vendi_from_kernel(2 * np.eye(3))
    with pytest.raises(InputError, match="at most 8192"):
        vendi_score(generated=np.broadcast_to(np.uint8(1), (10_000, 10_000)))
