"""Turns a View into a 64x32 frame, the same for every display."""

import functools
import textwrap

import segno
from PIL import Image

from . import font
from .scores import Patrol, Scores
from .timer import Reading
from .view import Pairing, View

WIDTH, HEIGHT = 64, 32
PAGE_SECONDS = 6

Colour = tuple[int, int, int]

PALETTE: dict[str, Colour] = {
    "red": (255, 40, 30),
    "green": (0, 220, 40),
    "blue": (50, 100, 255),
    "yellow": (255, 230, 0),
    "cyan": (0, 220, 230),
    "magenta": (255, 40, 220),
    "orange": (255, 120, 0),
    "white": (255, 255, 255),
}
WHITE = PALETTE["white"]
RED = (255, 0, 0)
AMBER = (255, 170, 0)
GREY = (70, 70, 70)

# The last two columns hold the sign, at the top, and the page marks, at the bottom.
_MARGIN = WIDTH - 2
_SCORES_END = _MARGIN - 2
_MOST_PAGE_MARKS = 8


def render(view: View, now: float) -> Image.Image:
    """Draw the view. now, in seconds from any start, turns the pages and makes things blink."""
    frame = Image.new("RGB", (WIDTH, HEIGHT))
    if view.pairing:
        _draw_pairing(frame, view.pairing, now)
        return frame

    top = 0
    if view.timer:
        _draw_timer(frame, view.timer, now)
        top = HEIGHT // 2
    heading, patrols = _shown(view.scores) if view.scores else ("", ())
    if view.timer:
        heading = ""  # The timer leaves room for only two rows.
    below_heading = top + font.HEIGHT * bool(heading)
    rows = (HEIGHT - below_heading) // font.HEIGHT
    pages = [patrols[first : first + rows] for first in range(0, len(patrols), rows)]
    if view.notice or not pages:
        pages.append(())
    page = int(now / PAGE_SECONDS) % len(pages)
    if pages[page]:
        if heading:
            _draw_centred(frame, heading, top)
        _draw_patrols(frame, pages[page], below_heading)
    else:
        hidden = view.scores and view.scores.hidden
        _draw_notice(frame, view.notice or ("Scores hidden" if hidden else "No patrols yet"), top)
    _draw_page_marks(frame, page, len(pages))
    _draw_sign(frame, view)
    return frame


def _shown(scores: Scores) -> tuple[str, tuple[Patrol, ...]]:
    """Return the heading, if any, and the patrols under it. A reveal shows only its latest place."""
    if not scores.hidden or not scores.patrols:
        return "Tonight" if scores.tonight else "", scores.patrols
    latest = tuple(patrol for patrol in scores.patrols if patrol.total == scores.patrols[0].total)
    if scores.unrevealed:
        return f"Place {scores.unrevealed + 1}", latest
    return "Winner!" if len(latest) == 1 else "Winners!", latest


def _draw_patrols(frame: Image.Image, patrols: tuple[Patrol, ...], top: int) -> None:
    for row, patrol in enumerate(patrols):
        y = top + row * font.HEIGHT
        total = font.fit(str(patrol.total), 44)
        x = _SCORES_END - total.width
        frame.paste(WHITE, (x, y), total)
        if patrol.pending:
            frame.paste(RED, (x - 3, y + 3, x - 1, y + 5))
        # The dot's room is always kept, so that a name does not change as the dot comes and goes.
        frame.paste(PALETTE[patrol.colour], (0, y), font.fit(font.clean(patrol.name), x - 4))


def _draw_timer(frame: Image.Image, timer: Reading, now: float) -> None:
    minutes, seconds = divmod(timer.seconds, 60)
    text = f"{minutes}:{seconds:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    colour = AMBER if timer.paused else RED if timer.seconds <= 10 else WHITE
    if timer.seconds == 0 and int(now) % 2:
        colour = GREY
    mask = font.fit(text, _SCORES_END // 2)
    mask = mask.resize((mask.width * 2, mask.height * 2), Image.Resampling.NEAREST)
    x = (_MARGIN - mask.width) // 2
    frame.paste(colour, (x, -1), mask)
    if timer.paused and x >= 7:
        for left in (0, 3):
            frame.paste(AMBER, (left, 4, left + 2, 11))


def _draw_notice(frame: Image.Image, notice: str, top: int) -> None:
    rows = (HEIGHT - top) // font.HEIGHT
    lines = textwrap.wrap(notice, 12 if rows > 2 else 14)[:rows]
    top += (rows - len(lines)) * font.HEIGHT // 2
    for row, line in enumerate(lines):
        _draw_centred(frame, line, top + row * font.HEIGHT)


def _draw_centred(frame: Image.Image, line: str, y: int) -> None:
    mask = font.fit(line, _SCORES_END)
    frame.paste(AMBER, ((_MARGIN - mask.width) // 2, y), mask)


def _draw_page_marks(frame: Image.Image, page: int, pages: int) -> None:
    marks = min(pages, _MOST_PAGE_MARKS)
    for mark in range(marks if marks > 1 else 0):
        y = HEIGHT - 2 * (marks - mark)
        frame.paste(WHITE if mark == page * marks // pages else GREY, (_MARGIN, y, WIDTH, y + 1))


def _draw_sign(frame: Image.Image, view: View) -> None:
    """Each sign has its own shape, for those who cannot tell the colours apart."""
    if view.scores is None:
        return
    lit: tuple[int, ...]
    if not view.offline and view.scores.rate_limit_state == "BLOCKED":
        colour, lit = RED, (0, 1, 2, 3, 4, 6, 7)
    elif view.offline or view.scores.stale:
        colour, lit = PALETTE["blue"], (0, 1, 3, 4, 6, 7)
    elif view.scores.rate_limit_state == "DEGRADED":
        colour, lit = AMBER, (0, 1, 2, 3)
    else:
        return
    for y in lit:
        frame.paste(colour, (_MARGIN, y, WIDTH, y + 1))


def _draw_pairing(frame: Image.Image, pairing: Pairing, now: float) -> None:
    if qr := _qr_code(pairing.short_uri):
        frame.paste(WHITE, (0, 0), qr)
        lines = [("Pair", AMBER), *((half, WHITE) for half in pairing.code.split("-", 1))]
        for row, (line, colour) in enumerate(lines):
            mask = font.fit(line, WIDTH - qr.width - 2)
            frame.paste(colour, ((WIDTH + qr.width + 1 - mask.width) // 2, 2 + row * 10), mask)
        return
    frame.paste(AMBER, (0, 1), font.fit("Pair at", WIDTH))
    address = font.REGULAR.mask(pairing.uri)
    frame.paste(PALETTE["cyan"], (WIDTH - int(now * 10) % (address.width + WIDTH), 11), address)
    frame.paste(WHITE, (0, 22), font.fit(pairing.code, WIDTH))


@functools.lru_cache(maxsize=1)
def _qr_code(uri: str) -> Image.Image | None:
    """Return the pixels to light, or None for over 53 bytes, which need more rows than there are."""
    modules = segno.make_qr(uri, error="L").matrix if len(uri) <= 100 else None
    if modules is None or len(modules) > HEIGHT - 2:
        return None
    mask = Image.new("L", (HEIGHT + 3, HEIGHT), 255)
    left, top = (mask.width - len(modules)) // 2, (mask.height - len(modules)) // 2
    for y, row in enumerate(modules):
        for x, dark in enumerate(row):
            mask.putpixel((left + x, top + y), 0 if dark else 255)
    return mask
