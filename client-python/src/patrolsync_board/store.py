"""The files that outlast a reboot: token.json, scores.json and timer.json."""

import json
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

from .api import TOKEN
from .scores import Scores, parse_scores
from .timer import Timer

VERSION = 1
# Linux gives this a new value at each boot, which is when the monotonic clock starts again.
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

log = logging.getLogger(__name__)


class StoreError(Exception):
    """The directory cannot be used, and a person must mend it."""


class Store:
    """Each file names its server, so that a token is never sent to another.

    Once open, it logs a failure to write and goes on: a full or worn-out card must not stop the board.
    """

    def __init__(self, directory: Path, server: str) -> None:
        self._directory = directory
        self._server = server
        self._boot = BOOT_ID.read_text().strip() if BOOT_ID.exists() else None
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._files = {name: self._read(name) for name in ("token", "scores", "timer")}
        except OSError as error:
            raise StoreError(f"cannot keep files in {directory}: {error}") from error

    def token(self) -> str | None:
        token = self._files["token"]
        return token if isinstance(token, str) and TOKEN.fullmatch(token) else None

    def scores(self) -> Scores | None:
        try:
            return parse_scores(self._files["scores"])
        except ValueError:
            return None

    def timer(self) -> Timer:
        """A running timer is lost in a reboot, since a Pi has no clock that runs while it is off."""
        match self._files["timer"]:
            case {"remaining": float(remaining)}:
                return Timer(remaining=remaining)
            case {"ends_at": float(ends_at), "boot": str(boot)} if boot == self._boot:
                return Timer(ends_at=ends_at)
        return Timer()

    def save_timer(self, timer: Timer) -> None:
        value: dict[str, object] | None = None
        if timer.remaining is not None:
            value = {"remaining": timer.remaining}
        elif timer.ends_at is not None:
            # Rounding spares the SD card a write for each small correction of the clock.
            value = {"ends_at": round(timer.ends_at, 1), "boot": self._boot}
        self._write("timer", value)

    def save_token(self, token: str | None) -> None:
        self._write("token", token)

    def save_scores(self, body: dict[str, Any] | None) -> None:
        # Leaving out the times spares the SD card a write on every poll.
        self._write("scores", body and {key: body[key] for key in ("patrols", "settings", "display") if key in body})

    def _read(self, name: str) -> object:
        path = self._directory / f"{name}.json"
        try:
            content = json.loads(path.read_bytes())
            if content["version"] > VERSION:
                raise StoreError(f"{path} is from a newer patrolsync-board: upgrade, or delete the file")
            return content[name] if content["server"] == self._server else None
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            log.warning("Ignoring %s, which is damaged", path)
            return None

    def _write(self, name: str, value: object) -> None:
        if value == self._files[name]:
            return
        path = self._directory / f"{name}.json"
        try:
            if value is None:
                path.unlink(missing_ok=True)
            else:
                _replace(path, json.dumps({"version": VERSION, "server": self._server, name: value}))
        except OSError as error:
            log.warning("Could not save %s: %s", path, error)
        else:
            self._files[name] = value


def _replace(path: Path, text: str) -> None:
    """Leave the old file or the new, whenever the plug is pulled. Only this user can read it."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
