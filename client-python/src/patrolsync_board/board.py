"""Pairs, then keeps a View up to date for as long as it runs."""

import asyncio
import logging
import random
from dataclasses import replace

from .api import Api, ApiError, Grant, Socket
from .clock import Backoff, Clock
from .store import Store
from .timer import Timer
from .view import Pairing, View

# Bounds on what the server may ask the board to wait.
SHORTEST_WAIT = 5.0
LONGEST_WAIT = 3600.0
# A burst of pushes makes one request in this time.
FETCH_GAP = 0.1
# A socket that lasted this long was a good one, so the backoff starts afresh.
STEADY_AFTER = 10.0
# How often to ask the server's time: until it is known to within a second, and from then on.
ASK_TIME_UNSURE = 2.0
ASK_TIME_SURE = 60.0

# With these, the last scores are no longer the ones to show.
NO_SCORES = {
    "not_confirmed": "Leader must confirm this board",
    "not_in_term": "Between terms",
    "section_not_configured": "No section chosen",
    "section_not_found": "Section gone: pair again",
}
NOTICES = {**NO_SCORES, "blocked": "Leader must sign in again", "invalid_client": "Client id not allowed"}

log = logging.getLogger(__name__)


class Board:
    def __init__(self, api: Api, store: Store, clock: Clock) -> None:
        self._api = api
        self._store = store
        self._clock = clock
        self._timer = store.timer() if store.token() else Timer()
        self._refresh = asyncio.Event()
        scores = store.scores() if store.token() else None
        self._view = View(scores=scores, offline=True) if scores else View(notice="Starting")

    def view(self) -> View:
        return replace(self._view, timer=self._timer.read(self._clock.now()))

    async def run(self) -> None:
        """Run until cancelled."""
        token = self._store.token()
        while True:
            token = token or await self._pair()
            async with asyncio.TaskGroup() as tasks:
                listening = tasks.create_task(self._listen(token))
                await self._poll(token)
                listening.cancel()
            log.info("This board was unpaired")
            token = None
            self._store.save_token(None)
            self._store.save_scores(None)
            self._timer.reset()
            self._store.save_timer(self._timer)
            self._view = View(notice="Unpaired")

    async def _pair(self) -> str:
        backoff = Backoff()
        while True:
            try:
                grant = await self._api.authorize()
                log.info("To pair this board, open %s and enter %s", grant.uri, grant.user_code)
                backoff.reset()
                if token := await self._await_approval(grant):
                    log.info("Paired")
                    self._view = View(notice="Paired")
                    self._store.save_scores(None)
                    self._store.save_token(token)
                    return token
            except ApiError as error:
                self._view = View(notice=_notice(error))
                await self._clock.sleep(_retry_in(error, backoff))

    async def _await_approval(self, grant: Grant) -> str | None:
        """Show the code. Return the token, or None once the code is of no more use."""
        self._view = code = View(pairing=Pairing(grant.user_code, grant.uri, grant.short_uri))
        wait = interval = float(grant.interval)
        backoff = Backoff()
        while True:
            await self._clock.sleep(wait)
            try:
                return await self._api.token(grant)
            except ApiError as error:
                # Only the server can say that the code has run out: it may have been approved during an outage.
                if error.code in ("access_denied", "expired_token", "invalid_grant"):
                    return None
                if error.code == "slow_down":
                    interval += 5  # RFC 8628, section 3.5
                waiting = error.code in ("authorization_pending", "slow_down")
                self._view = code if error.code else View(notice=_notice(error))
                wait = interval if waiting else max(interval, _retry_in(error, backoff))

    async def _poll(self, token: str) -> None:
        """Fetch scores when they expire or change. Return when the board is unpaired."""
        backoff = Backoff()
        while True:
            # Cleared first, so that a push during the request causes another.
            self._refresh.clear()
            try:
                fetched = await self._api.scores(token)
            except ApiError as error:
                if error.code == "unauthorized":
                    return
                self._show_failure(error)
                wait = _retry_in(error, backoff)
            else:
                if self._view.offline or self._view.scores is None:
                    log.info("Showing scores")
                notice = NOTICES["blocked"] if fetched.scores.needs_sign_in else ""
                self._view = View(scores=fetched.scores, notice=notice)
                self._store.save_scores(fetched.body)
                # In case the card was full when the board paired.
                self._store.save_token(token)
                backoff.reset()
                # Date is in whole seconds, so the extra one lands after the expiry.
                wait = min(max(fetched.fresh_for, SHORTEST_WAIT), LONGEST_WAIT) + random.uniform(1, 3)
            await self._clock.sleep(FETCH_GAP)
            await self._clock.sleep(wait - FETCH_GAP, self._refresh)

    def _show_failure(self, error: ApiError) -> None:
        if error.code in NO_SCORES or self._view.scores is None:
            self._store.save_scores(None)
            self._view = View(notice=_notice(error))
        else:
            self._view = View(scores=self._view.scores, offline=True, notice=NOTICES.get(error.code, ""))

    async def _listen(self, token: str) -> None:
        backoff = Backoff()
        while True:
            opened_at = None
            try:
                async with self._api.connect(token) as socket:
                    opened_at = self._clock.now()
                    await self._follow(socket)
            except ApiError as error:
                log.warning("No live updates: %s", error)
                if error.code == "unauthorized":
                    self._refresh.set()
            if opened_at is not None:
                # A request tells whether the board is offline, unpaired, or neither.
                self._refresh.set()
                if self._clock.now() - opened_at >= STEADY_AFTER:
                    backoff.reset()
            await self._clock.sleep(backoff.next())

    async def _follow(self, socket: Socket) -> None:
        """Handle the socket's events until it closes."""
        asking = asyncio.create_task(self._ask_time(socket))
        try:
            async for event in socket.events():
                match event.get("type"):
                    case "refresh-scores" | "disconnect":
                        self._refresh.set()
                    case "pong" | "timer-start" | "timer-pause" | "timer-resume" | "timer-reset":
                        self._timer.hear(event, self._clock.now())
                        self._store.save_timer(self._timer)
        finally:
            asking.cancel()

    async def _ask_time(self, socket: Socket) -> None:
        while True:
            await socket.ask_time(self._clock.now())
            await self._clock.sleep(ASK_TIME_UNSURE)
            if self._timer.server.sure:
                await self._clock.sleep(ASK_TIME_SURE)


def _notice(error: ApiError) -> str:
    return NOTICES.get(error.code, "Waiting for scores" if error.code else "Cannot reach the server")


def _retry_in(error: ApiError, backoff: Backoff) -> float:
    wait = min(error.retry_after, LONGEST_WAIT) + backoff.next()
    log.warning("Trying again in %.0f s: %s", wait, error)
    return wait
