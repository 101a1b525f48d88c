#!/usr/bin/env python3
"""A work server for `muster feed`, with nothing but the standard library. docs/feed.md has the protocol.

Each folder in --units is handed out once. What comes back is put in --to, as UNIT.tar.gz and UNIT.json.
If MUSTER_FEED_TOKEN is set, feeders must have the same.
"""

import argparse
import hmac
import io
import json
import os
import re
import sqlite3
import tarfile
import tempfile
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROUTE = re.compile(r"/v1/claims/([0-9a-f]{32})(|/unit|/results|/report)")
UNIT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
UPLOADS = {"/results": (".tar.gz", 2**30), "/report": (".json", 2**16)}  # each one's suffix and limit


class Campaign:
    def __init__(self, units: Path, results: Path) -> None:
        self.units, self.results = units, results
        results.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(results / "claims.db", check_same_thread=False)
        self._db.execute("CREATE TABLE IF NOT EXISTS claims (claim TEXT PRIMARY KEY, unit TEXT UNIQUE)")
        self._db.execute("PRAGMA user_version = 1")

    def unit_of(self, claim: str, assign: bool) -> str | None:
        """A new claim's unit is stored before anyone hears of it."""
        with self._lock, self._db:
            claims: dict[str, str] = dict(self._db.execute("SELECT claim, unit FROM claims"))
            if claim in claims or not assign:
                return claims.get(claim)
            free = {file.parent.name for file in self.units.glob("*/job.yml")} - set(claims.values())
            if unit := min(filter(UNIT_NAME.fullmatch, free), default=None):
                self._db.execute("INSERT INTO claims VALUES (?, ?)", (claim, unit))
            return unit

    def pack(self, unit: str) -> bytes:
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", dereference=True) as archive:
            archive.add(self.units / unit, ".")
        return packed.getvalue()

    def keep(self, name: str, body: io.BufferedIOBase, size: int) -> bool:
        """Whole or not at all. The same upload again only replaces itself."""
        with tempfile.TemporaryDirectory(dir=self.results, prefix=".") as drafts:
            with (draft := Path(drafts, name)).open("wb") as file:
                while piece := body.read(min(2**20, size - file.tell())):
                    file.write(piece)
                if file.tell() < size:
                    return False
                file.flush()
                os.fsync(file.fileno())
            draft.rename(self.results / name)
        folder = os.open(self.results, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
        return True


class Handler(BaseHTTPRequestHandler):
    campaign: Campaign
    timeout = 60

    def do_PUT(self) -> None:
        self._answer(*self._serve())

    do_GET = do_PUT

    def _serve(self) -> tuple[HTTPStatus, bytes]:
        token, shown = os.environ.get("MUSTER_FEED_TOKEN"), self.headers.get("Authorization", "")
        if token and not hmac.compare_digest(shown.encode(), f"Bearer {token}".encode()):
            return HTTPStatus.UNAUTHORIZED, b""
        route = ROUTE.fullmatch(self.path)
        if not route or (self.command == "GET") != (route[2] == "/unit"):
            return HTTPStatus.NOT_FOUND, b""
        claim, what = route.groups()
        unit = self.campaign.unit_of(claim, assign=not what)
        if not unit:
            return HTTPStatus.NOT_FOUND if what else HTTPStatus.GONE, b""
        if not what:
            return HTTPStatus.OK, json.dumps({"unit": unit}).encode()
        if what == "/unit":
            return HTTPStatus.OK, self.campaign.pack(unit)
        (suffix, limit), size = UPLOADS[what], self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,18}", size):
            return HTTPStatus.LENGTH_REQUIRED, b""
        if int(size) > limit:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, b""
        whole = self.campaign.keep(unit + suffix, self.rfile, int(size))
        return HTTPStatus.NO_CONTENT if whole else HTTPStatus.REQUEST_TIMEOUT, b""

    def _answer(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response(status)
        if status != HTTPStatus.NO_CONTENT:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=Path, default=Path(__file__).with_name("units"))
    parser.add_argument("--to", type=Path, default=Path("campaign"))
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8321)
    options = parser.parse_args()
    if not options.units.is_dir():
        parser.error(f"{options.units} is not a folder")
    Handler.campaign = Campaign(options.units, options.to)
    with ThreadingHTTPServer((options.host, options.port), Handler) as server:
        print(f"http://{options.host}:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
