"""The board against scripted replies, on a clock that does not wait."""

import asyncio
import contextlib
import logging

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from patrolsync_board.api import Api, new_session
from patrolsync_board.board import Board
from patrolsync_board.store import Store

EAGLES = {"id": "501", "name": "Eagles", "score": 32, "pendingDelta": 5, "hasPending": True}
GRANT = {"device_code": "d", "user_code": "BCDF-GHJK", "verification_uri": "u", "expires_in": 600, "interval": 5}


def scores(expires="2001-01-08T14:35:00Z"):
    headers = {"Date": "Mon, 08 Jan 2001 14:30:00 GMT"}
    return web.json_response({"patrols": [EAGLES], "cache_expires_at": expires}, headers=headers)


def error(status, code, **headers):
    return web.json_response({"error": code}, status=status, headers=headers)


class Run:
    """Plays the replies in order. Notes each request's path, the wait before it, and the view meanwhile."""

    def __init__(self, directory, *replies, token="secret-token"):
        self.paths, self.waits, self.views = [], [], []
        self._replies, self._time, self._asked_at = list(replies), 0.0, 0.0
        self.store = Store(directory, "server")
        self.store.save_token(token)
        asyncio.run(self._run())

    def now(self):
        return self._time

    async def sleep(self, seconds, wake=None):
        if asyncio.current_task() is not self._task:
            await asyncio.Event().wait()  # The socket's one attempt is enough here.
        self._time += seconds

    async def _run(self):
        app = web.Application()
        app.router.add_route("*", "/{path:(api|device|portal).*}", self._answer)
        async with Server(app) as server, new_session() as session:
            self._board = Board(Api(session, str(server.make_url("")), "test"), self.store, self)
            self._task = asyncio.create_task(self._board.run())
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait_for(self._task, 60)

    async def _answer(self, request):
        self.paths.append(request.path)
        self.waits.append(self._time - self._asked_at)
        self.views.append(self._board.view())
        self._asked_at = self._time
        if self._replies:
            return self._replies.pop(0)
        self._task.cancel()
        return web.Response()


@pytest.mark.parametrize(
    ("expires", "wait"),
    [
        ("2001-01-08T14:35:00Z", 300),
        ("2001-01-08T15:35:00+01:00", 300),
        ("2001-01-08T14:00:00Z", 5),
        ("2099-01-01T00:00:00Z", 3600),
        ("soon", 60),
        (None, 60),
    ],
)
def test_waits_for_the_expiry_by_the_servers_date(tmp_path, expires, wait):
    assert wait + 1 <= Run(tmp_path, scores(expires)).waits[-1] <= wait + 3


FAULTS = {
    "500": lambda: error(500, "internal_error"),
    "502": lambda: error(502, "upstream_error"),
    "503": lambda: error(503, "service_blocked"),
    "a proxy's 401": lambda: web.Response(status=401, text="<h1>Sign in to the Wi-Fi</h1>"),
    "a portal's page": lambda: web.Response(text="<h1>Welcome</h1>"),
    "a portal's redirect": lambda: web.Response(status=302, headers={"Location": "/portal"}),
    "not UTF-8": lambda: web.Response(body=b'{"patrols": "\xff"}'),
    "deep JSON": lambda: web.Response(text="[" * 100_000),
    "too large": lambda: web.json_response({"patrols": [], "padding": " " * (2 << 20)}),
    "null patrols": lambda: web.json_response({"patrols": None}),
    "a score as text": lambda: web.json_response({"patrols": [EAGLES | {"score": "32"}]}),
    "an odd error": lambda: web.json_response({"error": {"code": 1}}, status=400),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_keeps_the_scores_up(tmp_path, fault, caplog):
    caplog.set_level(logging.DEBUG, "patrolsync_board")
    run = Run(tmp_path, scores(), FAULTS[fault](), scores())
    _, good, during, after = run.views
    assert good.scores.patrols[0].total == 37
    assert (during.scores, during.offline, during.notice) == (good.scores, True, "")
    assert after == good
    assert set(run.paths) == {"/api/v1/patrols"}
    assert "Trying again" in caplog.text
    assert "secret-token" not in caplog.text


def test_backs_off_with_jitter_and_starts_afresh_after_a_success(tmp_path):
    waits = Run(tmp_path, *(FAULTS["500"]() for _ in range(8)), scores(), FAULTS["500"]()).waits[1:]
    for wait, ceiling in zip(waits, [2, 4, 8, 16, 32, 60, 60, 60, 303, 2], strict=True):
        assert ceiling / 2 <= wait <= ceiling
    assert len({round(wait, 6) for wait in waits[5:8]}) == 3


def test_obeys_retry_after(tmp_path):
    assert 120 < Run(tmp_path, error(429, "rate_limited", **{"Retry-After": "120"})).waits[-1] <= 122


@pytest.mark.parametrize(
    ("status", "code", "notice", "kept"),
    [
        (403, "not_confirmed", "Leader must confirm this board", False),
        (409, "not_in_term", "Between terms", False),
        (400, "section_not_configured", "No section chosen", False),
        (400, "section_not_found", "Section gone: pair again", False),
        (403, "blocked", "Leader must sign in again", True),
    ],
)
def test_says_what_a_leader_must_mend(tmp_path, status, code, notice, kept):
    view = Run(tmp_path, scores(), error(status, code)).views[-1]
    assert view.notice == notice
    assert (view.scores is not None) == (Store(tmp_path, "server").scores() is not None) == kept


def test_keeps_the_scores_up_while_no_leader_has_a_login(tmp_path):
    reply = web.json_response({"patrols": [EAGLES], "stale": True, "notice": "A leader of Scouts must sign in."})
    view = Run(tmp_path, reply).views[-1]
    assert (view.scores.patrols[0].total, view.notice) == (37, "Leader must sign in again")


def test_pairing_says_when_it_is_offline_and_keeps_its_code(tmp_path):
    portal = FAULTS["a portal's page"]()
    run = Run(tmp_path, web.json_response(GRANT), portal, error(400, "authorization_pending"), token=None)
    assert (run.views[2].pairing, run.views[2].notice) == (None, "Cannot reach the server")
    assert run.views[3].pairing.code == "BCDF-GHJK"


def test_pairing_outlasts_faults_slows_down_and_renews_its_code(tmp_path):
    run = Run(
        tmp_path,
        FAULTS["a portal's page"](),
        web.json_response(GRANT),
        error(400, "authorization_pending"),
        error(400, "slow_down"),
        FAULTS["500"](),
        error(400, "expired_token"),
        web.json_response(GRANT | {"user_code": "LMNP-QRST"}),
        web.json_response({"access_token": "new"}),
        token=None,
    )
    assert run.views[1].notice == "Cannot reach the server"
    assert run.waits[2:6] == pytest.approx([5, 5, 10, 10])
    assert [run.views[i].pairing.code for i in (5, 7)] == ["BCDF-GHJK", "LMNP-QRST"]
    assert Store(tmp_path, "server").token() == "new"
