"""The patrolsync-board command."""

import asyncio
import contextlib
import importlib.util
import logging
import os
import signal
import sys
from collections.abc import Sequence

from .api import Api, new_session
from .board import Board
from .clock import Clock
from .displays import Display, Png, Terminal
from .matrix import Panel, open_matrix
from .render import render
from .settings import Settings, parse_settings
from .store import Store, StoreError

FRAME_SECONDS = 0.1

log = logging.getLogger(__name__)


def main(arguments: Sequence[str] | None = None) -> int:
    settings = parse_settings(arguments, os.environ)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        store = Store(settings.state_dir, settings.server)
        display = _open_display(settings)
    except (StoreError, OSError, ImportError) as error:
        print(f"patrolsync-board: {error}", file=sys.stderr)
        return 2
    with contextlib.closing(display), contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_run(settings, store, display))
    return 0


def _open_display(settings: Settings) -> Display:
    has_led = importlib.util.find_spec("rgbmatrix") is not None
    name = settings.display
    if name == "auto":
        name = "png" if settings.png else "led" if has_led else "terminal" if sys.stdout.isatty() else "png"
    if name == "led":
        if not has_led:
            raise ImportError("the led display needs rgbmatrix, from rpi-rgb-led-matrix: install it in this Python")
        return open_matrix(
            Panel(settings.led_mapping, settings.led_brightness, settings.led_slowdown, settings.led_no_hardware_pulse)
        )
    if name == "terminal":
        return Terminal(sys.stdout)
    path = settings.png or settings.state_dir / "board.png"
    if path.is_dir() or not path.parent.is_dir():
        raise OSError(f"--png must name a file in a directory that exists, and {path} does not")
    log.info("Drawing to %s", path)
    return Png(path)


async def _run(settings: Settings, store: Store, display: Display) -> None:
    clock = Clock()
    async with new_session() as session:
        board = Board(Api(session, settings.server, settings.client_id), store, clock)
        running = asyncio.gather(board.run(), _draw(board, display, clock))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
        await running


async def _draw(board: Board, display: Display, clock: Clock) -> None:
    started = clock.now()
    shown = None
    while True:
        frame = render(board.view(), clock.now() - started)
        if frame != shown:
            shown = frame
            try:
                display.show(frame)
            except OSError as error:
                log.warning("Could not draw: %s", error)
        await clock.sleep(FRAME_SECONDS)
