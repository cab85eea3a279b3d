"""The command's flags, each also an environment variable."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

DISPLAYS = ("auto", "led", "terminal", "png")


@dataclass(frozen=True)
class Settings:
    server: str
    client_id: str
    state_dir: Path
    display: str
    png: Path | None
    led_mapping: str
    led_brightness: int
    led_slowdown: int
    led_no_hardware_pulse: bool


def parse_settings(arguments: Sequence[str] | None, environ: Mapping[str, str]) -> Settings:
    """Exit with status 2 and a message if one is wrong."""
    parser = argparse.ArgumentParser(prog="patrolsync-board", description="Show a section's patrol scores.")

    def add(
        flag: str, kind: Callable[[str], object], default: str | None, text: str, required: bool = False, **more: Any
    ) -> None:
        variable = "PATROLSYNC_" + flag.upper().replace("-", "_")
        value = environ.get(variable, "").strip() or default
        note = f"${variable}; default {default}" if default else f"${variable}"
        text = f"{text} ({note})".replace("%", "%%")
        parser.add_argument(f"--{flag}", type=kind, default=value, required=required and not value, help=text, **more)

    state_home = environ.get("XDG_STATE_HOME") or "~/.local/state"
    # systemd sets STATE_DIRECTORY.
    state_dir = environ.get("STATE_DIRECTORY") or f"{state_home}/patrolsync-board"
    add("server", _server, None, "the server's address, such as https://scores.example.org", required=True)
    add("client-id", str.strip, "patrolsync-board", "the client_id to pair with")
    add("state-dir", _path, state_dir, "where the token and the last scores are kept")
    add("display", _display, "auto", "led, terminal or png; auto takes png if --png is given, else the first possible")
    add("png", _path, None, "the file for the png display, else board.png in the state directory")
    add("led-mapping", str.strip, "adafruit-hat", "rgbmatrix's name for the wiring, such as regular")
    add("led-brightness", _between(1, 100), "60", "1 to 100")
    add("led-slowdown", _between(0, 10), "2", "raise it if the panel shows noise")
    add("led-no-hardware-pulse", _switch, "no", "work beside the Pi's sound, with more flicker", nargs="?", const=True)
    return Settings(**vars(parser.parse_args(arguments)))


def _server(text: str) -> str:
    try:
        url = urlsplit(text.strip())
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc
    except ValueError:
        valid = False
    if not valid or url.username is not None:
        raise argparse.ArgumentTypeError(
            "give an address such as https://scores.example.org or http://192.168.1.5:8080"
        )
    # People paste the address of a page, and the server is always at the root.
    return f"{url.scheme}://{url.netloc.lower()}"


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _display(text: str) -> str:
    if (name := text.strip().lower()) not in DISPLAYS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(DISPLAYS)}")
    return name


def _switch(text: str) -> bool:
    on, off = ("yes", "true", "on", "1"), ("no", "false", "off", "0")
    if (word := text.strip().lower()) not in on + off:
        raise argparse.ArgumentTypeError(f"{text!r} is not yes or no")
    return word in on


def _between(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return parse
