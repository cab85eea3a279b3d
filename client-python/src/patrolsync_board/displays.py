"""The places where a frame can go."""

from pathlib import Path
from typing import Protocol, TextIO

from PIL import Image

from .render import HEIGHT, WIDTH


class Display(Protocol):
    def show(self, frame: Image.Image) -> None: ...

    def close(self) -> None: ...


class Terminal:
    """Two pixels to a character, at the top of the window. The log scrolls below."""

    def __init__(self, out: TextIO) -> None:
        self._out = out
        below = HEIGHT // 2 + 2
        self._write(f"\x1b[2J\x1b[{below}r\x1b[{below};1H")

    def show(self, frame: Image.Image) -> None:
        pixels = frame.tobytes()

        def colour(x: int, y: int) -> str:
            start = 3 * (y * WIDTH + x)
            return ";".join(map(str, pixels[start : start + 3]))

        lines = (
            f"\x1b[{y // 2 + 1};1H"
            + "".join(f"\x1b[38;2;{colour(x, y)};48;2;{colour(x, y + 1)}m▀" for x in range(WIDTH))
            for y in range(0, HEIGHT, 2)
        )
        self._write("\x1b7" + "".join(lines) + "\x1b[0m\x1b8")

    def close(self) -> None:
        self._write("\x1b7\x1b[r\x1b8")

    def _write(self, text: str) -> None:
        self._out.write(text)
        self._out.flush()


class Png:
    """A file that always holds one whole frame."""

    SCALE = 8

    def __init__(self, path: Path) -> None:
        self._path = path

    def show(self, frame: Image.Image) -> None:
        draft = self._path.with_name(f".{self._path.name}.new")
        frame.resize((WIDTH * self.SCALE, HEIGHT * self.SCALE), Image.Resampling.NEAREST).save(draft, "PNG")
        draft.replace(self._path)

    def close(self) -> None:
        pass
