"""The threads in which plain functions run."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

_T = TypeVar("_T")

_THREADS_PER_SHARE = 256

# A thread starts only when all others are busy. Each set of params is limited to its share, and one for its setup.
# The pool has no limit of its own, since enough hung shares would fill it, and stop the handlers of all others.
threads = ThreadPoolExecutor(max_workers=sys.maxsize)


class ThreadShare:
    """The threads that the handlers of one set of params may hold.

    A thread cannot be stopped at a deadline, so without a limit one hung handler would start threads without end.
    """

    def __init__(self) -> None:
        self._free = asyncio.Semaphore(_THREADS_PER_SHARE)

    async def run(self, function: Callable[[], _T]) -> _T:
        loop = asyncio.get_running_loop()

        def release(_: object) -> None:
            with suppress(RuntimeError):  # The server has stopped, and its loop is closed.
                loop.call_soon_threadsafe(self._free.release)

        await self._free.acquire()
        try:
            work = threads.submit(function)
        except RuntimeError:  # The system allows no more threads.
            self._free.release()
            raise
        work.add_done_callback(release)
        return await asyncio.wrap_future(work)
