"""Records as a forger would make them: from the specifications alone, with none of glyphaudit's code."""

import base64
import hashlib
import json

from cryptography.hazmat.primitives import serialization

RECORD = "application/vnd.in-toto+json"
HEAD = "application/vnd.glyphaudit.head+json"


def statement(path):
    return json.loads(base64.b64decode(json.loads(path.read_bytes())["payload"]))


def record_id(path):
    return hashlib.sha256(base64.b64decode(json.loads(path.read_bytes())["payload"])).hexdigest()


def private_key(user):
    user("key export")
    return serialization.load_pem_private_key((user.home / "key.pem").read_bytes(), None)


def public_line(user):
    key = private_key(user).public_key()
    return key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()


def fingerprint(user):
    blob = base64.b64decode(public_line(user).split()[1])
    return "SHA256:" + base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")


def envelope(user, payload, payload_type=RECORD):
    message = f"DSSEv1 {len(payload_type)} {payload_type} {len(payload)} ".encode() + payload
    signature = {"keyid": fingerprint(user), "sig": base64.b64encode(private_key(user).sign(message)).decode()}
    fields = {"payloadType": payload_type, "payload": base64.b64encode(payload).decode(), "signatures": [signature]}
    return json.dumps(fields).encode()


def write_record(user, content, ledger=None):
    """Sign a statement as `user`, store it, and point the head at it. Returns its path."""
    ledger, predicate = ledger or user.ledger, content["predicate"]
    predicate["signer"] = fingerprint(user)
    payload = json.dumps(content).encode()
    digest = hashlib.sha256(payload).hexdigest()
    path = ledger / "records" / f"{predicate['sequence']:06d}-{predicate['kind']}-{digest[:8]}.json"
    path.write_bytes(envelope(user, payload))
    head = {"format": "glyphaudit-head/1", "ledger": predicate["ledger"] or digest, "record": digest, "file": path.name}
    (ledger / "head.json").write_bytes(envelope(user, json.dumps(head).encode(), HEAD))
    return path


def rewrite(user, edit=lambda predicate: None, ledger=None):
    """Sign the whole ledger again as `user`, its new owner, after `edit` has had its way with each predicate."""
    ledger, new_ids = ledger or user.ledger, {}
    for path in sorted((ledger / "records").glob("*.json")):
        text, old_id = json.dumps(statement(path)), record_id(path)
        for old, new in new_ids.items():
            text = text.replace(old, new)
        content = json.loads(text)
        if content["predicate"]["kind"] == "init":
            content["predicate"]["public_key"] = public_line(user)
            content["subject"][0]["digest"]["sha256"] = hashlib.sha256(public_line(user).encode()).hexdigest()
        edit(content["predicate"])
        path.unlink()
        new_ids[old_id] = record_id(write_record(user, content, ledger))
