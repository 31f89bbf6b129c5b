"""How much JSON may come over the network, and where it is worked on so that other calls go on."""

import asyncio
from collections.abc import AsyncIterable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from labcue.errors import TooLarge

T = TypeVar("T")

# In bytes. Less than the first takes a few milliseconds.
LARGE, HUGE, LARGEST = 2**20, 8 * 2**20, 50 * 2**20
# 50 MB of real FHIR has under 3 million values, and 40,000 entries.
MOST_VALUES, MOST_ENTRIES = 4_000_000, 100_000

# Each further thread would take more of the interpreter from the event loop.
_FOR_LARGE, _FOR_HUGE = ThreadPoolExecutor(1, "labcue-large"), ThreadPoolExecutor(1, "labcue-huge")


async def by_size(size: int, work: Callable[[], T]) -> T:
    if size < LARGE:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_FOR_LARGE if size < HUGE else _FOR_HUGE, work)


def require_small(size: int) -> None:
    if size > LARGEST:
        raise TooLarge(f"the body is larger than {LARGEST >> 20} MB")


async def read_whole(chunks: AsyncIterable[bytes]) -> bytes:
    parts, size = [], 0
    async for chunk in chunks:
        require_small(size := size + len(chunk))
        parts.append(chunk)
    # A value takes a hundred bytes of memory, however few it has on the wire.
    if size > MOST_VALUES and await by_size(size, lambda: _values(parts)) > MOST_VALUES:
        raise TooLarge(f"the JSON has more than {MOST_VALUES:,} values")
    return b"".join(parts)


def _values(parts: list[bytes]) -> int:
    return sum(part.count(mark) for part in parts for mark in (b",", b"[", b"{"))
