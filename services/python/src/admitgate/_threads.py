"""The threads in which plain functions run."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

_T = TypeVar("_T")

_THREADS_PER_SHARE = 256

# A thread starts only when all others are busy.
threads = ThreadPoolExecutor(max_workers=2 * _THREADS_PER_SHARE)


class ThreadShare:
    """The threads that the handlers of one set of params may hold.

    A thread cannot be stopped at a deadline, so without a limit one hung handler would in time take them all.
    """

    def __init__(self) -> None:
        self._free = asyncio.Semaphore(_THREADS_PER_SHARE)

    async def run(self, function: Callable[[], _T]) -> _T:
        loop = asyncio.get_running_loop()

        def release(_: object) -> None:
            with suppress(RuntimeError):  # The server has stopped, and its loop is closed.
                loop.call_soon_threadsafe(self._free.release)

        await self._free.acquire()
        work = threads.submit(function)
        work.add_done_callback(release)
        return await asyncio.wrap_future(work)
