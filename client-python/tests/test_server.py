"""The command against the real server, judged by the frames that it draws."""

import json
import re
import time

import pytest
from PIL import Image
from rig import scan, until

from patrolsync_board.render import PAGE_SECONDS, render
from patrolsync_board.scores import Patrol, Scores
from patrolsync_board.store import Store
from patrolsync_board.timer import Reading
from patrolsync_board.view import View

GRANT_TYPE = "urn:ietf:params:oauth:grant-type:device_code"
LEVEL = Scores(tuple(Patrol(f"{name} Six", 0, False, name.lower()) for name in ("Blue", "Green", "Red")))


def red_ahead(total, pending=False):
    return Scores((Patrol("Red Six", total, pending, "red"), *LEVEL.patrols[:2]))


def _frames(views):
    return [render(view, now).tobytes() for view in views for now in (0, PAGE_SECONDS)]


class Hall:
    def __init__(self, leader, link, start_board, tmp_path):
        self._leader, self._png = leader, tmp_path / "board.png"
        self._start = lambda: start_board("--server", link.url, "--png", self._png)
        # This spares each test the 5 s between the board's polls. The last test has the board pair itself.
        grant = leader.as_board("/device/authorize", client_id="test")
        self._approve(grant["user_code"])
        token = leader.as_board("/device/token", grant_type=GRANT_TYPE, device_code=grant["device_code"])
        Store(tmp_path / "state", link.url).save_token(token["access_token"])
        self.board = self._start()
        self.shows(View(scores=LEVEL))

    def pair(self):
        """Reads the code off the frame, as a leader's phone would."""
        uri = until(lambda: self._png.exists() and scan(self._png))
        self._approve(re.fullmatch(rf"{self._leader.server}/d/([A-Z0-9-]+)", uri)[1])

    def _approve(self, code):
        self._leader.call("POST", "/scoreboards", {"userCode": code, "sectionId": 9002, "name": "Hall"})
        (board,) = self._leader.call("GET", "/scoreboards")["scoreboards"]
        self.path = f"/scoreboards/{board['id']}"

    def reboot(self):
        assert self.board.stop() == 0
        self._png.unlink()
        self.board = self._start()

    def shows(self, *views, seconds=60):
        frames = _frames(views)
        until(lambda: self._png.exists() and self._frame() in frames, seconds)

    def showing(self, *views):
        return self._png.exists() and self._frame() in _frames(views)

    def _frame(self):
        with Image.open(self._png) as image:
            return image.resize((64, 32), Image.Resampling.NEAREST).tobytes()


@pytest.fixture
def hall(leader, link, start_board, tmp_path):
    return Hall(leader, link, start_board, tmp_path)


def test_an_award_is_pushed_with_its_dot_and_the_dot_clears(hall, leader):
    leader.tell_osm("/break/lose-request")
    leader.award("603", 5)
    # Sooner than a poll, for which the demo's cache lasts 30 s.
    hall.shows(View(scores=red_ahead(5, pending=True)), seconds=10)
    hall.shows(View(scores=red_ahead(5)))


def test_scores_outlast_the_network_and_a_reboot_and_then_catch_up(hall, leader, link):
    leader.award("603", 7)
    hall.shows(View(scores=red_ahead(7)))
    link.cut()
    hall.shows(View(scores=red_ahead(7), offline=True))
    hall.reboot()
    hall.shows(View(scores=red_ahead(7), offline=True))
    leader.award("603", 1)
    link.mend()
    hall.shows(View(scores=red_ahead(8)))


def test_hidden_scores_stay_hidden_after_a_reboot_and_are_revealed(hall, leader, link):
    leader.award("603", 7)
    leader.call("PATCH", "/sections/9002/display", {"hidden": True})
    hall.shows(View(notice="Scores hidden"))
    link.cut()
    hall.reboot()
    hall.shows(View(scores=Scores((), hidden=True), offline=True))
    leader.call("PATCH", "/sections/9002/display", {"reveal": 1})
    link.mend()
    hall.shows(View(scores=Scores(LEVEL.patrols[:2], hidden=True, unrevealed=1)))
    leader.call("PATCH", "/sections/9002/display", {"reveal": 2})
    hall.shows(View(scores=Scores(red_ahead(7).patrols, hidden=True)))


def test_a_reconnect_brings_the_timer_up_to_date(hall, leader, link):
    def timer(command, **more):
        return leader.call("POST", hall.path + "/timer", {"command": command, **more})["timer"]["remaining"]

    timer("start", duration=300)
    hall.shows(*(View(scores=LEVEL, timer=Reading(left)) for left in range(270, 299)))
    link.cut()
    left = timer("pause")
    link.mend()
    hall.shows(View(scores=LEVEL, timer=Reading(left, paused=True)))
    link.cut()
    timer("reset")
    link.mend()
    hall.shows(View(scores=LEVEL))


def test_the_timer_is_right_after_a_stall_and_a_restart_with_no_network(hall, leader, link):
    def check():
        """The frame must come to show the server's time, which a board that is 2.5 s late never does."""

        def agrees():
            left = leader.call("GET", "/scoreboards")["scoreboards"][0]["timer"]["remaining"]
            timers = [Reading(left + error) for error in (-1, 0, 1)]
            return hall.showing(*(View(scores=LEVEL, timer=t, offline=o) for t in timers for o in (False, True)))

        until(agrees)

    with link.held():
        leader.call("POST", hall.path + "/timer", {"command": "start", "duration": 300})
        time.sleep(2.5)
    check()
    link.cut()
    hall.reboot()
    check()


def test_an_unpaired_board_forgets_everything_and_pairs_again(hall, leader, tmp_path):
    file = tmp_path / "state" / "token.json"
    token = json.loads(file.read_text())["token"]
    assert file.stat().st_mode & 0o777 == 0o600
    leader.call("DELETE", hall.path)
    until(lambda: not list(file.parent.iterdir()))
    hall.pair()
    hall.shows(View(scores=LEVEL))
    assert json.loads(file.read_text())["token"] != token
    assert token not in hall.board.output()
