"""Asks a timestamp authority for tokens and verifies them (RFC 3161), through the optional rfc3161-client."""

from __future__ import annotations

import hashlib
from datetime import datetime

from ..errors import InvalidError, NotNowError

PATIENCE = 15  # seconds to wait for an answer
MAX_ANSWER = 1 << 20  # bytes of an answer that are read; a token has a few thousand


class TokenError(Exception):
    """A token is not a valid timestamp of the data."""


class AuthorityDownError(NotNowError):
    """The authority gave no answer. A token can still be added later."""

    def __init__(self, url: str, cause: Exception) -> None:
        super().__init__("no-timestamp", f"{url} gave no token: {cause}.", "Try again later.")


class Authority:
    """A timestamp authority: its address, and the root certificates to which its tokens must lead."""

    def __init__(self, url: str, root_path: str, pem: bytes) -> None:
        """`pem` holds the root certificates. `root_path`, the file that they came from, is only for messages."""
        try:
            import rfc3161_client
            from cryptography import x509
            from cryptography.hazmat.primitives.serialization import Encoding
        except ImportError:
            raise NotNowError(
                "missing-extra", "rfc3161-client is not installed.", "Run `pip install rfc3161-client`."
            ) from None
        try:
            self._roots = x509.load_pem_x509_certificates(pem)
        except ValueError:
            raise InvalidError(
                "invalid-root", f"{root_path} holds no PEM certificate.", "Save the authority's root there."
            ) from None
        self._client = rfc3161_client
        self.url = url
        root_names = []
        for root in self._roots:
            fingerprint = hashlib.sha256(root.public_bytes(Encoding.DER)).hexdigest()
            root_names.append(f"{root.subject.rfc4514_string()} (SHA-256 {fingerprint})")
        self.root_name = "; ".join(root_names)
        """Anyone can make a root under any name, so a reader is also shown its fingerprint."""

    def request(self, data: bytes) -> bytes:
        """Returns a token over `data`. It is verified first, since a false token on record would be a violation."""
        builder = self._client.TimestampRequestBuilder().data(data)
        query = builder.hash_algorithm(self._client.HashAlgorithm.SHA256).build()
        token = self._post(query.as_bytes())
        try:
            self.verify(token, data, query.nonce)
        except TokenError as error:
            raise InvalidError(
                "invalid-token",
                f"{self.url} gave no valid token: {error}.",
                "Check that `timestamp` names this authority's own root, and that its certificate has not expired.",
            ) from None
        return token

    def verify(self, token: bytes, data: bytes, nonce: int | None = None) -> datetime:
        """Returns the time by which `data` existed, or raises TokenError. `nonce` ties a token to its request."""
        try:
            response = self._client.decode_timestamp_response(token)
            verifier = self._client.VerifierBuilder(roots=self._roots, nonce=nonce).build()
            verifier.verify_message(response, data)
        except (self._client.VerificationError, ValueError) as error:
            # Where the chain of certificates fails, the library wraps OpenSSL's own error, which no user could read.
            if isinstance(error, self._client.VerificationError) and isinstance(error.__context__, ValueError):
                raise TokenError("its signature does not lead to the root, at its time") from None
            raise TokenError(str(error)[:200]) from None
        return response.tst_info.gen_time

    def _post(self, query: bytes) -> bytes:
        from http.client import HTTPException
        from urllib.request import Request, urlopen

        try:
            request = Request(self.url, query, {"Content-Type": "application/timestamp-query"})
            with urlopen(request, timeout=PATIENCE) as answer:
                return bytes(answer.read(MAX_ANSWER))
        except (OSError, HTTPException, ValueError) as error:
            raise AuthorityDownError(self.url, error) from None
