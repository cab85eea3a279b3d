"""The timer against frames that arrive late. The server's clock is 1,000 s ahead of the board's."""

from patrolsync_board import store
from patrolsync_board.store import Store
from patrolsync_board.timer import Reading, Timer

START = {"type": "timer-start", "duration": 300, "nowMs": 1_010_000, "endsAtMs": 1_310_000}


def pong(asked_at):
    return {"type": "pong", "sentMs": asked_at * 1000, "nowMs": (1000 + asked_at) * 1000}


def test_a_late_start_or_pause_is_right_when_it_arrives():
    timer = Timer()
    timer.hear(pong(0), 0)
    timer.hear(START, 22)
    assert timer.read(22) == Reading(288)
    timer.hear(pong(23), 35)
    assert timer.read(35) == Reading(275), "a late pong does not move the clock"
    timer.hear({"type": "timer-pause", "nowMs": 1_040_000, "remainingMs": 270_000}, 52)
    assert timer.read(500) == Reading(270, paused=True)


def test_a_start_that_came_before_the_time_was_known_is_corrected():
    timer = Timer()
    timer.hear(START, 22)
    timer.hear(pong(23), 23)
    assert timer.read(23) == Reading(287)
    assert (timer.read(369), timer.read(370)) == (Reading(0), None)


def test_a_resume_counts_on_and_a_bare_reset_takes_the_timer_down():
    timer = Timer(remaining=270.0)
    timer.hear({"type": "timer-resume", "nowMs": 2_000_000, "endsAtMs": 2_270_000}, 1000)
    assert [timer.read(now) for now in (1010.5, 1270, 1329, 1330)] == [Reading(260), Reading(0), Reading(0), None]
    timer.hear({"type": "timer-reset"}, 1020)
    assert timer.read(1020) is None


def test_a_running_timer_outlasts_a_restart_and_only_a_paused_one_a_reboot(tmp_path, monkeypatch):
    boot = tmp_path / "boot_id"
    monkeypatch.setattr(store, "BOOT_ID", boot)

    def after(timer, next_boot):
        boot.write_text("first")
        Store(tmp_path, "server").save_timer(timer)
        boot.write_text(next_boot)
        return Store(tmp_path, "server").timer().read(40)

    assert after(Timer(ends_at=100.0), "first") == Reading(60)
    assert after(Timer(ends_at=100.0), "second") is None
    assert after(Timer(remaining=7.0), "second") == Reading(7, paused=True)
