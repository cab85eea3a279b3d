"""What the tests drive real processes with."""

import contextlib
import json
import os
import socket
import socketserver
import subprocess
import threading
import time
import urllib.request
import uuid
from pathlib import Path
from urllib.parse import urlencode, urlsplit

PACKAGE = Path(__file__).parent.parent


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def scan(png):
    """Returns the text of the QR code in an image."""
    return subprocess.run(["zbarimg", "-q", "--raw", png], capture_output=True, text=True).stdout.strip()


class Process:
    def __init__(self, command, environ, log):
        self._log = log
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("PATROLSYNC_")}
        with log.open("wb") as out:
            self.popen = subprocess.Popen(command, env=inherited | environ, stdout=out, stderr=out)

    def output(self):
        return self._log.read_text(errors="replace")

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(60)


class Leader:
    def __init__(self, server, osm):
        self.server, self.osm, self._csrf = server, osm, ""
        self._browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        self._browser.open(f"{osm}/sign-in/4101").close()
        self._csrf = self.call("GET", "/session")["csrfToken"]

    def call(self, method, path, body=None):
        headers = {"Content-Type": "application/json", "X-CSRF-Token": self._csrf}
        headers["X-Idempotency-Key"] = str(uuid.uuid4())
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.server}/api/admin{path}", data, headers, method=method)
        with self._browser.open(request) as reply:
            return json.loads(reply.read() or "null")

    def award(self, patrol, points):
        self.call("POST", "/sections/9002/scores", {"updates": [{"patrolId": patrol, "points": points}]})

    def as_board(self, path, **form):
        with urllib.request.urlopen(self.server + path, urlencode(form).encode()) as reply:
            return json.load(reply)

    def tell_osm(self, path):
        self._browser.open(self.osm + path, b"").close()


class Link(socketserver.ThreadingTCPServer):
    """The hall's Wi-Fi: a way to the server that can be cut, or held up."""

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._port, self._up, self._ends = urlsplit(server).port, True, []
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, near, _):
        self._ends.append(near)
        if self._up:
            with socket.create_connection(("127.0.0.1", self._port)) as far:
                threading.Thread(target=_copy, args=(far, near, self._flowing), daemon=True).start()
                _copy(near, far, self._flowing)

    @contextlib.contextmanager
    def held(self):
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def cut(self):
        self._up = False
        for end in self._ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self._up = True

    def close(self):
        self.shutdown()
        self.cut()
        self.server_close()


def _copy(source, sink, flowing):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            flowing.wait()
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
