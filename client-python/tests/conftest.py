import os
import re
import subprocess
import sys

import pytest
from rig import PACKAGE, Leader, Link, Process, until


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    if path := os.environ.get("PATROLSYNC_BIN"):
        return path
    path = tmp_path_factory.mktemp("bin") / "patrolsync"
    subprocess.run(["go", "build", "-o", path, "./server/cmd/patrolsync"], cwd=PACKAGE.parent, check=True)
    return path


@pytest.fixture
def start(tmp_path):
    """Starts processes, and stops them after the test."""
    started = []

    def start(*command, **environ):
        started.append(Process(command, environ, tmp_path / f"process-{len(started)}.log"))
        return started[-1]

    yield start
    for process in reversed(started):
        process.stop()
        print(process.output())


@pytest.fixture
def leader(binary, start):
    """A leader who is signed in to a demo server of the test's own."""
    demo = start(binary, "demo", "--quick", "--port=0", "--osm-port=0", "--ops-port=0")
    osm = until(lambda: re.search(r"(http://\S+)/sign-in/", demo.output()))[1]
    return Leader(re.search(r"(http://\S+)/admin/", demo.output())[1], osm)


@pytest.fixture
def link(leader):
    link = Link(leader.server)
    yield link
    link.close()


@pytest.fixture
def start_board(start, tmp_path):
    def start_board(*flags, path=(), **environ):
        command = [sys.executable, "-m", "patrolsync_board", "--state-dir", tmp_path / "state", *flags]
        return start(*command, PYTHONPATH=os.pathsep.join(map(str, [PACKAGE / "src", *path])), **environ)

    return start_board
