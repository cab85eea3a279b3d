import shutil
import socket
import subprocess
import sys

import pytest
from rig import PACKAGE, until

from patrolsync_board.render import render
from patrolsync_board.settings import parse_settings
from patrolsync_board.view import View

# It has the calls of the real binding, which needs a Pi, and like that it ends the process on a wrong set-up.
RGBMATRIX = """
import os, sys
class RGBMatrixOptions: pass
class Canvas:
    def SetImage(self, image, unsafe=True): self.image = image
class RGBMatrix:
    def __init__(self, options):
        if options.hardware_mapping not in ("regular", "adafruit-hat"):
            print("There is no such mapping", file=sys.stderr, flush=True)
            os.abort()
        if "SOUND" in os.environ and not options.disable_hardware_pulsing:
            print("The sound module is loaded", file=sys.stderr, flush=True)
            os._exit(1)
        print(vars(options), flush=True)
    def CreateFrameCanvas(self): return Canvas()
    def SwapOnVSync(self, canvas):
        print(canvas.image.tobytes().hex(), flush=True)
        return Canvas()
    def Clear(self): print("cleared", flush=True)
"""
UNREACHED = render(View(notice="Cannot reach the server"), 0)


@pytest.fixture
def nowhere():
    """An address that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("typed", [" https://Scores.example.org/\r", "HTTPS://scores.example.org/admin/#boards"])
def test_an_address_may_be_pasted(typed):
    assert parse_settings([], {"PATROLSYNC_SERVER": typed}).server == "https://scores.example.org"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--server", "scores.example.org"], "such as https://"),
        (["--server", "http://[::1"], "such as https://"),
        (["--led-brightness", "101"], "from 1 to 100"),
        (["--display", "tv"], "not one of"),
        (["--display", "led"], "needs rgbmatrix"),
        (["--png", "no/such/board.png"], "a directory that exists"),
        (["--state-dir", __file__], "cannot keep files"),
    ],
)
def test_a_wrong_setting_is_named(start_board, nowhere, flags, message):
    board = start_board(*flags, PATROLSYNC_SERVER=nowhere)
    assert board.popen.wait(60) == 2
    assert message in board.output()


def test_draws_through_rgbmatrix_when_it_is_installed(start_board, nowhere, tmp_path):
    (tmp_path / "rgbmatrix.py").write_text(RGBMATRIX)
    board = start_board("--server", nowhere, path=[tmp_path], PATROLSYNC_LED_BRIGHTNESS="35")
    until(lambda: UNREACHED.tobytes().hex() in board.output())
    assert board.stop() == 0
    for expected in ("'cols': 64, 'rows': 32", "'brightness': 35", "'drop_privileges': False", "cleared"):
        assert expected in board.output()


@pytest.mark.parametrize(
    ("environ", "said"), [({"PATROLSYNC_LED_MAPPING": "hat"}, "no such mapping"), ({"SOUND": "1"}, "module is loaded")]
)
def test_a_panel_that_cannot_open_ends_with_advice_and_no_restart(start_board, nowhere, tmp_path, environ, said):
    (tmp_path / "rgbmatrix.py").write_text(RGBMATRIX)
    board = start_board("--server", nowhere, path=[tmp_path], **environ)
    assert board.popen.wait(60) == 2
    for expected in (said, "as root", "--led-mapping", "--led-no-hardware-pulse"):
        assert expected in board.output()


def test_draws_beside_the_sound_module_with_no_hardware_pulse(start_board, nowhere, tmp_path):
    (tmp_path / "rgbmatrix.py").write_text(RGBMATRIX)
    board = start_board("--server", nowhere, "--led-no-hardware-pulse", path=[tmp_path], SOUND="1")
    until(lambda: UNREACHED.tobytes().hex() in board.output())


def test_draws_in_the_terminal_and_restores_it(start_board, nowhere):
    board = start_board("--server", nowhere, "--display", "terminal")
    frame = until(lambda: board.output().split("\x1b8")[:-1])[0]
    assert frame.count("▀") == 64 * 16
    assert "38;2;255;170;0" in frame
    assert board.stop() == 0
    assert "\x1b[r" in board.output()


def test_installs_from_a_wheel_and_draws(tmp_path, start, nowhere):
    def run(*arguments):
        subprocess.run([sys.executable, "-m", *arguments], check=True, cwd=tmp_path)

    shutil.copytree(PACKAGE, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    run("build", "--no-isolation", "--outdir", "dist", "source")
    run("venv", "--system-site-packages", "--without-pip", "venv")
    (wheel,) = tmp_path.glob("dist/*.whl")
    subprocess.run([tmp_path / "venv/bin/python", "-m", "pip", "install", "--no-index", wheel], check=True)
    assert list(tmp_path.glob("venv/**/patrolsync_board/py.typed"))
    start(tmp_path / "venv/bin/patrolsync-board", PATROLSYNC_SERVER=nowhere, STATE_DIRECTORY=str(tmp_path))
    until((tmp_path / "board.png").exists)
