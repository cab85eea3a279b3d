"""Waiting. Nothing reads the wall clock, since a Pi often has the wrong time."""

import asyncio
import contextlib
import random
import time


class Clock:
    """Monotonic time, which tests replace."""

    def now(self) -> float:
        return time.monotonic()

    async def sleep(self, seconds: float, wake: asyncio.Event | None = None) -> None:
        """Wait that long, or until wake is set."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await (wake or asyncio.Event()).wait()


class Backoff:
    """Delays that double up to a minute, with jitter so that boards do not all return at once."""

    FIRST = 2.0
    LONGEST = 60.0

    def __init__(self) -> None:
        self._ceiling = self.FIRST

    def next(self) -> float:
        ceiling, self._ceiling = self._ceiling, min(self._ceiling * 2, self.LONGEST)
        return random.uniform(ceiling / 2, ceiling)

    def reset(self) -> None:
        self._ceiling = self.FIRST
