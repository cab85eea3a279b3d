"""Tonight's points, hidden scores and the reveal."""

import pytest
from PIL import Image

from patrolsync_board import font
from patrolsync_board.render import AMBER, PAGE_SECONDS, render
from patrolsync_board.scores import Patrol, Scores, parse_scores
from patrolsync_board.store import Store
from patrolsync_board.timer import Reading
from patrolsync_board.view import View

LINEUP = [{"id": name, "name": name} for name in ("Eagles", "Foxes", "Hawks", "Owls", "Wolves")]


def revealed(**scores):
    rows = [{"id": name, "name": name, "score": score} for name, score in scores.items()]
    return {"patrols": rows, "display": {"tonight": False, "hidden": True, "lineup": LINEUP}}


def headed(heading, *patrols):
    """The frame of some patrols with no display, moved down under a heading."""
    frame = Image.new("RGB", (64, 32))
    frame.paste(render(View(scores=Scores(patrols)), 0), (0, font.HEIGHT))
    mask = font.fit(heading, 60)
    frame.paste(AMBER, ((62 - mask.width) // 2, 0), mask)
    return frame.tobytes()


def drawn(body):
    return render(View(scores=parse_scores(body)), 0).tobytes()


def test_hidden_scores_are_not_taken_for_an_empty_section():
    frame = render(View(scores=parse_scores({"patrols": [], "display": {"hidden": True}})), 0)
    assert frame.tobytes() == render(View(notice="Scores hidden"), 0).tobytes()


def test_a_reveal_shows_its_latest_place_in_the_patrols_usual_colours():
    assert drawn(revealed(Owls=1)) == headed("Place 5", Patrol("Owls", 1, False, "yellow"))
    tied = Patrol("Foxes", 4, False, "green"), Patrol("Hawks", 4, False, "blue")
    assert drawn(revealed(Foxes=4, Hawks=4, Owls=1)) == headed("Place 3", *tied)
    assert drawn(revealed(Eagles=0, Foxes=4, Hawks=4, Owls=1, Wolves=2)) == headed("Winners!", *tied)
    winner = Patrol("Wolves", 9, False, "cyan")
    assert drawn(revealed(Eagles=5, Foxes=4, Hawks=4, Owls=1, Wolves=9)) == headed("Winner!", winner)


def test_tonights_points_have_a_heading_on_each_page_unless_a_timer_needs_the_room():
    patrols = tuple(Patrol(name, 1, False, "red") for name in "ABCD")
    tonight = Scores(patrols, tonight=True)
    second_page = render(View(scores=tonight), PAGE_SECONDS)
    expected = Image.frombytes("RGB", (64, 32), headed("Tonight", patrols[3]))
    assert second_page.crop((0, 0, 62, 32)).tobytes() == expected.crop((0, 0, 62, 32)).tobytes()
    with_timer = [render(View(scores=s, timer=Reading(60)), 0).tobytes() for s in (tonight, Scores(patrols))]
    assert with_timer[0] == with_timer[1]


def test_a_reboot_in_the_middle_of_a_reveal_keeps_its_place(tmp_path):
    Store(tmp_path, "server").save_scores(revealed(Owls=1))
    assert Store(tmp_path, "server").scores() == parse_scores(revealed(Owls=1))


@pytest.mark.parametrize("display", [[], {"hidden": "yes"}, {"lineup": [1]}])
def test_a_malformed_display_is_refused(display):
    with pytest.raises(ValueError, match=r"expected|is missing"):
        parse_scores({"patrols": [], "display": display})
