"""Reads a witness's keys. The private one is never printed, stored, or handed to another process."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from ..environment import KEY_VARIABLE, PASSPHRASE_VARIABLE, WITNESS_SECRETS
from ..errors import InvalidError
from ..language.nodes import RuleError
from ..protocol.keys import PublicKey

_LARGEST_FILE = 1 << 16  # bytes that are read; a key has about 400
_BLOCK = 32  # bytes of randomness for one number
_MAKE_ONE = "Give the file that `ssh-keygen -t ed25519 -f FILE` wrote, and not the one that ends in `.pub`."


class PrivateKey:
    """Signs statements, and gives the randomness of draws."""

    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key = key
        self.public = PublicKey.of(key.public_key())

    def sign(self, message: bytes) -> bytes:
        """Returns the Ed25519 signature of a message."""
        return self._key.sign(message)

    def randomness(self, *purpose: str) -> Callable[[int], int]:
        """Returns a source of uniform whole numbers below a bound, which is the same for the same key and purpose.

        Each block is derived from the private key by HKDF (RFC 5869), so nobody else can know it.
        """
        blocks = count()

        def random_below(bound: int) -> int:
            # A block beyond the last whole multiple of the bound would favour the low numbers, so it is passed over.
            limit = 256**_BLOCK - 256**_BLOCK % bound
            while True:
                info = "\0".join(["prereg-gate draw 1", *purpose, str(next(blocks))]).encode()
                number = int.from_bytes(HKDF(SHA256(), _BLOCK, None, info).derive(self._key.private_bytes_raw()))
                if number < limit:
                    return number % bound

        return random_below


def load_private_key(file: Path | None, ask_passphrase: Callable[[], str | None]) -> PrivateKey:
    """Reads the key in a file, or else in the environment. `ask_passphrase` gives None if nobody can be asked."""
    source = str(file) if file else KEY_VARIABLE
    data = _read(file) if file else WITNESS_SECRETS.get(KEY_VARIABLE, "").encode(errors="replace")
    # A secret that was pasted into a web form may have gained CRLF, and lost its last line end.
    data = data.replace(b"\r\n", b"\n").strip() + b"\n"
    try:
        try:
            key = load_ssh_private_key(data, None)
        except TypeError:
            return _unlocked(source, data, WITNESS_SECRETS.get(PASSPHRASE_VARIABLE) or ask_passphrase())
    except (ValueError, UnsupportedAlgorithm):
        raise InvalidError("invalid-key", f"{source} holds no OpenSSH private key.", _MAKE_ONE) from None
    return _as_ed25519(source, key)


def _unlocked(source: str, data: bytes, passphrase: str | None) -> PrivateKey:
    remedy = f"Type it when a terminal asks, or put it in {PASSPHRASE_VARIABLE}."
    if not passphrase:
        raise InvalidError("passphrase", f"{source} needs its passphrase.", remedy)
    try:
        key = load_ssh_private_key(data, passphrase.encode(errors="surrogateescape"))
    except ValueError:
        raise InvalidError("passphrase", f"This is not the passphrase of {source}.", remedy) from None
    return _as_ed25519(source, key)


def _as_ed25519(source: str, key: object) -> PrivateKey:
    if not isinstance(key, Ed25519PrivateKey):
        raise InvalidError("invalid-key", f"{source} holds a key of another type than Ed25519.", _MAKE_ONE)
    return PrivateKey(key)


def load_public_key(file: Path) -> PublicKey:
    """Reads a `.pub` file."""
    try:
        return PublicKey.parse(_read(file).decode("utf-8-sig", "replace"))
    except RuleError as error:
        raise InvalidError("invalid-key", f"{file}: {error.message}", error.remedy) from None


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(_LARGEST_FILE)
    except OSError as error:
        raise InvalidError("invalid-key", f"The key cannot be read: {error.strerror}.", "Name its file.") from None
