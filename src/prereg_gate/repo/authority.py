"""Asks a timestamp authority for tokens and verifies them (RFC 3161), through the optional rfc3161-client."""

from __future__ import annotations

import hashlib
from datetime import datetime

from ..errors import InvalidError, NotNowError, listed

PATIENCE = 15  # seconds to wait for an answer
MAX_ANSWER = 1 << 20  # bytes of an answer that are read; a token has a few thousand
_PASSING_STATUSES = (408, 425, 429)  # of HTTP, besides those from 500 up
_PASSING_FAILURES = {"system_failure", "time_not_available"}  # of RFC 3161, section 2.4.2


class TokenError(Exception):
    """A token is not a valid timestamp of the data."""


class AuthorityDownError(NotNowError):
    """The authority gave no answer. A token can still be added later."""

    def __init__(self, url: str, cause: object) -> None:
        super().__init__("no-timestamp", f"{url} gave no token: {cause}.", "Try again later.")


class WrongAddressError(InvalidError):
    """Something answered, and it is no authority that will ever give a token."""

    def __init__(self, url: str, problem: str) -> None:
        remedy = "In a draft, give `timestamp` the URL of an RFC 3161 service that takes SHA-256."
        super().__init__("invalid-authority", f"{url} {problem}.", remedy)


def _with_sorted_certificates(token: bytes) -> bytes:
    """Sorts a token's set of certificates, as DER demands and rfc3161-client insists.

    Many authorities send theirs leaf first. The set lies outside the signature, so its order proves nothing.
    """
    from asn1crypto import tsp

    try:
        signed_data = tsp.TimeStampResp.load(token)["time_stamp_token"]["content"]
        certificates = [certificate.dump() for certificate in signed_data["certificates"]]
    except (ValueError, TypeError, KeyError):
        return token  # the verifier says what is wrong with it
    return token.replace(b"".join(certificates), b"".join(sorted(certificates)), 1)


class Authority:
    """A timestamp authority: its address, and the root certificates to which its tokens must lead."""

    def __init__(self, url: str, root_path: str, pem: bytes) -> None:
        """`pem` holds the root certificates. `root_path`, the file that they came from, is only for messages."""
        try:
            import asn1crypto  # noqa: F401  (it is used later, and must not be found missing then)
            import rfc3161_client
            from cryptography import x509
            from cryptography.hazmat.primitives.serialization import Encoding
        except ImportError:
            raise NotNowError(
                "missing-extra",
                "The `timestamps` extra is not installed.",
                "Run `pip install rfc3161-client asn1crypto`.",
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
        self._require_granted(token)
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
            response = self._client.decode_timestamp_response(_with_sorted_certificates(token))
            verifier = self._client.VerifierBuilder(roots=self._roots, nonce=nonce).build()
            verifier.verify_message(response, data)
        except (self._client.VerificationError, ValueError) as error:
            # Where the chain of certificates fails, the library wraps OpenSSL's own error, which no user could read.
            if isinstance(error, self._client.VerificationError) and isinstance(error.__context__, ValueError):
                raise TokenError("its signature does not lead to the root, at its time") from None
            raise TokenError(str(error)[:200]) from None
        return response.tst_info.gen_time

    def _require_granted(self, answer: bytes) -> None:
        """Tells an authority that refuses, or cannot answer now, from a token that does not lead to the root."""
        from asn1crypto import core, tsp

        try:
            status = tsp.PKIStatusInfo.load(core.Sequence.load(answer).contents).native
        except (ValueError, TypeError, KeyError):
            raise WrongAddressError(self.url, "answered with something that is no timestamp") from None
        failures = {str(failure) for failure in status["fail_info"] or ()}
        if status["status"] == "waiting" or failures & _PASSING_FAILURES:
            raise AuthorityDownError(self.url, f"it reports {listed(sorted(failures)) or 'that it is busy'}")
        if status["status"] != "granted":
            raise WrongAddressError(
                self.url, f"did not grant the request ({listed(sorted(failures)) or status['status']})"
            )

    def _post(self, query: bytes) -> bytes:
        from http.client import HTTPException, InvalidURL
        from urllib.error import HTTPError
        from urllib.request import HTTPRedirectHandler, Request, build_opener

        class NoRedirects(HTTPRedirectHandler):
            """A redirect would drop the query, and the hash goes only where the protocol says."""

            def redirect_request(self, *_: object, **__: object) -> None:
                return None

        try:
            request = Request(self.url, query, {"Content-Type": "application/timestamp-query"})
            with build_opener(NoRedirects).open(request, timeout=PATIENCE) as answer:
                return bytes(answer.read(MAX_ANSWER))
        except HTTPError as error:
            if error.code >= 500 or error.code in _PASSING_STATUSES:
                raise AuthorityDownError(self.url, error) from None
            target = error.headers.get("Location")
            problem = f"redirects to {target[:200]}" if target else f"gave HTTP error {error.code}"
            raise WrongAddressError(self.url, problem) from None
        except (InvalidURL, ValueError):
            raise WrongAddressError(self.url, "is not a valid URL") from None
        except (OSError, HTTPException) as error:
            raise AuthorityDownError(self.url, error) from None
