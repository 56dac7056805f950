"""DSSE envelopes with one Ed25519 signature.

    {"payloadType": TYPE, "payload": base64(BYTES), "signatures": [{"keyid": FINGERPRINT, "sig": base64(SIGNATURE)}]}

The signature covers "DSSEv1 len(TYPE) TYPE len(BYTES) BYTES", so the payload is never serialised again. An envelope is
written without white space and read without slack in its base64, so that any changed byte shows. Other fields
are ignored, as DSSE demands. This format asks for exactly one signature, and for its `keyid`.
"""

import base64
import binascii
import json
from typing import NamedTuple

from glyphaudit.records.findings import Invalid
from glyphaudit.records.keys import PublicKey, Signer
from glyphaudit.records.parsing import parse_object, unsupported


class Envelope(NamedTuple):
    """Not to be believed until `is_signed_by` says so."""

    payload_type: str
    payload: bytes
    keyid: str
    signature: bytes

    @classmethod
    def parse(cls, stored: bytes, payload_type: str) -> "Envelope":
        fields = parse_object(stored)
        match fields.get("payloadType"), fields.get("payload"), fields.get("signatures"):
            case str(stated_type), str(payload), [dict(signature)]:
                if stated_type != payload_type:
                    raise unsupported(stated_type)
                if isinstance(keyid := signature.get("keyid"), str) and isinstance(sig := signature.get("sig"), str):
                    return cls(payload_type, _decode(payload), keyid, _decode(sig))
        raise Invalid("malformed", "not a DSSE envelope with one signature")

    def is_signed_by(self, key: PublicKey) -> bool:
        message = _signed_message(self.payload_type, self.payload)
        return self.keyid == key.fingerprint and key.signed(message, self.signature)


def seal(payload: bytes, payload_type: str, signer: Signer) -> bytes:
    signature = signer.private.sign(_signed_message(payload_type, payload))
    envelope = {
        "payloadType": payload_type,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [{"keyid": signer.public.fingerprint, "sig": base64.b64encode(signature).decode()}],
    }
    return json.dumps(envelope, separators=(",", ":")).encode()


def bad_signature() -> Invalid:
    return Invalid("bad-signature", "the signature does not match; it was changed after it was signed")


def _signed_message(payload_type: str, payload: bytes) -> bytes:
    return b"DSSEv1 %d %s %d %s" % (len(payload_type), payload_type.encode(), len(payload), payload)


def _decode(text: str) -> bytes:
    if "+" not in text and "/" not in text:  # DSSE allows the URL-safe alphabet too
        text = text.replace("-", "+").replace("_", "/")
    try:
        decoded = binascii.a2b_base64(text, strict_mode=True)
        last_group = decoded[-(len(decoded) % 3 or 3) :]
        if len(text) == (len(decoded) + 2) // 3 * 4 and text[-4:] == binascii.b2a_base64(last_group).decode()[:-1]:
            return decoded  # no spare bits are set, so these bytes have no other spelling
    except ValueError:
        pass
    raise Invalid("malformed", "not valid base64")
