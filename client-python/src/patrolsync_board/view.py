"""What the board has to show at one moment."""

from dataclasses import dataclass

from .scores import Scores
from .timer import Reading


@dataclass(frozen=True)
class Pairing:
    code: str
    uri: str
    short_uri: str


@dataclass(frozen=True)
class View:
    pairing: Pairing | None = None
    scores: Scores | None = None
    offline: bool = False
    """The scores are kept ones, since the last request for them failed."""
    notice: str = ""
    """Shown in place of scores, or as a page after them."""
    timer: Reading | None = None
