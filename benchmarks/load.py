"""Servers in processes of their own, and a client that costs little."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.outside import LABCUE


class Server(NamedTuple):
    process: psutil.Process
    port: int
    # From its launch to its first answer.
    started_in: float

    @property
    def cpu(self):
        """Seconds, of every thread and worker."""
        return sum(sum(one.cpu_times()[:2]) for one in (self.process, *self.process.children(recursive=True)))


class Client:
    def __init__(self, port, tls=None):
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = tls.wrap_socket(self._socket, server_hostname="127.0.0.1") if tls else self._socket
        self._reader = self._socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._reader.close()
        self._socket.close()

    def send(self, request):
        """The status and the body."""
        self._socket.sendall(request)
        if not (first := self._reader.readline()):
            raise ConnectionError("closed")
        length = 0
        while (line := self._reader.readline()).strip():
            length = int(line[15:]) if line[:15].lower() == b"content-length:" else length
        return int(first.split()[1]), self._reader.read(length)

    def card(self, request):
        """Seconds, for an answer that holds a card."""
        start = time.perf_counter()
        status, answer = self.send(request)
        if status != 200 or b'"summary"' not in answer:
            raise RuntimeError(f"no card: {status} {answer[:300]}")
        return time.perf_counter() - start


def post(path, body, token=None):
    head = (
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    )
    return (head + (f"Authorization: Bearer {token}\r\n" if token else "") + "\r\n").encode() + body


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port, folder, **options):
    start = time.perf_counter()
    with (folder / "server.log").open("ab") as log:
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=subprocess.STDOUT, **options)
    try:
        while not _answers(port):
            if process.poll() is not None or time.perf_counter() - start > 120:
                raise RuntimeError(f"{command} did not start: {(folder / 'server.log').read_text()[-2000:]}")
            time.sleep(0.01)
        yield Server(process, port, time.perf_counter() - start)
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            process.wait(60)


def labcue(folder: Path, *arguments, settings="", port=None, **options):
    folder.mkdir(exist_ok=True)
    (folder / "labcue.toml").write_text(settings)
    return running([*LABCUE, "serve", "--port", port := port or free_port(), *arguments], port, folder, **options)


def _answers(port):
    with suppress(OSError), Client(port) as client:
        return client.send(b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
