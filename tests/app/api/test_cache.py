import asyncio
from types import SimpleNamespace

import pytest

from app.api.cache import LEASE_SECONDS, LeasedCache
from app.errors import NotFoundError


def create_cache(stored_keys, loaded_keys):
    def load_value(key):
        loaded_keys.append(key)
        return SimpleNamespace(nbytes=4)

    return LeasedCache("model", 10, load_value, stored_keys.intersection)


def test_cache_shares_concurrent_loads_and_evicts_lru():
    async def access_cache():
        await asyncio.gather(*(cache.get("a") for _ in range(5)))
        for key in "bacab":
            await cache.get(key)

    cache = create_cache(set("abc"), loaded_keys := [])
    asyncio.run(access_cache())
    assert (loaded_keys, cache.nbytes) == (list("abcb"), 8)


def test_cache_evicts_deleted_entry_after_lease_expires():
    async def access_cache():
        await cache.get("a")
        stored_keys.clear()
        await asyncio.sleep(LEASE_SECONDS + 0.01)
        await cache.get("a")

    cache = create_cache(stored_keys := {"a"}, [])
    with pytest.raises(NotFoundError):
        asyncio.run(access_cache())
    assert cache.nbytes == 0
