"""A section's scores, as the server sends them."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

COLOURS = ("red", "green", "blue", "yellow", "cyan", "magenta", "orange", "white")

T = TypeVar("T")


@dataclass(frozen=True)
class Patrol:
    name: str
    total: int
    """Includes the points that have not reached OSM yet."""
    pending: bool
    colour: str


@dataclass(frozen=True)
class Scores:
    patrols: tuple[Patrol, ...]
    """Highest total first."""
    rate_limit_state: str = "NONE"
    stale: bool = False
    needs_sign_in: bool = False
    """No leader of the section has a login that reads OSM."""
    tonight: bool = False
    """The totals are tonight's points."""
    hidden: bool = False
    """The scores are hidden or being revealed, and patrols has only those revealed."""
    unrevealed: int = 0
    """How many patrols rank above those, and are still to be revealed."""


def field(body: object, name: str, kind: type[T], default: T | None = None) -> T:
    """Return a JSON object's field. The ValueError for a wrong one never quotes its value."""
    if not isinstance(body, dict):
        raise ValueError(f"expected an object with {name!r}")
    value = body.get(name)
    if value is None:
        value = default
    if type(value) is not kind:
        raise ValueError(f"{name!r} is missing or is not {kind.__name__}")
    return value


def parse_scores(body: object) -> Scores:
    """Read a reply to GET /api/v1/patrols, or raise ValueError."""
    rows = field(body, "patrols", list)
    chosen = field(field(body, "settings", dict, {}), "patrolColors", dict, {})
    display = field(body, "display", dict, {})
    # During a reveal, spare colours are dealt among all the patrols, so that none changes.
    lineup = field(display, "lineup", list, rows)
    colours = dict(zip((field(row, "id", str) for row in lineup), _colours(lineup, chosen), strict=True))
    patrols = [
        Patrol(
            name=field(row, "name", str),
            total=field(row, "score", int) + field(row, "pendingDelta", int, 0),
            pending=field(row, "hasPending", bool, False),
            colour=colours.get(field(row, "id", str), "white"),
        )
        for row in rows
    ]
    patrols.sort(key=lambda patrol: (-patrol.total, patrol.name.casefold()))
    return Scores(
        tuple(patrols),
        rate_limit_state=field(body, "rate_limit_state", str, "NONE"),
        stale=field(body, "stale", bool, False),
        needs_sign_in=bool(field(body, "notice", str, "")),
        tonight=field(display, "tonight", bool, False),
        hidden=field(display, "hidden", bool, False),
        unrevealed=len(lineup) - len(rows),
    )


def _colours(rows: list[object], chosen: Mapping[str, Any]) -> list[str]:
    """The leaders' choice, else the colour in a name like "Red Six", else one that is spare. /board agrees."""

    def own_colour(row: object) -> str | None:
        candidates = [chosen.get(field(row, "id", str)), *re.findall(r"[^\W_]+", field(row, "name", str).lower())]
        return next((colour for colour in candidates if colour in COLOURS), None)

    own = [own_colour(row) for row in rows]
    spare = itertools.cycle([colour for colour in COLOURS if colour not in own] or ["white"])
    return [colour or next(spare) for colour in own]
