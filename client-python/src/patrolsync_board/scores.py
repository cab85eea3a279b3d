"""A section's scores, as the server sends them."""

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
    patrols = [
        Patrol(
            name=field(row, "name", str),
            total=field(row, "score", int) + field(row, "pendingDelta", int, 0),
            pending=field(row, "hasPending", bool, False),
            colour=_colour(row, position, chosen),
        )
        for position, row in enumerate(rows)
    ]
    patrols.sort(key=lambda patrol: (-patrol.total, patrol.name.casefold()))
    return Scores(tuple(patrols), field(body, "rate_limit_state", str, "NONE"), field(body, "stale", bool, False))


def _colour(row: object, position: int, chosen: Mapping[str, Any]) -> str:
    """The leaders' choice, else the colour in a name like "Red Six", else one by position."""
    candidates = [chosen.get(field(row, "id", str)), *re.findall(r"\w+", field(row, "name", str).lower())]
    return next((str(colour) for colour in candidates if colour in COLOURS), COLOURS[position % len(COLOURS)])
