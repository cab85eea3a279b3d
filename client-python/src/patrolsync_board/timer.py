"""The board's copy of the server's countdown. All times are in seconds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# How long 0:00 stays up.
LINGER = 60.0
# The panel has no room for more hours than this.
LONGEST = 100 * 3600
# Bounds on the server's clock that are this close count as knowing it.
CLOSE_ENOUGH = 1.0


@dataclass(frozen=True)
class Reading:
    seconds: int
    paused: bool = False


class ServerClock:
    """How far the server's clock is ahead of the board's monotonic one.

    The server read its clock before a message arrived and, if that is an answer, after the question was sent.
    Each message narrows those bounds, so one that was held up on its way does no harm.
    """

    def __init__(self) -> None:
        self._least, self._most = -math.inf, math.inf

    def observe(self, server_time: float, now: float, asked_at: float = -math.inf) -> None:
        low, high = server_time - now, server_time - asked_at
        if low <= self._most and high >= self._least:
            low, high = max(low, self._least), min(high, self._most)
        # Otherwise one of the two clocks has drifted or been set, and the old bounds are dropped.
        self._least, self._most = low, high

    @property
    def sure(self) -> bool:
        return self._most - self._least < CLOSE_ENOUGH

    @property
    def lead(self) -> float:
        return (self._least + self._most) / 2 if self.sure else self._least


class Timer:
    """ends_at is on the board's monotonic clock. remaining is set in its place while the timer is paused."""

    def __init__(self, ends_at: float | None = None, remaining: float | None = None) -> None:
        self.ends_at, self.remaining = ends_at, remaining
        self.server = ServerClock()
        self._ends_on_server: float | None = None

    def hear(self, frame: Mapping[str, Any], now: float) -> None:
        """Take in a pong or a timer frame."""
        server_time, asked_at = _seconds(frame, "nowMs"), _seconds(frame, "sentMs")
        if server_time is None:
            # The reset that takes a timer down is the only frame with no times.
            if frame["type"] == "timer-reset":
                self.reset()
            return
        self.server.observe(server_time, now, -math.inf if asked_at is None else asked_at)
        if frame["type"] != "pong":
            self.ends_at = None
            self._ends_on_server, self.remaining = _seconds(frame, "endsAtMs"), _seconds(frame, "remainingMs")
        if self._ends_on_server is not None:
            self.ends_at = self._ends_on_server - self.server.lead

    def reset(self) -> None:
        self.ends_at = self.remaining = self._ends_on_server = None

    def read(self, now: float) -> Reading | None:
        left = self.remaining if self.ends_at is None else self.ends_at - now
        if left is None or not -LINGER < left < LONGEST:
            return None
        return Reading(max(0, math.ceil(left)), paused=self.ends_at is None)


def _seconds(frame: Mapping[str, Any], name: str) -> float | None:
    value = frame.get(name)
    return value / 1000 if isinstance(value, int | float) and abs(value) < 2**53 else None
