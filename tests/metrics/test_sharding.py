"""Run as a script, this file is one rank."""

import os
import pickle
import subprocess
import sys
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from glyphaudit.errors import InputError
from glyphaudit.metrics.balls import ball_figures
from glyphaudit.metrics.kernel import map_blocks
from glyphaudit.metrics.neighbours import nearest_neighbours
from glyphaudit.metrics.pairs import pair_distances
from glyphaudit.metrics.parzen import log_densities
from glyphaudit.metrics.resources import using


def figures():
    rng = np.random.default_rng(0)
    floats = (rng.normal(size=(2700, 40)) / np.arange(1, 41)).astype(np.float32)
    images = rng.integers(0, 256, (1100, 20), np.uint8)
    subsets = rng.random((1100, 3)) < 0.5
    return [
        nearest_neighbours(floats[:600], floats[600:], 3),
        log_densities(floats[:600], floats[600:900], [0.1, 1]),
        asdict(ball_figures(real=images[:600], generated=images[500:])),
        asdict(pair_distances(images, percentile=5, subsets=subsets)),
        asdict(pair_distances(floats[:1100], percentile=5, subsets=subsets, exact_up_to=500)),
        map_blocks(lambda k: nearest_neighbours(images[:5], images, k), [1, 2, 3], "nested"),
    ]


def be_a_rank(rank, folder):
    torch.distributed.init_process_group(
        "gloo", (folder / "meeting").as_uri(), timedelta(seconds=60), world_size=2, rank=rank
    )
    with using(device="cpu", sharded=True):
        outcome = {"figures": figures(), "owners": map_blocks(lambda block: (block, rank), range(131), "blocks")}
        with pytest.raises(InputError, match="same work"):
            map_blocks(str, range(4 + rank), "uneven")
        (folder / f"rank{rank}").write_bytes(pickle.dumps(outcome))
        map_blocks(lambda block: block and os._exit(9), range(2), "rank 1 dies")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": loopback, "PYTHONPATH": os.pathsep.join(sys.path)}
    commands = [[sys.executable, __file__, str(rank), str(folder)] for rank in range(2)]
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        statuses = [process.wait(180) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [pickle.loads((folder / f"rank{rank}").read_bytes()) for rank in range(2)], statuses


def test_every_rank_gets_the_bits_that_one_process_gets(ranks):
    with using(device="cpu"):
        alone = figures()
    for outcome in ranks[0]:
        np.testing.assert_equal(outcome["figures"], alone)


def test_blocks_are_divided_and_come_back_in_order(ranks):
    for outcome in ranks[0]:
        assert outcome["owners"] == [(block, block % 2) for block in range(131)]


def test_a_dead_rank_fails_the_other(ranks):
    survivor, dead = ranks[1]
    assert dead == 9
    assert survivor != 0


def test_threads_do_not_change_a_bit(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(figures())
    np.testing.assert_equal(*results)


def test_sharding_without_a_process_group_is_refused():
    with using(sharded=True), pytest.raises(InputError, match="init_process_group"):
        map_blocks(str, [1], "blocks")


if __name__ == "__main__":
    be_a_rank(int(sys.argv[1]), Path(sys.argv[2]))
