"""A real PostgreSQL server for tests and benchmarks: on loopback, in a folder of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

PASSWORD = "hunter2-never-shown"

# PostgreSQL refuses to run as root.
AS_POSTGRES = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _programs():
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = max(found, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb"))
    return Path(initdb).resolve().parent if initdb else None


class Postgres:
    """Use as a context manager. `settings` go into postgresql.conf."""

    programs = _programs()
    missing = None if programs else "PostgreSQL is not installed (apt-get install postgresql)."

    def __init__(self, **settings):
        self.port = free_port()
        self._settings = settings
        self._numbers = count()

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="harnest-postgres-"))
        if AS_POSTGRES:
            shutil.chown(self.folder, **AS_POSTGRES)
        self._data = self.folder / "data"
        (secret := self.folder / "password").write_text(PASSWORD)
        secret.chmod(0o644)
        self.run(
            *("initdb", "-D", self._data, "-U", "admin", "--pwfile", secret),
            *("-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"),
        )
        private = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
        }
        with open(self._data / "postgresql.conf", "a") as file:
            for name, value in (private | self._settings).items():
                print(f"{name} = '{value}'", file=file)
        self.start()
        return self

    def __exit__(self, *_):
        if self.is_running:
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def run(self, program, *arguments):
        done = subprocess.run(
            [self.programs / program, *arguments],
            cwd=self.folder,
            capture_output=True,
            text=True,
            **AS_POSTGRES,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @property
    def is_running(self):
        return (self._data / "postmaster.pid").exists()

    def start(self):
        self.run("pg_ctl", "start", "-D", self._data, "-l", self.folder / "log")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the server recovers from its log when it next starts."""
        self.run("pg_ctl", "stop", "-D", self._data, "-m", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def url(self, database="postgres", user="admin", password=PASSWORD, port=None):
        return f"postgresql://{user}:{password}@127.0.0.1:{port or self.port}/{database}"

    def new_database(self, options=""):
        """The URL of an empty database."""
        name = f"test_{next(self._numbers)}"
        sql(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)


def sql(url, statement, parameters=None):
    """Run it on a connection of its own, and give its rows."""
    import psycopg

    with psycopg.connect(url, autocommit=True, client_encoding="UTF8") as db:
        cursor = db.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else None
