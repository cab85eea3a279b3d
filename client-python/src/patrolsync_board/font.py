"""Bitmap text, with each letter cut to its own width so that more fits."""

import gzip
import io
import unicodedata
from importlib import resources

from PIL import Image, ImageDraw, ImageFont

HEIGHT = 8
_BASELINE = 7
# A noncharacter, which gets whatever a font draws for a letter that it lacks.
_ABSENT = "\uffff"

# The fonts' own M and W are too narrow to tell from H, which would spoil a pairing code.
# Each is its rows, down to the baseline.
_REDRAWN = {
    "M": "#...# ##.## #.#.# #.#.# #...# #...#",
    "W": "#...# #...# #.#.# #.#.# ##.## #...#",
    "m": "##.#. #.#.# #.#.# #.#.#",
    "w": "#...# #.#.# #.#.# .#.#.",
    "v": "#.# #.# #.# .#.",
    ":": "# . . # .",
}
_REDRAWN_NARROW = _REDRAWN | {"M": "#...# ##.## #.#.# #...# #...#", "W": "#...# #...# #.#.# ##.## #...#"}


class Font:
    def __init__(self, width: int, height: int, redrawn: dict[str, str]) -> None:
        packed = (resources.files(__package__) / "fonts" / f"{width}x{height}.pcf.gz").read_bytes()
        self._face = ImageFont.truetype(
            io.BytesIO(gzip.decompress(packed)), height, layout_engine=ImageFont.Layout.BASIC
        )
        self._cell = width
        self._absent = self._draw(_ABSENT).tobytes()
        self._glyphs = {" ": Image.new("L", (2, HEIGHT))} | {key: _sketch(rows) for key, rows in redrawn.items()}

    def mask(self, text: str) -> Image.Image:
        """Return the text's pixels, HEIGHT high."""
        glyphs = [self._glyph(letter) for letter in text]
        mask = Image.new("L", (max(1, sum(glyph.width + 1 for glyph in glyphs) - 1), HEIGHT))
        x = 0
        for glyph in glyphs:
            mask.paste(glyph, (x, 0))
            x += glyph.width + 1
        return mask

    def _glyph(self, letter: str) -> Image.Image:
        if letter not in self._glyphs:
            # A letter that the font lacks loses its accents, or else becomes "?".
            choices = map(self._draw, (letter, unicodedata.normalize("NFKD", letter)[0], "?"))
            cell = next(cell for cell in choices if cell.tobytes() != self._absent)
            left, _, right, _ = cell.getbbox() or (0, 0, 1, 0)
            # Digits keep one width, so that columns line up and a countdown stands still.
            if letter in "0123456789":
                left, right = 0, self._cell - 1
            self._glyphs[letter] = cell.crop((left, 0, right, HEIGHT))
        return self._glyphs[letter]

    def _draw(self, letter: str) -> Image.Image:
        cell = Image.new("L", (self._cell, HEIGHT))
        ImageDraw.Draw(cell).text((0, _BASELINE), letter, fill=255, font=self._face, anchor="ls")
        return cell


def _sketch(picture: str) -> Image.Image:
    rows = picture.split()
    glyph = Image.new("L", (len(rows[0]), HEIGHT))
    for y, row in enumerate(rows, _BASELINE - len(rows)):
        for x, pixel in enumerate(row):
            glyph.putpixel((x, y), 255 if pixel == "#" else 0)
    return glyph


REGULAR = Font(5, 8, _REDRAWN | {"0": ".##. #..# #..# #..# #..# .##."})
NARROW = Font(4, 6, _REDRAWN_NARROW)


def clean(text: str) -> str:
    """Compose accents, tidy spaces, and drop emoji and what is invisible."""
    letters = unicodedata.normalize("NFC", " ".join(text.split()))
    kept = "".join(c for c in letters if unicodedata.category(c) not in ("So", "Mn", "Me", "Cc", "Cf", "Cs"))
    return " ".join(kept.split()) or "?"


def fit(text: str, width: int) -> Image.Image:
    """Return the text in the largest font in which it fits, or else cut short."""
    # No letter takes under two pixels.
    text = text[:width]
    for font in (REGULAR, NARROW):
        if (mask := font.mask(text)).width <= width:
            return mask
    while text and mask.width > width:
        text = text[:-1].rstrip()
        mask = NARROW.mask(text + ".")
    return mask
