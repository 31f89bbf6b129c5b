"""Work on a large chart goes to a thread, so that the event loop can serve others meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# In bytes of JSON, which take a few milliseconds.
LARGE = 2**20

# Each further one would take more of the interpreter from the loop.
_THREADS = ThreadPoolExecutor(2, "labcue-large")


async def by_size(size: int, work: Callable[[], T]) -> T:
    return work() if size < LARGE else await asyncio.wrap_future(_THREADS.submit(work))
