"""DSSE envelopes with one Ed25519 signature.

    {"payloadType": TYPE, "payload": base64(BYTES), "signatures": [{"keyid": FINGERPRINT, "sig": base64(SIGNATURE)}]}

The signature covers "DSSEv1 len(TYPE) TYPE len(BYTES) BYTES", so the payload is never serialised again. An envelope is
written without white space and read without slack in its base64, so that any changed byte shows.
"""

import base64
import json
from dataclasses import dataclass

from glyphaudit.records.findings import Invalid
from glyphaudit.records.keys import PublicKey, Signer
from glyphaudit.records.parsing import parse_object, unsupported


@dataclass(frozen=True, slots=True)
class Envelope:
    """Not to be believed until `is_signed_by` says so."""

    payload_type: str
    payload: bytes
    keyid: str
    signature: bytes

    @classmethod
    def parse(cls, stored: bytes, payload_type: str) -> "Envelope":
        match parse_object(stored):
            case {
                "payloadType": str(stated_type),
                "payload": str(payload),
                "signatures": [{"keyid": str(keyid), "sig": str(signature), **more_in_signature}],
                **more,
            } if not more and not more_in_signature:
                if stated_type != payload_type:
                    raise unsupported(stated_type)
                return cls(payload_type, _decode(payload), keyid, _decode(signature))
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
    alphabet = b"-_" if "-" in text or "_" in text else None  # DSSE allows the URL-safe one too
    try:
        decoded = base64.b64decode(text, alphabet)
    except ValueError:
        decoded = b""
    if base64.b64encode(decoded, alphabet).decode() != text:
        raise Invalid("malformed", "not valid base64")
    return decoded
