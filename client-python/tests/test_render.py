import unicodedata

import pytest
from rig import scan

from patrolsync_board import font
from patrolsync_board.displays import Png
from patrolsync_board.render import PAGE_SECONDS, PALETTE, RED, WHITE, render
from patrolsync_board.scores import Patrol, Scores, parse_scores
from patrolsync_board.timer import Reading
from patrolsync_board.view import Pairing, View


def row(name="Owls", total=1, pending=False):
    return render(View(scores=Scores((Patrol(name, total, pending, "green"),))), 0)


def lit(frame, colour):
    return {(x, y) for x in range(frame.width) for y in range(frame.height) if frame.getpixel((x, y)) == colour}


def picture(pixels):
    xs, ys = zip(*pixels, strict=True)
    rows = range(min(ys), max(ys) + 1)
    return ["".join("#" if (x, y) in pixels else "." for x in range(min(xs), max(xs) + 1)) for y in rows]


def test_ranks_by_score_plus_pending_and_finds_colours():
    rows = [
        {"id": "1", "name": "Eagles", "score": 10},
        {"id": "2", "name": "Red Six", "score": 8, "pendingDelta": 5, "hasPending": True},
        {"id": "3", "name": "Tigers (blue)", "score": -1, "pendingDelta": 0, "hasPending": True},
        {"id": "4", "name": "Bored", "score": -2},
    ]
    assert parse_scores({"patrols": rows, "settings": {"patrolColors": {"1": "cyan", "4": "puce"}}}).patrols == (
        Patrol("Red Six", 13, True, "red"),
        Patrol("Eagles", 10, False, "cyan"),
        Patrol("Tigers (blue)", -1, True, "blue"),
        Patrol("Bored", -2, False, "green"),
    )


def test_draws_a_negative_four_digit_total():
    assert picture(lit(row(total=-1204), WHITE)) == [
        ".......#...##...##....#.",
        "......##..#..#.#..#..##.",
        ".......#.....#.#..#.#.#.",
        "####...#...##..#..#.####",
        ".......#..#....#..#...#.",
        "......###.####..##....#.",
    ]


def test_accents_and_curly_quotes_have_letters_of_their_own():
    names = ["Dŵr", "Dwr", "D?r", "Dr", "Owl’s", "Owl?s", "Owls", "Owl s"]
    assert len({row(name).tobytes() for name in names}) == len(names)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        (unicodedata.normalize("NFD", "Dŵr"), "Dŵr"),
        (" Red\u00a0 Six\r\n", "Red Six"),
        ("🦉\ufe0f Owls\x00", "Owls"),
        ("Ｏwls", "Owls"),
        ("鷹", "?"),
        ("", "?"),
    ],
)
def test_other_forms_of_a_name_draw_as_the_plain_one(typed, plain):
    assert row(typed) == row(plain)


@pytest.mark.parametrize("total", [0, -5, 9999, -9999, -(2**31)])
@pytest.mark.parametrize("name", ["Kingfishers", "W" * 60, "i" * 100_000], ids=["long", "wide", "huge"])
def test_a_long_name_stops_short_of_the_dot_and_the_total(name, total):
    frame = row(name, total, pending=True)
    name_end = max(x for x, _ in lit(frame, PALETTE["green"]))
    dot = lit(frame, RED)
    assert len(dot) == 4
    assert name_end < min(dot)[0] - 1
    assert lit(frame, WHITE) == lit(row("A", total), WHITE)
    assert not lit(row(name, total), RED)


@pytest.mark.parametrize("timer", [None, Reading(300)])
@pytest.mark.parametrize("count", [1, 4, 5, 12, 41])
def test_every_patrol_has_its_turn(count, timer):
    patrols = tuple(Patrol(f"P{n}", 0, False, "green") for n in range(count))
    frames = [render(View(scores=Scores(patrols), timer=timer), page * PAGE_SECONDS) for page in range(count)]
    seen = {frame.crop((0, y, 30, y + font.HEIGHT)).tobytes() for frame in frames for y in range(0, 32, font.HEIGHT)}
    assert {row(patrol.name).crop((0, 0, 30, font.HEIGHT)).tobytes() for patrol in patrols} <= seen


def test_each_state_has_a_sign_of_its_own_shape():
    views = [View(scores=Scores((), state)) for state in ("NONE", "DEGRADED", "BLOCKED")]
    views += [View(scores=Scores(()), offline=True), View(scores=Scores((), stale=True))]
    shapes = ["".join(".#"[any(render(view, 0).getpixel((63, y)))] for y in range(8)) for view in views]
    assert shapes == ["........", "####....", "#####.##", "##.##.##", "##.##.##"]


@pytest.mark.parametrize(("length", "fits"), [(30, True), (53, True), (54, False), (5000, False)])
def test_the_qr_code_scans_up_to_53_bytes(tmp_path, length, fits):
    uri = "https://" + "a" * (length - 20) + "/d/BCDF-GHJK"
    frame = render(View(pairing=Pairing("BCDF-GHJK", "https://a/device", uri)), 0)
    Png(tmp_path / "qr.png").show(frame)
    assert scan(tmp_path / "qr.png") == (uri if fits else "")
    assert lit(frame, WHITE)
