"""A witness's public key, as `ssh-keygen` writes it. The library cryptography reads it and checks its signatures."""

from __future__ import annotations

import base64
import hashlib
from typing import TYPE_CHECKING, NamedTuple

from ..language.nodes import RuleError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_MAKE_ONE = "`ssh-keygen -t ed25519 -f witness` makes a key. Give the one line of `witness.pub`."


class PublicKey(NamedTuple):
    """An Ed25519 public key."""

    text: str
    """In OpenSSH's format and without a comment, so that one key has one text."""

    @classmethod
    def parse(cls, text: str) -> PublicKey:
        """Reads one line of a `.pub` file. An error never quotes the text, which may be a private key by mistake."""
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
        from cryptography.hazmat.primitives.serialization import load_ssh_public_key

        if "PRIVATE KEY" in text:
            raise RuleError("This is a private key, which only the witness may have.", _MAKE_ONE)
        line = text.strip()
        try:
            key = load_ssh_public_key(line.encode())
        except (ValueError, UnsupportedAlgorithm):
            key = None
        # A key on a hardware token has another prefix, and signs in another way.
        if not isinstance(key, Ed25519PublicKey) or not line.startswith("ssh-ed25519") or "\n" in line:
            raise RuleError("This is not one public key of the type `ssh-ed25519`.", _MAKE_ONE)
        return cls.of(key)

    @classmethod
    def of(cls, key: Ed25519PublicKey) -> PublicKey:
        """Returns the key that the library's object holds."""
        from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

        return cls(key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode())

    @property
    def fingerprint(self) -> str:
        """The name by which people compare keys, as `ssh-keygen -l` prints it."""
        digest = hashlib.sha256(base64.b64decode(self.text.split()[1])).digest()
        return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")

    def has_signed(self, message: bytes, signature: bytes) -> bool:
        """Whether the signature is this key's, over this message."""
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
        from cryptography.hazmat.primitives.serialization import load_ssh_public_key

        key = load_ssh_public_key(self.text.encode())
        assert isinstance(key, Ed25519PublicKey)
        try:
            key.verify(signature, message)
        except InvalidSignature:
            return False
        return True
