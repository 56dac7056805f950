"""What the stories about the test split share."""

import io
import os
import subprocess
import sys

from PIL import Image

from tests.users import User

TRAIN = """\
open("train.npy", "rb").read()
{body}
open("model.pt", "w").write("weights")
"""
SAMPLE = 'import shutil; shutil.copy("samples.npy", "drawn.npy")'
GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Tester" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "tester@example.org" for role in ("AUTHOR", "COMMITTER")},
}


def touches(user, options="", fails=None):
    """The JSON answer, which must have exactly the finding codes in `fails`."""
    outcome = user(f"touches --json {options}", status=1 if fails else 0)
    assert outcome.codes == set((fails or "").split()), outcome.out
    return outcome.json


def refused(user, command, code):
    """The message of a refusal, which must leave the ledger as it was."""
    before = user.records()
    [finding] = user(command, "--json", status=1).json["findings"]
    assert finding["code"] == code, finding
    assert user.records() == before
    return finding["message"]


def notes(answer):
    return "\n".join(answer["notes"])


def reason(answer):
    return answer["datasets"][0]["level_reason"]


def other_samples(user, name="lucky", model="m"):
    user(f"record generate {name} --model {model} --samples other.npy --seed 2")


def write_pngs(user, folder, images):
    for index, image in enumerate(images):
        file = io.BytesIO()
        Image.fromarray(image[0]).convert("RGB").save(file, "PNG")
        user.write(f"{folder}/{index}.png", file.getvalue())


def train_command(user, body="", options="", script=TRAIN):
    user.write("fit.py", script.format(body=body))
    return f"record train m --dataset digits --weights model.pt {options} -- {sys.executable} fit.py"


def finish(user):
    """Sample from `m` in a watched step, and evaluate on test."""
    user("record generate s --model m --samples drawn.npy --", sys.executable, "-c", SAMPLE)
    user("evaluate s --split test")


def git(user, *arguments):
    subprocess.run(
        ["git", *map(str, arguments)], cwd=user.folder, env=os.environ | GIT, check=True, capture_output=True
    )


def commit(user):
    git(user, "init", "-b", "main")
    git(user, "add", ".")
    git(user, "commit", "-m", "work")


def clone(user, name, *options):
    folder = user.folder.with_name(name)
    git(user, "clone", *options, ".", folder)
    return User(folder, user.home.with_name(f"{name}-home"))


def add_key(owner, other):
    owner("key add", other("key export --json").json["pem"].join(" \n"))
