"""A real PostgreSQL of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg

from tests.support.outside import program


class Postgres:
    def __init__(self, folder, programs):
        self._folder, self._programs = folder, programs
        # It refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._run("initdb", "--username", "labcue", "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync")

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", "log", "-o", f"-h 127.0.0.1 -p {self._port} -k '' -F")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode", "fast")

    def new_database(self):
        server, name = f"postgresql://labcue@127.0.0.1:{self._port}", f"test_{uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, name, *arguments):
        command = [self._programs / name, "-D", "data", *arguments]
        subprocess.run(command, check=True, cwd=self._folder, user=self._user, stdout=subprocess.DEVNULL, timeout=120)


@contextmanager
def running_postgres():
    initdb = program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")))
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder, Path(initdb).resolve().parent)
        server.start()
        try:
            yield server
        finally:
            server.stop()
