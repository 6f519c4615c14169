import time

import pytest

from service.log import Database
from tests.support.postgres import Postgres
from tests.support.programs import serving


@pytest.fixture(scope="session")
def service(bundle, tmp_path_factory):
    """One worker with low limits, given by flag and by environment."""
    limits = {"OODGATE_MAX_BYTES": "2000000", "OODGATE_MAX_FILES": "40"}
    state = f"--state={tmp_path_factory.mktemp('state')}"
    with serving(bundle, "--max-pixels=1000000", "--upload-timeout=1", state, env=limits) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def shared_log(postgres):
    return {"OODGATE_LOG_URL": postgres.new_database(), "OODGATE_CASE_KEY": "one for all"}


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "sqlite":
        database = Database.in_folder(tmp_path)
    else:
        database = Database.at_url(request.getfixturevalue("postgres").new_database())
    yield database
    database.close()


@pytest.fixture
def clock(monkeypatch):
    """Calling it moves the time on by some seconds."""
    real, offset = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + sum(offset))
    return offset.append
