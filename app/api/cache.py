"""An in-memory cache of database objects that never serves an object after its deletion is acknowledged.

An existence query per request would cost more than a prediction. Instead, each successful check grants a lease of
`LEASE_SECONDS`, and a deletion is acknowledged only that long after its commit. By then every API process has either
evicted the entry or must check again.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from fastapi.concurrency import run_in_threadpool

from app.errors import NotFoundError

LEASE_SECONDS = 0.2


class HasNbytes(Protocol):
    @property
    def nbytes(self) -> int: ...


@dataclass
class _CacheEntry[Value: HasNbytes]:
    value: Value
    lease_expiry: float = 0.0


class LeasedCache[Value: HasNbytes]:
    """An LRU cache. Use it only from the event loop; `load_value` and `find_existing` run in threads."""

    def __init__(
        self,
        resource_type: str,
        capacity_bytes: float,
        load_value: Callable[[str], Value],
        find_existing: Callable[[Collection[str]], set[str]],
    ) -> None:
        self._resource_type, self._capacity_bytes, self._load_value, self._find_existing = (
            resource_type,
            capacity_bytes,
            load_value,
            find_existing,
        )
        self._entries: OrderedDict[str, _CacheEntry[Value]] = OrderedDict()
        self._load_tasks: dict[str, asyncio.Task[_CacheEntry[Value]]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    @property
    def nbytes(self) -> int:
        return sum(entry.value.nbytes for entry in self._entries.values())

    async def get(self, key: str) -> Value:
        """Return the value for `key`, loading it if necessary. Raise `NotFoundError` if it was deleted."""
        if entry := self._entries.get(key):
            self._entries.move_to_end(key)
        else:
            if key not in self._load_tasks:  # concurrent callers share one load
                self._load_tasks[key] = asyncio.create_task(self._load_entry(key))
            entry = await asyncio.shield(self._load_tasks[key])
        if (checked_at := time.monotonic()) >= entry.lease_expiry:
            if not await run_in_threadpool(self._find_existing, [key]):
                self._entries.pop(key, None)
                raise NotFoundError(self._resource_type, key)
            entry.lease_expiry = checked_at + LEASE_SECONDS
        return entry.value

    async def evict_deleted(self) -> None:
        if keys := set(self._entries):
            for key in keys - await run_in_threadpool(self._find_existing, keys):
                self._entries.pop(key, None)

    async def _load_entry(self, key: str) -> _CacheEntry[Value]:
        try:
            await self.evict_deleted()  # entries that other processes deleted
            entry = self._entries[key] = _CacheEntry(await run_in_threadpool(self._load_value, key))
        finally:
            del self._load_tasks[key]
        while len(self._entries) > 1 and self.nbytes > self._capacity_bytes:
            self._entries.popitem(last=False)
        return entry
