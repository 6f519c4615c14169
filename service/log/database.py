"""Connections to the log, and all that differs between SQLite and PostgreSQL."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from sqlalchemy import (
    URL,
    Connection,
    create_engine,
    event,
    insert,
    inspect,
    make_url,
    select,
    update,
)
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from oodgate.errors import LogError, OptionError, SetupError
from service.log.schema import VERSION, head, metadata

FILE_NAME = "decisions.sqlite"
_SETUP_LOCK = 0x00D6A7E  # any number, as long as each replica takes the same
_POSTGRES_DEFAULTS = {  # a URL's own parameters win
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    # A replica that freezes must not keep the lock from the others.
    "options": "-c idle_in_transaction_session_timeout=30s -c lock_timeout=5s",
}


class LaterSchemaError(LogError):
    """Unlike an outage, this does not pass."""


class Database:
    """Connects on first use, and again after a failure. Each failure is a `LogError`."""

    def __init__(self, url: URL) -> None:
        self.name = str(url.set(query={}))  # with the password hidden
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = create_engine(url, pool_pre_ping=not self._is_sqlite, hide_parameters=True)
        self._set_up = False
        self.may_create = True
        if self._is_sqlite:
            # A commit then survives the process, though not a power cut, and waits for no disk.
            event.listen(
                self._engine, "connect", lambda c, _: c.execute("PRAGMA synchronous=NORMAL")
            )

    @classmethod
    def in_folder(cls, state: Path) -> Self:
        return cls(URL.create("sqlite", database=str(state.absolute() / FILE_NAME)))

    @classmethod
    def at_url(cls, text: str) -> Self:
        try:
            url = make_url(text)
        except (ArgumentError, ValueError):  # whose message may quote the password
            url = None
        if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
            raise OptionError("the log's URL must look like postgresql://USER:PASSWORD@HOST/NAME")
        try:
            query = _POSTGRES_DEFAULTS | dict(url.query)
            return cls(url.set(drivername="postgresql+psycopg", query=query))
        except ImportError as error:
            raise SetupError("a log in PostgreSQL needs oodgate's `postgres` extra") from error

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            if not self._set_up:
                self._set_up_schema()
            with self._engine.begin() as connection:
                yield connection
        except SQLAlchemyError as error:
            self._set_up = False
            cause = " ".join(str(getattr(error, "orig", error)).split())
            raise LogError(f"the log at {self.name} fails: {cause}") from error

    @contextmanager
    def exclusive(self) -> Iterator[Connection]:
        """One at a time among all processes. It writes, so it fails where verdicts would."""
        with self.transaction() as connection:
            connection.execute(update(head).values(touched=time.time()))
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    def _set_up_schema(self) -> None:
        with self._engine.begin() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SETUP_LOCK})")
            if not (self.may_create or inspect(connection).has_table(head.name)):
                raise LogError(f"{self.name} holds no log of oodgate's")
            head.create(connection, checkfirst=True)
            version = connection.scalar(select(head.c.version))
            if version is None:
                metadata.create_all(connection, metadata.sorted_tables)
                connection.execute(insert(head).values(version=VERSION))
            elif version != VERSION:
                raise LaterSchemaError(
                    f"the log at {self.name} has schema version {version}, and this oodgate "
                    f"reads version {VERSION}: upgrade oodgate"
                )
        self._set_up = True
