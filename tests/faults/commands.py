"""Every command that writes, each with whatever it needs to have happened first."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glyphaudit import Ledger
from glyphaudit.errors import GlyphauditError
from tests.users import Outcome, digits

DATA = "--source UCI --licence CC-BY-4.0"


@dataclass(frozen=True)
class Command:
    line: str | Callable
    after: tuple = ()  # command lines, or functions of the user
    touches: bool = False

    def prepare(self, user):
        for step in self.after:
            step(user) if callable(step) else user(step)

    def __call__(self, user):
        if isinstance(self.line, str):
            return user(self.line, status=None)
        try:
            with user.acting():
                self.line(Ledger.open())
        except (OSError, GlyphauditError) as error:
            return Outcome(2, "", f"glyphaudit: {error}")
        except KeyboardInterrupt:
            return Outcome(130, "", "")
        return Outcome(0, "", "")


def no_ledger(user):
    shutil.rmtree(user.ledger)


def no_key(user):
    shutil.rmtree(user.home)


def a_colleagues_key(user):
    user.write("colleague.pem", user.colleague("colleague")("key export").out)


def a_folder_of_weights(user):
    for name in ("config.json", "weights/first.bin"):
        user.write(f"checkpoint/{name}", name)


def rolled_back(*lines):
    """As `git checkout` of the ledger would leave it."""

    def roll_back(user):
        kept, head = user.records(), (user.ledger / "head.json").read_bytes()
        for line in lines:
            user(line)
        for record in set(user.records()).difference(kept):
            record.unlink()
        user.write("ledger/head.json", head)

    return roll_back


def two_branches(user):
    head = (user.ledger / "head.json").read_bytes()
    user("record note ours")
    ours = user.records()[-1].rename(user.folder / user.records()[-1].name)
    user.write("ledger/head.json", head)
    user("record note theirs")
    ours.rename(user.ledger / "records" / ours.name)


def _other(user, name):
    other = user.colleague(name, user.folder.with_name(name))
    other("init")
    return other


def a_request(user):
    author = _other(user, "participant")
    author.write("train.npy", digits("train"))
    author.write("samples.npy", digits("samples"))
    author("record dataset digits --train train.npy")
    author("record train m --dataset digits --weights train.npy")
    author("record generate s --model m --samples samples.npy")
    author("request s -o", user.folder / "request.zip")
    for folder in (author.folder, author.home):
        shutil.rmtree(folder)


def an_answer(user):
    custodian = _other(user, "custodian")
    custodian.write("held.npy", digits("other"))
    custodian("record dataset held --train ../project/train.npy --val ../project/val.npy --test held.npy")
    custodian("record contract quick --dataset held --file ../project/quick.toml")
    user("request s")
    custodian("answer ../project/request.zip --participant ada -o ../project/answer.json")
    for folder in (custodian.folder, custodian.home):
        shutil.rmtree(folder)


def saving_weights(value):
    def train(ledger):
        with ledger.train("saved", dataset="digits", seed=0) as run:
            run.save({"w": np.full(3, value, np.float32)}, "saved.safetensors")

    return train


def save_batches(ledger):
    with ledger.generate("saved", model="m", seed=0) as run:
        run.save(digits("other")[:20], "saved.npy")
        run.save(digits("other")[20:40])


def record_arrays(ledger):
    ledger.dataset("arrays", train=digits((600, 620)), train_labels=[0, 1] * 10)


ON_TEST = "evaluate s --split test"
AUDIT = "audit --train train.npy --val val.npy --test test.npy --samples samples.npy --contract quick.toml"
LAB_TRAIN = "lab train vae --dataset digits --epochs 1"

COMMANDS = {
    "first key": Command("key export", (no_ledger, no_key)),
    "init": Command("init", (no_ledger, no_key)),
    "dataset": Command(f"record dataset second --images other.npy --holdout val=20 {DATA}"),
    "contract": Command("record contract second --dataset digits"),
    "model": Command(f"record model other --weights checkpoint --architecture tiny {DATA}", (a_folder_of_weights,)),
    "train": Command("record train second --dataset digits --weights model.pt"),
    "generate": Command("record generate second --model m --samples other.npy"),
    "wrapped train": Command("record train m --dataset digits --weights model.pt -- cp quick.toml model.pt"),
    "wrapped generate": Command("record generate s --model m --samples samples.npy -- cp other.npy samples.npy"),
    "note": Command("record note hello"),
    "retire": Command("record retire samples.npy"),
    "key add": Command("key add colleague.pem", (a_colleagues_key,)),
    "key revoke": Command("key revoke colleague.pem", (a_colleagues_key, "key add colleague.pem")),
    "evaluate on val": Command("evaluate s"),
    "evaluate on test": Command(ON_TEST, touches=True),
    "merge branches": Command("merge", (two_branches,)),
    "merge a rollback": Command("merge", (rolled_back(ON_TEST), "record note meanwhile"), touches=True),
    "request": Command("request s"),
    "answer": Command("answer request.zip --participant ada", (a_request,), touches=True),
    "accept": Command("accept answer.json", (an_answer,)),
    "audit": Command(AUDIT, touches=True),
    "report": Command("report", ("evaluate s", "report", "record note later")),
    "card": Command("export card", ("evaluate s",)),
    "bom": Command("export bom"),
    "table": Command("export table", ("evaluate s",)),
    "bundle": Command("export bundle --files"),
    "split as npy": Command("export split digits --split val -o out/val.npy"),
    "split as pictures": Command("export split arrays -o out/train", (Command(record_arrays),)),
    "lab data": Command("lab data"),
    "lab data to files": Command("lab data -o glyphs"),
    "lab train": Command(LAB_TRAIN),
    "lab generate": Command("lab generate drawn --model vae --count 8 --samples drawn.npy", (LAB_TRAIN,)),
    "save weights": Command(saving_weights(2), (Command(saving_weights(1)),)),
    "save batches": Command(save_batches),
    "save a dataset": Command(record_arrays),
}
