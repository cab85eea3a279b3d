import errno
import os
import shutil

import pytest
from rig import PACKAGE

from patrolsync_board.scores import Patrol
from patrolsync_board.store import VERSION, Store, StoreError

SERVER = "https://scores.example.org"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(PACKAGE / "tests/stored/v1", tmp_path / "state")


def test_opens_version_1(stored):
    store = Store(stored, SERVER)
    assert store.token() == "not-a-real-token"
    assert store.scores().patrols == (Patrol("Dŵr", 37, True, "cyan"),)


def test_nothing_carries_over_to_another_server(stored):
    store = Store(stored, "https://other.example.org")
    assert (store.token(), store.scores()) == (None, None)


def test_refuses_a_newer_version(stored):
    (stored / "token.json").write_text('{"version": 2}')
    with pytest.raises(StoreError, match=r"token\.json is from a newer"):
        Store(stored, SERVER)


@pytest.mark.parametrize("damage", [b"", b"\0" * 64, b"\xff", b"[]", b'{"version": "1"}', b'{"version": 1, "ser'])
def test_damaged_scores_leave_the_board_paired(stored, damage):
    (stored / "scores.json").write_bytes(damage)
    store = Store(stored, SERVER)
    assert (store.token(), store.scores()) == ("not-a-real-token", None)


def test_a_full_card_keeps_the_old_file(stored, monkeypatch, caplog):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    Store(stored, SERVER).save_token("new")
    assert "No space left" in caplog.text
    assert Store(stored, SERVER).token() == "not-a-real-token"
    assert len(list(stored.iterdir())) == 2


def test_unchanged_scores_are_not_written_again(tmp_path):
    store = Store(tmp_path, SERVER)
    store.save_scores({"patrols": [], "cached_at": "earlier"})
    (tmp_path / "scores.json").unlink()
    store.save_scores({"patrols": [], "cached_at": "later"})
    assert not (tmp_path / "scores.json").exists()


def test_this_build_writes_the_stored_files_of_its_version(tmp_path):
    """A change of format needs a new VERSION, and a directory of its own beside the older ones."""
    store = Store(tmp_path, SERVER)
    store.save_token("not-a-real-token")
    patrol = {"id": "501", "name": "Dŵr", "score": 32, "pendingDelta": 5, "hasPending": True}
    store.save_scores({"patrols": [patrol], "settings": {"patrolColors": {"501": "cyan"}}, "stale": False})
    kept = PACKAGE / f"tests/stored/v{VERSION}"
    assert {f.name: f.read_text() for f in tmp_path.iterdir()} == {f.name: f.read_text() for f in kept.iterdir()}
