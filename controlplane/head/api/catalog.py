"""The file catalog. It holds names and places alone: a file is read with its user's own rights."""

import asyncio

import msgspec
from aiohttp import web
from msgspec.structs import replace

from controlplane.head.api.callers import answer, body, caller
from controlplane.head.head import Head
from controlplane.model.catalog import BUILT_IN_KEYS, Entry, parse_query
from controlplane.model.errors import BadInput, Forbidden
from controlplane.model.jobs import Copy

MAX_ENTRIES = 1_000_000


class CatalogApi:
    def __init__(self, head: Head) -> None:
        self._head = head
        self._entries = {entry.name: entry for entry in head.store.catalog()}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/catalog", self._find),
            web.post("/catalog", self._add),
            web.delete("/catalog", self._remove),
        ]

    async def _find(self, request: web.Request) -> web.Response:
        if (name := request.query.get("name")) is not None:
            return answer([self._entries[name]] if name in self._entries else [])
        conditions, entries = parse_query(request.query.get("query", "")), list(self._entries.values())

        def search() -> web.Response:
            found = (entry for entry in entries if all(condition.holds(entry) for condition in conditions))
            return answer(sorted(found, key=lambda entry: entry.name))

        return await asyncio.to_thread(search)

    async def _add(self, request: web.Request) -> web.Response:
        """To a name that exists, this adds copies and metadata."""
        new = await body(request, Entry)
        metadata = {key.lower(): value for key, value in new.metadata.items()}
        if taken := metadata.keys() & BUILT_IN_KEYS:
            raise BadInput(f"every entry has a {min(taken)} already; give that key another name")
        copies = [
            Copy(copy.path, copy.node and self._head.roster.find(copy.node).name) for copy in new.copies
        ]
        if old := self._editable(request, new.name):
            entry = replace(
                old, copies=tuple(dict.fromkeys([*old.copies, *copies])), metadata=old.metadata | metadata
            )
        elif len(self._entries) < MAX_ENTRIES:
            entry = Entry(new.name, tuple(dict.fromkeys(copies)), metadata, caller(request).user.name)
        else:
            raise BadInput(f"the catalog has {MAX_ENTRIES:,} entries, which is its limit")
        # What is stored must be readable again, within the same limits.
        return await self._store(new.name, msgspec.json.decode(msgspec.json.encode(entry), type=Entry))

    async def _remove(self, request: web.Request) -> web.Response:
        name, node = request.query.get("name", ""), request.query.get("node")
        if not (entry := self._editable(request, name)):
            raise BadInput(f"the catalog has no entry {name!r}")
        left = tuple(copy for copy in entry.copies if node and copy.node != node)
        if left == entry.copies:
            raise BadInput(f"{name!r} has no copy on {node}")
        return await self._store(name, replace(entry, copies=left) if left else None)

    def _editable(self, request: web.Request, name: str) -> Entry | None:
        entry, asker = self._entries.get(name), caller(request)
        if entry and entry.owner != asker.user.name and not asker.admin:
            raise Forbidden(
                f"the entry {name!r} belongs to {entry.owner}; only they and the admins may change it"
            )
        return entry

    async def _store(self, name: str, entry: Entry | None) -> web.Response:
        if entry:
            self._entries[name] = entry
            self._head.store.save(entry)
        else:
            del self._entries[name]
            self._head.store.delete("catalog", name)
        await self._head.stored()
        return answer()
