"""A PostgreSQL server of the tests' own."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import psycopg

from tests.support.programs import free_port, missing


class Postgres:
    def __init__(self):
        found = [shutil.which("pg_ctl"), *Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")]
        self._pg_ctl = next(filter(None, found), None) or missing("PostgreSQL")
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._port = free_port()

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp())
        if self._user:
            shutil.chown(self._folder, self._user)
        self._control("initdb", "-o", "--auth=trust --username=test --encoding=UTF8 --no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -F"
        self._control("start", "-o", options, "-l", self._folder / "server.log")

    def stop(self):
        self._control("stop", "-m", "fast")

    @property
    def processes(self):
        parent = psutil.Process(int((self._folder / "postmaster.pid").read_text().split()[0]))
        return [parent, *parent.children()]

    def new_database(self):
        server, name = f"postgresql://test:secret@127.0.0.1:{self._port}", f"t{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _control(self, *arguments):
        command = [self._pg_ctl, "-D", self._folder, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)
