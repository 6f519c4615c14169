import time

import pytest
from sqlalchemy import func, select, update

from oodgate import OptionError
from service.log import Database, reading
from service.log.database import LaterSchemaError
from service.log.schema import cases, head
from service.log.writing import forget, record
from tests.support.entries import entry
from tests.support.pictures import normal_files, strange_files

DAY = 24 * 3600


def test_history_counts_each_interval_and_source(database, guard, clock):
    good, bad = guard.predict_many(normal_files(1) + strange_files(1))
    record(database, [entry(good)])
    clock(3600)
    record(database, [entry(good), entry(bad), entry(bad, "b")])
    clock(600)
    record(database, [entry(good)])
    sources = reading.history(database, minutes=60).sources
    assert [n for n in sources["default"].images if n] == [2, 1]
    assert sources["default"].flagged == sources["b"].flagged == sources["b"].images
    assert sources["b"].images.index(1) in (48, 49)


def test_an_intervals_last_moment_counts_in_it(database, guard, monkeypatch):
    verdict = guard.predict(*normal_files(1))
    monkeypatch.setattr(time, "time", lambda: 60_059.9)
    record(database, [entry(verdict)])
    monkeypatch.setattr(time, "time", lambda: 60_070.0)
    assert reading.history(database, minutes=60).sources["default"].images[-2:] == [1, 0]


@pytest.mark.parametrize(("days", "kept"), [(7, 1), (9, 2), (0, 2)])
def test_only_what_has_expired_is_forgotten(database, guard, clock, days, kept):
    verdict = guard.predict(*normal_files(1))
    record(database, [entry(verdict)])
    clock(8 * DAY)
    record(database, [newest := entry(verdict)])
    forget(database, days)
    remaining = reading.latest(database, 9)
    assert (len(remaining), remaining[0].id) == (kept, newest.verdict.id)
    with database.transaction() as connection:
        assert connection.scalar(select(func.count()).select_from(cases)) == kept


def test_a_later_schema_is_refused(tmp_path):
    with Database.in_folder(tmp_path).transaction() as connection:
        connection.execute(update(head).values(version=99))
    with pytest.raises(LaterSchemaError, match=r"version 99.*upgrade"):
        reading.latest(Database.in_folder(tmp_path), 1)


@pytest.mark.parametrize("url", ["mysql://kim:secret@db/log", "kim:secret@db"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(OptionError, match="postgresql://USER") as refused:
        Database.at_url(url)
    assert "secret" not in str(refused.value)
