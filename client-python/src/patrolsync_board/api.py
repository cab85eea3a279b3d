"""The server's device API."""

import contextlib
import json
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp

from .scores import Scores, field, parse_scores

TIMEOUT = 30.0
PING_EVERY = 15.0
LARGEST_REPLY = 1 << 20
# For a reply that does not say when to ask again.
DEFAULT_FRESHNESS = 60.0
TOKEN = re.compile(r"[!-~]+")


class ApiError(Exception):
    """A request failed. code is the server's own, or empty if it was not the server that answered."""

    def __init__(self, message: str, code: str = "", retry_after: float = 0) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after = retry_after


@dataclass(frozen=True)
class Grant:
    """A request to pair, which waits for a leader."""

    device_code: str
    user_code: str
    uri: str
    """Where to type the code."""
    short_uri: str
    """Includes the code."""
    interval: int


@dataclass(frozen=True)
class Fetched:
    scores: Scores
    body: dict[str, Any]
    fresh_for: float


class Socket:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket

    def events(self) -> AsyncIterator[dict[str, Any]]:
        """They end when the socket closes, or stops answering the protocol's pings."""
        return (_object(frame.data) async for frame in self._socket if frame.type is aiohttp.WSMsgType.TEXT)

    async def ask_time(self, now: float) -> None:
        """The answer is a pong event. A socket that has closed is left for events to report."""
        with contextlib.suppress(aiohttp.ClientError, OSError):
            await self._socket.send_json({"type": "ping", "sentMs": now * 1000})


class Api:
    """Every failure, of the network, the server or a reply's form, is an ApiError."""

    def __init__(self, session: aiohttp.ClientSession, server: str, client_id: str) -> None:
        self._session = session
        self._server = server
        self._client_id = client_id

    async def authorize(self) -> Grant:
        with _as_api_error():
            body, _ = await self._call("POST", "/device/authorize", data={"client_id": self._client_id})
            uri = field(body, "verification_uri", str)
            return Grant(
                device_code=field(body, "device_code", str),
                user_code=field(body, "user_code", str),
                uri=uri,
                short_uri=field(body, "verification_uri_short", str, uri),
                interval=max(1, field(body, "interval", int, 5)),
            )

    async def token(self, grant: Grant) -> str:
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:device_code",
            "device_code": grant.device_code,
            "client_id": self._client_id,
        }
        with _as_api_error():
            body, _ = await self._call("POST", "/device/token", data=form)
            token = field(body, "access_token", str)
            if not TOKEN.fullmatch(token):
                raise ValueError("'access_token' cannot go in a header")
            return token

    async def scores(self, token: str) -> Fetched:
        with _as_api_error():
            body, headers = await self._call("GET", "/api/v1/patrols", headers=_bearer(token))
            return Fetched(parse_scores(body), body, _fresh_for(body, headers))

    @contextlib.asynccontextmanager
    async def connect(self, token: str) -> AsyncIterator[Socket]:
        with _as_api_error():
            url = self._server + "/ws/device"
            async with self._session.ws_connect(url, headers=_bearer(token), heartbeat=PING_EVERY) as socket:
                yield Socket(socket)

    async def _call(self, method: str, path: str, **options: Any) -> tuple[dict[str, Any], Mapping[str, str]]:
        # The server never redirects these routes, but a captive portal does.
        async with self._session.request(method, self._server + path, allow_redirects=False, **options) as reply:
            raw = bytearray()
            async for chunk in reply.content.iter_any():
                raw += chunk
                if len(raw) > LARGEST_REPLY:
                    raise ValueError("it is over 1 MiB")
        body = _object(raw)
        if reply.status == 200:
            return body, reply.headers
        code = field(body, "error", str, "")
        detail = body.get("message") or body.get("error_description") or reply.headers.get("Location") or ""
        wait = reply.headers.get("Retry-After", "")
        raise ApiError(f"{path} answered {reply.status} {code} {detail}".strip(), code, _whole_number(wait))


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(total=TIMEOUT), headers={"User-Agent": "patrolsync-board"}
    )


@contextlib.contextmanager
def _as_api_error() -> Iterator[None]:
    try:
        yield
    except aiohttp.WSServerHandshakeError as error:
        code = "unauthorized" if error.status == 401 else ""
        raise ApiError(f"the socket was refused with {error.status}", code) from None
    except (aiohttp.ClientError, OSError) as error:
        # Not repr: that of a response error holds the request's headers, and so the token.
        raise ApiError(f"the server cannot be reached: {str(error) or type(error).__name__}") from None
    except ValueError as error:
        raise ApiError(f"the reply cannot be understood: {error}") from None


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def _object(raw: str | bytearray) -> dict[str, Any]:
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else {}


def _whole_number(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else 0


def _fresh_for(body: dict[str, Any], headers: Mapping[str, str]) -> float:
    """Seconds until cache_expires_at, by the server's clock alone."""
    try:
        sent = parsedate_to_datetime(headers["Date"]).replace(tzinfo=UTC)
        return (datetime.fromisoformat(body["cache_expires_at"]) - sent).total_seconds()
    except (KeyError, TypeError, ValueError):
        return DEFAULT_FRESHNESS
