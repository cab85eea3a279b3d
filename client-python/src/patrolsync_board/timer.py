"""The board's copy of the server's countdown."""

import math
from dataclasses import dataclass

# How long 0:00 stays up.
LINGER = 60.0


@dataclass(frozen=True)
class Reading:
    seconds: int
    paused: bool = False


class Timer:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._ends_at: float | None = None
        self._paused_at: float | None = None

    def start(self, duration: float, now: float) -> None:
        self.reset()
        self._ends_at = now + duration

    def pause(self, now: float) -> None:
        if self._paused_at is None:
            self._paused_at = now

    def resume(self, now: float) -> None:
        if self._ends_at is not None and self._paused_at is not None:
            self._ends_at += now - self._paused_at
        self._paused_at = None

    def read(self, now: float) -> Reading | None:
        if self._ends_at is None:
            return None
        left = self._ends_at - (now if self._paused_at is None else self._paused_at)
        if left <= -LINGER:
            return None
        return Reading(max(0, math.ceil(left)), paused=self._paused_at is not None)
