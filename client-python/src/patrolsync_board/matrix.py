"""A HUB75 panel, through the Python binding of rpi-rgb-led-matrix."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

from PIL import Image

from .render import HEIGHT, WIDTH

ADVICE = """Check these:
- It must run as root{root}.
- --led-mapping is {mapping!r}. It must name your wiring, such as regular, adafruit-hat or adafruit-hat-pwm.
- The Pi's sound module, snd_bcm2835, must not be loaded. Turn it off, or pass --led-no-hardware-pulse."""


class Panel(NamedTuple):
    mapping: str
    brightness: int
    slowdown: int
    no_hardware_pulse: bool


class Matrix:
    def __init__(self, panel: Panel) -> None:
        import rgbmatrix

        options = rgbmatrix.RGBMatrixOptions()
        options.cols, options.rows = WIDTH, HEIGHT
        options.hardware_mapping = panel.mapping
        options.brightness = panel.brightness
        options.gpio_slowdown = panel.slowdown
        options.disable_hardware_pulsing = panel.no_hardware_pulse
        # The library would switch to the user "daemon", who cannot write the board's files.
        options.drop_privileges = False
        self._matrix = rgbmatrix.RGBMatrix(options=options)
        self._canvas = self._matrix.CreateFrameCanvas()

    def show(self, frame: Image.Image) -> None:
        # The fast path reads Pillow's private memory, which differs between its versions.
        self._canvas.SetImage(frame, unsafe=False)
        self._canvas = self._matrix.SwapOnVSync(self._canvas)

    def close(self) -> None:
        self._matrix.Clear()


def open_matrix(panel: Panel) -> Matrix:
    """Raise OSError, with advice, if the panel cannot be opened.

    The library reports a wrong set-up by ending the process, which Python cannot catch and systemd takes for a
    crash that a restart may mend. So a child process tries it first.
    """
    command = [sys.executable, "-m", __name__, json.dumps(panel)]
    trial = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if trial.returncode != 0:
        advice = ADVICE.format(root="" if os.geteuid() == 0 else ", and does not", mapping=panel.mapping)
        said = trial.stderr.strip() or f"nothing, and ended with status {trial.returncode}"
        raise OSError(f"rgbmatrix could not open the panel. It said: {said}\n{advice}")
    return Matrix(panel)


if __name__ == "__main__":
    Matrix(Panel(*json.loads(sys.argv[1]))).close()
