"""Ed25519 keys, spelt and fingerprinted as OpenSSH does it (RFC 8709)."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cached_property

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from glyphaudit.records.findings import Invalid

_SSH_PREFIX = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"
_PRIME = 2**255 - 19
_ORDER_8 = 2707385501144840649318225287225658788936804267575313519463743609750303402022
_SMALL_ORDER = {0, 1, _PRIME - 1, _ORDER_8, _PRIME - _ORDER_8}  # the y of each of the curve's eight such points


@dataclass(frozen=True)
class PublicKey:
    raw: bytes

    @classmethod
    def from_line(cls, line: str) -> "PublicKey":
        try:
            key = cls(base64.b64decode(line.removeprefix("ssh-ed25519 ")).removeprefix(_SSH_PREFIX))
        except ValueError:
            key = cls(b"")
        if len(key.raw) != 32 or key.line != line:
            raise Invalid("malformed", "the public key is not an ssh-ed25519 line")
        if key.is_weak:
            raise Invalid("malformed", "the public key has small order, so anyone can sign with it")
        return key

    @property
    def is_weak(self) -> bool:
        """RFC 8032 lets such a key through, and one signature under it fits many messages."""
        return int.from_bytes(self.raw, "little") % 2**255 % _PRIME in _SMALL_ORDER

    @property
    def line(self) -> str:
        return "ssh-ed25519 " + base64.b64encode(_SSH_PREFIX + self.raw).decode()

    @cached_property
    def fingerprint(self) -> str:
        return "SHA256:" + base64.b64encode(hashlib.sha256(_SSH_PREFIX + self.raw).digest()).decode().rstrip("=")

    @cached_property
    def ed25519(self) -> Ed25519PublicKey:
        return Ed25519PublicKey.from_public_bytes(self.raw)

    def signed(self, message: bytes, signature: bytes) -> bool:
        try:
            self.ed25519.verify(signature, message)
        except InvalidSignature:
            return False
        return True


@dataclass(frozen=True)
class Signer:
    private: Ed25519PrivateKey

    @cached_property
    def public(self) -> PublicKey:
        return PublicKey(self.private.public_key().public_bytes_raw())
