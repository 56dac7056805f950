"""Random steps, exchanges, rollbacks and merges of two writers, against a model that is a few sets.

The model knows no pixels, plans or record graph. An access is a serial number with the label of what was evaluated, and
the touch count is the number of different labels in a ledger.
"""

import random
import shutil
from dataclasses import dataclass, field

import pytest

from glyphaudit import Ledger, Refused
from glyphaudit.evaluation.engine import Engine
from tests.touches.scenes import add_key, other_samples
from tests.users import User, digits

STEPS = 30


@dataclass
class Writer:
    user: User
    holds: set = field(default_factory=set)
    remembers: set = field(default_factory=set)
    saved: list = field(default_factory=list)

    @property
    def labels(self):
        return {label for _, label in self.holds}

    def files(self):
        return {path.relative_to(self.user.ledger): path.read_bytes() for path in self.user.ledger.rglob("*.json")}

    def put(self, files):
        for name, content in files.items():
            self.user.write(f"ledger/{name}", content)

    def merge(self):
        Ledger.open().merge()
        self.holds |= self.remembers


class Killed(Exception):
    pass


def evaluate(writer, chance, serial):
    samples, again = chance.choice(["s", "s", "lucky"]), chance.choice([None, None, "a reason"])
    dataset, split = chance.choice(
        [("digits", "test")] * 3 + [("reversed", "test"), ("half", "val"), ("digits", "val")]
    )
    label, expected = (samples, dataset), None
    reads_test = (dataset, split) != ("digits", "val")
    if reads_test and writer.remembers - writer.holds:
        expected = "rolled-back"
    elif reads_test and writer.labels and label not in writer.labels and not again:
        expected = "second-touch"
    with pytest.MonkeyPatch.context() as patch:
        if chance.random() < 0.7:
            patch.setattr(Engine, "run", lambda *_: (_ for _ in ()).throw(Killed()))
        try:
            code = Ledger.open().evaluate(samples, split=split, dataset=dataset, again=again) and None
        except Killed:
            code = None
        except Refused as refusal:
            code = refusal.code
    assert code == expected
    if reads_test and not expected:
        writer.holds.add((serial, label))
        writer.remembers |= writer.holds


@pytest.mark.parametrize("seed", range(6))
def test_the_touch_count_agrees_with_a_simple_model(project, seed):
    chance = random.Random(seed)
    other_samples(project)
    project.write("reversed.npy", digits("test")[::-1])
    project.write("half.npy", digits("test")[::2])
    for name, option in (("reversed", "--test"), ("half", "--val")):
        project(f"record dataset {name} --train train.npy {option} {name}.npy")
        project(f"record contract {name} --dataset {name} --file quick.toml")
    add_key(project, project.colleague("teammate"))
    copy = shutil.copytree(project.folder, project.folder.with_name("copy"))
    writers, owner = [Writer(project), Writer(project.colleague("teammate", copy))], project.fingerprint
    for writer in writers:
        writer.saved.append((writer.files(), set()))

    for serial in range(STEPS):
        writer, other = chance.sample(writers, 2)
        with writer.user.acting():
            match chance.choice(["evaluate"] * 3 + ["train", "pull", "roll back", "merge"]):
                case "evaluate":
                    evaluate(writer, chance, serial)
                case "train":
                    Ledger.open().train(f"m{serial}", dataset="digits", weights="model.pt").declare()
                case "pull":
                    writer.put(other.files())
                    writer.holds |= other.holds
                    writer.merge()
                case "roll back":
                    files, holds = chance.choice(writer.saved)
                    shutil.rmtree(writer.user.ledger / "records")
                    writer.put(files)
                    writer.holds = set(holds)
                case "merge":
                    writer.merge()
            writer.saved.append((writer.files(), set(writer.holds)))
            answer = Ledger.open(trust=owner).touches("digits")
        rolled_back = bool(writer.remembers - writer.holds)
        once_on_test = len(writer.labels) == 1 and all(dataset != "half" for _, dataset in writer.labels)
        assert answer.touches == len(writer.labels), serial
        assert answer.ok == (once_on_test and not rolled_back), (serial, answer.findings)
