"""The client of a work server. It talks to the one URL that the user gave, and follows no redirect."""

import http.client
import os
import shutil
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Annotated
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Meta, Struct

from controlplane.feed import archive
from controlplane.feed.ledger import Claim, Ledger, Report, sync
from controlplane.feed.source import Declined, NoUnit
from controlplane.model.errors import BadInput, MusterError, Unreachable
from controlplane.model.units import format_size

TIMEOUT = 60.0
MAX_ANSWER = 2**16
TRY_AGAIN = (408, 429, *range(500, 600))
DECLINED = (404, 409, 413)


class Offer(Struct):
    unit: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,127}\Z")]


class ServerSource:
    def __init__(self, url: str, token: str | None, max_size: int) -> None:
        self.name, self._max_size = url.rstrip("/"), max_size
        try:
            self._url = parts = urlsplit(self.name)
            if not parts.hostname or parts.port == 0 or parts.query or "@" in parts.netloc:
                raise ValueError
            self._connection()
        except (ValueError, http.client.InvalidURL):
            raise BadInput(
                "give a URL such as https://work.example/campaign, and any token in MUSTER_FEED_TOKEN"
            ) from None
        if token and not (token.isascii() and token.strip().isprintable()):
            raise BadInput("MUSTER_FEED_TOKEN is not one line of ASCII; correct it")
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}

    def take(self, claim: Claim, ledger: Ledger) -> str | NoUnit:
        with self._ask("PUT", claim, "", b"", accept=(200, 204, 410)) as response:
            if response.status != 200:
                return NoUnit.YET if response.status == 204 else NoUnit.EVER
            answer = b"".join(self._body(response, MAX_ANSWER))
        try:
            return msgspec.json.decode(answer, type=Offer).unit
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise MusterError(f"{self.name} answered a claim as no work server does: {error}") from None

    def fetch(self, claim: Claim, ledger: Ledger) -> Path:
        """Only once: a job on shared storage is linked to these very files."""
        unit = ledger.place(claim) / "unit"
        if unit.exists():
            return unit
        draft = unit.with_suffix(".new")
        try:
            shutil.rmtree(draft, ignore_errors=True)
            with tempfile.TemporaryFile(dir=unit.parent) as packed:
                with self._ask("GET", claim, "/unit") as response:
                    packed.writelines(self._body(response, self._max_size))
                archive.unpack(packed, draft, self._max_size)
            draft.rename(unit)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        sync(unit.parent)
        return unit

    def send_results(self, claim: Claim, results: Path) -> None:
        with tempfile.TemporaryFile(dir=results.parent) as packed:
            archive.pack(results, packed)
            headers = {"Content-Type": "application/gzip", "Content-Length": str(packed.seek(0, os.SEEK_END))}
            packed.seek(0)
            with self._ask("PUT", claim, "/results", packed, headers):
                pass

    def send_report(self, claim: Claim, report: Report) -> None:
        with self._ask(
            "PUT", claim, "/report", msgspec.json.encode(report), {"Content-Type": "application/json"}
        ):
            pass

    def _connection(self) -> http.client.HTTPConnection:
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        return kind(self._url.netloc, timeout=TIMEOUT, blocksize=archive.PIECE)

    @contextmanager
    def _ask(
        self,
        method: str,
        claim: Claim,
        what: str,
        body: bytes | IO[bytes] | None = None,
        headers: dict[str, str] | None = None,
        accept: tuple[int, ...] = (200, 201, 204),
    ) -> Iterator[http.client.HTTPResponse]:
        path = f"{quote(self._url.path, safe='/%')}/v1/claims/{claim.id}{what}"
        with closing(self._connection()) as connection:
            with self._network():
                connection.connect()
                # A server that refuses a long upload says why, and stops reading.
                with suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request(method, path, body, self._headers | (headers or {}))
                response = connection.getresponse()
            if response.status not in accept:
                answered = f"{self.name} answered {response.status} to {method} /v1/claims/...{what}"
                if response.status in TRY_AGAIN:
                    raise Unreachable(answered)
                if response.status in DECLINED and what:
                    raise Declined(answered)
                remedy = "MUSTER_FEED_TOKEN" if response.status in (401, 403) else "the URL"
                raise MusterError(f"{answered}; check {remedy}")
            yield response

    def _body(self, response: http.client.HTTPResponse, most: int) -> Iterator[bytes]:
        size = 0
        with self._network():
            while piece := response.read(archive.PIECE):
                if (size := size + len(piece)) > most:
                    raise BadInput(f"the server sent more than the limit of {format_size(most)}")
                yield piece
            # A read of a given size takes a broken connection for the end.
            if response.length:
                raise ConnectionResetError("its answer broke off")

    @contextmanager
    def _network(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise MusterError(
                f"{self.name} cannot be trusted ({error.verify_message}); SSL_CERT_FILE may name its CA"
            ) from None
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"{self.name} is not reachable ({str(error)[:200]})") from None
