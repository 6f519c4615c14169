"""Connecting to the decision log, in SQLite or in PostgreSQL."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from sqlalchemy import URL, Connection, create_engine, event, make_url, update
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from oodgate.errors import LogError, OptionError, SetupError
from service.log.migrations.runner import NO_LOG, migrate, read_version
from service.log.postgres import TIMEOUT_SECONDS, create_postgres_engine
from service.log.schema import version_table
from service.log.sqlite_file import SqliteFile

FILE_NAME = "decisions.sqlite"
# Enough for recording a verdict. A query on a list of cases is a new statement for each length of
# the list, and can take 300 kB, so sqlite3's default of 128 would grow to 40 MB a connection.
_CACHED_STATEMENTS = 10


class Database:
    """The connections to one decision log. Each failure of the database is a `LogError`.

    It opens the log on first use, after a failure, and when SQLite's file has changed. Each time,
    it creates or upgrades the log if that is needed, and then calls `on_open`. With
    `may_migrate=False`, the log must exist and keeps the schema it has.
    """

    def __init__(self, url: URL, *, may_migrate: bool = True) -> None:
        self.name = str(url.set(query={}))  # for messages: `str` hides the password
        self.on_open: Callable[[], None] = lambda: None
        self._may_migrate = may_migrate
        self._is_open = False
        self._file: SqliteFile | None = None
        if url.get_backend_name() != "sqlite":
            self._engine = create_postgres_engine(url)
            return
        options = {"cached_statements": _CACHED_STATEMENTS}
        self._engine = create_engine(url, hide_parameters=True, connect_args=options)
        event.listen(self._engine, "connect", _commit_without_waiting_for_disk)
        if may_migrate and url.database:
            self._file = SqliteFile(self._engine, Path(url.database))

    @classmethod
    def in_folder(cls, state: Path, *, may_migrate: bool = True) -> Self:
        """Return the SQLite log in a state folder."""
        url = URL.create("sqlite", database=str(state.absolute() / FILE_NAME))
        return cls(url, may_migrate=may_migrate)

    @classmethod
    def at_url(cls, text: str, *, may_migrate: bool = True) -> Self:
        """Return the PostgreSQL log at a URL. Raises `OptionError` for any other kind of URL."""
        try:
            url = make_url(text)
        except (ArgumentError, ValueError):  # not passed on, since it may quote the password
            url = None
        if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
            raise OptionError("the log's URL must look like postgresql://USER:PASSWORD@HOST/NAME")
        try:
            return cls(url.set(drivername="postgresql+psycopg"), may_migrate=may_migrate)
        except ImportError as error:
            raise SetupError("a log in PostgreSQL needs oodgate's `postgres` extra") from error

    @contextmanager
    def transaction(self, timeout_seconds: int | None = TIMEOUT_SECONDS) -> Iterator[Connection]:
        """Yield a connection whose changes are committed when the block ends without an error.

        In PostgreSQL, each statement has `timeout_seconds`, or with None as long as it takes.
        """
        try:
            self._open_if_needed()
            with self._engine.connect() as connection:
                connection.execution_options(timeout_seconds=timeout_seconds)
                with connection.begin():
                    yield connection
        except SQLAlchemyError as error:
            self._is_open = False
            cause = " ".join(str(getattr(error, "orig", error)).split())
            raise LogError(f"the log at {self.name} fails: {cause}") from error

    @contextmanager
    def exclusive_transaction(self) -> Iterator[Connection]:
        """Yield a transaction of which only one runs at a time, among all workers and replicas.

        The lock is taken by updating a row, so this fails on a log that cannot be written to.
        """
        with self.transaction() as connection:
            if not connection.execute(update(version_table).values(touched=time.time())).rowcount:
                self._is_open = False
                raise LogError(f"the log at {self.name} has been emptied")
            yield connection

    def close(self) -> None:
        self._engine.dispose()
        if self._file:
            self._file.close()

    def _open_if_needed(self) -> None:
        try:
            if self._file and self._file.reopen_if_changed():
                self._is_open = False
        except OSError as error:
            raise LogError(f"the log at {self.name} fails: {error.strerror}") from error
        if self._is_open:
            return
        if self._may_migrate:
            migrate(self._engine, self.name)
        else:
            with self._engine.connect() as connection:
                if read_version(connection, self.name) == NO_LOG:
                    raise LogError(f"{self.name} holds no log of oodgate's")
        self._is_open = True
        with suppress(LogError):  # a log that takes no writes can still be read
            self.on_open()


def _commit_without_waiting_for_disk(connection: sqlite3.Connection, _: object) -> None:
    """Make SQLite's commits fast. They survive the death of the process, but not a power cut."""
    connection.execute("PRAGMA synchronous=NORMAL")
