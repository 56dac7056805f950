import pytest
import safetensors.torch
import torch

from glyphaudit.data.weights import read_weights
from tests.data.forms import npz, pt, refusal, snapshot

STATE = {"layer.weight": torch.arange(6.0).reshape(2, 3), "steps": torch.tensor(3)}


@pytest.mark.parametrize("store", [safetensors.torch.save, pt, lambda s: npz(**{k: v.numpy() for k, v in s.items()})])
def test_weights_read_back_alone_or_in_a_folder(store):
    for content in (store(STATE), {"model": store(STATE), "config.json": b"{}"}):
        torch.testing.assert_close(read_weights(snapshot(content)), STATE)


def test_a_whole_module_is_not_unpickled():
    refusal(pt(torch.nn.Linear(2, 2)), "state_dict", reader=read_weights)
