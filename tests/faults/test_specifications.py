"""Where DSSE, in-toto, RFC 8032 and safetensors say something that is easy to miss."""

import base64
import json

import numpy as np
import pytest
import safetensors.numpy

from glyphaudit import Ledger
from tests import forging
from tests.faults.commands import two_branches

TENSORS = {"a": np.arange(3, dtype=np.float32), "empty": np.ones((2, 0), bool), "scalar": np.array(1, np.int8)}


def edit_envelopes(user, edit):
    for path in (*user.records(), user.ledger / "head.json"):
        edit(envelope := json.loads(path.read_bytes()))
        path.write_text(json.dumps(envelope, indent=2))


def test_dsse_ignores_fields_that_it_does_not_know(project):
    def extend(envelope):
        envelope["later"] = envelope["signatures"][0]["cert"] = "unknown"

    edit_envelopes(project, extend)
    project("verify")


def test_dsse_allows_url_safe_base64(project):
    def respell(envelope):
        for holder, field in ((envelope, "payload"), (envelope["signatures"][0], "sig")):
            holder[field] = base64.urlsafe_b64encode(base64.b64decode(holder[field])).decode()

    edit_envelopes(project, respell)
    project("verify")


def test_every_statement_has_subjects_with_unique_names(project):
    two_branches(project)
    project("merge")
    for part in ("a", "b"):
        for name in ("train", "val"):
            project.write(f"shards/{name}-{part}.npy", np.load(f"{name}.npy")[ord(part) % 2 :: 2])
    project("record dataset shards --train shards/train-*.npy --val shards/val-*.npy")
    names = [[subject["name"] for subject in forging.statement(path)["subject"]] for path in project.records()]
    assert all(0 < len(each) == len(set(each)) for each in names)
    assert [len(each) for each in names[-2:]] == [2, 2]


@pytest.mark.parametrize("y", [0, 1, 2**255 - 20, 2**255 - 18, 2**255 + 1])
def test_a_key_that_anyone_can_sign_with_is_refused(author, y):
    author("init")
    blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + y.to_bytes(32, "little")
    assert "small order" in author("key add", f"ssh-ed25519 {base64.b64encode(blob).decode()}", status=2).err


def tensors_digest(author, name, data=None):
    if data is not None:
        author.write(name, data)
    return Ledger.init().model("m", weights=name).body.model.weights.tensors_sha256


def with_header(data, edit):
    end = 8 + int.from_bytes(data[:8], "little")
    header = edit(data[8:end])
    return len(header).to_bytes(8, "little") + header + data[end:]


def test_the_tensors_digest_is_the_same_in_either_format(author):
    np.savez_compressed("w.npz", **TENSORS)
    digest = tensors_digest(author, "w.safetensors", safetensors.numpy.save(TENSORS, {"note": "x"}))
    assert digest and digest == tensors_digest(author, "w.npz")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data + b"trailing",
        lambda data: data[:-1],
        lambda data: with_header(data, lambda header: header.replace(b'"empty"', b'"a"')),
        lambda data: with_header(data, lambda header: header.replace(b"[3]", b"[4]")),
        lambda data: with_header(data, lambda header: header.replace(b"[3]", b"[-3,-1]")),
        lambda data: with_header(data, lambda header: header.replace(b"[0,12]", b"[1,12]")),
        lambda data: (2**62).to_bytes(8, "little") + data[8:],
    ],
)
def test_what_safetensors_refuses_has_no_tensors_digest(author, damage):
    damaged = damage(safetensors.numpy.save(TENSORS))
    with pytest.raises(safetensors.SafetensorError):
        safetensors.numpy.load(damaged)
    assert tensors_digest(author, "w.safetensors", damaged) is None


@pytest.mark.parametrize(
    ("given", "recorded"),
    [
        ("(mit or apache-2.0) and cc0-1.0", "(MIT OR Apache-2.0) AND CC0-1.0"),
        ("GPL-2.0-or-later WITH Classpath-exception-2.0", "GPL-2.0-or-later WITH Classpath-exception-2.0"),
        ("EPL-1.0+", "EPL-1.0+"),
        ("MIT OR LicenseRef-Ours", "MIT OR LicenseRef-Ours"),
        ("research use_only", "LicenseRef-research-use-only"),
        ("MIT OR", "LicenseRef-MIT-OR"),
        ("(" * 300 + "MIT" + ")" * 300, None),
    ],
    ids=range(7),
)
def test_licences_are_spdx_expressions(author, given, recorded):
    licence = Ledger.init().model("m", licence=given).body.model.licence
    assert licence == recorded or (not recorded and licence.strip("()") in ("MIT", "LicenseRef-MIT"))
